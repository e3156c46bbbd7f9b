"""What makes one case simpler than another, and the traits that make a case special."""

import math
from typing import Any

from padfuzz.model import oracle, values
from padfuzz.model.case import LAYOUT_RANKS, Case, extent
from padfuzz.model.edit import axes_of, has_plain_value
from padfuzz.model.oracle import Class
from padfuzz_backends.contract import DTYPES, MODES, ROUTES

OPEN_TRAITS = frozenset({"crop", "oversize", "invalid"})
LADDERS = ({"rank 2", "rank 3", "rank 4"}, {"wide", "huge"})


def traits(case: Case) -> frozenset[str]:
    """A minimal case keeps only the traits that its fault needs, so they tell causes apart."""
    axes = axes_of(case)
    longest = max((n + abs(b) + abs(a) for n, b, a in axes), default=0)
    invalid = oracle.classify(case) is Class.INVALID
    has = {
        "invalid": invalid,
        "crop": any(b < 0 or a < 0 for _, b, a in axes),
        "oversize": any(n and max(b, a) > oracle.largest_pad(case.mode, n) for n, b, a in axes),
        "empty": 0 in case.shape,
        "before": any(b and not a for _, b, a in axes),
        "both sides": any(b and a for _, b, a in axes),
        "two axes": sum(1 for _, b, a in axes if b or a) > 1,
        "rank 0": not axes,
        "rank 2": len(axes) >= 2,
        "rank 3": len(axes) >= 3,
        "rank 4": len(axes) >= 4,
        "wide": longest > 14 or extent(case) > 100,
        "huge": extent(case) > 20_000,
        "dtype": case.dtype != "float32",
        "values": case.data != "ramp" or not has_plain_value(case),
        "layout": case.layout != "contiguous",
        f"route {case.route}": case.route != "pad",
        **{f"option {name}": True for name, _ in case.options},
    }
    return frozenset(trait for trait, present in has.items() if present)


def order(case: Case) -> tuple[Any, ...]:
    """The one ordering that "minimal" refers to. Ordinary cases come before all open ones."""
    sides = [side for pair in case.pads for side in pair]
    if isinstance(case.data, str):
        data: tuple[int, ...] = (0, case.data != "ramp")
    else:
        data = (len(case.data), *(_rank(value, case.dtype) for value in case.data))
    return (
        list(Class).index(oracle.classify(case)),
        len(traits(case) & OPEN_TRAITS),
        ROUTES.index(case.route),
        bool(case.window) and any(sides),  # an operator that fails without the pad is to blame
        case.shape.count(0) + (not case.shape),
        math.prod(max(n, 1) for n in case.shape) + extent(case),
        len(case.shape),
        sum(map(abs, sides)),
        math.prod(case.window),
        MODES.index(case.mode),
        DTYPES.index(case.dtype),
        LAYOUT_RANKS[case.layout],
        data,
        -1 if has_plain_value(case) else _rank(case.value, case.dtype),
        len(case.options),
        [(abs(side), side < 0) for side in sides],
        case.shape,
        case.window,
        case.options,
    )


def _rank(value: values.Scalar, dtype: str) -> int:
    listed = [repr(special) for special in values.specials(dtype)]
    return listed.index(repr(value)) if repr(value) in listed else len(listed)
