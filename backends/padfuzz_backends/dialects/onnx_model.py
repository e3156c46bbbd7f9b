"""An ONNX graph as plain values, its serialised model, and its text for a reader.

The graph of a case is built in onnx_.py. That of a probe is copied from a user's model.
"""

from __future__ import annotations

import bisect
import functools
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import numpy as np

from ..adapter import Unsupported
from ..source import dtype_of

# Each opset that changed an operator of ours. The default comes first: it has every mode, and
# optimisers take years to learn a later one.
OPSETS = (19, 21, 18, 13, 11, 10, 22, 23, 24, 25)
# The opsets that came with IR versions 5, 6 and so on. Before 4, a constant had to be an input too.
# onnx's own table is missing from the releases that go with an old runtime.
_NEW_IR_VERSION = (10, 11, 12, 15, 19, 21, 23, 24, 25, 28)
_OLDEST_IR_VERSION = 4
_SHOWN = 24  # values of a constant, so that its line stays short


class Value(NamedTuple):
    """An input, an output or, with its `data`, a constant."""

    name: str
    dtype: str  # NumPy's name, or ONNX's in lower case
    shape: tuple[Any, ...]  # an open size is None or a name
    data: bytes = b""

    def array(self) -> Any:
        return np.frombuffer(self.data, dtype_of(self.dtype)).reshape(self.shape)


class Node(NamedTuple):
    """`.site` records store a digest of its repr, so its name and its fields must not change."""

    op: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...] = ()  # a list is a tuple


class Origin(NamedTuple):
    """The versions of the model that a graph's nodes were copied from."""

    ir_version: int
    opsets: tuple[tuple[str, int], ...]  # by domain


class Graph(NamedTuple):
    opset: int
    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    constants: tuple[Value, ...]
    outputs: tuple[Value, ...]
    feeds: Mapping[str, Any] = {}  # a case's inputs other than the first
    origin: Origin | None = None  # None if padfuzz wrote the nodes

    @property
    def model(self) -> bytes:
        """The serialised model. Many cases share one, so theirs are cached."""
        if self.origin:
            return _serialise(self)
        return _cached_model(self.opset, self.nodes, self.inputs, self.constants, self.outputs)

    def __str__(self) -> str:
        lines = [f"opset {self.opset}; input {', '.join(map(_declared, self.inputs))}"]
        for value in self.constants:
            lines.append(f"{_declared(value)} = {_shown(value)}")
        for node in self.nodes:
            lines.append(node_text(node, [name or "''" for name in node.inputs], _shown))
        return "\n".join(lines)


def side_by_side(graphs: Sequence[Graph]) -> bytes:
    """Return one model of several graphs that share their opset and no name, in their order."""
    joined = Graph(
        graphs[0].opset,
        tuple([node for graph in graphs for node in graph.nodes]),
        tuple([value for graph in graphs for value in graph.inputs]),
        tuple([value for graph in graphs for value in graph.constants]),
        tuple([value for graph in graphs for value in graph.outputs]),
    )
    return _serialise(joined)


def node_text(node: Node, operands: Sequence[str], show: Callable[[Any], str]) -> str:
    """Return a node as one line. `show` gives the text of an attribute's value."""
    attributes = [f"{name}={show(value)}" for name, value in node.attributes]
    return f"{', '.join(node.outputs)} = {node.op}({', '.join([*operands, *attributes])})"


@functools.lru_cache(maxsize=1024)
def _cached_model(*fields: Any) -> bytes:
    return _serialise(Graph(*fields))


def _serialise(graph: Graph) -> bytes:
    """Set each field directly: onnx's helpers take longer than a runtime does to load the model."""
    import onnx

    versions = graph.origin or Origin(_ir_version(graph.opset), (("", graph.opset),))
    model = onnx.ModelProto(ir_version=versions.ir_version)
    for domain, version in versions.opsets:
        model.opset_import.add(domain=domain, version=version)
    proto = model.graph
    proto.name = "pad"  # by which the compilers' scripts call it
    for at, (op, domain, inputs, outputs, attributes) in enumerate(graph.nodes):
        if graph.origin:  # the attributes keep their order, and an error can name the node
            given = [_attribute(name, value) for name, value in attributes]
            proto.node.add(
                op_type=op,
                input=inputs,
                output=outputs,
                attribute=given,
                name=f"n{at}",
                domain=domain,
            )
        else:
            given = [_cached_attribute(name, value) for name, value in sorted(attributes)]
            # onnx.parser writes even an empty domain, and a repro must build the same bytes.
            proto.node.add(op_type=op, input=inputs, output=outputs, attribute=given, domain=domain)
    for declared, values in ((proto.input, graph.inputs), (proto.output, graph.outputs)):
        for value in values:
            declared.add(name=value.name, type=_type(value.dtype, value.shape))
    for value in graph.constants:
        proto.initializer.add(**_tensor(value))
    return bytes(model.SerializeToString())


def _ir_version(opset: int) -> int:
    return _OLDEST_IR_VERSION + bisect.bisect_right(_NEW_IR_VERSION, opset)


def _tensor(value: Value) -> dict[str, Any]:
    """Return a TensorProto's fields. onnx takes arrays of bfloat16 and float8 only from 1.19 on."""
    return {
        "name": value.name or None,
        "data_type": element_type(value.dtype),
        "dims": value.shape,
        "raw_data": value.data,
    }


def _attribute(name: str, value: Any) -> Any:
    from onnx import AttributeProto, TensorProto, helper

    if isinstance(value, Value):
        return helper.make_attribute(name, TensorProto(**_tensor(value)))
    if value == ():  # onnx cannot tell its type
        return AttributeProto(name=name, type=AttributeProto.INTS)
    return helper.make_attribute(name, value)


_cached_attribute = functools.lru_cache(maxsize=4096, typed=True)(_attribute)


@functools.lru_cache(maxsize=4096)
def _type(dtype: str, shape: tuple[Any, ...]) -> Any:
    from onnx import helper

    return helper.make_tensor_value_info("", element_type(dtype), shape).type


def newest_opset() -> int:
    """Return the newest opset that the installed onnx can check and infer."""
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


def _type_name(dtype: str) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype, dtype.replace("_", ""))


@functools.lru_cache(maxsize=None)
def element_type(dtype: str) -> int:
    import onnx

    return int(getattr(onnx.TensorProto, _type_name(dtype).upper()))


@functools.lru_cache(maxsize=None)
def _schemas() -> list[Any]:
    """Return all schemas, newest first. `get_schema` fails differently in each release."""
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
