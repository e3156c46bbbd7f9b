"""Which of the cases that mapping ran are kept in a fault's record, for later builds to run."""

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.likeness import coarse_features, distance
from padfuzz.model.order import order
from padfuzz.model.outcome import Ending
from padfuzz.model.signature import symptom
from padfuzz.model.trigger import Clause
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.labels import Labeller
from padfuzz.triage.learn import broken_conditions

_MOST_CELLS = 3000  # of a kept case, so that a replay is quick, unless the fault needs more
_COSTLY_FAILURES = 2  # that are kept, if each costs a replay a worker or a wait
_COMPARED_FAILURES = 60  # the latest ones, since each choice goes through them all
_UNINFORMATIVE_STEPS = 2  # a case on which the diagnosis could not show bounds little
_PLACES_PER_STEP = 2  # a sort one step nearer to the clause gets this many more cases


class _BoundGroup(NamedTuple):
    """Passing cases that bound a clause in the same way."""

    steps: int  # away from the clause
    broken: tuple[int, ...]
    mode: str
    rank: int
    openings: frozenset[str]


class Keeper:
    """`kept` is the number of passing cases that a record holds."""

    def __init__(self, investigation: Investigation, labeller: Labeller, kept: int) -> None:
        self._investigation = investigation
        self._labeller = labeller
        self._case = labeller.case
        self._kept = kept
        self._a_third = kept // 3 + 1
        self._most_cells = max(_MOST_CELLS, 2 * self._case.extent)

    def counterexamples(self, clause: Clause) -> list[Case]:
        """The passing cases inside a clause, the nearest first."""
        labeller = self._labeller
        cases = [
            case
            for case in self._passing()
            if clause.holds(case)
            and labeller.is_informative(case)
            and not labeller.may_pass_by_luck(case, self._case)
        ]
        return self._nearest_first(cases)

    def passes(self, clause: Clause, exact: bool) -> list[Case]:
        """Passing cases of many sorts. If the fault spreads, it is likely to reach one of them."""
        passing = self._passing()
        if exact or self._labeller.kind is Kind.UNINITIALISED:  # only those outside it are bounds
            passing = [case for case in passing if not clause.holds(case)]
        broken_by = broken_conditions(clause)
        sorts: dict[_BoundGroup, list[Case]] = {}
        for case in reversed(passing):
            broken = broken_by(case)
            steps = len(broken)
            if not self._labeller.is_informative(case):
                steps += _UNINFORMATIVE_STEPS
            sort = _BoundGroup(steps, broken, case.mode, len(case.shape), features.openings(case))
            sorts.setdefault(sort, []).append(case)
        places = {
            case: place + _PLACES_PER_STEP * sort.steps
            for sort, cases in sorts.items()
            for place, case in enumerate(cases)
        }
        varied = sorted(places, key=places.__getitem__)
        nearest = self._nearest_first(passing)[: self._a_third]
        return list(dict.fromkeys([*nearest, *varied]))[: self._kept]

    def failures(self, inside: Sequence[Trial]) -> list[Trial]:
        """Failures that differ as widely as can be, so that half a fix leaves one failing."""
        pool = [trial for trial in inside if trial.case.extent <= self._most_cells]
        most = _COSTLY_FAILURES if self._investigation.costly else self._a_third
        # A record excuses only the symptoms that its own cases show.
        kept = list({symptom(trial): trial for trial in pool}.values())
        latest = pool[-_COMPARED_FAILURES:]
        rest = {trial.case: coarse_features(trial.case) for trial in latest if trial not in kept}
        covered = coarse_features(self._case).union(*(coarse_features(one.case) for one in kept))
        while rest and len(kept) < most:
            case = max(rest, key=lambda case: len(rest[case] - covered))
            covered |= rest.pop(case)
            kept.append(self._investigation.seen[case])
        return kept

    def _passing(self) -> list[Case]:
        """The cases that gave a right output, and are small enough to keep."""
        seen, evidence = self._investigation.seen, self._labeller.evidence
        return [
            case
            for case in evidence.among(~evidence.failing)
            if seen[case].passed
            and seen[case].outcome.ending is Ending.OK
            and case.extent <= self._most_cells
        ]

    def _nearest_first(self, cases: Sequence[Case]) -> list[Case]:
        return sorted(cases, key=lambda case: (distance(self._case, case), order(case)))
