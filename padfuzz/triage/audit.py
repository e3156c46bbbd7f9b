"""Which of the failures that a fault explains get a closer look, in case one is a second fault."""

from dataclasses import dataclass, field
from typing import NamedTuple

from padfuzz.model.case import Case
from padfuzz.model.likeness import coarse_features
from padfuzz.model.signature import Signature

_KEPT = 4  # the latest failures of one signature, at most, so that memory stays bounded
_BACKOFF = 4  # each audit waits for this many times more failures, so audits take few runs


class AuditSlot(NamedTuple):
    signature: Signature | None
    place: int


SYNTHETIC = AuditSlot(None, 0)  # holds a case that triage made up, which no count includes


@dataclass
class Audit:
    """Of one fault."""

    explained: int = 0  # failures
    candidates: dict[AuditSlot, Case] = field(default_factory=dict)  # some of those
    audited: list[Case] = field(default_factory=list)

    def note(self, signature: Signature, case: Case) -> None:
        self.explained += 1
        self.candidates[AuditSlot(signature, self.explained % _KEPT)] = case

    @property
    def is_due(self) -> bool:
        waited = _BACKOFF ** len(self.audited) <= 1 + self.explained // 2
        return bool(self.candidates and waited)

    def choose(self, own: Case) -> AuditSlot:
        """The candidate least like the fault's `own` case, where a second fault would be."""
        same_chain = [slot for slot, case in self.candidates.items() if case.names == own.names]
        slots = same_chain or list(self.candidates)
        if SYNTHETIC in slots:
            return SYNTHETIC
        known = coarse_features(own).union(*map(coarse_features, self.audited))
        return max(slots, key=lambda slot: len(coarse_features(self.candidates[slot]) - known))

    def take(self, slot: AuditSlot) -> Case:
        case = self.candidates.pop(slot)
        self.audited.append(case)
        return case
