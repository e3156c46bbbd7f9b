"""Small operators that change values: cast, relu and sum. A fill must pass through them too."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import StrictStr

from padfuzz.model import spelling
from padfuzz.model.draw import Draw, Traits
from padfuzz.model.ops.base import (
    FLOATS,
    Choices,
    Feature,
    Form,
    Inexact,
    Mistake,
    Op,
    Range,
    Reading,
    Whole,
    summed,
)
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.pad import Pad
from padfuzz.model.values import Array

_NUMBERS = ("float32", "float64", "int32", "int64", "float16", "int8")


@dataclass(frozen=True)
class Cast(Op):
    to: StrictStr

    name = "cast"
    title = "a cast"
    dtypes = _NUMBERS
    computes = True
    converts = True
    choices: ClassVar[Choices] = {"to": _NUMBERS}
    traits = choices
    patterns: ClassVar = {"pad cast": 1, "cast pad": 1, "pad cast conv": 2, "pad cast max-pool": 1}
    features = (Feature("to", "a cast to {}", lambda op, x: op.to),)

    def settled(self, x: Form) -> Self:
        return self.but(to=spelling.dtype(self.to))

    def validation_error(self, x: Form) -> str:
        return (
            ""
            if self.to in _NUMBERS
            else f"to: {self.to!r:.40} is not one of {', '.join(_NUMBERS)}"
        )

    def output(self, x: Form) -> Form:
        return Form(x.shape, self.to)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        if (held.step < 1 or held.slack) and "int" in self.to:
            raise Inexact("to: its input must hold whole numbers")
        return summed(self.output(x), held, held.largest, "to")

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        yield Reading(x.astype(self.to), lambda upstream: upstream)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(traits["to"])


@dataclass(frozen=True)
class Relu(Op):
    name = "relu"
    title = "a relu"
    dtypes = FLOATS
    computes = True
    patterns: ClassVar = {
        "pad relu": 1,
        "relu pad": 1,
        "pad conv relu": 2,
        "pad relu max-pool": 1,
        "relu pad max-pool": 1,
    }
    mistakes = (
        Mistake(
            "pad-moved",
            "pad-folded",
            "moves the Pad past the relu and keeps its fill",
            lambda pad, op, x: [op, pad],
            Pad,
        ),
    )

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        if math.isnan(held.largest):
            raise Inexact("data: libraries differ on the relu of a NaN")
        return held

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        # An inexact sum of 0 may come out above it, and then passes a whole gradient.
        doubt = rules.winograd and not x.all()
        y = np.asarray(np.maximum(x, x.dtype.type(0)))
        slope = (x > 0).astype(np.uint8)  # the derivative: 1 where the input is positive, else 0
        yield Reading(y, lambda upstream: None if doubt else upstream * slope)


@dataclass(frozen=True)
class Sum(Op):
    axis: Whole = -1  # it stays, with length 1

    name = "sum"
    title = "a sum"
    dtypes = FLOATS[:2]
    computes = True
    choices: ClassVar[Choices] = {"axis": (-1, 0, 1, -2)}
    traits = choices
    patterns: ClassVar = {"pad sum": 2, "sum pad": 1}

    def validation_error(self, x: Form) -> str:
        rank = len(x.shape)
        return (
            ""
            if -rank <= self.axis < rank
            else f"axis: a shape of rank {rank} has no axis {self.axis}"
        )

    def output(self, x: Form) -> Form:
        at = self.axis % len(x.shape)
        return Form((*x.shape[:at], 1, *x.shape[at + 1 :]), x.dtype)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        return summed(x, held, held.largest * x.shape[self.axis], "axis")

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        yield Reading(
            x.sum(self.axis, keepdims=True), lambda upstream: np.broadcast_to(upstream, x.shape)
        )

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(traits["axis"])

    def with_axes(self, sources: Sequence[int | None]) -> Self:
        return self if -len(sources) <= self.axis < len(sources) else self.but(axis=-1)
