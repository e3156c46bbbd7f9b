"""Scale a model's call down to what the suite can afford.

Kernels, strides, dilations and pads never change. The height goes first and then the width, and
each keeps its remainder by the stride. The width keeps its remainder by a vector of 8 too. Only
if that is not enough do the filters and then the channels shrink, and those keep their remainder
by 16.
"""

import math
from typing import NamedTuple

from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.ops import Pad
from padfuzz.model.ops.conv import Weighted
from padfuzz.model.ops.unfold import Fold
from padfuzz.model.ops.window import Window

_VECTOR = 8
_CHANNEL_BLOCK = 16
_LEAST_SIDE = 4  # of a lone pad's input
_FEWEST_FILTERS = 32  # below this, channels go before filters


class Limits(NamedTuple):
    reads: int  # cells that the oracle copies, above which the image shrinks
    most_reads: int  # above which the channels shrink too
    weights: int


def scaled(case: Case, limits: Limits) -> Case:
    for axis in _spatial_axes(case):
        while _reads(case) > limits.reads and (smaller := _shorter(case, axis)):
            case = smaller
    while _reads(case) > limits.most_reads or _weights(case) > limits.weights:
        if not (smaller := fewer_channels(case)):
            break
        case = smaller
    return case


def channel_axis(case: Case) -> int:
    """An image that is being preprocessed has no batch axis."""
    return 0 if case.is_single_pad and len(case.shape) == 3 and case.shape[0] == 3 else 1


def _spatial_axes(case: Case) -> range:
    return range(channel_axis(case) + 1, len(_image(case)))


def _image(case: Case) -> tuple[int, ...]:
    """Fold's image is its output."""
    return case.forms[-1].shape if isinstance(case.chain[0], Fold) else case.shape


def _with_image(case: Case, shape: tuple[int, ...]) -> Case:
    first = case.chain[0]
    if isinstance(first, Fold):
        fold = first.but(output_shape=shape[2:])
        return edit.with_op(case, 0, fold, (shape[0], shape[1] * fold.taps, 1))
    return case.but(shape=shape)


def _reads(case: Case) -> int:
    last = case.chain[-1]
    x = case.forms[-2].shape
    y = case.forms[-1].shape
    if not isinstance(last, Weighted):
        return last.work(case.forms[-2])
    if last.name == "conv-transpose":
        return y[1] * last.taps * math.prod(x[2:])
    return max(x[1] * last.taps, y[1]) * math.prod(y[2:])


def _weights(case: Case) -> int:
    last = case.chain[-1]
    return math.prod(last.weight_shape(case.forms[-2])) if isinstance(last, Weighted) else 0


def _shorter(case: Case, axis: int) -> Case | None:
    """With the axis about half as long, if it then still has a window that reads no padding."""
    shape = _image(case)
    first = case.chain[0]
    last = case.chain[-1]
    least = _LEAST_SIDE
    stride = 1
    if isinstance(last, Window):
        stride = last.strides[axis - 2]
        least = last.reach[axis - 2] + stride - 1
        if last.name == "conv-transpose":  # its windows lie on the output
            least = -(-least // stride)
            stride = 1
    if isinstance(first, Pad):  # so that a reflection stays within the axis
        least = max(least, max(first.pads[axis]) + 1)
    period = stride
    if axis == len(shape) - 1:
        period = math.lcm(stride, _VECTOR)
        least = max(least, _VECTOR)
    less = min(shape[axis] // 2, shape[axis] - least) // period * period
    if less <= 0:
        return None
    return _with_image(case, (*shape[:axis], shape[axis] - less, *shape[axis + 1 :]))


def fewer_channels(case: Case) -> Case | None:
    """With about half the channels or filters. None if there are too few to halve."""
    shape = _image(case)
    last = case.chain[-1]
    if channel_axis(case) == 0:
        return None
    channels = shape[1]
    if not isinstance(last, Weighted):
        fewer = _halved(channels)
        return _with_image(case, (shape[0], fewer, *shape[2:])) if fewer < channels else None
    groups = last.groups
    filters = last.filters or channels
    if groups > 1:  # each group keeps its channels and its filters
        fewer = _halved(groups) if groups == channels else max(groups // 2, 2)
        if fewer == groups:
            return None
        channels = channels // groups * fewer
        filters = filters // groups * fewer
        groups = fewer
    elif _weights(case) > _reads(case) and filters >= 2 * _FEWEST_FILTERS:
        filters = _halved(filters)
    else:
        channels = _halved(channels)
    window = last.but(groups=groups, filters=filters)
    smaller = edit.with_op(case, len(case.chain) - 1, window, (shape[0], channels, *shape[2:]))
    return smaller if _weights(smaller) < _weights(case) else None


def _halved(count: int) -> int:
    return count - count // 2 // _CHANNEL_BLOCK * _CHANNEL_BLOCK
