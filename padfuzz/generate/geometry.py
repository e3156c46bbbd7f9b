"""The Hypothesis strategies for shapes and pads. They are built once, which halves their cost."""

import math
from collections.abc import Sequence
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

from padfuzz.model.ops.base import Pads
from padfuzz.model.ops.sides import Axes, Axis, largest_pad

T = TypeVar("T")
Geometry = tuple[tuple[int, ...], Pads]
Rule = tuple[int, int]  # a pad of times * n + plus, for an axis of n cells

_SMALL = (2, 1, 3, 4, 5, 2, 3, 4, 1, 6, 7)
_WIDTHS = (8, 7, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 100, 127, 128, 129)
_LONG = (255, 256, 257, 258, 300, 511, 513, 1023, 1024, 1025, 2049, 4097)
_PAST_A_BYTE = range(240, 273)  # each remainder by 32
_HUGE = (*(2**k + d for k in (15, 16) for d in (0, 1, -1, *range(-8, 9))), 70001)
# Channels and sides of the activations of common networks.
_ACTIVATIONS = ((3, 224), (3, 299), (32, 112), (64, 56), (128, 28), (256, 14), (512, 7), (96, 35))

_FEW: Sequence[Rule] = [(0, plus) for plus in (0, 1, 2, 0, 1, 3, 0, 1, 2, 4, 5)]
_WITHIN: Sequence[Rule] = [*_FEW, (1, -1), (1, -1), (1, -2), (1, 0), (1, 0), (0, 8)]
_BEYOND: Sequence[Rule] = [
    *_FEW[:4],
    (1, 0),
    (1, 1),
    (1, 2),
    (2, -2),
    (2, -1),
    (2, 0),
    (2, 1),
    (3, 1),
    (4, -1),
    (7, 2),
]
_HUNDREDS: Sequence[Rule] = [*_FEW[:3], *((0, plus) for plus in (17, 64, 128, 255, 256, 257, 400))]
_CROPS: Sequence[Rule] = [(0, 0), (0, -1), (0, 0), (0, -1), (0, -2), (0, -3), (-1, 1), (-1, 0)]
_MIXED: Sequence[Rule] = [*_CROPS[1:], *_FEW[:6], (1, -1), (1, 0), (1, 1), (-1, -1)]
# Mixed signs that stay within the axis, which is as far as most libraries take them.
_SHIFTS: Sequence[Rule] = [(0, -1), (0, -2), (-1, 1), (0, 1), (1, -1), (1, 0)]

_UNPADDED = st.sampled_from([(n, 0, 0) for n in (1, 2, 3)])


def _axis(
    sizes: Sequence[int], rules: Sequence[Rule], fit: bool = False
) -> st.SearchStrategy[Axis]:
    """With `fit`, pads stay within the axis, and so are ordinary in nearly every mode."""

    def resolve(drawn: tuple[int, tuple[Rule, Rule]]) -> Axis:
        n, sides = drawn
        before, after = (times * n + plus for times, plus in sides)
        if fit:
            before, after = (max(p if p <= n else p % max(n, 1), 0) for p in (before, after))
        return n, before, after

    pairs = [(before, after) for before in rules for after in rules]
    return st.tuples(st.sampled_from(sizes), st.sampled_from(pairs)).map(resolve)


def _weighted(*options: tuple[int, st.SearchStrategy[T]]) -> st.SearchStrategy[T]:
    """`one_of` would merge repeats of a strategy."""
    tickets = [option for weight, option in options for _ in range(weight)]
    return st.sampled_from(tickets).flatmap(lambda option: option)


def _assemble(axes: Sequence[Axis], room: int, keep: int | None = None) -> Geometry:
    """Cut the longest axes, other than `keep`, until the case fits in `room` cells."""
    axes = list(axes)
    while True:
        extents = [max(n, 1) + abs(b) + abs(a) for n, b, a in axes]
        others = [at for at in range(len(axes)) if at != keep and extents[at] > 1]
        if math.prod(extents) <= room or not others:
            return tuple(axis[0] for axis in axes), tuple(axis[1:] for axis in axes)
        at = max(others, key=extents.__getitem__)
        n, before, after = axes[at]
        axes[at] = ((n + 1) // 2, int(before / 2), int(after / 2))


_PLAIN = _axis(_SMALL, _WITHIN, fit=True)
_BYSTANDER = _UNPADDED | _PLAIN


def _around(
    focus: st.SearchStrategy[Axis],
    others: st.SearchStrategy[Axis] = _BYSTANDER,
    counts: Sequence[int] = (0, 1, 1, 2, 2, 3, 3, 4, 5),
    room: int = 3000,
) -> st.SearchStrategy[Geometry]:
    """One axis of interest at any position, most often the last, among ordinary ones."""

    def place(drawn: tuple[Axis, tuple[Axis, ...], int]) -> Geometry:
        axis, rest, back = drawn
        at = len(rest) - back % (len(rest) + 1)
        return _assemble([*rest[:at], axis, *rest[at:]], room, at)

    rest = st.one_of(*(st.tuples(*[others] * count) for count in counts))
    return st.tuples(focus, rest, st.sampled_from((0, 1, 0, 2, 0, 1, 3, 4, 5))).map(place)


def _images(sizes: Sequence[int], room: int) -> st.SearchStrategy[Geometry]:
    side = _axis(sizes, _FEW, fit=True)
    lead = [[(n, 0, 0), (c, 0, 0)] for n in (1, 2) for c in (1, 3, 2, 3, 4, 8, 16)] + [
        [(3, 0, 0)],
        [],
    ]
    parts = st.tuples(st.sampled_from(lead), side, side, st.sampled_from((0, 0, 0, 1, 2)))

    def arrange(drawn: tuple[list[Axis], Axis, Axis, int]) -> Geometry:
        batch, height, width, form = drawn
        volume, channels_last = (
            [*batch, (3, 1, 2), height, width],
            [*batch[:1], height, width, (3, 0, 0)],
        )
        return _assemble([[*batch, height, width], volume, channels_last][form], room)

    return parts.map(arrange)


def _activation(sizes: tuple[int, int], before: int, after: int) -> Geometry:
    channels, side = sizes
    return (1, channels, side, side), ((0, 0), (0, 0), (before, after), (before, after))


def _volume(*axes: Axis) -> Geometry:
    """Rank 5, with a plane of 2^16 cells or more."""
    return parted([(1, 0, 0), (1, 0, 0), *axes])


def parted(axes: Axes) -> Geometry:
    return tuple([axis[0] for axis in axes]), tuple([axis[1:] for axis in axes])


def recast(axes: Axes, mode: str, wanted: str, at: int = -1) -> Axes:
    """Bend a geometry into a class, on the axis `at`: filtering would throw most draws away."""
    limits = [largest_pad(mode, n) for n, _, _ in axes]
    axes = [
        (n, int(min(abs(b), top)), int(min(abs(a), top))) for top, (n, b, a) in zip(limits, axes)
    ]
    if wanted != "ordinary":
        axes = axes or [(1, 0, 0)]
        n, before = max(axes[at][0], 1), axes[at][1]
        axes[at] = n, before, -1 if wanted == "open" else -n - before - 1
    return axes


_FEWER = (0, 1, 1, 2, 3)
COMMON = _weighted(
    (7, _around(_PLAIN)),
    (3, _images((4, 2, 3, 5, 6, 7, 8, 9, 12, 14, 16), 3000)),
    (3, _around(_axis(_WIDTHS, _WITHIN, fit=True), counts=_FEWER)),
    (2, _around(_axis(range(8, 136), [(0, p) for p in range(20)], fit=True), counts=_FEWER)),
    (1, _around(_axis(_PAST_A_BYTE, _FEW), counts=_FEWER, room=6000)),
    (4, _around(_axis(_SMALL, _BEYOND))),
    (1, _around(_axis((*_SMALL, *_WIDTHS[:9]), _BEYOND), _axis(_SMALL, _BEYOND), _FEWER)),
    (2, _around(_axis(_SMALL, _CROPS))),
    (2, _around(_axis(_SMALL, _MIXED))),
    (3, _around(_axis((2, 3, 4, 5, 6), _SHIFTS), counts=_FEWER)),
    (1, _around(_axis((*_SMALL, *_WIDTHS[:9]), _MIXED), _axis(_SMALL, _MIXED), _FEWER)),
    (2, _around(st.just((0, 0, 0)))),
    (1, _around(st.just((0, 0, 0)), _axis((0, 2, 3), _FEW), (1, 1, 2))),
    (1, _around(_axis((0,), _FEW), _weighted((3, _BYSTANDER), (1, _axis((0, 1), _MIXED))))),
    (1, _around(_axis((*_SMALL, *_LONG[:5]), _HUNDREDS), counts=_FEWER)),
    (1, _around(_axis(_LONG, _WITHIN, fit=True), counts=_FEWER, room=10_000)),
    (1, st.lists(_UNPADDED, max_size=3).map(lambda axes: _assemble(axes, 100))),
)
LARGE = st.one_of(
    _around(_axis(_HUGE, _FEW), counts=(0, 1, 1, 2, 3), room=300_000),
    _around(_axis(_HUGE, [(0, 0)]), _axis((2, 3), _FEW[:3], fit=True), (1, 2, 3, 4), 400_000),
    _around(_axis((1, 2, 3, 300), [*_FEW[:2], (0, 65537)]), counts=(0, 1, 3, 4), room=300_000),
    _images((130, 224, 257, 260, 300), 250_000),
    st.builds(_activation, st.sampled_from(_ACTIVATIONS), st.integers(0, 3), st.integers(1, 3)),
    st.builds(_volume, _axis((1, 2), _FEW[:2]), *[_axis((256, 257, 260), _FEW)] * 2),
)
GEOMETRIES = _weighted((30, COMMON), (1, LARGE))


def draw(strategy: st.SearchStrategy[Geometry], seed: str, count: int) -> list[Geometry]:
    """About `count` geometries. Many to an example, since an example costs more than a draw."""
    drawn: list[Geometry] = []
    each = min(count, 25)

    @hypothesis.seed(seed)
    @hypothesis.settings(
        # From the defaults, so that no profile of the user's or of a CI system applies.
        hypothesis.settings.get_profile("default"),
        max_examples=count // each + 1,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.tuples(*[strategy] * each))
    def collect(batch: tuple[Geometry, ...]) -> None:
        drawn.extend(batch)

    collect()
    return list(dict.fromkeys(drawn))
