"""Choose the input sizes at which each site of a model is tested.

A site is given only the sizes that the model itself leads to. One behind an upsampling never sees
an odd size, and a fault there would be a false alarm.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Shape
from padfuzz.model.result import Site
from padfuzz.sites.probe import Probe
from padfuzz.sites.sizes import Given, Point, Sizes
from padfuzz.sites.source import Layout, ModelSource, SiteTest, Spot

_LEVELS = 13  # of Sizes.start, so sizes are rounded up to 4096 at most
_MOST_DOUBLED = 512  # a larger size is halved to get a second one
_CELLS = 2**22  # of an input, beyond which a stand-in does not grow
_MOST = 160  # sizes at which a model is laid out


class Sized(NamedTuple):
    point: Point
    grown: Shape  # how the data may make the site's input larger than it was at that point
    test: SiteTest


@dataclass
class Planned:
    site: Site
    tests: list[Sized] = field(default_factory=list)  # none if it cannot be tested


class SitePlan:
    """Each site of a model with its tests. Raises BadInput if it cannot have the given sizes."""

    def __init__(self, source: ModelSource, given: Given) -> None:
        self.source = source
        self.sizes = Sizes(source.inputs, given, source.examples)
        self._layouts: dict[Point, Layout] = {}
        self.base = self._start()
        self._check_given()
        spots = self.layout(self.base).spots
        self.planned = [Planned(Site(s.node, s.op, model=str(source.path))) for s in spots]
        self.points: list[Point] = []  # at which some site is tested
        self.period = 1  # in the input's cells, of the longest stride
        if not spots:
            return
        far = self.sizes.far(self.base)
        self._others = self._contrasts(far)
        last = next((axis.name for axis in self.sizes.axes[::-1] if axis.moves), "")
        near = []
        if not source.costly:
            near = [self.sizes.moved(self.base, 1, name) for name in ("", last)]
        self._always = [p for p in dict.fromkeys([self.base, *near, far]) if self.runs(p)]
        self.points += self._always
        for site in range(len(spots)):
            self._reach_remainders(site)
        chosen = [self._chosen(site) for site in range(len(spots))]
        for point in self.points:  # the source keeps only its last few layouts
            for site, points in enumerate(chosen):
                if point in points:
                    self._add(site, point)

    def runs(self, point: Point) -> bool:
        """Whether the model can have these sizes, as a U-Net cannot have odd ones."""
        return self.layout(point).troubles.keys() <= self.layout(self.base).troubles.keys()

    def test(self, site: int, point: Point, grown: Shape = ()) -> SiteTest:
        others = [self.sizes.shapes(other) for other in (self.base, *self._others)]
        return self.source.test(site, self.sizes.shapes(point), others, grown)

    def add_point(self, point: Point) -> None:
        """Test every site at these sizes too, as far as that can be done."""
        if not self.runs(point):
            return
        if point not in self.points:
            self.points.append(point)
        for site, planned in enumerate(self.planned):
            if planned.tests and all(one.point != point for one in planned.tests):
                with contextlib.suppress(BadInput):
                    planned.tests.append(Sized(point, (), self.test(site, point)))

    def probes(self, point: Point) -> list[Probe]:
        """Those of every site that is tested at these sizes."""
        tests = (one for planned in self.planned for one in planned.tests if one.point == point)
        return list(dict.fromkeys(probe for one in tests for probe in one.test.probes))

    def layout(self, point: Point) -> Layout:
        if point not in self._layouts:
            self._layouts[point] = self.source.layout(self.sizes.shapes(point))
        return self._layouts[point]

    def _start(self) -> Point:
        """The first sizes at which nothing is wrong, or else those at which least is."""
        self._pin_channels()
        tried = [self.sizes.start()]
        for point in dict.fromkeys(map(self.sizes.start, range(1, _LEVELS))):
            troubles = self.layout(tried[-1]).troubles
            cells = max((math.prod(shape) for _, shape in self.sizes.shapes(point)), default=0)
            stuck = len(tried) > 1 and troubles == self.layout(tried[-2]).troubles
            if not troubles or cells > _CELLS or (stuck and self.source.costly):
                break
            tried.append(point)
        return min(tried, key=lambda point: len(self.layout(point).troubles))

    def _check_given(self) -> None:
        """Raise BadInput if something is wrong at the user's sizes, and not at padfuzz's own."""
        errors = {k: v for k, v in self.layout(self.base).troubles.items() if isinstance(v, str)}
        if errors and any(axis.bounds for axis in self.sizes.axes):
            own = Sizes(self.source.inputs, {}, self.source.examples)
            usual = self.source.layout(own.shapes(own.start())).troubles
            if why := next((why for place, why in errors.items() if place not in usual), ""):
                raise BadInput(f"it does not take {self.sizes.flags(self.base)}: {why:.300}")

    def _pin_channels(self) -> None:
        """Fix an open axis of channels to the size that the first weights take."""
        for at, axis in enumerate(self.sizes.axes):
            start = self.sizes.start()
            wanted = self.layout(start).troubles.get("channels")
            if isinstance(wanted, int) and not (axis.bounds or axis.batch):
                other = self.layout((*start[:at], wanted, *start[at + 1 :]))
                if "channels" not in other.troubles:
                    self.sizes.pin(at, wanted)

    def _contrasts(self, far: Point) -> list[Point]:
        """Other sizes for every open axis. They show which axes of a site are open."""
        if all(a != b for a, b in zip(far, self.base)) and self.runs(far):
            return [far]
        doubled = [2 * n if n <= _MOST_DOUBLED else n // 2 for n in self.base]
        # One name at a time, since some cannot change at all.
        points = []
        for name in dict.fromkeys(axis.name for axis in self.sizes.axes):
            sizes = zip(self.sizes.axes, self.base, doubled)
            point = tuple(other if axis.name == name else n for axis, n, other in sizes)
            if self.runs(point):
                points.append(point)
        return points or [tuple(doubled)]

    def _spot(self, site: int, point: Point) -> Spot:
        return self.layout(point).spots[site]

    def _open_strides(self, site: int) -> Iterator[tuple[int, int, float]]:
        """Yield each open, strided axis of a site, with its stride and its step.

        The step is how much the model's input must grow for that axis to grow by one.
        """
        spot = self._spot(site, self.base)
        for at, stride in enumerate(spot.strides):
            if stride <= 1:
                continue
            for other in self._others:
                sizes = self._spot(site, other).shape[at : at + 1]
                moved = zip(self.sizes.axes, other, self.base)
                change = max((abs(a - b) for axis, a, b in moved if axis.moves), default=0)
                if change and sizes and sizes[0] != spot.shape[at]:
                    yield at, stride, max(change / abs(sizes[0] - spot.shape[at]), 1)
                    break

    def _reach_remainders(self, site: int) -> None:
        """Add points until the site's sizes leave every remainder by each of its strides."""
        if self._spot(site, self.base).sized_by_data:
            return
        for at, stride, step in self._open_strides(site):
            self.period = max(self.period, round(stride * step))
            # The step is only an estimate, so the sizes between its multiples come after them.
            steps = [*range(1, stride), *(half / 2 for half in range(1, 4 * stride))]
            for point in (self.sizes.moved(self.base, math.ceil(n * step)) for n in steps):
                shapes = (self._spot(site, known).shape for known in self.points)
                if len({shape[at] % stride for shape in shapes if shape}) == stride:
                    break
                allowed = point in self._layouts or len(self._layouts) < _MOST
                if point not in self.points and allowed and self.runs(point):
                    self.points.append(point)

    def _chosen(self, site: int) -> set[Point]:
        """Return the points that all sites get, and each other with a new remainder or pads."""
        chosen = set()
        seen: set[object] = set()
        for point in self.points:
            spot = self._spot(site, point)
            features = {spot.pads, *_remainders(spot, spot.shape)}
            if point in self._always or not features <= seen:
                chosen.add(point)
            seen |= features
        return chosen

    def _add(self, site: int, point: Point) -> None:
        planned = self.planned[site]
        spot = self._spot(site, point)
        if point != self.base and not planned.tests:
            return
        # No size of the model's input steers one that the data decides, so that is set directly.
        turns = max(spot.strides, default=1) if spot.sized_by_data and point == self.base else 1
        try:
            for turn in range(turns):
                grown = tuple(turn if stride > 1 else 0 for stride in spot.strides) if turn else ()
                planned.tests.append(Sized(point, grown, self.test(site, point, grown)))
        except BadInput as why:
            where = f"at {self.sizes.words(point)}: " if point != self.base else ""
            planned.tests, planned.site.why = [], f"{where}{why}"
            return
        notes = itertools.chain.from_iterable(one.test.notes for one in planned.tests)
        # Of notes that differ only in their numbers, the first will do.
        firsts: dict[str, str] = {}
        for note in notes:
            firsts.setdefault(note.partition("[")[0], note)
        planned.site.why = "; ".join(firsts.values())


def _remainders(spot: Spot, shape: Shape) -> list[tuple[int, int]]:
    return [(at, n % stride) for at, (n, stride) in enumerate(zip(shape, spot.strides))]
