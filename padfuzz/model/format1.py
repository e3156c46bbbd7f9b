"""Format 1 and the released interface, in which a `route` and a `window` stood for a chain."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from padfuzz.model import values
from padfuzz.model.errors import BadInput
from padfuzz.model.ops import AveragePool, Conv, MaxPool, Pad
from padfuzz.model.ops.base import Chain, Form, Pads, Shape
from padfuzz.model.ops.window import Window
from padfuzz.model.values import Data, Scalar
from padfuzz_backends.contract import OPTIONS, PLAIN_LAYOUTS, Contract

Options = tuple[tuple[str, str], ...]
_OBSERVED = {
    "pad": "values",
    "module": "values",
    "shape-inference": "shape",
    "gradient": "gradient",
}
_WINDOWS: dict[str, type[Window]] = {
    "conv": Conv,
    "pad-conv": Conv,
    "pad-maxpool": MaxPool,
    "pad-averagepool": AveragePool,
}
_AFTER_PAD = {kind: route for route, kind in _WINDOWS.items() if route != "conv"}
ROUTES = (*_OBSERVED, *_WINDOWS)
CHAIN = "chain"  # the route of a case that has none of those
_MODULE, _SAME = ("call", "module"), ("padding", "same")
_MAX_CHANNELS = _MAX_TAPS = 64
# How many of each option's values it had.
_OPTIONS = {
    "api": 2,
    "axes": 3,
    "exporter": 2,
    "fill": 2,
    "format": 2,
    "opset": 38,
    "optimiser": 2,
    "padding": 2,
    "pads": 2,
    "shapes": 2,
    "span": 2,
}


class View(NamedTuple):
    route: str
    window: Shape
    options: Options


def chain_of(
    x: Form, data: Data, pads: Pads, mode: str, value: Scalar, view: View
) -> tuple[Chain, str, Options]:
    """The chain, the observation and the spelling that format 1's fields stand for."""
    route, window, options = view
    pad = Pad(pads, mode, value)
    if route == CHAIN:
        raise BadInput("route: a chain of operators is given as ops")
    if route not in ROUTES:
        raise BadInput(f"route: {route!r:.40} is not one of {', '.join(ROUTES)}")
    if flaw := pad.flaw(x) or _flaw(x, data, pad, view):
        raise BadInput(flaw)
    if route in _OBSERVED:
        spelling = tuple(sorted({*options, _MODULE})) if route == "module" else options
        return (pad,), _OBSERVED[route], spelling
    op = _plain(_WINDOWS[route], window, x)
    if route != "conv":
        return ((op,) if _idle(pad) and route != "pad-conv" else (pad, op)), "values", options
    if _SAME in options:
        spelling = tuple(pair for pair in options if pair != _SAME)
        return (op.but(mode=mode, auto_pad="SAME_UPPER"),), "values", spelling
    return (op.but(mode=mode, pads=pads[2:]),), "values", options


def view_of(x: Form, data: Data, chain: Chain, observe: str, spelling: Options) -> View:
    first, last = chain[0], chain[-1]
    if len(chain) == 1 and isinstance(first, Pad) and not first.interior:
        if observe == "sample":
            return View(CHAIN, (), spelling)
        if observe == "values" and _MODULE in spelling:
            return View("module", (), tuple(pair for pair in spelling if pair != _MODULE))
        return View(
            {"values": "pad", "shape": "shape-inference"}.get(observe, observe), (), spelling
        )
    if isinstance(last, Window) and type(last) in _AFTER_PAD and (padding := first.padding(x)):
        own = len(chain) == 1 and isinstance(last, Conv)
        options = tuple(sorted({*spelling, _SAME})) if own and last.same else spelling
        view = View("conv" if own else _AFTER_PAD[type(last)], last.kernel, options)
        try:
            if chain_of(x, data, *padding, view) == (chain, observe, spelling):
                return view
        except BadInput:
            pass
    return View(CHAIN, (), spelling)


def holds(view: View, data: Data, layout: str) -> bool:
    known = all(value in OPTIONS[name][: _OPTIONS.get(name, 0)] for name, value in view.options)
    return view.route != CHAIN and data != "mixed" and known and layout in PLAIN_LAYOUTS


def supported(contract: Contract) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The operators and observations of a contract, whether it names them or routes."""
    if contract.ops:
        return tuple(contract.ops), tuple(contract.observes)
    ops = ["pad", *(_WINDOWS[route].name for route in contract.routes if route in _WINDOWS)]
    seen = [*contract.observes, *(_OBSERVED.get(route, "values") for route in contract.routes)]
    return tuple(dict.fromkeys(ops)), tuple(dict.fromkeys(seen))


def coverage(contract: Contract) -> dict[str, list[str]]:
    """What a backend runs, as operators and as routes."""
    ops, observes = supported(contract)
    routes = [route for route, seen in _OBSERVED.items() if seen in observes and "pad" in ops]
    routes += [route for route, kind in _WINDOWS.items() if kind.name in ops]
    routes = [route for route in routes if route != "module" or "call" in contract.options]
    named = contract.routes if not contract.ops and contract.routes != ("pad",) else routes
    return {"ops": list(ops), "routes": list(named)}


def spellings(contract: Contract) -> Mapping[str, Any]:
    """A contract's options, with the one that a route stands for."""
    modules = not contract.ops and "module" in contract.routes
    return {**contract.options, "call": OPTIONS["call"]} if modules else contract.options


def lacks(contract: Contract, view: View, observe: str) -> str:
    """A contract that names no operators is sent only the routes that it names."""
    if contract.ops or view.route in contract.routes:
        return ""
    if view.route in _OBSERVED and observe != "values" and observe in contract.observes:
        return ""
    return "no such operators" if view.route == CHAIN else f"no {view.route} route"


def _plain(kind: type[Window], window: Shape, x: Form) -> Window:
    op = kind(window).settled(x)
    return op.but(weights="diagonal") if kind is Conv else op


def _idle(pad: Pad) -> bool:
    """Such a Pad was left out of the graph."""
    return not any(map(any, pad.pads)) and pad.mode == "constant" and repr(pad.value) == "0.0"


def _flaw(x: Form, data: Data, pad: Pad, view: View) -> str:
    """Format 1's limits, within which convolving and pooling are exact."""
    route, window, options = view
    if route not in _WINDOWS:
        return f"window: the {route} route has none" if window else ""
    padded, most = pad.output(x).shape, values.ARITHMETIC_PERIOD
    if not 3 <= len(x.shape) <= 5 or 0 in x.shape or x.shape[1] > _MAX_CHANNELS:
        return f"shape: {route} takes a non-empty (N, C, ...) of rank 3 to 5, C <= {_MAX_CHANNELS}"
    if min(padded) < 1:
        return f"pads: {route} needs a non-empty padded tensor"
    if pad.pads[1] != (0, 0) and _WINDOWS[route] is Conv:
        return f"pads: {route} cannot pad the channel axis"
    if x.dtype != "float32" or data not in ("ramp", "negative"):
        return f"dtype: {route} takes float32 with ramp or negative data"
    if not (abs(pad.value) <= most and pad.value.real % 1 == 0):
        return f"value: {route} takes a whole fill up to {most}"
    if len(window) != len(padded) - 2 or not 1 <= math.prod(window) <= _MAX_TAPS:
        return f"window: needs one size per spatial axis, and {_MAX_TAPS} cells at most"
    if any(not 1 <= taps <= n + route.endswith("pool") for taps, n in zip(window, padded[2:])):
        return "window: larger than the padded tensor"
    if route == "pad-averagepool" and math.prod(window).bit_count() != 1:
        return "window: an average is exact only over a power of two of cells"
    if route == "conv" and (pad.pads[0] != (0, 0) or repr(pad.value) != "0.0"):
        return "pads: a convolution pads only its spatial axes, and fills with 0"
    same = ((0, 0), (0, 0), *(((taps - 1) // 2, taps // 2) for taps in window))
    if route == "conv" and _SAME in options and pad.pads != same:
        return f'pads: "same" with this window is {same}'
    return ""


def nearest(chain: Chain, x: Form) -> Chain:
    """A drawn chain, bent into one that a route may stand for."""
    *rest, last = chain
    if not isinstance(last, Window):
        return chain
    op = _plain(type(last), last.kernel, x)
    if isinstance(last, Conv) and not rest:
        auto_pad = "SAME_UPPER" if last.same else "NOTSET"
        op = op.but(pads=last.pads, mode=last.mode, auto_pad=auto_pad)
    return (*rest, op)
