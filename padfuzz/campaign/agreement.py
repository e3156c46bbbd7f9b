"""What the other backends make of a finding's case."""

import contextlib
from collections.abc import Sequence

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import PadfuzzError
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Trial
from padfuzz.model.oracle import Class, classify
from padfuzz.model.outcome import Ending

AGREES = "agrees"
# Always at hand and quick to start, so that a run on one backend still has second opinions.
_WITNESSES = ("numpy", "kernel")


def opinion(trial: Trial) -> str:
    if trial.kind:
        return f"fails too ({trial.kind})"
    if trial.outcome.ending is Ending.REFUSED and classify(trial.case) is not Class.INVALID:
        return "refuses"
    if not trial.passed:
        return "unsupported"
    return f"{AGREES} ({trial.reading})" if trial.reading else AGREES


def call_witnesses(findings: Sequence[Finding]) -> None:
    for name in _WITNESSES:
        unasked = [
            finding
            for finding in findings
            if name not in (finding.backend, *finding.agreement) and finding.status != Status.FIXED
        ]
        if unasked:
            with contextlib.suppress(PadfuzzError), Runner(spec.parse(name)) as runner:
                for finding, trial in zip(unasked, runner.trials([f.case for f in unasked])):
                    finding.agreement[name] = opinion(trial)
