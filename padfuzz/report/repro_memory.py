"""The lines of a repro that lay out memory as the worker did: guards, `out` and raw bits."""

import math

import numpy as np

from padfuzz.model import values
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.values import Array
from padfuzz_backends.guards import MARGIN
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import LAYOUT_SOURCE, bits_dtype

_OUT_POISON = PATTERNS[0] ^ 0xFF
_PAGES = """\
page = mmap.PAGESIZE; room = np.frombuffer(mmap.mmap(-1, ({size} // page + 3) * page), np.uint8)
for guard in room[:page].ctypes, room[-page:].ctypes:  # any access to these two pages is fatal
    if hasattr(ctypes, 'windll'): ctypes.windll.kernel32.VirtualProtect(guard, \
ctypes.c_size_t(page), 1, (ctypes.c_ulong * 1)())
    else: ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(page), 0)
kept = np.ndarray(x.shape, x.dtype, room, {start}, x.strides); kept[...] = x; x = kept"""
_ALIGNMENT = 16  # bytes


def guarded_input(trial: Trial) -> str:
    """Lines that move `x` beside an unreadable page, if the bug is an access outside the input."""
    case = trial.case
    stray = trial.outcome.stray
    if not stray or stray.buffer != "input" or sanitised(trial):
        return ""
    x = _laid_out(case)
    reaches = [(n - 1) * step for n, step in zip(x.shape, x.strides)] if x.size else []
    size = sum(map(abs, reaches)) + x.itemsize if x.size else 0
    first = -sum(reach for reach in reaches if reach < 0)  # a reversed axis starts at its far end
    # Where it can, the script measures `x` itself, so that a reader may try other shapes.
    length = "x.nbytes" if size == x.nbytes else str(size)
    start = "page"
    if stray.end == "after":
        start = f"len(room) - page - {length}"
        # If it died beside the page at an aligned address, the repro keeps that alignment.
        if trial.fatal and case.layout != "unaligned":
            start = f"({start}) // {_ALIGNMENT} * {_ALIGNMENT}"
    return _PAGES.format(size=length, start=f"{start} + {first}" if first else start)


def _laid_out(case: Case) -> Array:
    """An array with the strides that the script's `x` has."""
    scope = {"np": np, "x": np.zeros(case.shape, values.dtype_of(case.dtype))}
    exec(LAYOUT_SOURCE[case.layout], scope)
    return np.asarray(scope["x"])


def sanitised(trial: Trial) -> bool:
    return "Sanitizer" in trial.outcome.message.partition("\n")[0]


def out_buffer(case: Case, exact: bool) -> str:
    """Lines that allocate `out`. An `exact` one has no guard values: a sanitiser has its own."""
    shape = case.forms[-1].shape
    size = math.prod(shape) * values.dtype_of(case.dtype).itemsize
    if exact:
        return f"out = np.full({size}, {_OUT_POISON:#x}, np.uint8).view(x.dtype).reshape({shape})"
    return (
        f"around = np.full({size} + 2 * {MARGIN}, {_OUT_POISON:#x}, np.uint8)  # shows any write\n"
        f"out = around[{MARGIN}:-{MARGIN}].view(x.dtype).reshape({shape})"
    )


def out_check(trial: Trial) -> list[str]:
    stray = trial.outcome.stray
    if not stray or stray.buffer != "out" or trial.fatal:
        return []
    part = f":{MARGIN}" if stray.end == "before" else f"-{MARGIN}:"
    message = f"the call wrote to memory {stray.end} out"
    return [f'assert (around[{part}] == {_OUT_POISON:#x}).all(), "{message}"']


def carried(array: Array, bits: bool) -> Array:
    """The array as a script holds it: as raw bits, if its library lacks the dtype."""
    return array.view(bits_dtype(array.dtype.name)) if bits else array
