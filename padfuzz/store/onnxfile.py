"""The Pad nodes of an ONNX model, as cases."""

import contextlib
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, PadfuzzError, naming
from padfuzz.model.finding import Entry
from padfuzz.store.casefile import check_size

# Exporters compute pads with little chains of these. No other operator of a model is evaluated.
_FOLDABLE = (
    "Add",
    "Cast",
    "CastLike",
    "Concat",
    "Constant",
    "ConstantOfShape",
    "Div",
    "Gather",
    "Identity",
    "Mod",
    "Mul",
    "Neg",
    "Reshape",
    "Slice",
    "Squeeze",
    "Sub",
    "Transpose",
    "Unsqueeze",
)
# Any field of a damaged model may hold any type, and ONNX's checker rejects usable models.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_SMALL = 256  # values in an operand that could be a list of pads
_STEPS = 100  # operators behind one operand
_STAND_IN = 2  # for a size that the model leaves open


@dataclass
class Pads:
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # nodes that could not be read


@dataclass(frozen=True)
class _Scope:
    opset: int
    makers: Mapping[str, Any]  # the node or initializer behind each name
    types: Mapping[str, Any]


def read(path: Path, max_cells: int) -> Pads:
    try:
        import onnx
        import onnx.inliner
    except ImportError:
        raise PadfuzzError("reading a model needs onnx: install padfuzz's [onnx] extra") from None
    try:
        # Weights in other files are never needed, so a model cannot make us open any.
        model = onnx.load_model_from_string(path.read_bytes())
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        opset = next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), 0)
        model = _inferred(model, opset)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except Exception as error:
        raise BadInput(f"{path}: not a whole ONNX model ({error})") from None
    pads = Pads()
    nodes = _pad_nodes(model.graph, _Scope(opset, {}, {}))
    for number, (node, scope) in enumerate(nodes, 1):
        name = f"{path.name}, Pad {number}" + (f" ({node.name})" if node.name else "")
        try:
            with naming(name):
                case = check_size(_case(node, scope, name, pads.notes), max_cells)
            pads.entries.append(Entry(name, case))
        except BadInput as error:
            pads.errors.append(str(error))
        except _MALFORMED as error:
            pads.errors.append(f"{name}: not a valid Pad node ({error})")
    if not pads.entries:
        raise BadInput(pads.errors[0] if pads.errors else f"{path}: the model has no Pad node")
    return pads


def _inferred(model: Any, opset: int) -> Any:
    """Inference loses track of sizes at a Pad whose pads are computed, so work those out for it."""
    import onnx

    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for number, (node, scope) in enumerate(_pad_nodes(model.graph, _Scope(opset, {}, {}))):
        with contextlib.suppress(BadInput, *_MALFORMED):  # `read` says what is wrong with it
            name = f"padfuzz pads {number}"
            pads = onnx.numpy_helper.from_array(_constant(node.input[1], scope, {}), name)
            model.graph.initializer.append(pads)
            node.input[1] = name
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def _pad_nodes(graph: Any, outer: _Scope) -> Iterator[tuple[Any, _Scope]]:
    makers = {name: node for node in graph.node for name in node.output}
    makers.update({tensor.name: tensor for tensor in graph.initializer})
    types = {v.name: v.type.tensor_type for v in (*graph.output, *graph.value_info, *graph.input)}
    scope = _Scope(
        outer.opset, ChainMap(makers, dict(outer.makers)), ChainMap(types, dict(outer.types))
    )
    for node in graph.node:
        if node.op_type == "Pad" and node.domain in ("", "ai.onnx"):
            yield node, scope
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _pad_nodes(attribute.g, scope)


def _case(node: Any, scope: _Scope, name: str, notes: list[str]) -> Case:
    from onnx import helper

    given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    for operand, source in zip(("pads", "value", "axes"), node.input[1:]):
        if source:
            with naming(operand):
                given[operand] = _constant(source, scope, {})
    flat = np.ravel(given.get("pads", given.get("paddings", []))).tolist()
    shape, dtype = _tensor(node.input[0] if node.input else "", scope)
    if shape is None and "axes" in given:
        raise BadInput("shape: the model does not give the rank of the input")
    shape = [None] * (len(flat) // 2) if shape is None else shape
    axes = np.ravel(given["axes"]).tolist() if "axes" in given else list(range(len(shape)))
    if len(flat) != 2 * len(axes) or not all(-len(shape) <= axis < len(shape) for axis in axes):
        raise BadInput(f"pads: {len(flat)} numbers do not fit axes {axes} at rank {len(shape)}")
    if len({axis % len(shape) for axis in axes}) < len(axes):
        raise BadInput(f"axes: {axes} names an axis twice")
    pads = [(0, 0)] * len(shape)
    for axis, before, after in zip(axes, flat, flat[len(axes) :]):
        pads[axis] = (before, after)
    sizes = [
        _STAND_IN + abs(b) + abs(a) if n is None else n for n, (b, a) in zip(shape, pads)
    ]  # long enough that the stand-in does not make the pad oversize
    if None in shape:
        notes.append(f"{name}: the model leaves sizes open, so the shape {sizes} stands in.")
    mode = given.get("mode", b"constant").decode(errors="replace")
    value = np.ravel(given.get("value", 0)).tolist() or [0]
    return Case(sizes, pads, mode, dtype, value[0] if mode == "constant" else 0)


def _tensor(name: str, scope: _Scope) -> tuple[list[int | None] | None, str]:
    from onnx import helper

    maker: Any = scope.makers.get(name)
    known = scope.types.get(name)
    shape: list[int | None] | None = None
    if hasattr(maker, "dims"):
        shape, element = list(maker.dims), maker.data_type
    elif known is not None and known.elem_type:
        element = known.elem_type
        if known.HasField("shape"):
            shape = [
                d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None
                for d in known.shape.dim
            ]
    else:
        raise BadInput("dtype: the model does not give the type of the input")
    return shape, str(np.dtype(helper.tensor_dtype_to_np_dtype(element)))


def _constant(name: str, scope: _Scope, folded: dict[str, Any]) -> Any:
    """`folded` keeps shared operands from being worked out again, and bounds the work."""
    if name not in folded:
        if len(folded) > _STEPS:
            raise BadInput("not known until the model runs")
        folded[name] = None
        folded[name] = _fold(name, scope, folded)
    return folded[name]


def _fold(name: str, scope: _Scope, folded: dict[str, Any]) -> Any:
    import onnx
    from onnx.reference import ReferenceEvaluator

    maker: Any = scope.makers.get(name)
    tensors = (
        [a.t for a in maker.attribute if a.HasField("t")] if hasattr(maker, "op_type") else [maker]
    )
    if maker is None or any(t.data_location or math.prod(t.dims) > _SMALL for t in tensors):
        raise BadInput("not known until the model runs")
    if not hasattr(maker, "op_type"):
        return onnx.numpy_helper.to_array(maker)
    if maker.op_type == "Shape":
        shape, _ = _tensor(maker.input[0], scope)
        ends = {attribute.name: attribute.i for attribute in maker.attribute}
        if shape is not None and None not in (sizes := shape[ends.get("start") : ends.get("end")]):
            return np.array(sizes, np.int64)
    if maker.op_type not in _FOLDABLE or maker.domain:
        raise BadInput("not known until the model runs")
    operands = {source: _constant(source, scope, folded) for source in maker.input if source}
    if maker.op_type == "ConstantOfShape" and math.prod(operands[maker.input[0]].tolist()) > _SMALL:
        raise BadInput("too large to be pads")
    try:
        result = ReferenceEvaluator(maker, opsets={"": scope.opset}).run(None, operands)[0]
    except Exception as error:
        raise BadInput(f"{maker.op_type} cannot be evaluated ({error})") from None
    if result.size > _SMALL:
        raise BadInput("too large to be pads")
    return result
