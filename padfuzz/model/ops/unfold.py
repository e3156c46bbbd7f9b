"""Unfold, which lays each window out as a column, and fold, its adjoint."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import window, window_features, window_mistakes
from padfuzz.model.ops.base import (
    Choices,
    Form,
    Pads,
    Range,
    Reading,
    Shape,
    Sizes,
    summed,
    transformed,
)
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.patches import gather, scatter
from padfuzz.model.ops.window import Window
from padfuzz.model.values import Array, Scalar, zero


@dataclass(frozen=True)
class Unfold(Window):
    """(N, C, ...) to (N, C * taps, windows)."""

    name = "unfold"
    title = "unfold"
    function_names = ("unfold|patches",)
    crops_optionally = True
    patterns: ClassVar = {"unfold": 3, "pad unfold": 1}
    features = window_features.FEATURES
    mistakes = window_mistakes.MISTAKES

    def output(self, x: Form) -> Form:
        batch, channels, *counts = super().output(x).shape
        return Form((batch, channels * self.taps, math.prod(counts)), x.dtype)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        total = summed(x, held, held.largest, "data")  # JAX does it by a convolution
        return transformed(total, x.dtype, 1, held.largest) if winograd else total

    def picture(self, x: Array, cell: Shape) -> None:
        return None

    def work(self, x: Form) -> int:
        return self.extent(x)

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        sizes = x.shape[2:]
        shape = self.output(Form(x.shape, "")).shape
        for spans, interpretations in self.placements(sizes, rules):
            _, origin = next(self.origins(sizes, spans))

            def back(upstream: Array, origin: Array = origin) -> Array:
                return scatter(upstream.reshape(*x.shape[:2], *origin.shape), origin, sizes)

            yield Reading(gather(x, origin).reshape(shape).astype(x.dtype), back, interpretations)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(**cls.draw_window(draw, x.shape[2:], traits))


@dataclass(frozen=True)
class Fold(Window):
    """(N, C * taps, windows) to (N, C, *output_shape). Windows that overlap are summed."""

    output_shape: Sizes = ()

    name = "fold"
    title = "fold"
    pads_input = False
    takes_image = False
    function_names = (r"(?<!un)fold",)
    per_axis: ClassVar = {**Window.per_axis, "output_shape": 1}
    choices: ClassVar[Choices] = {}
    traits: ClassVar[Offer] = {**Window.traits, "padding": Window.traits["padding"][:-3]}
    patterns: ClassVar = {"fold": 3}
    features = window_features.FEATURES
    mistakes = tuple(mistake for mistake in window_mistakes.MISTAKES if not mistake.after)

    def image(self, x: Form) -> Form:
        return Form((x.shape[0], x.shape[1] // self.taps, *self.output_shape), x.dtype)

    def validation_error(self, x: Form) -> str:
        if not 1 <= len(self.output_shape) <= 3:
            return "output_shape: needs one to three sizes"
        if self.auto_pad != "NOTSET":
            return "auto_pad: fold has none"
        if len(x.shape) != 3:
            return f"shape: takes (N, C * taps, windows), not {list(x.shape)}"
        if problem := self.field_error(len(self.output_shape)):
            return problem
        if self.no_window(x):
            return "kernel: the window exceeds the padded output"
        fitting = self.input_for(x.shape)
        return (
            ""
            if fitting == x.shape
            else f"shape: takes one like {list(fitting)}, not {list(x.shape)}"
        )

    def input_for(self, shape: Shape) -> Shape:
        if len(shape) < 2 or not self.output_shape or self.field_error(len(self.output_shape)):
            return shape
        counts = [span.size for span in self.placements(self.output_shape)[0].spans]
        return shape[0], max(shape[1] // self.taps, 1) * self.taps, math.prod(counts)

    def spans(self, x: Form) -> tuple[window.Span, ...]:
        return self.placements(self.output_shape)[0].spans

    def axes(self, x: Form) -> list[tuple[int, int, int]]:
        return [(n, *pair) for n, pair in zip(self.output_shape, self.pads)]

    def questions(self, x: Form, rules: Rules = ANY) -> list[str]:
        return []

    def undecided(self, x: Form) -> bool:
        return False

    def padding(self, x: Form) -> tuple[Pads, str, Scalar]:
        return ((0, 0),) * 3, "constant", zero(x.dtype)  # its pads are on its output

    def output(self, x: Form) -> Form:
        return self.image(x)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        return summed(x, held, held.largest * self.taps, "kernel")

    def picture(self, x: Array, cell: Shape) -> None:
        return None

    def work(self, x: Form) -> int:
        return self.extent(x)

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        _, origin = next(self.origins(self.output_shape, self.spans(Form(x.shape, ""))))
        patches = x.reshape(len(x), x.shape[1] // self.taps, *origin.shape).astype(float)
        y = scatter(patches, origin, self.output_shape).astype(x.dtype)
        yield Reading(y, lambda upstream: gather(upstream, origin).reshape(x.shape))

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(**cls.draw_window(draw, x.shape[2:], traits), output_shape=x.shape[2:])

    def resized(self, old: Form, new: Form) -> Self:
        """A drawn one was given its image for an input."""
        drawn = old.shape[2:] == self.output_shape and len(new.shape) == len(old.shape)
        return self.but(output_shape=new.shape[2:]) if drawn else self

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        for field, plain in Window.per_axis.items():
            yield (x.shape[0], 1, 1), self.but(**{field: (plain,) * len(self.kernel)})
        axes = range(2 + len(self.kernel))
        for dropped in axes[2:]:
            yield x.shape, super().with_axes([at for at in axes if at != dropped])

    def smallest(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        return iter(())

    def with_axes(self, sources: Any) -> Self:
        return self

    def given(self, x: Form) -> dict[str, Any]:
        return {**super().given(x), "output_shape": self.output_shape}

    def size_formulas(self, x: Form, axis: int) -> Iterator[str]:
        """There are none, since `output_shape` gives the sizes."""
        return iter(())
