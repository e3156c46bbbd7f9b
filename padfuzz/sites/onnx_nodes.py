"""Which nodes of an ONNX model pad, and what each is in padfuzz's terms."""

import functools
import json
from dataclasses import replace
from typing import Any

from padfuzz.model import exact
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Form, Op, Shape
from padfuzz_backends.dialects import onnx_read
from padfuzz_backends.dialects.onnx_read import Fields, operand
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

BLOCKED = "com.microsoft.nchwc"
QUANTISING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
CONVS = ("Conv", "ConvTranspose")
WINDOWS = (*CONVS, "MaxPool", "AveragePool", "LpPool", "Col2Im")
PADS = ("Pad", "CenterCropPad")
MOVES = ("Transpose", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
# They are sites whatever their attributes are.
_ALWAYS = (*PADS, "GridSample", "DeformConv", "ConvTransposeWithDynamicPads", "Col2Im")
# Fused and quantised operators, each with the standard one whose windows it has.
_PLAIN = {
    ("", "ConvInteger"): "Conv",
    ("", "QLinearConv"): "Conv",
    ("com.microsoft", "FusedConv"): "Conv",
    ("com.microsoft", "QLinearConv"): "Conv",
    ("com.microsoft", "NhwcMaxPool"): "MaxPool",
    ("com.microsoft", "QLinearAveragePool"): "AveragePool",
    ("com.microsoft", "QuantizeLinear"): "QuantizeLinear",
    ("com.microsoft", "DequantizeLinear"): "DequantizeLinear",
    **{(BLOCKED, op): op for op in ("Conv", "MaxPool", "AveragePool")},
}
_STAND_IN = 16  # for a size that nothing gives


def pads(visit: Visit) -> bool:
    """Whether a node is a site."""
    if visit.op in _ALWAYS:
        return True
    given = visit.attributes
    sides = given.get("pads")
    kernel = given.get("kernel_shape")
    listed = isinstance(sides, list) and isinstance(kernel, list)
    if listed and len(given["pads"]) not in (0, 2 * len(given["kernel_shape"])):
        return True  # so that it is listed, with the reason that it is malformed
    for name in ("pads", "output_padding", "output_shape"):
        amounts = given.get(name)
        if any(amounts) if isinstance(amounts, list) else amounts:
            return True
    if given.get("auto_pad", b"") not in (b"", b"NOTSET", b"VALID"):
        return True
    if given.get("storage_order"):  # runtimes differ on its indices, with pads or without
        return True
    return bool(given.get("ceil_mode"))  # its last window may overhang


def plain(visit: Visit) -> str:
    """The standard operator that it is a form of, or "" if there is none."""
    return _PLAIN.get((visit.domain, visit.op), "" if visit.domain else visit.op)


def has_geometry(visit: Visit) -> bool:
    return plain(visit) in (*WINDOWS, *PADS, *MOVES)


def channels_last(visit: Visit) -> bool:
    return visit.op == "NhwcMaxPool" or bool(visit.attributes.get("channels_last"))


def source(visit: Visit) -> TensorInfo:
    """Return a node's first input. Raises BadInput."""
    x = operand(visit, 0)
    if x is None or not visit.outputs:
        raise BadInput("it has no input or no output")
    return x


def weights(visit: Visit) -> TensorInfo | None:
    return operand(visit, 3 if visit.op == "QLinearConv" else 1) if plain(visit) in CONVS else None


def fields(visit: Visit) -> Fields:
    """Its geometry, as in a case file. A fill that only the data gives is left at 0."""
    inputs = visit.inputs
    if plain(visit) in CONVS:
        inputs = [inputs[0], weights(visit)]
    elif visit.op == "Pad" and (fill := operand(visit, 2)) and fill.value is None:
        inputs = [*inputs[:2], None, *inputs[3:]]
    return onnx_read.fields(replace(visit, op=plain(visit), domain="", inputs=inputs))


def channels(visit: Visit) -> int | None:
    """Return how many input channels a node's weights are made for, if that is known."""
    w = weights(visit)
    if w is None or w.shape is None or len(w.shape) < 3 or not w.sized:
        return None
    transposed = plain(visit) == "ConvTranspose"
    return w.shape[0] if transposed else int(visit.attributes.get("group", 1) * w.shape[1])


def form(visit: Visit) -> Form:
    """Return the form of a node's input, with stand-ins for unknown sizes. Raises BadInput."""
    x = source(visit)
    w = weights(visit)
    dtype = x.dtype or (w.dtype if w and visit.op in (*CONVS, "FusedConv") else "")
    if not dtype:
        raise BadInput(f"dtype: the type of its input is not known, as {x.why}")
    if x.sized:
        return Form(tuple(n or 0 for n in x.shape or ()), dtype)
    if x.shape is None and not has_geometry(visit):
        raise BadInput(f"shape: the rank of its input is not known, as {x.why}")
    given = fields(visit) if has_geometry(visit) else {}
    kernel = given.get("kernel", ())
    pairs = given.get("pads", ())
    reach = max(kernel, default=0) * max(given.get("dilations", [1]))
    reach += 2 * max((abs(side) for pair in pairs for side in pair), default=0)
    sizes = x.shape or [None] * (len(kernel) + 2 if kernel else len(pairs))
    shape = [_STAND_IN + reach if n is None else n for n in sizes]
    if kernel:
        shape[0] = sizes[0] or 1  # the batch
    at = -1 if channels_last(visit) else 1
    if count := channels(visit):
        shape[at] = count
    return Form(tuple(shape), dtype)


def logical(visit: Visit, shape: Shape) -> Shape:
    """Return one of a node's shapes with the channels second."""
    return (shape[0], shape[-1], *shape[1:-1]) if channels_last(visit) else shape


def stored(visit: Visit, shape: Shape) -> Shape:
    """The reverse of `logical`."""
    return (shape[0], *shape[2:], shape[1]) if channels_last(visit) else shape


def operator(visit: Visit, x: Form, **changes: Any) -> tuple[Op, Form]:
    """Return a node as padfuzz's operator, and the form of that one's input. Raises BadInput.

    A window works in float64, with its channels second.
    """
    if plain(visit) in WINDOWS:
        x = Form(logical(visit, x.shape), "float64")
    return _parsed(x, json.dumps({**fields(visit), **changes}, default=str)), x


@functools.lru_cache(maxsize=4096)
def _parsed(x: Form, text: str) -> Op:
    try:
        return exact.unchecked(x, [json.loads(text)]).chain[0]
    except BadInput as error:  # without its place in a chain that the user never wrote
        raise BadInput(str(error).partition("): ")[2] or str(error)) from None
