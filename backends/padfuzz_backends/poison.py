"""Fill fresh memory with a chosen byte, so that cells a kernel never writes show."""

from __future__ import annotations

import ctypes
import functools
import platform
import sys
from typing import Any, Callable

import numpy as np

# A cell that holds the first pattern in one run and the second in the next was never written.
PATTERNS = (0xA5, 0x5A)
_M_PERTURB = -6
_NUMPY_CACHE_BYTES = 1024


class Poison:
    def __init__(self) -> None:
        self.pattern = PATTERNS[0]
        self._mallopt = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else None
        # NumPy reuses small blocks without asking malloc. Numba knows these two by identity.
        if "numba" not in sys.modules:
            for name in ("empty", "empty_like"):
                setattr(np, name, self._filling(getattr(np, name)))

    def use(self, pattern: int) -> None:
        self.pattern = pattern
        if self._mallopt:
            self._mallopt(_M_PERTURB, pattern ^ 0xFF)  # glibc fills with the complement

    def scribble(self, size: int) -> None:
        """Dirty the block that the next allocation of `size` bytes is likely to reuse."""
        if size < _NUMPY_CACHE_BYTES or not self._mallopt:
            np.ndarray(size, np.uint8).fill(self.pattern)

    def _filling(self, allocate: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(allocate)
        def filled(*args: Any, **kwargs: Any) -> Any:
            array = allocate(*args, **kwargs)
            if array.size and not array.dtype.hasobject:
                array.ravel("K").view(np.uint8).fill(self.pattern)
            return array

        return filled
