"""Copy nodes of a model into a probe, with the nodes that work out their operands."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from padfuzz.model.ops.base import Shape
from padfuzz.sites.probe import Cycle, Input
from padfuzz_backends.dialects.onnx_model import Node
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

_NODES = 200  # that may be copied to work out one operand
_CELLS = 2**20  # of a tensor that is fed only for its shape
OpenAxes = Callable[[TensorInfo], Sequence[int]]


class Copy:
    """Collects the nodes, constants and inputs of a probe.

    Every name is new, so that equal sites give equal probes and no name comes from the model.
    With `resized`, the probe's input has other sizes than the model's tensor.
    """

    def __init__(self, open_axes: OpenAxes, resized: bool) -> None:
        self._open_axes = open_axes
        self._resized = resized
        self.nodes: list[Node] = []
        self.constants: list[tuple[str, Cycle]] = []
        self.inputs: list[Input] = []
        self.opsets: dict[str, int] = {}
        self.names: dict[TensorInfo, str] = {}
        self.notes: list[str] = []
        self._count = 0

    def name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def constant(self, data: Cycle) -> str:
        name = self.name("c")
        self.constants.append((name, data))
        return name

    def feed(self, tensor: TensorInfo | None, data: Cycle) -> str:
        name = self.name("x") if self.inputs else "x"
        opened = self._open_axes(tensor) if tensor else ()
        sizes = tuple(f"{name}_{at}" if at in opened else n for at, n in enumerate(data.shape))
        self.inputs.append(Input(name, data, sizes))
        return name

    def instead(self, tensor: TensorInfo, values: Any, shape: Shape | None = None) -> str:
        """Add a tensor with other values, stored or fed as the model's is. Returns its name."""
        data = Cycle.of(values, tensor.dtype, sizes(tensor) if shape is None else shape)
        return self.constant(data) if tensor.fixed else self.feed(tensor, data)

    def node(self, visit: Visit, inputs: Iterable[str]) -> tuple[str, ...]:
        """Add a copy of a node with other inputs. Returns the names of its outputs."""
        given = tuple(inputs)  # first, since iterating may copy the nodes that make them
        outputs = tuple(self.name("t") for _ in visit.outputs)
        attributes = tuple((name, _frozen(value)) for name, value in visit.attributes.items())
        self.nodes.append(Node(visit.op, visit.domain, given, outputs, attributes))
        self.opsets.setdefault(visit.domain, visit.opset)
        self.names.update(zip(visit.outputs, outputs))
        return outputs

    def own(self, tensor: TensorInfo | None) -> str:
        """Add an operand whose value is known, with the nodes that make it. Returns its name."""
        if tensor is None or tensor in self.names:
            return self.names[tensor] if tensor else ""
        if tensor.maker and not self._can_copy(tensor):
            self.notes.append("an operand that the graph works out is given as a constant")
            return self.constant(Cycle.of(tensor.value, tensor.value.dtype))
        return self._copied(tensor)

    def _copied(self, tensor: TensorInfo | None) -> str:
        if tensor is None or tensor in self.names:
            return self.names[tensor] if tensor else ""
        if tensor.value is None:  # only its shape is read
            self.names[tensor] = self.feed(tensor, Cycle.of(0, tensor.dtype, sizes(tensor)))
        elif tensor.maker:
            self.node(tensor.maker, map(self._copied, tensor.maker.inputs))
        else:
            self.names[tensor] = self.constant(Cycle.of(tensor.value, tensor.value.dtype))
        return self.names[tensor]

    def _can_copy(self, tensor: TensorInfo) -> bool:
        waiting = [tensor]
        seen: set[TensorInfo] = set()
        while waiting and len(seen) < _NODES:
            if (one := waiting.pop()) in seen:
                continue
            seen.add(one)
            if one.value is None:
                small = one in self.names or math.prod(sizes(one)) <= _CELLS
                if self._resized or not (small and one.element):
                    return False
            elif one.maker:
                if not one.maker.inferred and one.maker.op != "Constant":
                    return False  # a branch, which has a graph of its own
                waiting += filter(None, one.maker.inputs)
        return not waiting


def sizes(tensor: TensorInfo) -> Shape:
    if tensor.shape is None or not tensor.sized:
        raise ValueError(f"the shape of an operand is not known, as {tensor.why}")
    return tuple(n or 0 for n in tensor.shape)


def _frozen(value: Any) -> Any:
    """Return an attribute's value in a form that can be hashed."""
    from onnx import TensorProto, numpy_helper

    if isinstance(value, TensorProto):
        array = np.asarray(numpy_helper.to_array(value))
        return Cycle.of(array, array.dtype)
    if not all(isinstance(one, int | float | bytes) for one in np.ravel([value]).tolist()):
        raise ValueError("it has an attribute that is not numbers or text")
    return tuple(value) if isinstance(value, list) else value
