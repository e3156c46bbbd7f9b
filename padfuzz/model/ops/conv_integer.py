"""Integer convolutions, which pad with their zero point: ConvInteger and QLinearConv."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from padfuzz.model import values
from padfuzz.model.ops import window
from padfuzz.model.ops.base import (
    BYTES,
    Choices,
    Feature,
    Form,
    Mistake,
    Range,
    Reading,
    Whole,
    summed,
)
from padfuzz.model.ops.conv import DENSE, WEIGHTED_FEATURES, WEIGHTED_MISTAKES, Weighted
from padfuzz.model.ops.window import gather
from padfuzz.model.values import Array


@dataclass(frozen=True)
class ConvInteger(Weighted):
    """The weights have the input's dtype. Unsigned ones are raised by 4, so none is negative."""

    zero_point: Whole = 0
    weight_zero_point: Whole = 0

    name, title = "conv-integer", "an integer convolution"
    dtypes, converts = BYTES, True
    choices: ClassVar[Choices] = {
        **Weighted.choices,
        "zero_point": (0, 1, 3),
        "weight_zero_point": (0, 1),
    }
    patterns: ClassVar = {"conv-integer": 3, "pad conv-integer": 3}
    biased: ClassVar[bool] = False

    def flaw(self, x: Form) -> str:
        numbers = {
            name: [getattr(self, name)] for name in vars(self) if name.endswith("zero_point")
        }
        flaw = super().flaw(x) or ("bias: it has none" if self.bias and not self.biased else "")
        for field, given in {**numbers, "weights": self.weight_cycle(x.dtype)}.items():
            if not flaw and not values.fits(given, x.dtype):
                return f"{field}: {x.dtype} cannot hold it"
        return flaw or ('weights: "diagonal" is for floats' if self.weights == "diagonal" else "")

    def weight_cycle(self, dtype: str) -> tuple[int, ...]:
        if self.weights == "dense" and dtype == "uint8":
            return tuple(weight + 4 for weight in DENSE)
        return super().weight_cycle(dtype)

    def output(self, x: Form) -> Form:
        return super().output(x)._replace(dtype="int32")

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        weight = max(map(abs, self.weight_cycle(x.dtype))) + abs(self.weight_zero_point)
        gain = self.taps * x.shape[1] // self.groups * weight
        largest = gain * (held.largest + abs(self.zero_point)) + 7
        return summed(x._replace(dtype="float32"), held, largest, "kernel")  # some sum in floats

    def readings(self, x: Array) -> Iterator[Reading]:
        (w, b), sizes = self.arrays(x), x.shape[2:]
        for spans, name, _ in self.placements(sizes):
            _, origin = next(self.origins(sizes, spans))
            patches = gather(x, origin, self.zero_point) - self.zero_point
            sums = self.mix(w - self.weight_zero_point, patches)
            y = sums.reshape(len(x), len(w), *(span.size for span in spans)) + b
            yield Reading(self.stored(y, x), lambda upstream: None, name)

    def stored(self, sums: Array, x: Array) -> Array:
        return sums.astype(np.int32)

    @classmethod
    def draw(cls, rng: random.Random, x: Form) -> Self:
        op = super().draw(rng, x)
        points = (1, 3, 7, 8, 128) if x.dtype == "uint8" else (1, 3, -2, -5)
        weight = rng.choice((4, 4, 1, 0) if x.dtype == "uint8" else (0, 0, 1))
        return op.but(
            zero_point=rng.choice(points), weight_zero_point=weight, bias=op.bias and cls.biased
        )


@dataclass(frozen=True)
class ConvQuantised(ConvInteger):
    """The scales cancel, so the output is the sum, moved by its zero point and saturated."""

    output_zero_point: Whole = 0

    name, title = "conv-quantised", "a quantised convolution"
    converts, biased = False, True
    choices: ClassVar[Choices] = {**ConvInteger.choices, "output_zero_point": (0, 1, 100)}
    patterns: ClassVar = {"conv-quantised": 3, "pad conv-quantised": 3}

    def output(self, x: Form) -> Form:
        return super().output(x)._replace(dtype=x.dtype)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        return super().range(x, held, winograd)._replace(largest=255)

    def stored(self, sums: Array, x: Array) -> Array:
        limits = np.iinfo(x.dtype)
        return np.asarray(np.clip(sums + self.output_zero_point, limits.min, limits.max), x.dtype)

    @classmethod
    def draw(cls, rng: random.Random, x: Form) -> Self:
        op = super().draw(rng, x)
        middle = 128 if x.dtype == "uint8" else 0
        # Far from the data, a zero point would saturate every cell.
        return op.but(
            zero_point=min(op.zero_point, 8), output_zero_point=middle + rng.choice((-3, 1, 2))
        )

    def step(self, x: Form, out: Form) -> dict[str, Any]:
        return {**super().step(x, out), "scales": (0.5, 0.25, 0.125)}


ConvInteger.features = (
    Feature("zero_point", "a zero point other than 0", lambda op, x: op.zero_point != 0),
    Feature(
        "weight_zero_point",
        "a weight zero point other than 0",
        lambda op, x: op.weight_zero_point != 0,
    ),
    *WEIGHTED_FEATURES,
)
ConvInteger.mistakes = (
    Mistake(
        "pads-with-0",
        "zero-point-ignored",
        "pads with 0, not with the zero point",
        window.padded_apart,
    ),
    window.ignoring("zero_point", "zero-point-ignored", "ignores the input's zero point", 0),
    window.ignoring(
        "weight_zero_point", "zero-point-ignored", "ignores the weights' zero point", 0
    ),
    *WEIGHTED_MISTAKES,
)
