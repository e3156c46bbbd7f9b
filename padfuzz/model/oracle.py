"""What padding should give, by index arithmetic alone. It shares no code with the kernels."""

import functools
import itertools
import math
from collections.abc import Iterator
from enum import StrEnum

import numpy as np

from padfuzz.model.case import Case, Pads, flat_input
from padfuzz.model.values import Array

FILL = -1  # the origin of a cell that holds the fill value


class Class(StrEnum):
    ORDINARY = "ordinary"  # has one right answer
    OPEN = "open"  # may be refused, or given any sound reading
    INVALID = "invalid"  # must be refused


def largest_pad(mode: str, n: int) -> float:
    """The largest ordinary pad for an axis of n cells."""
    if mode == "constant" or (mode == "edge" and n > 0):
        return math.inf
    return max(n - 1, 0) if mode == "reflect" else n


def classify(case: Case) -> Class:
    category = classify_pad(case.shape, case.pads, case.mode)
    if case.window and any(taps > n for taps, n in zip(case.window, case.padded_shape[2:])):
        return Class.OPEN if category is Class.ORDINARY else category
    return category


@functools.lru_cache(maxsize=1024)
def classify_pad(shape: tuple[int, ...], pads: Pads, mode: str) -> Class:
    padded = [n + before + after for n, (before, after) in zip(shape, pads)]
    if min(padded, default=0) < 0:
        return Class.INVALID
    if mode != "constant" and 0 in shape and 0 not in padded:
        return Class.INVALID
    for n, (before, after) in zip(shape, pads):
        if before < 0 or after < 0 or max(before, after) > largest_pad(mode, n):
            return Class.OPEN
    return Class.ORDINARY


def line(mode: str, n: int, before: int, after: int) -> Array:
    """The cell that each position of one padded axis copies. Negative pads crop afterwards."""
    position = np.arange(-before, n + after, dtype=np.int64)
    cells = np.arange(n, dtype=np.int64)
    if mode == "constant":
        return np.where((position >= 0) & (position < n), position, FILL)
    if mode == "edge":
        return np.minimum(np.maximum(position, 0), n - 1)
    period = {
        "wrap": [cells],  # 0 1 2
        "symmetric": [cells, cells[::-1]],  # 0 1 2 2 1 0
        "reflect": [cells, cells[-2:0:-1]],  # 0 1 2 1
    }[mode]
    cycle = np.concatenate(period)
    return cycle[position % len(cycle)]


def _readings(mode: str, n: int, before: int, after: int) -> dict[str, Array]:
    """The sound readings of one axis. There are two only if mixed signs make them differ."""
    pad_first = line(mode, n, before, after)
    head, tail = max(-before, 0), max(-after, 0)
    if mode != "constant" and before * after < 0 and head + tail < n:
        crop_first = head + line(mode, n - head - tail, max(before, 0), max(after, 0))
        if not np.array_equal(pad_first, crop_first):
            return {"pads first": pad_first, "crops first": crop_first}
    return {"": pad_first}


_short_readings = functools.lru_cache(maxsize=16384)(_readings)


def origins(shape: tuple[int, ...], pads: Pads, mode: str) -> Iterator[tuple[str, Array]]:
    """Each sound reading of a valid pad: its name, and the flat input index of each output cell."""
    return iter(_few_origins(shape, pads, mode) or _origins(shape, pads, mode))


@functools.lru_cache(maxsize=16)
def _few_origins(shape: tuple[int, ...], pads: Pads, mode: str) -> list[tuple[str, Array]]:
    """A geometry comes in several dtypes running, so small answers are kept."""
    small = math.prod([n + before + after for n, (before, after) in zip(shape, pads)]) <= 8192
    return list(_origins(shape, pads, mode)) if small else []


def _origins(shape: tuple[int, ...], pads: Pads, mode: str) -> Iterator[tuple[str, Array]]:
    padded = [n + before + after for n, (before, after) in zip(shape, pads)]
    if 0 in padded or 0 in shape:
        yield "", np.full(padded, FILL)
        return
    axes = [
        (_short_readings if size <= 64 else _readings)(mode, n, *pair).items()
        for n, size, pair in zip(shape, padded, pads)
    ]
    for choice in itertools.product(*axes):
        index = np.arange(math.prod(shape), dtype=np.int64).reshape(shape)
        for axis, (_, cells) in enumerate(choice):
            if pads[axis] != (0, 0):
                index = index.take(cells, axis)
                if mode == "constant":
                    index.swapaxes(0, axis)[cells == FILL] = FILL
        names = {name for name, _ in choice if name}
        yield " and ".join(sorted(names)), index


def output(case: Case, origin: Array, cells: Array | None = None) -> Array:
    """The result under one reading, after any operator that follows the pad."""
    cells = flat_input(case) if cells is None else cells
    if case.mode == "constant":  # FILL indexes the last element
        cells = np.concatenate([cells, np.array([case.value], cells.dtype)])
    padded = np.asarray(cells.take(origin))
    return _slide(case, padded) if case.window else padded


def gradient(case: Case, origin: Array) -> Array:
    """The exact adjoint: each input cell collects the upstream gradient of all its copies."""
    origin = origin.ravel()
    upstream = np.arange(origin.size) % 7 + 1
    copied = origin != FILL
    sums = np.bincount(origin[copied], upstream[copied], math.prod(case.shape))
    return sums.reshape(case.shape).astype(case.dtype)


def expected(case: Case) -> list[Array]:
    """Every sound result of a case: one as a rule, more for mixed signs, none if it is invalid."""
    if classify(case) is Class.INVALID:
        return []
    return [output(case, origin) for _, origin in origins(case.shape, case.pads, case.mode)]


def _slide(case: Case, padded: Array) -> Array:
    """A stride-1 pool, or a per-channel convolution whose weights count 1, 2, 3, ..."""
    sizes = [n - taps + 1 for n, taps in zip(padded.shape[2:], case.window)]
    views = []
    for offset in np.ndindex(case.window):
        spatial = [slice(at, at + size) for at, size in zip(offset, sizes)]
        views.append(padded[tuple([slice(None)] * 2 + spatial)])
    shifted = np.stack(views, axis=-1)
    if case.route == "pad-maxpool":
        return np.asarray(shifted.max(-1))
    if case.route == "pad-averagepool":
        return np.asarray(shifted.mean(-1))
    return np.asarray((shifted * np.arange(1, shifted.shape[-1] + 1)).sum(-1), np.float32)
