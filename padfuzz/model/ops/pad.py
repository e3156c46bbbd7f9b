"""Pad. Its oracle is index arithmetic alone, and shares no code with the kernels."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import StrictStr

from padfuzz.model import spelling, values
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import amounts, sides
from padfuzz.model.ops.base import (
    Choices,
    Class,
    Feature,
    Form,
    Mistake,
    Op,
    Pads,
    Range,
    Reading,
    Shape,
    Sizes,
    Unpredictable,
    adjoint,
)
from padfuzz.model.ops.interpretations import ANY, Interpretations, Rules
from padfuzz.model.ops.sides import FILL, Axes, Axis
from padfuzz.model.values import Array, Scalar
from padfuzz_backends.contract import MODES

ON_ANY_AXIS = "on any axis"  # a sort of interior padding; the usual one is only on padded axes


@dataclass(frozen=True)
class Pad(Op):
    pads: Pads  # one (before, after) pair per axis
    mode: StrictStr = "constant"
    value: Any = 0  # the fill; only constant mode reads it
    interior: Sizes = ()  # fill cells between neighbours, put in before the edges are padded

    name = "pad"
    title = "padding"
    function_names = ("pad|border", r"ndimage\.")
    only_pads = True
    per_axis: ClassVar = {"pads": (0, 0), "interior": 0}
    choices: ClassVar[Choices] = {"mode": MODES}
    patterns: ClassVar = {"pad": 24, "pad pad": 6}
    traits: ClassVar[Offer] = {
        "mode": MODES,
        "amounts": amounts.SORTS,
        "axes": amounts.AXES,
        "fill": ("plain", "zero", "usual", "special"),
        "interior": (False, True),
    }

    @property
    def pad_mode(self) -> str:
        return self.mode

    def settled(self, x: Form) -> Self:
        value = spelling.held("value", self.value, x.dtype)
        interior = self.interior if any(self.interior) else ()
        return self.but(mode=spelling.mode(self.mode), value=value, interior=interior)

    def validation_error(self, x: Form) -> str:
        rank = len(x.shape)
        if self.mode not in MODES:
            return f"mode: {self.mode!r:.40} is not one of {', '.join(MODES)}"
        if len(self.pads) != rank:
            return f"pads: a shape of rank {rank} needs {rank} pairs, not {len(self.pads)}"
        if self.interior and (len(self.interior) != rank or min(self.interior) < 0):
            return f"interior: needs {rank} numbers, none of them negative"
        if self.interior and self.mode != "constant":
            return "interior: only constant mode has it"
        if self.value and not values.can_hold(self.value, x.dtype):
            return f"value: {x.dtype} cannot hold {self.value!r:.40}"
        return ""

    def spread(self, shape: Shape) -> Shape:
        if not self.interior:
            return shape
        return tuple(n + max(n - 1, 0) * gap for n, gap in zip(shape, self.interior))

    def axes(self, x: Form) -> Axes:
        return [(n, b, a) for n, (b, a) in zip(self.spread(x.shape), self.pads)]

    def output(self, x: Form) -> Form:
        shape = self.spread(x.shape) if self.interior else x.shape
        return Form(tuple([n + b + a for n, (b, a) in zip(shape, self.pads)]), x.dtype)

    def category(self, x: Form, rules: Rules = ANY) -> Class:
        return sides.classify(self.spread(x.shape), self.pads, self.mode)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        if self.mode != "constant":
            return held
        largest, step = values.bounds((self.value,))
        largest = held.largest if math.isnan(held.largest) else max(largest, held.largest)
        return Range(largest, min(held.step, step), held.slack)

    def extent(self, x: Form) -> int:
        shape = self.spread(x.shape) if self.interior else x.shape
        return math.prod([(n or 1) + abs(b) + abs(a) for n, (b, a) in zip(shape, self.pads)])

    def padding(self, x: Form) -> tuple[Pads, str, Scalar]:
        return self.pads, self.mode, self.value

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        shape = self.spread(x.shape)
        if not all([n and n + before + after for n, (before, after) in zip(shape, self.pads)]):
            yield self._reading(x, (), None)
            return
        axes = [sides.lines(self.mode, n, *pair).items() for n, pair in zip(shape, self.pads)]
        for choice in itertools.product(*axes):
            if not (interpretations := sides.taken(choice)) or rules.allow(interpretations):
                yield self._reading(x, interpretations, [line for _, line in choice])

    def _reading(
        self, x: Array, interpretations: Interpretations, lines: Sequence[Array] | None
    ) -> Reading:
        def origin() -> Array:
            return self._copy(np.arange(x.size, dtype=np.int64).reshape(x.shape), FILL, lines)

        y = self._copy(x, np.array(self.value if self.mode == "constant" else 0, x.dtype), lines)
        return Reading(
            y, lambda upstream: adjoint(origin(), upstream, x.shape), interpretations, None, origin
        )

    def _copy(self, x: Array, fill: Array | int, lines: Sequence[Array] | None) -> Array:
        """`lines` has the cell that each position of each axis copies. None copies no cell."""
        if lines is None:
            return np.full(self.output(Form(x.shape, "")).shape, fill, x.dtype)
        if self.interior:
            spread = np.full(self.spread(x.shape), fill, x.dtype)
            spread[tuple(slice(None, None, gap + 1) for gap in self.interior)] = x
            x = spread
        # The last axis is the slowest to copy, so it goes while the tensor is small.
        for axis in reversed(range(x.ndim)):
            if self.pads[axis] != (0, 0):
                x = x.take(lines[axis], axis)
                if self.mode == "constant":
                    x.swapaxes(0, axis)[lines[axis] == FILL] = fill
        return x

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        mode = traits["mode"]
        sort = traits["amounts"]
        fill = traits["fill"]
        if not x.shape:
            pads: Pads = ()
        else:
            pads = amounts.pads(draw, x.shape, mode, sort, traits["axes"])
        value = draw.pick(_fills(x.dtype, fill if mode == "constant" else "zero"))
        if not traits["interior"]:
            return cls(pads, mode, value)
        anywhere = traits["interior"] == ON_ANY_AXIS
        gaps = tuple([draw.pick((1, 0, 2)) if anywhere or any(pair) else 0 for pair in pads])
        return cls(pads, mode, value, gaps) if any(gaps) and mode == "constant" else None

    @classmethod
    def traits_in(cls, names: Sequence[str]) -> Offer:
        """Optimisers fold zeros. Alone, a fill of 0 would look like memory that was not written."""
        return {**cls.traits, "fill": ("zero", "plain", "usual")} if len(names) > 1 else cls.traits

    def but(self, **changes: Any) -> Self:
        if "interior" in changes and not any(changes["interior"]):
            changes["interior"] = ()
        return super().but(**changes)

    def size_formulas(self, x: Form, axis: int) -> Iterator[str]:
        n, before, after = self.axes(x)[axis]
        yield f"output = size + before + after = {n} + {before} + {after} = {n + before + after}"

    def plain_value(self, dtype: str) -> Scalar:
        return values.plain_fill(dtype) if self.mode == "constant" else values.zero(dtype)

    def choosing(self, x: Form, field: str, value: Any) -> Self:
        other = self.but(**{field: value})
        return other.but(value=other.plain_value(x.dtype)) if other.mode != self.mode else other

    def retyped(self, old: str, new: str) -> Self:
        """A fill that the new dtype cannot hold is replaced by the plain one."""
        plain = repr(self.value) == repr(self.plain_value(old))
        kept = () if plain else values.held([self.value], new)
        return self.but(value=kept[0] if kept else self.plain_value(new))

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        yield x.shape, self.but(interior=())
        for value in (self.plain_value(x.dtype), values.zero(x.dtype)):
            yield x.shape, self.but(value=value)
        axes = [(n, *pair) for n, pair in zip(x.shape, self.pads)]
        moves = itertools.chain(_fewer(axes), _tiny(axes, self.mode), _rearranged(axes))
        yield from self._on(moves)

    def smallest(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        """Size and both pads at once, which no single step reaches when they must stay in step."""
        axes = [(n, *pair) for n, pair in zip(x.shape, self.pads)]
        small = _small_axes(any(min(pair) < 0 for pair in self.pads))
        yield from self._on(_but(axes, at, axis) for at in range(len(axes)) for axis in small)

    def _on(self, geometries: Iterable[Axes]) -> Iterator[tuple[Shape, Self]]:
        for axes in geometries:
            shape = tuple([axis[0] for axis in axes])
            pads = tuple([axis[1:] for axis in axes])
            yield shape, self.but(pads=pads, interior=self.interior[: len(pads)])


@functools.cache
def _fills(dtype: str, sort: str) -> tuple[Scalar, ...]:
    usual = values.held([-3, 100, 2.5, -3 + 2j], dtype) or (values.plain_fill(dtype),)
    fills = {"zero": (values.zero(dtype),), "plain": (values.plain_fill(dtype),), "usual": usual}
    return fills.get(sort) or values.specials(dtype)


# Simpler geometries.


def _but(axes: Axes, index: int, axis: Axis) -> Axes:
    return [*axes[:index], axis, *axes[index + 1 :]]


def _sign(number: int) -> int:
    return max(-1, min(number, 1))


def _fewer(axes: Axes) -> Iterator[Axes]:
    if len(axes) > 1:
        for axis in ((1, 0, 0), (1, 0, 1), (2, 0, 1), *axes[::-1]):
            yield from ([axis], [(1, 0, 0), axis])
    for index, (n, _, _) in enumerate(axes):
        yield from (_but(axes, index, (size, 0, 0)) for size in (1, n))
    # A fault that depends on the total size survives when two axes become one.
    for index, ((n, b, a), (m, c, d)) in enumerate(itertools.pairwise(axes)):
        for merged in ((n * m, c, d), (n * m, b, a), (n * m, 0, (n + b + a) * (m + c + d) - n * m)):
            yield [*axes[:index], merged, *axes[index + 2 :]]
    if len(axes) > 1:
        total = math.prod(map(sum, axes))
        yield from ([(total, 0, 0)], [(total, 0, 1)])


def _tiny(axes: Axes, mode: str) -> Iterator[Axes]:
    for index, (n, before, after) in enumerate(axes):
        b, a = _sign(before), _sign(after)
        tiny: Axes = [(size, *pair) for size in (1, 2) for pair in ((0, a), (b, 0), (b, a))]
        tiny += [(n, 0, after), (n, before, 0), (n or 1, before, after), (n, b, a)]
        tiny += [(n, max(before, 0), max(after, 0)), (n, min(before, n - 1), min(after, n - 1))]
        yield from (_but(axes, index, axis) for axis in tiny)
    spare = mode == "reflect"
    yield [(max(b, a) + spare if _oversize(mode, [(n, b, a)]) else n, b, a) for n, b, a in axes]
    yield [(n, 0, a or b) for n, b, a in axes] or [(1, 0, 0)]
    yield [(n, b or a, 0) for n, b, a in axes]
    yield [(n or 1, max(b, 0), max(a, 0)) for n, b, a in axes]
    yield [*axes[:1], (1, 0, 0), *axes[1:]]


def _rearranged(axes: Axes) -> Iterator[Axes]:
    for index, (n, before, after) in enumerate(axes):
        for axis in (
            (n, after, before),
            (n, 0, before + after),
            (n + before + after, 0, 0),
            (n + before + after - 1, 0, 1),
            (1, 0, n + before + after - 1),
            (1, before, n + after - 1),
        ):
            yield _but(axes, index, axis)
    for i, j in itertools.combinations(range(len(axes)), 2):
        (n, b, a) = axes[i]
        (m, c, d) = axes[j]
        for first, second in (
            (axes[j], axes[i]),
            ((n, c, d), (m, b, a)),
            ((1, b, a), (n * m, c, d)),
            ((n * m, b, a), (1, c, d)),
            # One pad may be needed only to make the call reach its axis, where the other can go.
            (axes[j], (1, 0, 0)),
            ((1, 0, 0), axes[i]),
        ):
            yield _but(_but(axes, i, first), j, second)


@functools.cache
def _small_axes(crops: bool) -> Axes:
    amounts = range(-3, 5) if crops else range(5)
    return sorted(
        itertools.product(range(6), amounts, amounts),
        key=lambda axis: (2 * axis[0] + abs(axis[1]) + abs(axis[2]), abs(axis[1])),
    )


# Features and mistakes.


def _oversize(mode: str, axes: Axes) -> bool:
    return any([n and max(b, a) > sides.largest_pad(mode, n) for n, b, a in axes])


def _empty_beyond_batch(pad: Pad, x: Form) -> bool:
    """The first axis is a batch unless it is the last, or the only one, before the padded ones."""
    batch = len(x.shape) != 2 and not any(map(any, pad.pads[:2]))
    return 0 in pad.output(x).shape[batch:] or 0 in x.shape[batch:]


def on_axes(feature: Feature) -> Feature:
    return feature._replace(measure=lambda op, x: feature.measure(op.axes(x)))


Pad.features = (
    Feature("mode", "{} only", lambda pad, x: pad.mode, negated="not {}"),
    Feature(
        "oversize",
        "an oversize pad",
        lambda pad, x: _oversize(pad.mode, pad.axes(x)),
        notable=True,
        opens=True,
        attribute="a pad that reaches past the other end of the axis",
    ),
    Feature("interior", "interior padding", lambda pad, x: bool(pad.interior), notable=True),
    Feature(
        "interior_on_unit",
        "interior padding on an axis of length 1",
        lambda pad, x: any(gap and n == 1 for gap, n in zip(pad.interior, x.shape)),
    ),
    Feature(
        "empty_beyond_batch",
        "an axis other than the batch that is or becomes empty",
        _empty_beyond_batch,
    ),
    Feature(
        "spatial_only",
        "the first two axes unpadded",
        lambda pad, x: not any(map(any, pad.pads[:2])),
    ),
    *map(on_axes, sides.FEATURES),
    Feature("fill", "a fill other than 0", lambda pad, x: bool(pad.value != 0)),
    *(
        Feature(
            f"fill_{name}",
            f"a fill that is {words}",
            lambda pad, x, test=test: test(pad.value, x.dtype),
        )
        for name, (words, test) in values.SORTS.items()
    ),
)


def _misread(change: sides.Change) -> Callable[[Pad, Form], list[Pad]]:
    return lambda pad, x: [pad.but(pads=change(pad.pads))]


def _in_mode(mode: str, zeros: bool = False) -> Callable[[Pad, Form], list[Pad] | None]:
    def instead(pad: Pad, x: Form) -> list[Pad] | None:
        value = values.zero(x.dtype) if zeros else pad.value
        return None if pad.mode == mode else [pad.but(mode=mode, value=value)]

    return instead


def _clamped(margin: int) -> Callable[[Pad, Form], list[Pad]]:
    def instead(pad: Pad, x: Form) -> list[Pad]:
        limits = [max(n - margin, 0) for n in x.shape]
        return [pad.but(pads=tuple((min(b, n), min(a, n)) for n, (b, a) in zip(limits, pad.pads)))]

    return instead


def _fill_through(narrow: str) -> Callable[[Pad, Form], list[Pad]]:
    def instead(pad: Pad, x: Form) -> list[Pad]:
        cell = np.array([pad.value], values.dtype_of(x.dtype))
        if (
            narrow == "float64"
            and cell.dtype.kind in "iu"
            and float(pad.value) > np.iinfo(x.dtype).max
        ):
            raise Unpredictable  # rounded out of range: a library may wrap, saturate or refuse
        return [pad.but(value=values.through(cell, narrow).tolist()[0])]

    return instead


def _merged(first: Pad, second: Pad, keep: Pad) -> list[Pad]:
    pads = tuple((b + c, a + d) for (b, a), (c, d) in zip(first.pads, second.pads))
    return [keep.but(pads=pads)]


_MISREAD = [Mistake(key, name, words, _misread(how)) for key, name, words, how in sides.MISREADINGS]
Pad.mistakes = (
    *_MISREAD[:7],
    Mistake("zeros", "wrong-mode", "pads with zeros instead", _in_mode("constant", zeros=True)),
    *(
        Mistake(f"as-{mode}", "wrong-mode", f"runs {mode} mode instead", _in_mode(mode))
        for mode in MODES
    ),
    *_MISREAD[7:16],
    Mistake(
        "fill-ignored",
        "fill-ignored",
        "fills with 0, not with the given value",
        lambda pad, x: [pad.but(value=values.zero(x.dtype))],
    ),
    *(
        Mistake(
            f"fill-{narrow}",
            "precision-lost",
            f"passes the fill value through {narrow}",
            _fill_through(narrow),
        )
        for narrow in values.NARROWER
    ),
    *_MISREAD[16:18],
    Mistake("clamped-below", "pads-clamped", "cuts oversize pads down to n-1", _clamped(1)),
    Mistake("clamped", "pads-clamped", "cuts oversize pads down to n", _clamped(0)),
    *_MISREAD[18:-2],
    Mistake(
        "interior-ignored",
        "interior-ignored",
        "ignores interior padding",
        lambda pad, x: [pad.but(interior=())],
    ),
    Mistake(
        "merged-as-first",
        "pad-folded",
        "merges the two pads into one with the first's mode and fill",
        lambda first, second, x: _merged(first, second, first),
        Pad,
    ),
    Mistake(
        "merged-as-second",
        "pad-folded",
        "merges the two pads into one with the second's mode and fill",
        lambda first, second, x: _merged(first, second, second),
        Pad,
    ),
)
