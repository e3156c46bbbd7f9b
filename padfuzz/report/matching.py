"""Match a failing case of the suite to the corpus's bugs, without running it.

A match is a likely cause and no proof, since another bug can fail in the same way inside a known
one. It gives a reader somewhere to look, and never decides a status.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from padfuzz.model.case import Case
from padfuzz.model.claim import Claim
from padfuzz.model.comparison import Observation, stored
from padfuzz.model.finding import Entry, Finding, Status, older
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import wording

_QUOTED = 3  # words of a title's error to compare; a title may cut it short
# A recorded result does not say whether a wrong value or a crash came from stray memory.
_RECORDED_AS = {
    Kind.UNINITIALISED: (Kind.WRONG_VALUES,),
    Kind.OUT_OF_BOUNDS: (Kind.OUT_OF_BOUNDS, Kind.WRONG_VALUES, Kind.CRASH),
}


@dataclass(frozen=True, eq=False)
class Bug:
    finding: Finding
    claim: Claim | None
    words: str  # of its error, or "" if the entry does not store them
    quoted: list[str]  # the first words of the error that its title quotes, if it does
    fixed_in: str  # a later release than the one whose results were recorded, or ""

    def matches(self, case: Case, result: Observation) -> bool:
        finding = self.finding
        if result.kind not in _RECORDED_AS.get(finding.kind, (finding.kind,)):
            return False
        if not self._has_error(result.words):
            return False
        if case == finding.case:
            return True
        return self.claim is not None and self.claim.excuses(case) and finding.predicts(case)

    def _has_error(self, words: str) -> bool:
        if self.words:
            return self.words == words
        if not self.quoted:
            return True
        # A result keeps only the start of a long error, so it may end inside the quotation.
        seen = words.lower().split()
        stretches = (seen[at : at + len(self.quoted)] for at in range(len(seen)))
        return any(stretch == self.quoted[: len(stretch)] for stretch in stretches)


def bugs_of(backend: str, version: str, entries: Sequence[Entry]) -> list[Bug]:
    """Those that the corpus does not know to be fixed in this version."""
    bugs = []
    for entry in entries:
        record = entry.known
        if record is None or record.backend != backend:
            continue
        if record.fixed_in and not older(version, record.fixed_in):
            continue
        finding = Finding.of_entry(entry, backend, Status.KNOWN)
        claim = Claim.of(record, entry.case)
        words = stored(record.output).words
        bugs.append(Bug(finding, claim, words, _quoted(record.title), record.fixed_in))
    return bugs


def _quoted(title: str) -> list[str]:
    """In the form that a result has them. Older entries hold their error nowhere else."""
    match = re.search(r'fails with "(?:\w+: )?(.+)"', title)
    if match is None:
        return []
    return wording(f": {match[1]}").split()[:_QUOTED]
