"""A job as an ONNX model, in each of the ways that ONNX can spell one pad."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from ..adapter import Job, Unsupported
from ..contract import Binding
from ..source import dtype_of, weights

SPEC = "https://onnx.ai/onnx/operators/onnx__Pad.html"
MODES = ("constant", "edge", "wrap", "reflect")
CROPS = (Binding("crop", MODES, SPEC),)
OPERATORS = {"pad-conv": "Conv", "pad-maxpool": "MaxPool", "pad-averagepool": "AveragePool"}
# Each opset that changed Pad, with the IR version of its day. The default comes first: it has
# every mode, and optimisers take years to learn a later one.
_IR_VERSIONS = {19: 9, 21: 10, 18: 8, 13: 7, 11: 6, 10: 5, 23: 11, 24: 12, 25: 13}
SPELLINGS = {
    "pads": ("input", "constant"),
    "axes": ("absent", "positive", "negative"),
    "fill": ("given", "omitted"),
    "shapes": ("dynamic", "static"),
}


class Graph(NamedTuple):
    model: bytes
    text: str  # the nodes, for a reader
    feeds: dict[str, Any]  # the inputs other than x


def opsets(newest: int) -> tuple[str, ...]:
    return tuple(str(opset) for opset in _IR_VERSIONS if opset <= newest)


def feed_source(graph: Graph) -> str:
    """The feed dictionary as a script template over `graph.feeds`."""
    return "dict(x=x" + "".join([f", {name}={{{name}}}" for name in graph.feeds]) + ")"


def build(job: Job) -> Graph:
    """Options that the job lacks take the plainest spelling: static, with constant pads."""
    options, rank = job.options, len(job.shape)
    opset, axes_form = int(options["opset"]), options.get("axes", "absent")
    if job.mode == "wrap" and opset < 19:
        raise Unsupported("wrap came with opset 19")
    pads, axes = _indices(job.pads, axes_form if opset >= 18 else "absent")
    inputs = {"pads": np.array(pads, np.int64)}
    if job.mode == "constant":
        fill = np.array(job.value, dtype_of(job.dtype))
        if options.get("fill") != "omitted" or any(fill.tobytes()):
            inputs["value"] = fill
    if axes is not None:
        inputs["axes"] = np.array(axes, np.int64)
    # Fusion and shape inference need to see the pads.
    fed = options.get("pads") == "input" and opset >= 11 and job.route == "pad"
    dynamic = options.get("shapes") == "dynamic" and job.route == "pad"
    model, text = _model(
        opset, job.dtype, (None,) * rank if dynamic else job.shape, job.mode, job.route, job.window,
        tuple([(name, a.shape, None if fed else a.tobytes()) for name, a in inputs.items()]),
    )  # fmt: skip
    return Graph(model, text, inputs if fed else {})


@functools.lru_cache(maxsize=16)  # a geometry comes many times running
def _indices(pads: tuple[tuple[int, int], ...], form: str) -> tuple[list[int], list[int] | None]:
    """The `pads` and `axes` inputs."""
    rank = len(pads)
    axes = list(range(rank))
    if form != "absent":
        # Backwards, since a kernel that assumes sorted axes is wrong.
        axes = [axis for axis in axes[::-1] if pads[axis] != (0, 0)] or axes[-1:]
    flat = [pads[axis][side] for side in (0, 1) for axis in axes]
    return flat, None if form == "absent" else [axis - rank * (form == "negative") for axis in axes]


@functools.lru_cache(maxsize=1024)
def _model(
    opset: int,
    dtype: str,
    shape: tuple[Any, ...],
    mode: str,
    route: str,
    window: tuple[int, ...],
    operands: tuple[tuple[str, tuple[int, ...], bytes | None], ...],
) -> tuple[bytes, str]:
    from onnx import helper, numpy_helper

    element = _element_type(opset, dtype)
    inputs = [helper.make_tensor_value_info("x", element, shape)]
    constants = {}
    for name, dims, data in operands:
        if data is None:
            kind = element if name == "value" else _element_type(13, "int64")
            inputs.append(helper.make_tensor_value_info(name, kind, dims))
        else:
            array = np.frombuffer(data, dtype_of(dtype if name == "value" else "int64"))
            constants[name] = array.reshape(dims)
    names = [operand[0] for operand in operands]
    padded = "padded" if route in OPERATORS else "y"
    if route in OPERATORS and not constants["pads"].any():
        # Without the Pad, a fault can only be the other operator's.
        nodes, padded, constants = [], "x", {}
    elif opset < 11:
        nodes = [_pad_with_attributes(mode, constants, padded)]
        constants = {}
    else:
        if names == ["pads", "axes"]:
            names.insert(1, "")
        nodes = [helper.make_node("Pad", ["x", *names], [padded], mode=mode)]
    text = [f"{name} = {array.tolist()}" for name, array in constants.items()]
    if route in OPERATORS:
        sources = [padded]
        if route == "pad-conv":
            sources.append("w")
            constants["w"] = eval(weights(shape[1], window), {"np": np})
            text.append(f"w = {weights(shape[1], window)}")
        # Exporters write the zeros out, and some optimisers fuse only where they are.
        attributes = {"kernel_shape": window, "pads": [0, 0] * len(window)}
        nodes.append(helper.make_node(OPERATORS[route], sources, ["y"], **attributes))
    output = helper.make_tensor_value_info("y", element, [None] * len(shape))
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "pad", inputs, [output], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version = _IR_VERSIONS[opset]
    text = [f"opset {opset}", *map(_node_text, nodes), *text]
    return model.SerializeToString(), "; ".join(text)


def _pad_with_attributes(mode: str, constants: dict[str, Any], output: str) -> Any:
    from onnx import helper

    attributes = {"mode": mode, "pads": constants["pads"].tolist()}
    if "value" in constants:
        attributes["value"] = value = float(constants["value"])
        with np.errstate(all="ignore"):
            if value == value and float(np.float32(value)) != value:
                raise Unsupported("before opset 11 the fill is a float32 attribute")
    return helper.make_node("Pad", ["x"], [output], **attributes)


def _node_text(node: Any) -> str:
    from onnx import helper

    values = [(a.name, helper.get_attribute_value(a)) for a in node.attribute]
    named = [f"{name}={v.decode() if isinstance(v, bytes) else v!r}" for name, v in values]
    operands = [name or "''" for name in node.input]
    return f"{node.output[0]} = {node.op_type}({', '.join(operands + named)})"


@functools.lru_cache(maxsize=None)
def type_name(dtype: str) -> str:
    """As schemas and kernel registries write it, such as tensor(float)."""
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype.replace("_", ""))
    return f"tensor({name})"


@functools.lru_cache(maxsize=None)
def _element_type(opset: int, dtype: str) -> int:
    import onnx

    if (
        type_name(dtype)
        not in onnx.defs.get_schema("Pad", opset).type_constraints[0].allowed_type_strs
    ):
        raise Unsupported(f"Pad has no {dtype} at opset {opset}")
    return int(getattr(onnx.TensorProto, type_name(dtype)[7:-1].upper()))
