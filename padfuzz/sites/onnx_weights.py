"""padfuzz's own weights and bias for a convolution, held as the model holds its own."""

import random

import numpy as np

from padfuzz.model.values import Array
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites import semantics
from padfuzz.sites.onnx_copy import Copy, sizes
from padfuzz.sites.onnx_nodes import BLOCKED, plain
from padfuzz.sites.probe import NodeSemantics
from padfuzz_backends.dialects.onnx_read import operand
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

# Their sum is 0, so that data of one sign does not saturate a quantised result. They are even,
# since without VNNI oneDNN halves the weights of a signed convolution.
_HALVES = [1, 2, 3, 4, -1, -2, -3, -4] * 4 + [1, 2, -3, 4, -4]
_WEIGHTS = 2 * np.array(random.Random(0).sample(_HALVES, len(_HALVES)))
_BIAS = np.array([40, -24, 8, -40, 24, -8, 16])
_PER_CHANNEL = np.array([1.0, 2.0, 1.0])
_ZERO_POINTS = {"ConvInteger": 3, "QLinearConv": 5}  # which input is the weights'


class Weights:
    """Replaces one convolution's weights with the values in `cycle`, repeated.

    Their dtype stays, and so does each node that dequantises them and each scale's shape.
    """

    def __init__(self, visit: Visit, copy: Copy) -> None:
        self._visit = visit
        self._copy = copy
        w = nodes.weights(visit)
        assert w is not None
        self._w = raw = w
        point = operand(visit, _ZERO_POINTS[visit.op]) if visit.op in _ZERO_POINTS else None
        if maker := _made_by(w, "DequantizeLinear"):
            raw = nodes.source(maker)
            point = operand(maker, 2)
        # Equal weights mean the same in every layout, and NCHWc's depends on the processor.
        self._kinds = 1 if visit.domain == BLOCKED else None
        cycle = _WEIGHTS[: self._kinds] // (2 if raw.dtype.endswith("int4") else 1)
        if raw.dtype.startswith("u") and not point:  # such weights cannot be negative
            cycle = cycle + np.abs(cycle).max()
        self.cycle: Array = cycle

    def put(self, names: dict[int, str], gain: float, unit: float, filters: int) -> NodeSemantics:
        """Add the weights and the bias to the probe, and enter them in `names` by position.

        Returns the step that scales plain sums and adds the bias.
        `gain` scales the weights, and `unit` is one step of the input.
        """
        visit = self._visit
        w = self._w
        copy = self._copy
        factors = np.array([gain])
        bias_at = 8 if visit.op == "QLinearConv" else 2
        if visit.op in _ZERO_POINTS:
            point = operand(visit, _ZERO_POINTS[visit.op])
            names[visit.inputs.index(w, 1)] = copy.instead(w, self.cycle + _zero(point))
            if point:
                names[_ZERO_POINTS[visit.op]] = copy.instead(point, _zero(point))
            if visit.op == "QLinearConv" and (scale := operand(visit, 4)):
                factors = gain * _PER_CHANNEL[: np.prod(sizes(scale), dtype=int)]
                names[4] = copy.instead(scale, factors)
        else:
            factors = gain * self._pattern()
            names[1] = self._held(w, self.cycle, factors)
        bias = np.zeros(filters)
        steps = _BIAS[: self._kinds]
        if visit.op != "ConvInteger" and (b := operand(visit, bias_at)):
            whole = "int" in b.dtype or (_made_by(b, "DequantizeLinear") and b.maker)
            scales = factors * unit if whole and self._fits(b, factors) else np.array([gain * unit])
            names[bias_at] = self._held(b, steps, scales)
            bias = np.resize(steps, filters) * np.resize(scales, filters)
        each = np.resize(factors, filters)

        def real(sums: Array) -> Array:
            return np.asarray(
                sums * semantics.along(each, 1, sums.ndim) + semantics.along(bias, 1, sums.ndim)
            )

        return semantics.cellwise(real, float(each.max()))

    def _pattern(self) -> Array:
        """Unequal scales, if the model has one for each filter."""
        maker = _made_by(self._w, "DequantizeLinear")
        if not maker or _made_by(nodes.source(maker), "QuantizeLinear"):
            return np.ones(1)
        shape = sizes(self._w)
        scale = sizes(maker.inputs[1] or TensorInfo())
        axis = 1 if plain(self._visit) == "ConvTranspose" else 0
        by_filter = maker.attributes.get("axis", 1) % len(shape) == axis and scale == (shape[axis],)
        return np.resize(_PER_CHANNEL, scale) if by_filter else np.ones(1)

    @staticmethod
    def _fits(bias: TensorInfo, factors: Array) -> bool:
        """Whether a bias can have a scale for each of the weights' own."""
        maker = _made_by(bias, "DequantizeLinear")
        scale = maker and maker.inputs[1]
        return not scale or len(factors) == 1 or sizes(scale) == sizes(bias)

    def _held(self, tensor: TensorInfo, steps: Array, scales: Array) -> str:
        """A tensor of `steps` times `scales`. If it is of integers, it has only the steps."""
        copy = self._copy
        maker = _made_by(tensor, "DequantizeLinear", "QuantizeLinear", "Cast")
        if not maker or (maker.op == "Cast" and "float" not in nodes.source(maker).dtype):
            return copy.instead(tensor, steps if "int" in tensor.dtype else steps * scales[0])
        x = nodes.source(maker)
        point = operand(maker, 2)
        if plain(maker) == "DequantizeLinear" and not _made_by(x, "QuantizeLinear"):
            names = [copy.instead(x, steps + _zero(point))]
        else:
            names = [self._held(x, steps, scales)]
        numbers = (scales, _zero(point))
        names += [copy.instead(t, n) if t else "" for t, n in zip(maker.inputs[1:], numbers)]
        return copy.node(maker, names)[0]


def _made_by(tensor: TensorInfo, *ops: str) -> Visit | None:
    return tensor.maker if tensor.maker and plain(tensor.maker) in ops else None


def _zero(point: TensorInfo | None) -> int:
    """Return the zero point to use. A signed one of 0 stays so, as kernels have a path for it."""
    if point and point.dtype.startswith("uint"):
        return 8 if point.dtype == "uint4" else 130
    return 2 if point and "int" in point.dtype and np.any(point.value) else 0
