"""A job as an ONNX model, in each of the ways that ONNX can spell it."""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from ..adapter import Job, Step, Unsupported
from ..contract import MODES, Binding, Contract, limit
from ..source import dtype_of, evaluated
from .onnx_model import OPSETS, Graph, Node, Value, element_type, require

_OPERATORS = "https://onnx.ai/onnx/operators/"
SPEC = _OPERATORS + "onnx__Pad.html"
# The first choices of "pads" and "shapes" suit the chain: a lone pad is fed its pads and has open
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
    """Those worth drawing. A given case may have any other up to the largest."""
    return tuple(str(opset) for opset in dict.fromkeys([*OPSETS, newest]) if opset <= newest)


def having(*missing: str) -> tuple[str, ...]:
    """ONNX's operators but for some."""
    return tuple(op for op in _WRITERS if op not in missing)


def results(job: Job) -> str:
    """What a script assigns the model's list of outputs to."""
    return f"[{', '.join(job.outputs)}]"


def build(job: Job, declare: bool = False, tag: str = "") -> Graph:
    """Options that the job lacks take the plainest spelling: static, with constant pads.

    With `declare`, the model states the output's shape. `tag` ends every name.
    """
    graph = _Builder(job, tag)
    for number, step in enumerate(job.ops, 1):
        graph.step, graph.suffix = step, f"{number}{tag}" if len(job.ops) > 1 else tag
        graph.result = f"y{tag}" if number == len(job.ops) else f"t{number}{tag}"
        _WRITERS[step["op"]](graph, step)
        graph.source = graph.result
    last, shapes = job.ops[-1], job.options.get("shapes")
    opened = job.observe != "shape" and (
        shapes == "open" or (shapes == "dynamic" and graph.is_single_pad)
    )
    x = Value("x" + tag, job.dtype, (None,) * len(job.shape) if opened else job.shape)
    sizes = last["out"] if declare else (None,) * len(last["out"])
    outputs = [Value(graph.result, last.get("out_dtype", last["dtype"]), sizes)]
    outputs += [Value("indices" + tag, "int64", sizes)] if last.get("indices") else []
    fed = [Value(name, _name(a.dtype), a.shape) for name, a in graph.feeds.items()]
    parts = (*graph.nodes,), (x, *fed), (*graph.constants,), (*outputs,)
    return Graph(graph.opset, *parts, graph.feeds)


def packed(graphs: Mapping[int, Graph], inputs: Sequence[Any]) -> dict[str, Any]:
    """The feeds, in order, of graphs that lie side by side. Each has its job's position."""
    feeds = {}
    for at, graph in graphs.items():
        feeds.update({graph.inputs[0].name: inputs[at], **graph.feeds})
    return feeds


def unpacked(
    graphs: Mapping[int, Graph], jobs: Sequence[Job], outputs: Sequence[Any]
) -> dict[int, Mapping[str, Any]]:
    each = iter(outputs)
    return {at: {name: next(each) for name in jobs[at].outputs} for at in graphs}


def fed(job: Job) -> tuple[object, dict[str, Any]] | None:
    """For a lone pad in the usual spelling: all that its model depends on, and its feeds.

    This is what `build` would give, several times sooner.
    """
    step, options = job.ops[0], job.options
    usual = [options.get(name) for name in _USUAL] == _FIRSTS and int(options["opset"]) >= 11
    if not usual or job.ops[1:] or step["op"] != "pad" or job.observe != "values":
        return None
    feeds = {"pads": _indices(job.pads, "absent")[0]}
    if job.mode == "constant":
        feeds["value"] = np.array(job.value, job.dtype)
    return (job.mode, job.dtype, len(job.shape), options["opset"], options.get("optimiser")), feeds


_USUAL = ("pads", "axes", "fill", "shapes", "defaults")
_FIRSTS = [SPELLINGS[name][0] for name in _USUAL]
_name = functools.lru_cache(maxsize=None)(str)


class _Builder:
    step: Step

    def __init__(self, job: Job, tag: str) -> None:
        self.options, self.opset = job.options, int(job.options["opset"])
        self.infers = job.observe == "shape"
        self.is_single_pad = len(job.ops) == 1 and job.ops[0]["op"] == "pad"
        self.source, self.result, self.suffix, self.tag = "x" + tag, "y", "", tag
        self.nodes: list[Node] = []
        self.constants: list[Value] = []
        self.feeds: dict[str, Any] = {}

    def operand(self, name: str, array: Any, form: str = "constant") -> str:
        name += self.suffix
        if form == "fed":
            self.feeds[name] = array
            return name
        value = Value(name, _name(array.dtype), array.shape, array.tobytes())
        if form == "ints" and self.opset >= 12 and array.dtype == "int64" and array.ndim == 1:
            self.nodes.append(Node("Constant", (), (name,), (("value_ints", (*array.tolist(),)),)))
        elif form in ("node", "ints"):
            self.nodes.append(Node("Constant", (), (name,), (("value", value),)))
        else:
            self.constants.append(value)
        return name

    def numbers(self, name: str, numbers: Any, dtype: str = "int64") -> str:
        return self.operand(name, np.array(numbers, dtype))

    def evaluated(self, name: str) -> str:
        return self.operand(name, evaluated(self.step, name))

    def spelt(self, op: str, attributes: dict[str, Any]) -> dict[str, Any]:
        """With the attributes that are at their defaults left out or written, if that is asked."""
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

    def node(self, op: str, *operands: str, **attributes: Any) -> None:
        """The node of the present step."""
        attributes = self.spelt(op, attributes)
        require(op, self.opset, self.step["dtype"], tuple(attributes))
        outputs = (
            (self.result, "indices" + self.tag) if self.step.get("indices") else (self.result,)
        )
        self.nodes.append(Node(op, (self.source, *operands), outputs, tuple(attributes.items())))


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
    options, mode = graph.options, step["mode"]
    if mode == "wrap" and graph.opset < 19:
        raise Unsupported("wrap came with opset 19")
    fill = np.array(step["value"], dtype_of(step["dtype"])) if mode == "constant" else None
    if fill is not None and options.get("fill") == "omitted" and not any(fill.tobytes()):
        fill = None
    if graph.opset < 11:
        return graph.node("Pad", mode=mode, pads=_flat(step["pads"]), **_fill_attribute(fill))
    form = options.get("pads", "constant")
    form = "fed" if form == "input" and graph.is_single_pad else form
    form = "constant" if graph.infers and form in ("fed", "computed") else form
    named = graph.opset >= 18 and form != "computed"
    pads, axes = _indices(step["pads"], options.get("axes", "absent") if named else "absent")
    operands = [_computed(graph, pads) if form == "computed" else graph.operand("pads", pads, form)]
    if fill is not None:
        fill = fill.reshape(1) if options.get("fill") == "vector" else fill
        operands.append(graph.operand("value", fill, form))
    if axes is not None:
        operands += [""] * (fill is None) + [graph.operand("axes", axes, form)]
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


@functools.lru_cache(maxsize=16)  # a geometry comes many times running
def _indices(pads: tuple[tuple[int, int], ...], form: str) -> tuple[Any, Any]:
    """The `pads` and `axes` inputs."""
    if form == "absent":
        return np.array(_flat(pads), np.int64), None
    rank = len(pads)
    # Backwards, since a kernel that assumes sorted axes is wrong.
    axes = [axis for axis in range(rank)[::-1] if pads[axis] != (0, 0)] or [rank - 1]
    named = np.array(axes, "int32" if form == "int32" else "int64") - rank * (form == "negative")
    return np.array(_flat([pads[axis] for axis in axes]), np.int64), named


def _computed(graph: _Builder, pads: Any) -> str:
    """As exporters write pads. The shape cancels, as an earlier operator may leave it open."""
    shape, twice, less, result = (n + graph.suffix for n in ("shape", "twice", "less", "pads"))
    graph.nodes += [
        Node("Shape", (graph.source,), (shape,), ()),
        Node("Concat", (shape, shape), (twice,), (("axis", 0),)),
        Node("Sub", (twice, graph.numbers("amounts", pads)), (less,), ()),
        Node("Sub", (twice, less), (result,), ()),
    ]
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
    return {**attributes, "group": step["groups"]} if step.get("groups", 1) > 1 else attributes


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
    by_filter = (("axis", 0),) * step["per_channel"]
    require("DequantizeLinear", graph.opset, step["dtype"], tuple(dict(by_filter)))
    sum_scales = np.multiply(*step["scales"][:2])
    stored: list[tuple[str, ...]] = [(graph.source, *x), (graph.evaluated("w"), *w)]
    stored += [(b, graph.numbers("b_scale", sum_scales, "float32")) for b in bias]
    real = tuple(f"real_{name}{graph.suffix}" for name in "xwb"[: len(stored)])
    sums = "real_y" + graph.suffix
    graph.nodes += [
        *(
            Node("DequantizeLinear", given, (name,), axis)
            for given, name, axis in zip(stored, real, ((), by_filter, by_filter))
        ),
        Node("Conv", real, (sums,), tuple(graph.spelt("Conv", _window(step)).items())),
        Node("QuantizeLinear", (sums, *y), (graph.result,), ()),
    ]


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


_WRITERS: dict[str, Callable[[_Builder, Step], None]] = {
    "pad": _pad,
    "conv": _conv("Conv"),
    "conv-transpose": _conv("ConvTranspose"),
    "conv-integer": _conv_integer,
    "conv-quantised": _conv_quantised,
    "max-pool": lambda graph, step: graph.node("MaxPool", **_window(step)),
    "average-pool": lambda graph, step: graph.node("AveragePool", **_window(step)),
    "lp-pool": lambda graph, step: graph.node("LpPool", **_window(step), p=step["p"]),
    "fold": _fold,
    "transpose": lambda graph, step: graph.node("Transpose", perm=step["perm"]),
    "slice": _slice,
    "reshape": lambda graph, step: graph.node("Reshape", graph.numbers("sizes", step["out"])),
    "cast": lambda graph, step: graph.node("Cast", to=element_type(step["to"])),
    "relu": lambda graph, step: graph.node("Relu"),
    "sum": _sum,
    "quantise": _linear("QuantizeLinear", "to"),
    "dequantise": _linear("DequantizeLinear", "dtype"),
}
_PAGES = {
    "pad": "Pad",
    "conv": "Conv",
    "conv-transpose": "ConvTranspose",
    "conv-integer": "ConvInteger",
    "conv-quantised": "QLinearConv",
    "max-pool": "MaxPool",
    "average-pool": "AveragePool",
    "lp-pool": "LpPool",
    "fold": "Col2Im",
}
NAMES = {
    **_PAGES,
    **{name: name.title() for name in ("transpose", "slice", "reshape", "cast", "relu")},
    **{"sum": "ReduceSum", "quantise": "QuantizeLinear", "dequantise": "DequantizeLinear"},
}
_MODES = ("constant", "edge", "wrap", "reflect")
CONTRACT = Contract(
    _OPERATORS,
    _MODES,
    min_rank=1,
    binding=(Binding("crop", _MODES, SPEC),),
    ops=tuple(_WRITERS),
    fields=("storage_order", "weight_dtype", "per_channel"),
    pages={op: f"{_OPERATORS}onnx__{name}.html" for op, name in _PAGES.items()},
    may_refuse=(limit(["pad"], SPEC, option_fill="vector"),),  # it asks for a scalar
    lacks=(
        limit(["pad"], SPEC, interior=True),
        limit(["conv"], _OPERATORS + "onnx__Conv.html", mode=MODES[1:]),
        limit(["fold"], _OPERATORS + "onnx__Col2Im.html", spatial=1),
        limit(["conv"], _OPERATORS + "onnx__Conv.html", crop=True),
    ),
)
