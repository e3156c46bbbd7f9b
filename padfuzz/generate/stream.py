"""An endless, seeded stream of distinct cases for one backend."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from padfuzz.generate.coverage import Steering, boundary
from padfuzz.generate.dress import BLANK, Dresser
from padfuzz.generate.geometry import COMMON, LARGE, Geometry, draw
from padfuzz.model.case import Case, extent
from padfuzz.model.edit import axes_of, with_axis
from padfuzz.model.judge import outside
from padfuzz_backends.contract import Contract

_GRID = [((n,), ((b, a),)) for n, b, a in itertools.product(range(5), range(-5, 7), range(-5, 7))]
_DRAWN, _GRID_PER_ROUND, _LARGE_PER_ROUND = 150, 120, 8
_SPLICED = 600
_COPIES = 4
_REMEMBERED = 150_000  # per generation, of which there are two
_RIVALS = {"medium": 4, "slow": 40}
# Sound code may take a step for each period, and a compiler unrolls them: slow is not hung.
_MOST_PERIODS = {"fast": 1000, "medium": 24, "slow": 24}
_MUTATION_ROOM = 20_000  # cells


class Stream:
    """Cases come in rounds. Each depends only on the seed, its number and the steering so far."""

    def __init__(self, contract: Contract, seed: str, position: int = 0) -> None:
        self.steering = Steering()
        self.position = position  # rounds begun
        self.parents: Sequence[Case] = ()  # corpus cases and findings, to mutate
        self._contract, self._seed = contract, seed
        self._rng = random.Random(f"{seed} {position}")
        self._dresser = Dresser(contract, self.steering, self._rng)
        self._grid = random.Random(seed).sample(_GRID, len(_GRID))
        self._recent: set[int] = set()
        self._older: set[int] = set()

    def __iter__(self) -> Iterator[Case]:
        while True:
            self.position += 1
            fast = self._contract.pace == "fast"
            for case in self._crossed() if fast else self._chosen():
                # A repeat means that small cases are running out, so it grows until it is new.
                for _ in range(4):
                    if self._is_new(case):
                        yield case
                        break
                    case = self._mutated(case, stretch=True)

    def _geometries(self) -> list[Geometry]:
        seed, start = f"{self._seed} {self.position}", (self.position - 1) * _GRID_PER_ROUND
        drawn = draw(COMMON, seed, _DRAWN)
        # There is only one geometry of rank 0, so a draw is too likely to miss it.
        mixed = [((), ()), *drawn, *self._grid[start : start + _GRID_PER_ROUND]]
        if self.position > 1 and (self._contract.pace == "fast" or self._contract.together):
            mixed += [self._spliced(*self._rng.sample(drawn, 2)) for _ in range(_SPLICED)]
        self._rng.shuffle(mixed)
        large = draw(LARGE, seed, 12)
        for geometry in self._rng.sample(large, min(len(large), _LARGE_PER_ROUND)):
            mixed.insert(self._rng.randrange(len(mixed) // 4, len(mixed)), geometry)
        return mixed

    def _spliced(self, first: Geometry, second: Geometry) -> Geometry:
        """The head of one drawn geometry on the tail of another, which is cheaper than a draw."""
        head, tail = self._rng.randint(0, 2), -self._rng.randint(1, 2)
        shape, pads = first[0][:head] + second[0][tail:], first[1][:head] + second[1][tail:]
        return (shape, pads) if extent(BLANK._but(shape=shape, pads=pads)) < 5000 else second

    def _crossed(self) -> Iterator[Case]:
        """Each geometry in every mode and, once the opening is over, in several dtypes."""
        rng, dresser, steering = self._rng, self._dresser, self.steering
        for geometry in self._geometries():
            for mode in self._contract.modes:
                if mode in steering.futile and rng.random() < 0.95:
                    continue
                fitted = dresser.fitted(geometry, mode)
                if self._too_long(fitted, mode):
                    continue
                edge = boundary(*fitted, mode)
                # Only constant mode has a fill to vary.
                copies = (mode == "constant") + (1 if self.position == 1 else _COPIES)
                copies = 1 if math.prod(geometry[0]) > 4096 or edge == "large" else copies
                for _ in range(int(copies * steering.worth(mode, edge) + rng.random())):
                    if case := dresser.dress_fitted(fitted, mode, dresser.route(), edge):
                        steering.tried[case.route, case.mode, case.dtype, edge] += 1
                        yield case
            if rng.random() < min(0.3, 0.03 * len(self.parents)):  # a few parents soon run dry
                yield from self._offspring()

    def _chosen(self) -> Iterator[Case]:
        """The most novel of several rivals, for backends where a case is dear."""
        rng, geometries = self._rng, self._geometries()
        rivals = _RIVALS[self._contract.pace]
        for _ in range(len(geometries) * 2 // rivals):
            route = self._dresser.route()
            dressed = {}
            for at in rng.choices(range(len(geometries)), k=rivals):
                case = self._dresser.dress(geometries[at], rng.choice(self._contract.modes), route)
                if case and not self._too_long((case.shape, case.pads), case.mode):
                    dressed[case] = at
            if case := max(dressed, key=self.steering.novelty, default=None):
                del geometries[dressed[case]]
                self.steering.choose(case)
                yield case
            if self.parents and rng.random() < 0.05:
                yield from self._offspring()

    def _offspring(self) -> Iterator[Case]:
        rng = self._rng
        case = self._mutated(rng.choice(self.parents), stretch=rng.random() < 0.3)
        if rng.random() < 0.5 and case.route in self._contract.routes:
            mode = rng.choice([case.mode, *self._contract.modes])
            if mode in self._contract.modes:
                case = self._dresser.dress((case.shape, case.pads), mode, case.route) or case
        if outside(case, self._contract) or self._too_long((case.shape, case.pads), case.mode):
            return
        if extent(case) <= _MUTATION_ROOM:
            yield self._dresser.priced(case)

    def _mutated(self, case: Case, stretch: bool) -> Case:
        if not case.shape:
            return case
        rng, index = self._rng, self._rng.randrange(len(case.shape))
        n, before, after = axes_of(case)[index]
        if stretch and n:
            more = int(2 ** rng.uniform(0, 7))
            axis = (
                n + more,
                *(
                    p + more if p >= n - 1 > 0 and rng.random() < 0.5 else p
                    for p in (before, after)
                ),
            )
        else:
            axis = (
                max(n + rng.randint(-1, 1), 0),
                before + rng.randint(-1, 1),
                after + rng.randint(-1, 1),
            )
        other = with_axis(case, index, (axis[0], axis[1], axis[2]))
        usable = not other.flaw() and extent(other) <= _MUTATION_ROOM
        return other if usable and not outside(other, self._contract) else case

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
