"""Nodes, constants and inputs as a serialised ONNX model, and as text for a reader."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Sequence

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


@functools.lru_cache(maxsize=1024)
def serialise(
    opset: int,
    nodes: tuple[Node, ...],
    inputs: tuple[Value, ...],
    constants: tuple[Value, ...],
    outputs: tuple[Value, ...],
) -> tuple[bytes, str]:
    from onnx import TensorProto, helper

    def tensor(value: Value) -> Any:
        # From bytes, since onnx takes arrays of bfloat16 and float8 only from 1.19 on.
        kind = element_type(value.dtype)
        return TensorProto(name=value.name, data_type=kind, dims=value.shape, raw_data=value.data)

    def node(op: str, sources: Any, results: Any, attributes: Any) -> Any:
        given = {name: tensor(v) if isinstance(v, Value) else v for name, v in attributes}
        return helper.make_node(op, sources, results, **given)

    ends = [
        [helper.make_tensor_value_info(v.name, element_type(v.dtype), v.shape) for v in values]
        for values in (inputs, outputs)
    ]
    graph = helper.make_graph([node(*n) for n in nodes], "pad", *ends, list(map(tensor, constants)))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version = 4 + sum(opset >= first for first in _NEW_IR_VERSION)
    lines = [
        f"opset {opset}; input {', '.join(map(_declared, inputs))}",
        *(f"{_declared(value)} = {_shown(value)}" for value in constants),
        *map(_node_text, nodes),
    ]
    return model.SerializeToString(), "\n".join(lines)


def newest_opset() -> int:
    """That the installed onnx can check and infer."""
    import onnx

    return int(onnx.defs.onnx_opset_version())


def side_by_side(models: Sequence[bytes]) -> bytes:
    """One model that holds several of one opset, with their inputs and outputs in order."""
    import onnx
    import onnx.compose

    whole, *others = (
        onnx.compose.add_prefix(onnx.load_from_string(model), f"case{at}_", inplace=True)
        for at, model in enumerate(models)
    )
    for other in others:
        whole.graph.MergeFrom(other.graph)
    return bytes(whole.SerializeToString())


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
