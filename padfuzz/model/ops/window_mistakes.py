"""Mistakes that libraries make with a sliding window. Each gives the chain that is run instead."""

from collections.abc import Callable
from typing import Any

from padfuzz.model import values
from padfuzz.model.ops import sides
from padfuzz.model.ops.base import Form, Mistake, Op, Unpredictable
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.window import OTHER_SAME, Window

Instead = Callable[[Any, Form], list[Op] | None]


def ignoring(field: str, name: str, words: str, plain: Any = False) -> Mistake:
    def instead(op: Window, x: Form) -> list[Op]:
        if field in op.per_axis and plain != ():
            return [op.but(**{field: (plain,) * len(op.kernel)})]
        return [op.but(**{field: plain})]

    return Mistake(f"{field}-ignored", name, words, instead)


def _same_as(change: Callable[[Window], Window]) -> Instead:
    def instead(op: Window, x: Form) -> list[Op] | None:
        if not op.same or change(op) == op:
            return None
        if change(op).undecided(x):
            raise Unpredictable
        return [op.explicit(x, change(op).sides(x))]

    return instead


def _misread(change: sides.Change) -> Instead:
    def instead(op: Window, x: Form) -> list[Op] | None:
        pads = change(op.sides(x))
        return None if tuple(pads) == op.sides(x) else [op.explicit(x, pads)]

    return instead


def _truncated(op: Window, x: Form) -> list[Op] | None:
    """Division that rounds a negative number up to 0 makes room for one window."""
    if not op.no_window(x):
        return None
    lacks = [r - n - b - a for r, (n, b, a) in zip(op.reach, op.axes(x))]
    more = [lack if 0 < lack < stride else 0 for lack, stride in zip(lacks, op.strides)]
    pads = tuple([(b, a + cells) for (b, a), cells in zip(op.sides(x), more)])
    return [op.explicit(x, pads)] if any(more) else None


def padded_apart(op: Window, x: Form, value: float = 0) -> list[Op] | None:
    """The window's own padding as a Pad before it."""
    if op.undecided(x):
        raise Unpredictable
    if not any(map(any, op.sides(x))):
        return None
    pad = Pad(((0, 0), (0, 0), *op.sides(x)), value=values.hold(value, x.dtype))
    return [pad, op.explicit(x, ((0, 0),) * len(op.kernel))]


def folding(keep: bool, **changes: Any) -> Callable[[Pad, Window, Form], list[Op]]:
    """Folds a Pad into the next window's padding. With `keep` it adds to it, else replaces it."""

    def instead(pad: Pad, op: Window, x: Form) -> list[Op]:
        own = op.sides(pad.output(x))
        if not keep:
            own = ((0, 0),) * len(own)
        pads = tuple((b + c, a + d) for (b, a), (c, d) in zip(pad.pads[2:], own))
        return [op.but(auto_pad="NOTSET", pads=pads, **changes)]

    return instead


def cancelling(pad: Pad, op: Window, x: Form) -> list[Op] | None:
    """A Pad's crop and the window's pad on the same side cancel, so cropped cells are read."""
    if pad.mode != "constant" or pad.value != op.neutral_fill(x.dtype):
        return None
    padded = pad.output(x)
    left_to_pad = list(pad.pads[:2])
    left_to_window = []
    for (before, after), (own_before, own_after) in zip(pad.pads[2:], op.sides(padded)):
        at_start = max(min(-before, own_before), 0)
        at_end = max(min(-after, own_after), 0)
        left_to_pad.append((before + at_start, after + at_end))
        left_to_window.append((own_before - at_start, own_after - at_end))
    if tuple(left_to_pad) == pad.pads:
        return None
    return [pad.but(pads=tuple(left_to_pad)), op.explicit(padded, tuple(left_to_window))]


TRUNCATED = Mistake("truncated", "size-truncated", "gives one window where none fits", _truncated)
MISTAKES = (
    Mistake(
        "same-undilated",
        "same-forgets-dilation",
        "leaves dilation out when it works out SAME's pads",
        _same_as(lambda op: op.but(dilations=(1,) * len(op.kernel))),
    ),
    Mistake(
        "same-odd-side",
        "sides-swapped",
        "puts SAME's odd cell on the wrong side",
        lambda op, x: [op.but(auto_pad=OTHER_SAME[op.auto_pad])] if op.same else None,
    ),
    Mistake(
        "same-unstrided",
        "same-forgets-stride",
        "leaves the stride out when it works out SAME's pads",
        _same_as(lambda op: op.but(strides=(1,) * len(op.kernel))),
    ),
    Mistake(
        "same-ignored",
        "auto-pad-ignored",
        "ignores SAME, and does not pad",
        lambda op, x: [op.but(auto_pad="NOTSET")] if op.same else None,
    ),
    *(
        Mistake(
            f"valid-as-{same.lower()}",
            "auto-pad-ignored",
            f"runs VALID as {same}",
            lambda op, x, same=same: [op.but(auto_pad=same)] if op.auto_pad == "VALID" else None,
        )
        for same in OTHER_SAME
    ),
    *(
        Mistake(key, name, words, _misread(change))
        for key, name, words, change in sides.MISREADINGS
    ),
    ignoring("dilations", "dilation-ignored", "ignores dilations", 1),
    ignoring("strides", "stride-ignored", "ignores strides", 1),
    Mistake(
        "folded",
        "pad-folded",
        "folds the Pad into the next operator's own padding, which differs",
        folding(True),
        Pad,
    ),
    Mistake(
        "folded-over",
        "pad-folded",
        "folds the Pad into the next operator in place of its own padding",
        folding(False),
        Pad,
    ),
    Mistake(
        "folded-into-auto",
        "pad-folded",
        "drops the Pad before an operator with auto_pad",
        lambda pad, op, x: [op] if op.auto_pad != "NOTSET" else None,
        Pad,
    ),
)
