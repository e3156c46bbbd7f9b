"""What each node of a probe gives. Padding is the oracle's, and the rest is a line of NumPy.

A model's own scales are not powers of two, so each value carries how far it may be off.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.ops.base import Class, Form, Op
from padfuzz.model.ops.interpretations import Rules
from padfuzz.model.values import Array
from padfuzz.sites.probe import ExpectedTensor, NodeSemantics

_TIE = 1e-3  # of a step: this near to half of one, a cell may be rounded either way
_BLOCKS = (16, 8, 4)  # channels that ONNX Runtime's NCHWc layout keeps together, by processor
# The error that is allowed, as a share of the largest value. A narrow float has under 32 bits.
_ROUNDING = 1e-6
_NARROW_ROUNDING = 4e-3
# A long sum may be computed by a transform, such as Winograd's, which loses more.
_SUM_ROUNDING = 1e-3
_NARROW_SUM_ROUNDING = 2e-2
ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "Relu": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Clip": np.clip,
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
}


def rounding(dtype: np.dtype[Any], summed: bool) -> float:
    """Return the error that is allowed, as a share of the largest value."""
    narrow = dtype.itemsize < 4 and "float" in dtype.name
    if summed:
        return _NARROW_SUM_ROUNDING if narrow else _SUM_ROUNDING
    return _NARROW_ROUNDING if narrow else _ROUNDING


def largest(cells: Array) -> float:
    sizes = np.abs(cells.astype(float))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def then(*semantics: NodeSemantics) -> NodeSemantics:
    """Return the semantics of several steps, one after another."""
    first, *rest = semantics

    def joined(x: ExpectedTensor) -> Iterator[ExpectedTensor]:
        for y in first(x):
            if rest:
                yield from then(*rest)(y)
            else:
                yield y

    return joined


def cellwise(change: Callable[[Array], Any], gain: float = 1) -> NodeSemantics:
    return lambda x: [x._replace(cells=np.asarray(change(x.cells)), slack=x.slack * gain)]


def oracle(op: Op, opset: int, gain: float = 1) -> NodeSemantics:
    """Return an operator's semantics. `gain` is how much it can grow an error in its input."""

    def apply(x: ExpectedTensor) -> Iterator[ExpectedTensor]:
        cells = x.cells.astype(float) if op.computes else x.cells
        form = Form(cells.shape, cells.dtype.name)
        if op.validation_error(form) or op.category(form) is Class.INVALID:
            return  # it does not suit an unusual reading of an earlier node
        for one in op.readings(cells, Rules(opset)):
            yield ExpectedTensor(
                one.y,
                x.slack * gain,
                one.free,
                (*x.interpretations, *one.interpretations),
                one.indices,
            )

    return apply


def rounded(dtype: np.dtype[Any], summed: bool) -> NodeSemantics:
    return lambda x: [x._replace(slack=x.slack + rounding(dtype, summed) * largest(x.cells))]


def along(numbers: Array, axis: int, rank: int) -> Array:
    """Reshape one number, or one for each entry of an axis, to broadcast along that axis."""
    sizes = [-1 if numbers.size > 1 and at == axis % rank else 1 for at in range(rank)]
    return np.asarray(numbers.reshape(sizes))


def dequantise(scale: Array, zero: Array, axis: int, dtype: np.dtype[Any]) -> NodeSemantics:
    def real(cells: Array) -> Array:
        steps = cells - along(zero, axis, cells.ndim)
        return np.asarray(steps * along(scale, axis, cells.ndim))

    return then(cellwise(real, float(scale.max())), rounded(dtype, False))


def quantise(scale: Array, zero: Array, axis: int, dtype: np.dtype[Any]) -> NodeSemantics:
    def apply(x: ExpectedTensor) -> list[ExpectedTensor]:
        rank = x.cells.ndim
        limits = np.iinfo(dtype)
        steps = x.cells.astype(float) / along(scale, axis, rank)
        doubt = x.slack / scale.min()
        cells = np.clip(np.rint(steps) + along(zero, axis, rank), limits.min, limits.max)
        with np.errstate(invalid="ignore"):
            tied = (abs(steps % 1 - 0.5) <= doubt + _TIE).any()
        slack = math.ceil(doubt + _TIE) if tied else 0
        return [x._replace(cells=cells.astype(dtype), slack=slack)]

    return apply


class Dynamic:
    """DynamicQuantizeLinear. The nodes after it read the zero point that it found."""

    zero = 0.0

    def __call__(self, x: ExpectedTensor) -> list[ExpectedTensor]:
        low = float(x.cells.min(initial=0))
        high = float(x.cells.max(initial=0))
        scale = (high - low) / 255 or 1.0
        self.zero = float(np.clip(np.rint(-low / scale), 0, 255))
        return list(quantise(np.array(scale), np.array(self.zero), 0, np.dtype("uint8"))(x))


def cast(dtype: np.dtype[Any]) -> NodeSemantics:
    def apply(x: ExpectedTensor) -> list[ExpectedTensor]:
        slack = math.ceil(x.slack) if "int" in dtype.name else x.slack
        if slack:
            slack += rounding(dtype, summed=False) * largest(x.cells)
        with np.errstate(invalid="ignore", over="ignore"):
            return [x._replace(cells=x.cells.astype(dtype), slack=slack)]

    return apply


def _arranged(change: Callable[[Array], Array]) -> NodeSemantics:
    return lambda x: [
        x._replace(cells=change(x.cells), free=None if x.free is None else change(x.free))
    ]


def channels_last(inner: NodeSemantics) -> NodeSemantics:
    to_second = _arranged(lambda cells: np.moveaxis(cells, -1, 1))
    to_last = _arranged(lambda cells: np.moveaxis(cells, 1, -1))
    return then(to_second, inner, to_last)


def blocked(inner: NodeSemantics) -> NodeSemantics:
    """NCHWc keeps blocks of channels last, under the usual shape. Too few are left as they are."""

    def moved(block: int, into: bool) -> NodeSemantics:
        def change(cells: Array) -> Array:
            if cells.shape[1] % block:
                return cells
            plane = math.prod(cells.shape[2:])
            split: Sequence[int] = (-1, block, plane) if into else (-1, plane, block)
            return cells.reshape(split).swapaxes(1, 2).reshape(cells.shape)

        return _arranged(change)

    return lambda x: (
        y for block in _BLOCKS for y in then(moved(block, False), inner, moved(block, True))(x)
    )
