"""A cause: what padfuzz has learnt about one fault, to know it again without shrinking."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from padfuzz.model import diagnosis
from padfuzz.model.case import Case
from padfuzz.model.diagnosis import Diagnosis, Fit
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.ops.base import Unpredictable
from padfuzz.model.trigger import Trigger
from padfuzz.triage.symptom import (
    OUTPUTS,
    absurd,
    is_side_effect,
    segfault,
    slipped,
    symptom,
    wild_read,
)


@dataclass
class Cause:
    id: str
    trial: Trial  # its smallest sighting
    kind: Kind
    trigger: Trigger
    symptoms: set[str]
    mistake: str = ""  # the id of its diagnosis
    failed: int = 1  # of `runs`
    runs: int = 1
    minimal: bool = True
    recorded: bool = False  # the corpus has it
    reported: bool = False  # it has a finding
    damages: bool = False  # its cases leave a worker that later calls crash in
    passes: list[Case] = field(default_factory=list)  # those that bound it, the nearest first
    fits: list[tuple[Case, str]] = field(default_factory=list)  # other failures, with fingerprints

    @property
    def case(self) -> Case:
        return self.trial.case

    @property
    def diagnosis(self) -> Diagnosis | None:
        return diagnosis.by_id(self.mistake) if self.mistake else None

    @property
    def fatal(self) -> bool:
        return self.kind in FATAL or self.trial.fatal

    @property
    def flaky(self) -> bool:
        return self.failed < self.runs

    @property
    def elusive(self) -> bool:
        """It has never been seen twice on one case, so its trigger is a guess."""
        return self.failed <= 1 < self.runs and not self.trigger.inside[1]

    def would_end_a_worker(self, case: Case) -> bool:
        sure = (self.fatal or self.damages) and not (self.case.after or self.elusive)
        return sure and self.trigger.holds(case)

    def resembles(self, trial: Trial) -> bool:
        """Whether the trial has this fault's damage, wherever it lies."""
        if (trial.case.observe == "shape") != (self.case.observe == "shape"):
            return trial.kind is Kind.REFUSED and symptom(trial) in self.symptoms
        if self.trigger.mixed or absurd(self.trial) or absurd(trial):
            return not trial.fatal
        both = self.trial, trial
        if self.trial.kind is not trial.kind and (
            all(map(segfault, both)) or all(map(wild_read, both))
        ):
            return True
        if self.diagnosis:
            return self.diagnosis.fit(trial) is not Fit.NONE
        return symptom(trial) in self.symptoms or (self.kind in OUTPUTS and is_side_effect(trial))

    def explains(self, trial: Trial) -> bool:
        if self.case.after:  # its trigger says nothing of the earlier calls
            return trial.case == self.case and self.resembles(trial)
        if self.elusive:
            return False
        return self.trigger.holds(trial.case, blind=True) and self.resembles(trial)


def owner(causes: Sequence[Cause], trial: Trial) -> Cause | None:
    """The cause that accounts for a failure, with no further runs."""
    ranked = sorted(causes, key=lambda cause: cause.trigger.mixed)
    if cause := next((cause for cause in ranked if cause.explains(trial)), None):
        return cause
    # Two faults at once give a result that neither predicts, and one may lead into the other.
    if trial.case.observe == "sample":
        return None
    wrong = slipped(trial)
    for first in causes:
        if first.kind not in OUTPUTS or first.case.after or not first.trigger.holds(trial.case):
            continue
        instead = None
        with contextlib.suppress(Unpredictable):
            instead = first.diagnosis.instead(trial.case) if first.diagnosis else None
        cases = [trial.case, *([instead[0]] if instead and not instead[0].flaw() else [])]
        for second in causes:
            alike = (wrong and second.kind in OUTPUTS) or symptom(trial) in second.symptoms
            if second is not first and alike and any(map(second.trigger.holds, cases)):
                return first
    return None
