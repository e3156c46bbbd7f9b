"""How much a fault matters: an everyday case that it affects, and a workaround."""

import itertools

from padfuzz.generate import everyday
from padfuzz.model import features, rewrites
from padfuzz.model.case import Case
from padfuzz.model.diagnosis import Fit
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.signature import symptom
from padfuzz.model.support import outside
from padfuzz.report import spellings, words
from padfuzz.triage.fault import Assessment, Fault
from padfuzz.triage.history import following, hangs
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.steps import Steps, once

_SIGNS = ("ramp", "negative", "mixed")  # the data on which a workaround must pass
_COSTLY_TRIES = 3  # if each failure takes a wait, or a worker that is slow to start


class Assessor:
    def __init__(self, fault: Fault, investigation: Investigation) -> None:
        self._fault = fault
        self._investigation = investigation
        self._case = investigation.trial.case
        self._contract = investigation.backend_info.contract
        self._tries = (
            _COSTLY_TRIES
            if investigation.costly
            else EFFORT[investigation.backend_info.pace].example_tries
        )

    def assessment(self) -> Steps[Assessment]:
        example = yield from self._example()
        return Assessment(
            following(self._fault.case, example.case) if example else None,
            _result(example) if example else "",
            (yield from self._workaround(example.case if example else self._case)),
            (yield from self._stays_without_padding()),
        )

    def _example(self) -> Steps[Trial | None]:
        if self._everyday(self._case):
            return self._investigation.trial
        larger = filter(self._everyday, dict.fromkeys(everyday.larger(self._case)))
        stretched = filter(self._everyday, everyday.stretched(self._case))
        for case in itertools.chain(itertools.islice(larger, self._tries), stretched):
            if found := (yield from self._failure(case)):
                break
        else:
            return None
        if not self._investigation.costly:
            for touch in everyday.TOUCHES:
                for case in filter(self._everyday, everyday.affordable(touch(found.case))):
                    found = (yield from self._failure(case)) or found
        return found if (yield from self._by_itself(found)) else None

    def _by_itself(self, trial: Trial) -> Steps[bool]:
        """Whether a crash comes in a fresh worker too. An earlier call may have done the damage."""
        if not trial.fatal or hangs(trial):
            return True
        again = yield from once(following(self._fault.case, trial.case), fresh=True)
        return symptom(again) == symptom(trial)

    def _everyday(self, case: Case) -> bool:
        # Only an open case has several readings, to take a rare one or two different ones of.
        of_readings = self._fault.kind is Kind.DIVERGENT or self._fault.trial.rules.control
        openings = features.openings(self._case) if of_readings else frozenset()
        if self._investigation.leaves_pins(case):
            return False
        return everyday.is_everyday(case, self._contract, openings) and not outside(
            case, self._contract
        )

    def _failure(self, case: Case) -> Steps[Trial | None]:
        """Its trial, if it fails as the fault does, and no other fault is the likelier cause."""
        investigation, fault = self._investigation, self._fault
        for trial in (yield from investigation.run([case])):
            if (
                not investigation.same_fault(trial)
                or symptom(trial).kind != symptom(investigation.trial).kind
            ):
                continue
            if fault.diagnosis:
                return trial if fault.diagnosis.fit(trial) >= Fit.SHAPE else None
            if fault.covers(case) or investigation.unexplained([trial]):
                return trial
        return None

    def _workaround(self, shown: Case) -> Steps[str | None]:
        """A rewrite that passes on the case that a report shows, and does not fail the smallest."""
        if self._fault.kind is Kind.OUT_OF_BOUNDS:  # another call may only miss the guard page
            return None
        of_smallest = {
            (rewrite.field, rewrite.value): [rewrite.case]
            for rewrite in rewrites.equivalents(self._case, self._contract)
        }
        equivalents = rewrites.equivalents(shown, self._contract)
        supported = (one for one in equivalents if not outside(one.case, self._contract))
        allowed = (one for one in supported if not self._investigation.leaves_pins(one.case))
        for rewrite in itertools.islice(allowed, self._tries):
            small = of_smallest.get((rewrite.field, rewrite.value), [])
            first = yield from self._investigation.run(small)
            if not any(trial.kind for trial in first):
                for trial in (yield from self._investigation.run([rewrite.case])):
                    if _right(trial, shown) and (yield from self._for_both_signs(rewrite, shown)):
                        return spellings.advice(rewrite, shown)
        return None

    def _for_both_signs(self, rewrite: rewrites.Rewrite, shown: Case) -> Steps[bool]:
        """A pad of zeros hides behind positive data in a max-pool, and so may a second bug."""
        for data in _SIGNS:
            signed = shown.but(data=data)
            if data == shown.data or signed.validation_error():
                continue
            same = [
                other.case
                for other in rewrites.equivalents(signed, self._contract)
                if (other.field, other.value) == (rewrite.field, rewrite.value)
            ]
            trials = yield from self._investigation.run(same[:1])
            if not (trials and _right(trials[0], signed)):
                return False
        return True

    def _stays_without_padding(self) -> Steps[bool]:
        for case in rewrites.unpadded(self._case):
            if case == self._case or (yield from self._failure(case)):
                return True
        return False


def _result(example: Trial) -> str:
    refused = example.outcome.ending is Ending.REFUSED and not example.outcome.chain
    return "fails with the same error" if refused else words.what_it_does(example)


def _right(trial: Trial, original: Case) -> bool:
    y = trial.outcome.y if trial.passed and trial.outcome.ending is Ending.OK else None
    return y is not None and tuple(y.shape) == original.forms[-1].shape
