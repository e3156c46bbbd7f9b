"""A serialised ONNX model as source that builds it, which a maintainer can read and edit.

The model is written in the syntax of `onnx.parser`, one node to a line. That syntax has grown from
release to release and cannot hold every name, so the source is run before it is used. Unless it
builds the very same model, the model is written in protobuf's text format instead.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..source import literal

IMPORTS = "import onnx"
NAME = "onnx_model"
BYTES = f"{NAME}.SerializeToString()"
_WRITTEN_OUT = 24  # values; a larger array is written as one period, if it repeats
_LONGEST_PERIOD = 512  # of padfuzz's own data and weights, with room to spare
_CONSTANTS_IN_A_LINE = 3
# NumPy lacks these types, and old releases of onnx take no arrays of them.
_NARROW = re.compile(r"bfloat16|float[48].*|u?int[24]")
# The parser takes other types only as their bits, or in pairs.
_READABLE = re.compile(r"float|double|bool|u?int(8|16|32|64)")
# A user's model may hold any text, and none of it may end the string that it is written in.
_UNSAFE = re.compile(r"[^\n -~]|['\\]")
_TO_RAW_DATA = (
    "for c in {tensors}: c.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(c), "
    "c.name))  # as raw_data, like an exporter"
)


class _Constant(NamedTuple):
    tensor: Any
    place: str  # source that finds it in the model


def source(serialised: bytes, may_parse: bool = True) -> str:
    """Return source that builds the model and leaves it in `onnx_model`.

    Pass False for `may_parse` if another release of onnx is to run it, since it cannot be tried.
    """
    import onnx

    model = onnx.load_from_string(serialised)
    text = _parser_text(model)
    if may_parse and not _UNSAFE.search(text):
        parsed = _by_parser(model, text)
        scope: dict[str, Any] = {"np": np, "onnx": onnx}
        with contextlib.suppress(Exception):  # each release has its own errors
            exec(parsed, scope)
            if scope[NAME].SerializeToString() == serialised:
                return parsed
    return _by_protobuf(model)


def array_source(array: Any) -> str:
    """Return source for an array of any of ONNX's numeric types."""
    from onnx import numpy_helper

    if array.dtype.isbuiltin == 1:
        return _array(array)
    tensor = numpy_helper.from_array(array)
    kind = f"onnx.TensorProto.{_type_name(tensor.data_type).upper()}"
    fields = f"data_type={kind}, dims={list(tensor.dims)}, raw_data={_raw_data(tensor)}"
    return f"onnx.numpy_helper.to_array(onnx.TensorProto({fields}))"


def _by_parser(model: Any, text: str) -> str:
    constants = list(_constants(model.graph))
    lines = [f"{NAME} = onnx.parser.parse_model('''{text}''')"]
    lines += [_assignment(constant) for constant in constants if not _is_listed(constant.tensor)]
    # The parser fills float_data and its like, which a library reads by other code than raw_data.
    listed = [constant.place for constant in constants if _is_listed(constant.tensor)]
    if listed:
        in_nodes = any(".node[" in place for place in listed)
        tensors = f"[{', '.join(listed)}]" if in_nodes else f"{NAME}.graph.initializer"
        lines.append(_TO_RAW_DATA.format(tensors=tensors))
    return "\n".join(lines)


def _by_protobuf(model: Any) -> str:
    """Return source that any release of onnx runs. It empties the model's graph."""
    from google.protobuf import text_format

    constants = [one for one in _constants(model.graph) if one.tensor.HasField("raw_data")]
    assignments = [_assignment(constant) for constant in constants]
    for constant in constants:
        constant.tensor.ClearField("raw_data")
    parts = []
    for field in ("input", "initializer", "node", "value_info", "output"):
        for part in getattr(model.graph, field):
            text = text_format.MessageToString(part, as_one_line=True)
            parts.append("    " + ascii(f"{field} {{ {text} }}"))
        model.graph.ClearField(field)
    rest = text_format.MessageToString(model, as_one_line=True)
    return "\n".join(
        [
            "from google.protobuf import text_format",
            f"{NAME} = text_format.Parse({rest!a}, onnx.ModelProto())",
            "text_format.Merge(",
            "\n".join(parts) + f", {NAME}.graph)",
            *assignments,
        ]
    )


def _constants(graph: Any) -> Iterator[_Constant]:
    for at, tensor in enumerate(graph.initializer):
        yield _Constant(tensor, f"{NAME}.graph.initializer[{at}]")
    for at, node in enumerate(graph.node):
        for number, attribute in enumerate(node.attribute):
            if attribute.HasField("t"):
                yield _Constant(attribute.t, f"{NAME}.graph.node[{at}].attribute[{number}].t")


def _parser_text(model: Any) -> str:
    graph = model.graph
    opsets = ", ".join(f'"{one.domain}": {one.version}' for one in model.opset_import)
    inputs = ", ".join(map(_declaration, graph.input))
    outputs = ", ".join(map(_declaration, graph.output))
    lines = [
        f"<ir_version: {model.ir_version}, opset_import: [{opsets}]>",
        f"{graph.name} ({inputs}) => ({outputs})",
    ]
    declared = list(_initializer_lines(graph))
    if graph.value_info:
        declared.append(", ".join(map(_declaration, graph.value_info)))
    if declared:
        lines.append("<" + ",\n ".join(declared) + ">")
    nodes = [f"    {_node(node)}" for node in graph.node]
    return "\n".join(["\n".join(lines) + " {", *nodes, "}"])


def _initializer_lines(graph: Any) -> Iterator[str]:
    """The constants of one node share a line, so that a change to it leaves the other lines."""
    reader = {name: at for at, node in enumerate(graph.node) for name in node.input}
    for _, tensors in itertools.groupby(graph.initializer, lambda one: reader.get(one.name)):
        texts = [f"{_tensor_type(one)} {one.name} = {_values(one)}" for one in tensors]
        for start in range(0, len(texts), _CONSTANTS_IN_A_LINE):
            yield ", ".join(texts[start : start + _CONSTANTS_IN_A_LINE])


def _node(node: Any) -> str:
    label = f"[{node.name}] " if node.name else ""
    op = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    if node.attribute:
        op += f" <{', '.join(map(_attribute, node.attribute))}>"
    return f"{label}{', '.join(node.output)} = {op} ({', '.join(node.input)})"


def _attribute(attribute: Any) -> str:
    from onnx import helper

    value = helper.get_attribute_value(attribute)
    if attribute.HasField("t"):
        parts = (_tensor_type(value), value.name, _values(value))
        return f"{attribute.name} = {' '.join(filter(None, parts))}"
    if not isinstance(value, list):
        return f"{attribute.name} = {_scalar(value)}"
    if not value:  # the parser cannot tell its type
        return f"{attribute.name}: {attribute.AttributeType.Name(attribute.type).lower()} = []"
    return f"{attribute.name} = [{', '.join(map(_scalar, value))}]"


def _scalar(value: Any) -> str:
    if isinstance(value, bytes):
        return f'"{value.decode(errors="replace")}"'
    return str(np.float32(value) if isinstance(value, float) else value)


def _type_name(code: int) -> str:
    from onnx import TensorProto

    return str(TensorProto.DataType.Name(code)).lower()


def _declaration(info: Any) -> str:
    tensor = info.type.tensor_type
    kind = _type_name(tensor.elem_type)
    if not tensor.HasField("shape"):
        return f"{kind}[] {info.name}"
    sizes = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or "?" for d in tensor.shape.dim
    ]
    return f"{kind}{_sizes(sizes)} {info.name}"


def _tensor_type(tensor: Any) -> str:
    return _type_name(tensor.data_type) + _sizes(tensor.dims)


def _sizes(sizes: Any) -> str:
    return f"[{', '.join(map(str, sizes))}]" if sizes else ""


def _is_listed(tensor: Any) -> bool:
    """Whether its values are in the text. Those of the others are assigned after it."""
    readable = _READABLE.fullmatch(_type_name(tensor.data_type))
    return bool(readable and np.prod(tensor.dims) <= _WRITTEN_OUT)


def _values(tensor: Any) -> str:
    from onnx import numpy_helper

    if not _is_listed(tensor):
        return "{}"
    values = numpy_helper.to_array(tensor).ravel()
    if values.dtype == bool:
        values = values.astype(int)
    return f"{{{', '.join(map(str, values))}}}"


def _assignment(constant: _Constant) -> str:
    name = constant.tensor.name
    remark = f"  # {name}" if re.fullmatch(r"\w+", name, re.ASCII) else ""
    return f"{constant.place}.raw_data = {_raw_data(constant.tensor)}{remark}"


def _raw_data(tensor: Any) -> str:
    from onnx import numpy_helper

    kind = _type_name(tensor.data_type)
    if _NARROW.fullmatch(kind):
        array = np.frombuffer(tensor.raw_data, "uint16" if kind == "bfloat16" else "uint8")
    else:
        array = numpy_helper.to_array(tensor)
    return f"{_array(array)}.tobytes()"


def _array(array: Any) -> str:
    flat = array.ravel()
    if flat.size <= _WRITTEN_OUT:
        return literal(array)
    data = flat.tobytes()
    for period in range(1, min(flat.size // 2, _LONGEST_PERIOD) + 1):
        if data.startswith(memoryview(data)[period * flat.itemsize :]):
            return f"np.resize({literal(flat[:period])}, {array.shape})"
    return literal(array)
