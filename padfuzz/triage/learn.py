"""The short clause that best tells failing cases from passing ones. It runs nothing."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.trigger import MOST_CONDITIONS, Clause, Condition, Relation, satisfies

# What a passing case inside a clause costs, where a failing one gains 1.
STRICT, EVEN, OUTLINE = 3.0, 1.0, 0.3
_MODULI = (2, 3, 4, 8, 16, 32, 64)
_THRESHOLDS = 24


class Candidate(NamedTuple):
    condition: Condition
    cases: int  # a bit for each case that meets it
    cost: float  # plain conditions cost about 1


class Evidence:
    """Cases of one chain of operators, each with its features and whether it failed."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._features = list(features.every(names))
        self.cases: dict[Case, int] = {}  # with their bits
        self.failing = 0
        self._rows: list[Sequence[Any]] = []
        self._fits: dict[tuple[object, ...], tuple[Clause, int]] = {}

    def add(self, case: Case, failed: bool) -> None:
        if case in self.cases:
            return
        self.failing |= failed << len(self.cases)
        self.cases[case] = 1 << len(self.cases)
        self._rows.append(features.measured(case))

    def among(self, bits: int) -> list[Case]:
        return [case for case, bit in self.cases.items() if bit & bits]

    def fit(self, held: int, penalty: float = STRICT, leave: int = 0) -> tuple[Clause, int]:
        """The best clause that holds of all in `held`, and its cases. `leave` does not count."""
        key = (len(self.cases), held, penalty, leave)
        if key not in self._fits:
            self._fits[key] = self._fit(held, penalty, leave)
        return self._fits[key]

    def _fit(self, held: int, penalty: float, leave: int) -> tuple[Clause, int]:
        everything = (1 << len(self.cases)) - 1
        failing, passing = self.failing & ~leave, everything & ~self.failing & ~leave
        distinct: dict[int, Candidate] = {}
        for candidate in sorted(
            self._candidates(held, failing, passing, penalty), key=lambda c: c.cost
        ):
            if candidate.cases & held == held and passing & ~candidate.cases:
                distinct.setdefault(candidate.cases, candidate)
        search = _ClauseSearch(list(distinct.values()), failing, passing, penalty)
        chosen = search.best()
        order = {key: at for at, (key, _, _) in enumerate(self._features)}
        conditions = sorted((c.condition for c in chosen), key=lambda c: order.get(c[0], math.inf))
        return Clause(self.names, tuple(conditions)), search.covered(chosen) & everything

    def _candidates(
        self, held: int, failing: int, passing: int, penalty: float
    ) -> Iterator[Candidate]:
        failed = np.array([bool(failing >> at & 1) for at in range(len(self._rows))])
        anchor = (held & -held).bit_length() - 1
        for place, ((key, _, feature), column) in enumerate(zip(self._features, zip(*self._rows))):
            if len(set(column)) == 1:
                continue
            found, own, bias = np.array(column), column[anchor], place / 2000
            if isinstance(own, str):
                yield from _sets(
                    key,
                    found,
                    held,
                    failing,
                    passing,
                    (1.4 if key.startswith("option_") else 0.8) + bias,
                )
                continue
            tests: list[tuple[Relation, Any, float]] = [("is", own, 1 if own is True else 1.35)]
            if not isinstance(own, bool):
                seen = np.unique(found[failed]).tolist()
                marks = (
                    seen
                    if len(seen) <= _THRESHOLDS
                    else {*seen[:16], *seen[:: len(seen) // 8], own, seen[-1]}
                )
                tests += [(">=", mark, 1.2) for mark in marks if mark <= own]
                tests += [("<=", mark, 1.5) for mark in marks if mark >= own]
                for modulus in _MODULI if feature.periodic else ():
                    tests.append(
                        ("remainder", (modulus, own % modulus), 1.7 if own % modulus else 1.4)
                    )
                    tests.append(("other remainder", (modulus, 0), 1.6))
            for relation, value, cost in tests:
                yield Candidate(
                    (key, relation, value), _bits(satisfies(found, relation, value)), cost + bias
                )


def _sets(
    key: str, found: Any, held: int, failing: int, passing: int, cost: float
) -> Iterator[Candidate]:
    """The values that fail most often, in sets of every size."""
    cases = {name: _bits(found == name) for name in np.unique(found).tolist()}

    def rank(name: str) -> tuple[bool, float]:
        failures = (cases[name] & failing).bit_count()
        return not cases[name] & held, -failures / (
            1 + failures + (cases[name] & passing).bit_count()
        )

    ranked = sorted(cases, key=rank)
    for count in range(1, len(ranked)):
        inside, outside = ranked[:count], ranked[count:]
        if cases[inside[-1]] & (failing | held):
            short = len(outside) < len(inside) - 1
            condition: Condition = (
                (key, "not in", tuple(sorted(outside)))
                if short
                else (key, "in", tuple(sorted(inside)))
            )
            yield Candidate(condition, sum(cases[name] for name in inside), cost)


def _bits(truths: Any) -> int:
    return int.from_bytes(np.packbits(truths, bitorder="little").tobytes(), "little")


class _ClauseSearch:
    """Grow a clause greedily from a few starts, then swap conditions for as long as that gains."""

    def __init__(
        self, candidates: list[Candidate], failing: int, passing: int, penalty: float
    ) -> None:
        self._candidates, self._failing, self._passing, self._penalty = (
            candidates,
            failing,
            passing,
            penalty,
        )
        self._price = min(penalty, 1) * (0.4 + failing.bit_count() / 70)

    def best(self) -> list[Candidate]:
        starts = self._promising(-1)[:3]
        return max(
            [[], *(self._improved(self._grown([start])) for start in starts)], key=self._score
        )

    def covered(self, chosen: Sequence[Candidate]) -> int:
        bits = -1
        for candidate in chosen:
            bits &= candidate.cases
        return bits

    def _score(self, chosen: Sequence[Candidate]) -> float:
        bits = self.covered(chosen)
        gain = (bits & self._failing).bit_count() - self._penalty * (
            bits & self._passing
        ).bit_count()
        return gain - self._price * sum(candidate.cost for candidate in chosen)

    def _promising(self, bits: int) -> list[Candidate]:
        """By how much each would raise the share of failures, over the failures that it keeps."""
        failing, passing = self._failing & bits, self._passing & bits
        before = math.log((failing.bit_count() or 1) / ((failing | passing).bit_count() or 1))

        def gain(candidate: Candidate) -> float:
            kept, wrong = (
                (candidate.cases & failing).bit_count(),
                (candidate.cases & passing).bit_count(),
            )
            return (
                kept
                * (math.log((kept or 1e-9) / (kept + wrong or 1)) - before)
                / math.pow(candidate.cost, 0.3)
            )

        useful = [candidate for candidate in self._candidates if passing & ~candidate.cases]
        return sorted(useful, key=gain, reverse=True)

    def _grown(self, chosen: list[Candidate]) -> list[Candidate]:
        while len(chosen) < MOST_CONDITIONS and (more := self._promising(self.covered(chosen))):
            chosen = [*chosen, more[0]]
        return chosen

    def _improved(self, chosen: list[Candidate]) -> list[Candidate]:
        while True:
            options = []
            for dropped in range(3):
                for kept in itertools.combinations(chosen, max(len(chosen) - dropped, 0)):
                    options += [list(kept), self._with_best(list(kept))]
            best = max(options, key=self._score)
            if self._score(best) <= self._score(chosen) + 1e-9:
                return chosen
            chosen = best

    def _with_best(self, chosen: list[Candidate]) -> list[Candidate]:
        bits, penalty, price = self.covered(chosen), self._penalty, self._price
        failing, passing = self._failing & bits, self._passing & bits
        if not passing or len(chosen) == MOST_CONDITIONS:
            return chosen
        scores = [
            (cases & failing).bit_count() - penalty * (cases & passing).bit_count() - price * cost
            for _, cases, cost in self._candidates
        ]
        return [*chosen, self._candidates[scores.index(max(scores))]]
