"""Backward passes of calls that the suite has already.

The cases that complete the pairs are single operators with many settings at once. These add the
plain calls that a narrow kernel takes, and for weights also the chains and the sizes of models.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from padfuzz.model.case import Case, training_error
from padfuzz.model.ops.window import Window
from padfuzz.suite import Group
from padfuzz_backends.adapter import GUARD
from tools.suite import edits, traits

_PLAIN_FIELDS = {"op", "kernel", "strides", "pads", "filters", "weights"}
_OF_A_PLAIN_CALL = 15  # cases of each sort
_OF_ANOTHER_CALL = 6
_WIDE = 16  # channels, from which libraries have other kernels


class Sort(NamedTuple):
    names: tuple[str, ...]
    mode: str
    rank: int
    batched: bool
    wide: bool
    plain: bool


def cases(present: Sequence[Case], seed: str) -> Iterator[Case]:
    """Some ordinary calls of each sort that pad, with a gradient observed."""
    calls = [case for case in present if _is_suitable(case)]
    random.Random(f"{seed} backward").shuffle(calls)
    yield from _observing("gradient", list(filter(_is_plain, calls)))
    yield from _observing("weight-gradient", [c for c in calls if not training_error(c.chain)])


def _observing(observe: str, calls: Sequence[Case]) -> Iterator[Case]:
    """The cases that each sort of these calls still lacks."""
    counts = Counter(_sort(case) for case in calls if case.observe == observe)
    seen = set(calls)
    for call in calls:
        sort = _sort(call)
        if counts[sort] >= (_OF_A_PLAIN_CALL if sort.plain else _OF_ANOTHER_CALL):
            continue
        case = edits.exact(call.but(observe=observe))
        if case and case not in seen:
            counts[sort] += 1
            seen.add(case)
            yield case


def _is_suitable(case: Case) -> bool:
    spellings = dict(case.options).keys() - GUARD.keys()
    if spellings or (case.dtype, case.layout) != ("float32", "contiguous"):
        return False
    return any(map(any, case.pads)) and traits.group(case) is Group.ORDINARY


def _is_plain(case: Case) -> bool:
    """Whether it is one window with nothing optional."""
    is_a_window = len(case.chain) == 1 and isinstance(case.chain[0], Window)
    return is_a_window and case.ops[0].keys() <= _PLAIN_FIELDS


def _sort(case: Case) -> Sort:
    batched = case.shape[0] > 1
    wide = case.shape[1] >= _WIDE
    return Sort(case.names, case.mode, len(case.shape), batched, wide, _is_plain(case))
