"""A serialised ONNX model as source that builds it, which a maintainer can read and edit."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..source import literal

IMPORTS = "from onnx import TensorProto, helper, numpy_helper"
BYTES = "onnx_model.SerializeToString()"
_SPELT_OUT = 24  # cells


def source(serialised: bytes) -> str:
    """It leaves the model in `onnx_model`."""
    import onnx

    model = onnx.load_from_string(serialised)
    graph = model.graph
    lists = (
        ("nodes", map(_node, graph.node)),
        ("inputs", map(_value, graph.input)),
        ("outputs", map(_value, graph.output)),
        ("initializer", map(_tensor, graph.initializer)),
        ("value_info", map(_value, graph.value_info)),
    )
    lines = [f"onnx_graph = helper.make_graph(\n    name={graph.name!a},"]
    for name, items in ((name, list(items)) for name, items in lists):
        if items[1:]:
            lines += [f"    {name}=[", *(f"        {item}," for item in items), "    ],"]
        elif items:
            lines.append(f"    {name}=[{items[0]}],")
    opsets = (f"helper.make_opsetid({one.domain!a}, {one.version})" for one in model.opset_import)
    made = f"opset_imports=[{', '.join(opsets)}], ir_version={model.ir_version}"
    return "\n".join([*lines, ")", f"onnx_model = helper.make_model(onnx_graph, {made})"])


def _node(node: Any) -> str:
    given = [ascii(node.op_type), ascii(list(node.input)), ascii(list(node.output))]
    named = {"name": node.name, "domain": node.domain}
    given += [f"{key}={value!a}" for key, value in named.items() if value]
    for attribute in node.attribute:
        value = _attribute(attribute)
        plain = attribute.name.isidentifier() and attribute.name.isascii()
        given.append(f"{attribute.name}={value}" if plain else f"**{{{attribute.name!a}: {value}}}")
    return f"helper.make_node({', '.join(given)})"


def _attribute(attribute: Any) -> str:
    from onnx import TensorProto, helper

    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return _tensor(value)
    return literal(value.decode() if isinstance(value, bytes) else value)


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

    # Old releases of onnx take no arrays of bfloat16 and float8.
    kind = _type(tensor.data_type)
    if ("BFLOAT16" in kind or "FLOAT8" in kind) and tensor.raw_data:
        bits = _array(np.frombuffer(tensor.raw_data, "uint8" if "FLOAT8" in kind else "uint16"))
        form = f"{tensor.name!a}, {kind}, {list(tensor.dims)}"
        return f"helper.make_tensor({form}, {bits}.tobytes(), raw=True)"
    return f"numpy_helper.from_array({_array(numpy_helper.to_array(tensor))}, {tensor.name!a})"


def _array(array: Any) -> str:
    """Weights repeat, so one period of them will do."""
    flat = array.ravel()
    for period in range(1, min(flat.size // 2, 512) + 1) if flat.size > _SPELT_OUT else ():
        if flat[period:].tobytes() == flat[:-period].tobytes():
            return f"np.resize({literal(flat[:period])}, {array.shape})"
    return literal(array)
