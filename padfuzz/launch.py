"""The steps of starting a job that the API, the command line and the pytest plugin share."""

import contextlib
import functools
import os
from collections.abc import Generator, Sequence
from pathlib import Path
from time import monotonic

from padfuzz.campaign import replay
from padfuzz.campaign.messages import Event
from padfuzz.campaign.session import Job, Listener, Plan, choose, drive, present, silent
from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import unoptimised_onnxruntime
from padfuzz.execute.spec import Spec
from padfuzz.fix import job as fixing
from padfuzz.gate import job as gating
from padfuzz.gate import opening
from padfuzz.gate.standard import Standard
from padfuzz.model import spelling
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry
from padfuzz.model.result import Problem, Run
from padfuzz.sites import sizes
from padfuzz.store import corpus as corpora
from padfuzz.store import siterecords
from padfuzz.store.runfolder import RunFolder

PathLike = str | os.PathLike[str]
Duration = str | float  # "90s", "10m", "8h", or seconds


def seconds(flag: str, given: Duration | None) -> float | None:
    return None if given is None else spelling.seconds(f"--{flag}", given)


def budget(timeout: Duration | None, max_memory: str | int | None) -> Budget:
    """The limits on one case, from the values that a user gave."""
    memory = None if max_memory is None else spelling.size("--max-memory", max_memory)
    return Budget(timeout=seconds("timeout", timeout), memory=memory)


def folder(run: Run, out: PathLike | None) -> RunFolder:
    return RunFolder(run, Path(out) if out else None)


def read_corpus(
    run: Run,
    corpus: PathLike | None,
    specs: Sequence[Spec],
    max_cells: int,
    neighbours: bool = True,
    if_absent: str = "no fault is known",
) -> list[Entry]:
    """The corpus's entries. The run gets a problem for a bad file, and a note for no folder."""
    if not corpus:
        return []
    path = Path(corpus)
    if not path.exists():
        if path != Path("corpus"):  # the default, which a project need not have
            run.notes.append(f"There is no corpus at {corpus}, so {if_absent}.")
        return []
    known = corpora.read([path], max_cells, {spec.name for spec in specs}, neighbours=neighbours)
    run.problems += [Problem(BadInput.status, error) for error in known.errors]
    return known.entries


def run_cases(
    run: Run,
    entries: Sequence[Entry],
    backends: Sequence[str],
    limits: Budget,
    out: PathLike | None,
    listener: Listener = silent,
) -> Run:
    """The job of `check CASE` and `minimise`, as `run.command` says."""
    if not entries or not all(isinstance(entry.case, Case) for entry in entries):
        raise BadInput("expected one Case or more; load_case reads one from a file")
    specs, named = choose(backends)
    job = functools.partial(replay.events, run, Plan(present(run, specs, named), named, entries))
    return drive(folder(run, out), job, limits, listener, specs)


def check_models(
    run: Run,
    paths: Sequence[Path],
    given: sizes.Given,
    backends: Sequence[str],
    limits: Budget,
    out: PathLike | None,
    corpus: Path | None,
    max_cells: int,
    standard: Standard,
    fix: Path | None = None,
    listener: Listener = silent,
) -> Run:
    """The job of `check MODEL`. With `fix`, it checks the mended model that it saves there."""
    specs, named = choose(backends)
    if fix:
        fixing.check_request(paths, fix, named)
    with contextlib.closing(unoptimised_onnxruntime(limits)) as reference:
        start = monotonic()
        # With `fix`, the notes and problems that matter are those of the saved model.
        surveys = opening.surveys(paths, given, reference, max_cells, Run() if fix else run)
        run.seconds = round(monotonic() - start, 1)
        known = read_corpus(run, corpus, specs, max_cells)
        records, errors = siterecords.read(corpus)
        run.problems += [Problem(BadInput.status, error) for error in errors]
        plan = Plan(present(run, specs, named), named, known)

        def check(budget: Budget) -> Generator[Event, None, None]:
            models = opening.surveys([fix], given, reference, max_cells, run) if fix else surveys
            return gating.events(models, records, reference, standard, run, plan, budget)

        job: Job = check
        if fix:
            job = functools.partial(fixing.events, surveys[0], fix, check, reference, run, plan)
        return drive(folder(run, out), job, limits, listener, specs)
