"""Shrink a case for as long as a predicate holds. It knows nothing of backends or faults.

The best case so far only ever descends in `order`, and never gains a reason to be open. Each round
tries the bold passes, and then lowers every number. The late passes get their turn only in a round
that gained nothing, and shrinking ends when they gain nothing either.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.order import order
from padfuzz.triage.passes import LANDMARKS, QUICK, Pass, Passes
from padfuzz.triage.steps import Steps

_FEW_LANDMARKS = (0, 1, 2, 4, 8, 16, 256, 65536)
_MOST_GAINS = 10  # of one pass in a row; one that keeps gaining a little is slower than bisection
_MANY_NUMBERS = 4  # on one axis, from which their triples are too many for quick shrinking

# Whether a case fails, or None if it was turned down without a run.
Predicate = Callable[[Case], Steps[bool | None]]


class Shrunk(NamedTuple):
    case: Case
    minimal: bool  # False if a limit ended the shrinking


def shrink(
    case: Case,
    fails: Predicate,
    passes: Passes = QUICK,
    max_runs: float = math.inf,
    stop: Callable[[], bool] = lambda: False,
) -> Steps[Shrunk]:
    """The smallest case found that `fails`. The predicate's requests are passed on.

    `stop` is asked before each attempt, for limits that are not a number of attempts.
    """
    shrinker = _Shrinker(case, fails, passes, max_runs, stop)
    try:
        yield from shrinker.run()
    except _LimitReached:
        return Shrunk(shrinker.best, minimal=False)
    return Shrunk(shrinker.best, minimal=True)


def shrink_now(
    case: Case,
    fails: Callable[[Case], bool | None],
    passes: Passes = QUICK,
    max_runs: float = math.inf,
    stop: Callable[[], bool] = lambda: False,
) -> Shrunk:
    """`shrink`, for a predicate that makes its own runs."""

    def without_requests(other: Case) -> Steps[bool | None]:
        yield from ()
        return fails(other)

    try:
        next(shrink(case, without_requests, passes, max_runs, stop))
    except StopIteration as end:
        shrunk: Shrunk = end.value
        return shrunk
    raise AssertionError("the shrinker makes no requests of its own")


class _LimitReached(Exception):
    pass


class _Shrinker:
    def __init__(
        self,
        case: Case,
        fails: Predicate,
        passes: Passes,
        max_runs: float,
        stop: Callable[[], bool],
    ) -> None:
        self._fails = fails
        self._passes = passes
        self._runs_left = max_runs
        self._stop = stop
        self._tried: set[Case] = set()
        self._adopt(case)

    def run(self) -> Steps[None]:
        start = None
        while self.best is not start:
            start = self.best
            yield from self._exhaust(self._passes.bold)
            yield from self._lower_numbers()
            if self.best is start:
                yield from self._exhaust(self._passes.late)

    def _exhaust(self, passes: Sequence[Pass]) -> Steps[None]:
        for candidates in passes:
            for _ in range(_MOST_GAINS):
                if not (yield from self._gains(candidates)):
                    break

    def _gains(self, candidates: Pass) -> Steps[bool]:
        for case in candidates(self.best):
            if (yield from self._attempt(case)):
                return True
        return False

    def _adopt(self, case: Case) -> None:
        self.best = case
        self._order = order(case)
        self._allowed = _allowed_openings(case)

    def _attempt(self, case: Case) -> Steps[bool]:
        if case in self._tried or case.validation_error() or order(case) >= self._order:
            return False
        if features.openings(case) - self._allowed:
            return False
        if self._runs_left <= 0 or self._stop():
            raise _LimitReached
        self._tried.add(case)
        failed = yield from self._fails(case)
        if failed is not None:
            self._runs_left -= 1
        if failed:
            self._adopt(case)
        return bool(failed)

    def _lower_numbers(self) -> Steps[None]:
        for axis in range(-max(len(self.best.shape), 3), 0):
            numbers = edit.numbers(self.best)
            own = [n for n, now in numbers.items() if now and edit.axis_of(self.best, n) == axis]
            # Together first: a pad often has to stay level with the size or the other side.
            triples = self._passes.thorough or len(own) < _MANY_NUMBERS
            for count in (3, 2, 1) if triples else (2, 1):
                for moving in itertools.combinations(own, count):
                    numbers = edit.numbers(self.best)
                    most = min(abs(numbers.get(number, 0)) for number in moving)
                    make = functools.partial(_lowered, self.best, moving, most)
                    yield from self._lower(most, make)

    def _lower(self, high: int, make: Callable[[int], Case]) -> Steps[None]:
        """Find a small number that still fails: landmarks from below, then bisection."""
        low = -1
        for landmark in self._landmarks_below(high):
            if (yield from self._attempt(make(landmark))):
                high = landmark
                break
            low = landmark
        while high - low > 1:
            middle = (low + high) // 2
            if (yield from self._attempt(make(middle))):
                high = middle
            else:
                low = middle

    def _landmarks_below(self, high: int) -> Sequence[int]:
        landmarks = LANDMARKS if self._passes.thorough else _FEW_LANDMARKS
        return [landmark for landmark in landmarks if landmark < high]


def _allowed_openings(case: Case) -> frozenset[str]:
    """The reasons to be open that a smaller case may have.

    Any pad of an empty axis is larger than that axis, though the "oversize" feature leaves empty
    axes out. Such a case may so shrink to one with an oversize pad of a short axis.
    """
    *_, boundary = features.cell(case)
    if boundary == "empty growth":
        return features.openings(case) | {"oversize"}
    return features.openings(case)


def _lowered(case: Case, moving: Sequence[edit.Number], old: int, new: int) -> Case:
    """With each of these numbers moved `old - new` towards zero."""
    now = edit.numbers(case)
    step = old - new
    return edit.with_numbers(case, {n: now[n] - (step if now[n] > 0 else -step) for n in moving})
