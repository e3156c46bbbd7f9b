"""Other ways to write a call: those that give its result, and those that pad nothing."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from padfuzz.model import edit, features, oracle, support
from padfuzz.model.case import Case, threads
from padfuzz.model.ops import Pad, window
from padfuzz.model.ops.base import Class, Form, Op, Unpredictable
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.unfold import Fold
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import Contract

_NO_PADDING = {"auto_pad": "NOTSET", "ceil_mode": False, "mode": "constant"}
_SPELT_OUT = 256  # cells of data


class Rewrite(NamedTuple):
    field: str  # an option, "layout", or "padding"
    value: str
    case: Case


def equivalents(case: Case, contract: Contract) -> Iterator[Rewrite]:
    """Those that cost a user least come first."""
    if case.category is Class.INVALID:
        return
    for how, other in _with_padding_moved(case):
        if other != case and not other.validation_error() and _same_result(case, other):
            yield Rewrite("padding", how, other)
    if case.layout != "contiguous":
        yield Rewrite("layout", "contiguous", case.but(layout="contiguous"))
    if threads(case) > 1:
        yield Rewrite("threads", "1", edit.with_option(case, "threads", None))
    options = support.spellings(contract, case.names)
    given = {name: listed for name, listed in options.items() if name != "guard"}
    now = {name: listed[0] for name, listed in given.items()} | dict(case.options)
    spellings = [
        *((name, listed[0]) for name, listed in given.items()),
        ("shapes", "static"),
        *(("optimiser", level) for level in given.get("optimiser", ())[::-1]),
        *(("opset", opset) for opset in sorted(given.get("opset", ()), key=int)[:-3:-1]),
        *((name, value) for name, listed in given.items() for value in listed[1:3]),
    ]
    for name, value in dict.fromkeys(spellings):
        if value in given.get(name, ()) and value != now[name]:
            yield Rewrite(name, value, edit.with_option(case, name, value))


def _with_padding_moved(case: Case) -> Iterator[tuple[str, Case]]:
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        if not isinstance(op, Window) or isinstance(op, Fold):
            continue
        before, after, plain = case.chain[:at], case.chain[at + 1 :], _written_out(op, x)
        yield "floored" if vars(op).get("ceil_mode") else "explicit", edit.with_op(case, at, plain)
        if before and isinstance(pad := before[-1], Pad) and not isinstance(op, ConvTranspose):
            folded = window.folding(keep=True)(pad, op, case.forms[at - 1])
            yield "folded", edit.with_chain(case, (*before[:-1], *folded, *after))
        lowest = -math.inf if "float" in x.dtype else 0 if "uint" in x.dtype else -128
        fill = lowest if op.name == "max-pool" else vars(op).get("zero_point", 0)
        with contextlib.suppress(Unpredictable):
            if apart := window.padded_apart(plain, x, fill):
                yield "apart", edit.with_chain(case, (*before, *apart, *after))


def _written_out(op: Window, x: Form) -> Window:
    """With pads in place of auto_pad, output_shape and ceil_mode."""
    if not vars(op).get("ceil_mode"):
        return op.explicit(x)
    axes = zip(op.axes(x), op.spans(x), op.strides, op.reach)
    pads = tuple((b, max((span.size - 1) * s + r - n - b, 0)) for (n, b, _), span, s, r in axes)
    return op.explicit(x, pads).but(ceil_mode=False)


def _same_result(case: Case, other: Case) -> bool:
    if other.category is Class.INVALID:
        return False
    ours, theirs = next(oracle.readings(case)), next(oracle.readings(other))
    if ours.indices is not None and not np.array_equal(ours.indices, np.asarray(theirs.indices)):
        return False
    return np.array_equal(ours.y, theirs.y)


def unpadded(case: Case) -> Iterator[Case]:
    """Without its Pads and its windows' padding: on its own input, and on the padded one."""
    chain = tuple(_bare(op) for op in case.chain if not isinstance(op, Pad | StandaloneOp))
    if not chain or case.category is Class.INVALID:
        return
    others = [edit.with_chain(case, chain)]
    at = next(at for at, op in enumerate(case.chain) if not isinstance(op, Pad))
    first, x = case.chain[at], case.forms[at]
    pads = case.chain[:at]
    if isinstance(first, Window) and not isinstance(first, ConvTranspose | Fold):
        pads = (*pads, Pad(first.padding(x)[0]))
    padded = case.but(chain=pads)
    if pads and not padded.validation_error() and padded.category is not Class.INVALID:
        cells = next(oracle.readings(padded)).y
        data = tuple(cells.ravel().tolist()) if 0 < cells.size <= _SPELT_OUT else case.data
        others.append(edit.with_chain(case.but(data=data), chain, cells.shape))
    for other in others:
        if not other.validation_error() and features.openings(other) <= features.openings(case):
            yield other


def _bare(op: Op) -> Op:
    if not isinstance(op, Window):
        return op
    changes: dict[str, object] = {k: v for k, v in _NO_PADDING.items() if hasattr(op, k)}
    if isinstance(op, ConvTranspose):
        changes |= {"output_padding": (0,) * len(op.kernel), "output_shape": ()}
    return op.but(**changes, pads=((0, 0),) * len(op.kernel))
