"""How far a trigger can be trusted. One verdict decides what is printed and what is excused."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from padfuzz.model import diagnosis, edit
from padfuzz.model.case import Case
from padfuzz.model.finding import Finding, Record
from padfuzz.model.judge import WRONG_RESULTS, Kind
from padfuzz.model.likeness import coarse_features, modes
from padfuzz.model.trigger import Trigger

_FEWEST = 15  # fresh cases inside a trigger; a fit to fewer is mostly chance
_PRECISION = 0.9  # the share of those that must have failed


class Standing(Enum):
    BORNE_OUT = auto()  # a report states it, and it excuses the failures inside it
    UNPROVEN = auto()  # too little tested, or too narrow: it excuses, and is not stated
    REFUTED = auto()  # a case inside it passes: it excuses only near the cases that failed
    OUTLINE = auto()  # no short trigger fits: it excuses nothing


@dataclass(frozen=True)
class Claim:
    """A fault's trigger, with the cases that were run to test it."""

    trigger: Trigger
    kind: Kind
    mistake: str  # the id of its diagnosis
    smallest: Case
    fits: Sequence[Case]
    passes: Sequence[Case]
    minimal: bool = True

    @classmethod
    def of(cls, record: Record, case: Case) -> "Claim | None":
        if record.trigger is None:
            return None
        return cls(record.trigger, record.kind, record.mistake, case, record.fits, record.passes)

    @classmethod
    def of_finding(cls, finding: Finding) -> "Claim | None":
        if finding.conditions is None:
            return None
        cases = finding.case, finding.fits, finding.passes
        return cls(finding.conditions, finding.kind, finding.mistake, *cases, finding.minimal)

    @functools.cached_property
    def standing(self) -> Standing:
        trigger = self.trigger
        failed, run = trigger.inside
        if not trigger.exact or trigger.mixed:
            return Standing.OUTLINE
        # A diagnosed mistake changes nothing on some cases, and the counts include those.
        if trigger.refuted or self.counterexamples or (failed < run and not self.mistake):
            return Standing.REFUTED
        if trigger.narrow or trigger.outside[0] or run < _FEWEST or failed < _PRECISION * run:
            return Standing.UNPROVEN
        # What shrinking could not take away matters, so the trigger should not do without it.
        if self.minimal and any(map(trigger.holds, edit.plainer(self.smallest))):
            return Standing.UNPROVEN
        return Standing.BORNE_OUT

    @functools.cached_property
    def counterexamples(self) -> list[Case]:
        """The cases that passed, though the trigger says that they fail."""
        named = diagnosis.every().get(self.mistake)
        inside = filter(self.trigger.holds, self.passes)
        return [case for case in inside if named is None or named.shows(case)]

    def excuses(self, case: Case) -> bool:
        """Whether a failure of this case, with the fault's symptom, may be put down to it."""
        if not self.trigger.holds(case) or self.standing is Standing.OUTLINE:
            return False
        # One wrong output looks like any other, so only the case can tell two faults apart.
        if self.kind in WRONG_RESULTS and not self.mistake:
            if case.names != self.smallest.names:
                return False
            if modes(case) != modes(self.smallest) and not self.trigger.any_mode:
                return False
        return self.standing is not Standing.REFUTED or self._nearer_to_a_failure(case)

    def _nearer_to_a_failure(self, case: Case) -> bool:
        if case.names != self.smallest.names or not self._passing:
            return False
        own = coarse_features(case)
        to_failure = min(len(own ^ other) for other in self._failing)
        return all(to_failure < len(own ^ other) for other in self._passing)

    @functools.cached_property
    def _failing(self) -> list[set[tuple[str, object]]]:
        return [coarse_features(case) for case in (self.smallest, *self.fits)]

    @functools.cached_property
    def _passing(self) -> list[set[tuple[str, object]]]:
        """A record may lack the case that refuted it, and then any passing case may be like it."""
        return [coarse_features(case) for case in self.counterexamples or self.passes]
