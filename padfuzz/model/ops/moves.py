"""Operators that only move cells: transpose, slice and reshape. Optimisers move pads past them."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from padfuzz.model.draw import Draw, Traits
from padfuzz.model.ops.base import Feature, Form, Mistake, Op, Pads, Reading, Shape, Sizes, adjoint
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.pad import Pad
from padfuzz.model.values import Array


@dataclass(frozen=True)
class Move(Op):
    def moved(self, x: Array) -> Array:
        raise NotImplementedError

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        origin = self.moved(np.arange(x.size, dtype=np.int64).reshape(x.shape))
        yield Reading(self.moved(x), functools.partial(adjoint, origin, shape=x.shape))


@dataclass(frozen=True)
class Transpose(Move):
    perm: Sizes

    name = "transpose"
    title = "a transpose"
    patterns: ClassVar = {
        "transpose pad transpose": 4,
        "transpose pad": 1,
        "pad transpose": 1,
        "transpose pad transpose conv": 1,
        "pad transpose conv": 1,
        "pad transpose max-pool": 1,
    }
    features = (
        Feature("permutes", "axes that move", lambda op, x: list(op.perm) != sorted(op.perm)),
    )
    mistakes = (
        Mistake(
            "pad-moved",
            "pad-folded",
            "moves the Pad past the transpose and keeps its axes",
            lambda pad, op, x: [op, pad],
            Pad,
        ),
    )

    def validation_error(self, x: Form) -> str:
        fits = x.shape and sorted(self.perm) == list(range(len(x.shape)))
        return "" if fits else f"perm: must name each of {len(x.shape)} axes once"

    def output(self, x: Form) -> Form:
        return Form(tuple(x.shape[axis] for axis in self.perm), x.dtype)

    def moved(self, x: Array) -> Array:
        return x.transpose(self.perm)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        """Mostly to and from channels-last, so that two in a chain often cancel."""
        axes = list(range(len(x.shape)))
        last, first = (0, *axes[2:], 1), (0, axes[-1], *axes[1:-1])
        return cls(tuple(draw.shuffled(axes)) if draw.one_in(5) else draw.pick((last, first)))

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        others = itertools.islice(itertools.permutations(sorted(self.perm)), 24)
        yield from ((x.shape, self.but(perm=perm)) for perm in others)

    def with_axes(self, sources: Sequence[int | None]) -> Self:
        kept = [sources.index(axis) for axis in self.perm if axis in sources]
        for at, source in enumerate(sources):
            if source is None:
                kept.insert(at, at)
        return self.but(perm=tuple(kept))

    def moved_axes(self, sources: Sequence[int | None]) -> Sequence[int | None]:
        old = [sources[axis] for axis in self.with_axes(sources).perm]
        return [self.perm.index(axis) if axis in self.perm else None for axis in old]


@dataclass(frozen=True)
class Slice(Move):
    trim: Pads  # the cells taken off before and after, for every axis

    name = "slice"
    title = "a slice"
    per_axis: ClassVar = {"trim": (0, 0)}
    patterns: ClassVar = {"pad slice": 2, "slice pad": 2, "pad slice conv": 1}
    features = (
        Feature("before", "cells taken off the start", lambda op, x: any(b for b, _ in op.trim)),
        Feature("after", "cells taken off the end", lambda op, x: any(a for _, a in op.trim)),
    )

    def validation_error(self, x: Form) -> str:
        if not x.shape or len(self.trim) != len(x.shape):
            rank = len(x.shape)
            return f"trim: a shape of rank {rank} needs {rank or 'an axis and its'} pairs"
        if any(min(pair) < 0 or sum(pair) > n for n, pair in zip(x.shape, self.trim)):
            return "trim: none may be negative, or take more than its axis has"
        return ""

    def output(self, x: Form) -> Form:
        return Form(tuple(n - sum(pair) for n, pair in zip(x.shape, self.trim)), x.dtype)

    def moved(self, x: Array) -> Array:
        return x[tuple(slice(b, n - a) for n, (b, a) in zip(x.shape, self.trim))]

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        most = [
            min((n - 1) // 2, 2) if n and (at > 1 or draw.one_in(5)) else 0
            for at, n in enumerate(x.shape)
        ]
        return cls(tuple([(draw.between(0, m), draw.between(0, m)) for m in most]))


@dataclass(frozen=True)
class Reshape(Move):
    shape: Sizes  # as in ONNX: 0 keeps a size, and one -1 takes the rest

    name = "reshape"
    title = "a reshape"
    patterns: ClassVar = {
        "pad reshape": 1,
        "reshape pad": 1,
        "reshape pad reshape": 1,
        "pad reshape conv": 1,
    }

    def validation_error(self, x: Form) -> str:
        if 0 in x.shape or 0 in self.shape[len(x.shape) :] or not 1 <= len(self.shape) <= 32:
            return "shape: takes a non-empty input, up to 32 sizes, and a 0 only for an axis of it"
        sizes = self.output(x).shape
        if (
            min(self.shape) < -1
            or self.shape.count(-1) > 1
            or math.prod(sizes) != math.prod(x.shape)
        ):
            return f"shape: {list(self.shape)} does not hold the cells of {list(x.shape)}"
        return ""

    def output(self, x: Form) -> Form:
        sizes = [n or x.shape[at] for at, n in enumerate(self.shape)]
        rest = math.prod(x.shape) // max(abs(math.prod(sizes)), 1)
        return Form(tuple(rest if n == -1 else n for n in sizes), x.dtype)

    def moved(self, x: Array) -> Array:
        return x.reshape(self.output(Form(x.shape, "")).shape)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        kept = (0,) * len(x.shape)
        return cls(draw.pick(((0, 0, -1), (*kept, 1), (*kept[:-1], 1, -1), (0, -1, 1), (0, 1, -1))))

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        yield from ((x.shape, self.but(shape=shape)) for shape in ((-1,), (0, -1), (0, 0, -1)))
