"""Add cases until every pair of traits that can occur in an operator does.

A pair counts only in a case that the library can run and that has a result. If an ordinary case
can have it, it counts only in such a case, since a library may refuse the others.

A case has a geometry, which is drawn, and settings, which can be changed afterwards: its dtype,
layout, observation and spellings. So each missing pair is sought by giving other settings to the
drawn cases that have the right geometry.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from padfuzz.generate import near
from padfuzz.generate.bulk import Bulk
from padfuzz.generate.patterns import Pattern
from padfuzz.model import support
from padfuzz.model.case import Case
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class
from padfuzz.suite import Group
from padfuzz_backends.contract import Contract
from tools.suite import edits, libraries, traits
from tools.suite.traits import Trait

_RIVALS = 12  # cases with a missing pair, of which the one that adds most pairs is kept
_TRIES = 100  # after which a pair is taken to be impossible
_DRAWS_IN_VAIN = 7500  # in a row, after which no more rare pairs are sought
_SHAPE = Trait("observe", "shape")


class Pair(NamedTuple):
    first: Trait
    second: Trait
    ordinary: bool  # it is in an ordinary case


class Pairing:
    """The pairs of one operator within one contract."""

    def __init__(self, op: str, contract: Contract) -> None:
        self._op = op
        self._contract = contract
        self._options = support.spellings(contract, [op])
        takes = contract.takes.get(op, OPS[op].dtypes)
        self._settings: Mapping[str, Sequence[str]] = {
            "dtype": [d for d in contract.dtypes if d in takes and d in OPS[op].dtypes],
            "layout": contract.layouts,
            "observe": contract.observes,
            **self._options,
        }

    def pairs(self, case: Case) -> set[Pair]:
        return set(map(Pair._make, self._each_pair(case)))

    def _each_pair(self, case: Case) -> Iterator[tuple[Trait, Trait, bool]]:
        """As plain tuples, which equal a Pair and are much quicker to make."""
        if case.names != (self._op,) or not libraries.runs(self._contract, case):
            return
        if case.category is Class.INVALID and not case.malformed:
            return
        settings = {"dtype": case.dtype, "layout": case.layout, "observe": case.observe}
        for name, values in self._options.items():
            settings[name] = dict(case.options).get(name, values[0])
        own = [*traits.of_geometry(case), *itertools.starmap(Trait, settings.items())]
        ordinary = traits.group(case) is Group.ORDINARY
        for first, second in itertools.combinations(sorted(own), 2):
            # Where only the shape is observed, no value is compared, so no other pair is tested.
            if case.observe != "shape" or _SHAPE in (first, second):
                yield first, second, False
                if ordinary:
                    yield first, second, True

    def stragglers(self, present: Iterable[Case], seed: str) -> Iterator[Case]:
        """Cases with rare pairs, drawn as a search of this library would, until none turn up.

        A narrow contract holds few of the geometries that `completed` is given.
        """
        covered = self.covered(present)
        choices = Bulk(seed)
        pattern = Pattern((self._op,), self._contract, self._contract.observes)
        in_vain = 0
        while in_vain < _DRAWS_IN_VAIN:
            case = pattern.case(choices, pattern.any_recipe(choices))
            in_vain += 1
            if case is None or covered.issuperset(self._each_pair(case)):
                continue
            if near.is_affordable(case, "fast"):
                covered |= self.pairs(case)
                in_vain = 0
                yield case

    def covered(self, cases: Iterable[Case]) -> set[Pair]:
        found: set[Pair] = set()
        for case in cases:
            found.update(map(Pair._make, set(self._each_pair(case)) - found))
        return found

    def completed(
        self, present: Iterable[Case], drawn: Iterable[Case], rng: random.Random
    ) -> Iterator[Case]:
        """The cases to add to those that are `present`. They have the geometries of `drawn`."""
        covered = self.covered(present)
        hosts = self._hosts(drawn)
        for pair in sorted(hosts, key=lambda pair: (not pair.ordinary, len(hosts[pair]), pair)):
            if pair in covered:
                continue
            rivals = list(itertools.islice(self._having(pair, hosts[pair], rng), _RIVALS))
            if rivals:
                best = max(rivals, key=lambda case: len(self.pairs(case) - covered))
                covered |= self.pairs(best)
                yield best

    def _hosts(self, drawn: Iterable[Case]) -> dict[Pair, list[Case]]:
        """For each pair that may be possible, the cases that have the geometry for it."""
        hosts: dict[Pair, list[Case]] = defaultdict(list)
        by_trait: dict[tuple[Trait, bool], list[Case]] = defaultdict(list)
        usable: dict[bool, list[Case]] = {True: [], False: []}
        for case in drawn:
            plain = edits.with_settings(case, self._plain_settings(case))
            if plain is None or not self.pairs(plain):
                continue
            geometry = traits.of_geometry(plain)
            ordinary = traits.group(plain) is Group.ORDINARY
            for pair in _pairs_among(geometry, ordinary):
                hosts[pair].append(plain)
            for level in {False, ordinary}:
                usable[level].append(plain)
                for trait in geometry:
                    by_trait[trait, level].append(plain)
        settings = [Trait(name, v) for name, values in self._settings.items() for v in values]
        for (trait, ordinary), cases in by_trait.items():
            for setting in settings:
                hosts[Pair(*sorted([trait, setting]), ordinary)] = cases
        for pair in _pairs_among(settings, ordinary=True):
            if pair.first.name != pair.second.name and usable[pair.ordinary]:
                hosts[pair] = usable[pair.ordinary]
        return hosts

    def _plain_settings(self, case: Case) -> dict[str, str]:
        dtypes = self._settings["dtype"]
        dtype = case.dtype if case.dtype in dtypes else dtypes[0]
        return {"dtype": dtype, "layout": "contiguous", "observe": "values"}

    def _having(self, pair: Pair, hosts: Sequence[Case], rng: random.Random) -> Iterator[Case]:
        wanted = {name: value for name, value in pair[:2] if name in self._settings}
        for attempt in range(_TRIES):
            host = rng.choice(hosts)
            settings = self._plain_settings(host)
            # Other settings add other missing pairs, but may clash, so later attempts have fewer.
            share = max(1 - 2 * attempt / _TRIES, 0)
            for name, values in self._settings.items():
                if rng.random() < share:
                    settings[name] = rng.choice(values)
            case = edits.with_settings(host, self._without_defaults(settings | wanted))
            if case and pair in self.pairs(case):
                yield case

    def _without_defaults(self, settings: Mapping[str, str]) -> dict[str, str]:
        defaults = {name: values[0] for name, values in self._options.items()}
        return {name: value for name, value in settings.items() if value != defaults.get(name)}


def pairings(op: str) -> dict[str, Pairing]:
    """For each contract that has the operator."""
    return {
        name: Pairing(op, contract)
        for name, contract in libraries.CONTRACTS.items()
        if op in support.offered(contract)["ops"]
    }


def _pairs_among(own: Iterable[Trait], ordinary: bool) -> set[Pair]:
    """An ordinary case gives its pairs at both levels."""
    levels = (False, True) if ordinary else (False,)
    return {
        Pair(first, second, level)
        for first, second in itertools.combinations(sorted(own), 2)
        for level in levels
    }
