"""What the pools share: ceil_mode, and windows with no data in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import StrictBool

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops import window_features, window_mistakes
from padfuzz.model.ops.base import Choices, Feature, Form, Mistake, Shape
from padfuzz.model.ops.interpretations import (
    ANY,
    DROPS_ALL,
    DROPS_LAST,
    KEEPS_LAST,
    Interpretation,
    Rules,
)
from padfuzz.model.ops.window import Placement, Span, Window

_SHORT_STRIDES = (2, 3, 4)


@dataclass(frozen=True)
class Pool(Window):
    ceil_mode: StrictBool = False

    crops_optionally = True
    choices: ClassVar[Choices] = {**Window.choices, "ceil_mode": (False, True)}
    traits: ClassVar[Offer] = {**Window.traits, "ceil_mode": (False, True)}
    keeps: ClassVar[Interpretation] = KEEPS_LAST

    @property
    def family(self) -> str:
        return "Pool"

    @property
    def rounds_up(self) -> bool:
        return self.ceil_mode

    @property
    def rare(self) -> bool:
        fills_a_window = any(max(pair) >= reach for pair, reach in zip(self.pads, self.reach))
        return super().rare or fills_a_window

    def written_out(self, x: Form) -> Self:
        if not self.ceil_mode:
            return self.explicit(x)
        pads = []
        for (n, before, _), span, stride, reach in zip(
            self.axes(x), self.spans(x), self.strides, self.reach
        ):
            needed = (span.size - 1) * stride + reach
            pads.append((before, max(needed - n - before, 0)))
        return self.explicit(x, tuple(pads)).but(ceil_mode=False)

    def unpadded(self) -> Self:
        return super().unpadded().but(ceil_mode=False)

    def overhangs(self, x: Form) -> bool:
        return any(reach > n + b + a for (n, b, a), reach in zip(self.axes(x), self.reach))

    def lay(self, sizes: Shape) -> Iterator[Placement]:
        # Under auto_pad, the specification's formulas for ceil_mode equal those without it.
        if self.auto_pad != "NOTSET" or not self.ceil_mode:
            yield from super().lay(sizes)
            return
        axes = list(zip(sizes, self.reach, self.strides, self.pads))
        counts = [max(-((r - n - b - a) // s) + 1, 0) for n, r, s, (b, a) in axes]
        # The windows that start before the end pad, or before what is cropped off the end.
        inside = [max(-(-(n + b + min(a, 0)) // s), 0) for n, _, s, (b, a) in axes]
        for interpretation, kept in (
            (DROPS_LAST, [c - (c > i) for c, i in zip(counts, inside)]),
            (DROPS_ALL, list(map(min, counts, inside))),
            (self.keeps, counts),
        ):
            yield Placement(
                tuple(Span(*pair, n) for pair, n in zip(self.pads, kept)), (interpretation,)
            )

    def questions(self, x: Form, rules: Rules = ANY) -> list[str]:
        return [*super().questions(x, rules), *self.open_cells(x, rules)]

    def open_cells(self, x: Form, rules: Rules = ANY) -> list[str]:
        """Why some cell of the output has no one right value."""
        return ["a window with no data in it"] * self.empty_window(x)

    def taking_effect(self, x: Form) -> Self | None:
        """ceil_mode changes nothing unless a stride leaves cells over at the end of an axis."""
        if not self.ceil_mode or self.auto_pad != "NOTSET":
            return None
        # How far a window can slide along each axis.
        travels = [n + b + a - reach for (n, b, a), reach in zip(self.axes(x), self.reach)]
        if any(travel % stride for travel, stride in zip(travels, self.strides)):
            return None
        strides = tuple(map(_stride_with_remainder, travels, self.strides))
        return None if strides == self.strides else self.but(strides=strides)

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        return cls(**cls.draw_window(draw, x.shape[2:], traits), ceil_mode=traits["ceil_mode"])


def _stride_with_remainder(travel: int, otherwise: int) -> int:
    return next((stride for stride in _SHORT_STRIDES if travel % stride), otherwise)


FEATURES = (
    Feature("ceil_mode", "ceil_mode", lambda op, x: op.ceil_mode, notable=True),
    Feature(
        "overhangs",
        "a window larger than the padded axis",
        lambda op, x: op.overhangs(x),
        notable=True,
    ),
    Feature(
        "taller",
        "a window taller than the padded input",
        lambda op, x: any(r > sum(axis) for axis, r in zip(op.axes(x)[-2:-1], op.reach[-2:-1])),
    ),
    Feature("empty_window", "a window that holds only padding", lambda op, x: op.empty_window(x)),
    Feature(
        "unanswered",
        "a window with no one right value",
        lambda op, x: bool(op.open_cells(x)),
        opens=True,
    ),
    *window_features.FEATURES,
)


def _rounding(up: bool) -> window_mistakes.Instead:
    return lambda op, x: [op.but(ceil_mode=up)] if max(op.strides) > 1 else None


MISTAKES = (
    window_mistakes.TRUNCATED,
    Mistake("ceil-ignored", "ceil-mode-ignored", "ignores ceil_mode", _rounding(False)),
    Mistake(
        "always-ceil", "ceil-mode-ignored", "rounds sizes up without ceil_mode", _rounding(True)
    ),
    Mistake(
        "ceil-under-same",
        "ceil-mode-under-same",
        "lets ceil_mode round up under SAME, whose size is fixed",
        lambda op, x: [op.explicit(x)] if op.same and op.ceil_mode else None,
    ),
    Mistake(
        "ceil-under-valid",
        "ceil-mode-under-valid",
        "lets ceil_mode round up under VALID, where every window must fit",
        lambda op, x: [op.explicit(x)] if op.auto_pad == "VALID" and op.ceil_mode else None,
    ),
    *window_mistakes.MISTAKES,
)
