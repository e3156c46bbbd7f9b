"""A job for a library whose windows want their channels last.

The worker rearranges the data before and after such a script: see `Script.channels_last`. So the
library sees no transpose between a pad and a window, which would keep it from fusing them, and a
repro has every array in the library's order.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import numpy as np

from ..adapter import Job, Step
from ..source import UPSTREAM, evaluated, literal

_BY_AXIS = {"pad": "pads", "slice": "trim"}
_MOST_LISTED_WEIGHTS = 36
# The numbers that any other library gets, in this order.
_UPSTREAM = f"np.moveaxis({UPSTREAM}, 1, -1)".replace(
    "tuple(y.shape)", "np.moveaxis(y, -1, 1).shape"
)


def order(rank: int) -> list[int]:
    """Return the axes of a job's tensor, with that of the channels moved to the end."""
    return [0, *range(2, rank), 1] if rank > 2 else list(range(rank))


def moved(array: Any) -> Any:
    return array.transpose(order(array.ndim))


def moved_back(array: Any) -> Any:
    return array.transpose(_inverse(order(array.ndim)))


def sizes_moved_back(sizes: Any) -> Any:
    return sizes[_inverse(order(len(sizes)))]


def known_sizes(shape: str) -> str:
    """Source that sets `y` from the output's inferred shape, where None is an open size."""
    return f"y = np.array([size for size in {shape} if size is not None])"


class Arranged:
    """`steps` are the job's, with their axes in the order in which the library gets them."""

    def __init__(self, job: Job, wanted: bool = True) -> None:
        self.channels_last = wanted and any("kernel" in step for step in job.ops)
        self.shape = self._ordered(job.shape)
        shapes = [job.shape, *(step["out"] for step in job.ops)]
        self.steps = [new for pair in zip(job.ops, shapes) for new in self._moved(*pair)]
        self.upstream = _UPSTREAM if self.channels_last else UPSTREAM

    def _order(self, rank: int) -> list[int]:
        return order(rank) if self.channels_last else list(range(rank))

    def _ordered(self, by_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(by_axis[axis] for axis in self._order(len(by_axis)))

    def _moved(self, step: Step, shape: Sequence[int]) -> Iterator[Step]:
        op = step["op"]
        place = _inverse(self._order(len(shape)))
        new = {**step, "shape": self._ordered(shape), "out": self._ordered(step["out"])}
        if op == "reshape" and self.channels_last:  # it counts the cells with their channels first
            yield {"op": "transpose", "perm": place}
            yield step
            yield {"op": "transpose", "perm": self._order(len(step["out"]))}
        elif op == "transpose":
            yield {**new, "perm": [place[axis] for axis in self._ordered(step["perm"])]}
        elif op == "sum":
            yield {**new, "axis": place[step["axis"]]}
        elif op in _BY_AXIS:
            yield {**new, _BY_AXIS[op]: self._ordered(step[_BY_AXIS[op]])}
        else:
            yield new


def _inverse(axes: list[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


def weights(step: Step, source: Any, destination: Any) -> str:
    """Source for a convolution's weights, with axes moved as by `np.moveaxis`."""
    array = np.asarray(evaluated(step, "w"))
    if array.size <= _MOST_LISTED_WEIGHTS:
        return literal(np.moveaxis(array, source, destination))
    return f"np.moveaxis({step['w']}, {source}, {destination})"


def kernel(step: Step) -> str:
    """Source for a convolution's weights, with the taps first and the channels swapped."""
    return weights(step, (0, 1), (-1, -2))


def depthwise_kernel(step: Step) -> str:
    return f"{kernel(step)}.reshape({(*step['kernel'], step['groups'], -1)})"
