"""The jobs, as functions. Each writes a run folder and returns the Run; none prints.

They raise BadInput where the command line exits with 2, and PadfuzzError where it exits with 3
before anything has run. All else is in `Run.exit_status`. The `listener` of a job is how the
command line shows progress; it and its events are no part of the public interface.
"""

import contextlib
import functools
import math
import os
import random
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from padfuzz import launch
from padfuzz.campaign import conform as conforming
from padfuzz.campaign import scheduler as scheduling
from padfuzz.campaign.messages import Event, Progress
from padfuzz.campaign.places import Places, ThisMachine
from padfuzz.campaign.session import Listener, Plan, choose, drive, positive, present, silent
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.gate import callers
from padfuzz.gate.standard import Standard
from padfuzz.generate.scope import Aim, Scope, aimed
from padfuzz.launch import Duration, PathLike
from padfuzz.model import pins
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Entry
from padfuzz.model.result import Problem, Run
from padfuzz.sites import sizes
from padfuzz.store import corpus as corpora
from padfuzz.store import resultsfile, runfolder
from padfuzz.store.casefile import MAX_CELLS
from padfuzz.store.runfolder import RunFolder
from padfuzz.suite import export as exporting
from padfuzz_backends.contract import MAX_THREADS

_SEARCH_SECONDS = 60
_SHRINKING_SECONDS = 30  # for each backend's failures on the suite
_SEEDS = 10**6  # so that a drawn seed is short enough to type


def fuzz(
    backends: Sequence[str] = (),
    *,
    time: Duration | None = None,
    cases: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    timeout: Duration | None = None,
    max_memory: str | int | None = None,
    out: PathLike | None = None,
    corpus: PathLike | None = "corpus",
    resume: bool = False,
    scheduler: str | None = None,
    max_cells: int = MAX_CELLS,
    only: Mapping[str, Any] | None = None,
    threads: int = 1,
    huge: bool = False,
    baseline: str | None = None,
    padding_only: bool = False,
    listener: Listener = silent,
) -> Run:
    """Search for `time`, or for `cases` per backend, whichever ends first; by default a minute.

    With no `backends`, every available one of the default set runs. A failure that `baseline`
    has too is counted, and is no finding. With `padding_only`, a new finding that is not about
    padding does not fail the run.
    """
    positive("cases", cases)
    positive("jobs", jobs)
    seconds = launch.seconds("time", time) or (math.inf if cases else _SEARCH_SECONDS)
    specs, named = choose(backends)
    others = _baselines(baseline, specs, named)
    aim = _aim(only or {}, threads, huge)
    search = scheduling.Search(seconds, cases, aim, others[0].label if others else "")
    limits = launch.budget(timeout, max_memory)
    path = Path(out) if out else None
    if resume and not path:
        path = runfolder.latest()
    resumed = bool(resume and path and (path / "run.json").exists())
    run = _reopened(path) if path and resumed else Run()
    if seed is not None:
        run.seed = seed
    elif run.seed is None:
        run.seed = random.randrange(_SEEDS)
    run.baseline = search.baseline
    run.padding_only = padding_only
    known = launch.read_corpus(run, corpus, specs, max_cells, neighbours=False)
    # A cluster's workers may have what this machine lacks.
    plan = Plan(specs if scheduler else present(run, specs, named), named, known)
    if resume and not resumed:
        run.notes.append("There was no run to resume, so this one started afresh.")

    def job(budget: Budget) -> Generator[Event, None, None]:
        with contextlib.ExitStack() as stack:
            places: Places = ThisMachine(jobs or _cores())
            if scheduler:
                from padfuzz.campaign.cluster import connect

                places = stack.enter_context(connect(scheduler, jobs))
            yield from scheduling.Scheduler(run, plan, search, places, budget).events()

    to_install = [] if scheduler else [*specs, *others]
    return drive(RunFolder(run, path, keep=resumed), job, limits, listener, to_install)


def replay(
    paths: Sequence[PathLike] = (),
    backends: Sequence[str] = (),
    *,
    builtin: bool = False,
    strict: bool = False,
    padding_only: bool = False,
    timeout: Duration | None = None,
    max_memory: str | int | None = None,
    out: PathLike | None = None,
    max_cells: int = MAX_CELLS,
    listener: Listener = silent,
) -> Run:
    """Run corpus files and folders, by default ./corpus. `builtin` adds padfuzz's own corpus."""
    run = Run(command="replay", strict=strict, padding_only=padding_only)
    specs, named = choose(backends)
    corpus = corpora.gather(
        [paths] if isinstance(paths, str | os.PathLike) else paths,
        builtin,
        max_cells,
        {spec.name for spec in specs},
        lambda done, total: listener(run, Progress("reading the corpus", done, total)),
    )
    run.problems = [Problem(BadInput.status, error) for error in corpus.errors]
    budget = launch.budget(timeout, max_memory)
    plan = Plan(present(run, specs, named), named, corpus.entries)
    job = functools.partial(callers.events, run, plan)
    return drive(launch.folder(run, out), job, budget, listener, specs)


def conform(
    backends: Sequence[str] = (),
    *,
    cases: int | None = None,
    only: Mapping[str, Any] | None = None,
    corpus: PathLike | None = "corpus",
    baseline: str | None = None,
    strict: bool = False,
    time: Duration | None = None,
    jobs: int | None = None,
    timeout: Duration | None = None,
    max_memory: str | int | None = None,
    out: PathLike | None = None,
    max_cells: int = MAX_CELLS,
    listener: Listener = silent,
) -> Run:
    """Run the conformance suite, or the first `cases` of it that each backend supports.

    A result that is worse than the one recorded in `corpus`, or than that of `baseline`, fails
    the run. Such cases are shrunk into findings for up to `time` on each backend.
    """
    positive("cases", cases)
    positive("jobs", jobs)
    specs, named = choose(backends)
    others = _baselines(baseline, specs, named)
    run = Run(command="conform", strict=strict, baseline=others[0].label if others else "")
    known = launch.read_corpus(run, corpus, specs, max_cells, if_absent="no result is recorded")
    recorded = {}
    if corpus and Path(corpus).exists():
        recorded = {name: file.results for name, file in resultsfile.find(Path(corpus)).items()}
    aim = _aim(only or {}, threads=1, huge=False)
    seconds = launch.seconds("time", time) or _SHRINKING_SECONDS
    request = conforming.SuiteRequest(cases, aim, run.baseline, jobs or _cores(), seconds, recorded)
    plan = Plan(present(run, specs, named), named, known)
    job = functools.partial(conforming.events, run, plan, request)
    budget = launch.budget(timeout, max_memory)
    return drive(launch.folder(run, out), job, budget, listener, specs + others)


def check(
    cases: Case | PathLike | Sequence[Case] | Sequence[PathLike],
    backends: Sequence[str] = (),
    *,
    padding_only: bool = False,
    timeout: Duration | None = None,
    max_memory: str | int | None = None,
    out: PathLike | None = None,
    inputs: Mapping[str, str | Sequence[int | tuple[int, int]]] | None = None,
    source: str | None = None,
    tolerance: float | None = None,
    fix: PathLike | None = None,
    corpus: PathLike | None = "corpus",
    max_cells: int = MAX_CELLS,
) -> Run:
    """Run cases as they are on every backend, or the padding sites of models, given by path.

    `Run.results` has a row for each pair. The arguments from `inputs` on are for models.
    """
    listed: Sequence[Any] = [cases] if isinstance(cases, Case | str | os.PathLike) else list(cases)
    run = Run(command="check", padding_only=padding_only)
    budget = launch.budget(timeout, max_memory)
    if listed and all(isinstance(one, str | os.PathLike) for one in listed):
        given = {name: sizes.bounds(name, each) for name, each in (inputs or {}).items()}
        paths = list(map(Path, listed))
        known = Path(corpus) if corpus else None
        standard = Standard(source, tolerance)
        fixed = None if fix is None else Path(fix)
        return launch.check_models(
            run, paths, given, backends, budget, out, known, max_cells, standard, fixed
        )
    if fix is not None:
        raise BadInput("fix is for a model; a case's finding has a workaround")
    if source is not None or tolerance is not None:
        raise BadInput("source and tolerance are for a model; a case has its oracle")
    if inputs:
        raise BadInput("inputs is for a model; a case has its shape")
    entries = [Entry(f"case {number}", case) for number, case in enumerate(listed, 1)]
    return launch.run_cases(run, entries, backends, budget, out)


def minimise(
    case: Case,
    backend: str,
    *,
    timeout: Duration | None = None,
    max_memory: str | int | None = None,
    out: PathLike | None = None,
) -> Run:
    """Shrink a failing case. The run's first finding is its fault; a passing case gives none."""
    budget = launch.budget(timeout, max_memory)
    return launch.run_cases(Run(command="minimise"), [Entry("case", case)], [backend], budget, out)


def export(
    folder: PathLike, *, cases: int | None = None, only: Mapping[str, Any] | None = None
) -> list[Path]:
    """Write the suite as ONNX backend tests into a new or empty folder, and return their folders.

    It runs no backend, so it has no Run.
    """
    positive("cases", cases)
    aim = _aim(only or {}, threads=1, huge=False)
    scope = Scope(exporting.CONTRACT, aim.only)

    def wanted(case: Case) -> bool:
        return scope.includes(case) and pins.hold(case, exporting.AS_WRITTEN, aim.pins)

    return exporting.export(Path(folder), cases, wanted)


def _baselines(baseline: str | None, specs: Sequence[spec.Spec], named: bool) -> list[spec.Spec]:
    """The baseline's spec in a list, which is empty if there is no baseline."""
    others = spec.parse_all([baseline]) if baseline is not None else []
    if others and not (named and len(specs) == len(others) == 1):
        raise BadInput("--baseline is another build of one backend, so name one of each")
    return others


def _aim(only: Mapping[str, Any], threads: int, huge: bool) -> Aim:
    if not 1 <= threads <= MAX_THREADS:
        raise BadInput(f"threads must be 1 to {MAX_THREADS}, not {threads}")
    with naming("--only"):
        return replace(aimed(only), threads=threads, huge=huge)


def _reopened(folder: Path) -> Run:
    run = runfolder.load_run(folder)
    if run.command != "fuzz":
        raise BadInput(f"{folder} holds a {run.command} run; only a fuzz run can be resumed")
    run.state = "running"
    run.unavailable = {}
    run.problems = []
    for label, backend in run.backends.items():  # a file of an earlier release has no such counts
        counts = backend.discrepancies
        counts.suspects = sum(one.count for one in run.suspects if one.backend == label)
        counts.seen = counts.findings + counts.known + counts.baseline + counts.suspects
    return run


def _cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
