"""What every operator with pads shares: the cells that they copy, and how they get misread."""

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from padfuzz.model.ops.base import Class, Feature, Pads, Shape
from padfuzz.model.ops.interpretations import CROPS_FIRST, PADS_FIRST, Interpretations
from padfuzz.model.values import Array

FILL = -1  # the origin of a cell that holds the fill value
Axis = tuple[int, int, int]  # size, before, after
Axes = list[Axis]


def largest_pad(mode: str, n: int) -> float:
    """The largest ordinary pad for an axis of n cells."""
    if mode == "constant" or (mode == "edge" and n > 0):
        return math.inf
    return max(n - 1, 0) if mode == "reflect" else n


@functools.lru_cache(maxsize=4096)
def classify(shape: Shape, pads: Pads, mode: str) -> Class:
    padded = [n + before + after for n, (before, after) in zip(shape, pads)]
    if min(padded, default=0) < 0 or math.prod(padded) >= 2**63:
        return Class.INVALID
    if mode != "constant" and 0 in shape and 0 not in padded:
        return Class.INVALID
    for n, (before, after) in zip(shape, pads):
        if before < 0 or after < 0 or max(before, after) > largest_pad(mode, n):
            return Class.OPEN
    return Class.ORDINARY


def line(mode: str, n: int, before: int, after: int) -> Array:
    """The cell that each position of one padded axis copies. Negative pads crop afterwards."""
    return copied(mode, n, np.arange(-before, n + after, dtype=np.int64))


def copied(mode: str, n: int, position: Array) -> Array:
    """The cell of an axis that each position copies. Position 0 is the axis's first cell."""
    if mode == "constant":
        return np.where((position >= 0) & (position < n), position, FILL)
    if mode == "edge":
        return np.minimum(np.maximum(position, 0), n - 1)
    # One period is 0 1 2 in wrap mode, 0 1 2 2 1 0 in symmetric and 0 1 2 1 in reflect.
    period = {"wrap": n, "symmetric": 2 * n, "reflect": max(2 * n - 2, 1)}[mode]
    at = position % period
    return np.where(at < n, at, period - at - (mode == "symmetric"))


def lines(mode: str, n: int, before: int, after: int) -> dict[Interpretations, Array]:
    """The sound readings of one axis. There are two only if mixed signs make them differ."""
    short = abs(n + before + after) <= 160
    return (_short_lines if short else _lines)(mode, n, before, after)


def _lines(mode: str, n: int, before: int, after: int) -> dict[Interpretations, Array]:
    pad_first = line(mode, n, before, after)
    head, tail = max(-before, 0), max(-after, 0)
    if mode != "constant" and before * after < 0 and head + tail < n:
        crop_first = head + line(mode, n - head - tail, max(before, 0), max(after, 0))
        if not np.array_equal(pad_first, crop_first):
            return {(PADS_FIRST,): pad_first, (CROPS_FIRST,): crop_first}
    return {(): pad_first}


_short_lines = functools.lru_cache(maxsize=16384)(_lines)


def taken(choice: Iterable[tuple[Interpretations, Array]]) -> Interpretations:
    """The interpretations of one reading for each axis."""
    found = [interpretation for interpretations, _ in choice for interpretation in interpretations]
    return tuple(sorted(set(found), key=lambda interpretation: interpretation.id)) if found else ()


def _some(test: Callable[[int, int, int], object]) -> Callable[[Axes], bool]:
    return lambda axes: any([test(*axis) for axis in axes])


def _padded(axes: Axes) -> int:
    return sum([1 for _, before, after in axes if before or after])


def _most(measure: Callable[[int, int, int], int]) -> Callable[[Axes], int]:
    return lambda axes: max([measure(*axis) for axis in axes], default=0)


def _side(axis: int, side: int) -> Callable[[Axes], int]:
    return lambda axes: axes[axis][side] if len(axes) >= -axis else 0


# Measured on (size, before, after) of each axis. Earlier ones are preferred in a trigger.
FEATURES = (
    Feature(
        "padded", "some padding", lambda axes: _padded(axes) > 0, negated="without any padding"
    ),
    Feature(
        "crop", "a negative pad", _some(lambda n, b, a: b < 0 or a < 0), notable=True, opens=True
    ),
    Feature("grows", "a positive pad", _some(lambda n, b, a: b > 0 or a > 0)),
    Feature("before", "a before pad", _some(lambda n, b, a: b > 0)),
    Feature("after", "an after pad", _some(lambda n, b, a: a > 0)),
    Feature("unequal", "an axis padded unequally on its two sides", _some(lambda n, b, a: b != a)),
    Feature("both_sides", "an axis padded on both sides", _some(lambda n, b, a: b > 0 and a > 0)),
    Feature(
        "one_side",
        "an axis padded on one side only",
        _some(lambda n, b, a: min(b, a) == 0 < max(b, a)),
    ),
    Feature(
        "last_two_unequal",
        "the last two axes padded unequally",
        lambda axes: len(axes) > 1 and axes[-1][1:] != axes[-2][1:],
    ),
    Feature(
        "last_two_padded",
        "both of the last two axes padded",
        lambda axes: len(axes) > 1 and all(max(axis[1:]) > 0 for axis in axes[-2:]),
    ),
    Feature("crop_before", "a negative before pad", _some(lambda n, b, a: b < 0)),
    Feature("crop_after", "a negative after pad", _some(lambda n, b, a: a < 0)),
    Feature(
        "mixed_signs",
        "an axis cropped on one side and padded on the other",
        _some(lambda n, b, a: b * a < 0),
    ),
    Feature(
        "crop_then_pad", "an axis cropped before and padded after", _some(lambda n, b, a: b < 0 < a)
    ),
    Feature(
        "pad_past_crop",
        "a pad longer than what the crop leaves",
        _some(lambda n, b, a: b * a < 0 and max(b, a) > n + min(b, a)),
    ),
    Feature(
        "cropped_away", "an axis cropped to nothing", _some(lambda n, b, a: n and n + b + a == 0)
    ),
    Feature("crop_whole", "a crop of the whole axis", _some(lambda n, b, a: n and min(b, a) <= -n)),
    Feature("crop_past", "a crop longer than its axis", _some(lambda n, b, a: min(b, a) < -n)),
    Feature("negative_size", "a negative output size", _some(lambda n, b, a: n + b + a < 0)),
    Feature(
        "empty_padded", "an empty axis that is padded", _some(lambda n, b, a: n == 0 and (b or a))
    ),
    Feature(
        "unit_padded", "a padded axis of length 1", _some(lambda n, b, a: n == 1 and max(b, a) > 0)
    ),
    Feature("over_n", "a pad longer than its axis", _some(lambda n, b, a: n and max(b, a) > n)),
    Feature(
        "from_n", "a pad at least as long as its axis", _some(lambda n, b, a: n and max(b, a) >= n)
    ),
    Feature(
        "from_n_less_1",
        "a pad of n-1 or more on an axis of n",
        _some(lambda n, b, a: max(b, a) >= max(n - 1, 1)),
    ),
    Feature(
        "from_2n",
        "a pad of twice the axis or more",
        _some(lambda n, b, a: n and max(b, a) >= 2 * n),
    ),
    Feature(
        "exactly_n", "a pad exactly as long as its axis", _some(lambda n, b, a: n and n in (b, a))
    ),
    Feature(
        "exactly_n_less_1",
        "a pad of exactly n-1 on an axis of n",
        _some(lambda n, b, a: n > 1 and n - 1 in (b, a)),
    ),
    Feature(
        "before_over_n", "a before pad longer than its axis", _some(lambda n, b, a: n and b > n)
    ),
    Feature(
        "after_over_n", "an after pad longer than its axis", _some(lambda n, b, a: n and a > n)
    ),
    Feature(
        "last_over_n",
        "a pad longer than the last axis on it",
        lambda axes: any(max(b, a) > n for n, b, a in axes[-1:]),
    ),
    Feature(
        "last_after_over_n",
        "an after pad longer than the last axis on it",
        lambda axes: any(a > n for n, _, a in axes[-1:]),
    ),
    Feature(
        "before_larger", "a before pad larger than the after pad", _some(lambda n, b, a: b > a)
    ),
    Feature(
        "after_larger", "an after pad larger than the before pad", _some(lambda n, b, a: a > b)
    ),
    Feature("odd", "an odd pad", _some(lambda n, b, a: b % 2 or a % 2)),
    Feature(
        "odd_total", "an axis whose two pads have an odd sum", _some(lambda n, b, a: (b + a) % 2)
    ),
    Feature("resized", "an axis that changes its length", _some(lambda n, b, a: b + a)),
    Feature("last_padded", "the last axis padded", lambda axes: _padded(axes[-1:]) > 0),
    Feature("first_padded", "the first axis padded", lambda axes: _padded(axes[:1]) > 0),
    Feature("padded_axes", "the number of padded axes", _padded),
    Feature(
        "reach",
        "the number of axes from the first padded one to the end",
        lambda axes: max(
            [len(axes) - at for at, (_, b, a) in enumerate(axes) if b or a], default=0
        ),
    ),
    Feature("largest", "the largest pad", _most(lambda n, b, a: max(b, a))),
    Feature("largest_before", "the largest before pad", _most(lambda n, b, a: b)),
    Feature("largest_after", "the largest after pad", _most(lambda n, b, a: a)),
    # On an axis of one cell, every wrong index gives the right value.
    Feature(
        "long_before",
        "the largest before pad on an axis longer than 1",
        _most(lambda n, b, a: b if n > 1 else 0),
    ),
    Feature(
        "long_after",
        "the largest after pad on an axis longer than 1",
        _most(lambda n, b, a: a if n > 1 else 0),
    ),
    Feature(
        "long_over_n",
        "a pad longer than its axis of 2 or more",
        _some(lambda n, b, a: 1 < n < max(b, a)),
    ),
    Feature(
        "long_from_n",
        "a pad at least as long as its axis of 2 or more",
        _some(lambda n, b, a: 1 < n <= max(b, a)),
    ),
    Feature("largest_crop", "the largest crop", _most(lambda n, b, a: max(-b, -a, 0))),
    Feature("last_before", "the last axis's before pad", _side(-1, 1), periodic=True),
    Feature("last_after", "the last axis's after pad", _side(-1, 2), periodic=True),
    Feature(
        "last_excess",
        "the last axis's after pad less its before pad",
        lambda axes: sum(a - b for _, b, a in axes[-1:]),
    ),
    Feature("height_before", "the before pad of the last axis but one", _side(-2, 1)),
    Feature("height_after", "the after pad of the last axis but one", _side(-2, 2)),
    Feature("first_before", "the first axis's before pad", lambda axes: axes[0][1] if axes else 0),
    Feature("first_after", "the first axis's after pad", lambda axes: axes[0][2] if axes else 0),
    Feature("longest_padded", "the longest padded axis", _most(lambda n, b, a: n if b or a else 0)),
    Feature(
        "shortest_padded",
        "the shortest padded axis",
        lambda axes: min([n for n, b, a in axes if b or a], default=0),
    ),
)

Change = Callable[[Pads], Pads]


def _each_pair(change: Callable[[int, int], tuple[int, int]]) -> Change:
    return lambda pads: tuple([change(*pair) for pair in pads])


def _each_side(change: Callable[[int], int]) -> Change:
    return _each_pair(lambda before, after: (change(before), change(after)))


def _pairs_read_as_halves(pads: Pads) -> Pads:
    flat = [side for pair in pads for side in pair]
    return tuple(zip(flat[: len(pads)], flat[len(pads) :]))


def _halves_read_as_pairs(pads: Pads) -> Pads:
    flat = [pair[0] for pair in pads] + [pair[1] for pair in pads]
    return tuple(zip(flat[::2], flat[1::2]))


def _only_last(count: int) -> Change:
    return lambda pads: ((0, 0),) * len(pads[:-count]) + pads[-count:]


# Id, diagnosis, words, and the pads that are used. Where several predict as well, the first wins.
MISREADINGS: tuple[tuple[str, str, str, Change], ...] = (
    (
        "last-two-swapped",
        "axes-swapped",
        "swaps the pads of the last two axes",
        lambda p: p[:-2] + p[-2:][::-1],
    ),
    ("reversed", "axes-swapped", "applies the pads to the axes in reverse", lambda p: p[::-1]),
    (
        "spatial-reversed",
        "axes-swapped",
        "applies the pads to the spatial axes in reverse",
        lambda p: p[:2] + p[2:][::-1],
    ),
    (
        "first-two-swapped",
        "axes-swapped",
        "swaps the pads of the first two axes",
        lambda p: p[:2][::-1] + p[2:],
    ),
    (
        "sides-swapped",
        "sides-swapped",
        "swaps the before and after pads",
        _each_pair(lambda b, a: (a, b)),
    ),
    (
        "last-sides-swapped",
        "sides-swapped",
        "swaps the before and after pads of the last axis",
        lambda p: p[:-1] + tuple(pair[::-1] for pair in p[-1:]),
    ),
    (
        "other-sides-swapped",
        "sides-swapped",
        "swaps the before and after pads of all but the last axis",
        lambda p: tuple(pair[::-1] for pair in p[:-1]) + p[-1:],
    ),
    ("halved", "pads-halved", "halves the pads", _each_side(lambda p: p // 2)),
    (
        "halved-inwards",
        "pads-halved",
        "halves the pads, towards 0",
        _each_side(lambda p: int(p / 2)),
    ),
    (
        "halved-up",
        "pads-halved",
        "halves the pads, rounding up",
        _each_side(lambda p: (p + 1) // 2),
    ),
    (
        "halved-before-up",
        "pads-halved",
        "halves the pads, as if each were the total of both sides",
        _each_pair(lambda b, a: ((b + 1) // 2, a // 2)),
    ),
    (
        "halved-after-up",
        "pads-halved",
        "halves the pads, rounding the after side up",
        _each_pair(lambda b, a: (b // 2, (a + 1) // 2)),
    ),
    ("crops-ignored", "crop-ignored", "treats negative pads as 0", _each_side(lambda p: max(p, 0))),
    (
        "before-crop-ignored",
        "crop-ignored",
        "ignores a negative before pad",
        _each_pair(lambda b, a: (max(b, 0), a)),
    ),
    (
        "after-crop-ignored",
        "crop-ignored",
        "ignores a negative after pad",
        _each_pair(lambda b, a: (b, max(a, 0))),
    ),
    ("crop-as-pad", "crop-as-pad", "pads where it should crop", _each_side(abs)),
    (
        "pairs-as-halves",
        "pads-misordered",
        "reads (before, after) pairs as all befores, then all afters",
        _pairs_read_as_halves,
    ),
    (
        "halves-as-pairs",
        "pads-misordered",
        "reads all befores, then all afters, as (before, after) pairs",
        _halves_read_as_pairs,
    ),
    ("doubled", "pads-doubled", "applies the pads twice", _each_side(lambda p: 2 * p)),
    ("before-ignored", "side-ignored", "ignores the before pads", _each_pair(lambda b, a: (0, a))),
    ("after-ignored", "side-ignored", "ignores the after pads", _each_pair(lambda b, a: (b, 0))),
    (
        "before-copied",
        "side-copied",
        "uses the before pad on both sides",
        _each_pair(lambda b, a: (b, b)),
    ),
    (
        "after-copied",
        "side-copied",
        "uses the after pad on both sides",
        _each_pair(lambda b, a: (a, a)),
    ),
    (
        "larger-copied",
        "side-copied",
        "uses the larger pad on both sides",
        _each_pair(lambda b, a: (max(b, a),) * 2),
    ),
    (
        "smaller-copied",
        "side-copied",
        "uses the smaller pad on both sides",
        _each_pair(lambda b, a: (min(b, a),) * 2),
    ),
    ("last-only", "axes-ignored", "pads only the last axis", _only_last(1)),
    *(
        (f"last-{k}-only", "axes-ignored", f"pads only the last {k} axes", _only_last(k))
        for k in (2, 3, 4)
    ),
    # The last two also fit any Pad that is skipped where it would not change the shape.
    ("ignored", "axes-ignored", "ignores the pads", _each_side(lambda p: 0)),
    (
        "evened",
        "side-copied",
        "shares each axis's pads equally between its sides",
        _each_pair(lambda b, a: ((b + a) // 2, (b + a + 1) // 2)),
    ),
)
