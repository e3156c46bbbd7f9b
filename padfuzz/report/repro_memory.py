"""The lines of a repro that lay out memory as the worker did: guards, `out` and raw bits."""

import math

from padfuzz.model import values
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.values import Array
from padfuzz_backends.guards import MARGIN
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import bits_dtype

_OUT_POISON = PATTERNS[0] ^ 0xFF
_PAGE = """\
reaches = [(n - 1) * step for n, step in zip(x.shape, x.strides)]
size, page = (sum(map(abs, reaches)) + x.itemsize) * bool(x.size), mmap.PAGESIZE
room = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
for guard in room[:page], room[-page:]:  # any access to these two pages is fatal
    where = ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page)
    if hasattr(ctypes, 'windll'): ctypes.windll.kernel32.VirtualProtect(*where, 1, \
(ctypes.c_ulong * 1)())
    else: ctypes.CDLL(None).mprotect(*where, 0)
start = {start} - sum(reach for reach in reaches if reach < 0) * bool(x.size)
kept = np.ndarray(x.shape, x.dtype, room, start, x.strides); kept[...] = x; x = kept"""


def guarded_input(trial: Trial) -> str:
    """Lines that move `x` beside an unreadable page, if the bug is an access outside the input."""
    stray = trial.outcome.stray
    if not stray or stray.buffer != "input" or sanitised(trial):
        return ""
    start = "page" if stray.end == "before" else "len(room) - page - size"
    # If it died beside the page at an aligned address, the repro keeps that alignment.
    aligned = trial.fatal and stray.end == "after" and trial.case.layout != "unaligned"
    return _PAGE.format(start=f"({start}) // 16 * 16" if aligned else start)


def sanitised(trial: Trial) -> bool:
    return "Sanitizer" in trial.outcome.message.partition("\n")[0]


def out_buffer(case: Case, exact: bool) -> str:
    """Lines that allocate `out`. An `exact` one has no guard values: a sanitiser has its own."""
    shape = case.forms[-1].shape
    size = math.prod(shape) * values.dtype_of(case.dtype).itemsize
    if exact:
        return f"out = np.full({size}, {_OUT_POISON:#x}, np.uint8).view(x.dtype).reshape({shape})"
    return (
        f"around = np.full({size} + 2 * {MARGIN}, {_OUT_POISON:#x}, np.uint8)  # poison\n"
        f"out = around[{MARGIN}:-{MARGIN}].view(x.dtype).reshape({shape})"
    )


def out_check(trial: Trial) -> list[str]:
    stray = trial.outcome.stray
    if not stray or stray.buffer != "out" or trial.fatal:
        return []
    part = f":{MARGIN}" if stray.end == "before" else f"-{MARGIN}:"
    return [f"assert (around[{part}] == {_OUT_POISON:#x}).all(), 'out-of-bounds: {stray.end} out'"]


def carried(array: Array, bits: bool) -> Array:
    """The array as a script holds it: as raw bits, if its library lacks the dtype."""
    return array.view(bits_dtype(array.dtype.name)) if bits else array
