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
_CELLS = 2**28
_FLAGS = re.compile(
    "mask|type|segment|len|size|shape"
)  # in the name of an input that has no tokens
_NORMAL, _UNIFORM = {"scale": 1e-20}, {"low": 0.5, "high": 0.5000001}  # a spread of 0 is an error


def feeds(model: onnxfile.Model, shapes: Shapes) -> dict[str, Array]:
    """Made-up inputs that most models take. Raises BadInput."""
    from onnx import helper

    rng, sizes, made = np.random.default_rng(0), dict(shapes), {}
    longest = max((shape[-1] for shape in sizes.values() if shape[1:]), default=1)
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
            cells = rng.integers(1, 128, shape)
        elif dtype.kind == "i" and len(shape) == 2 and not _FLAGS.search(value.name.lower()):
            cells = rng.integers(1, 20, shape)  # tokens, of even the smallest vocabulary
        else:
            cells = np.full(shape, longest if "len" in value.name.lower() else 1)
        made[value.name] = cells.astype(dtype)
    return made


def nudged(given: Mapping[str, Array]) -> dict[str, Array] | None:
    """With each float moved by about as much as quantising would. None if there is none."""
    rng = np.random.default_rng(1)
    moved = {
        name: np.asarray(x * rng.uniform(0.99, 1.01, x.shape), x.dtype)
        for name, x in given.items()
        if x.dtype.kind == "f"
    }
    return {**given, **moved} if moved else None


def runnable(model: onnxfile.Model, static: Shapes | None = None) -> Any:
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
    for value in proto.graph.input if static else ():
        if (sizes := dict(static or ()).get(value.name)) is not None:
            kind = helper.make_tensor_type_proto(value.type.tensor_type.elem_type, sizes)
            value.type.CopyFrom(kind)
    if static:  # what it says of the other tensors has the open sizes in it
        proto.graph.ClearField("value_info")
    return proto


def showing(model: onnxfile.Model, shapes_of: Sequence[str], whole: Sequence[str]) -> bytes:
    """The model with other outputs: the shapes of some tensors, and then some tensors whole."""
    from onnx import helper

    proto = runnable(model)
    graph, names = proto.graph, [f"padfuzz shape {at}" for at in range(len(shapes_of))]
    graph.node.extend(helper.make_node("Shape", [x], [y]) for x, y in zip(shapes_of, names))
    graph.ClearField("output")
    graph.output.extend(map(helper.make_empty_tensor_value_info, [*names, *whole]))
    return bytes(proto.SerializeToString())
