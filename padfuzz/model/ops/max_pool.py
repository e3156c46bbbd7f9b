"""Max-pool, which never picks its padding."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import StrictBool

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import pool, window_mistakes
from padfuzz.model.ops.base import (
    BYTES,
    FLOATS,
    MOST_TERMS,
    Choices,
    Feature,
    Form,
    Inexact,
    Mistake,
    Range,
    Reading,
    Shape,
    Whole,
    adjoint,
)
from padfuzz.model.ops.interpretations import ANY, BY_PLANE, BY_TENSOR, Interpretations, Rules
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.patches import gather
from padfuzz.model.ops.pool import Pool
from padfuzz.model.values import Array, written


@dataclass(frozen=True)
class MaxPool(Pool):
    indices: StrictBool = False  # an extra output: each maximum's flat index in the input
    storage_order: Whole = 0  # 1 counts the indices by columns

    name = "max-pool"
    title = "a max-pool"
    function_names = ("max_?pool", "reduce_window")
    dtypes = (*FLOATS, *BYTES)
    choices: ClassVar[Choices] = {**Pool.choices, "indices": (False, True), "storage_order": (0, 1)}
    traits: ClassVar[Offer] = {**Pool.traits, "indices": ("none", "by rows", "by columns")}
    optional = ("storage_order",)
    revealing_data = ("negative", "mixed")  # a pad of 0 wins only over negative data
    patterns: ClassVar = {"max-pool": 14, "pad max-pool": 14, "max-pool pad": 1}

    @property
    def extra_outputs(self) -> tuple[str, ...]:
        return ("indices",) if self.indices else ()

    def validation_error(self, x: Form) -> str:
        return (
            super().validation_error(x)
            if self.storage_order in (0, 1)
            else "storage_order: must be 0 or 1"
        )

    def questions(self, x: Form, rules: Rules = ANY) -> list[str]:
        orders = self._orders(x.shape, rules)
        questions = super().questions(x, rules)
        return [*questions, BY_PLANE.question] if len(orders) > 1 else questions

    def _orders(self, shape: Shape, rules: Rules) -> list[tuple[Interpretations, int]]:
        """Each numbering of the indices, with how many leading axes it leaves in row order."""
        if not (self.indices and self.storage_order):
            return [((), len(shape))]
        if shape[0] * shape[1] < 2:
            return [((), 2)]
        both: list[tuple[Interpretations, int]] = [((BY_PLANE,), 2), ((BY_TENSOR,), 0)]
        return [order for order in both if rules.allow(order[0])]

    def neutral_fill(self, dtype: str) -> float:
        if "float" in dtype:
            return -math.inf
        return 0 if "uint" in dtype else -128

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        if math.isnan(held.largest):
            raise Inexact("data: libraries differ on the maximum of a NaN")
        return held

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        sizes = x.shape[2:]
        for spans, placed in self.placements(sizes, rules):
            _, origin = next(self.origins(sizes, spans))
            shape = (*x.shape[:2], *(span.size for span in spans))
            patches = gather(x, origin, -np.inf)
            best = patches.max(axis=2)
            empty = (origin < 0).all(axis=0)
            chosen = functools.partial(_chosen, patches, origin, x.shape, shape)
            y = np.where(empty, 0, best).reshape(shape).astype(x.dtype)
            free = np.broadcast_to(empty.reshape(shape[2:]), shape) if empty.any() else None
            back = functools.partial(_back, chosen, x.shape)
            for counted, rows in self._orders(x.shape, rules):
                indices = _recounted(chosen(), x.shape, rows) if self.indices else None
                yield Reading(y, back, placed + counted, free, None, indices)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        pool = super().draw(draw, x, traits)
        counted = traits["indices"]
        return pool and pool.but(
            indices=counted != "none", storage_order=int(counted == "by columns")
        )

    def formula(self, x: Array, cell: Shape) -> str:
        sizes = x.shape[2:]
        spans = self.placements(sizes)[0].spans
        _, origins = next(self.origins(sizes, spans))
        at = np.ravel_multi_index(cell[2:], [span.size for span in spans])
        taps = gather(x, origins)[cell[0], cell[1], :, at][origins[:, at] >= 0]
        return f"max({', '.join(map(written, taps))})" if len(taps) <= MOST_TERMS else ""


def _chosen(patches: Array, origin: Array, shape: Shape, out: Shape) -> Array:
    """The flat index of each window's maximum, or -1 for a tie."""
    plane = math.prod(shape[2:])
    planes = np.arange(math.prod(shape[:2]), dtype=np.int64).reshape(*shape[:2], 1) * plane
    winners = (patches == patches.max(axis=2, keepdims=True)) & (origin >= 0)
    first = np.where(winners, origin, plane).min(axis=2)
    tied = first != np.where(winners, origin, -1).max(axis=2)
    return np.where(tied, -1, planes + first).reshape(out)


def _recounted(indices: Array, shape: Shape, rows: int) -> Array:
    """Row-major indices, counted by columns on all axes after the first `rows`."""
    axes = [*range(rows), *range(len(shape) - 1, rows - 1, -1)]
    # Libraries give int64 indices, but NumPy 1 on Windows counts in int32 by default.
    numbers = np.arange(math.prod(shape), dtype=np.int64)
    counted = numbers.reshape([shape[axis] for axis in axes]).transpose(axes)
    return np.asarray(np.append(counted, -1)[indices])


def _back(chosen: Callable[[], Array], shape: Shape, upstream: Array) -> Array | None:
    """The backward pass. Which of several equal cells gets the gradient is open."""
    cells = chosen()
    return None if (cells < 0).any() else adjoint(cells, upstream, shape)


MaxPool.features = (
    Feature("indices", "indices", lambda op, x: op.indices, notable=True),
    Feature(
        "storage_order",
        "storage_order 1",
        lambda op, x: bool(op.storage_order),
        notable=True,
        attribute="storage_order=1",
    ),
    *pool.FEATURES,
)
MaxPool.mistakes = (
    Mistake(
        "pads-with-0",
        "pool-pads-with-zero",
        "pads with 0, which wins over negative data",
        window_mistakes.padded_apart,
    ),
    *pool.MISTAKES,
    Mistake(
        "crop-cancelled",
        "pad-folded",
        "lets the Pad's crop cancel the pool's own padding, and so reads cropped cells",
        window_mistakes.cancelling,
        Pad,
    ),
)
