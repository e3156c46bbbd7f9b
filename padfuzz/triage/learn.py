"""The short clause that best tells failing cases from passing ones. It runs nothing.

A set of cases is an int with one bit for each case, so that a search can try many clauses quickly.
A clause gains 1 for each failing case inside it. It pays a penalty for each passing case inside it,
and a price for each of its conditions.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.trigger import MOST_CONDITIONS, Clause, Condition, Relation, satisfies

# The penalty for a passing case inside a clause.
STRICT = 3.0  # for one fault among several, where a wide clause would take in the others
EVEN = 1.0
OUTLINE = 0.3  # for a rough clause, which should rather be too wide than miss failures

# The cost of each sort of condition. Of two that fit alike, the likelier cause of a bug is cheaper.
_SET_COST = 0.8
_TRUE_COST = 1.0
_AT_LEAST_COST = 1.2
_EQUAL_COST = 1.35  # to a number, or to False
_OPTION_SET_COST = 1.4
_MULTIPLE_COST = 1.4
_AT_MOST_COST = 1.5
_NO_MULTIPLE_COST = 1.6
_REMAINDER_COST = 1.7
_PLACES_PER_COST = 2000  # so a feature's place in the list only breaks ties, for the earlier one
# The price of a cost of 1, in failing cases. It grows with the number of failures, or a large
# sample would buy a condition for every few exceptions.
_BASE_PRICE = 0.4
_FAILURES_PER_PRICE = 70
_COST_EXPONENT = 0.3  # below 1, so that cost has little say while a clause is grown

_MODULI = (2, 3, 4, 8, 16, 32, 64)  # strides, and the widths of vectors and tiles
# With more values than this, a feature's thresholds are its lowest values and a spread of the rest.
_THRESHOLDS = 24
_LOW_THRESHOLDS = 16
_SPREAD_THRESHOLDS = 8
_STARTS = 3  # of the greedy search, since the best single condition may be in no good clause
_MOST_DROPPED = 2  # conditions in one swap
_EPSILON = 1e-9
_ALL = -1  # the set of every case


class Candidate(NamedTuple):
    condition: Condition
    cases: int  # that satisfy it
    cost: float


class Fitted(NamedTuple):
    clause: Clause
    cases: int  # inside it


class Evidence:
    """Cases of one chain of operators, each with its features and whether it failed."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._features = list(features.every(names))
        self.cases: dict[Case, int] = {}  # with their bits
        self.failing = 0
        self._rows: list[Sequence[Any]] = []
        self._fits: dict[tuple[object, ...], Fitted] = {}

    def add(self, case: Case, failed: bool) -> None:
        if case in self.cases:
            return
        bit = 1 << len(self.cases)
        self.cases[case] = bit
        if failed:
            self.failing |= bit
        self._rows.append(features.measured(case))

    def among(self, bits: int) -> list[Case]:
        return [case for case, bit in self.cases.items() if bit & bits]

    def fit(self, held: int, penalty: float = STRICT, leave: int = 0) -> Fitted:
        """The best clause that holds for every case in `held`. Cases in `leave` do not count."""
        key = (len(self.cases), held, penalty, leave)
        if key not in self._fits:
            self._fits[key] = self._fit(held, penalty, leave)
        return self._fits[key]

    def _fit(self, held: int, penalty: float, leave: int) -> Fitted:
        everything = (1 << len(self.cases)) - 1
        failing = self.failing & ~leave
        passing = everything & ~self.failing & ~leave
        cheapest: dict[int, Candidate] = {}  # for each set of cases
        for candidate in sorted(self._candidates(held, failing, passing), key=lambda c: c.cost):
            if candidate.cases & held == held and passing & ~candidate.cases:
                cheapest.setdefault(candidate.cases, candidate)
        chosen = _ClauseSearch(list(cheapest.values()), failing, passing, penalty).best()
        places = {key: at for at, (key, _, _) in enumerate(self._features)}
        conditions = sorted((c.condition for c in chosen), key=lambda c: places[c[0]])
        return Fitted(Clause(self.names, tuple(conditions)), _covered(chosen) & everything)

    def _candidates(self, held: int, failing: int, passing: int) -> Iterator[Candidate]:
        failed = np.array([bool(failing >> at & 1) for at in range(len(self._rows))])
        first_held = (held & -held).bit_length() - 1
        for place, ((key, _, feature), column) in enumerate(zip(self._features, zip(*self._rows))):
            if len(set(column)) == 1:
                continue
            found = np.array(column)
            own = column[first_held]
            tie_break = place / _PLACES_PER_COST
            if isinstance(own, str):
                cost = _OPTION_SET_COST if key.startswith("option_") else _SET_COST
                yield from _sets(key, found, held, failing, passing, cost + tie_break)
                continue
            for relation, value, cost in _comparisons(own, found[failed], feature.periodic):
                cases = _bits(satisfies(found, relation, value))
                yield Candidate((key, relation, value), cases, cost + tie_break)


def broken_conditions(clause: Clause) -> Callable[[Case], tuple[int, ...]]:
    """A function that gives the positions of the clause's conditions that a case breaks."""
    singles = [Clause(clause.ops, (condition,)) for condition in clause.conditions]
    return lambda case: tuple(at for at, single in enumerate(singles) if not single.holds(case))


class _Comparison(NamedTuple):
    relation: Relation
    value: Any
    cost: float


def _comparisons(own: int, of_failures: Any, periodic: bool) -> Iterator[_Comparison]:
    """Those worth trying on a number or a flag that is `own` in a case that must be inside."""
    yield _Comparison("is", own, _TRUE_COST if own is True else _EQUAL_COST)
    if isinstance(own, bool):
        return
    thresholds = np.unique(of_failures).tolist()
    if len(thresholds) > _THRESHOLDS:
        spread = thresholds[:: len(thresholds) // _SPREAD_THRESHOLDS]
        thresholds = {*thresholds[:_LOW_THRESHOLDS], *spread, own, thresholds[-1]}
    yield from (_Comparison(">=", least, _AT_LEAST_COST) for least in thresholds if least <= own)
    yield from (_Comparison("<=", most, _AT_MOST_COST) for most in thresholds if most >= own)
    if periodic:
        for modulus in _MODULI:
            cost = _REMAINDER_COST if own % modulus else _MULTIPLE_COST
            yield _Comparison("remainder", (modulus, own % modulus), cost)
            yield _Comparison("other remainder", (modulus, 0), _NO_MULTIPLE_COST)


def _sets(
    key: str, found: Any, held: int, failing: int, passing: int, cost: float
) -> Iterator[Candidate]:
    """The values that fail most often, in sets of every size."""
    cases = {name: _bits(found == name) for name in np.unique(found).tolist()}

    def rank(name: str) -> tuple[bool, float]:
        failures = (cases[name] & failing).bit_count()
        passes = (cases[name] & passing).bit_count()
        return not cases[name] & held, -failures / (1 + failures + passes)

    ranked = sorted(cases, key=rank)
    for count in range(1, len(ranked)):
        inside, outside = ranked[:count], ranked[count:]
        if not cases[inside[-1]] & (failing | held):
            continue
        condition: Condition = (key, "in", tuple(sorted(inside)))
        if len(outside) < len(inside) - 1:
            condition = (key, "not in", tuple(sorted(outside)))
        yield Candidate(condition, sum(cases[name] for name in inside), cost)


def _bits(truths: Any) -> int:
    return int.from_bytes(np.packbits(truths, bitorder="little").tobytes(), "little")


def _covered(chosen: Sequence[Candidate]) -> int:
    bits = _ALL
    for candidate in chosen:
        bits &= candidate.cases
    return bits


class _ClauseSearch:
    """Grow a clause greedily from a few starts, then swap conditions for as long as that gains."""

    def __init__(
        self, candidates: list[Candidate], failing: int, passing: int, penalty: float
    ) -> None:
        self._candidates = candidates
        self._failing = failing
        self._passing = passing
        self._penalty = penalty
        self._price = min(penalty, 1) * (_BASE_PRICE + failing.bit_count() / _FAILURES_PER_PRICE)

    def best(self) -> list[Candidate]:
        starts = self._promising(_ALL)[:_STARTS]
        clauses = [self._improved(self._grown([start])) for start in starts]
        return max([[], *clauses], key=self._score)

    def _score(self, chosen: Sequence[Candidate]) -> float:
        bits = _covered(chosen)
        failures = (bits & self._failing).bit_count()
        passes = (bits & self._passing).bit_count()
        cost = sum(candidate.cost for candidate in chosen)
        return failures - self._penalty * passes - self._price * cost

    def _promising(self, bits: int) -> list[Candidate]:
        """The conditions that would narrow these cases, by FOIL's information gain for the cost."""
        failing = self._failing & bits
        passing = self._passing & bits
        before = math.log((failing.bit_count() or 1) / ((failing | passing).bit_count() or 1))

        def gain(candidate: Candidate) -> float:
            failures = (candidate.cases & failing).bit_count()
            if not failures:
                return 0
            passes = (candidate.cases & passing).bit_count()
            after = math.log(failures / (failures + passes))
            return failures * (after - before) / math.pow(candidate.cost, _COST_EXPONENT)

        useful = [candidate for candidate in self._candidates if passing & ~candidate.cases]
        return sorted(useful, key=gain, reverse=True)

    def _grown(self, chosen: list[Candidate]) -> list[Candidate]:
        while len(chosen) < MOST_CONDITIONS and (more := self._promising(_covered(chosen))):
            chosen = [*chosen, more[0]]
        return chosen

    def _improved(self, chosen: list[Candidate]) -> list[Candidate]:
        while True:
            options = []
            for dropped in range(_MOST_DROPPED + 1):
                for kept in itertools.combinations(chosen, max(len(chosen) - dropped, 0)):
                    options += [list(kept), self._with_best(list(kept))]
            best = max(options, key=self._score)
            if self._score(best) <= self._score(chosen) + _EPSILON:
                return chosen
            chosen = best

    def _with_best(self, chosen: list[Candidate]) -> list[Candidate]:
        """With the one further condition that scores best."""
        bits = _covered(chosen)
        failing = self._failing & bits
        passing = self._passing & bits
        if not passing or len(chosen) == MOST_CONDITIONS:
            return chosen
        penalty, price = self._penalty, self._price
        scores = [
            (cases & failing).bit_count() - penalty * (cases & passing).bit_count() - price * cost
            for _, cases, cost in self._candidates
        ]
        return [*chosen, self._candidates[scores.index(max(scores))]]
