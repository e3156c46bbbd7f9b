"""An endless, seeded stream of distinct cases for one backend."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence

from padfuzz.generate import huge, near
from padfuzz.generate.chains import Chains
from padfuzz.generate.choices import BLANK, Choices
from padfuzz.generate.geometry import COMMON, LARGE, Geometry, draw
from padfuzz.generate.lone import LonePads, Outline
from padfuzz.generate.scope import Aim, Scope
from padfuzz.generate.steering import Steering
from padfuzz.model.case import Case
from padfuzz.model.ops import Pad
from padfuzz.model.support import Trait, outside
from padfuzz.model.values import dtype_of
from padfuzz_backends.contract import Contract

_GRID = [((n,), ((b, a),)) for n, b, a in itertools.product(range(5), range(-5, 7), range(-5, 7))]
_DRAWN, _GRID_PER_ROUND, _LARGE_PER_ROUND = 150, 150, 12
_COPIES = 3  # of a drawn geometry, in each mode
_SPLICES, _SPLICE_COPIES = 24, 2  # for each drawn geometry; a splice is run in one mode
_RESIZED, _SIZES = 0.5, 10  # the share of lone windows that are run at many sizes, and how many
_REMEMBERED = 150_000  # per generation, of which there are two
_RIVALS = {"medium": 4, "slow": 40}
_CHAIN_RIVALS = {"fast": 1, "medium": 3, "slow": 16}
# Sound code may take a step for each period, and a compiler unrolls them: slow is not hung.
_MOST_PERIODS = {"fast": 1000, "medium": 24, "slow": 24}
# Lone pads to each draw of a chain, so that the two get about half of the time each.
_PADS_PER_CHAIN = {"fast": 7, "medium": 1, "slow": 1}
_PER_HUGE = {"fast": 500, "medium": 50, "slow": 20}  # other cases


class Stream:
    """Each case depends only on the seed, its round and the steering so far."""

    def __init__(
        self, contract: Contract, seed: str, position: int = 0, aim: Aim | None = None
    ) -> None:
        self.steering = Steering()
        self.position = position  # rounds begun
        self.parents: Sequence[Case] = ()  # corpus cases and findings, to mutate
        self._whole, self._seed, self._aim = contract, seed, aim or Aim()
        self._rng = random.Random(f"{seed} {position}")
        self._grid = random.Random(seed).sample(_GRID, len(_GRID))
        self._drawn: list[Geometry] = []  # in this round
        self._recent: set[int] = set()
        self._older: set[int] = set()
        self._huge = self._huge_cases() if self._aim.huge else iter(())
        # Only where a call costs less than a draw are many sizes of one operator a gain.
        self._cheap_calls = contract.pace == "fast" and contract.batch and not contract.together
        self._futile: frozenset[Trait] = frozenset()
        self._narrow()

    def _narrow(self) -> None:
        scope = Scope(self._whole, self._aim.only, self._futile)
        self._scope, self._contract = scope, scope.contract
        self._choices = Choices(scope, self.steering, self._rng, self._aim.threads)
        self._lone, self._chains = LonePads(self._choices), Chains(self._choices)

    def _learn(self) -> None:
        """What has always been declined still gets the odd try, one thing at a time."""
        futile = sorted(self.steering.learner.futile, key=repr)
        if futile and self._rng.random() < 0.04:
            futile.remove(self._rng.choice(futile))
        if self._futile != (wanted := frozenset(futile)):
            self._futile = wanted
            self._narrow()

    def __iter__(self) -> Iterator[Case]:
        """It is empty if the backend has nothing of what was asked for."""
        while not self._scope.barren and ("pad" in self._scope.ops or self._chains.patterns):
            self.position += 1
            barren = True
            for count, case in enumerate(self._round(), 1):
                # A repeat means that small cases are running out, so it grows until it is new.
                for _ in range(4 * self._scope.holds(case)):
                    if self._is_new(case):
                        barren = False
                        yield case
                        break
                    case = self._mutated(case, stretch=True)
                if count % _PER_HUGE[self._whole.pace] == 0:
                    yield from next(self._huge, ())
            if barren:
                return

    def _round(self) -> Iterator[Case]:
        # A rewriter has little to do to a lone pad.
        if "pad" not in self._scope.ops or (self._whole.rewrites and self._chains.patterns):
            for _ in range(1000):
                self._learn()
                yield from self._chain()
            return
        every = _PADS_PER_CHAIN[self._contract.pace]
        for count, case in enumerate(self._crossed() if self._choices.fast else self._chosen(), 1):
            yield case
            if self._chains.patterns and count % every == 0:
                yield from self._chain()

    def _chain(self) -> Iterator[Case]:
        rng, rewritten = self._rng, self.steering.rewritten
        if rewritten and rng.random() < 0.7:  # what it changes is where a rewriter can go wrong
            parent = rng.choice(rewritten)
            for _ in range(8):
                case = near.wandered(parent, rng)
                if rng.random() < 0.3 and not case.flaw():
                    case = rng.choice([case, *rng.choice(near.settings(case, self._contract))])
                if case != parent and near.usable(case, self._contract, BLANK):
                    yield case
                    return
        observe = self._choices.begin()
        # An operator costs so much more than its gradient or its shape that those get more.
        observe = self._choices.begin() if observe == "values" and self._choices.fast else observe
        rivals = _CHAIN_RIVALS[self._contract.pace] * bool(self._chains.patterns)
        drawn = list(filter(None, (self._chains.draw(observe) for _ in range(rivals))))
        for case in [self.steering.choose(drawn)] if drawn[1:] else drawn:
            alone = len(case.chain) == 1 and case.computes and case.observe != "shape"
            if alone and self._cheap_calls and rng.random() < _RESIZED:
                yield from self._chains.resized(case, _SIZES)
            else:
                yield case
        if self.parents and "pad" not in self._scope.ops and rng.random() < 0.05:
            yield from self._offspring()

    def _huge_cases(self) -> Iterator[list[Case]]:
        """Sizes that overflow cost nothing to refuse, so they come first."""
        rng = random.Random(self._seed)

        def cases(geometries: Iterable[Geometry], modes: Sequence[str]) -> list[Case]:
            narrow = sorted(
                self._contract.dtypes, key=lambda d: (d == "bool", dtype_of(d).itemsize)
            )
            built = []
            for geometry, mode in itertools.product(geometries, modes):
                shape, pads = self._lone.fitted(geometry, mode)
                dtype = narrow[0] if math.prod(shape) > 2**30 else self._contract.dtypes[0]
                pad = Pad(pads, mode)
                chain = (pad.but(value=pad.plain_value(dtype)),)
                built.append(BLANK._but(shape=shape, dtype=dtype, chain=chain, observe="sample"))
            vast = (self._choices.priced(case) for case in built if case.extent > 2**24)
            return [case for case in vast if not case.flaw() and not outside(case, self._contract)]

        if "pad" in self._scope.ops:
            yield cases(huge.overflowing(rng), self._contract.modes)
        while "pad" in self._scope.ops:
            for bits, mode in itertools.product((24, 31), self._contract.modes):
                yield cases([huge.past(bits, rng)], [mode])

    def _geometries(self) -> list[Geometry]:
        seed, start = f"{self._seed} {self.position}", (self.position - 1) * _GRID_PER_ROUND
        drawn = draw(COMMON, seed, _DRAWN)
        # There is only one geometry of rank 0, so a draw is too likely to miss it.
        mixed = [((), ()), *drawn, *self._grid[start : start + _GRID_PER_ROUND]]
        self._drawn = drawn
        if self.position > 1 and self._contract.together and not self._choices.fast:
            mixed += [self._spliced() for _ in range(4 * _DRAWN)]
        self._rng.shuffle(mixed)
        # Libraries share out only tensors above their grain size among threads.
        threaded = self._aim.threads > 1
        large = draw(LARGE, seed, 100 if threaded else _LARGE_PER_ROUND)
        for geometry in self._rng.sample(large, len(large))[
            : None if threaded else _LARGE_PER_ROUND
        ]:
            mixed.insert(
                self._rng.randrange(len(mixed) // 4 * (not threaded), len(mixed)), geometry
            )
        return mixed

    def _spliced(self) -> Geometry:
        """The head of one drawn geometry on the tail of another, which is cheaper than a draw."""
        pick = self._choices.pick
        first, second = pick(self._drawn), pick(self._drawn)
        head, tail = pick((1, 2, 1, 2, 3)), -pick((1, 2))
        shape, pads = first[0][:head] + second[0][tail:], first[1][:head] + second[1][tail:]
        extent = math.prod([(n or 1) + abs(b) + abs(a) for n, (b, a) in zip(shape, pads)])
        return (shape, pads) if extent < 5000 else self._spliced()

    def _crossed(self) -> Iterator[Case]:
        """Each geometry in every mode and, once the opening is over, in several dtypes."""
        opening = self.position == 1
        for geometry in self._geometries():
            self._learn()
            modes = self._contract.modes
            for mode in modes:
                yield from self._copies(geometry, mode, 1 if opening else _COPIES)
            for _ in range(0 if opening else _SPLICES):
                yield from self._copies(self._spliced(), self._choices.pick(modes), _SPLICE_COPIES)
            # A few parents soon run dry.
            if self._rng.random() < min(0.9, 0.09 * len(self.parents)) / (1 + 2 * opening):
                yield from self._offspring()

    def _copies(self, geometry: Geometry, mode: str, count: int) -> list[Case]:
        lone, begin = self._lone, self._choices.begin
        fitted = lone.fitted(geometry, mode)
        if self._too_long(fitted, mode):
            return []
        outline = Outline(fitted, mode)
        large = math.prod(geometry[0]) > 4096 or outline.boundary == "large"
        count = 1 if large else count + (mode == "constant")  # only that has a fill to vary
        count = int(count * self.steering.worth(mode, outline.boundary) + self._rng.random())
        return [lone.filled(outline, begin()) for _ in range(count)]

    def _chosen(self) -> Iterator[Case]:
        """The most novel of several rivals, for backends where a case is dear."""
        rng, geometries = self._rng, self._geometries()
        rivals = _RIVALS[self._contract.pace]
        for _ in range(len(geometries) * 2 // rivals):
            self._learn()
            observe = self._choices.begin()
            built = {}
            for at in rng.choices(range(len(geometries)), k=rivals):
                case = self._lone.build(geometries[at], rng.choice(self._contract.modes), observe)
                if not self._too_long((case.shape, case.pads), case.mode) and self._scope.holds(
                    case
                ):
                    built[case] = at
            if built:
                best = self.steering.choose(built)
                del geometries[built[best]]
                yield best
            if self.parents and rng.random() < 0.05:
                yield from self._offspring()

    def _offspring(self) -> Iterator[Case]:
        rng = self._rng
        parent = rng.choice(self.parents)._but(after=())
        foreign = not set(parent.names) <= set(self._scope.ops) or parent.observe == "sample"
        if foreign or (parent.names[1:] and not self._chains.patterns):
            return
        case = self._mutated(parent, stretch=rng.random() < 0.3)
        if rng.random() < 0.5 and case.names == ("pad",):
            mode = rng.choice([case.mode, *self._contract.modes])
            if mode in self._contract.modes:
                case = self._lone.build((case.shape, case.pads), mode, case.observe)
        if near.usable(case, self._contract, BLANK) and not self._too_long(
            (case.shape, case.pads), case.mode
        ):
            yield self._choices.priced(case)

    def _mutated(self, case: Case, stretch: bool) -> Case:
        other = near.mutated(case, self._rng, stretch)
        return other if near.usable(other, self._contract, BLANK) else case

    def _is_new(self, case: Case) -> bool:
        key = hash(case)
        if key in self._recent or key in self._older:
            return False
        if len(self._recent) >= _REMEMBERED:
            self._older, self._recent = self._recent, set()
        self._recent.add(key)
        return True

    def _too_long(self, geometry: Geometry, mode: str) -> bool:
        most = _MOST_PERIODS[self._contract.pace]
        repeats = mode not in ("constant", "edge")
        return repeats and any(max(pair) // (n or 1) > most for n, pair in zip(*geometry))
