"""Format 1, which holds one pad, and names what is done with it by a `route` and a `window`.

It is upgraded to a chain of operators on loading, so no `Case` knows of it. A single pad is still
written in it where it fits, so one corpus file may hold cases of both formats.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

from padfuzz.model import values
from padfuzz.model.errors import BadInput
from padfuzz.model.ops import OPS, Pad
from padfuzz.model.ops.base import Chain, Form, Op, Shape
from padfuzz.model.ops.conv import Weighted
from padfuzz.model.ops.window import Window
from padfuzz.model.values import Data
from padfuzz_backends.contract import OPTIONS, PLAIN_LAYOUTS

Json = dict[str, Any]
_OBSERVED = {
    "pad": "values",
    "module": "values",
    "shape-inference": "shape",
    "gradient": "gradient",
}
_WINDOWS = {
    "conv": "conv",
    "pad-conv": "conv",
    "pad-maxpool": "max-pool",
    "pad-averagepool": "average-pool",
}
_MAX_CHANNELS = _MAX_TAPS = 64
# The fields that say what is run. One format's take the place of the other's.
_CALL = ("ops", "observe", "after", "pads", "mode", "value", "route", "window")
# How many of each option's values it had.
_OPTIONS = {
    "api": 2,
    "axes": 3,
    "exporter": 2,
    "fill": 2,
    "format": 2,
    "opset": 38,
    "optimiser": 2,
    "pads": 2,
    "shapes": 2,
    "span": 2,
}


def read(
    x: Form, data: Data, pad: Pad, route: str, window: Shape, same: bool
) -> tuple[Chain, str, dict[str, str]]:
    """The chain, the observation and the options that a route stands for."""
    if route not in _OBSERVED and route not in _WINDOWS:
        raise BadInput(f"route: {route!r:.40} is not one of {', '.join(_OBSERVED | _WINDOWS)}")
    if route in _OBSERVED:
        if window:
            raise BadInput(f"window: the {route} route has none")
        return (pad,), _OBSERVED[route], {"call": "module"} if route == "module" else {}
    if problem := _error(x, data, pad, route, window, same):
        raise BadInput(problem)
    op = OPS[_WINDOWS[route]](window).settled(x)  # type: ignore[call-arg]
    op = op.but(weights="diagonal") if op.name == "conv" else op
    if route == "conv":
        own = {"auto_pad": "SAME_UPPER"} if same else {"pads": pad.pads[2:]}
        return (op.but(mode=pad.mode, **own),), "values", {}
    # A Pad that does nothing was left out before a pool.
    idle = not any(map(any, pad.pads)) and pad.mode == "constant" and repr(pad.value) == "0.0"
    return (op,) if idle and route != "pad-conv" else (pad, op), "values", {}


def written(
    observe: str, options: Mapping[str, str], data: Data, layout: str
) -> dict[str, Any] | None:
    """The `route`, `window` and `options` of a single pad, or None if the format cannot hold it."""
    options = dict(options)
    route = next((route for route, seen in _OBSERVED.items() if seen == observe), None)
    if route == "pad" and options.get("call") == "module":
        route = options.pop("call")
    known = all(value in OPTIONS[name][: _OPTIONS.get(name, 0)] for name, value in options.items())
    if not (route and known) or data == "mixed" or layout not in PLAIN_LAYOUTS:
        return None
    return {"route": route, "window": [], "options": options}


def difference(case: Json, base: Json, not_default: Collection[str]) -> Json:
    """The fields in which `case` differs from `base`. Both are given with their defaults.

    If their formats differ, it holds the whole call, less the fields that are at their defaults.
    """
    if case["format"] != base["format"]:
        base = _without_call(base)
        case = {k: v for k, v in case.items() if k not in _CALL or k in not_default}
    return {k: v for k, v in case.items() if k != "format" and repr(v) != repr(base.get(k))}


def patched(base: Json, changes: Json) -> Json:
    """The inverse of `difference`. Changes in the other format replace the whole call."""
    mark_of_other_format = "pads" if "ops" in base else "ops"
    if mark_of_other_format in changes:
        base = _without_call(base)
    return {**base, **changes}


def _without_call(fields: Json) -> Json:
    return {k: v for k, v in fields.items() if k not in _CALL}


def is_small(op: Op) -> bool:
    """Whether its window and weights are ones that format 1 allowed on an input of any size."""
    if isinstance(op, Weighted) and op.weights != "diagonal":
        return False
    return not isinstance(op, Window) or op.taps <= _MAX_TAPS


def _error(x: Form, data: Data, pad: Pad, route: str, window: Shape, same: bool) -> str:
    """Format 1's limits, within which convolving and pooling are exact."""
    padded = pad.output(x).shape
    most = values.ARITHMETIC_PERIOD
    if not 3 <= len(x.shape) <= 5 or 0 in x.shape or x.shape[1] > _MAX_CHANNELS:
        return f"shape: {route} takes a non-empty (N, C, ...) of rank 3 to 5, C <= {_MAX_CHANNELS}"
    if min(padded) < 1:
        return f"pads: {route} needs a non-empty padded tensor"
    if pad.pads[1] != (0, 0) and _WINDOWS[route] == "conv":
        return f"pads: {route} cannot pad the channel axis"
    if x.dtype != "float32" or data not in ("ramp", "negative"):
        return f"dtype: {route} takes float32 with ramp or negative data"
    if not (abs(pad.value) <= most and pad.value.real % 1 == 0):
        return f"value: {route} takes a whole fill up to {most}"
    if len(window) != len(padded) - 2 or not 1 <= math.prod(window) <= _MAX_TAPS:
        return f"window: needs one size per spatial axis, and {_MAX_TAPS} cells at most"
    overhang = 1 if route.endswith("pool") else 0
    if any(not 1 <= taps <= n + overhang for taps, n in zip(window, padded[2:])):
        return "window: larger than the padded tensor"
    if route == "pad-averagepool" and math.prod(window).bit_count() != 1:
        return "window: an average is exact only over a power of two of cells"
    if route == "conv" and (pad.pads[0] != (0, 0) or repr(pad.value) != "0.0"):
        return "pads: a convolution pads only its spatial axes, and fills with 0"
    wanted = ((0, 0), (0, 0), *(((taps - 1) // 2, taps // 2) for taps in window))
    if route == "conv" and same and pad.pads != wanted:
        return f'pads: "same" with this window is {wanted}'
    return ""
