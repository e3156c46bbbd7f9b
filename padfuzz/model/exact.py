"""A model's operators as cases that can be judged exactly, with their geometry kept."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from padfuzz.model import edit, values
from padfuzz.model.case import Case, work
from padfuzz.model.chain import chain_from
from padfuzz.model.errors import BadInput
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Form
from padfuzz.model.ops.window import Window

Fields = Mapping[str, Any]
# Limits for arithmetic, so that the oracle takes a fraction of a second.
_CELLS = 2**21
_WORK = 2**25
_ALIGNMENTS = (64, 16, 8)  # of sizes: the largest is kept that lets a case be small enough


def unchecked(x: Form, ops: Sequence[Fields], spelling: Mapping[str, str] | None = None) -> Case:
    """Its operators fit together, but it may be too large or inexact. Raises BadInput."""
    blank = Case((), (), dtype=x.dtype, options=spelling or {})
    chain = chain_from([OPS[fields["op"]].exact_fields(fields, x.dtype) for fields in ops], x)
    return blank.but(shape=x.shape, chain=chain)


def cases(
    x: Form, ops: Sequence[Fields], spelling: Mapping[str, str], max_cells: int
) -> list[Case]:
    """One case, or one for each sort of data that its operators need. Raises BadInput."""
    whole = unchecked(x, ops, spelling)
    wanted = dict.fromkeys(data for op in whole.chain for data in op.revealing_data)
    problem = f"shape: it cannot be scaled down to the limit of {max_cells:,} cells"
    for case in _scaled(whole):
        most = min(_CELLS, max_cells) if case.computes else max_cells
        if case.extent > most or (case.computes and work(case) > _WORK):
            continue
        for choices in _data(case, list(wanted)):
            found = [case.but(data=data) for data in choices]
            if not (
                problem := next(
                    (each.validation_error() for each in found if each.validation_error()), ""
                )
            ):
                return found
    raise BadInput(problem)


def _data(case: Case, wanted: Sequence[str]) -> Iterator[Sequence[values.Data]]:
    """Data to try: first what is likeliest to show a fault, and then smaller values."""
    points = [op.quantised_zero for op in case.chain if op.quantised_zero is not None]
    if points and "int" in case.dtype:  # far from its zero point, all data would saturate
        limits = np.iinfo(case.dtype)
        yield [tuple(np.clip(np.add(edit.SIGNS, points[0]), limits.min, limits.max).tolist())]
    yield wanted or ["mixed" if case.computes else "ramp"]
    yield ["mixed"]
    yield [
        tuple(values.hold(abs(n) if "uint" in case.dtype else n, case.dtype) for n in edit.SIGNS)
    ]


def smaller(case: Case) -> Iterator[Case]:
    """The case with one size about halved, in each way that keeps its remainders. Unchecked."""
    for period in _periods(case):
        yield from _halved(case, period)


def _scaled(case: Case) -> Iterator[Case]:
    """The case, and then ever smaller ones whose sizes leave the same remainders."""
    yield case
    for period in _periods(case):
        while other := next(_halved(case, period), None):
            yield (case := other)


def _periods(case: Case) -> list[int]:
    strides = math.prod(math.lcm(*op.strides) for op in case.chain if isinstance(op, Window))
    return [math.lcm(alignment, strides) for alignment in _ALIGNMENTS]


def _halved(case: Case, period: int) -> Iterator[Case]:
    numbers = edit.numbers(case)
    sizes = [k for k in numbers if k.is_size or k.place.field == "filters"]
    for number in sorted(sizes, key=numbers.__getitem__, reverse=True):
        if less := numbers[number] // 2 // period * period:
            changed = edit.with_numbers(case, {number: numbers[number] - less})
            if other := _refitted(case, changed):
                yield other
    if len(case.shape) > 2 and case.shape[0] > 2 and case.computes:  # the batch
        yield case.but(shape=(2, *case.shape[1:]))


def _refitted(old: Case, new: Case) -> Case | None:
    x = Form(new.shape, new.dtype)
    chain = []
    for op, was, before in zip(new.chain, old.chain, old.forms):
        chain.append(op := op.resized(before, x))
        if op.validation_error(x) or (
            not op.computes and op.category(x) is not was.category(before)
        ):
            return None
        x = op.output(x)
    return new.but(chain=tuple(chain))
