"""Match a failing case of the suite to the corpus's bugs, without running it.

A match is a likely cause and no proof, since another bug can fail in the same way inside a known
one. It gives a reader somewhere to look, and never decides a status.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from padfuzz.model.case import Case
from padfuzz.model.claim import Claim
from padfuzz.model.comparison import Observation, stored
from padfuzz.model.finding import Entry, Finding, Status, older
from padfuzz.model.judge import Kind

# A recorded result does not say whether a wrong value or a crash came from stray memory.
_RECORDED_AS = {
    Kind.UNINITIALISED: (Kind.WRONG_VALUES,),
    Kind.OUT_OF_BOUNDS: (Kind.OUT_OF_BOUNDS, Kind.WRONG_VALUES, Kind.CRASH),
}


@dataclass(frozen=True, eq=False)
class Bug:
    finding: Finding
    claim: Claim | None
    errors: set[str]  # the messages that its recorded cases gave
    fixed_in: str  # a later release than the one whose results were recorded, or ""

    def matches(self, case: Case, result: Observation) -> bool:
        finding = self.finding
        if result.kind not in _RECORDED_AS.get(finding.kind, (finding.kind,)):
            return False
        if result.words and self.errors and result.words not in self.errors:
            return False
        if case == finding.case:
            return True
        return self.claim is not None and self.claim.excuses(case) and finding.predicts(case)


def bugs_of(backend: str, version: str, entries: Sequence[Entry]) -> list[Bug]:
    """The backend's bugs that the corpus does not know to be fixed in this version."""
    bugs = []
    for entry in entries:
        record = entry.known
        if record is None or record.backend != backend:
            continue
        if record.fixed_in and not older(version, record.fixed_in):
            continue
        finding = Finding.of_entry(entry, backend, Status.KNOWN)
        claim = Claim.of(record, entry.case)
        errors = {stored(result).words for result in (record.output, *record.outputs)} - {""}
        bugs.append(Bug(finding, claim, errors, record.fixed_in))
    return bugs
