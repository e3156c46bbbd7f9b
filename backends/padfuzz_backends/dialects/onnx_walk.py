"""Follow a model node by node, to learn each tensor's shape and each small constant's value.

onnx does the work: its inference gives the shapes, and its evaluator the values.
"""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, MutableMapping, NamedTuple, Sequence

import numpy as np

SMALL = 4096  # cells of a value that is worth working out
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
# Operators whose output's size can follow from the values of an input.
_SIZED_BY_DATA = (
    *("NonZero", "Unique", "Compress", "NonMaxSuppression", "Range", "TopK", "If", "Loop"),
    *("Reshape", "Slice", "Expand", "Tile", "ConstantOfShape", "Resize", "Split", "OneHot"),
)


@dataclass(eq=False)
class TensorInfo:
    element: int = 0  # ONNX's code for its dtype
    shape: tuple[int | None, ...] | None = None
    value: Any = None
    why: str = ""  # its value is not known
    form: str = "computed"  # as in the option "pads"
    stored: Any = None  # the TensorProto that it came from
    maker: Visit | None = None
    readers: list[Visit] = field(default_factory=list)
    name: str = ""  # if it is in the main graph
    fixed: bool = False  # no input of the model affects it
    sized_by_data: bool = False
    leaves: bool = False  # it is an output of its graph

    @property
    def dtype(self) -> str:
        from onnx import helper

        return str(np.dtype(helper.tensor_dtype_to_np_dtype(self.element))) if self.element else ""

    @property
    def sized(self) -> bool:
        return self.shape is not None and None not in self.shape


@dataclass(eq=False)
class Visit:
    """A node, once for each call of the function that holds it."""

    name: str
    op: str
    domain: str
    opset: int
    attributes: dict[str, Any]
    inputs: list[TensorInfo | None]
    outputs: list[TensorInfo] = field(default_factory=list)
    at: int = 0  # among the visits of its walk
    inferred: bool = False  # onnx knows the operator
    error: str = ""  # why onnx rejects it
    node: Any = None  # the model's own NodeProto


class _Scope(NamedTuple):
    """Where in the model a node stands."""

    tensors: MutableMapping[str, TensorInfo]
    declared: Mapping[str, Any]
    opsets: Mapping[str, int]
    arguments: Mapping[str, Any]  # the attributes of the call that it is inside
    path: str


class Walk:
    """One pass over a model, which leaves its nodes in `visits` and its results in `outputs`.

    `shapes` replace the inputs' own, and `read` gives a small stored tensor's value. `measured` has
    tensors of the main graph as a real run gave them. Walks of one model may share a `memo`, since
    most of their nodes come out the same.
    """

    def __init__(
        self,
        model: Any,
        shapes: Mapping[str, Sequence[int]],
        read: Callable[[Any], Any],
        measured: Mapping[str, TensorInfo] | None = None,
        memo: dict[Any, Any] | None = None,
    ) -> None:
        self.visits: list[Visit] = []
        self._read = read
        self._measured = measured or {}
        self._memo = {} if memo is None else memo
        self._functions = {function_key(f, f.name): f for f in model.functions}
        self._symbols: dict[str, int] = {}
        given = {}
        for value in model.graph.input:
            if value.name in shapes:
                dims = value.type.tensor_type.shape.dim
                self._symbols.update(zip((dim.dim_param for dim in dims), shapes[value.name]))
                given[value.name] = TensorInfo(
                    value.type.tensor_type.elem_type, (*shapes[value.name],)
                )
        self._symbols.pop("", None)
        place = _Scope({}, {}, _opsets(model), {}, "")
        self.outputs = self._graph(model.graph, place, given)

    def _graph(
        self, graph: Any, outer: _Scope, given: Mapping[str, TensorInfo]
    ) -> list[TensorInfo]:
        declared = {v.name: v.type for v in (*graph.value_info, *graph.output, *graph.input)}
        place = outer._replace(tensors=ChainMap({}, outer.tensors), declared=declared)
        for value in graph.input:
            tensor = given.get(value.name) or self._typed(value.type)
            tensor.why = f"it depends on the input {value.name!r}, and so on the data of each run"
            place.tensors[value.name] = tensor
        for stored in graph.initializer:
            place.tensors[stored.name] = self._stored(stored, "constant")
        for node in graph.node:
            self._node(node, place)
        outputs = [place.tensors.get(value.name) or TensorInfo() for value in graph.output]
        for tensor in outputs:
            tensor.leaves = True
        return outputs

    def _typed(self, kind: Any) -> TensorInfo:
        tensor = kind.tensor_type
        sizes = (
            d.dim_value
            if d.HasField("dim_value") and d.dim_value >= 0
            else self._symbols.get(d.dim_param)
            for d in tensor.shape.dim
        )
        return TensorInfo(tensor.elem_type, tuple(sizes) if tensor.HasField("shape") else None)

    def _stored(self, stored: Any, form: str) -> TensorInfo:
        tensor = TensorInfo(
            stored.data_type, tuple(stored.dims), form=form, stored=stored, fixed=True
        )
        tensor.why = f"it depends on {stored.name!r}, which has over {SMALL:,} values"
        if math.prod(stored.dims) <= SMALL:
            try:
                tensor.value = self._read(stored)
            except Exception as error:
                tensor.why = f"{stored.name!r} cannot be read ({error})"
        return tensor

    def _node(self, node: Any, place: _Scope) -> None:
        from onnx import helper

        bound = {
            a.name: place.arguments.get(a.ref_attr_name) if a.ref_attr_name else a
            for a in node.attribute
        }
        attributes = {name: a for name, a in bound.items() if a is not None}
        inputs = [place.tensors.get(name) if name else None for name in node.input]
        name = place.path + (node.name or next(iter(node.output), ""))
        domain = "" if node.domain == "ai.onnx" else node.domain
        function = self._functions.get(function_key(node, node.op_type))
        if function:
            outputs = self._call(function, inputs, attributes, place._replace(path=f"{name}/"))
        elif (domain, node.op_type) == ("", "Identity"):
            outputs = [inputs[0] or TensorInfo()]
        else:
            values = {key: helper.get_attribute_value(a) for key, a in attributes.items()}
            visit = Visit(name, node.op_type, domain, place.opsets.get(domain, 0), values, inputs)
            visit.at = len(self.visits)
            visit.node = node
            self.visits.append(visit)
            graphs = {key: a.g for key, a in attributes.items() if a.HasField("g")}
            found = (
                self._control(visit, graphs, place)
                if graphs
                else self._results(visit, len(node.output), attributes)
            )
            outputs = visit.outputs = self._completed(visit, found, node.output, place)
            for tensor in filter(None, inputs):
                tensor.readers.append(visit)
        if not place.path:
            self._name_and_measure(node, outputs)
        place.tensors.update(zip(node.output, outputs))

    def _name_and_measure(self, node: Any, outputs: list[TensorInfo]) -> None:
        """Name the outputs of a node of the main graph, and fill in what a real run showed."""
        for result, tensor in zip(node.output, outputs):
            tensor.name = tensor.name or result
            real = self._measured.get(result)
            if real and not (tensor.sized and tensor.element):
                tensor.shape = real.shape
                tensor.element = tensor.element or real.element
                if node.op_type in _SIZED_BY_DATA:
                    tensor.sized_by_data = True

    def _call(
        self, function: Any, inputs: list[Any], attributes: Mapping[str, Any], place: _Scope
    ) -> list[TensorInfo]:
        tensors = {name: tensor for name, tensor in zip(function.input, inputs) if tensor}
        arguments = {**{a.name: a for a in function.attribute_proto}, **attributes}
        inner = _Scope(tensors, {}, {**place.opsets, **_opsets(function)}, arguments, place.path)
        for node in function.node:
            self._node(node, inner)
        return [tensors.get(name) or TensorInfo() for name in function.output]

    def _control(self, visit: Visit, graphs: Mapping[str, Any], place: _Scope) -> list[TensorInfo]:
        results = {}
        for key, graph in graphs.items():
            # A loop's values start as its inputs.
            carried = list(zip(graph.input, visit.inputs))[2:] if visit.op == "Loop" else []
            given = {v.name: TensorInfo(t.element, t.shape) for v, t in carried if t and t.shape}
            results[key] = self._graph(graph, place._replace(path=f"{visit.name}/{key}/"), given)
        if visit.op != "If":
            return []
        condition = visit.inputs[0]
        otherwise = results["else_branch"]
        then = results["then_branch"]
        if condition and condition.value is not None:
            taken = then if condition.value else otherwise
            return [TensorInfo(t.element, t.shape, t.value) for t in taken]
        return [
            TensorInfo(a.element, a.shape if a.shape == b.shape else None)
            for a, b in zip(otherwise, then)
        ]

    def _results(self, visit: Visit, count: int, attributes: Mapping[str, Any]) -> list[TensorInfo]:
        if (visit.domain, visit.op) == ("", "Constant") and "value" in attributes:
            return [self._stored(attributes["value"].t, "node")]
        key = (
            *(visit.domain, visit.op, visit.opset, count),
            *((name, a.SerializeToString()) for name, a in attributes.items()),
            *(t and (t.element, t.shape, _bytes(t.value)) for t in visit.inputs),
        )
        if key not in self._memo:
            self._memo[key] = self._work_out(visit, count, attributes), visit.inferred, visit.error
        outputs, visit.inferred, visit.error = self._memo[key]
        return [replace(tensor, readers=[]) for tensor in outputs]

    def _work_out(
        self, visit: Visit, count: int, attributes: Mapping[str, Any]
    ) -> list[TensorInfo]:
        import onnx
        from onnx import helper, numpy_helper
        from onnx.reference import ReferenceEvaluator

        given = {f"in{at}": tensor for at, tensor in enumerate(visit.inputs) if tensor}
        sources = [f"in{at}" if tensor else "" for at, tensor in enumerate(visit.inputs)]
        results = [f"out{at}" for at in range(count)]
        node = helper.make_node(visit.op, sources, results, domain=visit.domain)
        for key, attribute in attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = key
        known = {name: t.value for name, t in given.items() if t.value is not None}
        outputs = [TensorInfo() for _ in results]
        try:
            schema = onnx.defs.get_schema(visit.op, visit.opset, visit.domain)
            visit.inferred = True
            inferred = onnx.shape_inference.infer_node_outputs(
                schema,
                node,
                {k: helper.make_tensor_type_proto(t.element, t.shape) for k, t in given.items()},
                {name: numpy_helper.from_array(value) for name, value in known.items()},
            )
            outputs = [self._typed(inferred[n]) if n in inferred else TensorInfo() for n in results]
        except Exception as error:  # then only the model's own declarations give their shapes
            if visit.inferred and all(t.element and t.shape is not None for t in given.values()):
                visit.error = str(error)
        if visit.op in ("Shape", "Size") and given["in0"].sized:
            known["in0"] = np.broadcast_to(np.uint8(0), given["in0"].shape)  # type: ignore[arg-type]
        small = all(t.sized and math.prod(t.shape) <= SMALL for t in outputs)  # type: ignore[arg-type]
        windowed = "pads" in attributes or "auto_pad" in attributes  # its work has no bound
        if len(known) == len(given) and small and not (windowed or visit.op.startswith(_RANDOM)):
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                evaluator = ReferenceEvaluator(node, opsets={visit.domain: visit.opset})
                for tensor, value in zip(outputs, evaluator.run(None, known)):
                    tensor.value = np.asarray(value, tensor.dtype).reshape(tensor.shape)
                    tensor.form = "ints" if visit.op == "Constant" else "computed"
        return outputs

    def _completed(
        self, visit: Visit, found: list[TensorInfo], names: Sequence[str], place: _Scope
    ) -> list[TensorInfo]:
        unknown = (t.why for t in visit.inputs if t and t.value is None and visit.op != "Shape")
        why = next(unknown, f"onnx cannot work out the {visit.op} {visit.name!r}")
        outputs = []
        for at, name in enumerate(names):
            tensor = found[at] if at < len(found) else TensorInfo()
            if not tensor.sized and name in place.declared:
                declared = self._typed(place.declared[name])
                tensor.element = tensor.element or declared.element
                if declared.sized or tensor.shape is None:
                    tensor.shape = declared.shape
            tensor.maker = visit
            tensor.why = tensor.why or why
            tensor.fixed = all(t.fixed for t in visit.inputs if t)
            tensor.sized_by_data = any(t.sized_by_data for t in visit.inputs if t)
            if name or at + 1 < len(names):  # a last output with no name is omitted
                outputs.append(tensor)
        return outputs


def _bytes(value: Any) -> bytes | None:
    return None if value is None else bytes(value.tobytes())


def function_key(holder: Any, name: str) -> tuple[str, str, str]:
    """Return what identifies a function. `holder` is the function, or a node that may call it."""
    return holder.domain, name, getattr(holder, "overload", "")


def _opsets(holder: Any) -> dict[str, int]:
    return {"" if o.domain == "ai.onnx" else o.domain: o.version for o in holder.opset_import}
