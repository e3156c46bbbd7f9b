"""The vocabulary that triggers are stated in. Earlier entries explain more."""

import math
from collections.abc import Callable

from padfuzz.model.case import Case
from padfuzz.model.edit import Axis, has_plain_value

Axes = list[Axis]


def _some(test: Callable[[int, int, int], object]) -> Callable[[Axes], bool]:
    return lambda axes: any(test(*axis) for axis in axes)


def _width(axes: Axes) -> int:
    return axes[-1][0] if axes else 0


def _padded(axes: Axes) -> int:
    return sum(1 for _, before, after in axes if before or after)


FLAGS: dict[str, Callable[[Axes], bool]] = {
    "a negative output size": _some(lambda n, b, a: n + b + a < 0),
    "an empty axis that is padded": _some(lambda n, b, a: n == 0 and (b or a)),
    "an empty axis": _some(lambda n, b, a: n == 0),
    "an empty first axis": lambda axes: bool(axes) and axes[0][0] == 0,
    "an empty axis other than the first": lambda axes: any(n == 0 for n, _, _ in axes[1:]),
    "an axis cropped to nothing": _some(lambda n, b, a: n and n + b + a == 0),
    "a pad longer than what the crop leaves": _some(
        lambda n, b, a: b * a < 0 and max(b, a) > n + min(b, a)
    ),
    "an axis cropped on one side and padded on the other": _some(lambda n, b, a: b * a < 0),
    "a negative pad": _some(lambda n, b, a: b < 0 or a < 0),
    "a negative before pad": _some(lambda n, b, a: b < 0),
    "a negative after pad": _some(lambda n, b, a: a < 0),
    "a crop of the whole axis": _some(lambda n, b, a: n and min(b, a) <= -n),
    "some padding": lambda axes: _padded(axes) > 0,
    "no padding": lambda axes: _padded(axes) == 0,
    "the last two axes padded unequally": lambda axes: (
        len(axes) > 1 and axes[-1][1:] != axes[-2][1:]
    ),
    "an axis padded unequally on its two sides": _some(lambda n, b, a: b != a),
    "two or more axes padded": lambda axes: _padded(axes) >= 2,
    "three or more axes padded": lambda axes: _padded(axes) >= 3,
    "an axis padded on both sides": _some(lambda n, b, a: b > 0 and a > 0),
    "a before pad": _some(lambda n, b, a: b > 0),
    "an after pad": _some(lambda n, b, a: a > 0),
    "a pad of twice the axis or more": _some(lambda n, b, a: n and max(b, a) >= 2 * n),
    "a pad longer than its axis": _some(lambda n, b, a: n and max(b, a) > n),
    "a pad at least as long as its axis": _some(lambda n, b, a: n and max(b, a) >= n),
    "a pad of n-1 or more on an axis of n": _some(lambda n, b, a: max(b, a) >= max(n - 1, 1)),
    "a pad exactly as long as its axis": _some(lambda n, b, a: n and n in (b, a)),
    "a pad of exactly n-1 on an axis of n": _some(lambda n, b, a: n > 1 and n - 1 in (b, a)),
    "a padded axis of length 1": _some(lambda n, b, a: n == 1 and (b or a)),
    "a before pad larger than the after pad": _some(lambda n, b, a: b > a),
    "an after pad larger than the before pad": _some(lambda n, b, a: a > b),
    "the last axis padded": lambda axes: _padded(axes[-1:]) > 0,
    "an axis other than the last padded": lambda axes: _padded(axes[:-1]) > 0,
    "an axis before the last two padded": lambda axes: _padded(axes[:-2]) > 0,
    "the first axis padded": lambda axes: _padded(axes[:1]) > 0,
    "the last axis unpadded": lambda axes: _padded(axes[-1:]) == 0,
    "the last two axes of unequal length": lambda axes: (
        len(axes) > 1 and axes[-1][0] != axes[-2][0]
    ),
    "an axis padded on one side only": _some(lambda n, b, a: min(b, a) == 0 < max(b, a)),
    "an output axis of length 1": _some(lambda n, b, a: n + b + a == 1),
    "an odd pad": _some(lambda n, b, a: b % 2 or a % 2),
    "a last axis that is a multiple of 4": lambda axes: _width(axes) >= 4 and _width(axes) % 4 == 0,
    "a last axis that is not a multiple of 4": lambda axes: (
        _width(axes) > 4 and _width(axes) % 4 > 0
    ),
    "an output width past 4 that is not a multiple of 4": lambda axes: (
        bool(axes) and sum(axes[-1]) > 4 and sum(axes[-1]) % 4 > 0
    ),
}

RANK_CAP = "rank {} or less"
# Numbers that may have to reach a threshold.
SIZES: dict[str, Callable[[Axes], int]] = {
    "rank {} or more": len,
    RANK_CAP: lambda axes: -len(axes),
    "a pad of {} or more": lambda axes: max((max(abs(b), abs(a)) for _, b, a in axes), default=0),
    "an input of {} cells or more": lambda axes: math.prod(n for n, _, _ in axes),
    "an output of {} cells or more": lambda axes: abs(math.prod(map(sum, axes))),
    "an axis of {} or more": lambda axes: max((n for n, _, _ in axes), default=0),
    "an output axis of {} or more": lambda axes: max(map(sum, axes), default=0),
    "a last axis of {} or more": _width,
    "a first axis of {} or more": lambda axes: axes[0][0] if axes else 0,
    "a second axis of {} or more": lambda axes: axes[1][0] if len(axes) > 1 else 0,
}


def _fill(case: Case) -> str:
    if has_plain_value(case):
        return "not zero"
    return "a special value" if case.value else "zero"


def _window(case: Case) -> str:
    overhangs = any(taps > n for taps, n in zip(case.window, case.padded_shape[2:]))
    return "overhanging" if overhangs else "wider than 1" if math.prod(case.window) > 1 else "1"


# Choices, each with the wording for a set of them.
FACETS: dict[str, tuple[str, Callable[[Case], str]]] = {
    "mode": ("{} only", lambda case: case.mode),
    "dtype": ("{} only", lambda case: case.dtype),
    "route": ("the {} route", lambda case: case.route),
    "layout": ("{} input", lambda case: case.layout),
    "data": ("{} data", lambda case: case.data if isinstance(case.data, str) else "special"),
    "fill": ("a fill that is {}", _fill),
    "window": ("a window that is {}", _window),
}
