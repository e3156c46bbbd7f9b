"""The traits of a case of one operator, measured from the case itself.

They follow the sorts that the generator draws. The generator's own traits cannot serve, since a
case does not remember them, and does not always turn out as they asked.
"""

import math
from typing import NamedTuple

from padfuzz.model import features, support
from padfuzz.model.case import Case
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Class, Form, Pads
from padfuzz.model.ops.conv import Weighted
from padfuzz.model.ops.window import Window
from padfuzz.model.values import SORTS
from padfuzz.suite import Group

_RARE_VALUES = ("minus_zero", "nan", "infinite", "subnormal", "beyond_int32")
# An operator's fields of which each value is a trait, and those of which only being set is.
_NAMED_FIELDS = ("mode", "wrong", "p")
_SWITCHES = (
    *("interior", "bias", "ceil_mode", "count_include_pad", "indices", "storage_order"),
    *("output_padding", "output_shape", "zero_point", "weight_dtype", "per_channel"),
)


class Trait(NamedTuple):
    name: str
    value: str


def group(case: Case) -> Group:
    """Of a case that is not from a model."""
    if case.category is not Class.ORDINARY or support.has_empty(case):
        return Group.EDGE
    for sort in _RARE_VALUES:
        if features.value(case, 0, f"data_{sort}"):
            return Group.EDGE
        if SORTS[sort][1](case.value, case.dtype):
            return Group.EDGE
    return Group.ORDINARY


def of_geometry(case: Case) -> list[Trait]:
    """All but its dtype, layout, observation and spelling."""
    op = case.chain[0]
    x = case.forms[0]
    found: dict[str, object] = {"rank": len(x.shape), "empty": 0 in x.shape}
    fields = op.fields()
    found |= {name: fields[name] for name in _NAMED_FIELDS if name in fields}
    found |= {name: _is_set(fields[name]) for name in _SWITCHES if name in fields}
    if isinstance(op, Pad):
        found |= _of_pad(case)
    if isinstance(op, Window):
        found |= _of_window(op, x)
    if isinstance(op, Weighted):
        found |= _of_weights(op, x)
    return [Trait(name, str(value)) for name, value in found.items()]


def _is_set(field: object) -> bool:
    return any(field) if isinstance(field, tuple) else bool(field)


def _of_pad(case: Case) -> dict[str, object]:
    amounts = [amount for pair in case.pads for amount in pair]
    return {
        "size": _size(case.shape),
        "sides": _sides(case.pads),
        "oversize": features.value(case, 0, "oversize"),
        "a pad of hundreds": max(amounts, default=0) >= 128,
        "leading axes padded": any(map(any, case.pads[:-2])),
        "fill": case.mode == "constant" and case.value != 0,
    }


def _size(shape: tuple[int, ...]) -> str:
    longest = max(shape, default=0)
    if math.prod(shape) > 2**15:
        return "over 2^15 cells"
    if longest >= 240:
        return "an axis of 240 or more"
    return "an axis of 8 to 239" if longest >= 8 else "small"


def _sides(pads: Pads) -> str:
    amounts = [amount for pair in pads for amount in pair]
    if not any(amounts):
        return "none"
    if min(amounts) < 0:
        return "a pad beside a crop" if max(amounts) > 0 else "a crop"
    return "equal" if all(before == after for before, after in pads) else "unequal"


def _of_window(op: Window, x: Form) -> dict[str, object]:
    return {
        "batch": min(x.shape[0], 2),
        "channels": _count(x.shape[1]),
        "wide": max(x.shape[2:]) > 16,
        "kernel": "1" if op.taps == 1 else "2 or 3" if max(op.kernel) <= 3 else "4 or more",
        "square": len(set(op.kernel)) == 1,
        "stride": min(max(op.strides), 3),
        "dilated": max(op.dilations) > 1,
        "padding": _padding(op),
    }


def _padding(op: Window) -> str:
    if op.auto_pad != "NOTSET":
        return op.auto_pad
    if min(map(min, op.pads)) < 0:
        return "negative"
    if any(max(pair) >= reach for pair, reach in zip(op.pads, op.reach)):
        return "beyond the kernel"
    return _sides(op.pads)


def _of_weights(op: Weighted, x: Form) -> dict[str, object]:
    groups = "1" if op.groups == 1 else "depthwise" if op.groups == x.shape[1] else "several"
    return {"groups": groups, "filters": _count(op.filters or x.shape[1])}


def _count(channels: int) -> str:
    if channels <= 4:
        return "1 to 4"
    return "a multiple of 8" if channels % 8 == 0 else "another number"
