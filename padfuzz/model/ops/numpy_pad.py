"""What numpy.pad has beyond copying: ramps, statistics, odd reflection and a fill for each side.

As NumPy documents, the axes are padded in order, so a corner is worked out from earlier padding.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import StrictStr

from padfuzz.model import spelling, values
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import amounts, sides
from padfuzz.model.ops.base import (
    MOST_TERMS,
    Choices,
    Class,
    Feature,
    Form,
    Inexact,
    Mistake,
    Pads,
    Range,
    Reading,
    Shape,
)
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.pad import Pad, on_axes
from padfuzz.model.ops.sides import Axes
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.values import Array, Scalar
from padfuzz_backends.contract import MODES, NUMPY_MODES

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# Each mode reads one keyword.
KEYWORDS = {
    "constant": "constant_values",
    **dict.fromkeys(("symmetric", "reflect"), "reflect_type"),
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
}
_PAIRED = ("constant_values", "end_values", "stat_length")
_UNSET: dict[str, Any] = {**dict.fromkeys(_PAIRED, ()), "reflect_type": ""}
_SAME = ("several pairs", "one pair", "one number")
_ULPS = 8


@dataclass(frozen=True)
class NumpyPad(StandaloneOp):
    pads: Pads
    mode: StrictStr = "constant"
    constant_values: Pads = ()  # these three have a (before, after) pair for each axis
    end_values: Pads = ()
    stat_length: Pads = ()  # none for the whole axis
    reflect_type: StrictStr = ""  # "odd", or nothing for even

    name = "numpy-pad"
    title = "padding"
    computes = True
    function_names = ("pad",)
    only_pads = True
    dtypes = ("float32", "float64", "int32", "int64", "int16", "uint8")
    per_axis: ClassVar = {"pads": (0, 0), **dict.fromkeys(_PAIRED, (0, 0)), "stat_length": (1, 1)}
    choices: ClassVar[Choices] = {"mode": tuple(KEYWORDS), "reflect_type": ("", "odd")}
    optional = tuple(_UNSET)
    ranks = range(1, 5)
    spellings = ("pad_width", "keyword")
    shares = (*StandaloneOp.shares, "chunks", "vmap")
    patterns: ClassVar = {"numpy-pad": 2}
    traits: ClassVar[Offer] = {
        "mode": tuple(KEYWORDS),
        "amounts": ("a few", "up to the axis", "beyond the axis"),
        "axes": ("all", "one"),
        "widths": _SAME,
        "numbers": (*_SAME, "none"),
    }

    @staticmethod
    def is_meant(fields: Mapping[str, Any]) -> bool:
        """Whether the fields of a `pad` ask for something that only this operator has."""
        mode = spelling.mode(str(fields.get("mode", "")))
        return mode in NUMPY_MODES or not _UNSET.keys().isdisjoint(fields)

    @property
    def pad_mode(self) -> str:
        return self.mode

    def settled(self, x: Form) -> Self:
        odd = "" if self.reflect_type == "even" else self.reflect_type
        return self.but(mode=spelling.mode(self.mode), reflect_type=odd)

    def validation_error(self, x: Form) -> str:
        rank = len(x.shape)
        if self.mode not in KEYWORDS:
            return f"mode: {self.mode!r:.40} is not one of {', '.join(KEYWORDS)}"
        if not rank:
            return "shape: needs at least one axis"
        for name in _UNSET:
            if getattr(self, name) and name != KEYWORDS[self.mode]:
                return f"{name}: {self.mode} mode does not take it"
        for name in ("pads", *(name for name in _PAIRED if getattr(self, name))):
            if (count := len(getattr(self, name))) != rank:
                return f"{name}: a shape of rank {rank} needs {rank} pairs, not {count}"
        if min(_flat(self.pads)) < 0:
            return "pads: numpy.pad does not crop"
        if self.reflect_type not in ("", "odd"):
            return f"reflect_type: {self.reflect_type!r:.40} is not even or odd"
        if min(_flat(self.stat_length), default=1) < 1:
            return "stat_length: needs lengths of 1 or more"
        for number in _flat(self.constant_values + self.end_values):
            if values.held([number], x.dtype) != (number,):
                return f"{KEYWORDS[self.mode]}: {x.dtype} cannot hold {number}"
        return ""

    @property
    def keyword(self) -> Pads:
        return self.constant_values or self.end_values or self.stat_length

    def axes(self, x: Form) -> Axes:
        return Pad(self.pads).axes(x)

    def output(self, x: Form) -> Form:
        return Pad(self.pads).output(x)

    def category(self, x: Form, rules: Rules = ANY) -> Class:
        """Like edge mode, a ramp or a statistic needs a cell to go by, and has no largest pad."""
        return sides.classify(x.shape, self.pads, self.mode if self.mode in MODES else "edge")

    def padding(self, x: Form) -> tuple[Pads, str, Scalar]:
        return self.pads, self.mode, values.zero(x.dtype)

    def range(self, x: Form, held: Range, winograd: bool) -> Range:
        if not held.step or not math.isfinite(held.largest):
            raise Inexact("data: its input must hold whole numbers")
        largest = max([held.largest, *map(abs, _flat(self.constant_values + self.end_values))])
        padded = [axis for axis in self.axes(x) if any(axis[1:])]
        if self.reflect_type:
            for n, before, after in padded:
                largest *= 1 + 2 * math.ceil(max(before, after) / max(n - 1, 1))
        exact = values.exact_up_to(x.dtype)
        if self.reflect_type and "uint" in x.dtype:
            raise Inexact("dtype: an odd reflection may be negative")
        if largest > min(exact, 2**24):  # libraries work out integers' ramps and means in floats
            raise Inexact(f"data: values of up to {largest:,.0f} may not stay exact")
        if "int" in x.dtype:
            if self.mode == "linear_ramp" and any(n & (n - 1) for n in _flat(self.pads)):
                raise Inexact("pads: a ramp of integers is exact only over 1, 2, 4, 8, ... cells")
            if self.mode != "mean":
                return Range(largest)
            for count in self._counts(x):
                # Multiplying by a reciprocal, as XLA does, could send a tie either way.
                if (count % 2 == 0 and count & (count - 1)) or count * largest > 2**22:
                    raise Inexact(f"stat_length: a mean of {count} integers may round either way")
            return Range(largest)
        if self.mode not in ("linear_ramp", "mean"):
            return Range(largest)
        roundings = _ULPS * len(padded)
        if self.mode == "mean":
            roundings += sum(n for n, _, _ in padded)
        return Range(largest, 0, roundings * largest * 2 / exact)

    def _counts(self, x: Form) -> Iterator[int]:
        """How many cells each padded side's statistic is taken over."""
        for axis, (n, pair) in enumerate(zip(x.shape, self.pads)):
            yield from (min(self._number(axis, side) or n, n) for side in (0, 1) if pair[side])

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        shape = self.output(Form(x.shape, "")).shape
        y = np.zeros(shape) if 0 in shape else self._padded(x, x.ndim)
        yield Reading(y.astype(x.dtype), lambda upstream: None)

    def _padded(self, x: Array, count: int) -> Array:
        """The input padded on its first `count` axes, in float64."""
        y = x.astype(float)
        whole = x.dtype.kind != "f"
        for axis in range(count):
            lines = np.moveaxis(y, axis, -1)
            before = self._beyond(lines[..., ::-1], axis, 0, whole)[..., ::-1]
            after = self._beyond(lines, axis, 1, whole)
            y = np.moveaxis(np.concatenate([before, lines, after], -1), -1, axis)
        return y

    def _beyond(self, lines: Array, axis: int, side: int, whole: bool) -> Array:
        """The cells of one side, which follow the last cell of each line."""
        width = self.pads[axis][side]
        number = self._number(axis, side)
        if not width or self.mode == "constant":
            return np.full((*lines.shape[:-1], width), float(number))
        if self.mode == "linear_ramp":
            edge = lines[..., -1:]
            ramp = edge + (number - edge) * np.arange(1, width + 1) / width
            return np.asarray(np.floor(ramp) if whole else ramp)
        if self.mode in _STATISTICS:
            found = _STATISTICS[self.mode](lines[..., -number:], axis=-1, keepdims=True)
            return np.repeat(np.rint(found) if whole else found, width, -1)
        n = lines.shape[-1]
        skip = int(self.mode == "reflect" and n > 1)  # it does not repeat the edge
        while lines.shape[-1] < n + width:
            image = lines[..., ::-1][..., skip:]
            image = 2 * lines[..., -1:] - image if self.reflect_type else image
            lines = np.concatenate([lines, image], -1)
        return lines[..., n : n + width]

    def _number(self, axis: int, side: int) -> int:
        """The fill, the ramp's end or the statistic's length. A length of 0 is the whole axis."""
        return self.keyword[axis][side] if self.keyword else 0

    def formula(self, x: Array, cell: Shape) -> str:
        inside = [at - before for at, (before, _) in zip(cell, self.pads)]
        outside = [axis for axis, n in enumerate(x.shape) if not 0 <= inside[axis] < n]
        if not outside:
            return f"x{inside}"
        axis = outside[-1]
        side = int(inside[axis] >= 0)
        n = x.shape[axis]
        far = inside[axis] - n + 1 if side else -inside[axis]  # 1 beside the edge
        if self.mode == "constant":
            return f"constant_values[{axis}][{side}]"
        line = np.moveaxis(self._padded(x, axis), axis, -1)[(*cell[:axis], *inside[axis + 1 :])]
        line = line if side else line[::-1]
        number = self._number(axis, side)
        edge = values.written(line[-1])
        if self.mode == "linear_ramp":
            ramp = f"{edge} + ({number} - {edge}) * {far} / {self.pads[axis][side]}"
            return ramp if x.dtype.kind == "f" else f"floor({ramp})"
        if self.mode in _STATISTICS:
            terms = ", ".join(map(values.written, line[-number:][:: 1 if side else -1]))
            found = (
                f"{self.mode}({terms})" if x.dtype.kind == "f" else f"round({self.mode}({terms}))"
            )
            return found if len(line[-number:]) <= MOST_TERMS else ""
        far += self.mode == "reflect"
        return (
            f"2 * {edge} - {values.written(line[-far])}" if self.reflect_type and far <= n else ""
        )

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        mode = traits["mode"]
        rank = len(x.shape)
        like = mode if mode in MODES else "edge"
        pads = amounts.pads(draw, x.shape, like, traits["amounts"], traits["axes"])
        op = cls(_alike(pads, traits["widths"]), mode)
        if KEYWORDS[mode] == "reflect_type":
            return op.but(reflect_type="odd")
        if traits["numbers"] == "none":
            return None if mode == "constant" else op
        some = (1, 2, 3, 4, 6, 9) if mode in _STATISTICS else (7, 0, 100, 3, -5, -40)
        usable = [number for number in some if values.can_hold(number, x.dtype)]
        pairs = tuple([(draw.pick(usable), draw.pick(usable)) for _ in range(rank)])
        return op.but(**{KEYWORDS[mode]: _alike(pairs, traits["numbers"])})

    def choosing(self, x: Form, field: str, value: Any) -> Self:
        """Another mode keeps only the keyword that it reads."""
        other = self.but(**{field: value})
        unread = {k: v for k, v in _UNSET.items() if k != KEYWORDS.get(other.mode)}
        return other.but(**unread) if field == "mode" else other

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        yield x.shape, self.but(**_UNSET)
        last = {name: getattr(self, name)[-1:] for name in _PAIRED}
        for mode, keyword in KEYWORDS.items():  # a sibling may show it on fewer cells
            if keyword == KEYWORDS[self.mode]:
                yield (2,), self.but(pads=((0, 1),), mode=mode, **last)
        for shape, pad in Pad(self.pads).simpler(x):
            rank = len(shape)
            kept = {name: (getattr(self, name) * rank)[-rank:] for name in _PAIRED if rank}
            yield shape, self.but(pads=pad.pads, **kept)
        for name in _PAIRED:
            if not getattr(self, name):
                continue
            for pair in ((0, 0), (0, 1), (1, 1), (1, 2)):
                yield x.shape, self.but(**{name: (pair,) * len(x.shape)})


def _flat(pairs: Pads) -> list[int]:
    return [number for pair in pairs for number in pair]


def _alike(pairs: Pads, how: str) -> Pads:
    """The short forms can spell only what is the same on every axis."""
    pair = max(pairs, key=any)
    short = {"one pair": pair, "one number": (max(pair),) * 2}
    return (short[how],) * len(pairs) if how in short else pairs


def _sameness(pairs: Pads) -> str:
    each, pair, number = _SAME
    return number if len(set(_flat(pairs))) < 2 else pair if len(set(pairs)) == 1 else each


def _given(name: str) -> Feature:
    return Feature(name, name, lambda op, x: bool(getattr(op, name)), notable=True)


def _without(name: str) -> Mistake:
    key = f"{name.replace('_', '-')}-ignored"
    return Mistake(key, key, f"ignores {name}", lambda op, x: [op.but(**{name: _UNSET[name]})])


NumpyPad.features = (
    Feature("mode", "{} only", lambda op, x: op.mode, negated="not {}"),
    Feature("odd_reflection", "reflect_type='odd'", lambda op, x: bool(op.reflect_type), True),
    *map(_given, _PAIRED),
    Feature(
        "oversize",
        "an oversize pad",
        lambda op, x: 0 not in x.shape and op.category(x) is Class.OPEN,
        notable=True,
        opens=True,
        attribute="a pad that reaches past the other end of the axis",
    ),
    Feature(
        "long_stat",
        "a stat_length longer than the axis",
        lambda op, x: any(max(pair) > n for n, pair in zip(x.shape, op.stat_length)),
        notable=True,
    ),
    Feature("integers", "an integer dtype", lambda op, x: "int" in x.dtype),
    Feature("pad_width_has", "pads with {}", lambda op, x: _sameness(op.pads)),
    Feature("keyword_has", "a keyword with {}", lambda op, x: _sameness(op.keyword)),
    *(on_axes(feature) for feature in sides.FEATURES if "crop" not in feature.id),
)
NumpyPad.mistakes = tuple(map(_without, _UNSET))
