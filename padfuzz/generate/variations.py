"""A case with one thing changed, to show a reader what its failure needs and what it does not."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from padfuzz.generate import near
from padfuzz.model import edit, support, values
from padfuzz.model.case import Case
from padfuzz.model.ops.base import Class
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import Contract

_ROOM = 12  # added to an axis; it keeps the remainder by any usual stride
_LARGE = 6  # a number above this has resisted shrinking
_USUAL_RANK = 4  # up to this, an axis less may pass because its pads went with it
_STEPS = (1, -1, 2, -2, 3)
_FALLING = (7, 6, 5, 4, 3, 2, 1)
_OTHER_DTYPES = ("float64", "float16", "int32")  # that are tried for a case of the plainest one
# What is done to each pair of pads.
_PADS: tuple[Callable[[int, int], tuple[int, int]], ...] = (
    lambda before, after: (0, 0),
    lambda before, after: (abs(before), abs(after)),
    lambda before, after: (min(before, 1), min(after, 1)),
    lambda before, after: (max(before, after), max(before, after)),
    lambda before, after: (after, before),
    lambda before, after: (0, after),
    lambda before, after: (before, 0),
)


def of(case: Case, contract: Contract) -> list[Case]:
    """Those that take something away come first, since a slow backend runs only a few."""
    others = [
        *edit.plainer(case),
        *_other_pads(case),
        *_other_sizes(case),
        *_other_values(case),
        *_other_windows(case),
        *_other_ranks(case),
        *edit.other_choices(case),
        *_undilated(case),
        *_other_spellings(case, contract),
        *_other_dtypes(case, contract),
        *_other_fills(case),
        *_padded_windows(case),
    ]
    return _usable(others, case, contract)


def plainer(case: Case, contract: Contract) -> list[Case]:
    """Without one attribute as a whole, such as its mode, its dilations or its negative pads."""
    others = list(edit.plainer(case))
    numbers = edit.numbers(case)
    pads = [number for number in numbers if number.place.field == "pads"]
    others.append(edit.with_numbers(case, {number: max(numbers[number], 0) for number in pads}))
    of_windows = [number for number in pads if isinstance(case.chain[number.at], Window)]
    others.append(edit.with_numbers(case, dict.fromkeys(of_windows, 0)))
    return _usable(others, case, contract)


def renumbered(origins: Sequence[Case], contract: Contract) -> list[Case]:
    """With one number a little larger or smaller, from each origin in turn."""
    of_each: list[list[Case]] = []
    for case in origins:
        numbers = edit.numbers(case)
        axes = edit.working_axes(case)
        others = [
            edit.with_numbers(case, {number: n + step})
            for step in _STEPS
            for number, n in numbers.items()
            if number.place.axis in axes
        ]
        random.Random(len(of_each)).shuffle(others)  # only the first few of each are run
        of_each.append(_usable(others, case, contract))
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*of_each))
    return list(dict.fromkeys(filter(None, in_turn)))


def _usable(others: Sequence[Case], case: Case, contract: Contract) -> list[Case]:
    usable = [
        one for one in dict.fromkeys(others) if one != case and near.usable(one, contract, case)
    ]
    if case.category is Class.INVALID:
        return usable
    return [one for one in usable if one.category is not Class.INVALID]


def roomy(case: Case) -> Case:
    """With longer axes, on which few results are right by chance."""
    sizes = {edit.size_of(axis): case.shape[axis] for axis in edit.working_axes(case)}
    return edit.with_numbers(case, {size: n + _ROOM for size, n in sizes.items() if n})


def _square(case: Case) -> Case:
    """With longer axes that all have one size."""
    larger = roomy(case)
    axes = edit.working_axes(case)
    longest = max((larger.shape[axis] for axis in axes), default=0)
    return edit.with_numbers(larger, {edit.size_of(axis): longest for axis in axes})


def _stretched(case: Case) -> Case:
    """With longer axes, and pads and kernels that still reach as far past their ends."""
    larger = roomy(case)
    changes = {}
    for number, n in edit.numbers(case).items():
        axis = number.place.axis
        reaches = number.place.field in ("pads", "kernel") and axis in edit.working_axes(case)
        if reaches and abs(n) >= case.shape[axis] > 0:
            changes[number] = n + _ROOM if n > 0 else n - _ROOM
    return edit.with_numbers(larger, changes)


def _other_pads(case: Case) -> Iterator[Case]:
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        if "pads" not in op.per_axis:
            continue
        pads = op.fields()["pads"]
        for change in _PADS:
            yield edit.with_op(case, at, op.but(pads=tuple(change(*pair) for pair in pads)))
        if pads and not any(map(any, pads)):
            yield edit.with_op(case, at, op.but(pads=(*pads[:-1], (1, 1))))
        if isinstance(op, Window):
            yield edit.with_op(case, at, op.explicit(x))
        if op.fields().get("interior"):
            yield edit.with_op(case, at, op.but(interior=()))


def _other_sizes(case: Case) -> Iterator[Case]:
    numbers = edit.numbers(case)
    empty = [number for number, n in numbers.items() if number.is_size and n == 0]
    yield edit.with_numbers(case, dict.fromkeys(empty, 2))
    yield roomy(case)
    yield _stretched(case)
    if 0 not in case.shape:
        yield _square(case)
    if case.computes and len(case.shape) > 2:
        groups = case.chain[0].fields().get("groups", 1)
        yield edit.with_numbers(case, {edit.size_of(-len(case.shape)): 1})
        yield edit.with_numbers(case, {edit.size_of(1 - len(case.shape)): groups})
    yield edit.with_numbers(
        case, {number: min(n, 2) for number, n in numbers.items() if number.is_size}
    )
    for number, n in numbers.items():
        if n > _LARGE:
            step = 1
            if number.place.field == "filters":  # each group has as many
                step = case.chain[number.at].fields()["groups"]
            yield edit.with_numbers(case, {number: n - step})
        if number.place.field in ("groups", "stat_length"):
            yield edit.with_numbers(case, {number: 1})


def _other_values(case: Case) -> Iterator[Case]:
    yield case.but(data="ramp")
    if case.data != "ramp" and case.dtype != "bool":  # a ramp may pass because it rises
        yield case.but(data=tuple(values.hold(n, case.dtype) for n in _FALLING))
    for at in edit.fills(case):
        dtype = case.forms[at].dtype
        yield edit.with_fill(case, at, values.plain_fill(dtype))
        yield edit.with_fill(case, at, values.zero(dtype))


def _other_fills(case: Case) -> Iterator[Case]:
    """If the failure needs an unusual fill, these show which sort."""
    if edit.plain_fills(case):
        return
    for at, fill in edit.fills(case).items():
        if repr(fill) != repr(values.zero(case.forms[at].dtype)):
            specials = values.specials(case.forms[at].dtype)
            yield from (edit.with_fill(case, at, special) for special in specials)


def _other_windows(case: Case) -> Iterator[Case]:
    """Shrinking ends on a kernel and a stride of 1, and does not show whether they are needed."""
    for at, op in enumerate(case.chain):
        if not isinstance(op, Window):
            continue
        if op.name == "conv-transpose":
            yield edit.with_op(case, at, op.but(output_shape=()))
        axes = len(op.kernel)
        for more in (1, 2):
            kernel = tuple(n + more for n in op.kernel)
            pads = tuple(tuple(pad and pad + more for pad in pair) for pair in op.pads)
            yield edit.with_op(case, at, op.but(kernel=kernel))
            yield edit.with_op(case, at, op.but(kernel=kernel, pads=pads))
            if max(op.strides) == 1:
                yield edit.with_op(case, at, op.but(strides=(1 + more,) * axes))
            elif op.taps == 1:  # what it needs may be a stride larger than the kernel
                strides = tuple(n + more for n in op.strides)
                yield edit.with_op(case, at, op.but(kernel=kernel, strides=strides))


def _padded_windows(case: Case) -> Iterator[Case]:
    """With longer kernels and pads, which tell the input's size from the output's."""
    for at, op in enumerate(case.chain):
        if isinstance(op, Window) and op.auto_pad == "NOTSET":
            kernel = tuple(n + 1 for n in op.kernel)
            pads = tuple((before + 1, after + 1) for before, after in op.pads)
            yield edit.with_op(case, at, op.but(kernel=kernel, pads=pads))


def _undilated(case: Case) -> Iterator[Case]:
    """A dilation may be there only because it was the cheapest way to a long window."""
    for at, op in enumerate(case.chain):
        if isinstance(op, Window):
            yield edit.with_op(case, at, op.undilated())


def _other_ranks(case: Case) -> Iterator[Case]:
    rank = len(case.shape)
    if not any(isinstance(op, Window) for op in case.chain):
        yield edit.with_new_axis(case, 0, 1)
        if any(map(any, case.pads[:-2])):
            yield edit.with_axes(case, sorted(range(rank), key=lambda axis: any(case.pads[axis])))
        if rank > _USUAL_RANK:
            yield edit.without_axis(case, 0)
    elif all(op.takes_image for op in case.chain if isinstance(op, Window)):
        yield edit.with_new_axis(case, 2, 1)
        yield edit.with_new_axis(case, rank, 1)
        yield edit.with_axes(case, [*range(rank), rank - 1])
        if rank > _USUAL_RANK:
            yield from (edit.without_axis(case, axis) for axis in range(2, rank))


def _other_spellings(case: Case, contract: Contract) -> Iterator[Case]:
    given = dict(case.options)
    for name, listed in support.spellings(contract, case.names).items():
        if name in ("guard", "threads"):
            continue
        others = listed[1:]
        if name == "opset" and name not in given:  # an older one would tell a maintainer little
            others = [opset for opset in others if int(opset) > int(listed[0])]
        yield from (edit.with_option(case, name, value) for value in others)
    if case.layout != "contiguous":
        yield from (case.but(layout=layout) for layout in contract.layouts)


def _other_dtypes(case: Case, contract: Contract) -> Iterator[Case]:
    plain = case.dtype == edit.plainest_dtype(case)
    for dtype in _OTHER_DTYPES if plain else contract.for_chain(case.names).dtypes:
        yield edit.with_dtype(case, dtype)
