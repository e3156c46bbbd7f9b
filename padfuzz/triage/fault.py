"""What padfuzz has learnt about one fault, to know it again without shrinking."""

import functools
from dataclasses import dataclass, field

from padfuzz.model import diagnosis, features
from padfuzz.model.case import Case
from padfuzz.model.claim import Claim
from padfuzz.model.comparison import shows_as
from padfuzz.model.diagnosis import Diagnosis
from padfuzz.model.finding import Finding, Record
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.signature import Key, Symptom, key, needs_no_more, symptom, unrepeated
from padfuzz.model.trigger import Clause, Condition, Trigger


@dataclass
class Region:
    """Where a fault shows."""

    trigger: Trigger
    passes: list[Case] = field(default_factory=list)  # those that bound it, the nearest first
    fits: dict[Case, str] = field(default_factory=dict)  # other failures, with their results
    beyond: list[Case] = field(default_factory=list)  # similar failures outside it


@dataclass(frozen=True)
class Assessment:
    """How much a fault matters. A finding has fields of the same names."""

    example: Case | None = None
    example_result: str = ""
    workaround: str | None = None
    without_padding: bool = False


@dataclass(eq=False)
class Fault:
    id: str
    kind: Kind
    trial: Trial  # of its smallest case; that of a flaky record may have passed today
    mistake: str = ""  # the id of its diagnosis
    failed: int = 1  # of `runs`
    runs: int = 1
    minimal: bool = True
    region: Region | None = None  # None until it is mapped
    assessment: Assessment | None = None
    links_by_step: set[str] = field(default_factory=set)  # see `linking.py`
    record: Record | None = None  # if it is known
    symptoms: set[Symptom] = field(default_factory=set)  # that its own cases have shown
    result: str = ""  # of its smallest case, as a record stores it
    claim: Claim | None = None  # what it may excuse
    escapes: bool = False  # a failure outside its trigger has shrunk to its key
    complete: bool = False  # it is assessed and mapped, and its repro is to be verified

    def __post_init__(self) -> None:
        self.keys: set[Key] = {unrepeated(self.kind, self.case)} if self.flaky else set()
        if self.trial.kind:
            self.symptoms.add(symptom(self.trial))
            self.keys.add(key(self.trial))

    @property
    def case(self) -> Case:
        return self.trial.case

    @property
    def diagnosis(self) -> Diagnosis | None:
        return diagnosis.every().get(self.mistake)

    @property
    def fatal(self) -> bool:
        return self.kind in FATAL or self.trial.fatal

    @property
    def flaky(self) -> bool:
        return self.failed < self.runs

    @property
    def needs_history(self) -> bool:
        """Whether it shows only after earlier calls in the same process."""
        return bool(self.case.after)

    @property
    def damages(self) -> bool:
        """Its worker dies of something other than the call that is running."""
        return self.fatal and (self.needs_history or self.failed <= 1 < self.runs)

    def shows(self, trial: Trial) -> bool:
        """Whether the trial has one of its symptoms."""
        return symptom(trial) in self.symptoms if self.symptoms else shows_as(trial, self.kind)

    def predicts(self, trial: Trial) -> bool:
        return not self.diagnosis or bool(self.diagnosis.fit(trial))

    def covers(self, case: Case) -> bool:
        """Whether a case lies in its region, however roughly that is known."""
        inside = self.region is not None and self.region.trigger.holds(case)
        return inside and (not self.diagnosis or self.diagnosis.shows(case))

    def explains(self, trial: Trial) -> bool:
        """Whether it accounts for a failure with no further runs."""
        if not self.shows(trial):
            return False
        if trial.case == self.case:
            return self.predicts(trial)
        if self.claim is None or self.damages:
            return False
        return self.claim.excuses(trial.case) and self.predicts(trial)

    def explains_unmapped(self, trial: Trial) -> bool:
        """Whether it has no region yet, but its diagnosis predicts this failure."""
        if self.region is not None or self.case.names != trial.case.names:
            return False
        return self.diagnosis is not None and self.shows(trial) and self.predicts(trial)

    def locate(self, region: Region) -> None:
        """A run never widens a record, so a known fault excuses only what its record does."""
        self.region = region
        if self.record is None:
            cases = self.case, list(region.fits), list(region.passes)
            self.claim = Claim(region.trigger, self.kind, self.mistake, *cases)

    def resume(self, finding: Finding) -> None:
        """Keep the work that was done on it earlier in the run."""
        self.minimal &= finding.minimal
        if finding.complete:
            self.complete = True
            self.assessment = Assessment(
                finding.example, finding.example_result, finding.workaround, finding.without_padding
            )

    def lies_in(self, case: Case) -> bool:
        """Whether its own case could be reached from this one by taking things away."""
        unshrunk = self.record is not None and not self.minimal  # as after half a fix
        return self.case.names == case.names and (unshrunk or needs_no_more(self.case, case))

    def fails_a_batch(self, case: Case) -> bool:
        """Whether it may make a program fail that runs this case with others.

        A wrong output does not, since it leaves the other cases as they are.
        """
        if self.case.names != case.names or self.trial.outcome.ending is Ending.OK:
            return False
        return self._may_affect(case)

    def ends_a_worker(self, case: Case) -> bool:
        return self.fatal and not self.damages and self._may_affect(case)

    def _may_affect(self, case: Case) -> bool:
        return (self.region.trigger if self.region else outline(self.case)).holds(case)


@functools.lru_cache(maxsize=1024)  # a search holds each case against every unmapped fault
def outline(case: Case) -> Trigger:
    """A guess at a region, from what is notable about its smallest case."""
    conditions: list[Condition] = []
    for name, at, feature in features.every(case.names):
        if feature.id == "mode":
            conditions.append((name, "in", (features.measure(case, at, feature),)))
        elif (feature.notable or feature.opens) and features.measure(case, at, feature):
            conditions.append((name, "is", True))
    return Trigger((Clause(case.names, tuple(conditions)),), exact=False)
