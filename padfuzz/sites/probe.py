"""A probe: some of a model's own nodes as a small model, with padfuzz's data and its results."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.ops.base import Shape
from padfuzz.model.ops.interpretations import Interpretations
from padfuzz.model.values import Array


class Cycle(NamedTuple):
    """An array as values that repeat in row-major order, which is light to keep and to print."""

    dtype: np.dtype[Any]
    shape: Shape
    data: bytes

    @classmethod
    def of(cls, values: Any, dtype: Any, shape: Iterable[int] | None = None) -> "Cycle":
        array = np.asarray(values).astype(dtype)
        return cls(array.dtype, array.shape if shape is None else tuple(shape), array.tobytes())

    @property
    def values(self) -> Array:
        return np.frombuffer(self.data, self.dtype)

    def array(self) -> Array:
        size, values = math.prod(self.shape), self.values
        return np.tile(values, size // max(len(values), 1) + 1)[:size].reshape(self.shape)


class Node(NamedTuple):
    op: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...] = ()  # a list is a tuple, and a tensor a Cycle


class Input(NamedTuple):
    name: str
    data: Cycle
    sizes: tuple[int | str, ...]  # as declared


class ProbeOutput(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    rank: int


class ExpectedTensor(NamedTuple):
    """What a tensor holds under one sound reading."""

    cells: Array
    slack: float = 0  # how far a cell may be off
    free: Array | None = None  # the cells that may hold anything
    interpretations: Interpretations = ()
    indices: Array | None = None  # a max-pool's second output; -1 where it is open

    def wrong(self, actual: Array) -> Array:
        right = (actual == self.cells) | ((actual != actual) & (self.cells != self.cells))
        if self.slack:
            with np.errstate(invalid="ignore"):
                right |= abs(actual.astype(float) - self.cells.astype(float)) <= self.slack
        return np.asarray(~right if self.free is None else ~(right | self.free))


NodeSemantics = Callable[[ExpectedTensor], Iterable[ExpectedTensor]]


class Step(NamedTuple):
    """What one node of the chain does, with the names of its outputs."""

    meaning: NodeSemantics
    result: str
    indices: str = ""


@dataclass(frozen=True)
class Probe:
    """Equal probes run once. The first input is the one that is padded."""

    ir_version: int
    opsets: tuple[tuple[str, int], ...]
    nodes: tuple[Node, ...]
    constants: tuple[tuple[str, Cycle], ...]
    inputs: tuple[Input, ...]
    outputs: tuple[ProbeOutput, ...]
    ops: tuple[str, ...] = field(compare=False)  # of the chain, without its operands' nodes
    steps: tuple[Step, ...] = field(compare=False)  # none if padfuzz has no oracle for it

    def feeds(self) -> dict[str, Array]:
        return {one.name: one.data.array() for one in self.inputs}

    def model(self, static: bool = False) -> bytes:
        from onnx import helper, numpy_helper

        def declared(name: str, dtype: Any, sizes: Any) -> Any:
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(dtype), sizes
            )

        graph = helper.make_graph(
            [_written(node, at) for at, node in enumerate(self.nodes)],
            "pad",  # the name by which the compilers' scripts call it
            [declared(n, x.dtype, x.shape if static else sizes) for n, x, sizes in self.inputs],
            [declared(name, dtype, [None] * rank) for name, dtype, rank in self.outputs],
            [numpy_helper.from_array(cycle.array(), name) for name, cycle in self.constants],
        )
        opsets = [helper.make_opsetid(*opset) for opset in self.opsets]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self.ir_version)
        return bytes(model.SerializeToString())

    def readings(self) -> Iterator[list[ExpectedTensor]]:
        """Each sound result, as a value for each output. The usual one is first."""
        if self.steps:
            for found in _through(self.steps, ExpectedTensor(self.inputs[0].data.array())):
                yield [found[output.name] for output in self.outputs]

    @property
    def digest(self) -> str:
        """Of its nodes and dtypes, and so the same at every size."""
        dtypes = [one.data.dtype.name for one in self.inputs]
        return hashlib.sha256(repr((self.opsets, self.nodes, dtypes)).encode()).hexdigest()[:10]


def _through(steps: tuple[Step, ...], x: ExpectedTensor) -> Iterator[dict[str, ExpectedTensor]]:
    step = steps[0]
    for y in step.meaning(x):
        found = {step.result: y}
        if y.indices is not None:
            found[step.indices] = ExpectedTensor(y.indices, 0, y.indices < 0, y.interpretations)
        for rest in _through(steps[1:], y._replace(indices=None)) if steps[1:] else [{}]:
            yield {**found, **rest}


def _written(node: Node, at: int) -> Any:
    from onnx import AttributeProto, helper, numpy_helper

    proto = helper.make_node(node.op, node.inputs, node.outputs, f"n{at}", domain=node.domain)
    for name, value in node.attributes:
        given = numpy_helper.from_array(value.array()) if isinstance(value, Cycle) else value
        kind = AttributeProto.INTS if value == () else None
        proto.attribute.append(helper.make_attribute(name, given, attr_type=kind))
    return proto
