"""A cause: what padfuzz has learnt about one fault, to know it again without shrinking."""

import re
from dataclasses import dataclass, field

from padfuzz.model.case import Case, operator_alone
from padfuzz.model.edit import without_pads
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.triage.models import BY_TEXT, Fit
from padfuzz.triage.trigger import Trigger

# One slip in index arithmetic shows as any of these, depending on the sizes.
_SLIPS = (Kind.WRONG_VALUES, Kind.WRONG_SHAPE, Kind.UNINITIALISED, Kind.ACCEPTED_INVALID)


def symptom(trial: Trial) -> str:
    """How a trial failed. For a refusal, that is the type of its exception."""
    if trial.outcome.runaway:
        return Kind.HANG  # which limit a runaway loop meets first is chance
    if trial.kind is Kind.REFUSED:
        return f"refused {trial.outcome.message.partition(':')[0]}"
    return trial.kind or ""


def wording(trial: Trial) -> str:
    """A refusal's message without its numbers: a hint that two cases met the same check."""
    return re.sub(r"[\W\d_]+", " ", trial.outcome.message) if trial.kind is Kind.REFUSED else ""


def is_slip(trial: Trial) -> bool:
    return trial.kind in _SLIPS or (trial.kind is Kind.REFUSED and trial.outcome.slip)


@dataclass
class Cause:
    id: str
    case: Case
    kind: Kind
    symptom: str
    slip: bool
    models: list[str]  # texts of the models that diagnose it; the first names it
    trigger: Trigger  # all that its failing cases share
    passing: list[Case]  # neighbours that pass
    costly: bool  # each sighting costs so much that the wider, evidenced trigger is used
    flaky: bool = False
    wording: str = ""
    # Neighbours that passed when the fault was accepted: failing there is another fault.
    barred: list[Case] = field(default_factory=list)
    # Where it shows by a symptom that no model predicts.
    regions: dict[str, Trigger] = field(default_factory=dict)
    outline: Trigger = field(init=False)

    def __post_init__(self) -> None:
        self.outline = self.trigger.evidenced(self.passing)

    @property
    def fatal(self) -> bool:
        return self.kind in FATAL

    @property
    def modes(self) -> frozenset[str]:
        return self.trigger.facets["mode"]

    def covers(self, case: Case) -> bool:
        """Whether this fault is expected to strike `case`."""
        trigger = self.outline if self.costly else self.trigger
        # An operator's own fault strikes on whatever a Pad before it gives.
        fed = case.window and case.route != "conv" and operator_alone(self.case)
        return trigger.holds(case) or bool(fed and trigger.holds(without_pads(case)))

    def explains(self, trial: Trial) -> bool:
        case, seen = trial.case, symptom(trial)
        if case.mode not in self.modes or case in self.barred:
            return False
        if any(BY_TEXT[text].fit(trial) is not Fit.NONE for text in self.models):
            return True
        if seen == self.symptom and not self.models and self.covers(case):
            return True
        return seen in self.regions and self.regions[seen].holds(case)

    def absorb(self, trial: Trial, models: list[str]) -> None:
        """Learn that `trial` is this fault too."""
        seen = symptom(trial)
        if self.models and models:
            self.models += [text for text in models[:1] if text not in self.models]
        elif self.models or seen != self.symptom:
            start = Trigger.of(trial.case)
            facets = {k: v | self.trigger.facets.get(k, v) for k, v in start.facets.items()}
            start = Trigger(facets, start.flags, start.sizes, start.options)
            self.regions[seen] = self.regions.get(seen, start).widened(trial.case)
            if trial.case.mode in self.modes:
                return
        self.trigger = self.trigger.widened(trial.case)
        self.outline = self.trigger.evidenced(self.passing)
