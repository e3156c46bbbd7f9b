"""What every job does about a backend before it runs cases on it."""

from collections.abc import Sequence

from padfuzz.campaign.shard import Docket
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.finding import Entry, Record, Status
from padfuzz.model.result import Run


def why_not(spec: Spec, reason: str) -> str:
    return f"{reason}; {spec.hint}" if spec.hint else reason


def unavailable(run: Run, spec: Spec, reason: str, named: bool) -> None:
    """A backend that the user named must run. One of the default set may be absent."""
    if named:
        raise BackendUnavailable(f"{spec.label} is unavailable: {why_not(spec, reason)}")
    run.unavailable[spec.label] = why_not(spec, reason)


def salt(spec: Spec, specs: Sequence[Spec]) -> str:
    """Two backends of one name, such as one library under two interpreters, need their own ids."""
    first = next(
        other for other in specs if (other.name, other.release) == (spec.name, spec.release)
    )
    return "" if first is spec else spec.label


def docket(run: Run, spec: Spec, corpus: Sequence[Entry]) -> Docket:
    """A resumed run's findings are recalled as the corpus's are, so none is found twice."""
    recorded = [entry for entry in corpus if entry.known and entry.known.backend == spec.name]
    ids = {entry.known.id for entry in recorded if entry.known}
    entries: list[tuple[Entry, Status | None]] = [(entry, None) for entry in recorded]
    for f in run.findings:
        if f.backend == spec.label and f.id not in ids:
            record = Record(f.id, spec.name, "", f.kind, f.diagnosis, flaky=f.flaky)
            entries.append((Entry(f.id, f.case, record), f.status))
    return Docket(entries)
