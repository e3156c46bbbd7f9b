"""A whole ONNX model, made ready to run: to read its tensors' sizes, or to compare its outputs."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from padfuzz.model.errors import BadInput
from padfuzz.model.values import Array
from padfuzz.sites.source import Shapes
from padfuzz.store import onnxfile
from padfuzz_backends.contract import ML_DTYPES

_SETTINGS = 8  # cells: an input so small is a speed or a scale, and not data
_CELLS = 2**28  # of one made-up input
_NUDGE = 0.01  # as a share: about what quantising to 8 bits changes
_SMALL = 0.01  # the scale of the inputs that `small` gives
_PIXELS = ("int8", "uint8")
_BRIGHTEST = 127  # which both of those hold
_VOCABULARY = 20  # even the smallest has so many tokens
# An integer input with one of these in its name holds no tokens.
_FLAGS = re.compile("mask|type|segment|len|size|shape")
# Attributes that make random numbers all but constant. A spread of 0 is an error.
_NORMAL = {"scale": 1e-20}
_UNIFORM = {"low": 0.5, "high": 0.5000001}


def feeds(model: onnxfile.ModelFile, shapes: Shapes) -> dict[str, Array]:
    """Made-up inputs that most models take. Raises BadInput."""
    from onnx import helper

    rng = np.random.default_rng(0)
    sizes = dict(shapes)
    made = {}
    longest = max((shape[-1] for shape in sizes.values() if len(shape) > 1), default=1)
    for value in (value for value in model.proto.graph.input if value.name in model.inputs):
        if value.name not in sizes:
            raise BadInput(
                f"the input {value.name!r} is not a tensor of known rank; give it with --input"
            )
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type or 1))
        shape = sizes[value.name]
        if dtype.kind == "O" or dtype.name in ML_DTYPES or math.prod(shape) > _CELLS:
            raise BadInput(f"padfuzz cannot make up the input {value.name!r}")
        if dtype.kind == "f" and math.prod(shape) > _SETTINGS:
            # An image is normalised. Sound and embeddings are much smaller.
            cells: Array = rng.standard_normal(shape, np.float32) * (1 if len(shape) > 3 else 0.1)
        elif dtype.itemsize == 1:  # an image, or a mask
            cells = rng.integers(1, _BRIGHTEST + 1, shape)
        elif dtype.kind == "i" and len(shape) == 2 and not _FLAGS.search(value.name.lower()):
            cells = rng.integers(1, _VOCABULARY, shape)
        else:
            cells = np.full(shape, longest if "len" in value.name.lower() else 1)
        made[value.name] = cells.astype(dtype)
    return made


def can_be_nudged(given: Mapping[str, Array]) -> bool:
    return any(x.dtype.kind == "f" or x.dtype.name in _PIXELS for x in given.values())


def nudged(given: Mapping[str, Array], seed: int = 1, sign: int = 1) -> dict[str, Array]:
    """Return the inputs with each float or pixel moved by about as much as quantising would."""
    rng = np.random.default_rng(seed)
    moved = dict(given)
    for name, x in given.items():
        if x.dtype.kind == "f":
            factors = 1 + sign * rng.uniform(-_NUDGE, _NUDGE, x.shape)
            moved[name] = np.asarray(x * factors, x.dtype)
        elif x.dtype.name in _PIXELS:
            steps = sign * rng.integers(-1, 2, x.shape)
            moved[name] = np.asarray(np.clip(x + steps, 1, _BRIGHTEST), x.dtype)
    return moved


def small(given: Mapping[str, Array]) -> dict[str, Array]:
    """Return the inputs with small positive floats, on which fewer models give NaN or infinity."""
    made = dict(given)
    for name, x in given.items():
        if x.dtype.kind == "f" and x.size > _SETTINGS:
            made[name] = (abs(x) + 1) * x.dtype.type(_SMALL)
    return made


def runnable(model: onnxfile.ModelFile, static: Shapes | None = None) -> Any:
    """A copy whose random numbers are constants, so that two runs can agree. Raises BadInput."""
    from onnx import helper

    proto = model.with_weights()
    proto.graph.name = "pad"  # by which the compilers' scripts call it
    for node in (n for holder in (proto.graph, *proto.functions) for n in onnxfile.nodes(holder)):
        if str(node.op_type).startswith(("RandomNormal", "RandomUniform")):
            fixed = _NORMAL if "Normal" in node.op_type else _UNIFORM
            kept = [one for one in node.attribute if one.name not in fixed]
            node.ClearField("attribute")
            node.attribute.extend([*kept, *map(helper.make_attribute, fixed, fixed.values())])
    for value in proto.graph.input:
        if (sizes := dict(static or ()).get(value.name)) is not None:
            kind = helper.make_tensor_type_proto(value.type.tensor_type.elem_type, sizes)
            value.type.CopyFrom(kind)
    if static:  # what it says of the other tensors has the open sizes in it
        proto.graph.ClearField("value_info")
    return proto


def showing(model: onnxfile.ModelFile, shapes_of: Sequence[str], whole: Sequence[str]) -> bytes:
    """The model with other outputs: the shapes of some tensors, and then some tensors whole."""
    from onnx import helper

    proto = runnable(model)
    graph = proto.graph
    names = [f"padfuzz shape {at}" for at in range(len(shapes_of))]
    graph.node.extend(helper.make_node("Shape", [x], [y]) for x, y in zip(shapes_of, names))
    graph.ClearField("output")
    graph.output.extend(map(helper.make_empty_tensor_value_info, [*names, *whole]))
    return bytes(proto.SerializeToString())


def watching(model: onnxfile.ModelFile, floats: Sequence[str]) -> tuple[bytes, list[str]]:
    """The model with an output for each of some tensors, which is NaN unless that one is finite.

    They are `floats` and the stored floats, and the second result lists their names.
    """
    from onnx import TensorProto, helper

    proto = runnable(model)
    graph = proto.graph
    codes = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
    names = [*floats, *(one.name for one in graph.initializer if one.data_type in codes)]
    graph.ClearField("output")
    for at, name in enumerate(names):
        zeros = f"padfuzz zeros {at}"
        total = f"padfuzz total {at}"
        graph.node.append(helper.make_node("Sub", [name, name], [zeros]))
        graph.node.append(helper.make_node("ReduceSum", [zeros], [total], keepdims=0))
        graph.output.append(helper.make_empty_tensor_value_info(total))
    return bytes(proto.SerializeToString()), names


def with_noise(model: onnxfile.ModelFile, floats: Mapping[str, int], seed: int, sign: int) -> bytes:
    """The model with each of `floats` moved by up to a hundredth of its largest value.

    `floats` has ONNX's code for each tensor's dtype, by its name.
    """
    from onnx import TensorProto, helper

    proto = runnable(model)
    rng = np.random.default_rng(seed)
    nodes = []
    for node in proto.graph.node:
        nodes.append(node)
        for at, name in enumerate(node.output):
            if name not in floats:
                continue
            x, wide, sizes, largest, unit, noise, moved = (
                f"padfuzz {part} {name}"
                for part in ("x", "wide", "sizes", "largest", "unit", "noise", "moved")
            )
            node.output[at] = x
            own_seed = float(rng.integers(2**24))
            nodes += [
                helper.make_node("Cast", [x], [wide], to=TensorProto.FLOAT),
                helper.make_node("Abs", [wide], [sizes]),
                helper.make_node("ReduceMax", [sizes], [largest], keepdims=0),
                helper.make_node(
                    "RandomUniformLike", [wide], [unit], low=-_NUDGE, high=_NUDGE, seed=own_seed
                ),
                helper.make_node("Mul", [unit, largest], [noise]),
                helper.make_node("Add" if sign > 0 else "Sub", [wide, noise], [moved]),
                helper.make_node("Cast", [moved], [name], to=floats[name]),
            ]
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    return bytes(proto.SerializeToString())
