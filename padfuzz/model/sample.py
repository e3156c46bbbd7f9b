"""The oracle for a pad that is too large to hold twice: it works out only some of the cells."""

import math
import random

import numpy as np

from padfuzz.model import values
from padfuzz.model.case import Case, ramp_period
from padfuzz.model.ops import sides
from padfuzz.model.ops.base import Class, Reading
from padfuzz.model.values import Array

_RUN = 64  # neighbouring cells at each place
_RANDOM_PLACES = 2000


def cycle(case: Case) -> Array:
    """The input's first cells, after which it repeats."""
    data = values.listed(case.data, case.dtype)
    period = ramp_period(case) or 1
    length = 11 * period if isinstance(data, str) else len(data)  # bools repeat after 11
    return values.cells(min(length, math.prod(case.shape)), case.dtype, data, period)


def probes(case: Case) -> Array:
    """Flat positions in the output: the edges of the data, powers of two, and random ones."""
    shape = case.forms[-1].shape
    size = math.prod(shape)
    rng = random.Random(0)
    if case.category is Class.INVALID or not size:
        return np.zeros(0, np.int64)
    places = [size, *(2**k for k in range(size.bit_length()))]
    for _ in range(_RANDOM_PLACES):
        edges = [(0, b, b + n, m - 1) for n, (b, _), m in zip(case.shape, case.pads, shape)]
        cell = [
            min(rng.choice((*at, *[rng.randrange(m)] * 4)), m - 1) for at, m in zip(edges, shape)
        ]
        places.append(int(np.ravel_multi_index(cell, shape)))
    runs = np.array(places, np.int64)[:, None] + np.arange(-_RUN // 2, _RUN // 2)
    return np.unique(np.clip(runs, 0, size - 1))


def reading(case: Case) -> Reading:
    """Its `y` holds the cells at `probes`."""
    origin = np.zeros(len(at := probes(case)), np.int64)
    for position, n, (before, _) in zip(
        np.unravel_index(at, case.forms[-1].shape), case.shape, case.pads
    ):
        cell = sides.copied(case.mode, n, position - before)
        origin = np.where((origin < 0) | (cell < 0), sides.FILL, origin * n + cell)
    cells = np.append(cycle(case), np.array([case.value], values.dtype_of(case.dtype)))
    y = cells[np.where(origin < 0, -1, origin % max(len(cells) - 1, 1))]
    return Reading(y, lambda upstream: None)


def memory(case: Case) -> int:
    """The bytes that a sound library may need: the input, and the output three times."""
    if case.category is Class.INVALID:
        return 0
    cells = math.prod(case.shape) + 3 * math.prod(case.forms[-1].shape)
    return cells * values.dtype_of(case.dtype).itemsize
