"""Choose the input sizes at which a model is run whole.

Unlike a site's sizes, these include any that the model rejects, since that is worth knowing.
"""

import bisect
import math

from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan

_EVERY_REMAINDER = 16  # the longest stride of which each remainder is run


def points(survey: SitePlan) -> list[Point]:
    """Both ends of each range, and each remainder of each stride. The first is `survey.base`."""
    sizes = survey.sizes
    base = survey.base
    ends = [sizes.lowest(base), sizes.highest(base)] if sizes.given else [sizes.far(base)]
    # A size and its neighbour differ for every stride, even one that only a Reshape holds.
    found = [base, *ends, sizes.grown(base, 1), sizes.wider(base)]
    for node, spot in enumerate(survey.layout(base).strided):
        for axis, stride in enumerate(spot.strides):
            if stride > 1 and not spot.sized_by_data:
                _reach_remainders(survey, node, axis, found)
    return list(dict.fromkeys(found))


def _reach_remainders(survey: SitePlan, node: int, axis: int, found: list[Point]) -> None:
    """Add to `found` until one axis of a node's input has left each remainder that it can."""
    sizes = survey.sizes
    base = survey.base

    def size_at(point: Point) -> float:
        """Infinite if an earlier node rejects the point. The search then ends at such a point."""
        shape = survey.layout(point).strided[node].shape
        return shape[axis] if shape else math.inf

    def size_after(offset: int) -> float:
        return size_at(sizes.grown(base, offset))

    first = size_at(base)
    stride = survey.layout(base).strided[node].strides[axis]
    offsets = range(sizes.room(base) + 1)
    for remainder in _remainders(stride):
        if any(size_at(point) % stride == remainder for point in found):
            continue
        wanted = first + (remainder - first) % stride
        if size_after(offsets[-1]) < wanted:
            continue
        offset = bisect.bisect_left(offsets, wanted, key=size_after)
        size = size_after(offset)
        # After an upsampling, some remainders never occur.
        if size == math.inf or size % stride == remainder:
            found.append(sizes.grown(base, offset))


def _remainders(stride: int) -> list[int]:
    if stride <= _EVERY_REMAINDER:
        return list(range(stride))
    return [0, 1, stride // 2, stride - 1]
