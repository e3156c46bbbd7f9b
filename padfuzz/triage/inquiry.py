"""The runs behind one confirmed failure, while it is diagnosed, shrunk and mapped."""

from collections.abc import Sequence
from dataclasses import replace

from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.diagnosis import Diagnosis, Fit
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.trigger import Trigger
from padfuzz.triage.bench import Bench
from padfuzz.triage.cause import Cause, owner
from padfuzz.triage.confirm import Confirmation, following
from padfuzz.triage.diagnose import diagnose, enriched, refuters, upheld, varied
from padfuzz.triage.minimise import Minimiser
from padfuzz.triage.symptom import OUTPUTS, is_side_effect, same_damage, symptom

# Failing runs, when each costs a new worker or a wait. Mere slowness would be bisected for ever.
_DEAR_STEPS = 60


class Inquiry:
    """`trial` is always the simplest sighting so far. Other faults met on the way go to `met`.

    Its cases have no earlier calls: those that the failure needs are added to every run.
    """

    def __init__(self, bench: Bench, confirmed: Confirmation, causes: Sequence[Cause]) -> None:
        self.bench, self.confirmed = bench, confirmed
        self._model = confirmed.trial.case
        self.trial = _alone(confirmed.trial)
        self.diagnoses: list[Diagnosis] = []
        self.symptoms = {symptom(self.trial)}
        self.minimal = False
        self.mixed = False  # any failure short of a crash or hang counts as this one
        self.met: dict[str, Trial] = {}
        self.seen = {self.trial.case: self.trial}
        self.causes = causes
        # A crash that was expected here and did not come is no reason to skip anything.
        self._fatal = [
            c
            for c in causes
            if (c.fatal or c.damages) and not c.would_end_a_worker(self.trial.case)
        ]
        self._modes_alike: dict[tuple[str, str], bool] = {}
        self._steps = 0

    @property
    def dear(self) -> bool:
        """Whether a failing run costs a tenth of a second or more."""
        trial, quick = self.trial, self.bench.restarts_quickly
        if trial.kind is Kind.HANG or trial.outcome.runaway:
            return True
        return not quick and (trial.fatal or bool(self._model.after))

    @property
    def whole(self) -> Trial:
        """`trial` with its earlier calls."""
        return replace(self.trial, case=following(self._model, self.trial.case), earlier=None)

    def run(self, cases: Sequence[Case]) -> list[Trial | None]:
        """None for a case that says nothing, because an earlier cause accounts for what it does."""
        unseen = [case for case in dict.fromkeys(cases) if case not in self.seen]
        due = [case for case in unseen if not any(c.would_end_a_worker(case) for c in self._fatal)]
        for _ in range(
            self.confirmed.tries if self.bench.pace == "fast" else min(self.confirmed.tries, 3)
        ):
            sent = [following(self._model, case) for case in due] if self._model.after else due
            self.seen.update(zip(due, map(_alone, self.bench.run(sent))))
            due = [case for case in due if self.seen[case].passed]
        return [self._unexplained(self.seen.get(case)) for case in cases]

    def _unexplained(self, trial: Trial | None) -> Trial | None:
        if trial is None or not trial.kind or trial is self.trial:
            return trial
        if owner(self.causes, trial):
            return None
        if symptom(trial) not in self.symptoms and not self._model.after and len(self.met) < 8:
            self.met.setdefault(symptom(trial), trial)
        return trial

    def one(self, case: Case) -> Trial | None:
        return self.run([case])[0]

    def same_fault(self, trial: Trial, fit: Fit = Fit.ALLOWS) -> bool:
        """Whether a trial has the damage that is being looked into."""
        if not trial.kind:
            return False
        if self.mixed:
            return not trial.fatal
        if self.diagnoses:
            return any(one.fit(trial) >= fit for one in self.diagnoses)
        if symptom(trial) not in self.symptoms:
            return fit is Fit.ALLOWS and self.trial.kind in OUTPUTS and is_side_effect(trial)
        return trial.kind not in (*OUTPUTS, Kind.WRONG_GRADIENT) or self.modes_alike(
            trial.case.mode
        )

    def modes_alike(self, mode: str) -> bool:
        """Wrong cells in two modes are one fault only if they are wrong in the same way."""
        case = self.trial.case
        if mode == case.mode or case.names != ("pad",):
            return True
        if (case.mode, mode) not in self._modes_alike:
            rich = enriched(case)
            other = next(c for c in edit.other_choices(rich) if c.mode == mode)
            self.run([rich, other])
            pair = [self.seen[one] for one in (rich, other) if one in self.seen]
            self._modes_alike[case.mode, mode] = len(pair) == 2 and same_damage(*pair)
        return self._modes_alike[case.mode, mode]

    def diagnose(self, move: bool = True) -> None:
        """With `move`, go on from a better sighting if one turns up."""
        case = self.trial.case
        count = 16 if self.bench.pace == "fast" and case.extent < 4096 else 5
        same = [c for c, t in self.seen.items() if t.kind and _sort_of(c) == _sort_of(case)]
        cases = [*refuters(case, self.bench.contract, count), *same[-8:]]
        found, shown, refuted = diagnose(self.trial, cases, self.one)
        if found or refuted:
            self.diagnoses = found
        if found and move:
            self._move(shown)

    def reconsider(self, trigger: Trigger) -> bool:
        """Hold the diagnosis against the failures that mapping met. True if it had to change."""
        if not self.diagnoses:
            return False
        inside = [
            t
            for t in self.seen.values()
            if t.kind and trigger.holds(t.case) and t.case.names == self.trial.case.names
        ]
        before = self.diagnoses[0]
        own = [t for t in inside[-60:] if not owner(self.causes, t)]
        self.diagnoses = upheld(self.trial, own, before)
        if trigger.inside[1] and self.diagnoses and not varied(self.diagnoses[0], own):
            self.diagnoses = []
        return self.diagnoses != [before]

    def settle(self) -> None:
        """Shrink a diagnosed case, and again if the smaller case overturns the diagnosis."""
        for _ in range(3):
            before = self.diagnoses[:1]
            self._shrink()
            self.diagnose()
            if self.diagnoses[:1] == before:
                break
            self.minimal = False

    def _shrink(self) -> None:
        # If the fault needs the cheap spelling, the dear one is tried only at the start and end.
        cheap = set(self.bench.contract.cheap.items()) & set(self.trial.case.options)
        kept = set() if not cheap or self._adopt(_without(self.trial.case, cheap)) else cheap
        minimiser = Minimiser(
            self.trial.case,
            lambda case: kept <= set(case.options) and self._adopt(case),
            thorough=self.bench.pace == "fast" and self.confirmed.tries < 20,
        )
        minimiser.run()
        if kept and minimiser.finished:
            self._adopt(_without(self.trial.case, kept))
        self.minimal = minimiser.finished

    def _adopt(self, case: Case) -> bool:
        if self._steps >= _DEAR_STEPS:
            raise OutOfTime
        trial = self.one(case)
        if trial is None:
            return False
        # A wrong output says more about a cause than its side effects do.
        plainer = not self.diagnoses and is_side_effect(self.trial) and trial.kind in OUTPUTS
        if not (
            self.same_fault(trial, Fit.SHAPE) or (plainer and case.mode == self.trial.case.mode)
        ):
            return False
        self._steps += self.dear
        self._move(trial)
        return True

    def _move(self, trial: Trial) -> None:
        self.trial, self.symptoms = trial, {symptom(trial)}


def _alone(trial: Trial) -> Trial:
    return replace(trial, case=trial.case._but(after=())) if trial.case.after else trial


def _without(case: Case, options: set[tuple[str, str]]) -> Case:
    return case._but(options=tuple(pair for pair in case.options if pair not in options))


def _sort_of(case: Case) -> tuple[object, ...]:
    return case.names, case.mode, len(case.shape), features.openings(case)
