"""Relations between the numbers of a call that a title may name, such as an odd total pad.

Any small call has some of these by chance, so they take more evidence than its attributes do.
`conditions.py` weighs it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from padfuzz.model.case import Case
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Form
from padfuzz.model.ops.pool import Pool
from padfuzz.model.ops.window import Window
from padfuzz.report.attributes import Subject

_LONG_STRIDE = "a stride larger than the window"
_REMAINDER = "an input size that is not a multiple of the stride"
_UNIT_INPUT = "a padded axis of length 1"
_UNIT_OUTPUT = "an output axis of length 1"


class Relation(NamedTuple):
    words: str
    at: int  # the position of its operator

    @property
    def subject(self) -> Subject:
        """In a title it takes the place of a vaguer attribute that has this subject."""
        if self.words in (_LONG_STRIDE, _REMAINDER):
            return Subject("strided", self.at)
        if self.words in (_UNIT_INPUT, _UNIT_OUTPUT):
            return Subject("small")
        return Subject(self.words, self.at)


def relations(case: Case) -> list[Relation]:
    """Those that hold on some axis of the case."""
    found = []
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        if isinstance(op, Window) and op.takes_image:
            found += [Relation(words, at) for words in _of_window(case, op, x)]
        elif isinstance(op, Pad) and not op.malformed:
            found += [Relation(words, at) for words in _of_pad(op, x)]
    return list(dict.fromkeys(found))


def _of_pad(op: Pad, x: Form) -> Iterator[str]:
    for size, before, after in op.axes(x):
        if size == 1 and max(before, after) > 0:
            yield _UNIT_INPUT
        if max(before, after) > 1:
            yield "a pad of 2 or more"
        if size > 0 and before + size + after == 0:
            yield "an empty output"


def _of_window(case: Case, op: Window, x: Form) -> Iterator[str]:
    works_out_pads = op.same or bool(op.fields().get("output_shape"))
    axes = zip(op.axes(x), op.spans(x), op.strides, op.reach)
    for (size, before, after), span, stride, window in axes:
        if op.rounds_up:
            last_start = math.ceil((before + size + after - window) / stride) * stride
            if last_start >= before + size:
                yield "a last window that starts past the input"
        if works_out_pads and (span.before + span.after) % 2:
            yield "an odd total pad"
        if stride > window:
            yield _LONG_STRIDE
        if op.same and op.pads_input and size % stride:
            yield _REMAINDER
        if stride < window and case.observed.backward:  # an element then gets several gradients
            yield "overlapping windows"
        if span.size < size and not op.pads_input:
            yield "an output smaller than the input"
        if span.size == 1:
            yield _UNIT_OUTPUT
    if isinstance(op, Pool) and op.empty_window(x):
        yield "a window that holds only padding"
