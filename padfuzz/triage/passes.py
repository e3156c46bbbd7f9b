"""The passes of the shrinker. Each one lists cases that may be simpler than the one it is given.

A pass need not check its cases: the shrinker skips any that is invalid or no simpler.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from padfuzz.model import edit, features, values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.ops.base import Op, Shape
from padfuzz.model.ops.moves import Transpose
from padfuzz_backends.contract import DTYPES

# Faults begin at small numbers and around powers of two.
LANDMARKS = sorted({*range(18), *(2**k + d for k in range(4, 24) for d in (-1, 0, 1))})
_SCANNED = 130  # the largest number below which every value is tried
_LARGE = 4096  # cells, beyond which a kernel in pure Python is noticeably slow
_SHORT_SIZES = (4, 16)  # that long axes are cut to; the second is for faults that need a vector
_SMALL_WINDOW = 3  # the largest attribute that is left when all are lowered together
_PERIOD = 6  # a size keeps its remainder by this, and so by the commonest strides

Pass = Callable[[Case], Iterable[Case]]
Options = Mapping[str, Sequence[str]]  # the values that each of a backend's options may have


class Passes(NamedTuple):
    bold: Sequence[Pass]  # these come first, since a crash or a hang makes each success costly
    late: Sequence[Pass]  # these take many runs, and seldom gain
    thorough: bool  # every small value of each number is tried, which takes a few hundred runs


def passes_for(thorough: bool, options: Options) -> Passes:
    bold = [_short_axes, edit.shorter, _plainer, _without_crops, _fewer_axes, _simpler]
    late: list[Pass] = [
        functools.partial(_other_settings, options),
        _lowered_together,
        _merged_sizes,
    ]
    if thorough:
        late += [_smallest, _other_values, _every_value]
    return Passes(bold, late, thorough)


def _other_settings(options: Options, case: Case) -> Iterator[Case]:
    """One operator of a chain may fail alone, if a setting makes it run as it did in the chain."""
    for name, _ in case.options:
        yield from (edit.with_option(case, name, value) for value in options.get(name, ()))
    if len(case.chain) == 1:
        return
    for at in range(len(case.chain)):
        part = edit.part(case, at, at + 1)
        if at and isinstance(case.chain[at - 1], Transpose):  # its output is often only a view
            yield from (part.but(layout=layout) for layout in ("channels-last", "transposed"))
        if at - 1 in edit.fills(case):  # the Pad before it may only have supplied a value
            yield part.but(data=(edit.fills(case)[at - 1],))
        for name, listed in options.items():
            # The first value is the default, and two more keep the runs few.
            yield from (edit.with_option(part, name, value) for value in listed[1:3])


def _lowered_together(case: Case) -> Iterator[Case]:
    """Lower all attributes and their axes by one step, which keeps the differences between them.

    A fault may tie numbers of several axes together, and then no axis can shrink alone. A 6x6
    window with pads of 1, 4, 5 and 1 becomes a 2x2 window with one pad of 1, on 1x1 or on 2x2.
    """
    numbers = edit.numbers(case)
    plain = edit.plain_numbers(case)
    attributes = [number for number in plain if numbers[number] > plain[number]]
    axes = {number.place.axis for number in attributes}
    sizes = [number for number in numbers if number.is_size and number.place.axis in axes]
    largest = max((numbers[number] for number in attributes), default=0)
    for target in range(1, min(largest, _SMALL_WINDOW + 1)):
        step = largest - target
        lowered = {number: max(numbers[number] - step, plain[number]) for number in attributes}
        for least in (1, target):  # with less padding, an axis may have to grow to hold a window
            fitted = {number: max(numbers[number] - step, least) for number in sizes}
            yield edit.with_numbers(case, lowered | fitted)


def _merged_sizes(case: Case) -> Iterator[Case]:
    """Move one axis's cells to the next. A fault may need so many cells, in whatever shape."""
    for axis in range(-len(case.shape), -1):
        first, second = case.shape[axis], case.shape[axis + 1]
        sizes = {edit.size_of(axis): 1, edit.size_of(axis + 1): first * second}
        yield edit.with_numbers(case, sizes)


def _plain(case: Case) -> Case:
    case = edit.with_dtype(case.but(layout="contiguous", options=(), observe="values"), "float32")
    return edit.with_plain_values(case)


def _plainer(case: Case) -> Iterator[Case]:
    """The same geometry with a simpler choice."""
    yield _plain(case)
    yield case.but(observe="values")
    yield case.but(options=())
    yield from (edit.with_option(case, name, None) for name, _ in case.options)
    yield from (case.but(layout=layout) for layout in LAYOUT_RANKS)
    yield from (case.but(data=data) for data in values.NAMED_DATA)
    if not isinstance(case.data, str):
        yield from (case.but(data=(value,)) for value in case.data)
    yield from (edit.with_dtype(case, dtype) for dtype in DTYPES)
    yield from edit.other_choices(case)
    for data in (data for op in case.chain for data in op.revealing_data):
        yield from edit.other_choices(case.but(data=data))


def _short_axes(case: Case) -> Iterator[Case]:
    """Cut all the long axes of a large case at once, since each run of it may be slow."""
    if case.extent <= _LARGE:
        return
    for least in _SHORT_SIZES:
        shape = tuple(min(n, least + (n - least) % _PERIOD) for n in case.shape)
        yield edit.with_chain(case, case.chain, shape)


def _without_crops(case: Case) -> Iterator[Case]:
    """A chain with no empty axis or crop. Several numbers may have to change at once for that."""
    if len(case.chain) == 1:
        return
    numbers = edit.numbers(case)
    if not numbers:
        return
    sizes = [number for number in numbers if number.is_size]
    crops = [number for number, now in numbers.items() if now < 0]
    as_pads = {number: at - numbers[number] for at, number in enumerate(crops)}
    for spread in (0, 2):  # with a spread the sizes differ, in case two axes are mixed up
        grown = {number: (numbers[number] or 1) + spread * at for at, number in enumerate(sizes)}
        yield edit.with_numbers(case, grown | as_pads)
        yield edit.with_numbers(case, grown)


def _fewer_axes(case: Case) -> Iterator[Case]:
    yield from (edit.without_axis(case, axis) for axis in range(len(case.shape)))
    for axis in range(-len(case.shape), 0):
        yield edit.with_numbers(case, {edit.size_of(axis): 1})
    if case.is_single_pad and case.shape.count(0) > 1:
        # All at once: with one empty axis left, the call would have no result.
        yield edit.with_chain(case, case.chain, tuple(n or 1 for n in case.shape))
    if len(case.chain) == 1 and not edit.plain_fills(case):
        # The fill may be mangled as any value would be.
        as_data = edit.with_plain_values(case).but(data=(case.value,))
        yield edit.with_axes(as_data, [None])


def _simpler(case: Case) -> Iterator[Case]:
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        yield from _placed(case, at, op.simpler(x))
    if case.computes or len(case.chain) > 1:
        axes = range(len(case.shape))
        for first, second in itertools.combinations(axes, 2):
            swapped = {first: second, second: first}
            yield edit.with_axes(case, [swapped.get(axis, axis) for axis in axes])


def _smallest(case: Case) -> Iterator[Case]:
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        others = op.smallest(x)
        if len(case.chain) > 1:  # longer axes would take hundreds of runs, and seldom gain
            most = max((1, *x.shape))
            others = ((shape, new) for shape, new in others if max(shape, default=0) <= most)
        yield from _placed(case, at, others)


def _every_value(case: Case) -> Iterator[Case]:
    """Bisection misses a fault that has a period. A number at a landmark is more likely a limit."""
    for number, now in edit.numbers(case).items():
        if 0 < now <= _SCANNED and now not in LANDMARKS:
            yield from (edit.with_numbers(case, {number: lower}) for lower in range(now))


def _placed(case: Case, at: int, others: Iterable[tuple[Shape, Op]]) -> Iterator[Case]:
    """A later operator gets a smaller input if the whole chain's shrinks by as much."""
    old = case.forms[at].shape
    for shape, op in others:
        if at and len(shape) == len(old) == len(case.shape):
            shape = tuple(
                max(n + new - was, min(n, 1)) for n, new, was in zip(case.shape, shape, old)
            )
        elif at:
            shape = case.shape
        yield edit.with_op(case, at, op, shape)


def _other_values(case: Case) -> Iterator[Case]:
    """A special value of one dtype has a counterpart in another."""
    if case.computes:
        return
    for dtype in DTYPES[: DTYPES.index(case.dtype) + 1]:
        other = edit.with_dtype(case, dtype)
        for value in values.specials(dtype):
            if not edit.plain_fills(case):
                yield from (edit.with_fill(other, at, value) for at in edit.fills(case))
            if not isinstance(case.data, str):
                yield other.but(data=(value,))


def barely_padded(case: Case) -> Iterator[Case]:
    """For a case whose Pad adds nothing: the valid ones that add one cell, and are no more open.

    These are larger, so this is no pass. They are tried once shrinking has ended.
    """
    if any(op.pads_anything(x) for op, x in zip(case.chain, case.forms)):
        return
    others = list(_with_one_pad(case))
    if not any(case.shape):  # it has no axis with a cell to copy
        others += _with_one_pad(edit.with_new_axis(case, len(case.shape), 1))
    for other in others:
        if other.validation_error() or other.category is not case.category:
            continue
        if features.openings(other) == features.openings(case):
            yield other


def _with_one_pad(case: Case) -> Iterator[Case]:
    """With one cell after one axis, from the last axis to the first."""
    numbers = edit.numbers(case)
    for number in reversed(numbers):
        field, axis, side = number.place
        if field == "pads" and side == 1 and case.chain[number.at].only_pads:
            changes = {number: 1}
            size = edit.size_of(axis)
            if case.mode == "reflect" and numbers.get(size) == 1:  # one cell has no reflection
                changes[size] = 2
            yield edit.with_numbers(case, changes)


QUICK = passes_for(thorough=False, options={})
