"""Integer convolutions, which pad with their zero point: ConvInteger and QLinearConv."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import StrictBool, StrictStr

from padfuzz.model import spelling, values
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import window_mistakes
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
from padfuzz.model.ops.conv import DENSE, WEIGHTED_FEATURES, WEIGHTED_MISTAKES, Conv, Weighted
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.patches import gather
from padfuzz.model.values import Array

_UNSIGNED_OFFSET = -min(DENSE)


@dataclass(frozen=True)
class ConvInteger(Weighted):
    """Unsigned dense weights are raised by 4, so that none is negative."""

    zero_point: Whole = 0
    weight_zero_point: Whole = 0
    weight_dtype: StrictStr = ""  # the input's, if it is empty

    name = "conv-integer"
    title = "an integer convolution"
    dtypes = BYTES
    converts = True
    choices: ClassVar[Choices] = {
        **Weighted.choices,
        "zero_point": (0, 1, 3),
        "weight_zero_point": (0, 1),
        "weight_dtype": ("", *BYTES),
    }
    traits: ClassVar[Offer] = {
        **{name: values for name, values in Weighted.traits.items() if name != "bias"},
        "weights' dtype": ("int8", "uint8"),
        "zero point": (True, False),
        "skewed weights": (False, True),  # their zero point is not in their middle
    }
    optional: ClassVar[Sequence[str]] = ("weight_dtype",)
    patterns: ClassVar = {"conv-integer": 3, "pad conv-integer": 3}
    biased: ClassVar[bool] = False

    @property
    def family(self) -> str:
        return "ConvInteger"

    @property
    def quantised_zero(self) -> int:
        return self.zero_point

    @classmethod
    def exact_fields(cls, fields: Mapping[str, Any], dtype: str) -> Mapping[str, Any]:
        """The weights are padfuzz's own, so their zero point is too."""
        unsigned = fields.get("weight_dtype", dtype) == "uint8"
        return {**fields, "weight_zero_point": _UNSIGNED_OFFSET if unsigned else 0}

    def settled(self, x: Form) -> Self:
        dtype = spelling.dtype(self.weight_dtype)
        return super().settled(x).but(weight_dtype="" if dtype == x.dtype else dtype)

    def validation_error(self, x: Form) -> str:
        if self.weight_dtype and self.weight_dtype not in set(BYTES) - {x.dtype}:
            return "weight_dtype: must be uint8 or int8"
        numbers = {
            name: [value] for name, value in self.fields().items() if name.endswith("zero_point")
        }
        problem = super().validation_error(x) or (
            "bias: it has none" if self.bias and not self.biased else ""
        )
        for field, given in {**numbers, "weights": self.weight_cycle(x.dtype)}.items():
            dtype = self.weight_type(x.dtype) if field.startswith("weight") else x.dtype
            if not problem and not values.fits(given, dtype):
                return f"{field}: {dtype} cannot hold it"
        return problem or (
            'weights: "diagonal" is for floats' if self.weights == "diagonal" else ""
        )

    def retyped(self, old: str, new: str) -> Self:
        return self.but(weight_dtype=old) if self.weight_dtype == new else self

    def weight_type(self, dtype: str) -> str:
        return self.weight_dtype or dtype

    def weight_cycle(self, dtype: str) -> tuple[int, ...]:
        if self.weights == "dense" and self.weight_type(dtype) == "uint8":
            return tuple(weight + _UNSIGNED_OFFSET for weight in DENSE)
        return super().weight_cycle(dtype)

    def output(self, x: Form) -> Form:
        return super().output(x)._replace(dtype="int32")

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        weight = self.largest_weight(x.dtype) + abs(self.weight_zero_point)
        gain = self.taps * x.shape[1] // self.groups * weight
        largest = gain * (held.largest + abs(self.zero_point)) + 7
        return summed(x._replace(dtype="float32"), held, largest, "kernel")  # some sum in floats

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        (w, b) = self.arrays(x)
        sizes = x.shape[2:]
        for spans, interpretations in self.placements(sizes, rules):
            _, origin = next(self.origins(sizes, spans))
            patches = gather(x, origin, self.zero_point) - self.zero_point
            sums = self.mix(w - self.weight_zero_point, patches)
            y = sums.reshape(len(x), len(w), *(span.size for span in spans)) + b
            yield Reading(self.stored(y, x), lambda upstream: None, interpretations)

    def stored(self, sums: Array, x: Array) -> Array:
        return sums.astype(np.int32)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        op = super().draw(draw, x, traits)
        held = traits["weights' dtype"]
        points = (1, 3, 7, 8, 128) if x.dtype == "uint8" else (1, 3, -2, -5)
        if op is None:
            return None
        zero_point = draw.pick(points)
        weight_zero_point = 4 if held == "uint8" else 0  # the middle of the weights
        if traits["skewed weights"]:
            weight_zero_point = draw.below(2) if held == "uint8" else draw.between(1, 2)
        return op.but(
            weight_dtype="" if held == x.dtype else held,
            zero_point=zero_point if traits["zero point"] else 0,
            weight_zero_point=weight_zero_point,
        )

    def step(self, x: Form, out: Form) -> dict[str, Any]:
        return {**super().step(x, out), "weight_dtype": self.weight_type(x.dtype)}


@dataclass(frozen=True)
class ConvQuantised(ConvInteger):
    """The scales cancel, so the output is the sum, moved by its zero point and saturated."""

    output_zero_point: Whole = 0
    per_channel: StrictBool = False  # each filter has a scale: every third doubles its sum

    name = "conv-quantised"
    title = "a quantised convolution"
    converts = False
    biased = True
    choices: ClassVar[Choices] = {
        **ConvInteger.choices,
        "output_zero_point": (0, 1, 100),
        "per_channel": (False, True),
    }
    traits: ClassVar[Offer] = {
        **Weighted.traits,
        **ConvInteger.traits,
        "per_channel": (False, True),
    }
    optional = ("weight_dtype", "per_channel")
    patterns: ClassVar = {"conv-quantised": 3, "pad conv-quantised": 3}

    @classmethod
    def exact_fields(cls, fields: Mapping[str, Any], dtype: str) -> Mapping[str, Any]:
        """Small sums do not saturate around a zero point near the middle of the dtype."""
        middle = 128 if dtype == "uint8" else 0
        return {**super().exact_fields(fields, dtype), "output_zero_point": middle + 1}

    def output(self, x: Form) -> Form:
        return super().output(x)._replace(dtype=x.dtype)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        return super().range(x, held, winograd)._replace(largest=255)

    def _factors(self, filters: int) -> list[int]:
        return [1 + (at % 3 == 0) for at in range(filters)] if self.per_channel else [1]

    def stored(self, sums: Array, x: Array) -> Array:
        limits = np.iinfo(x.dtype)
        sums = sums * np.reshape(self._factors(sums.shape[1]), (-1, *[1] * len(self.kernel)))
        return np.asarray(np.clip(sums + self.output_zero_point, limits.min, limits.max), x.dtype)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        op = super().draw(draw, x, traits)
        middle = 128 if x.dtype == "uint8" else 0
        return op and op.but(
            per_channel=traits["per_channel"],
            zero_point=min(op.zero_point, 8),  # far from the data, it would saturate every cell
            output_zero_point=middle + draw.pick((1, -3, 2)),
        )

    def step(self, x: Form, out: Form) -> dict[str, Any]:
        each = [0.25 * factor for factor in self._factors(out.shape[1])]
        return {**super().step(x, out), "scales": (0.5, each if self.per_channel else 0.25, 0.125)}

    def unquantised(self, options: Sequence[tuple[str, str]]) -> Conv | None:
        if ("quantised", "qdq") not in options:
            return None
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(Weighted)}
        return Conv(**shared)


ConvInteger.features = (
    Feature("zero_point", "a zero point other than 0", lambda op, x: op.zero_point != 0),
    Feature(
        "weight_zero_point",
        "a weight zero point other than 0",
        lambda op, x: op.weight_zero_point != 0,
    ),
    Feature(
        "mixed_dtypes",
        "weights of another dtype than the input's",
        lambda op, x: bool(op.weight_dtype),
        notable=True,
    ),
    *WEIGHTED_FEATURES,
)
ConvQuantised.features = (
    *ConvInteger.features,
    Feature("per_channel", "a scale for each channel", lambda op, x: op.per_channel, notable=True),
)
ConvInteger.mistakes = (
    Mistake(
        "pads-with-0",
        "zero-point-ignored",
        "pads with 0, not with the zero point",
        window_mistakes.padded_apart,
    ),
    window_mistakes.ignoring(
        "zero_point", "zero-point-ignored", "ignores the input's zero point", 0
    ),
    window_mistakes.ignoring(
        "weight_zero_point", "zero-point-ignored", "ignores the weights' zero point", 0
    ),
    *WEIGHTED_MISTAKES,
)
