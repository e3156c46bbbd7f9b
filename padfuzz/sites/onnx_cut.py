"""Cut a chain of nodes out of a model as a probe.

Attributes, dtypes, open sizes, zero points and the scales of the data stay as they are. Only the
data and the weights are padfuzz's own: small numbers, on which no sum can overflow.
"""

import math
import random
from typing import Any

import numpy as np

from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Form
from padfuzz.model.values import Array
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites import semantics
from padfuzz.sites.onnx_chains import Chain, bounds, clipped_to, limits, linear, shared
from padfuzz.sites.onnx_copy import Copy, OpenAxes, sizes
from padfuzz.sites.onnx_nodes import BLOCKED, CONVS, WINDOWS, plain
from padfuzz.sites.onnx_weights import Weights
from padfuzz.sites.probe import Cycle, NodeSemantics, Probe, ProbeOutput, Step
from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.dialects.onnx_model import Node
from padfuzz_backends.dialects.onnx_read import operand
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

# The data spans 17 units, each 15 whole steps to DynamicQuantizeLinear. Its period is a prime.
_SPAN = 17
_DATA = np.array([0, _SPAN, *random.Random(0).choices(range(_SPAN + 1), k=249)])
_OUTPUT_SCALES = {"QLinearConv": 6, "QLinearAveragePool": 3}  # which input
_FILL = 3  # where the data decides it
_FLOAT = np.dtype("float32")
Dtype = np.dtype[Any]


class Cut:
    """Raises BadInput. With `negative`, the data is below zero if the model lets it be."""

    def __init__(
        self, chain: Chain, x: Form, open_axes: OpenAxes, model: Any, negative: bool = False
    ) -> None:
        first = nodes.source(chain[0])
        self._chain, self._copy = chain, Copy(open_axes, first.sized and x.shape != first.shape)
        self._form, self._dynamic = x, semantics.Dynamic()
        # `_unit` is the size of one step of the data, and `_level` that of a typical cell.
        values, self._unit, centre = fitting_data(chain, x.dtype, negative)
        self._level = float(np.sqrt(np.mean(np.square(values - centre)))) or 1.0
        self._copy.names[first] = self._fed(first, Cycle.of(values, x.dtype, x.shape))
        steps, outputs = [], []
        for at, visit in enumerate(chain):
            meaning = self._add(visit)
            names = [self._copy.names[y] for y in visit.outputs]
            dtype = np.dtype(visit.outputs[0].dtype or self._form.dtype)
            self._form = self._form._replace(dtype=dtype.name)
            indices = names[1:2] if plain(visit) == "MaxPool" else []
            # A tensor that others read must stay, which keeps a runtime from fusing it away.
            needed = visit is chain[-1] or (
                shared(visit.outputs[0], chain[at + 1]) and plain(visit) not in nodes.QUANTISING
            )
            rank = len(visit.outputs[0].shape or self._form.shape)
            outputs += [self._output(names[0], dtype, rank)] if needed else []
            outputs += [ProbeOutput(name, np.dtype("int64"), rank) for name in indices]
            if meaning:
                steps.append(
                    Step(semantics.then(meaning, semantics.cast(dtype)), names[0], *indices)
                )
                steps += self._widened(names[0], dtype) if needed else []
        copy, self.notes = self._copy, list(dict.fromkeys(self._copy.notes))
        if x.dtype in ML_DTYPES:
            steps[:0] = [Step(semantics.cast(np.dtype(x.dtype)), "")] * bool(steps)
        standard = [o.version for o in model.opset_import if o.domain in ("", "ai.onnx")]
        opsets = tuple(sorted({"": max(standard, default=13), **copy.opsets}.items()))
        parts = tuple(copy.nodes), tuple(copy.constants), tuple(copy.inputs), tuple(outputs)
        ops = tuple(visit.op for visit in chain)
        # Before version 4, every constant had to be an input too.
        self.probe = Probe(max(model.ir_version, 4), opsets, *parts, ops, tuple(steps))

    def _fed(self, tensor: TensorInfo, data: Cycle) -> str:
        """The bindings take no bfloat16 or float8, so those go in and out as float32."""
        if data.dtype.name not in ML_DTYPES:
            return self._copy.feed(tensor, data)
        self._copy.notes.append(f"{data.dtype} goes in and out through a Cast")
        name = self._copy.feed(tensor, Cycle.of(data.values, _FLOAT, data.shape))
        self._copy.nodes.append(Node("Cast", "", (name,), ("narrow",), (("to", tensor.element),)))
        return "narrow"

    def _output(self, name: str, dtype: Dtype, rank: int) -> ProbeOutput:
        if dtype.name not in ML_DTYPES:
            return ProbeOutput(name, dtype, rank)
        self._copy.nodes.append(Node("Cast", "", (name,), (f"{name}_wide",), (("to", 1),)))
        return ProbeOutput(f"{name}_wide", _FLOAT, rank)

    def _widened(self, name: str, dtype: Dtype) -> list[Step]:
        return [Step(semantics.cast(_FLOAT), f"{name}_wide")] * (dtype.name in ML_DTYPES)

    def _add(self, visit: Visit) -> NodeSemantics | None:
        op = plain(visit)
        if op in WINDOWS:
            return self._window(visit)
        fill = operand(visit, 2) if op == "Pad" else None
        self._copy.node(visit, [self._operand(visit, at) for at in range(len(visit.inputs))])
        if nodes.has_geometry(visit):
            changes = {"value": _FILL} if fill and fill.value is None else {}
            moving, x = nodes.operator(visit, self._form, **changes)
            self._form = moving.output(x)
            return semantics.oracle(moving, visit.opset)
        dtype = np.dtype(visit.outputs[0].dtype or self._form.dtype)
        if op == "DynamicQuantizeLinear":
            self._level *= 255 / _SPAN / self._unit
            return self._dynamic
        if op in nodes.QUANTISING:
            (scale, zero), axis = linear(visit), visit.attributes.get("axis", 1)
            real = op == "DequantizeLinear"
            self._unit = float(scale.max()) if real else 1
            self._level *= float(scale.max()) ** (1 if real else -1)
            return (semantics.dequantise if real else semantics.quantise)(scale, zero, axis, dtype)
        if op in ("Relu", "Clip"):
            ends = clipped_to(visit) if op == "Clip" else (0, math.inf)
            return semantics.cellwise(lambda cells: np.clip(cells.astype(float), *ends))
        return semantics.cast(dtype) if op == "Cast" else None

    def _operand(self, visit: Visit, at: int) -> str:
        """The model's own if it is known, and else values that suit it."""
        tensor, copy = visit.inputs[at], self._copy
        if tensor is None or tensor in copy.names or tensor.value is not None:
            return copy.own(tensor)
        if visit.op == "Pad":
            copy.notes.append(f"its fill depends on the data, so {_FILL} stands in")
            return copy.instead(tensor, _FILL)
        if visit.op == "MaxUnpool":  # indices, of which no two may be equal
            return copy.instead(tensor, np.arange(math.prod(sizes(tensor))))
        # A grid's coordinates then reach past the border, and none lies half-way between two cells.
        return copy.instead(tensor, (_DATA[::-1] - 8.4) * 0.171 if "float" in tensor.dtype else 1)

    def _window(self, visit: Visit) -> NodeSemantics:
        weights = Weights(visit, self._copy) if plain(visit) in CONVS else None
        changes = {"weights": weights.cycle.tolist()} if weights else {}
        op, x = nodes.operator(visit, self._form, **changes)
        y, dtype = op.output(x), np.dtype(visit.outputs[0].dtype or self._form.dtype)
        self._form = self._form._replace(shape=nodes.stored(visit, y.shape))
        names = {0: self._copy.own(visit.inputs[0])}
        parts = self._unquantised(visit, names)
        # A sum of terms with both signs grows by the root of their number.
        spread = math.sqrt(op.work(x) / max(math.prod(y.shape), 1)) if weights else 1
        parts.append(semantics.oracle(op, visit.opset, spread * 8 if weights else 1))
        if weights:
            self._level *= spread * float(np.abs(weights.cycle).mean())
            room = self._room(visit, dtype) / 3 / self._level
            gain = 2.0 ** math.floor(math.log2(room)) if 0 < room < math.inf else 1.0
            parts.append(weights.put(names, gain, self._unit, y.shape[1]))
            self._level *= gain
        if plain(visit) not in ("MaxPool", "Col2Im"):
            parts.append(semantics.rounded(dtype, True))
        meaning = semantics.then(*parts)
        if nodes.channels_last(visit):
            meaning = semantics.channels_last(meaning)
        meaning = semantics.blocked(meaning) if visit.domain == BLOCKED else meaning
        fused = self._fused(visit, names, dtype)
        given = enumerate(visit.inputs)
        self._copy.node(visit, [names.get(at) or self._copy.own(one) for at, one in given])
        return semantics.then(meaning, *fused)

    def _unquantised(self, visit: Visit, names: dict[int, str]) -> list[NodeSemantics]:
        """What a quantised window does to its input before it pads it."""
        if visit.op in _OUTPUT_SCALES:
            scale, zero = linear(visit)
            self._unit = float(scale.max())
            self._level *= self._unit
            return [semantics.dequantise(scale, zero, 1, _FLOAT)]
        point = operand(visit, 2) if visit.op == "ConvInteger" else None
        if point and point in self._copy.names and point.value is None:
            return [semantics.cellwise(lambda cells: cells.astype(float) - self._dynamic.zero)]
        if point and point.value is None:
            self._copy.notes.append(f"its zero point depends on the data, so {_FILL} stands in")
            names[2] = self._copy.instead(point, _FILL)
        shift = _centre(visit)
        return [semantics.cellwise(lambda cells: cells.astype(float) - shift)] if point else []

    def _fused(self, visit: Visit, names: dict[int, str], dtype: Dtype) -> list[NodeSemantics]:
        """What a fused or quantised window does to its sums."""
        if visit.op in _OUTPUT_SCALES:
            return [semantics.quantise(*linear(visit, _OUTPUT_SCALES[visit.op]), 1, dtype)]
        parts = []
        if visit.domain and plain(visit) == "Conv" and (added := operand(visit, 3)):
            data = Cycle.of(_DATA[::-1] - 8, dtype, self._form.shape)
            names[3] = self._copy.feed(added, data)
            parts.append(semantics.cellwise(lambda y: y + data._replace(shape=y.shape).array()))
        if activation := visit.attributes.get("activation", b"").decode():
            if activation not in semantics.ACTIVATIONS:
                raise BadInput(f"activation: ONNX Runtime fuses no {activation!r:.40}")
            change, numbers = (
                semantics.ACTIVATIONS[activation],
                visit.attributes.get("activation_params", ()),
            )
            parts.append(semantics.cellwise(lambda cells: change(cells, *numbers)))
        return parts

    def _room(self, visit: Visit, dtype: Dtype) -> float:
        """How large a convolution's sums may be before what follows flattens them."""
        rooms = [1000.0] * (dtype.name == "float16")
        for one in self._chain[self._chain.index(visit) :]:
            at = 1 if plain(one) == "QuantizeLinear" else _OUTPUT_SCALES.get(one.op)
            if at:
                (scale, zero), (low, high) = linear(one, at), limits(one.outputs[0].dtype)
                rooms.append(scale.min() * max(high - zero.max(), zero.min() - low))
            elif one.op == "Clip":
                rooms.append(max(map(abs, clipped_to(one))))
            elif one.attributes.get("activation") not in (None, b"Relu", b"LeakyRelu"):
                rooms.append(4)
        return min(rooms, default=math.inf) if visit.op != "ConvInteger" else math.inf


def _centre(visit: Visit) -> float:
    """The integer that stands for 0 in its input."""
    quantised = visit.op in (*_OUTPUT_SCALES, "ConvInteger", "DequantizeLinear")
    point = operand(visit, 2) if quantised else None
    return 0.0 if not point else _FILL if point.value is None else float(point.value.max())


def fitting_data(chain: Chain, dtype: str, negative: bool = False) -> tuple[Array, float, float]:
    """Values that the chain's input can hold, their unit, and the one that stands for 0."""
    x = nodes.source(chain[0])
    low, high = bounds(x) if x.element else limits(dtype)
    centre, unit = 0.0, 1.0
    if "int" in dtype:
        centre = next(filter(None, map(_centre, chain[:4])), 0.0)
    elif first := next((v for v in chain if plain(v) in (*CONVS, *nodes.QUANTISING)), None):
        unit = float(linear(first)[0].max()) if plain(first) == "QuantizeLinear" else 1.0
    whole = "int" in dtype or dtype == "bool"
    if not whole and 0 < high - low < (_SPAN + 1) * unit:
        unit *= 2.0 ** math.floor(math.log2((high - low) / (_SPAN + 1) / unit))
    least, most = np.ceil(low / unit), np.floor(high / unit)
    start = max(min(centre - (_SPAN + 1 if negative else 8), most - _SPAN), least)
    steps = _DATA + start
    # A zero among the data would pass for padding.
    steps = np.where((steps == centre) & (dtype != "bool"), steps.max(), steps)
    steps = steps % 2 if dtype == "bool" else steps
    return np.clip(steps * unit, low, high), unit, centre
