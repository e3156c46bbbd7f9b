"""A serialised ONNX model as source that builds it, which a maintainer can read and edit."""

from __future__ import annotations

import keyword
import re
from typing import Any

import numpy as np

from ..source import literal

IMPORTS = "from onnx import TensorProto, helper, numpy_helper"
BYTES = "onnx_model.SerializeToString()"
_WRITTEN_OUT = 24  # values; a larger array is written as one period, if it repeats
_LONGEST_PERIOD = 512  # of padfuzz's own data and weights, with room to spare
# NumPy lacks these types, and old releases of onnx take no arrays of them.
_NARROW = re.compile(r"BFLOAT16|FLOAT[48]|INT[24]$")


def source(serialised: bytes) -> str:
    """Return source that builds the model and leaves it in `onnx_model`."""
    import onnx

    model = onnx.load_from_string(serialised)
    graph = model.graph
    lists = {
        "nodes": [_node(node) for node in graph.node],
        "inputs": [_value(info) for info in graph.input],
        "outputs": [_value(info) for info in graph.output],
        "initializer": [_tensor(tensor) for tensor in graph.initializer],
        "value_info": [_value(info) for info in graph.value_info],
    }
    lines = [f"onnx_graph = helper.make_graph(\n    name={graph.name!a},"]
    for name, items in lists.items():
        if len(items) > 1:
            lines += [f"    {name}=[", *(f"        {item}," for item in items), "    ],"]
        elif items:
            lines.append(f"    {name}=[{items[0]}],")
    opsets = (f"helper.make_opsetid({one.domain!a}, {one.version})" for one in model.opset_import)
    made = f"opset_imports=[{', '.join(opsets)}], ir_version={model.ir_version}"
    return "\n".join([*lines, ")", f"onnx_model = helper.make_model(onnx_graph, {made})"])


def array_source(array: Any) -> str:
    """Return source for an array of any of ONNX's numeric types."""
    from onnx import numpy_helper

    if array.dtype.isbuiltin == 1:
        return _array(array)
    return f"numpy_helper.to_array({_tensor(numpy_helper.from_array(array))})"


def _node(node: Any) -> str:
    given = [ascii(node.op_type), ascii(list(node.input)), ascii(list(node.output))]
    named = {"name": node.name, "domain": node.domain}
    given += [f"{key}={value!a}" for key, value in named.items() if value]
    for attribute in node.attribute:
        value = _attribute(attribute)
        name = attribute.name  # it may come from a user's model, and be any text
        if value == "[]":  # make_node cannot tell the type of an empty list
            continue
        if name.isidentifier() and name.isascii() and not keyword.iskeyword(name):
            given.append(f"{name}={value}")
        else:
            given.append(f"**{{{name!a}: {value}}}")
    return f"helper.make_node({', '.join(given)})"


def _attribute(attribute: Any) -> str:
    from onnx import TensorProto, helper

    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return _tensor(value)
    return literal(value.decode(errors="replace") if isinstance(value, bytes) else value)


def _type(code: int) -> str:
    from onnx import TensorProto

    return f"TensorProto.{TensorProto.DataType.Name(code)}"


def _value(info: Any) -> str:
    tensor = info.type.tensor_type
    sizes = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim
    ]
    shape = sizes if tensor.HasField("shape") else None
    return f"helper.make_tensor_value_info({info.name!a}, {_type(tensor.elem_type)}, {shape!a})"


def _tensor(tensor: Any) -> str:
    from onnx import numpy_helper

    kind = _type(tensor.data_type)
    if _NARROW.search(kind) and tensor.HasField("raw_data"):
        bits = _array(np.frombuffer(tensor.raw_data, "uint16" if "BFLOAT16" in kind else "uint8"))
        form = f"{tensor.name!a}, {kind}, {list(tensor.dims)}"
        return f"helper.make_tensor({form}, {bits}.tobytes(), raw=True)"
    return f"numpy_helper.from_array({_array(numpy_helper.to_array(tensor))}, {tensor.name!a})"


def _array(array: Any) -> str:
    flat = array.ravel()
    if flat.size <= _WRITTEN_OUT:
        return literal(array)
    data = flat.tobytes()
    for period in range(1, min(flat.size // 2, _LONGEST_PERIOD) + 1):
        if data.startswith(memoryview(data)[period * flat.itemsize :]):
            return f"np.resize({literal(flat[:period])}, {array.shape})"
    return literal(array)
