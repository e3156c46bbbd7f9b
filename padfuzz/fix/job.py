"""The job of `check MODEL --fix OUT.onnx`: mend the model, save it, and check what was saved."""

import contextlib
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path

from padfuzz.campaign.messages import Event, Progress
from padfuzz.campaign.session import Plan
from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.fix import surgery, wording
from padfuzz.fix.search import Mender
from padfuzz.fix.targets import Targets
from padfuzz.gate.job import open_backends
from padfuzz.gate.site_runner import SiteRunner
from padfuzz.model.errors import BadInput, OutOfTime, naming
from padfuzz.model.result import Run, Verdict
from padfuzz.report.text import count, either
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from padfuzz.store.onnxfile import ModelFile
from padfuzz_backends.dialects.onnx_walk import Walk

_NOT_FAILED = (Verdict.PASSING, Verdict.NOT_RUN)
Check = Callable[[Budget], Iterator[Event]]  # the usual job, on the saved model


def check_request(paths: Sequence[Path], out: Path, named: bool) -> None:
    """Raise BadInput unless `out` can be written without touching the model."""
    if len(paths) != 1 or paths[0].suffix.lower() != ".onnx":
        raise BadInput("--fix rewrites one .onnx model")
    if not named:
        raise BadInput("--fix needs the runtimes that the model is for: -b onnxruntime,openvino")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise BadInput(f"--fix: name the new model, as in fixed.onnx, not {str(out)!r:.80}")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise BadInput(f"--fix: cannot write to the folder {out.parent}")
    model = ModelFile(paths[0])
    with naming(model.path):
        copies = model.data_files(out)
        if missing := next((file for file in copies if not file.is_file()), None):
            raise BadInput(f"its external data {missing.name!r} is missing")
    for written in (out, *copies.values()):
        if written.exists() and any(map(written.samefile, (model.path, *copies))):
            raise BadInput(f"--fix: {written} is part of the input, which is never changed")


def events(
    survey: SitePlan,
    out: Path,
    check: Check,
    reference: ReferenceRuntime,
    run: Run,
    plan: Plan,
    budget: Budget,
) -> Generator[Event, None, None]:
    """The run's sites and findings are those of the saved model. Its notes say what changed."""
    start = time.monotonic()
    source = survey.source
    assert isinstance(source, OnnxSource)
    reference.stop_with(budget)
    try:
        targets = Targets(survey, source)
        with contextlib.ExitStack() as stack:
            runner = SiteRunner(open_backends(run, plan, budget, stack), plan.named, reference)
            stack.callback(runner.evaluator.close)
            for label, one in runner.runners.items():
                if not one.takes_models:
                    raise BadInput(f"--fix: {label} takes no ONNX model, so leave it out of -b")
            mender = Mender(survey, targets, runner)
            for done, site in enumerate(mender.order):
                yield Progress("mending sites", done, len(mender.order))
                mender.mend(site)
    except OutOfTime:
        run.state = "interrupted"
        run.notes.append(f"{out} was not written.")
        return
    _save(survey, source.model, targets, mender, out)
    run.notes += map(wording.sentence, mender.changes)
    changed = sum(len(change.target.visits) for change in mender.changes)
    how = f"with {count(changed, 'node')} rewritten" if changed else "with no change"
    run.notes.append(f"Wrote {out}, which is {source.path} {how}. This report is on {out}.")
    run.seconds += round(time.monotonic() - start, 1)
    yield from check(budget)
    run.notes += _sites_without_a_fix(run, mender.unmended)


def _sites_without_a_fix(run: Run, reasons: Mapping[str, str]) -> Iterator[str]:
    """The check has the last word, since a runtime may refuse a site only when it is cut out."""
    for site in run.sites:
        failing = [label for label, verdict in site.verdicts.items() if verdict not in _NOT_FAILED]
        if failing:
            why = reasons.get(site.node, "only the check of the saved model showed that")
            yield f"No fix for {site.node!r}, which fails on {either(failing, 'and')}: {why}."


def _save(survey: SitePlan, model: ModelFile, targets: Targets, mender: Mender, out: Path) -> None:
    """This changes `model` in memory, so the survey is of no use afterwards."""
    for change in mender.changes:
        surgery.replace(model.proto, change.target.nodes, change.target, change.replacement)
    if mender.changes:
        after = Walk(model.proto, dict(survey.sizes.shapes(survey.base)), model.read).visits
        surgery.correct_declared_sizes(model.proto, targets.visits, after)
    model.save(out)
