"""Convolution, and what its relatives share: groups, weights and bias."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import StrictBool, StrictStr

from padfuzz.model import spelling, values
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import sides, window_features, window_mistakes
from padfuzz.model.ops.base import (
    LARGEST_UPSTREAM,
    Choices,
    Class,
    Feature,
    Form,
    Mistake,
    Pads,
    Range,
    Reading,
    Shape,
    WeightGradients,
    Whole,
    summed,
    transformed,
)
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.patches import gather, scatter
from padfuzz.model.ops.window import Window
from padfuzz.model.values import Array, Scalar

_LISTED_BIASES = 7  # after which their values repeat
# They repeat in row-major order. The length is a prime, so that no two taps or channels keep step.
DENSE = (
    *(1, 2, 3, 4, -1, -3, 2, -4, 3, -2, 1, 4, -3, 3, -1, 2, 4, -2, -4),
    *(1, 3, -3, 2, -1, 4, 1, -2, 3, 2, -4, -1, 4, -3, 1, -2, 2, -4),
)
_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")
# Weights have both signs, so the terms of an output mostly cancel. Those of a weight's gradient
# need not, which makes its partial sums and their roundings larger.
_UNCANCELLED = 8
_FILTERS = {  # in a group; 0 stands for as many as it has channels
    "1 to 4": (1, 2, 1, 3, 4),
    "as many as channels": (0,),
    "a multiple of 8": (8, 8, 16, 32),
    "beside a multiple of 8": (7, 9, 17),
}


@dataclass(frozen=True)
class Weighted(Window):
    groups: Whole = 1
    filters: Whole = 0  # output channels; 0 for as many as the input has
    bias: StrictBool = False
    # "dense", whole numbers that repeat, or "diagonal": 1, 2, 3, ... within each channel.
    weights: StrictStr | tuple[Whole, ...] = "dense"

    counts: ClassVar = {"groups": 1, "filters": 0}
    choices: ClassVar[Choices] = {**Window.choices, "bias": (False, True)}
    traits: ClassVar[Offer] = {
        **Window.traits,
        "groups": ("1", "depthwise", "several"),
        "filters": tuple(_FILTERS),
        "bias": (False, True),
    }

    def validation_error(self, x: Form) -> str:
        if problem := super().validation_error(x):
            return problem
        channels = x.shape[1]
        if self.filters < 0:
            return "filters: must not be negative"
        if self.groups < 1 or channels % self.groups or self.filters % self.groups:
            filters = self.filters or channels
            return (
                f"groups: {self.groups} must divide the {channels} channels and {filters} filters"
            )
        if self.weights == "diagonal" and (self.groups > 1 or self.filters):
            return "weights: diagonal ones take no groups or filters"
        if self.weights not in ("dense", "diagonal") and not (
            isinstance(self.weights, tuple) and self.weights
        ):
            return 'weights: expected "dense", "diagonal" or a list of whole numbers'
        return ""

    def output(self, x: Form) -> Form:
        batch, channels, *sizes = super().output(x).shape
        return Form((batch, self.filters or channels, *sizes), x.dtype)

    def weight_shape(self, x: Form) -> Shape:
        return (self.filters or x.shape[1], x.shape[1] // self.groups, *self.kernel)

    def weight_type(self, dtype: str) -> str:
        return dtype

    def weight_cycle(self, dtype: str) -> tuple[int, ...]:
        return DENSE if isinstance(self.weights, str) else self.weights

    def sources(self, x: Form) -> dict[str, Any]:
        """Source for `arrays`, which adapters evaluate. Weights that repeat come in parts too."""
        shape = self.weight_shape(x)
        filters = self.filters or x.shape[1]
        dtype = x.dtype if "float" in x.dtype else "int32"
        b = f"(5 - np.arange({filters}) % 7 * 2).astype(np.{dtype})"
        if filters <= _LISTED_BIASES:
            b = f"np.{dtype}({[5 - 2 * at for at in range(filters)]})"
        if self.weights == "diagonal":
            taps = f"np.arange(1, {self.taps + 1}).reshape({self.kernel})"
            w = f"np.multiply.outer(np.eye({filters}), {taps}).astype(np.{x.dtype})"
            return {"w": w, "b": b}
        numbers = _listed(self.weight_cycle(x.dtype)[: math.prod(shape)])
        cycle = f"np.{self.weight_type(x.dtype)}({numbers})"
        return {"w": f"np.resize({cycle}, {shape})", "b": b, "w_cycle": cycle, "w_shape": shape}

    def arrays(self, x: Array) -> tuple[Array, Array]:
        form = Form(x.shape, values.name_of(x.dtype))
        shape = self.weight_shape(form)
        filters = self.filters or x.shape[1]
        if self.weights == "diagonal":
            w = np.multiply.outer(np.eye(filters), np.arange(1, self.taps + 1).reshape(self.kernel))
        else:
            cycle = np.array(self.weight_cycle(form.dtype), self.weight_type(form.dtype))
            w = values.repeated(cycle.astype(float), math.prod(shape)).reshape(shape)
        b = (5.0 - np.arange(filters) % 7 * 2) * self.bias
        return w, b.reshape(-1, *[1] * len(self.kernel))

    def with_weights(self, weights: tuple[int, ...]) -> Self:
        return self.but(weights=weights)

    def largest_weight(self, dtype: str) -> int:
        return self.taps if self.weights == "diagonal" else max(map(abs, self.weight_cycle(dtype)))

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        terms = self.taps * x.shape[1] // self.groups
        weight = self.largest_weight(x.dtype)
        gain = self.taps * (self.taps + 1) // 2 if self.weights == "diagonal" else terms * weight
        total = summed(x, held, gain * held.largest + 7 * self.bias, "kernel")
        return transformed(total, x.dtype, terms, weight * held.largest) if winograd else total

    def gradient_range(self, x: Form, held: Range, terms: int, winograd: bool) -> Range:
        product = LARGEST_UPSTREAM * max(held.largest, 1)  # the bias multiplies a 1
        total = summed(x, held, terms * product, "observe")
        return transformed(total, x.dtype, terms, _UNCANCELLED * product) if winograd else total

    def extent(self, x: Form) -> int:
        return max(super().extent(x), math.prod(self.weight_shape(x)))

    def work(self, x: Form) -> int:
        return super().work(x) * x.shape[1] // self.groups

    def mix(self, w: Array, patches: Array) -> Array:
        """(N, filters, windows): each filter weighs the taps of its group's channels."""
        batch, channels, taps, windows = patches.shape
        inputs = channels // self.groups * taps
        mixed = w.reshape(self.groups, -1, inputs) @ patches.reshape(
            batch, self.groups, inputs, windows
        )
        return np.asarray(mixed.reshape(batch, len(w), windows))

    def unmix(self, w: Array, y: Array) -> Array:
        """The adjoint of `mix`."""
        batch = len(y)
        windows = math.prod(y.shape[2:])
        filters = len(w) // self.groups
        by_group = w.reshape(self.groups, filters, -1).transpose(0, 2, 1)
        patches = by_group @ y.reshape(batch, self.groups, filters, windows).astype(float)
        return np.asarray(patches.reshape(batch, w.shape[1] * self.groups, self.taps, windows))

    def correlate(self, y: Array, patches: Array) -> Array:
        """The adjoint of `mix` in its weights: a sum over the batch and the windows."""
        batch, channels, taps, windows = patches.shape
        filters = y.shape[1]
        each = channels // self.groups
        by_filter = y.reshape(batch, self.groups, filters // self.groups, windows).astype(float)
        by_tap = patches.reshape(batch, self.groups, each * taps, windows)
        sums = (by_filter @ by_tap.transpose(0, 1, 3, 2)).sum(axis=0)
        return np.asarray(sums.reshape(filters, each, *self.kernel))

    def with_bias_gradient(self, of_weights: Array, upstream: Array) -> WeightGradients:
        all_but_filters = (0, *range(2, upstream.ndim))
        return WeightGradients(of_weights, upstream.sum(all_but_filters) if self.bias else None)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        channels = x.shape[1]
        groups = 1
        if traits["groups"] != "1":
            some = [count for count in (2, 3, 4) if channels % count == 0]
            groups = draw.pick(some) if traits["groups"] == "several" and some else channels
            if groups == 1:
                return None
        each = draw.pick(_FILTERS[traits["filters"]][: 2 if groups > 4 else None])
        filters = groups * each if groups * each != channels else 0
        fields = cls.draw_window(draw, x.shape[2:], traits)
        return cls(**fields, groups=groups, filters=filters, bias=traits.get("bias", False))

    def resized(self, old: Form, new: Form) -> Self:
        """A depthwise convolution stays one."""
        if not 1 < self.groups == old.shape[1] != new.shape[1]:
            return self
        return self.but(groups=new.shape[1], filters=self.filters // self.groups * new.shape[1])

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        for count in (1, 2):
            yield (
                (x.shape[0], count, *x.shape[2:]),
                self.but(groups=min(count, self.groups), filters=0),
            )
        yield x.shape, self.but(groups=1, filters=1)
        yield x.shape, self.but(filters=self.groups)
        yield x.shape, self.but(groups=x.shape[1], filters=0)
        yield from super().simpler(x)

    def step(self, x: Form, out: Form) -> dict[str, Any]:
        return {**super().step(x, out), **self.sources(x)}


_listed = functools.lru_cache(maxsize=256)(lambda numbers: str(list(numbers)))

WEIGHTED_FEATURES = (
    *window_features.FEATURES,
    Feature(
        "grouped",
        "groups",
        lambda op, x: op.groups > 1,
        notable=True,
        attribute="groups > 1",
        onnx_attribute="group > 1",
    ),
    Feature("depthwise", "one channel to a group", lambda op, x: op.groups == x.shape[1]),
    Feature("bias", "a bias", lambda op, x: op.bias, notable=True),
    Feature(
        "filters", "the number of filters", lambda op, x: op.filters or x.shape[1], periodic=True
    ),
    Feature(
        "group_channels", "the number of channels in a group", lambda op, x: x.shape[1] // op.groups
    ),
    Feature(
        "group_filters",
        "the number of filters in a group",
        lambda op, x: (op.filters or x.shape[1]) // op.groups,
    ),
)
WEIGHTED_MISTAKES = (
    *window_mistakes.MISTAKES,
    window_mistakes.ignoring("bias", "bias-ignored", "ignores the bias"),
)


@dataclass(frozen=True)
class Conv(Weighted):
    mode: StrictStr = "constant"  # torch's padding_mode

    name = "conv"
    title = "a convolution"
    function_names = (r"conv(?!ert|\w*transpose)",)
    crops = True
    trainable = True
    choices: ClassVar[Choices] = {**Weighted.choices, "mode": _MODES}
    traits: ClassVar[Offer] = {
        **Weighted.traits,
        "padding": (*Weighted.traits["padding"], "negative"),
        "mode": _MODES,
    }
    patterns: ClassVar = {"conv": 16, "pad conv": 16, "pad pad conv": 1, "conv pad": 1}

    @property
    def pad_mode(self) -> str:
        return self.mode

    def settled(self, x: Form) -> Self:
        return super().settled(x).but(mode=spelling.mode(self.mode))

    def validation_error(self, x: Form) -> str:
        if self.mode not in _MODES:
            return f"mode: {self.mode!r:.40} is not one of {', '.join(_MODES)}"
        return super().validation_error(x)

    def unpadded(self) -> Self:
        return super().unpadded().but(mode="constant")

    def category(self, x: Form, rules: Rules = ANY) -> Class:
        own = sides.classify(x.shape[2:], self.sides(x), self.mode)
        plain = own is Class.ORDINARY or self.no_window(x)
        return super().category(x, rules) if plain else own

    def padding(self, x: Form) -> tuple[Pads, str, Scalar]:
        return super().padding(x)[0], self.mode, values.zero(x.dtype)

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        (w, b) = self.arrays(x)
        sizes = x.shape[2:]

        def back(origin: Array, upstream: Array) -> Array:
            return scatter(self.unmix(w, upstream), origin, sizes)

        def back_to_weights(origin: Array, upstream: Array) -> WeightGradients:
            return self.with_bias_gradient(self.correlate(upstream, gather(x, origin)), upstream)

        for spans, placed in self.placements(sizes, rules):
            shape = (len(x), len(w), *(span.size for span in spans))
            for interpretations, origin in self.origins(sizes, spans, self.mode):
                if rules.allow(interpretations):
                    y = self.mix(w, gather(x, origin)).reshape(shape) + b
                    yield Reading(
                        y.astype(x.dtype),
                        functools.partial(back, origin),
                        placed + interpretations,
                        back_to_weights=functools.partial(back_to_weights, origin),
                    )

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        conv = super().draw(draw, x, traits)
        return conv and conv.but(mode=traits["mode"])


def _in_mode(mode: str) -> Callable[[Conv, Form], list[Conv]]:
    return lambda conv, x: [conv.but(mode=mode)]


Conv.features = (
    Feature("mode", "{} only", lambda op, x: op.mode, negated="not {}"),
    *WEIGHTED_FEATURES,
)
Conv.mistakes = (
    window_mistakes.TRUNCATED,
    *WEIGHTED_MISTAKES,
    *(Mistake(f"as-{m}", "wrong-mode", f"runs {m} mode instead", _in_mode(m)) for m in _MODES),
)
