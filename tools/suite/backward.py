"""The gradients of weights, on calls that the suite has already.

The cases that complete the pairs are single operators with many settings at once. These add the
chains, the sizes of real models, and the plain calls that a narrow kernel takes.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from padfuzz.model.case import Case, training_error
from padfuzz.suite import Group
from padfuzz_backends.adapter import GUARD
from tools.suite import edits, traits

_WEIGHTS = "weight-gradient"
_OF_A_PLAIN_CALL = 30  # cases of each sort
_OF_ANOTHER_CALL = 6
_WIDE = 16  # channels, from which libraries have other kernels


class Sort(NamedTuple):
    names: tuple[str, ...]
    mode: str
    rank: int
    batched: bool
    wide: bool
    plain: bool  # one operator with nothing optional


def of_plain_calls(present: Sequence[Case], seed: str) -> Iterator[Case]:
    """Some ordinary calls of each sort that pad, with the gradients of their weights observed."""
    calls = [case for case in present if _is_suitable(case)]
    counts = Counter(_sort(case) for case in calls if case.observe == _WEIGHTS)
    seen = set(present)
    random.Random(f"{seed} weights").shuffle(calls)
    for call in calls:
        sort = _sort(call)
        if counts[sort] >= (_OF_A_PLAIN_CALL if sort.plain else _OF_ANOTHER_CALL):
            continue
        case = edits.exact(call.but(observe=_WEIGHTS))
        if case and case not in seen:
            counts[sort] += 1
            seen.add(case)
            yield case


def _is_suitable(case: Case) -> bool:
    if training_error(case.chain) or dict(case.options).keys() - GUARD.keys():
        return False
    if (case.dtype, case.layout) != ("float32", "contiguous"):
        return False
    return any(map(any, case.pads)) and traits.group(case) is Group.ORDINARY


def _sort(case: Case) -> Sort:
    batch, channels, *_ = case.forms[case.trained].shape
    fields = {name for op in case.ops for name in op}
    plain = len(case.chain) == 1 and fields <= {
        "op",
        "kernel",
        "strides",
        "pads",
        "filters",
        "weights",
    }
    return Sort(case.names, case.mode, len(case.shape), batch > 1, channels >= _WIDE, plain)
