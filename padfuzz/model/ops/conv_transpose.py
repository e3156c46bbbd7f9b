"""Transposed convolution: the adjoint of a convolution over its output."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import interpretations, window, window_mistakes
from padfuzz.model.ops.base import (
    Feature,
    Form,
    Mistake,
    Op,
    Pads,
    Picture,
    Reading,
    Shape,
    Sizes,
    WeightGradients,
)
from padfuzz.model.ops.conv import WEIGHTED_FEATURES, WEIGHTED_MISTAKES, Weighted
from padfuzz.model.ops.interpretations import ANY, Interpretations, Rules
from padfuzz.model.ops.patches import gather, scatter
from padfuzz.model.ops.window import Placement, Span
from padfuzz.model.values import Array

_CUTS = {"none": (), "within the taps": (1, 0, 1, 2, 2, 3), "beyond the taps": (-1, 0)}
_FROM_STRIDE = "an output_padding as large as the stride"
_NOTHING_LEFT = "pads that leave nothing of an axis"


@dataclass(frozen=True)
class ConvTranspose(Weighted):
    output_padding: Sizes = ()
    output_shape: Sizes = ()  # of the spatial axes; it decides the pads

    name = "conv-transpose"
    title = "a transposed convolution"
    pads_input = False
    trainable = True
    function_names = (r"conv\w*transpose|conv\w*backprop|transpose_conv",)
    per_axis: ClassVar = {**Weighted.per_axis, "output_padding": 0, "output_shape": 1}
    traits: ClassVar[Offer] = {
        **Weighted.traits,
        "output_padding": ("none", "below the stride", "any"),
        "output_shape": tuple(_CUTS),
    }
    patterns: ClassVar = {"conv-transpose": 12, "pad conv-transpose": 1, "conv-transpose pad": 1}

    def settled(self, x: Form) -> Self:
        return super().settled(x).but(output_padding=self.output_padding or (0,) * len(self.kernel))

    @property
    def rare(self) -> bool:
        sized_twice = bool(self.output_shape) and any(self.output_padding)
        return super().rare or sized_twice

    def size_error(self, x: Form) -> str:
        if any(
            p >= max(s, d) for p, s, d in zip(self.output_padding, self.strides, self.dilations)
        ):
            return "output_padding: each must be below its stride or its dilation"
        if self.output_shape and any(map(any, self.pads)):
            return "output_shape: it decides the pads, so give none"
        return ""

    def questions(self, x: Form, rules: Rules = ANY) -> list[str]:
        # The specification bounds it by "stride/dilation", which may mean either.
        return super().questions(x, rules) + [_FROM_STRIDE] * _from_stride(self, x)

    def full(self, sizes: Shape) -> list[int]:
        """The output's sizes before the pads are taken off."""
        axes = zip(sizes, self.strides, self.reach, self.output_padding)
        return [(n - 1) * stride + reach + extra for n, stride, reach, extra in axes]

    def lay(self, sizes: Shape) -> Iterator[Placement]:
        full = self.full(sizes)
        if not (self.same or self.output_shape):
            axes = zip(full, self.pads)
            yield Placement(tuple(Span(b, a, max(n - b - a, 0)) for n, (b, a) in axes))
            return
        for aimed, goal in self._goals(sizes, full).items():
            for how, split in self.splits():
                spans = [Span(*split(n - size), size) for n, size in zip(full, goal)]
                yield Placement(tuple(spans), (*aimed, *how, interpretations.NEW_SIDE))
                other = tuple(Span(a, b, n) if b + a > 0 else Span(b, a, n) for b, a, n in spans)
                yield Placement(other, (*aimed, *how, interpretations.OLD_SIDE))

    def _goals(self, sizes: Shape, full: list[int]) -> dict[Interpretations, list[int]]:
        """The output's sizes."""
        if self.output_shape:
            return {(): list(self.output_shape)}
        same = [n * s for n, s in zip(sizes, self.strides)]
        more = [n + p for n, p in zip(same, self.output_padding)]
        goals = {interpretations.FIXED_SIZE: same, interpretations.ADDS_OUTPUT_PADDING: more}
        return {
            **{
                (interpretation, interpretations.GROWS): goal
                for interpretation, goal in goals.items()
            },
            **{
                (interpretation, interpretations.DOES_NOT_GROW): list(map(min, goal, full))
                for interpretation, goal in goals.items()
            },
        }

    def sides(self, x: Form) -> Pads:
        return tuple([(max(span.before, 0), max(span.after, 0)) for span in self.spans(x)])

    def explicit(self, x: Form, pads: Pads | None = None) -> Self:
        return super().explicit(x, pads).but(output_shape=())

    def unpadded(self) -> Self:
        return super().unpadded().but(output_padding=(0,) * len(self.kernel), output_shape=())

    def weight_shape(self, x: Form) -> Shape:
        return (x.shape[1], (self.filters or x.shape[1]) // self.groups, *self.kernel)

    def extent(self, x: Form) -> int:
        batch = x.shape[0] or 1
        filters = self.filters or x.shape[1]
        whole = batch * filters * math.prod(self.full(x.shape[2:]))
        return max(super().extent(x), whole)

    def work(self, x: Form) -> int:
        return math.prod([n or 1 for n in x.shape]) * math.prod(self.weight_shape(x)[1:])

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        (w, b) = self.arrays(x)
        sizes = x.shape[2:]

        def back(origin: Array, upstream: Array) -> Array:
            return self.mix(w, gather(upstream, origin)).reshape(x.shape)

        def back_to_weights(origin: Array, upstream: Array) -> WeightGradients:
            return self.with_bias_gradient(self.correlate(x, gather(upstream, origin)), upstream)

        for spans, placed in self.placements(sizes, rules):
            image = tuple(span.size for span in spans)
            _, origin = next(
                self.origins(image, [span._replace(size=n) for span, n in zip(spans, sizes)])
            )
            y = scatter(self.unmix(w, x), origin, image) + b
            yield Reading(
                y.astype(x.dtype),
                functools.partial(back, origin),
                placed,
                back_to_weights=functools.partial(back_to_weights, origin),
            )

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        if not (op := super().draw(draw, x, traits)):
            return None
        extra = traits["output_padding"]
        cuts = _CUTS[traits["output_shape"]]
        limits = map(max, op.strides, op.dilations) if extra == "any" else op.strides
        op = op.but(output_padding=tuple([0 if extra == "none" else draw.below(n) for n in limits]))
        if not cuts:
            return op
        shape = tuple([max(n - draw.pick(cuts), 1) for n in op.full(x.shape[2:])])
        return op.but(output_shape=shape, pads=((0, 0),) * len(shape))

    def shortfall(self, x: Form, traits: Traits) -> Sequence[int]:
        return ()

    def resized(self, old: Form, new: Form) -> Self:
        axes = zip(self.output_shape, self.strides, old.shape[2:], new.shape[2:])
        shape = tuple(size + stride * (n - was) for size, stride, was, n in axes)
        return super().resized(old, new).but(output_shape=shape)

    def choosing(self, x: Form, field: str, value: Any) -> Self:
        keep = field == "auto_pad" and self.output_shape
        return self.but(auto_pad=value) if keep else super().choosing(x, field, value)

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        yield x.shape, self.explicit(x)
        yield x.shape, self.but(output_padding=(0,) * len(self.kernel))
        if min(x.shape[2:]) > 0 and len(x.shape) - 2 == len(self.kernel):
            ones = (1,) * len(self.kernel)
            one_cell = self.but(kernel=tuple(self.full(x.shape[2:])), dilations=ones)
            yield (*x.shape[:2], *ones), one_cell
        yield from self._refitted(x, super().simpler(x))

    def smallest(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        return self._refitted(x, super().smallest(x))

    def _refitted(
        self, x: Form, others: Iterator[tuple[Shape, Self]]
    ) -> Iterator[tuple[Shape, Self]]:
        """An output shape has to follow the other numbers, or the pads would change."""
        totals = [span.before + span.after for span in self.spans(x)]
        for shape, op in others:
            if not op.output_shape:
                yield shape, op
                continue
            for most in (1, 2, 2**62):
                sizes = (n - min(total, most) for n, total in zip(op.full(shape[2:]), totals))
                yield shape, op.but(output_shape=tuple(sizes))

    def _output_formulas(self, x: Form, at: int) -> Iterator[str]:
        n = x.shape[self.lead + at]
        span = self.spans(x)[at]
        stride = self.strides[at]
        full = self.full(x.shape[2:])[at]
        yield (
            "full = stride * (size - 1) + output_padding + window = "
            f"{stride} * ({n} - 1) + {self.output_padding[at]} + {self.reach[at]} = {full}"
        )
        if self.same or self.output_shape:
            goal = "output_shape" if self.output_shape else f"size * stride = {n} * {stride}"
            yield f"output = {goal} = {span.size}"
            yield f"total pad = full - output = {window.split_words(full - span.size, span)}"
        else:
            size = full - span.before - span.after
            yield f"output = full - before - after = {full} - {span.before} - {span.after} = {size}"

    def picture(self, x: Array, cell: Shape) -> Picture | None:
        """Its pads are on its output, so this marks the input cells that reach the one."""
        form = Form(x.shape, str(x.dtype))
        sizes = x.shape[2:]
        if self.no_window(form):
            return None
        spans = self.spans(form)
        out = self.output(form).shape
        _, origin = next(self.origins(out[2:], [s._replace(size=n) for s, n in zip(spans, sizes)]))
        read = (origin == np.ravel_multi_index(cell[2:], out[2:])).any(axis=0).reshape(sizes)
        return Picture(x[cell[0], cell[1] * x.shape[1] // out[1]], np.zeros(sizes, bool), read)

    def given(self, x: Form) -> dict[str, Any]:
        return super().given(x) | ({"output_shape": self.output_shape} if self.output_shape else {})


def _from_stride(op: ConvTranspose, x: Form) -> bool:
    return any(p >= s for p, s in zip(op.output_padding, op.strides))


def _cropped(change: Any) -> Any:
    def instead(op: ConvTranspose, x: Form) -> list[Op] | None:
        pads = tuple(change(*pair) for pair in op.sides(x))
        return [op.explicit(x, pads)] if op.output_shape else None

    return instead


ConvTranspose.features = (
    Feature(
        "output_shape",
        "an output_shape",
        lambda op, x: bool(op.output_shape),
        notable=True,
        attribute="output_shape",
    ),
    Feature(
        "output_padding",
        "an output_padding",
        lambda op, x: any(op.output_padding),
        notable=True,
        attribute="output_padding",
    ),
    Feature("output_padding_from_stride", _FROM_STRIDE, _from_stride, opens=True),
    Feature(
        "output_below_input",
        "an output axis shorter than the input's",
        lambda op, x: any(span.size < n for span, n in zip(op.spans(x), x.shape[2:])),
    ),
    # Its windows lie on its output, so these would say something untrue.
    *(f for f in WEIGHTED_FEATURES if f.id not in ("reads_padding", "remainder", "no_window")),
    Feature("no_window", _NOTHING_LEFT, lambda op, x: op.no_window(x), notable=True, opens=True),
)
ConvTranspose.mistakes = (
    window_mistakes.ignoring(
        "output_padding", "output-padding-ignored", "ignores output_padding", 0
    ),
    window_mistakes.ignoring("output_shape", "output-shape-ignored", "ignores output_shape", ()),
    Mistake(
        "shape-at-end",
        "sides-swapped",
        "takes output_shape's whole crop off the end",
        _cropped(lambda b, a: (0, b + a)),
    ),
    Mistake(
        "shape-odd-side",
        "sides-swapped",
        "takes output_shape's odd cell off the wrong side",
        _cropped(lambda b, a: (a, b)),
    ),
    *(mistake for mistake in WEIGHTED_MISTAKES if not mistake.after),
)
