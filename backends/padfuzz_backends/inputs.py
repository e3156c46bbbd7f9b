"""A job's input as an array, in its layout."""

from __future__ import annotations

import ctypes
import math
from typing import Any, Callable

import numpy as np

from .adapter import Job
from .source import FILENAME, LAYOUT_SOURCE, bits_dtype, dtype_of

_LAYOUTS = {name: compile(source, FILENAME, "exec") for name, source in LAYOUT_SOURCE.items()}


def _dtype(name: str, bits: bool) -> np.dtype[Any]:
    return dtype_of(bits_dtype(name) if bits else name)


def plain(job: Job, bits: bool, data: bytes) -> np.ndarray[Any, Any]:
    """`data` repeats if it is too short."""
    cells, size = np.frombuffer(data, _dtype(job.dtype, bits)), math.prod(job.shape)
    cells = cells.copy() if len(cells) == size else np.tile(cells, size // len(cells) + 1)[:size]
    scope: dict[str, Any] = {"np": np, "x": cells.reshape(job.shape)}
    exec(_LAYOUTS[job.layout], scope)
    arranged: np.ndarray[Any, Any] = scope["x"]
    return arranged


def placed(job: Job, bits: bool, data: bytes, place: Callable[[bytes, int], Any]) -> Any:
    """In the memory that `place` gives for some bytes and their distance from alignment."""
    if job.layout == "contiguous":
        return np.ndarray(job.shape, _dtype(job.dtype, bits), place(data, 0))
    x = plain(job, bits, data)
    if not x.size:
        return x
    reaches = [(n - 1) * step for n, step in zip(x.shape, x.strides)]
    below = -sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + x.itemsize
    image = ctypes.string_at(x.ctypes.data - below, size)  # with the gaps, as a repro has them
    skew = x.itemsize % 16 if job.layout == "unaligned" else 0
    moved = np.ndarray(x.shape, x.dtype, place(image, skew), below, x.strides)
    moved.flags.writeable = x.flags.writeable
    return moved
