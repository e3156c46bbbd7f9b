"""A probe: some of a model's own nodes as a small model, with padfuzz's data and its results.

`.site` records store digests of the reprs of Cycle and Input, so their names and fields must stay.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.ops.base import Shape
from padfuzz.model.ops.interpretations import Interpretations
from padfuzz.model.values import Array
from padfuzz_backends.dialects.onnx_model import Graph, Node, Origin, Value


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
        size = math.prod(self.shape)
        values = self.values
        return np.tile(values, size // max(len(values), 1) + 1)[:size].reshape(self.shape)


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


# Gives a node's output under each sound reading, from its input.
NodeSemantics = Callable[[ExpectedTensor], Iterable[ExpectedTensor]]


class ChainStep(NamedTuple):
    """What one node of the chain does, with the names of its outputs."""

    semantics: NodeSemantics
    result: str
    indices: str = ""


@dataclass(frozen=True)
class Probe:
    """Equal probes run once. The first input is the one that is padded."""

    ir_version: int
    opsets: tuple[tuple[str, int], ...]
    nodes: tuple[Node, ...]  # an attribute that is a tensor is a Cycle
    constants: tuple[tuple[str, Cycle], ...]
    inputs: tuple[Input, ...]
    outputs: tuple[ProbeOutput, ...]
    ops: tuple[str, ...] = field(compare=False)  # of the chain, without its operands' nodes
    steps: tuple[ChainStep, ...] = field(compare=False)  # none if padfuzz has no oracle for it

    @property
    def opset(self) -> int:
        """The version of ONNX's own operators."""
        return dict(self.opsets)[""]

    def feeds(self) -> dict[str, Array]:
        return {one.name: one.data.array() for one in self.inputs}

    def model(self, static: bool = False) -> bytes:
        """Return the serialised model. With `static`, its inputs have no open sizes."""
        inputs = [
            Value(one.name, _onnx_dtype(one.data.dtype), one.data.shape if static else one.sizes)
            for one in self.inputs
        ]
        outputs = [Value(y.name, _onnx_dtype(y.dtype), (None,) * y.rank) for y in self.outputs]
        graph = Graph(
            opset=self.opset,
            nodes=tuple(map(_with_whole_tensors, self.nodes)),
            inputs=tuple(inputs),
            constants=tuple(_constant(name, data) for name, data in self.constants),
            outputs=tuple(outputs),
            origin=Origin(self.ir_version, self.opsets),
        )
        return graph.model

    def readings(self) -> Iterator[list[ExpectedTensor]]:
        """Each sound result, as a value for each output. The usual one is first."""
        if self.steps:
            for found in _through(self.steps, ExpectedTensor(self.inputs[0].data.array())):
                yield [found[output.name] for output in self.outputs]

    @property
    def digest(self) -> str:
        """A digest of its nodes and dtypes, which is the same at every size."""
        dtypes = [one.data.dtype.name for one in self.inputs]
        return hashlib.sha256(repr((self.opsets, self.nodes, dtypes)).encode()).hexdigest()[:10]


def _through(
    steps: tuple[ChainStep, ...], x: ExpectedTensor
) -> Iterator[dict[str, ExpectedTensor]]:
    """Yield the tensors of the steps by name, once for each combination of their readings."""
    if not steps:
        yield {}
        return
    step = steps[0]
    for y in step.semantics(x):
        found = {step.result: y}
        if y.indices is not None:
            found[step.indices] = ExpectedTensor(y.indices, 0, y.indices < 0, y.interpretations)
        for rest in _through(steps[1:], y._replace(indices=None)):
            yield {**found, **rest}


def _with_whole_tensors(node: Node) -> Node:
    attributes = tuple(
        (name, _constant("", value) if isinstance(value, Cycle) else value)
        for name, value in node.attributes
    )
    return node._replace(attributes=attributes)


def _constant(name: str, data: Cycle) -> Value:
    from onnx import numpy_helper

    tensor = numpy_helper.from_array(data.array())  # which packs the types of under 8 bits
    return Value(name, _type_name(tensor.data_type), data.shape, tensor.raw_data)


def _onnx_dtype(dtype: np.dtype[Any]) -> str:
    from onnx import helper

    return _type_name(helper.np_dtype_to_tensor_dtype(dtype))


def _type_name(code: int) -> str:
    from onnx import TensorProto

    return str(TensorProto.DataType.Name(code)).lower()
