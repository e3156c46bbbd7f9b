"""Memory for a case's input and `out`, placed so that a stray read or write shows on that case."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
import weakref
from typing import Any, Sequence

import numpy as np

MARGIN = 4096  # bytes of guard values on each side of `out`, and of an input without pages
_ALIGNMENT = 16  # of malloc, and so of any array that a kernel has met before
_ROOM = 1 << 16  # kept between an input and the far page, so that a crash tells which end it was
_NEAR = 256  # bytes beside an input that are poisoned, so that no earlier input shows through
_POSIX = sys.platform != "win32"
# AddressSanitizer has guards of its own around what malloc gives, and knows the source line.
SANITISED = _POSIX and hasattr(ctypes.CDLL(None), "__asan_init")


class Margins:
    """Some memory between two runs of guard values."""

    def __init__(self, room: Any, start: int, size: int, patterns: Sequence[int]) -> None:
        self._room = room
        self._guards = [_GUARDS[pattern] for pattern in patterns]
        self._places = (slice(start - MARGIN, start), slice(start + size, start + size + MARGIN))
        for place, guard in zip(self._places, self._guards):
            room[place] = guard

    def overwritten(self) -> str:
        """Return the end whose guard values have changed: "before", "after" or neither ("")."""
        for end, place, guard in zip(("before", "after"), self._places, self._guards):
            if self._room[place] != guard:
                return end
        return ""


class Arena:
    """Holds one input at a time, between two unreadable pages."""

    def __init__(self) -> None:
        self._size = 0
        self._last_input: Any = lambda: None  # a weak reference
        self.margins: Margins | None = None

    def place(
        self, data: bytes, side: str, poison: int, patterns: Sequence[int] | None, skew: int = 0
    ) -> Any:
        """Return `data` as an array that lies against the page on one `side`, up to alignment.

        With `patterns`, or where there are no such pages, it lies between guard values instead.
        Its address is `skew` past an aligned one.
        """
        size = len(data)
        if SANITISED:
            memory = np.frombuffer(bytes(skew) + data, np.uint8).copy()
            return memory[skew:]
        # A kernel may keep its last input, and then that must stay as it was.
        if size + 2 * _ROOM > self._size or self._last_input() is not None:
            self._renew(size + size // 4 + 4 * _ROOM)
        room = self._room
        page = mmap.PAGESIZE
        if patterns or not _POSIX:
            start = page + _ROOM + skew
            self.margins = Margins(room, start, size, patterns or (poison, poison))
        else:
            last = page + self._size
            if side == "before":
                start = page + skew
            else:
                start = last - size - (last - size - skew) % _ALIGNMENT
            low = max(start - _NEAR, page)
            high = min(start + size + _NEAR, last)
            near = _POISONED[poison]
            room[low:start] = near[: start - low]
            room[start + size : high] = near[: high - start - size]
            self.margins = None
        room[start : start + size] = data
        memory = np.ndarray(size, np.uint8, room, start)
        self._last_input = weakref.ref(memory)
        return memory

    def _renew(self, size: int) -> None:
        page = mmap.PAGESIZE
        self._size = -(-size // page) * page
        if sys.platform == "win32":
            self._room = mmap.mmap(-1, self._size + 2 * page)
            return
        self._room = mmap.mmap(-1, self._size + 2 * page, mmap.MAP_PRIVATE)
        address = np.frombuffer(self._room, np.uint8).ctypes.data
        for start in (address, address + page + self._size):
            if _mprotect(ctypes.c_void_p(start), ctypes.c_size_t(page), 0):
                raise OSError("mprotect failed")


# Made once, or a library that reads past its own copy of the input could meet them on the heap.
_GUARDS = [bytes([pattern]) * MARGIN for pattern in range(256)]
_POISONED = [bytes([pattern]) * _NEAR for pattern in range(256)]
_mprotect: Any = ctypes.CDLL(None).mprotect if _POSIX else None


def output(shape: tuple[int, ...], dtype: Any, poison: int) -> tuple[Any, Margins | None]:
    """Return a poisoned buffer for a kernel to fill, and its margins."""
    size = math.prod(shape) * dtype.itemsize
    if SANITISED:
        return np.full(size, poison, np.uint8).view(dtype).reshape(shape), None
    room = bytearray([poison]) * (size + 2 * MARGIN)
    return np.ndarray(shape, dtype, room, MARGIN), Margins(room, MARGIN, size, (poison, poison))
