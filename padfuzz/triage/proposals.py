"""The cases that mapping tries. The same fault always gets the same ones."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.support import has_undeclared_crop
from padfuzz.model.trigger import Clause
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.labels import Labeller
from padfuzz.triage.learn import broken_conditions

# A random walk starts at a failure. It is mostly one inside the clause, or a second fault nearby
# would draw the sample to itself.
_FROM_OUTSIDE = 0.15
_FROM_OWN_CASE = 0.1  # so that the smallest case's surroundings are never left behind
_WALK_LENGTHS = (1, 1, 2, 3)  # short, since a case near the boundary says most about it
_SETTING_STEPS = 0.3  # the share that change a dtype, mode or the like; the rest change numbers
# Many walks end on a case that is of no use, so there are more walks than cases wanted.
_WALKS_PER_CASE = 4
_FEWEST_WALKS = 150
# Where failures are costly, cases inside the clause come later. Below 1, a few still come early.
_INSIDE_DELAY = 0.7


class Proposer:
    def __init__(self, investigation: Investigation, labeller: Labeller) -> None:
        self._seen = investigation.seen
        self._contract = investigation.backend_info.contract
        self._labeller = labeller
        self._case = labeller.case
        self._rng = random.Random(0)

    def around(self, start: Case) -> Iterator[Case]:
        """The cases one step away, with one of each sort first since a round may be cut short."""
        return (case for case in self._steps_from(start) if self._usable(case, start))

    def neighbours(self) -> list[Case]:
        """The cases one step from the fault's own that have not been run."""
        return list(self._fresh(self._steps_from(self._case)))

    def tests_of(self, clause: Clause, count: int, cheap_first: bool) -> list[Case]:
        """Fresh cases: half inside a clause, and half that break exactly one of its conditions."""
        rng, evidence = self._rng, self._labeller.evidence
        failing = evidence.among(evidence.failing)
        starts = [case for case in failing if rng.random() < _FROM_OUTSIDE or clause.holds(case)]
        broken_by = broken_conditions(clause)
        # How many cases are still wanted, by the conditions that they break.
        wanted: dict[tuple[int, ...], int] = {(): count // 2}
        for at in range(len(clause.conditions)):
            wanted[at,] = count // 2 // len(clause.conditions)
        delays: dict[Case, float] = {}
        walks = max(_WALKS_PER_CASE * count, _FEWEST_WALKS)
        for case in self._fresh(self._walk(starts) for _ in range(walks)):
            broken = broken_by(case)
            if wanted.get(broken) and case not in delays:
                wanted[broken] -= 1
                delays[case] = 0 if broken else _INSIDE_DELAY
            if not any(wanted.values()):
                break
        if cheap_first:
            return sorted(delays, key=lambda case: rng.random() + delays[case])
        return list(delays)

    def _walk(self, starts: Sequence[Case]) -> Case:
        rng = self._rng
        case = self._case if rng.random() < _FROM_OWN_CASE else rng.choice(starts)
        for _ in range(rng.choice(_WALK_LENGTHS)):
            if rng.random() < _SETTING_STEPS:
                groups = [*near.settings(case, self._contract), edit.plainer(case)]
                group = rng.choice([*groups, *groups[:2]])  # the first two are twice as likely
                other = rng.choice(list(group) or [case])
            else:
                other = near.wandered(case, rng)
            if not (other.validation_error() or has_undeclared_crop(other, self._contract)):
                case = other
        return case

    def _steps_from(self, case: Case) -> Iterator[Case]:
        groups = [near.steps(case), near.leaps(case), *near.settings(case, self._contract)]
        interleaved = filter(None, itertools.chain(*itertools.zip_longest(*groups)))
        return itertools.chain(edit.plainer(case), interleaved)

    def _fresh(self, cases: Iterable[Case]) -> Iterator[Case]:
        return (case for case in cases if case not in self._seen and self._usable(case, self._case))

    def _usable(self, case: Case, near_to: Case) -> bool:
        return near.usable(case, self._contract, near_to) and self._labeller.can_show(case)
