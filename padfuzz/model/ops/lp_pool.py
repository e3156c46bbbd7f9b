"""Lp-pool: the p-norm of each window, to which padding adds nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import pool
from padfuzz.model.ops.base import (
    Choices,
    Feature,
    Form,
    Inexact,
    Range,
    Reading,
    Shape,
    Whole,
    summed,
)
from padfuzz.model.ops.interpretations import ANY, LP_KEEPS_LAST, Rules
from padfuzz.model.ops.patches import gather
from padfuzz.model.ops.pool import Pool
from padfuzz.model.values import Array

_ULPS = 8  # of the largest result; a root may be taken through a logarithm


@dataclass(frozen=True)
class LpPool(Pool):
    p: Whole = 2

    name = "lp-pool"
    title = "an Lp-pool"
    keeps = LP_KEEPS_LAST
    choices: ClassVar[Choices] = {**Pool.choices, "p": (2, 1, 3)}
    traits: ClassVar[Offer] = {**Pool.traits, "p": (2, 1, 3)}
    patterns: ClassVar = {"lp-pool": 4, "pad lp-pool": 2}
    features = (Feature("p", "p", lambda op, x: op.p), *pool.FEATURES)
    mistakes = pool.MISTAKES

    def validation_error(self, x: Form) -> str:
        return super().validation_error(x) if 1 <= self.p <= 8 else "p: must be from 1 to 8"

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        powers = Range(held.largest**self.p, held.step**self.p)
        total = summed(x, powers, powers.largest * self.taps, "kernel").largest
        largest = total ** (1 / self.p)
        slack = held.slack * self.taps + _ULPS * float(np.spacing(np.dtype(x.dtype).type(largest)))
        if 2 * slack > (total + powers.step) ** (1 / self.p) - largest:
            raise Inexact(f"kernel: one wrong cell of {self.taps} would not show in {x.dtype}")
        return Range(largest, 0, slack)

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        sizes = x.shape[2:]
        for spans, interpretations in self.placements(sizes, rules):
            _, origin = next(self.origins(sizes, spans))
            shape = (*x.shape[:2], *(span.size for span in spans))
            norms = (abs(gather(x, origin)) ** self.p).sum(axis=2) ** (1 / self.p)
            empty = (origin < 0).all(axis=0)
            free = np.broadcast_to(empty.reshape(shape[2:]), shape) if empty.any() else None
            yield Reading(
                norms.reshape(shape).astype(x.dtype), lambda upstream: None, interpretations, free
            )

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        pool = super().draw(draw, x, traits)
        return pool and pool.but(p=traits["p"])

    def formula(self, x: Array, cell: Shape) -> str:
        """A norm is no weighted sum, so a report shows none."""
        return ""
