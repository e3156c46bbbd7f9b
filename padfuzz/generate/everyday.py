"""Cases like those that models hold, grown from a small one."""

from collections.abc import Callable, Iterator

from padfuzz.model import edit, features, support
from padfuzz.model.case import Case, work
from padfuzz.model.ops.base import Class, Form, Shape
from padfuzz.model.ops.moves import Move
from padfuzz.model.ops.unfold import Fold
from padfuzz.model.ops.window import Window
from padfuzz.model.values import SORTS
from padfuzz_backends.contract import Contract

Edit = Callable[[Case], Case]
_LEAST = 8  # cells on a spatial axis
_COMMON = ("float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64", "bool")
_RARE_VALUES = ("minus_zero", "nan", "subnormal", "beyond_double", "beyond_float32")
# An example must stay quick to judge, and to run as a repro.
_MOST_CELLS = 2**17
_MOST_WORK = 2**22
# Those of a typical layer.
_USUAL_KERNEL = 3
_USUAL_CHANNELS = 16
_USUAL_SIDE = 32
# The first two keep the remainder by any usual stride or vector, and the others change it.
_GROWTH = (24, 32, 25, 26, 8)


def is_everyday(case: Case, contract: Contract, openings: frozenset[str] = frozenset()) -> bool:
    """Whether a model might hold the case. If it is open, that must be for `openings` alone."""
    if case.validation_error() or case.observed.expensive or support.has_empty(case):
        return False
    ordinary = support.category(case, contract) is Class.ORDINARY
    windows = [x for op, x in zip(case.chain[1:], case.forms[1:]) if isinstance(op, Window)]
    sizes = [*_sizes(case), *(n for x in windows for n in x.shape[2:])]
    return (
        (ordinary or (bool(openings) and features.openings(case) <= openings))
        and min(sizes, default=0) >= _LEAST
        and case.dtype in _COMMON
        and not _has_rare_values(case)
    )


def larger(case: Case) -> Iterator[Case]:
    """The case with everyday spatial sizes: first with little else changed, then with more."""
    case = _with_common_values(case)
    for edits in ((), (_usual_kernel,), (_image, _usual_kernel, _even_pads)):
        base = case
        for change in edits:
            base = base if base.validation_error() else change(base)
        if base.validation_error():
            continue
        for more in _GROWTH:
            yield from affordable(_with_sizes(base, _grown_by(more)))


def stretched(case: Case) -> Iterator[Case]:
    """The case with the least everyday sizes. A kernel or a Pad that spans its axis grows with it.

    Some faults need a window or a pad as long as the axis, and are lost if only the axis grows.
    """
    case = _with_common_values(case)
    if case.validation_error():
        return
    grown = _with_sizes(case, lambda n: max(n, _LEAST))
    changes = {}
    for number, now in edit.numbers(case).items():
        axis = number.place.axis
        if not number.is_size and -axis <= len(_sizes(case)):
            size = _sizes(case)[axis]
            if _spans_axis(case, number, now, size):
                changes[number] = now + _sizes(grown)[axis] - size
    yield from affordable(edit.with_numbers(grown, changes))


def affordable(case: Case) -> Iterator[Case]:
    """The case, with smaller values if its sums need them. Nothing if it is too expensive."""
    for one in (case, *edit.smaller_values(case)) if case.computes else (case,):
        if not one.validation_error():
            if one.extent <= _MOST_CELLS and work(one) <= _MOST_WORK:
                yield one
            return


def _with_common_values(case: Case) -> Case:
    case = case if case.dtype in _COMMON else edit.with_dtype(case, "float32")
    if not case.validation_error() and _has_rare_values(case):
        return edit.with_plain_values(case)
    return case


def _has_rare_values(case: Case) -> bool:
    fills = [(fill, case.forms[at].dtype) for at, fill in edit.fills(case).items()]
    return any(
        features.value(case, 0, f"data_{sort}") or any(SORTS[sort][1](*fill) for fill in fills)
        for sort in _RARE_VALUES
    )


def _sizes(case: Case) -> Shape:
    if isinstance(first := case.chain[0], Fold):
        return first.output_shape
    return case.shape[2:] or case.shape


def _grown_by(more: int) -> Callable[[int], int]:
    return lambda n: n if n >= _LEAST else n + more


def _with_sizes(case: Case, size: Callable[[int], int]) -> Case:
    sizes = tuple(map(size, _sizes(case)))
    if isinstance(first := case.chain[0], Fold):
        return edit.with_op(case, 0, first.but(output_shape=sizes), _filled(case.shape))
    return _resized(case, _filled(case.shape)[: len(case.shape) - len(sizes)] + sizes)


def _filled(shape: Shape) -> Shape:
    return tuple(n or 1 for n in shape)


def _resized(case: Case, shape: Shape) -> Case:
    chain = list(case.chain)
    new = Form(shape, case.dtype)
    for at, old in enumerate(case.forms[:-1]):
        chain[at] = op = chain[at].resized(old, new)
        if op.validation_error(new):
            break
        new = op.output(new)
    return edit.with_chain(case, tuple(chain), shape)


def _spans_axis(case: Case, number: edit.Number, now: int, size: int) -> bool:
    if isinstance(case.chain[number.at], Window):
        return number.place.field == "kernel" and now >= max(size, 2)
    # The longest reflect pad is one short of its axis.
    return number.place.field == "pads" and now >= max(size - 1, 1)


def _image(case: Case) -> Case:
    """Of rank 4, with a second spatial axis that is like the first."""
    sources = {1: (None, None, 0, 0), 2: (None, None, 0, 1), 3: (0, 1, 2, 2)}.get(len(case.shape))
    moves = any(isinstance(op, Move) for op in case.chain)
    return edit.with_axes(case, sources) if sources and not moves else case


def _usual_kernel(case: Case) -> Case:
    kernel = {at: n for at, n in edit.numbers(case).items() if at.place.field == "kernel"}
    return edit.with_numbers(case, {at: max(n, _USUAL_KERNEL) for at, n in kernel.items()})


def _even_pads(case: Case) -> Case:
    pads = {at: n for at, n in edit.numbers(case).items() if at.place.field == "pads"}
    if case.is_single_pad and not any(pads.values()):
        return edit.with_numbers(case, {at: 1 for at in pads if at.place.axis >= -2})
    wider = {}
    for number in pads:
        pair = (edit.Number(number.at, number.place._replace(side=side)) for side in (0, 1))
        wider[number] = max(pads[one] for one in pair)
    return edit.with_numbers(case, wider)


def _channels(case: Case) -> Case:
    first = case.chain[0]
    count = _USUAL_CHANNELS * first.taps if isinstance(first, Fold) else _USUAL_CHANNELS
    if len(case.shape) < 3 or case.shape[1] >= count:
        return case
    return _resized(case, (case.shape[0], count, *case.shape[2:]))


def _round_sizes(case: Case) -> Case:
    return _with_sizes(case, lambda n: _USUAL_SIDE)


def _usual_window(case: Case) -> Case:
    """Both at once, for a fault that depends on what a stride leaves of size minus kernel."""
    return _usual_kernel(_round_sizes(case))


# Each makes a case more like the layer of a network.
TOUCHES: tuple[Edit, ...] = (
    _image,
    _usual_kernel,
    _even_pads,
    _round_sizes,
    _usual_window,
    _channels,
)
