"""Vectorised padding in NumPy, forward and backward."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from .geometry import output_shape

# Borders are written while the block that they belong to is still in cache.
_BLOCK_BYTES = 1 << 22


def pad(
    x: Any, pads: Sequence[Sequence[int]], mode: str = "constant", value: Any = 0
) -> np.ndarray[Any, Any]:
    """Return a padded copy of `x`, given one `(before, after)` pair per axis.

    `mode` is constant, edge, reflect, symmetric or wrap. Oversize pads repeat. Negative pads
    crop, after the other side is padded. Raises ValueError where no result exists.
    """
    x = np.asarray(x)
    out = np.empty(output_shape(x.shape, pads, mode), x.dtype)
    if out.size == 0:
        return out
    fill = np.array(value if mode == "constant" else 0, x.dtype)
    if mode != "constant" and any(min(pair) < 0 for pair in pads):
        # A border may copy cells that are cropped away, so gather from the input.
        out[...] = x[np.ix_(*_sources(x.shape, pads, mode))]
    elif out.nbytes > _BLOCK_BYTES and x.ndim > 1 and not any(pads[0]):
        rows = max(1, _BLOCK_BYTES // out[0].nbytes)
        _in_blocks(out, x, pads, mode, fill, rows)
    else:
        _fill(out, x, pads, mode, fill)
    return out


def pad_backward(
    grad: Any, shape: Sequence[int], pads: Sequence[Sequence[int]], mode: str = "constant"
) -> np.ndarray[Any, Any]:
    """The gradient for an input of `shape`, given the gradient `grad` of `pad`'s output."""
    result: np.ndarray[Any, Any] = np.array(grad)
    if result.shape != output_shape(shape, pads, mode):
        raise ValueError(f"grad has shape {result.shape}, which is not the padded shape")
    if result.size == 0 or 0 in shape:
        return np.zeros(shape, result.dtype)
    for axis, (n, source) in enumerate(zip(shape, _sources(shape, pads, mode))):
        copied = (source >= 0) & (source < n)
        rows = np.moveaxis(result, axis, 0)
        summed = np.zeros((n, *rows.shape[1:]), result.dtype)
        np.add.at(summed, source[copied], rows[copied])
        result = np.moveaxis(summed, 0, axis)
    return result


def _fold(position: Any, n: int, mode: str) -> Any:
    if mode == "constant":
        return position
    if mode == "wrap":
        return position % n
    if mode == "edge" or n == 1:
        return np.clip(position, 0, n - 1)
    period = 2 * n - 2 if mode == "reflect" else 2 * n
    position = position % period
    mirror = period if mode == "reflect" else period - 1
    return np.minimum(position, mirror - position)


def _sources(shape: Sequence[int], pads: Sequence[Sequence[int]], mode: str) -> list[Any]:
    return [_fold(np.arange(-b, n + a, dtype=np.int64), n, mode) for n, (b, a) in zip(shape, pads)]


def _in_blocks(out: Any, x: Any, pads: Any, mode: str, fill: Any, rows: int) -> None:
    for start in range(0, len(x), rows):
        block = slice(start, start + rows)
        if rows == 1 and x.ndim > 2 and not any(pads[1]):
            inner = max(1, _BLOCK_BYTES // out[0, 0].nbytes)
            _in_blocks(out[start], x[start], pads[1:], mode, fill, inner)
        else:
            _fill(out[block], x[block], pads, mode, fill)


def _fill(out: Any, x: Any, pads: Any, mode: str, fill: Any) -> None:
    kept = []
    inner = []
    for n, size, (before, _) in zip(x.shape, out.shape, pads):
        start = min(max(before, 0), size)
        stop = max(min(before + n, size), start)
        inner.append(slice(start, stop))
        kept.append(slice(start - before, stop - before) if stop > start else slice(0, 0))
    out[tuple(inner)] = x[tuple(kept)]
    # Last axis first, so that the earlier axes copy whole rows, corners included.
    for axis in reversed(range(x.ndim)):
        lead = tuple(inner[:axis])
        n = x.shape[axis]
        middle = inner[axis]
        for start, stop in ((0, middle.start), (middle.stop, out.shape[axis])):
            if start == stop:
                continue
            if mode == "constant":
                out[(*lead, slice(start, stop))] = fill
            else:
                source = _border(start - middle.start, stop - middle.start, n, mode, middle.start)
                out[(*lead, slice(start, stop))] = out[(*lead, source)]


def _border(start: int, stop: int, n: int, mode: str, offset: int) -> Any:
    """Where positions `start` to `stop` copy from: a slice if they stay within one period."""
    if mode == "edge":
        end = offset + (0 if start < 0 else n - 1)
        return slice(end, end + 1)
    if stop - start >= n:
        return _fold(np.arange(start, stop, dtype=np.int64), n, mode) + offset
    if mode == "wrap":
        return slice(offset + start % n, offset + start % n + stop - start)
    mirror = 0 if start < 0 else 2 * n - 2
    if mode == "symmetric":  # which repeats the edge
        mirror += -1 if start < 0 else 1
    end = offset + mirror - stop
    return slice(offset + mirror - start, end if end >= 0 else None, -1)
