"""A job for a library whose windows want their channels last.

The data is rearranged in NumPy, before and after. So the library sees no transpose between a pad
and a window, which would keep it from fusing them.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

from ..adapter import Job, Step

_BY_AXIS = {"pad": "pads", "slice": "trim"}


class Arranged:
    """`steps` are the job's, with their axes in the order in which the library gets them."""

    def __init__(self, job: Job, wanted: bool = True) -> None:
        self.channels_last = wanted and any("kernel" in step for step in job.ops)
        self.shape = self._ordered(job.shape)
        shapes = [job.shape, *(step["out"] for step in job.ops)]
        self.steps = [new for pair in zip(job.ops, shapes) for new in self._moved(*pair)]
        self._rank = len(job.ops[-1]["out"])

    def into(self, array: str) -> str:
        return f"np.moveaxis({array}, 1, -1)" if self.channels_last else array

    def back(self, array: str) -> str:
        return f"np.moveaxis({array}, -1, 1)" if self.channels_last else array

    def known_sizes(self, shape: str) -> str:
        """Source that sets `y` from the output's inferred shape, where None is an open size."""
        axes = _inverse(self._order(self._rank))
        return f"sizes = {shape}\ny = np.array([sizes[a] for a in {axes} if sizes[a] is not None])"

    def _order(self, rank: int) -> list[int]:
        return [0, *range(2, rank), 1] if self.channels_last and rank > 2 else list(range(rank))

    def _ordered(self, by_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(by_axis[axis] for axis in self._order(len(by_axis)))

    def _moved(self, step: Step, shape: Sequence[int]) -> Iterator[Step]:
        op = step["op"]
        place = _inverse(self._order(len(shape)))
        moved = {**step, "shape": self._ordered(shape), "out": self._ordered(step["out"])}
        if op == "reshape" and self.channels_last:  # it counts the cells with their channels first
            yield {"op": "transpose", "perm": place}
            yield step
            yield {"op": "transpose", "perm": self._order(len(step["out"]))}
        elif op == "transpose":
            yield {**moved, "perm": [place[axis] for axis in self._ordered(step["perm"])]}
        elif op == "sum":
            yield {**moved, "axis": place[step["axis"]]}
        elif op in _BY_AXIS:
            yield {**moved, _BY_AXIS[op]: self._ordered(step[_BY_AXIS[op]])}
        else:
            yield moved


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def kernel(step: Step) -> str:
    """Source for a convolution's weights, with the taps first and the channels swapped."""
    return f"np.moveaxis({step['w']}, (0, 1), (-1, -2))"


def depthwise_kernel(step: Step) -> str:
    return f"{kernel(step)}.reshape({(*step['kernel'], step['groups'], -1)})"
