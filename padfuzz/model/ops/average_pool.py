"""Average-pool, whose divisor counts the padding only if it is told to."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import StrictBool

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import pool, window_mistakes
from padfuzz.model.ops.base import Choices, Feature, Form, Inexact, Mistake, Range, Reading, summed
from padfuzz.model.ops.interpretations import (
    ANY,
    COUNTS_OVERHANG,
    SKIPS_OVERHANG,
    Interpretations,
    Rules,
)
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.patches import gather, scatter
from padfuzz.model.ops.pool import Pool
from padfuzz.model.ops.sides import FILL
from padfuzz.model.ops.window import OVERHANG
from padfuzz.model.values import Array

_ULPS = 8  # of the largest input; libraries sum in their own order, or multiply by a reciprocal


@dataclass(frozen=True)
class AveragePool(Pool):
    count_include_pad: StrictBool = False

    name = "average-pool"
    title = "an average-pool"
    function_names = ("(avg|average)_?pool", "reduce_window")
    choices: ClassVar[Choices] = {**Pool.choices, "count_include_pad": (False, True)}
    traits: ClassVar[Offer] = {**Pool.traits, "count_include_pad": (False, True)}
    patterns: ClassVar = {"average-pool": 12, "pad average-pool": 14}

    def open_cells(self, x: Form, rules: Rules = ANY) -> list[str]:
        if not self.count_include_pad:
            return super().open_cells(x)
        axes = zip(self.axes(x), self.spans(x), self.strides, self.reach)
        beyond = any((span.size - 1) * s + r > n + b + a for (n, b, a), span, s, r in axes)
        either = rules.allow((SKIPS_OVERHANG,)) and rules.allow((COUNTS_OVERHANG,))
        return [SKIPS_OVERHANG.question] if beyond and either and not self.no_window(x) else []

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        summed(x, held, held.largest * self.taps, "kernel")
        slack = held.slack + _ULPS * float(np.spacing(np.dtype(x.dtype).type(held.largest)))
        # One wrong cell moves an average by a step over the taps, which the slack must not hide.
        if 2 * slack * self.taps > held.step:
            raise Inexact(f"kernel: one wrong cell of {self.taps} would not show in {x.dtype}")
        return Range(held.largest, 0, slack)

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        sizes = x.shape[2:]

        def back(origin: Array, divisor: Array, upstream: Array) -> Array | None:
            shares = upstream.reshape(*x.shape[:2], 1, len(divisor)) / np.maximum(divisor, 1)
            return scatter(shares.repeat(self.taps, axis=2), origin, sizes)

        for spans, placed in self.placements(sizes, rules):
            _, origin = next(self.origins(sizes, spans))
            shape = (*x.shape[:2], *(span.size for span in spans))
            sums = gather(x, origin).sum(axis=2)
            counted: dict[Interpretations, int] = {(): FILL if self.count_include_pad else 0}
            if self.count_include_pad and (origin == OVERHANG).any():
                counted = {(SKIPS_OVERHANG,): FILL, (COUNTS_OVERHANG,): OVERHANG}
            for interpretations in filter(rules.allow, counted):
                divisor = (origin >= counted[interpretations]).sum(axis=0)
                y = (sums / np.maximum(divisor, 1)).reshape(shape).astype(x.dtype)
                free = (
                    None
                    if divisor.all()
                    else np.broadcast_to(divisor.reshape(shape[2:]) == 0, shape)
                )
                backward = functools.partial(back, origin, divisor)
                yield Reading(y, backward, placed + interpretations, free)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        pool = super().draw(draw, x, traits)
        return pool and pool.but(count_include_pad=traits["count_include_pad"])


AveragePool.features = (
    Feature(
        "count_include_pad", "count_include_pad", lambda op, x: op.count_include_pad, notable=True
    ),
    *pool.FEATURES,
)
AveragePool.mistakes = (
    Mistake(
        "counts-pad",
        "wrong-divisor",
        "counts the padding in the divisor",
        lambda op, x: [op.but(count_include_pad=True)],
    ),
    window_mistakes.ignoring(
        "count_include_pad", "wrong-divisor", "leaves the padding out of the divisor"
    ),
    *pool.MISTAKES,
    Mistake(
        "folded-counted",
        "pad-folded",
        "folds the Pad into the pool, and then counts all padding",
        window_mistakes.folding(True, count_include_pad=True),
        Pad,
    ),
)
