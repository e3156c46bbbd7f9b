"""The cells under a window's taps, by the table that `Window.origins` gives."""

import math

import numpy as np

from padfuzz.model.ops.base import Shape
from padfuzz.model.ops.sides import FILL
from padfuzz.model.values import Array


def gather(x: Array, origin: Array, fill: float = 0) -> Array:
    """(N, C, taps, windows): what each tap of each window reads."""
    plane = math.prod(x.shape[2:])
    padded = np.empty((*x.shape[:2], plane + 2))  # FILL and OVERHANG index the end
    padded[:, :, :plane], padded[:, :, plane:] = x.reshape(*x.shape[:2], plane), fill
    return padded.take(origin, axis=2)


def scatter(patches: Array, origin: Array, sizes: Shape) -> Array:
    """The adjoint of `gather`: each cell sums what the taps that read it hold."""
    batch, channels, plane = len(patches), patches.shape[1], math.prod(sizes) + 1
    starts = np.arange(batch * channels, dtype=np.int64)[:, None] * plane
    places = starts + np.maximum(origin, FILL).ravel() % plane
    sums = np.bincount(places.ravel(), patches.ravel(), batch * channels * plane)
    return sums.reshape(batch, channels, plane)[:, :, :-1].reshape(batch, channels, *sizes)
