"""What makes one case simpler than another."""

import functools
import math
from typing import Any

from padfuzz.model import edit, features, values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class
from padfuzz_backends.contract import DTYPES, OBSERVATIONS

_CLASSES = {category: place for place, category in enumerate(Class)}
_LAYOUTS = {name: place for place, name in enumerate(LAYOUT_RANKS)}
_OPS = {name: place for place, name in enumerate(OPS)}


def order(case: Case) -> tuple[Any, ...]:
    """The one ordering that "minimal" refers to. Short chains, then ordinary cases, come first."""
    chain = list(zip(case.chain, case.forms))
    numbers = [number for op in case.chain for number in op.numbers().values()]
    choices = [
        _place(getattr(op, field), listed)
        for op in case.chain
        for field, listed in op.choices.items()
    ]
    if isinstance(case.data, str):
        data: tuple[int, ...] = (0, values.NAMED_DATA.index(case.data))
    else:
        data = (len(case.data), *(_rank(value, case.dtype) for value in case.data))
    return (
        len(case.after),
        len(chain),
        _CLASSES[case.category],
        max(len(features.openings(case)), 1),  # a padded empty axis is open, and has no feature
        [_OPS[name] for name in case.names],
        OBSERVATIONS.index(case.observe),
        case.shape.count(0) + (not case.shape),
        _odd_emptiness(case),
        math.prod([n or 1 for n in case.shape]) + case.extent,
        len(case.shape),
        choices,
        sum(map(abs, numbers)),
        DTYPES.index(case.dtype),
        _LAYOUTS[case.layout],
        data,
        [_fill_rank(fill, case.forms[at].dtype) for at, fill in edit.fills(case).items()],
        len(case.options),
        [(abs(number), number < 0) for number in numbers],
        case.shape,
        case.options,
        (len(text := repr(case.chain)), text) if len(chain) > 1 else (),
        [order(other) for other in case.after],
    )


def _odd_emptiness(case: Case) -> bool:
    """People do pass empty batches, so a fault that shows on one is best shown on it."""
    known = features.of_operator(case.names[0])
    if 0 not in case.shape or "empty_beyond_batch" not in known:
        return False
    return bool(
        features.value(case, 0, "empty_beyond_batch") > features.value(case, 0, "empty_padded")
    )


def _place(choice: Any, listed: Any) -> int:
    return int(listed.index(choice) if choice in listed else len(listed))


def _fill_rank(value: values.Scalar, dtype: str) -> int:
    return -1 if repr(value) == repr(values.plain_fill(dtype)) else _rank(value, dtype)


def _rank(value: values.Scalar, dtype: str) -> int:
    ranks = _specials(dtype)
    return ranks.get(repr(value), len(ranks))


@functools.cache
def _specials(dtype: str) -> dict[str, int]:
    return {repr(special): at for at, special in enumerate(values.specials(dtype))}
