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
from padfuzz.sites.probe import ChainStep, Cycle, NodeSemantics, Probe, ProbeOutput
from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.dialects.onnx_model import Node
from padfuzz_backends.dialects.onnx_read import operand
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

# The data spans 17 units, each 15 whole steps to DynamicQuantizeLinear. Its period is a prime.
_SPAN = 17
_DATA = np.array([0, _SPAN, *random.Random(0).choices(range(_SPAN + 1), k=249)])
_OUTPUT_SCALES = {"QLinearConv": 6, "QLinearAveragePool": 3}  # which input
_BELOW_ZERO = 8  # units of the span that lie below zero
_FILL = 3  # stands in for a fill or a zero point that depends on the data
# A grid's coordinates reach past the border, and none lies half-way between two cells.
_GRID = (_DATA[::-1] - 8.4) * 0.171
_LARGEST_WEIGHT = 8  # of onnx_weights.py
_DEVIATIONS = 3  # times a typical sum must fit in the range that follows a convolution
_FLOAT16_ROOM = 1000.0  # for sums, far below the largest float16
_ACTIVATION_ROOM = 4  # beyond which a bounded activation, such as Tanh, is nearly flat
_DEFAULT_OPSET = 13  # for a model that imports none of ONNX's own
_OLDEST_IR_VERSION = 4  # before it, every constant had to be an input too
_FLOAT_CODE = 1  # TensorProto.FLOAT
_FLOAT = np.dtype("float32")
Dtype = np.dtype[Any]


class Cut:
    """Builds `probe` from a chain, and lists in `notes` how it differs. Raises BadInput.

    With `negative`, the data is below zero if the model lets it be.
    """

    def __init__(
        self, chain: Chain, x: Form, open_axes: OpenAxes, model: Any, negative: bool = False
    ) -> None:
        first = nodes.source(chain[0])
        self._chain = chain
        self._copy = Copy(open_axes, resized=first.sized and x.shape != first.shape)
        self._dynamic = semantics.Dynamic()
        self._steps: list[ChainStep] = []
        self._outputs: list[ProbeOutput] = []
        values, unit, centre = fitting_data(chain, x.dtype, negative)
        # These three describe the tensor that the last node gave.
        self._form = x
        self._unit = unit  # the size of one step of the data
        self._level = float(np.sqrt(np.mean(np.square(values - centre)))) or 1.0  # a typical cell
        self._copy.names[first] = self._fed(first, Cycle.of(values, x.dtype, x.shape))
        for visit, reader in zip(chain, [*chain[1:], None]):
            self._add_step(visit, reader)
        if x.dtype in ML_DTYPES and self._steps:
            self._steps.insert(0, ChainStep(semantics.cast(np.dtype(x.dtype)), ""))
        self.notes = list(dict.fromkeys(self._copy.notes))
        self.probe = self._probe(model)
        self.copies = {visit.at: self._copy.names[visit.outputs[0]] for visit in chain}

    def _probe(self, model: Any) -> Probe:
        copy = self._copy
        standard = [o.version for o in model.opset_import if o.domain in ("", "ai.onnx")]
        opsets = {"": max(standard, default=_DEFAULT_OPSET), **copy.opsets}
        return Probe(
            ir_version=max(model.ir_version, _OLDEST_IR_VERSION),
            opsets=tuple(sorted(opsets.items())),
            nodes=tuple(copy.nodes),
            constants=tuple(copy.constants),
            inputs=tuple(copy.inputs),
            outputs=tuple(self._outputs),
            ops=tuple(visit.op for visit in self._chain),
            steps=tuple(self._steps),
        )

    def _add_step(self, visit: Visit, reader: Visit | None) -> None:
        """Copy a node of the chain, with its outputs and its semantics. `reader` comes next."""
        computes = self._add(visit)
        y = visit.outputs[0]
        name, *other_names = [self._copy.names[output] for output in visit.outputs]
        dtype = self._output_dtype(visit)
        self._form = self._form._replace(dtype=dtype.name)
        rank = len(y.shape or self._form.shape)
        # A tensor that others read must stay, which keeps a runtime from fusing it away.
        is_output = reader is None or (shared(y, reader) and plain(visit) not in nodes.QUANTISING)
        if is_output:
            self._outputs.append(self._output(name, dtype, rank))
        indices = ""
        if plain(visit) == "MaxPool" and other_names:
            indices = other_names[0]
            self._outputs.append(ProbeOutput(indices, np.dtype("int64"), rank))
        if computes:
            step = semantics.then(computes, semantics.cast(dtype))
            self._steps.append(ChainStep(step, name, indices))
            if is_output and dtype.name in ML_DTYPES:
                self._steps.append(ChainStep(semantics.cast(_FLOAT), f"{name}_wide"))

    def _output_dtype(self, visit: Visit) -> Dtype:
        return np.dtype(visit.outputs[0].dtype or self._form.dtype)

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
        self._copy.nodes.append(
            Node("Cast", "", (name,), (f"{name}_wide",), (("to", _FLOAT_CODE),))
        )
        return ProbeOutput(f"{name}_wide", _FLOAT, rank)

    def _add(self, visit: Visit) -> NodeSemantics | None:
        """Copy a node. Returns what it computes, or None if padfuzz has no oracle for it."""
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
        dtype = self._output_dtype(visit)
        if op == "DynamicQuantizeLinear":
            self._level *= 255 / _SPAN / self._unit
            return self._dynamic
        if op in nodes.QUANTISING:
            scale, zero = linear(visit)
            axis = visit.attributes.get("axis", 1)
            if op == "DequantizeLinear":
                self._unit = float(scale.max())
                self._level *= self._unit
                return semantics.dequantise(scale, zero, axis, dtype)
            self._unit = 1
            self._level *= float(scale.max()) ** -1
            return semantics.quantise(scale, zero, axis, dtype)
        if op in ("Relu", "Clip"):
            ends = clipped_to(visit) if op == "Clip" else (0, math.inf)
            return semantics.cellwise(lambda cells: np.clip(cells.astype(float), *ends))
        return semantics.cast(dtype) if op == "Cast" else None

    def _operand(self, visit: Visit, at: int) -> str:
        """Add an operand: the model's own if its value is known, and else values that suit it."""
        tensor = visit.inputs[at]
        copy = self._copy
        if tensor is None or tensor in copy.names or tensor.value is not None:
            return copy.own(tensor)
        if visit.op == "Pad":
            copy.notes.append(f"its fill depends on the data, so {_FILL} stands in")
            return copy.instead(tensor, _FILL)
        if visit.op == "MaxUnpool":  # indices, of which no two may be equal
            return copy.instead(tensor, np.arange(math.prod(sizes(tensor))))
        return copy.instead(tensor, _GRID if "float" in tensor.dtype else 1)

    def _window(self, visit: Visit) -> NodeSemantics:
        weights = Weights(visit, self._copy) if plain(visit) in CONVS else None
        changes = {"weights": weights.cycle.tolist()} if weights else {}
        op, x = nodes.operator(visit, self._form, **changes)
        y = op.output(x)
        dtype = self._output_dtype(visit)
        self._form = self._form._replace(shape=nodes.stored(visit, y.shape))
        names = {0: self._copy.own(visit.inputs[0])}  # of its operands, by position
        parts = self._unquantised(visit, names)
        if weights:
            # A sum of terms with both signs grows by the root of their number.
            spread = math.sqrt(op.work(x) / max(math.prod(y.shape), 1))
            parts.append(semantics.oracle(op, visit.opset, spread * _LARGEST_WEIGHT))
            self._level *= spread * float(np.abs(weights.cycle).mean())
            room = self._room(visit, dtype) / _DEVIATIONS / self._level
            gain = 2.0 ** math.floor(math.log2(room)) if 0 < room < math.inf else 1.0
            parts.append(weights.put(names, gain, self._unit, y.shape[1]))
            self._level *= gain
        else:
            parts.append(semantics.oracle(op, visit.opset))
        if plain(visit) not in ("MaxPool", "Col2Im"):
            parts.append(semantics.rounded(dtype, summed=True))
        window = semantics.then(*parts)
        if nodes.channels_last(visit):
            window = semantics.channels_last(window)
        if visit.domain == BLOCKED:
            window = semantics.blocked(window)
        fused = self._fused(visit, names, dtype)
        given = enumerate(visit.inputs)
        self._copy.node(visit, [names.get(at) or self._copy.own(one) for at, one in given])
        return semantics.then(window, *fused)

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
            data = Cycle.of(_DATA[::-1] - _BELOW_ZERO, dtype, self._form.shape)
            names[3] = self._copy.feed(added, data)
            parts.append(semantics.cellwise(lambda y: y + data._replace(shape=y.shape).array()))
        if activation := visit.attributes.get("activation", b"").decode():
            if activation not in semantics.ACTIVATIONS:
                raise BadInput(f"activation: ONNX Runtime fuses no {activation!r:.40}")
            change = semantics.ACTIVATIONS[activation]
            numbers = visit.attributes.get("activation_params", ())
            parts.append(semantics.cellwise(lambda cells: change(cells, *numbers)))
        return parts

    def _room(self, visit: Visit, dtype: Dtype) -> float:
        """How large a convolution's sums may be before what follows flattens them."""
        rooms = [_FLOAT16_ROOM] if dtype.name == "float16" else []
        for one in self._chain[self._chain.index(visit) :]:
            at = 1 if plain(one) == "QuantizeLinear" else _OUTPUT_SCALES.get(one.op)
            if at:
                scale, zero = linear(one, at)
                low, high = limits(one.outputs[0].dtype)
                rooms.append(scale.min() * max(high - zero.max(), zero.min() - low))
            elif one.op == "Clip":
                rooms.append(max(map(abs, clipped_to(one))))
            elif one.attributes.get("activation") not in (None, b"Relu", b"LeakyRelu"):
                rooms.append(_ACTIVATION_ROOM)
        return min(rooms, default=math.inf) if visit.op != "ConvInteger" else math.inf


def _centre(visit: Visit) -> float:
    """The integer that stands for 0 in its input."""
    quantised = visit.op in (*_OUTPUT_SCALES, "ConvInteger", "DequantizeLinear")
    point = operand(visit, 2) if quantised else None
    if point is None:
        return 0.0
    return _FILL if point.value is None else float(point.value.max())


def fitting_data(chain: Chain, dtype: str, negative: bool = False) -> tuple[Array, float, float]:
    """Values that the chain's input can hold, their unit, and the one that stands for 0."""
    x = nodes.source(chain[0])
    low, high = bounds(x) if x.element else limits(dtype)
    centre = 0.0
    unit = 1.0
    if "int" in dtype:
        centre = next(filter(None, map(_centre, chain[:4])), 0.0)
    elif first := next((v for v in chain if plain(v) in (*CONVS, *nodes.QUANTISING)), None):
        unit = float(linear(first)[0].max()) if plain(first) == "QuantizeLinear" else 1.0
    whole = "int" in dtype or dtype == "bool"
    if not whole and 0 < high - low < (_SPAN + 1) * unit:
        unit *= 2.0 ** math.floor(math.log2((high - low) / (_SPAN + 1) / unit))
    least = np.ceil(low / unit)
    most = np.floor(high / unit)
    start = max(min(centre - (_SPAN + 1 if negative else _BELOW_ZERO), most - _SPAN), least)
    steps = _DATA + start
    if dtype == "bool":
        steps = steps % 2
    elif centre in steps:  # a zero among the data would pass for padding
        steps = np.where(steps == centre, steps.max(), steps)
    return np.clip(steps * unit, low, high), unit, centre
