"""What others make of a finding: other backends, the library that it wraps, the shipped corpus."""

import contextlib
from collections.abc import Sequence

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.errors import PadfuzzError
from padfuzz.model.finding import Entry, Finding, Record, Status
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.outcome import Ending, wording
from padfuzz.model.outputs import fingerprint
from padfuzz.model.result import Run
from padfuzz.model.signature import CELLS
from padfuzz.model.trigger import can_show
from padfuzz.store import corpus
from padfuzz_backends.registry import WRAPPED

AGREES = "agrees"
# Always at hand and quick to start, so that a run on one backend still has second opinions.
_WITNESSES = ("numpy", "kernel")


def opinion(trial: Trial) -> str:
    if trial.kind:
        return f"fails too ({trial.kind})"
    if trial.outcome.ending is Ending.REFUSED and trial.case.category is not Class.INVALID:
        return "refuses"
    if not trial.passed:
        return "unsupported"
    return f"{AGREES} ({trial.reading})" if trial.reading else AGREES


def worth_asking(finding: Finding) -> bool:
    live = finding.status is not Status.FIXED and finding.supported
    return live and finding.case.observe != "sample"  # which would hold up each backend for long


def consult(run: Run) -> None:
    live = [f for f in run.findings if f.status is not Status.FIXED and f.supported]
    for name in _WITNESSES:
        unasked = [
            f
            for f in filter(worth_asking, live)
            if name not in (f.backend, *f.agreement) and f.case.names == ("pad",)
        ]
        if unasked:
            with contextlib.suppress(PadfuzzError), Runner(spec.parse(name)) as runner:
                for finding, trial in zip(unasked, runner.trials([f.case for f in unasked])):
                    finding.agreement[name] = opinion(trial)
    news = [finding for finding in live if finding.status is Status.NEW]
    shipped = corpus.read([corpus.builtin()]).entries if news else []
    for finding in news:
        _recognise(finding, finding.case, run.backends[finding.backend].name, shipped)
    for module, name in WRAPPED.items():
        wrappers = [f for f in news if module in f.imports and run.backends[f.backend].name != name]
        if wrappers and run.state != "interrupted":
            with contextlib.suppress(PadfuzzError), Runner(spec.parse(name)) as runner:
                for finding in wrappers:
                    _trace(finding, module, runner, shipped)


def _recognise(finding: Finding, case: Case, backend: str, shipped: Sequence[Entry]) -> None:
    matches = [
        e.known for e in shipped if e.known and _records(e.known, e.case, finding, case, backend)
    ]
    record = max(matches, key=lambda record: bool(record.link), default=None)
    if record and record.link:
        finding.link = finding.link or record.link
    elif record:
        _remark(
            finding,
            f"padfuzz's own corpus knows this fault as {record.id}, "
            "and has no upstream report of it.",
        )


def _records(record: Record, own: Case, finding: Finding, case: Case, backend: str) -> bool:
    alike = record.kind is finding.kind or {record.kind, finding.kind} <= set(CELLS)
    if (
        record.backend != backend
        or record.fixed_in
        or not alike
        or record.diagnosis != finding.diagnosis
    ):
        return False
    trigger = record.trigger if can_show(record.kind, case, own) else None
    return own == case or bool(
        trigger and trigger.exact and not trigger.mixed and trigger.holds(case)
    )


def _trace(finding: Finding, module: str, runner: Runner, shipped: Sequence[Entry]) -> None:
    """A wrapper may add the batch axes that its library needs."""
    cases = [finding.case]
    for _ in range(2):
        cases.append(edit.with_new_axis(cases[-1], 0, 1))
    for trial in runner.trials([case for case in cases if not case.flaw()]):
        same = finding.output in ("", fingerprint(trial)) or trial.case is not finding.case
        if (
            trial.kind is finding.kind
            and same
            and (
                trial.kind != "refused"
                or wording(trial.outcome.message) == wording(finding.message)
            )
        ):
            name = f"{runner.spec.name} {runner.environment.version}"
            _remark(
                finding,
                f"This code imports {module}, and {name} fails in the same way by itself, "
                "so the fault looks inherited from there.",
            )
            return _recognise(finding, trial.case, runner.spec.name, shipped)
    return None


def _remark(finding: Finding, text: str) -> None:
    finding.remarks += [text] * (text not in finding.remarks)
