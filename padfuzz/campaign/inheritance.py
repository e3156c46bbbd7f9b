"""Find the library from which a fault is inherited, and write the draft for that one."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict

from padfuzz.campaign.investigator import Investigator
from padfuzz.execute.runner import Runner
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import Difference, compare, observe, stored
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import reason, wording
from padfuzz.model.result import Backend
from padfuzz.triage.bucket import Failure
from padfuzz_backends.registry import WRAPPED

Open = Callable[[str], Runner | None]
_INFERENCE = "onnx-reference"
_BATCH_AXES = 2  # that a wrapper may add to a pad, since its library needs them


def source(finding: Finding, backend: Backend, opened: Open) -> tuple[Runner, Trial] | None:
    """The library under `backend` that fails in the same way by itself, and its trial."""
    for name, case in _candidates(finding, backend):
        if name != backend.name and not case.validation_error() and (runner := opened(name)):
            trial = runner.trial(case)
            if trial.kind is finding.kind and _could_cause(trial, finding):
                return runner, trial
    return None


def _candidates(finding: Finding, backend: Backend) -> Iterator[tuple[str, Case]]:
    case = finding.case
    # ONNX Runtime infers shapes with onnx's code. Others show that they do by its error.
    infers = case.observe == "shape" and backend.library == "onnxruntime"
    if finding.model and (infers or "InferenceError" in finding.message):
        yield _INFERENCE, case.but(observe="shape")
    for module in finding.imports:
        yield WRAPPED[module], case
        if case.is_single_pad:
            batched = case
            for _ in range(_BATCH_AXES):
                batched = edit.with_new_axis(batched, 0, 1)
                yield WRAPPED[module], batched


def _could_cause(trial: Trial, finding: Finding) -> bool:
    """Whether a library's failure would show through its wrapper as this finding, of its kind."""
    if trial.kind is Kind.REFUSED:  # each layer may wrap the error in words of its own
        ours, theirs = finding.message, trial.outcome.message
        return wording(ours) == wording(theirs) or reason(theirs) in ours
    if (trial.case.shape, trial.case.observe) != (finding.case.shape, finding.case.observe):
        return True  # its output cannot be the same
    # How a process dies depends on what else it has loaded.
    return trial.fatal or compare(stored(finding.output), observe(trial)) is Difference.SAME


def written_up(runner: Runner, trial: Trial) -> tuple[Finding, Backend] | None:
    investigator = Investigator(runner, shrink=False, explore=False)
    investigator.triage.file(Failure(trial))
    with contextlib.suppress(OutOfTime):
        if findings := investigator.finish():
            return findings[-1], Backend(name=runner.spec.name, **asdict(runner.environment))
    return None
