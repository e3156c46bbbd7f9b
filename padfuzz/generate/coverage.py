"""What a backend has been tried on, by route, mode, dtype and boundary class."""

import functools
import math
from collections import Counter

from padfuzz.model import oracle
from padfuzz.model.case import Case, Pads
from padfuzz.model.judge import Trial
from padfuzz.model.oracle import Class
from padfuzz.model.outcome import Ending

# Each boundary class, with the class of the judging rules that it lies in.
BOUNDARIES = {
    "ordinary": Class.ORDINARY,
    "empty": Class.ORDINARY,
    "large": Class.ORDINARY,
    "oversize": Class.OPEN,
    "crop": Class.OPEN,
    "mixed signs": Class.OPEN,
    "crop past the axis": Class.OPEN,
    "empty growth": Class.OPEN,
    "invalid": Class.INVALID,
}
Cell = tuple[str, str, str, str]  # route, mode, dtype, boundary
Aspects = list[tuple[tuple[object, ...], float]]  # what a case would try, and what that is worth


def cell(case: Case) -> Cell:
    return case.route, case.mode, case.dtype, boundary(case.shape, case.pads, case.mode)


@functools.lru_cache(maxsize=8192)
def boundary(shape: tuple[int, ...], pads: Pads, mode: str) -> str:
    category = oracle.classify_pad(shape, pads, mode)
    if category is Class.INVALID:
        return "invalid"
    if category is Class.ORDINARY:
        cells = math.prod([n + before + after for n, (before, after) in zip(shape, pads)])
        return "empty" if 0 in shape else "large" if cells > 2**15 else "ordinary"
    axes = list(zip(shape, pads))
    if any(before * after < 0 and min(before, after) <= -n for n, (before, after) in axes):
        return "crop past the axis"
    if any(before * after < 0 for before, after in pads):
        return "mixed signs"
    if any(n and max(pair) > oracle.largest_pad(mode, n) for n, pair in axes):
        return "oversize"
    return "crop" if any(min(pair) < 0 for pair in pads) else "empty growth"


class Steering:
    """The counts that the generator steers by."""

    _GIVE_UP = 30  # declined this often, and never taken
    _REFUNDS = 6

    def __init__(self) -> None:
        self.tried: Counter[tuple[object, ...]] = Counter()
        self.futile: set[str] = set()  # routes, modes, dtypes and layouts that are always declined
        self._declined: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._answers: Counter[tuple[str, str]] = Counter()
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._choosy = False  # only a backend whose cases are chosen pays for the rest
        self._asked: Counter[object] = Counter()  # ordinary cases, by feature
        self._answered: Counter[object] = Counter()  # those that gave an output
        self._refunded: Counter[object] = Counter()

    def note(self, trial: Trial) -> None:
        """A user's kernel has no contract, so what it supports is learnt from its answers."""
        case, ending = trial.case, trial.outcome.ending
        choices = (case.route, case.mode, case.dtype, case.layout)
        if ending is Ending.UNSUPPORTED:
            self._declined.update(choices)
            untaken = set(choices) - self._taken
            self.futile.update(name for name in untaken if self._declined[name] > self._GIVE_UP)
            if self._choosy:
                self._refund(case)
            return
        if not self._taken.issuperset(choices):
            self._taken.update(choices)
            self.futile.difference_update(choices)
        sort = case.mode, boundary(case.shape, case.pads, case.mode)
        self._answers[sort] += 1
        self._refusals[sort] += ending is Ending.REFUSED
        if self._choosy and sort[1] == "ordinary":
            self._asked.update(_features(case))
            if ending is Ending.OK:
                self._answered.update(_features(case))

    def worth(self, mode: str, edge: str) -> float:
        """The share of such cases to run: a sort that is nearly always refused shows little."""
        answers, enough = self._answers[mode, edge], 20 if self._choosy else 200
        if answers <= enough:
            return 1
        return max(0.04, 0.2 * enough / answers, 1 - self._refusals[mode, edge] / answers)

    def novelty(self, case: Case) -> float:
        """Higher for a case that would try more that is untried, and is likely to give an output.

        A fault that refuses most cases would otherwise hide the faults behind it.
        """
        odds = min((1 + self._answered[key]) / (1 + self._asked[key]) for key in _features(case))
        untried = sum(weight / (1 + self.tried[key]) for key, weight in _aspects(case))
        return untried * max(odds, 0.2) * self.worth(case.mode, cell(case)[3])

    def choose(self, case: Case) -> None:
        self._choosy = True
        self.tried.update(key for key, _ in _aspects(case))

    def _refund(self, case: Case) -> None:
        """Perhaps only its spelling was declined, so its sort of case is still untried."""
        for key, _ in _sorts(case):
            self._refunded[key] += 1
            if self.tried[key] and self._refunded[key] <= self._REFUNDS:
                self.tried[key] -= 1


def _form(pads: Pads) -> str:
    sides = {side for pair in pads for side in pair}
    if len(sides) < 2:
        return "uniform" if any(sides) else "unpadded"
    return "centred" if all(before == after for before, after in pads) else "lopsided"


def _features(case: Case) -> list[object]:
    return [case.route, case.dtype, _form(case.pads), *case.options]


def _weight(edge: str) -> int:
    return 6 if edge == "ordinary" else 2 if edge in ("crop", "mixed signs", "oversize") else 1


def _sorts(case: Case) -> Aspects:
    route, mode, _, edge = cell(case)
    form = _form(case.pads)
    return [
        ((route, mode, edge), 3 * _weight(edge)),
        ((mode, edge, form), _weight(edge) / 2 * (form != "unpadded")),
    ]


def _aspects(case: Case) -> Aspects:
    route, mode, dtype, edge = cell(case)
    padded = tuple(any(pair) for pair in case.pads[-3:])
    spellings = case.options or [()]  # the default is a spelling too
    return [
        *_sorts(case),
        ((mode, padded, len(case.shape)), sum(padded) / 2),
        ((route, mode, dtype, edge), 0.2),
        ((dtype,), 1),
        ((case.layout, mode), 0.3),
        *(((option, mode, edge), _weight(edge) / len(spellings)) for option in spellings),
        *(_operator_aspects(case) if case.window else ()),
    ]


def _operator_aspects(case: Case) -> Aspects:
    """An operator picks its kernel by channels and window, and each kernel has its own borders."""
    kernel = (case.route, case.shape[1] >= 8, math.prod(case.window) == 1)
    sides = {((b > 0) - (b < 0), (a > 0) - (a < 0)) for b, a in case.pads[2:]}
    return [((*kernel, len(case.window), signs), 6 / len(sides)) for signs in sorted(sides)]
