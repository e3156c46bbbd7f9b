"""Other forms of a call: those that give its result, and those that pad nothing."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from padfuzz.model import edit, features, oracle, support
from padfuzz.model.case import Case, threads
from padfuzz.model.ops import Pad, window_mistakes
from padfuzz.model.ops.base import Class, Unpredictable
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import Contract

_SPELT_OUT = 256  # cells of data


class Rewrite(NamedTuple):
    field: str  # an option, "layout", or "padding"
    value: str
    case: Case


def equivalents(case: Case, contract: Contract) -> Iterator[Rewrite]:
    """Other calls that should give the same result, with the cheapest for a user first."""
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
        if not (isinstance(op, Window) and op.takes_image):
            continue
        before, after = case.chain[:at], case.chain[at + 1 :]
        plain = op.written_out(x)
        yield "floored" if op.rounds_up else "explicit", edit.with_op(case, at, plain)
        if before and isinstance(pad := before[-1], Pad) and op.pads_input:
            folded = window_mistakes.folding(keep=True)(pad, op, case.forms[at - 1])
            yield "folded", edit.with_chain(case, (*before[:-1], *folded, *after))
        with contextlib.suppress(Unpredictable):
            if apart := window_mistakes.padded_apart(plain, x, op.neutral_fill(x.dtype)):
                yield "apart", edit.with_chain(case, (*before, *apart, *after))


def _same_result(case: Case, other: Case) -> bool:
    if other.category is Class.INVALID:
        return False
    ours, theirs = next(oracle.readings(case)), next(oracle.readings(other))
    if ours.indices is not None and not np.array_equal(ours.indices, np.asarray(theirs.indices)):
        return False
    return np.array_equal(ours.y, theirs.y)


def unpadded(case: Case) -> Iterator[Case]:
    """Without its Pads and its windows' padding: on its own input, and on the padded one."""
    chain = tuple(op.unpadded() for op in case.chain if not isinstance(op, Pad | StandaloneOp))
    if not chain or case.category is Class.INVALID:
        return
    others = [edit.with_chain(case, chain)]
    at = next(at for at, op in enumerate(case.chain) if not isinstance(op, Pad))
    first = case.chain[at]
    x = case.forms[at]
    pads = case.chain[:at]
    if isinstance(first, Window) and first.pads_input:
        pads = (*pads, Pad(first.padding(x)[0]))
    padded = case.but(chain=pads)
    if pads and not padded.validation_error() and padded.category is not Class.INVALID:
        cells = next(oracle.readings(padded)).y
        data = tuple(cells.ravel().tolist()) if 0 < cells.size <= _SPELT_OUT else case.data
        others.append(edit.with_chain(case.but(data=data), chain, cells.shape))
    for other in others:
        if not other.validation_error() and features.openings(other) <= features.openings(case):
            yield other
