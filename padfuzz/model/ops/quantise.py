"""Quantise and dequantise. Between the two, a Pad of 0 is not a pad of real zeros."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import StrictStr

from padfuzz.model import spelling, values
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops.base import (
    BYTES,
    Choices,
    Feature,
    Form,
    Inexact,
    Mistake,
    Op,
    Range,
    Reading,
    Whole,
)
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.pad import Pad
from padfuzz.model.values import Array

_TIE = 2**-9  # this near to half a step, a kernel that works in integers may round either way


@dataclass(frozen=True)
class Linear(Op):
    scale: float = 1.0
    zero_point: Whole = 0

    computes = converts = True
    choices: ClassVar[Choices] = {"scale": (1.0, 0.5), "zero_point": (0, 1, 3)}
    traits: ClassVar[Offer] = {"zero point": (True, False)}
    features = (
        Feature("zero_point", "a zero point other than 0", lambda op, x: op.zero_point != 0),
    )

    @property
    def quantised_zero(self) -> int:
        return self.zero_point

    @classmethod
    def exact_fields(cls, fields: Mapping[str, Any], dtype: str) -> Mapping[str, Any]:
        return {**fields, "scale": 1.0}

    def linear_error(self, dtype: str) -> str:
        if not (2**-10 <= self.scale <= 2**10 and math.frexp(self.scale)[0] == 0.5):
            return "scale: must be a power of two from 2^-10 to 2^10"
        return (
            "" if values.fits([self.zero_point], dtype) else f"zero_point: {dtype} cannot hold it"
        )

    @staticmethod
    def draw_numbers(draw: Draw, dtype: str, traits: Traits) -> tuple[float, int]:
        points = (3, 7, 128) if dtype == "uint8" else (3, -2, -5)
        return draw.pick((1.0, 0.5, 0.5, 0.25)), draw.pick(points) * traits["zero point"]


@dataclass(frozen=True)
class Quantise(Linear):
    to: StrictStr = "uint8"

    name = "quantise"
    title = "quantising"
    dtypes = ("float32",)
    choices: ClassVar[Choices] = {**Linear.choices, "to": BYTES}
    traits: ClassVar[Offer] = {**Linear.traits, "to": BYTES}
    patterns: ClassVar = {
        "quantise pad dequantise": 3,
        "pad quantise": 1,
        "quantise pad dequantise conv": 1,
    }

    def settled(self, x: Form) -> Self:
        return self.but(to=spelling.dtype(self.to), scale=float(self.scale))

    def validation_error(self, x: Form) -> str:
        return self.linear_error(self.to) if self.to in BYTES else "to: must be uint8 or int8"

    def retyped(self, old: str, new: str) -> Self:
        return self.but(to=new) if self.to == old else self

    def output(self, x: Form) -> Form:
        return Form(x.shape, self.to)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        if 2 * held.slack > _TIE * self.scale or not math.isfinite(held.largest):
            raise Inexact("scale: its input is not exact enough to say which way it is rounded")
        largest = min(held.largest / self.scale + abs(self.zero_point), 255)
        return Range(largest, rounded=held.step < self.scale)

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        limits = np.iinfo(self.to)
        steps = x.astype(float) / self.scale
        y = np.clip(np.rint(steps) + self.zero_point, limits.min, limits.max)
        tied = np.asarray(abs(steps % 1 - 0.5) <= _TIE)
        free = tied if tied.any() else None
        yield Reading(np.asarray(y, self.to), lambda upstream: None, (), free)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(*cls.draw_numbers(draw, traits["to"], traits), traits["to"])


@dataclass(frozen=True)
class Dequantise(Linear):
    name = "dequantise"
    title = "dequantising"
    dtypes = BYTES
    patterns: ClassVar = {
        "dequantise pad quantise": 3,
        "dequantise average-pool quantise": 3,
        "dequantise max-pool quantise": 1,
        "pad dequantise": 1,
        "pad dequantise conv": 1,
    }
    mistakes = (
        Mistake(
            "fill-as-real",
            "zero-point-ignored",
            "takes the Pad's raw fill for a real value",
            lambda pad, op, x: [op, pad.but(value=float(pad.value))],
            Pad,
        ),
    )

    def validation_error(self, x: Form) -> str:
        return self.linear_error(x.dtype)

    def output(self, x: Form) -> Form:
        return Form(x.shape, "float32")

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        return Range((held.largest + abs(self.zero_point)) * self.scale, min(self.scale, 1))

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        y = (x.astype(float) - self.zero_point) * self.scale
        yield Reading(np.asarray(y, np.float32), lambda upstream: None)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(*cls.draw_numbers(draw, x.dtype, traits))


Quantise.mistakes = (
    Mistake(
        "fill-as-raw",
        "zero-point-ignored",
        "quantises first, and then pads with the fill as it is",
        lambda pad, op, x: [op, pad.retyped(x.dtype, op.to)],
        Pad,
    ),
)
