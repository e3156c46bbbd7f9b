"""A node of a model as one of padfuzz's operators: the reverse of writing it."""

from __future__ import annotations

from typing import Any, Callable, Dict

import numpy as np

from ..adapter import Unreadable as Unreadable
from .onnx_walk import TensorInfo, Visit

Fields = Dict[str, Any]
_MODES = ("constant", "reflect", "edge", "wrap")
_WEIGHTS = {"Conv": 1, "ConvTranspose": 1, "ConvInteger": 1, "QLinearConv": 3}  # which input


def fields(visit: Visit) -> Fields:
    """Return the node's fields as a case file has them, without the weights. Raises Unreadable."""
    if visit.domain or visit.op not in _READERS:
        name = f"{visit.domain}.{visit.op}" if visit.domain else visit.op
        raise Unreadable(f"padfuzz has no operator like {name}")
    return _READERS[visit.op](visit)


def operand(visit: Visit, at: int) -> TensorInfo | None:
    return visit.inputs[at] if at < len(visit.inputs) else None


def weights(visit: Visit) -> TensorInfo | None:
    return operand(visit, _WEIGHTS[visit.op]) if visit.op in _WEIGHTS else None


def _values(visit: Visit, name: str, at: int, default: Any = None) -> list[Any]:
    """Return the values of the attribute `name` or, in later opsets, of the input at `at`."""
    tensor = operand(visit, at)
    if tensor and tensor.value is None:
        raise Unreadable(f"{name}: {tensor.why}")
    given = tensor.value if tensor else visit.attributes.get(name, default)
    if given is None:
        raise Unreadable(f"{name}: missing")
    return list(np.ravel(given).tolist())


def _rank(visit: Visit) -> int:
    x = operand(visit, 0)
    if x is None or x.shape is None:
        raise Unreadable("shape: the model does not give the rank of the input")
    return len(x.shape)


def _pairs(flat: list[int]) -> list[list[int]]:
    return [list(pair) for pair in zip(flat[: len(flat) // 2], flat[len(flat) // 2 :])]


def _on_axes(axes: list[int], entries: list[Any], rank: int) -> list[Any]:
    if len(entries) != len(axes) or not all(-rank <= axis < rank for axis in axes):
        raise Unreadable(f"pads: {len(entries)} pairs do not fit axes {axes} at rank {rank}")
    placed = {axis % rank: entry for axis, entry in zip(axes, entries)}
    if len(placed) < len(axes):
        raise Unreadable(f"axes: {axes} names an axis twice")
    return [placed.get(axis, [0, 0]) for axis in range(rank)]


def _pad(visit: Visit) -> Fields:
    mode = visit.attributes.get("mode", b"constant").decode(errors="replace")
    if mode not in _MODES:
        raise Unreadable(f"mode: ONNX has no {mode!r:.40}, only {', '.join(_MODES)}")
    flat = _values(visit, "pads", 1, visit.attributes.get("paddings"))
    x = operand(visit, 0)
    if len(flat) % 2:
        raise Unreadable(f"pads: an odd count of numbers ({len(flat)})")
    rank = len(flat) // 2 if x and x.shape is None and not operand(visit, 3) else _rank(visit)
    pads = _on_axes(_values(visit, "axes", 3, list(range(rank))), _pairs(flat), rank)
    fill = (_values(visit, "value", 2, 0) or [0])[0] if mode == "constant" else 0
    return {"op": "pad", "pads": pads, "mode": mode, "value": fill}


def _centre_crop_pad(visit: Visit) -> Fields:
    shape = _sized(operand(visit, 0))
    axes = list(visit.attributes.get("axes", range(len(shape))))
    totals = [size - shape[axis] for axis, size in zip(axes, _values(visit, "shape", 1))]
    # An odd cell is added to the end, or taken from it.
    pairs = [[int(total / 2), total - int(total / 2)] for total in totals]
    return {"op": "pad", "pads": _on_axes(axes, pairs, len(shape)), "mode": "constant", "value": 0}


def _window(visit: Visit, op: str, *flags: str, **more: Any) -> Fields:
    given = visit.attributes
    found = {"op": op, "kernel": given.get("kernel_shape"), **more}
    listed = ("strides", "dilations", "output_padding", "output_shape")
    found.update({name: list(given[name]) for name in listed if name in given})
    found.update({name: bool(given.get(name)) for name in flags})
    found["auto_pad"] = given.get("auto_pad", b"").decode(errors="replace") or "NOTSET"
    if "output_shape" not in given:  # which overrules the pads
        found["pads"] = _pairs(list(given.get("pads", ())))
    if not found["kernel"]:
        raise Unreadable("kernel_shape: missing")
    return found


def _conv(op: str, bias: int, **zero_points: int) -> Callable[[Visit], Fields]:
    def read(visit: Visit) -> Fields:
        w = weights(visit)
        groups = visit.attributes.get("group", 1)
        if w is None or w.shape is None or not w.sized:
            raise Unreadable("the shape of its weights is not known")
        shape: Any = w.shape
        more: Fields = {k: _values(visit, k, at, 0)[0] for k, at in zero_points.items()}
        more.update(kernel=list(shape[2:]), groups=groups, bias=bool(operand(visit, bias)))
        more["filters"] = shape[1] * groups if op == "conv-transpose" else shape[0]
        if zero_points:
            more["weight_dtype"] = w.dtype
        if op == "conv-quantised":
            more["per_channel"] = bool((scales := operand(visit, 4)) and scales.shape)
        found = _window(visit, op, **more)
        if "output_shape" in found:  # some exporters give the batch and the channels too
            found["output_shape"] = found["output_shape"][-len(found["kernel"]) :]
        return found

    return read


def _max_pool(visit: Visit) -> Fields:
    indices = len(visit.outputs) > 1
    order = visit.attributes.get("storage_order", 0)
    return _window(visit, "max-pool", "ceil_mode", indices=indices, storage_order=order)


def _fold(visit: Visit) -> Fields:
    sizes = {"output_shape": _values(visit, "image", 1), "kernel": _values(visit, "block", 2)}
    return _window(visit, "fold", **sizes)


def _sized(tensor: TensorInfo | None) -> list[int]:
    if tensor is None or not tensor.sized:
        raise Unreadable("shape: not known")
    return list(tensor.shape)  # type: ignore[arg-type]


def _slice(visit: Visit) -> Fields:
    shape = _sized(visit.inputs[0])
    starts = _values(visit, "starts", 1)
    axes = _values(visit, "axes", 3, list(range(len(starts))))
    if set(_values(visit, "steps", 4, 1)) != {1}:
        raise Unreadable("steps: padfuzz has no slice with steps")
    trims = []
    for axis, start, end in zip(axes, starts, _values(visit, "ends", 2)):
        start, end, _ = slice(start, end).indices(shape[axis])
        trims.append([start, shape[axis] - max(start, end)])
    return {"op": "slice", "trim": _on_axes(axes, trims, len(shape))}


def _reshape(visit: Visit) -> Fields:
    return {"op": "reshape", "shape": _sized(visit.outputs[0])}


def _sum(visit: Visit) -> Fields:
    axes = _values(visit, "axes", 1)
    if len(axes) != 1 or not visit.attributes.get("keepdims", 1):
        raise Unreadable("padfuzz sums one axis, and keeps it")
    return {"op": "sum", "axis": axes[0]}


def _linear(op: str) -> Callable[[Visit], Fields]:
    def read(visit: Visit) -> Fields:
        scale = _values(visit, "scale", 1)[0]
        zero = _values(visit, "zero_point", 2, 0)[0]
        to = {"to": visit.outputs[0].dtype} if op == "quantise" else {}
        return {"op": op, "scale": scale, "zero_point": zero, **to}

    return read


# An operator needs a reader only for rewritten models to be read back, and for sites to be cases.
_READERS: dict[str, Callable[[Visit], Fields]] = {
    "Pad": _pad,
    "CenterCropPad": _centre_crop_pad,
    "Conv": _conv("conv", 2),
    "ConvTranspose": _conv("conv-transpose", 2),
    "ConvInteger": _conv("conv-integer", 4, zero_point=2, weight_zero_point=3),
    "QLinearConv": _conv(
        "conv-quantised", 8, zero_point=2, weight_zero_point=5, output_zero_point=7
    ),
    "MaxPool": _max_pool,
    "LpPool": lambda v: _window(v, "lp-pool", "ceil_mode", p=v.attributes.get("p", 2)),
    "AveragePool": lambda v: _window(v, "average-pool", "ceil_mode", "count_include_pad"),
    "Col2Im": _fold,
    "Transpose": lambda v: {
        "op": "transpose",
        "perm": list(v.attributes.get("perm") or range(_rank(v))[::-1]),
    },
    "Slice": _slice,
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten"), _reshape),
    "Cast": lambda v: {"op": "cast", "to": v.outputs[0].dtype},
    "Relu": lambda v: {"op": "relu"},
    "ReduceSum": _sum,
    "QuantizeLinear": _linear("quantise"),
    "DequantizeLinear": _linear("dequantise"),
}
