"""Right convolutions that round as a GPU's do, and one that is only nearly right."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


def _transforms(outputs, taps):
    """Toom-Cook matrices for F(outputs, taps): of the output, the weights and the data."""
    size = outputs + taps - 1

    def evaluation(degree):
        rows = np.vander(_POINTS[: size - 1], degree, increasing=True)
        return np.vstack([rows, np.eye(degree)[-1]])

    return evaluation(outputs).T, evaluation(taps), np.linalg.inv(evaluation(size)).T


def _padded(x, pads):
    return np.pad(x, [(0, 0), (0, 0), *pads])


def _strided(y, strides):
    return y[(slice(None), slice(None), *(slice(None, None, s) for s in strides))]


def _direct(x, w):
    axes = tuple(range(2, x.ndim))
    windows = sliding_window_view(x, w.shape[2:], axes)
    return np.moveaxis(np.tensordot(windows, w, ([1, *range(-len(axes), 0)], [1, *axes])), -1, 1)


def _along(matrix, array, axis):
    return np.moveaxis(np.tensordot(matrix.astype(array.dtype), array, (1, axis)), 0, axis)


def _winograd(x, w, tile):
    """On the last two axes at most, with every step rounded to the dtype."""
    if x.ndim > 4 or not set(w.shape[2:]) <= {2, 3} or not x.size:
        return _direct(x, w)
    sizes = [n - k + 1 for n, k in zip(x.shape[2:], w.shape[2:])]
    if min(sizes) < 1:
        raise ValueError("the window is larger than the input")
    x = _padded(x, [(0, -n % tile) for n in sizes])
    tiles = sliding_window_view(x, [tile + k - 1 for k in w.shape[2:]], range(2, x.ndim))
    tiles, axes = _strided(tiles, [tile] * len(sizes)), range(-len(sizes), 0)
    matrices = [_transforms(tile, k) for k in w.shape[2:]]
    for axis, (_, weights, data) in zip(axes, matrices):
        tiles, w = _along(data, tiles, axis), _along(weights, w, axis)
    at, inner = "hw"[: len(sizes)], "ij"[: len(sizes)]
    y = np.einsum(f"nc{at}{inner},mc{inner}->nm{at}{inner}", tiles, w)
    for axis, (output, _, _) in zip(axes, matrices):
        y = _along(output, y, axis)
    y = np.einsum(f"nm{at}{inner}->nm{''.join(map(''.join, zip(at, inner)))}", y)
    y = y.reshape(*y.shape[:2], *[-(-n // tile) * tile for n in sizes])
    return y[(..., *map(slice, sizes))]


def winograd(x, w, strides, pads):
    return _strided(_winograd(_padded(x, pads), w, 4), strides)


def winograd_in_halves(x, w, strides, pads):
    return _strided(_winograd(_padded(x, pads), w, 2), strides)


winograd_in_halves.supports = {"dtypes": ["float16"]}


def fft(x, w, strides, pads):
    x, axes = _padded(x, pads), tuple(range(2, x.ndim))
    if not x.size or any(np.less(x.shape[2:], w.shape[2:])):
        return _strided(_direct(x, w), strides)
    data, weights = (np.fft.rfftn(each, x.shape[2:], axes) for each in (x, w))
    y = np.fft.irfftn(np.einsum("nc...,mc...->nm...", data, weights.conj()), x.shape[2:], axes)
    valid = [slice(n - k + 1) for n, k in zip(x.shape[2:], w.shape[2:])]
    return _strided(y[(..., *valid)], strides).astype(x.dtype)


def off_by_a_fifth(x, w):
    return _direct(x, w) + x.dtype.type(0.2)


def off_by_a_cell_in_halves(x, w, strides, pads):
    return winograd_in_halves(x, w, strides, [pair[::-1] for pair in pads])


off_by_a_cell_in_halves.supports = winograd_in_halves.supports
