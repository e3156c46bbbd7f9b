"""Hold a recorded fault against what the backend does today."""

from packaging.version import InvalidVersion, Version

from padfuzz.execute.runner import Runner
from padfuzz.model.finding import Entry, Finding, Record, Status
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.report.compose import fingerprint
from padfuzz.report.text import describe
from padfuzz.triage.confirm import verify
from padfuzz.triage.models import MODELS
from padfuzz.triage.triage import Triage

# Which of each pair shows depends on the machine, not on the fault.
_ALIKE = {Kind.UNINITIALISED: Kind.WRONG_VALUES}


def on_record(entry: Entry, runner: Runner) -> bool:
    """Whether the entry says that this backend, at this version, has the fault."""
    record = entry.known
    if record is None or record.backend != runner.spec.name:
        return False
    try:
        return not record.fixed_in or Version(runner.environment.version) < Version(record.fixed_in)
    except InvalidVersion:
        return True


def review(triage: Triage, entry: Entry) -> tuple[Trial, Finding | None]:
    """A known, fixed or changed finding, or None if the case cannot be run here."""
    runner, record = triage.runner, entry.known
    assert record is not None
    quick = runner.contract.pace == "fast" and record.kind not in FATAL
    repeats = (30 if quick else 4) if record.flaky else (6 if quick else 1)
    trials = runner.trials([entry.case] * repeats)
    failed = [trial for trial in trials if trial.kind]
    if not failed:
        return trials[0], _fixed(runner, entry, record, repeats) if trials[0].passed else None
    change = _change(runner, failed[0], record)
    finding = triage.recall(failed[0], record, Status.CHANGED if change else Status.KNOWN)
    finding.failed, finding.runs = len(failed), len(trials) + (record.flaky and failed == trials)
    if change:
        finding.summary += f" The corpus records {change}."
        finding.repro_status = verify(runner, finding.repro, failed[0])
    else:
        finding.passes, finding.fits = list(record.passes), list(record.fits)
    return failed[0], finding


def _change(runner: Runner, trial: Trial, record: Record) -> str:
    """What the record says that no longer holds, or "" if the symptom is the same."""
    if record.kind is Kind.HANG and trial.outcome.runaway:
        return ""
    if _ALIKE.get(trial.kind or record.kind, trial.kind) != _ALIKE.get(record.kind, record.kind):
        return f"{record.kind} here"
    if record.flaky:
        return ""
    named = [model for model in MODELS if model.name == record.diagnosis]

    def defies(other: Trial) -> bool:
        return bool(named and other.kind) and not any(model.fit(other) for model in named)

    if fingerprint(trial) != record.output if record.output else defies(trial):
        return "another output here"
    # A second fault that lies wholly inside this one shows only in outputs that were wrong already.
    spoilt = next(filter(defies, runner.trials(record.fits)), None)
    return f"another output for {describe(spoilt.case)}" if spoilt else ""


def _fixed(runner: Runner, entry: Entry, record: Record, runs: int) -> Finding:
    finding = Finding(
        record.id, runner.spec.label, record.kind, record.diagnosis, Status.FIXED, entry.case,
        summary=f"No longer happens on {runner.environment.version}: {record.summary}",
        link=record.link, sightings=0,
    )  # fmt: skip
    if record.flaky:  # its absence proves nothing
        finding.status, finding.summary = Status.KNOWN, record.summary
        finding.failed, finding.runs = 0, runs
    return finding
