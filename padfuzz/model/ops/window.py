"""The sliding window of every convolution and pool, so that pad arithmetic is written once.

`patches.py` reads the cells under the windows. `window_features.py` and `window_mistakes.py` hold
what triggers and diagnoses can say about them.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import StrictStr

from padfuzz.model import values
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import sides
from padfuzz.model.ops.base import (
    FLOATS,
    Choices,
    Class,
    Form,
    Op,
    Pads,
    Picture,
    Shape,
    Sizes,
)
from padfuzz.model.ops.interpretations import ANY, CLAMPS, HALVES, Interpretations, Rules
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.sides import FILL, Axes
from padfuzz.model.values import Array, Scalar

AUTO_PADS = ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
OTHER_SAME = {"SAME_UPPER": "SAME_LOWER", "SAME_LOWER": "SAME_UPPER"}
OVERHANG = -2  # the origin of a tap past even the padding
IN_THE_PAD = "all in the Pad"  # a style of padding
NEGATIVE = "negative"  # another
UNPADDED = (IN_THE_PAD, "none", "VALID")  # the styles that give a window no pads of its own
NO_WINDOW = "an axis on which no window fits"
_KERNELS = {"2 or 3": (3, 2, 3), "1": (1,), "4 to 7": (4, 5, 7), "around the input's size": ()}
_STRIDES = {"1": (1,), "2": (2,), "3 or 4": (3, 4)}
_DILATIONS = {"1": (1,), "2 or 3": (2, 2, 3)}
_PADDINGS = ("up to half the kernel", "none", "to keep the size", "unequal", "beyond the kernel")
_CACHED_TAPS = 256  # larger tables of an axis's taps are not kept, to bound the cache's memory
# Limits of the shrinker's exhaustive pass over one axis.
_SMALL_NUMBER = 3  # the largest kernel, stride, dilation or pad
_SMALL_SIZE = 5  # of the axis
_SMALL_WINDOWS = 100


Split = Callable[[int], tuple[int, int]]


class Span(NamedTuple):
    """How windows lie on one axis."""

    before: int
    after: int
    size: int  # of the output


class Placement(NamedTuple):
    """One valid layout of the windows on the input."""

    spans: tuple[Span, ...]
    interpretations: Interpretations = ()


@dataclass(frozen=True)
class Window(Op):
    kernel: Sizes
    strides: Sizes = ()
    dilations: Sizes = ()
    pads: Pads = ()
    auto_pad: StrictStr = "NOTSET"

    dtypes: ClassVar[Sequence[str]] = FLOATS
    computes = True
    lead = 2
    own_modes = ("constant",)  # a window's zeros are no mode
    per_axis: ClassVar = {"kernel": 1, "strides": 1, "dilations": 1, "pads": (0, 0)}
    choices: ClassVar[Choices] = {"auto_pad": AUTO_PADS}
    traits: ClassVar[Offer] = {
        "kernel": tuple(_KERNELS),
        "strides": tuple(_STRIDES),
        "dilations": tuple(_DILATIONS),
        "window": ("square", "oblong"),
        "padding": (*_PADDINGS, *AUTO_PADS[1:]),
    }
    crops: ClassVar[bool] = False  # its pads may be negative
    # Likewise, but few libraries allow it, so a contract has to name it in `Contract.crops`.
    crops_optionally: ClassVar[bool] = False
    pads_input: ClassVar[bool] = True  # and not its output, so a Pad before it could do the same
    takes_image: ClassVar[bool] = True  # its input has one spatial axis for each of the kernel's

    def settled(self, x: Form) -> Self:
        axes = len(self.kernel)
        plain = {name: (self.per_axis[name],) * axes for name in ("strides", "dilations", "pads")}
        filled = {name: getattr(self, name) or entries for name, entries in plain.items()}
        return self.but(**filled, auto_pad=self.auto_pad.strip().upper())

    @property
    def same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    @property
    def rounds_up(self) -> bool:
        """Whether it is asked to keep a last window that overhangs the padded input."""
        return False

    @property
    def rare(self) -> bool:
        deprecated = self.rounds_up and self.auto_pad != "NOTSET"
        # A window of 1 at stride 2 skips elements too, but is a common way to halve an image.
        skips = any(stride > max(reach, 2) for stride, reach in zip(self.strides, self.reach))
        return deprecated or skips

    @property
    def has_crop(self) -> bool:
        return min(map(min, self.pads), default=0) < 0

    @property
    def has_optional_crop(self) -> bool:
        return self.crops_optionally and self.has_crop

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def reach(self) -> list[int]:
        """The cells from a window's first tap to its last."""
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations)]

    def validation_error(self, x: Form) -> str:
        if not 3 <= len(x.shape) <= 5 or min(x.shape[1:]) < 1:
            return f"shape: takes (N, C, ...) of rank 3 to 5, empty only in N, not {list(x.shape)}"
        return self.field_error(len(x.shape) - 2) or self.size_error(x)

    def field_error(self, axes: int) -> str:
        for field, plain in self.per_axis.items():
            entries = getattr(self, field)
            if len(entries) != axes and (entries or field in Window.per_axis):
                return f"{field}: needs one entry for each of {axes} spatial axes"
            if field != "pads" and min(entries, default=plain) < plain:
                return f"{field}: each must be {plain} or more"
        if self.auto_pad not in AUTO_PADS:
            return f"auto_pad: {self.auto_pad!r:.40} is not one of {', '.join(AUTO_PADS)}"
        if self.auto_pad != "NOTSET" and any(map(any, self.pads)):
            return "pads: give either pads or auto_pad"
        if self.has_crop and not (self.crops or self.crops_optionally):
            return "pads: none may be negative"
        return ""

    def size_error(self, x: Form) -> str:
        return ""

    def placements(self, sizes: Shape, rules: Rules = ANY) -> Sequence[Placement]:
        """The layouts that the rules allow, with the usual one first."""
        laid = _laid(self, sizes)
        return _allowed(laid, rules) if len(laid) > 1 else laid

    def lay(self, sizes: Shape) -> Iterator[Placement]:
        axes = list(zip(sizes, self.reach, self.strides, self.pads))
        if not self.same:
            spans = [Span(b, a, max((n + b + a - r) // s + 1, 0)) for n, r, s, (b, a) in axes]
            yield Placement(tuple(spans))
            return
        counts = [-(-n // s) for n, _, s, _ in axes]
        totals = [(count - 1) * s + r - n for count, (n, r, s, _) in zip(counts, axes)]
        splits = self.splits() if min(totals) < 0 else self.splits()[:1]
        for interpretations, split in splits:
            yield Placement(
                tuple(Span(*split(t), count) for t, count in zip(totals, counts)), interpretations
            )

    def splits(self) -> list[tuple[Interpretations, Split]]:
        """How a total pad may be shared by two sides. These differ only if it is negative."""
        return _splits(odd_before=self.auto_pad != "SAME_UPPER")

    def spans(self, x: Form) -> tuple[Span, ...]:
        return self.placements(x.shape[2:])[0].spans

    def sides(self, x: Form) -> Pads:
        """The pads in effect, whether they were given or worked out."""
        if not self.same:
            return self.pads
        return tuple([(max(span.before, 0), max(span.after, 0)) for span in self.spans(x)])

    def axes(self, x: Form) -> Axes:
        return [(n, b, a) for n, (b, a) in zip(x.shape[2:], self.sides(x))]

    def padding_read(self, x: Form) -> Pads:
        """How far the windows reach past each end of the input. A stride may leave a pad unread."""
        axes = zip(self.axes(x), self.spans(x), self.strides, self.reach)
        return tuple([(b, (span.size - 1) * s + r - n - b) for (n, b, _), span, s, r in axes])

    def explicit(self, x: Form, pads: Pads | None = None) -> Self:
        return self.but(auto_pad="NOTSET", pads=self.sides(x) if pads is None else pads)

    def pads_anything(self, x: Form) -> bool:
        return any(map(any, self.sides(x)))

    def written_out(self, x: Form) -> Self:
        """The same call with pads in place of auto_pad, output_shape and ceil_mode."""
        return self.explicit(x)

    def unpadded(self) -> Self:
        return self.but(auto_pad="NOTSET", pads=((0, 0),) * len(self.kernel))

    def undilated(self) -> Self:
        """A copy whose kernel covers the same reach with no dilation."""
        return self.but(kernel=tuple(self.reach), dilations=(1,) * len(self.kernel))

    def neutral_fill(self, dtype: str) -> float:
        """The fill with which a Pad before it does the work of its own padding."""
        return self.quantised_zero or 0

    def padding(self, x: Form) -> tuple[Pads, str, Scalar]:
        return ((0, 0), (0, 0), *self.sides(x)), "constant", values.zero(x.dtype)

    def output(self, x: Form) -> Form:
        return Form((*x.shape[:2], *[span.size for span in self.spans(x)]), x.dtype)

    def category(self, x: Form, rules: Rules = ANY) -> Class:
        return Class.OPEN if self.has_crop else super().category(x, rules)

    def questions(self, x: Form, rules: Rules = ANY) -> list[str]:
        placed = self.placements(x.shape[2:], rules)
        asked = {
            interpretation.question: None
            for _, interpretations in placed
            for interpretation in interpretations
        }
        return [*asked, NO_WINDOW] if self.no_window(x) else list(asked)

    def undecided(self, x: Form) -> bool:
        """Whether the specification leaves open where the windows lie."""
        return len(self.placements(x.shape[2:])) > 1

    def no_window(self, x: Form) -> bool:
        """Whether no window fits on some axis. The call is then refused, or gives no cells."""
        return not all([span.size for span in self.spans(x)])

    def extent(self, x: Form) -> int:
        padded = math.prod([n + abs(b) + abs(a) for n, b, a in self.axes(x)])
        batch = x.shape[0] or 1
        return max(super().extent(x), batch * x.shape[1] * padded)

    def work(self, x: Form) -> int:
        return self.taps * math.prod([n or 1 for n in self.output(x).shape])

    def origins(
        self, sizes: Shape, spans: Sequence[Span], mode: str = "constant"
    ) -> Iterator[tuple[Interpretations, Array]]:
        """For each tap and each window, the flat spatial index of the cell that it reads."""
        axes = map(
            _taps, itertools.repeat(mode), sizes, spans, self.kernel, self.strides, self.dilations
        )
        for choice in itertools.product(*axes):
            origin = choice[0][1]
            for n, (_, cells) in zip(sizes[1:], choice[1:]):
                old, new = origin[:, None, :, None], cells[None, :, None, :]
                least = np.minimum(old, new)
                both = np.where(least < 0, least, old * n + new)
                origin = both.reshape(len(origin) * len(cells), origin.shape[1] * cells.shape[1])
            yield sides.taken(choice), origin

    @classmethod
    def traits_in(cls, names: Sequence[str]) -> Offer:
        """As exporters write it, a Pad holds all the padding of the window after it."""
        styles = (IN_THE_PAD, *cls.traits["padding"])
        after_pad = "pad" in names[: names.index(cls.name)]
        return {**cls.traits, "padding": styles} if after_pad else cls.traits

    @classmethod
    def draw_window(cls, draw: Draw, sizes: Shape, traits: Traits) -> dict[str, Any]:
        count = len(sizes)
        style = traits["padding"]
        pick = draw.pick

        def entries(numbers: Sequence[int]) -> tuple[int, ...]:
            if len(numbers) == 1 or traits["window"] == "square":  # which fast paths want
                return (pick(numbers),) * count
            drawn = [pick((1, *numbers)) for _ in sizes]
            drawn[draw.below(count)] = pick(numbers)
            return tuple(drawn)

        if numbers := _KERNELS[traits["kernel"]]:
            kernel = entries(numbers[:2] if count > 2 else numbers)  # the smaller ones in 3-D
        else:
            kernel = tuple([pick((n, n + 1, 1, n + 1, n + 2)) for n in sizes])
        dilations = entries(_DILATIONS[traits["dilations"]])
        pads = tuple([_drawn_pads(draw, style, k, d) for k, d in zip(kernel, dilations)])
        drawn = {"kernel": kernel, "strides": entries(_STRIDES[traits["strides"]]), "pads": pads}
        return {**drawn, "dilations": dilations, "auto_pad": style if style.isupper() else "NOTSET"}

    def shortfall(self, x: Form, traits: Traits) -> Sequence[int]:
        if self.same or not _KERNELS[traits["kernel"]]:
            return ()
        axes = zip(x.shape[2:], self.reach, self.pads)
        # A short axis is made longer by its own size too, so that not all give one window.
        return 0, 0, *[r - b - a - 1 if r > n + b + a else 0 for n, r, (b, a) in axes]

    def choosing(self, x: Form, field: str, value: Any) -> Self:
        if field != "auto_pad" or value == self.auto_pad:
            return super().choosing(x, field, value)
        unpadded = ((0, 0),) * len(self.pads)
        return self.explicit(x) if value == "NOTSET" else self.but(auto_pad=value, pads=unpadded)

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        for field, plain in Window.per_axis.items():
            yield x.shape, self.but(**{field: (plain,) * len(self.kernel)})
        yield x.shape, self.undilated()
        if len(x.shape) - 2 == len(self.kernel):
            least = [max(r - b - a, 1) for r, (b, a) in zip(self.reach, self.pads)]
            yield (1, x.shape[1], *least), self
            grown = tuple((b, a + n - 1) for n, b, a in self.axes(x))
            yield (*x.shape[:2], *[1] * len(grown)), self.explicit(x, grown)
            padded = [n + b + a for n, b, a in self.axes(x)]
            yield (*x.shape[:2], *padded), self.explicit(x, ((0, 0),) * len(padded))
        yield x.shape, self.but(pads=tuple(pair[::-1] for pair in self.pads))

    def smallest(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        """Every small window on one axis, since its numbers often have to move together."""
        if len(x.shape) - 2 != len(self.kernel):
            return
        for axis in range(-len(self.kernel), 0):
            least = (1, 1, 1, 0, 0)
            most = (self.kernel[axis], self.strides[axis], self.dilations[axis], *self.pads[axis])
            ranges = [range(low, min(high, _SMALL_NUMBER) + 1) for low, high in zip(least, most)]
            for numbers in sorted(itertools.product(*ranges), key=sum)[:_SMALL_WINDOWS]:
                other = self
                for field, side, number in zip(_FIELDS, (None, None, None, 0, 1), numbers):
                    other = other.with_number((field, axis, side), number)
                for n in range(1, min(x.shape[axis], _SMALL_SIZE) + 1):
                    shape = (*x.shape[:axis], n, *x.shape[axis:][1:])
                    yield shape, other
                    if self.same:
                        yield shape, other.but(auto_pad=OTHER_SAME[self.auto_pad])

    def size_formulas(self, x: Form, axis: int) -> Iterator[str]:
        at = axis - self.lead
        kernel = self.kernel[at]
        dilation = self.dilations[at]
        yield (
            "window = (kernel - 1) * dilation + 1 = "
            f"({kernel} - 1) * {dilation} + 1 = {self.reach[at]}"
        )
        yield from self._output_formulas(x, at)
        if not self.spans(x)[at].size:
            yield "nothing is left, so the axis is empty if the call is not refused"

    def _output_formulas(self, x: Form, at: int) -> Iterator[str]:
        """For the spatial axis `at`, once the size of the window is known."""
        n = x.shape[self.lead + at]
        span = self.spans(x)[at]
        stride = self.strides[at]
        reach = self.reach[at]
        if self.same:
            total = (span.size - 1) * stride + reach - n
            yield f"output = ceil(size / stride) = ceil({n} / {stride}) = {span.size}"
            yield (
                "total pad = (output - 1) * stride + window - size = "
                f"({span.size} - 1) * {stride} + {reach} - {n} = {split_words(total, span)}"
            )
        elif self.auto_pad == "VALID":
            yield (
                "output = ceil((size - window + 1) / stride) = "
                f"ceil(({n} - {reach} + 1) / {stride}) = {math.ceil((n - reach + 1) / stride)}"
            )
        else:
            steps = (n + span.before + span.after - reach) / stride
            how = "ceil" if self.rounds_up else "floor"
            count = (math.ceil(steps) if self.rounds_up else math.floor(steps)) + 1
            yield (
                f"output = {how}((size + before + after - window) / stride) + 1 = "
                f"{how}(({n} + {span.before} + {span.after} - {reach}) / {stride}) + 1 = {count}"
            )
            if count > span.size:
                yield (
                    f"the last window would start past the input; without it there are {span.size}"
                )

    def picture(self, x: Array, cell: Shape) -> Picture | None:
        form = Form(x.shape, str(x.dtype))
        if self.no_window(form):
            return None
        spans = self.spans(form)
        mode = self.padding(form)[1]
        channel = cell[1] * x.shape[1] // self.output(form).shape[1]
        pads = tuple((span.before, span.after) for span in spans)
        padded = next(Pad(pads, mode).readings(x[cell[0], channel]))
        axes = zip(cell[2:], self.kernel, self.strides, self.dilations, padded.y.shape)
        taps = [[at * s + t * d for t in range(k) if at * s + t * d < n] for at, k, s, d, n in axes]
        read = np.zeros(padded.y.shape, bool)
        read[np.ix_(*taps)] = True
        return Picture(padded.y, np.asarray(padded.origin == FILL), read)

    def step(self, x: Form, out: Form) -> dict[str, Any]:
        return {**super().step(x, out), "sides": self.sides(x)}

    def empty_window(self, x: Form) -> bool:
        """Whether some window holds only padding."""
        axes = zip(x.shape[2:], self.spans(x), self.kernel, self.strides, self.dilations)
        return any(_misses(n, *rest) for n, *rest in axes)


def split_words(total: int, span: Span) -> str:
    """A total pad for a report, with how the two sides share it unless it is negative."""
    if total < 0:
        return str(total)
    return f"{total}, so the pads are {span.before} before and {span.after} after"


def _drawn_pads(draw: Draw, style: str, k: int, dilation: int) -> tuple[int, int]:
    if style == "up to half the kernel":
        return (k // 2 - draw.below(k // 2 + 1) // 2,) * 2
    if style == "to keep the size":
        return ((k - 1) * dilation // 2,) * 2
    if style == "unequal":
        before = draw.below(max(k, 2))
        return before, (before + draw.between(1, max(k - 1, 1))) % max(k, 2)
    if style == "beyond the kernel":
        return draw.below(k * dilation + 2), draw.below(k * dilation + 2)
    return (draw.between(-3, 2), draw.between(-2, 3)) if style == NEGATIVE else (0, 0)


_FIELDS = ("kernel", "strides", "dilations", "pads", "pads")


@functools.cache
def _splits(odd_before: bool) -> list[tuple[Interpretations, Split]]:
    def split(before: Callable[[int], int]) -> Split:
        def sides(total: int) -> tuple[int, int]:
            half = (total + 1) // 2 if odd_before else total // 2
            first = half if total >= 0 else before(total)
            return first, total - first

        return sides

    # Libraries halve a negative number by rounding it down or towards zero.
    halves = (lambda t: t // 2, lambda t: int(t / 2), lambda t: int((t + 1) / 2))
    cropped = [((interpretation,), split(half)) for interpretation, half in zip(HALVES, halves)]
    return [((CLAMPS,), split(lambda t: 0)), *cropped]


@functools.lru_cache(maxsize=4096)  # a batch is drawn before any of it is judged
def _laid(window: Window, sizes: Shape) -> tuple[Placement, ...]:
    """The layouts under any rules. If all agree, as is usual, one with no interpretations."""
    laid = tuple(window.lay(sizes))
    spans = laid[0].spans
    return laid if any([other.spans != spans for other in laid]) else (Placement(spans),)


@functools.lru_cache(maxsize=2048)
def _allowed(laid: tuple[Placement, ...], rules: Rules) -> list[Placement]:
    """The distinct allowed layouts, each with only the interpretations that set it apart."""
    distinct: dict[tuple[Span, ...], Interpretations] = {}
    for spans, interpretations in laid:
        if rules.allow(interpretations):
            distinct.setdefault(spans, interpretations)
    if not distinct:  # it is held to an answer that only another operator can give
        return _allowed(laid, ANY)
    shared = set.intersection(*map(set, distinct.values()))
    return [
        Placement(spans, tuple([one for one in interpretations if one not in shared]))
        for spans, interpretations in distinct.items()
    ]


def _taps(
    mode: str, n: int, span: Span, k: int, stride: int, dilation: int
) -> list[tuple[Interpretations, Array]]:
    """For each interpretation of one axis, the cell that each tap of each window reads."""
    taps = _few_taps if k * span.size <= _CACHED_TAPS else _all_taps
    return taps(mode, n, span, k, stride, dilation)


def _all_taps(
    mode: str, n: int, span: Span, k: int, stride: int, dilation: int
) -> list[tuple[Interpretations, Array]]:
    taps, windows = np.arange(k, dtype=np.int64), np.arange(span.size, dtype=np.int64)
    places = taps[:, None] * dilation + windows * stride
    if not span.size:
        return [((), places)]
    lines = sides.lines(mode, n, span.before, span.after).items()
    return [
        (interpretations, np.append(line, OVERHANG).take(places, mode="clip"))
        for interpretations, line in lines
    ]


_few_taps = functools.lru_cache(maxsize=16384)(_all_taps)


@functools.lru_cache(maxsize=4096)
def _misses(n: int, span: Span, k: int, stride: int, dilation: int) -> bool:
    starts = range(-span.before, span.size * stride - span.before, stride)
    # The first tap at or after the start of the data must exist, and be before its end.
    firsts = ((start, start if start >= 0 else start % dilation) for start in starts)
    end = n + min(span.after, 0)
    return any(first >= end or first > start + (k - 1) * dilation for start, first in firsts)
