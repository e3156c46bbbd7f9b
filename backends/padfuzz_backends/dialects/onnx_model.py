"""Nodes, constants and inputs as a serialised ONNX model, and as text for a reader."""

from __future__ import annotations

import functools
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from ..adapter import Unsupported
from ..source import dtype_of

# Each opset that changed an operator of ours. The default comes first: it has every mode, and
# optimisers take years to learn a later one.
OPSETS = (19, 21, 18, 13, 11, 10, 22, 23, 24, 25)
# The opsets that came with IR versions 5, 6 and so on. Before 4, a constant had to be an input too.
# onnx's own table is missing from the releases that go with an old runtime.
_NEW_IR_VERSION = (10, 11, 12, 15, 19, 21, 23, 24, 25, 28)
_SHOWN = 24  # values of a constant


class Value(NamedTuple):
    name: str
    dtype: str
    shape: tuple[Any, ...]  # None for an open size
    data: bytes = b""

    def array(self) -> Any:
        return np.frombuffer(self.data, dtype_of(self.dtype)).reshape(self.shape)


class Node(NamedTuple):
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...]


class Graph(NamedTuple):
    opset: int
    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    constants: tuple[Value, ...]
    outputs: tuple[Value, ...]
    feeds: Mapping[str, Any] = {}  # the inputs other than the first

    @property
    def model(self) -> bytes:
        return _kept(self.opset, self.nodes, self.inputs, self.constants, self.outputs)

    @property
    def text(self) -> str:
        """For a reader."""
        lines = [
            f"opset {self.opset}; input {', '.join(map(_declared, self.inputs))}",
            *(f"{_declared(value)} = {_shown(value)}" for value in self.constants),
            *map(_node_text, self.nodes),
        ]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.text

    @property
    def feed_source(self) -> str:
        """The feed dictionary, as a script template over `feeds`."""
        return "dict(x=x" + "".join([f", {name}={{{name}}}" for name in self.feeds]) + ")"


def side_by_side(graphs: Sequence[Graph]) -> bytes:
    """One model of several graphs that share their opset and no name. Their order is kept."""
    return _serialise(
        graphs[0].opset,
        [node for graph in graphs for node in graph.nodes],
        [value for graph in graphs for value in graph.inputs],
        [value for graph in graphs for value in graph.constants],
        [value for graph in graphs for value in graph.outputs],
    )


def _serialise(
    opset: int,
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    constants: Sequence[Value],
    outputs: Sequence[Value],
) -> bytes:
    """Field by field, since onnx's helpers take longer than a runtime does to load the model."""
    import onnx

    model = onnx.ModelProto(ir_version=4 + sum([opset >= first for first in _NEW_IR_VERSION]))
    model.opset_import.add(domain="", version=opset)
    graph = model.graph
    graph.name = "pad"
    for op, sources, results, attributes in nodes:
        given = [_attribute(*pair) for pair in sorted(attributes)]
        graph.node.add(op_type=op, input=sources, output=results, attribute=given)
    for ends, values in ((graph.input, inputs), (graph.output, outputs)):
        for value in values:
            ends.add(name=value.name, type=_type(value.dtype, value.shape))
    for value in constants:
        graph.initializer.add(**_tensor(value))
    return bytes(model.SerializeToString())


_kept = functools.lru_cache(maxsize=1024)(_serialise)


def _tensor(value: Value) -> dict[str, Any]:
    """From bytes, since onnx takes arrays of bfloat16 and float8 only from 1.19 on."""
    kind = element_type(value.dtype)
    return {"name": value.name, "data_type": kind, "dims": value.shape, "raw_data": value.data}


@functools.lru_cache(maxsize=4096, typed=True)
def _attribute(name: str, value: Any) -> Any:
    from onnx import TensorProto, helper

    given = TensorProto(**_tensor(value)) if isinstance(value, Value) else value
    return helper.make_attribute(name, given)


@functools.lru_cache(maxsize=4096)
def _type(dtype: str, shape: tuple[Any, ...]) -> Any:
    from onnx import helper

    return helper.make_tensor_value_info("", element_type(dtype), shape).type


def newest_opset() -> int:
    """That the installed onnx can check and infer."""
    import onnx

    return int(onnx.defs.onnx_opset_version())


def _declared(value: Value) -> str:
    sizes = ", ".join("?" if n is None else str(n) for n in value.shape)
    return f"{value.name}: {value.dtype}[{sizes}]"


def _shown(value: Any) -> str:
    if not isinstance(value, Value):
        return repr(list(value) if isinstance(value, tuple) else value)
    cells = value.array()
    if cells.size <= _SHOWN:
        return str(cells.tolist())
    return f"{cells.ravel()[:_SHOWN].tolist()}..."


def _node_text(node: Node) -> str:
    operands = [name or "''" for name in node.inputs]
    operands += [f"{name}={_shown(value)}" for name, value in node.attributes]
    return f"{', '.join(node.outputs)} = {node.op}({', '.join(operands)})"


def _type_name(dtype: str) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype, dtype.replace("_", ""))


@functools.lru_cache(maxsize=None)
def element_type(dtype: str) -> int:
    import onnx

    return int(getattr(onnx.TensorProto, _type_name(dtype).upper()))


@functools.lru_cache(maxsize=None)
def _schemas() -> list[Any]:
    """Newest first. `get_schema` has no one way, in all releases, to say that there is none."""
    import onnx

    own = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    return sorted(own, key=lambda schema: -schema.since_version)


@functools.lru_cache(maxsize=None)
def _schema(op: str, opset: int) -> Any:
    return next((s for s in _schemas() if s.name == op and s.since_version <= opset), None)


@functools.lru_cache(maxsize=4096)
def require(op: str, opset: int, dtype: str, attributes: tuple[str, ...]) -> None:
    """Raise Unsupported unless the specification has this node at this opset."""
    if (schema := _schema(op, opset)) is None:
        raise Unsupported(f"there is no {op} at opset {opset}")
    missing = [name for name in attributes if name not in schema.attributes]
    # The first constraint is the input's. Some builds of onnx cannot give the input's own `types`.
    if f"tensor({_type_name(dtype)})" not in schema.type_constraints[0].allowed_type_strs:
        missing.append(dtype)
    if missing:
        raise Unsupported(f"{op} has no {missing[0]} at opset {opset}")
