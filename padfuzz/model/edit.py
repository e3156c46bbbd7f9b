"""Edits that work on any chain. The generator, the minimiser and the probes share them.

An edited case is unchecked: ask for its `validation_error` before it is run.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from padfuzz.model import values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Chain, Op, Place, Shape
from padfuzz_backends.contract import DTYPES

SIZE = -1  # in place of an operator's position: the number is a size of the input
SIGNS = (1, -1, 0, -1, 1, 1, 0, -1, -1, 1, 0, 0, 1, -1, 1, -1, -1)  # data for small sums


class Number(NamedTuple):
    """Where a case holds one number: a size of its input, or an attribute of an operator."""

    at: int  # the operator's position in the chain, or SIZE
    place: Place

    @property
    def is_size(self) -> bool:
        return self.at == SIZE


_number = functools.cache(Number)  # shrinking asks for the same few all the time


@functools.cache
def size_of(axis: int) -> Number:
    """The size of one of the input's axes, counted from the end."""
    return Number(SIZE, Place("size", axis))


def with_op(case: Case, at: int, op: Op, shape: Shape | None = None) -> Case:
    return with_chain(case, (*case.chain[:at], op, *case.chain[at + 1 :]), shape)


def with_chain(case: Case, chain: Chain, shape: Shape | None = None) -> Case:
    shape = chain[0].input_for(case.shape if shape is None else shape)
    layout = case.layout if len(shape) >= LAYOUT_RANKS[case.layout] else "contiguous"
    return case.but(shape=shape, chain=chain, layout=layout)


def numbers(case: Case) -> dict[Number, int]:
    """Every number that an edit may change, with its value."""
    found = {size_of(axis): n for axis, n in enumerate(case.shape, -len(case.shape))}
    for at, op in enumerate(case.chain):
        found.update({_number(at, place): value for place, value in op.numbers().items()})
    return found


def plain_numbers(case: Case) -> dict[Number, int]:
    """Each attribute of an axis, with the value at which it does nothing, such as a stride of 1."""
    found = {}
    for at, op in enumerate(case.chain):
        for place in op.numbers():
            if place.field in op.per_axis:
                plain = op.per_axis[place.field]
                found[_number(at, place)] = plain if place.side is None else plain[place.side]
    return found


def axis_of(case: Case, number: Number) -> int:
    """The input's axis that a number belongs to, counted from the end."""
    channel_axis = 1 - len(case.shape)
    return number.place.axis or channel_axis


def working_axes(case: Case) -> list[int]:
    """The input's axes that are padded or lie under a window, counted from the end."""
    rank = len(case.shape)
    if any(op.lead for op in case.chain):
        return list(range(2 - rank, 0))
    padded = [axis for axis, pair in zip(range(-rank, 0), case.pads) if any(pair)]
    return padded or list(range(-rank, 0))[-1:]


def with_numbers(case: Case, changes: Mapping[Number, int]) -> Case:
    shape = list(case.shape)
    chain = list(case.chain)
    for (at, place), number in changes.items():
        if at == SIZE:
            _, axis, _ = place
            shape[axis] = number
        else:
            chain[at] = chain[at].with_number(place, number)
    return with_chain(case, tuple(chain), tuple(shape))


def with_axes(case: Case, sources: Sequence[int | None], size: int = 1) -> Case:
    """The axes at `sources`, in that order. None is a new one of `size` cells."""
    shape = tuple([size if at is None else case.shape[at] for at in sources])
    chain = []
    for op in case.chain:
        chain.append(op.with_axes(sources))
        sources = op.moved_axes(sources)
    return with_chain(case, tuple(chain), shape)


def without_axis(case: Case, axis: int) -> Case:
    return with_axes(case, [at for at in range(len(case.shape)) if at != axis])


def with_new_axis(case: Case, axis: int, size: int) -> Case:
    old = list(range(len(case.shape)))
    return with_axes(case, [*old[:axis], None, *old[axis:]], size)


def at_rank(case: Case, rank: int) -> Iterator[Case]:
    """The same call at a higher rank: with axes of one cell, in each place in turn."""
    old = list(range(len(case.shape)))
    new = [None] * (rank - len(old))
    if not new:
        return
    for at in range(len(old) + 1):
        yield with_axes(case, [*old[:at], *new, *old[at:]])


def part(case: Case, start: int, end: int) -> Case:
    """Some operators alone, on an input like the one that they get."""
    shape, dtype = case.forms[start]
    data = case.data if isinstance(case.data, str) or dtype == case.dtype else "ramp"
    return with_chain(case.but(dtype=dtype, data=data), case.chain[start:end], shape)


def parts(case: Case) -> Iterator[Case]:
    count = len(case.chain)
    for length in range(1, count):
        yield from (part(case, start, start + length) for start in range(count - length + 1))


def shorter(case: Case) -> Iterator[Case]:
    """With fewer operators: each part of the chain, and then the chain less each one."""
    if len(case.chain) <= 1:
        return
    yield from parts(case)
    for at in range(len(case.chain)):
        yield with_chain(case, case.chain[:at] + case.chain[at + 1 :])


def padding_alone(case: Case) -> Case:
    """A Pad in place of the whole chain, with the pads of its first operator that has some."""
    return case.but(chain=(Pad(*case.padding),))


def unquantised(case: Case) -> Iterator[Case]:
    """The operator on floats that stands between the quantising nodes in the spelling "qdq"."""
    if len(case.chain) == 1 and (plain := case.chain[0].unquantised(case.options)):
        yield with_option(with_dtype(case, "float32"), "quantised", None).but(chain=(plain,))


def mirrored(case: Case) -> Case:
    """A single pad with each axis's two pads exchanged."""
    return with_op(case, 0, case.chain[0].but(pads=tuple(pair[::-1] for pair in case.pads)))


def with_dtype(case: Case, dtype: str) -> Case:
    """The case in another dtype. Values that it cannot hold are replaced by plain ones."""
    data = case.data if isinstance(case.data, str) else values.held(list(case.data), dtype)
    chain = list(case.chain)
    converted = False
    for at, op in enumerate(chain):
        if op.converts or not converted:  # a later one may convert back
            chain[at] = op.retyped(case.dtype, dtype)
        converted |= op.converts
    return case.but(dtype=dtype, data=data or "ramp", chain=tuple(chain))


def with_option(case: Case, name: str, value: str | None) -> Case:
    others = [pair for pair in case.options if pair[0] != name]
    return case.but(options=tuple(sorted(others + ([(name, value)] if value else []))))


def other_choices(case: Case) -> Iterator[Case]:
    """Each other mode, auto_pad and so on of each operator, simplest first."""
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        for field, choices in op.choices.items():
            others = (choice for choice in choices if choice != getattr(op, field))
            yield from (with_op(case, at, op.choosing(x, field, choice)) for choice in others)


def plainest_dtype(case: Case) -> str:
    return min(case.chain[0].dtypes, key=DTYPES.index)


def plainer(case: Case) -> Iterator[Case]:
    """With one spelling, choice or attribute put back to its plainest."""
    others = [with_option(case, name, None) for name, _ in case.options]
    others += [case.but(layout="contiguous"), with_dtype(case, plainest_dtype(case))]
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        ops = [op.choosing(x, field, choices[0]) for field, choices in op.choices.items()]
        for field in {"strides", "dilations", "output_padding"} & op.per_axis.keys():
            ops.append(op.but(**{field: (op.per_axis[field],) * len(getattr(op, field))}))
        others += [with_op(case, at, other) for other in sorted(ops, key=repr)]
    return (other for other in others if other != case and not other.validation_error())


def fills(case: Case) -> dict[int, values.Scalar]:
    """The fill of each Pad that reads one, by its position in the chain."""
    return {
        at: op.value
        for at, op in enumerate(case.chain)
        if isinstance(op, Pad) and op.mode == "constant"
    }


def with_fill(case: Case, at: int, value: values.Scalar) -> Case:
    return with_op(case, at, case.chain[at].but(value=value))


def plain_fills(case: Case) -> bool:
    return all(
        repr(fill) == repr(values.plain_fill(case.forms[at].dtype))
        for at, fill in fills(case).items()
    )


def with_plain_values(case: Case) -> Case:
    plain = case.but(data="ramp")
    if case.validation_error():
        return plain
    for at in fills(case):
        plain = with_fill(plain, at, values.plain_fill(case.forms[at].dtype))
    return plain


def smaller_values(case: Case) -> Iterator[Case]:
    """With ever smaller data and weights, for sums that would be too large to judge."""
    yield case.but(data="mixed")
    yield (case := case.but(data=_signs(case.dtype)))
    yield case.but(chain=tuple(op.with_weights(SIGNS[3:-1]) for op in case.chain))


@functools.cache
def _signs(dtype: str) -> values.Data:
    return tuple(values.hold(abs(n) if "uint" in dtype else n, dtype) for n in SIGNS)
