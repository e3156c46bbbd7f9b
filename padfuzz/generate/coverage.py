"""The one thing that steers a search: pairs of traits, the least tried first, if they pay."""

import bisect
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.pairs import Pairs
from padfuzz.model.values import Array

FULL = 20  # the worth of a case that was compared. Whole numbers add up alike on any machine.
_DEAR = 0.08  # how often the pairs of a dear value are tried, beside the others
_ON = (3, 5, 8)  # how many of the other traits a choice switches on, on average
_DENSE = (8, 99, 99)  # likewise, where 99 stands for all
_HOPE = 0.75  # that a pair which has not been tried gives an output
_MISS = 0.25  # the cost of a choice that gives no case, beside one that does
_OPENING = 48  # choices, which may be all that a slow backend gets
_RESOLUTION = 1024
_LOOK_AHEAD = 64  # choices, at most, that are made from one reckoning


@dataclass(slots=True)
class Choice:
    """One value for every trait, and what came of the cases that had them."""

    values: list[int]
    traits: list[Traits]
    odds: float  # the least share of outputs among its pairs' cases so far
    built: bool = False
    cases: int = 0
    worth: int = 0
    compared: bool = False


class _Counts(NamedTuple):
    """Of the choices that had each pair. The last three count only where it may be to blame."""

    tried: Any
    built: Any
    judged: Any
    compared: Any
    ran: Any
    missed: Any  # they gave no case
    worth: Any


class Coverage:
    """Of one pattern. `dear` holds the positions in `offers` and the names of costly traits.

    For a `lone` pad, which nothing could fuse, no mode is the plain one, and the opening
    switches off nothing but what is dear.
    """

    def __init__(
        self,
        offers: Sequence[Offer],
        dear: Collection[tuple[int, str]],
        lone: bool,
        dense: bool = False,
    ) -> None:
        self._groups, self._lone, self._on = len(offers), lone, _DENSE if dense else _ON
        self._labels: list[tuple[int, str, Any]] = []
        self._traits: list[tuple[int, str, int, int, bool]] = []  # with their first and last value
        for at, offer in enumerate(offers):
            for name, values in offer.items():
                start = len(self._labels)
                self._labels += [(at, name, value) for value in values]
                self._traits.append((at, name, start, len(self._labels), (at, name) in dear))
        sizes = [end - start for _, _, start, end, _ in self._traits]
        self._varied = sum(n > 1 and not d for (*_, d), n in zip(self._traits, sizes)) or 1
        self._owner = np.repeat(np.arange(len(sizes)), sizes)
        odds = np.concatenate(
            [[1] + [_DEAR if d else 1] * (n - 1) for (*_, d), n in zip(self._traits, sizes)]
        )
        self._apart = self._owner[:, None] != self._owner
        self._odds = np.minimum.outer(odds, odds) * self._apart
        self._counts = np.zeros((len(_Counts._fields), len(odds), len(odds)))
        self._chosen: list[Choice] = []
        self._answered: list[Choice] = []
        self._total, self._worth, self._ran = 0, FULL // 2, FULL // 2
        self._reckon()

    def choose(self, draw: Draw) -> Choice:
        """Around a pair that is little tried. Many of the other traits are switched off."""
        if len(self._chosen) > min(2 + self._total // 8, _LOOK_AHEAD):
            self._reckon()
        target = int(self._ends.searchsorted(self._ends[-1] * _fraction(draw, 2**24)))
        values = list(divmod(target, len(self._labels)))
        taken = {int(self._owner[value]): value for value in values}
        yields = np.minimum(self._yields[values[0]], self._yields[values[1]])
        fresh = self._fresh[values[0]] + self._fresh[values[1]]
        on = self._varied if self._total < _OPENING * self._lone else draw.pick(self._on)
        on *= not self._doubted.intersection(values)  # so that nothing else is to blame
        dear_on = on and draw.one_in(6)
        traits: list[dict[str, Any]] = [{} for _ in range(self._groups)]
        for number, (at, name, start, end, dear) in enumerate(self._traits):
            if (value := taken.get(number)) is None:
                off = (dear and not dear_on) or draw.below(self._varied) >= on
                off &= not (self._lone and name == "mode" and on)
                own, value = yields[start:end].tolist(), start
                if own[1:] and not (off and 3 * own[0] > max(own)):
                    weights = [f * y * y for f, y in zip(fresh[start:end].tolist(), own)]
                    value += weighted(draw, weights)
                    fresh += self._fresh[value]
                    np.minimum(yields, self._yields[value], out=yields)
                values.append(value)
            traits[at][name] = self._labels[value][2]
        odds = float(self._outputs.take(values, 0).take(values, 1).min())
        self._chosen.append(choice := Choice(values, list(traits), odds))
        self._total += 1
        return choice

    def note(self, choice: Choice, worth: int) -> None:
        if not choice.cases:
            self._answered.append(choice)
        choice.cases += 1
        choice.worth += worth
        self._worth += worth
        self._ran += FULL * choice.built

    def settle(self) -> None:
        """Take in what has been noted."""
        if len(self._answered) > min(self._total // 8, _LOOK_AHEAD):
            self._reckon()

    def pairs(self) -> Pairs:
        counts = _Counts(*(self._add_pending(self._counts.copy()) > 0))
        names = [f"{name} {value}" for _, name, value in self._labels]
        rivals = ~self._apart & ~np.eye(len(names), dtype=bool)  # no case has both
        return Pairs.of(names, counts.tried | rivals, counts.built, counts.compared)

    def _add_pending(self, counts: Array) -> Array:
        chosen, answered = self._has(self._chosen), self._has(self._answered)
        built = [one.built for one in self._chosen]
        rows = [(one.worth // one.cases, one.compared, one.built) for one in self._answered]
        worth, compared, ran = np.reshape(rows, (-1, 3)).T
        # A failure is held against the values that have never given an output, if it has any.
        # Else one that is always refused would drag down all that were tried with it.
        barren = answered * (_Counts(*self._counts).compared.diagonal() + compared @ answered == 0)
        blamed = np.where(barren.any(axis=1, keepdims=True), barren, answered)
        share = 0.5 ** (np.frexp(barren.sum(axis=1).clip(1))[1] - 1)  # exact on any machine
        sums = _Counts(
            tried=(chosen, 1),
            built=(chosen, built),
            judged=(answered, ran),
            compared=(answered, compared),
            ran=(blamed, share * ran),
            missed=(blamed, share * (1 - ran)),
            worth=(blamed, share * worth),
        )
        for table, (has, amounts) in zip(counts, sums):
            if len(has):
                table += (has.T * amounts) @ has
        return counts

    def _has(self, choices: Sequence[Choice]) -> Array:
        has = np.zeros((len(choices), len(self._labels)))
        if choices:
            has[np.arange(len(choices))[:, None], [one.values for one in choices]] = 1
        return has

    def _reckon(self) -> None:
        self._add_pending(self._counts)
        for one in self._answered:  # what comes later of its cases is a further answer
            one.cases = one.worth = 0
        self._chosen, self._answered = [], []
        tried, built, judged, compared, ran, missed, worth = self._counts
        hoped = np.maximum(built - judged, 0) + 1  # a case that has not been judged yet may pay
        yields = (worth / FULL + hoped) / (ran + missed * np.where(built, _MISS, 1) + hoped)
        self._yields = np.minimum(yields, np.minimum.outer(yields.diagonal(), yields.diagonal()))
        self._fresh = self._odds / (1 + tried)
        self._outputs = (compared + _HOPE) / (ran + 1)
        barren = (ran + missed >= 1) & (compared + hoped == 1)
        self._doubted = set(np.flatnonzero(barren.diagonal()).tolist())
        paying = self._yields**2 * self._apart
        self._ends = np.cumsum(self._fresh * paying)
        # What one more choice would gain. It falls as the pattern is saturated or found barren.
        usual = (self._worth / self._ran) ** 2
        self.gain = float(self._ends[-1] / paying.sum() * paying.max() * usual)


def weighted(draw: Draw, weights: Sequence[float]) -> int:
    ends = list(itertools.accumulate(weights))
    return bisect.bisect_left(ends, ends[-1] * _fraction(draw, _RESOLUTION))


def _fraction(draw: Draw, steps: int) -> float:
    return (draw.below(steps) + 0.5) / steps
