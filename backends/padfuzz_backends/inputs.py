"""A job's input as an array, in its layout."""

from __future__ import annotations

import ctypes
import math
from typing import Any, Callable

import numpy as np

from .adapter import Job
from .source import FILENAME, LAYOUT_SOURCE, bits_dtype, dtype_of

_LAYOUTS = {name: compile(source, FILENAME, "exec") for name, source in LAYOUT_SOURCE.items()}
# Gives memory that holds some bytes, at a distance from an aligned address.
Place = Callable[[bytes, int], Any]


def _dtype(name: str, bits: bool) -> np.dtype[Any]:
    return dtype_of(bits_dtype(name) if bits else name)


def plain(job: Job, bits: bool, data: bytes) -> np.ndarray[Any, Any]:
    """Return the input in ordinary memory. `data` repeats if it is too short."""
    cells = np.frombuffer(data, _dtype(job.dtype, bits))
    size = math.prod(job.shape)
    cells = cells.copy() if len(cells) == size else np.tile(cells, size // len(cells) + 1)[:size]
    scope: dict[str, Any] = {"np": np, "x": cells.reshape(job.shape)}
    exec(_LAYOUTS[job.layout], scope)
    arranged: np.ndarray[Any, Any] = scope["x"]
    return arranged


def placed(job: Job, bits: bool, data: bytes, place: Place) -> Any:
    """Return the same array as `plain`, in the memory that `place` provides.

    Running a layout's source and moving its result takes longer than a small pad. So a layout
    that has no gaps is written straight into place.
    """
    shape = job.shape
    layout = job.layout
    dtype = _dtype(job.dtype, bits)
    if layout == "contiguous":
        return np.ndarray(shape, dtype, place(data, 0))
    if not data:
        return plain(job, bits, data)
    if layout == "unaligned":
        return np.ndarray(shape, dtype, place(data, dtype.itemsize % 16))
    if layout == "read-only":
        x = np.ndarray(shape, dtype, place(data, 0))
        x.flags.writeable = False
        return x
    if layout == "transposed":
        stored = np.ndarray(shape, dtype, data).T
        return np.ndarray(stored.shape, dtype, place(stored.tobytes(), 0)).T
    if layout == "channels-last":
        rank = len(shape)
        stored = np.ndarray(shape, dtype, data).transpose(0, *range(2, rank), 1)
        x = np.ndarray(stored.shape, dtype, place(stored.tobytes(), 0))
        return x.transpose(0, rank - 1, *range(1, rank - 1))
    if layout == "broadcast":
        return _broadcast(np.ndarray(shape, dtype, data), data, place)
    return _moved(plain(job, bits, data), place)


def _broadcast(x: Any, data: bytes, place: Place) -> Any:
    """Only the first entry of the first axis that is longer than 1 is stored."""
    long_axes = [axis for axis, n in enumerate(x.shape) if n > 1]
    if len(long_axes) < 2:
        return np.ndarray(x.shape, x.dtype, place(data[: x.itemsize], 0), 0, (0,) * x.ndim)
    first, second = long_axes[:2]
    strides = (0,) * second + x.strides[second:]
    return np.ndarray(x.shape, x.dtype, place(data[: x.strides[first]], 0), 0, strides)


def _moved(x: Any, place: Place) -> Any:
    """Copy a view with its gaps, from its lowest cell to its highest, and keep its strides."""
    reaches = [(n - 1) * step for n, step in zip(x.shape, x.strides)]
    below = -sum([reach for reach in reaches if reach < 0])
    size = sum(map(abs, reaches)) + x.itemsize
    image = ctypes.string_at(x.ctypes.data - below, size)
    return np.ndarray(x.shape, x.dtype, place(image, 0), below, x.strides)
