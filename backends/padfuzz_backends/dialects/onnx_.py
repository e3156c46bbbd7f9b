"""A job as an ONNX graph, written as its options say.

To add an operator, write a function that adds its nodes, and give it an entry in `_OPERATORS`.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

import numpy as np

from ..adapter import Job, Step, Unsupported
from ..contract import MODES, Binding, Contract, limit
from ..source import dtype_of, evaluated, name_of
from .onnx_model import OPSETS, Graph, Node, Value, element_type, require

_DOCS = "https://onnx.ai/onnx/operators/"
SPEC = _DOCS + "onnx__Pad.html"
# The first choices of "pads" and "shapes" suit the chain: a single pad is fed its pads and has open
# sizes, so that one session serves many cases, and a chain shows both to the optimiser.
SPELLINGS = {
    "pads": ("input", "constant", "node", "ints", "fed", "computed"),
    "axes": ("absent", "positive", "negative", "int32"),
    "fill": ("given", "omitted", "vector"),
    "shapes": ("dynamic", "static", "open"),
    "quantised": ("operator", "qdq"),
    "defaults": ("usual", "omitted", "written"),
}


def opsets(newest: int) -> tuple[str, ...]:
    """Return the opsets worth drawing. A case from a file may have any other up to `newest`."""
    return tuple(str(opset) for opset in dict.fromkeys([*OPSETS, newest]) if opset <= newest)


def common_ops_and(*more: str) -> tuple[str, ...]:
    """Return `ops` for a runtime that implements only a part of ONNX.

    Such a runtime gets an operator that is not common only by naming it here.
    """
    return tuple(op for op, entry in _OPERATORS.items() if entry.common or op in more)


def build(job: Job, declare: bool = False, tag: str = "") -> Graph:
    """Return the job's graph. Unless its options say otherwise, sizes and pads are constants.

    With `declare`, the model states the output's shape. `tag` ends every name.
    """
    graph = _Builder(job, tag)
    for number, step in enumerate(job.ops, 1):
        graph.step = step
        graph.suffix = f"{number}{tag}" if len(job.ops) > 1 else tag
        graph.result = f"y{tag}" if number == len(job.ops) else f"t{number}{tag}"
        _OPERATORS[step["op"]].write(graph, step)
        graph.source = graph.result
    shapes = job.options.get("shapes")
    opened = job.observe != "shape" and (
        shapes == "open" or (shapes == "dynamic" and graph.is_single_pad)
    )
    x = Value("x" + tag, job.dtype, (None,) * len(job.shape) if opened else job.shape)
    fed = [Value(name, name_of(array.dtype), array.shape) for name, array in graph.feeds.items()]
    last = job.ops[-1]
    sizes = last["out"] if declare else (None,) * len(last["out"])
    outputs = [Value(graph.result, last.get("out_dtype", last["dtype"]), sizes)]
    if last.get("indices"):
        outputs.append(Value("indices" + tag, "int64", sizes))
    return Graph(
        graph.opset,
        tuple(graph.nodes),
        (x, *fed),
        tuple(graph.constants),
        tuple(outputs),
        graph.feeds,
    )


def fed_pad(job: Job) -> tuple[object, dict[str, Any]] | None:
    """Return a key for the model of a single pad with default options, and its feeds.

    This is several times quicker than `build`. Returns None for any other job.
    """
    step = job.ops[0]
    options = job.options
    if len(job.ops) > 1 or step["op"] != "pad" or job.observe != "values":
        return None
    if [options.get(name) for name in _PAD_OPTIONS] != _PAD_DEFAULTS or int(options["opset"]) < 11:
        return None
    pads, _ = _pads_and_axes(job.pads, "absent")
    feeds = {"pads": pads}
    if job.mode == "constant":
        feeds["value"] = np.array(job.value, job.dtype)
    return (job.mode, job.dtype, len(job.shape), options["opset"], options.get("optimiser")), feeds


_PAD_OPTIONS = ("pads", "axes", "fill", "shapes", "defaults")
_PAD_DEFAULTS = [SPELLINGS[name][0] for name in _PAD_OPTIONS]


class _Builder:
    """Collects a graph's parts, one step at a time."""

    step: Step

    def __init__(self, job: Job, tag: str) -> None:
        self.options = job.options
        self.opset = int(job.options["opset"])
        self.infers = job.observe == "shape"
        self.is_single_pad = len(job.ops) == 1 and job.ops[0]["op"] == "pad"
        self.tag = tag
        self.source = "x" + tag  # the name of the present step's input
        self.result = "y"  # and of its output
        self.suffix = ""  # ends the names of its other operands
        self.nodes: list[Node] = []
        self.constants: list[Value] = []
        self.feeds: dict[str, Any] = {}

    def operand(self, name: str, array: Any, form: str = "constant") -> str:
        name += self.suffix
        if form == "fed":
            self.feeds[name] = array
            return name
        value = Value(name, name_of(array.dtype), array.shape, array.tobytes())
        if form == "ints" and self.opset >= 12 and array.dtype == "int64" and array.ndim == 1:
            self.add("Constant", (), name, value_ints=tuple(array.tolist()))
        elif form in ("node", "ints"):
            self.add("Constant", (), name, value=value)
        else:
            self.constants.append(value)
        return name

    def numbers(self, name: str, numbers: Any, dtype: str = "int64") -> str:
        return self.operand(name, np.array(numbers, dtype))

    def evaluated(self, name: str) -> str:
        return self.operand(name, evaluated(self.step, name))

    def with_defaults(self, op: str, attributes: dict[str, Any]) -> dict[str, Any]:
        """Leave out or write the attributes at their defaults, as the option `defaults` says."""
        how = self.options.get("defaults", "usual")
        if how == "usual":
            return attributes
        plain = _defaults(op, self.step)
        if how == "omitted":
            return {name: value for name, value in attributes.items() if plain.get(name) != value}
        if "pads" not in attributes:  # it may not stand beside auto_pad or output_shape
            plain.pop("pads", None)
        known = _attributes(op, self.opset)
        return {**{name: value for name, value in plain.items() if name in known}, **attributes}

    def add(self, op: str, inputs: tuple[str, ...], output: str, **attributes: Any) -> None:
        """Add a node exactly as it is given."""
        self.nodes.append(Node(op, "", inputs, (output,), tuple(attributes.items())))

    def node(self, op: str, *operands: str, **attributes: Any) -> None:
        """Add the node that turns the present step's input into its output."""
        attributes = self.with_defaults(op, attributes)
        require(op, self.opset, self.step["dtype"], tuple(attributes))
        outputs: tuple[str, ...] = (self.result,)
        if self.step.get("indices"):
            outputs += ("indices" + self.tag,)
        inputs = (self.source, *operands)
        self.nodes.append(Node(op, "", inputs, outputs, tuple(attributes.items())))


def _defaults(op: str, step: Step) -> dict[str, Any]:
    if "kernel" not in step:
        return {"mode": "constant", "keepdims": 1}
    axes = len(step["kernel"])
    return {
        **dict.fromkeys(("strides", "dilations"), (1,) * axes),
        **dict.fromkeys(("ceil_mode", "count_include_pad", "storage_order"), 0),
        **({"kernel_shape": step["kernel"]} if "Conv" in op else {}),  # the weights give it
        **{"pads": (0,) * 2 * axes, "output_padding": (0,) * axes},
        **{"auto_pad": "NOTSET", "group": 1, "p": 2},
    }


@functools.lru_cache(maxsize=None)
def _attributes(op: str, opset: int) -> frozenset[str]:
    import onnx

    try:
        return frozenset(onnx.defs.get_schema(op, opset).attributes)
    except onnx.defs.SchemaError:
        return frozenset()


def _flat(pairs: Any) -> tuple[int, ...]:
    return tuple([pair[side] for side in (0, 1) for pair in pairs])


def _pad(graph: _Builder, step: Step) -> None:
    options = graph.options
    mode = step["mode"]
    if mode == "wrap" and graph.opset < 19:
        raise Unsupported("wrap came with opset 19")
    fill = np.array(step["value"], dtype_of(step["dtype"])) if mode == "constant" else None
    if fill is not None and options.get("fill") == "omitted" and not any(fill.tobytes()):
        fill = None
    if graph.opset < 11:
        return graph.node("Pad", mode=mode, pads=_flat(step["pads"]), **_fill_attribute(fill))
    form = options.get("pads", "constant")
    if form == "input" and graph.is_single_pad:
        form = "fed"
    if graph.infers and form in ("fed", "computed"):
        form = "constant"
    axes_form = "absent"
    if graph.opset >= 18 and form != "computed":
        axes_form = options.get("axes", "absent")
    pads, axes = _pads_and_axes(step["pads"], axes_form)
    operands = [_computed(graph, pads) if form == "computed" else graph.operand("pads", pads, form)]
    if fill is not None:
        fill = fill.reshape(1) if options.get("fill") == "vector" else fill
        operands.append(graph.operand("value", fill, form))
    if axes is not None:
        if fill is None:
            operands.append("")
        operands.append(graph.operand("axes", axes, form))
    graph.node("Pad", *operands, mode=mode)


def _fill_attribute(fill: Any) -> dict[str, float]:
    if fill is None:
        return {}
    value = float(fill.real)
    with np.errstate(all="ignore"):
        if value == value and float(np.float32(value)) != value:
            raise Unsupported("before opset 11 the fill is a float32 attribute")
    return {"value": _Signed(value)}


class _Signed(float):
    """A float whose -0.0 is not 0.0 as a key of the model cache."""

    def __hash__(self) -> int:
        return hash(repr(self))


@functools.lru_cache(maxsize=16)  # consecutive cases often have the same pads
def _pads_and_axes(pads: tuple[tuple[int, int], ...], form: str) -> tuple[Any, Any]:
    """Return Pad's `pads` and `axes` inputs. `form` is a value of the option `axes`."""
    if form == "absent":
        return np.array(_flat(pads), np.int64), None
    rank = len(pads)
    # Backwards, since a kernel that assumes sorted axes is wrong.
    axes = [axis for axis in range(rank)[::-1] if pads[axis] != (0, 0)] or [rank - 1]
    named = np.array(axes, "int32" if form == "int32" else "int64")
    if form == "negative":
        named -= rank
    return np.array(_flat([pads[axis] for axis in axes]), np.int64), named


def _computed(graph: _Builder, pads: Any) -> str:
    """Add nodes that compute the pads from the input's shape, as exporters do.

    The shape cancels out, since an earlier operator may leave it open.
    """
    shape, twice, less, result = (n + graph.suffix for n in ("shape", "twice", "less", "pads"))
    graph.add("Shape", (graph.source,), shape)
    graph.add("Concat", (shape, shape), twice, axis=0)
    graph.add("Sub", (twice, graph.numbers("amounts", pads)), less)
    graph.add("Sub", (twice, less), result)
    return result


def _window(step: Step) -> dict[str, Any]:
    attributes: dict[str, Any] = {"kernel_shape": step["kernel"]}
    if step["auto_pad"] != "NOTSET":
        attributes["auto_pad"] = step["auto_pad"]
    elif not step.get("output_shape"):
        # Exporters write the zeros out, and some optimisers fuse only where they are.
        attributes["pads"] = _flat(step["pads"])
    attributes.update(
        {name: step[name] for name in ("strides", "dilations") if max(step[name]) > 1}
    )
    for name in ("output_padding", "output_shape"):
        if any(step.get(name, ())):
            attributes[name] = step[name]
    flags = ("ceil_mode", "count_include_pad", "storage_order")
    attributes.update({name: 1 for name in flags if step.get(name)})
    if step.get("groups", 1) > 1:
        attributes["group"] = step["groups"]
    return attributes


def _conv(op: str) -> Callable[[_Builder, Step], None]:
    def write(graph: _Builder, step: Step) -> None:
        graph.node(op, *map(graph.evaluated, "wb" if step["bias"] else "w"), **_window(step))

    return write


def _conv_integer(graph: _Builder, step: Step) -> None:
    x_zero = graph.numbers("x_zero", step["zero_point"], step["dtype"])
    w_zero = graph.numbers("w_zero", step["weight_zero_point"], step["weight_dtype"])
    graph.node("ConvInteger", graph.evaluated("w"), x_zero, w_zero, **_window(step))


def _conv_quantised(graph: _Builder, step: Step) -> None:
    zeros = (step["zero_point"], step["weight_zero_point"], step["output_zero_point"])
    dtypes = (step["dtype"], step["weight_dtype"], step["dtype"])
    x, w, y = (
        (
            graph.numbers(f"{name}_scale", scale, "float32"),
            graph.numbers(f"{name}_zero", np.full(np.shape(scale), zero), dtype),
        )
        for name, scale, zero, dtype in zip("xwy", step["scales"], zeros, dtypes)
    )
    bias = [graph.evaluated("b")] if step["bias"] else []
    if graph.options.get("quantised") != "qdq":
        return graph.node("QLinearConv", *x, graph.evaluated("w"), *w, *y, *bias, **_window(step))
    by_filter = {"axis": 0} if step["per_channel"] else {}
    require("DequantizeLinear", graph.opset, step["dtype"], tuple(by_filter))
    real_x, real_w, real_b, real_y = (f"real_{name}{graph.suffix}" for name in "xwby")
    graph.add("DequantizeLinear", (graph.source, *x), real_x)
    graph.add("DequantizeLinear", (graph.evaluated("w"), *w), real_w, **by_filter)
    operands: tuple[str, ...] = (real_x, real_w)
    if bias:
        x_scale, w_scale, _ = step["scales"]
        b_scale = graph.numbers("b_scale", np.multiply(x_scale, w_scale), "float32")
        graph.add("DequantizeLinear", (*bias, b_scale), real_b, **by_filter)
        operands += (real_b,)
    graph.add("Conv", operands, real_y, **graph.with_defaults("Conv", _window(step)))
    graph.add("QuantizeLinear", (real_y, *y), graph.result)


def _fold(graph: _Builder, step: Step) -> None:
    window = _window({**step, "output_shape": ()})
    image = graph.numbers("image", step["output_shape"])
    graph.node("Col2Im", image, graph.numbers("block", window.pop("kernel_shape")), **window)


def _slice(graph: _Builder, step: Step) -> None:
    if graph.opset < 10:
        raise Unsupported("padfuzz writes Slice as opset 10 has it")
    starts, ends = zip(
        *[(before, n - after) for n, (before, after) in zip(step["shape"], step["trim"])]
    )
    bounds = (("starts", starts), ("ends", ends), ("axes", range(len(starts))))
    graph.node("Slice", *(graph.numbers(name, list(numbers)) for name, numbers in bounds))


def _sum(graph: _Builder, step: Step) -> None:
    if graph.opset < 13:
        return graph.node("ReduceSum", axes=(step["axis"] % len(step["shape"]),))
    graph.node("ReduceSum", graph.numbers("axes", [step["axis"]]))


def _linear(op: str, integer: str) -> Callable[[_Builder, Step], None]:
    def write(graph: _Builder, step: Step) -> None:
        scale = graph.numbers("scale", step["scale"], "float32")
        graph.node(op, scale, graph.numbers("zero", step["zero_point"], step[integer]))

    return write


def _max_pool(graph: _Builder, step: Step) -> None:
    graph.node("MaxPool", **_window(step))


def _average_pool(graph: _Builder, step: Step) -> None:
    graph.node("AveragePool", **_window(step))


def _lp_pool(graph: _Builder, step: Step) -> None:
    graph.node("LpPool", **_window(step), p=step["p"])


def _transpose(graph: _Builder, step: Step) -> None:
    graph.node("Transpose", perm=step["perm"])


def _reshape(graph: _Builder, step: Step) -> None:
    graph.node("Reshape", graph.numbers("sizes", step["out"]))


def _cast(graph: _Builder, step: Step) -> None:
    graph.node("Cast", to=element_type(step["to"]))


def _relu(graph: _Builder, step: Step) -> None:
    graph.node("Relu")


class _OnnxOperator(NamedTuple):
    name: str  # in ONNX
    write: Callable[[_Builder, Step], None]
    common: bool = False  # every runtime is given it: see `common_ops_and`
    cited: bool = True  # it pads, so reports cite its own page of the specification


# A seed's cases depend on this order, so a new operator goes last.
_OPERATORS = {
    "pad": _OnnxOperator("Pad", _pad, common=True),
    "conv": _OnnxOperator("Conv", _conv("Conv"), common=True),
    "conv-transpose": _OnnxOperator("ConvTranspose", _conv("ConvTranspose"), common=True),
    "conv-integer": _OnnxOperator("ConvInteger", _conv_integer),
    "conv-quantised": _OnnxOperator("QLinearConv", _conv_quantised),
    "max-pool": _OnnxOperator("MaxPool", _max_pool, common=True),
    "average-pool": _OnnxOperator("AveragePool", _average_pool, common=True),
    "lp-pool": _OnnxOperator("LpPool", _lp_pool),
    "fold": _OnnxOperator("Col2Im", _fold),
    "transpose": _OnnxOperator("Transpose", _transpose, common=True, cited=False),
    "slice": _OnnxOperator("Slice", _slice, common=True, cited=False),
    "reshape": _OnnxOperator("Reshape", _reshape, common=True, cited=False),
    "cast": _OnnxOperator("Cast", _cast, common=True, cited=False),
    "relu": _OnnxOperator("Relu", _relu, common=True, cited=False),
    "sum": _OnnxOperator("ReduceSum", _sum, common=True, cited=False),
    "quantise": _OnnxOperator(
        "QuantizeLinear", _linear("QuantizeLinear", "to"), common=True, cited=False
    ),
    "dequantise": _OnnxOperator(
        "DequantizeLinear", _linear("DequantizeLinear", "dtype"), common=True, cited=False
    ),
}
NAMES = {op: entry.name for op, entry in _OPERATORS.items()}
_MODES = ("constant", "edge", "wrap", "reflect")
# All that the specification has. A runtime with less narrows `ops` by `common_ops_and`.
CONTRACT = Contract(
    _DOCS,
    _MODES,
    min_rank=1,
    binding=(Binding("crop", _MODES, SPEC),),
    ops=tuple(_OPERATORS),
    fields=("storage_order", "weight_dtype", "per_channel"),
    pages={
        op: f"{_DOCS}onnx__{entry.name}.html" for op, entry in _OPERATORS.items() if entry.cited
    },
    may_refuse=(limit(["pad"], SPEC, option_fill="vector"),),  # it asks for a scalar
    lacks=(
        limit(["pad"], SPEC, interior=True),
        limit(["conv"], _DOCS + "onnx__Conv.html", mode=MODES[1:]),
        limit(["fold"], _DOCS + "onnx__Col2Im.html", spatial=1),
        limit(["conv"], _DOCS + "onnx__Conv.html", crop=True),
    ),
)
