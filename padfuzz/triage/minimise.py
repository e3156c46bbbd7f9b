"""Shrink a case for as long as it fails. It knows nothing of backends or faults."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from padfuzz.model import edit, features, values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.ops.base import Op, Shape
from padfuzz.model.order import order
from padfuzz_backends.contract import DTYPES

T = TypeVar("T")
# Faults begin at small numbers and around powers of two.
_LANDMARKS = sorted({*range(18), *(2**k + d for k in range(4, 24) for d in (-1, 0, 1))})
_SCANNED = 130  # below this, a thorough minimiser tries every size, since faults can be periodic
_LARGE = 4096  # cells, beyond which a kernel in pure Python is noticeably slow
_PERIOD = 6  # a size keeps its remainder by this, and so by the commonest strides
Attempts = Generator[Case, bool, T]  # each case is answered with whether it fails


class Minimiser:
    """`best` always fails, only ever descends in `order`, and never gains a reason to
    be open. Bold steps come first, since a crash or a hang makes each success costly.

    A thorough minimiser also tries every small value of each axis, a few hundred more runs.
    """

    def __init__(
        self, case: Case, thorough: bool = True, options: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self._thorough, self._options = thorough, options or {}
        self._tried: set[Case] = set()
        self._adopt(case)

    def attempts(self) -> Attempts[None]:
        """The caller may stop at any time, and keep `best`."""
        start = None
        while self.best is not start:
            start = self.best
            yield from self._exhaust(
                _short_axes, edit.shorter, plainer, _roomier, _fewer_axes, _simpler
            )
            yield from self._shrink_numbers()
            if self.best is start:  # these take many runs, and seldom gain
                yield from self._exhaust(self._respelt)
                yield from self._exhaust(*[_smallest, _other_values] * self._thorough)

    def _exhaust(self, *steps: Callable[[Case], Iterable[Case]]) -> Attempts[None]:
        for step in steps:
            # A step that keeps gaining a little is better left to the bisection of numbers.
            for _ in range(10):
                for candidate in step(self.best):
                    if (yield from self._attempt(candidate)):
                        break
                else:
                    break

    def _respelt(self, case: Case) -> Iterator[Case]:
        """An operator may fail alone if it is spelt as it was in the chain."""
        for name, _ in case.options:
            yield from (edit.with_option(case, name, v) for v in self._options.get(name, ()))
        for at in range(len(case.chain) if case.chain[1:] else 0):
            part = edit.part(case, at, at + 1)
            for name, listed in self._options.items():
                yield from (edit.with_option(part, name, value) for value in listed[1:3])

    def _adopt(self, case: Case) -> None:
        self.best, self._order, self._allowed = case, order(case), features.openings(case)
        *_, boundary = features.cell(case)
        if boundary == "empty growth":  # any pad is too large for an empty axis
            self._allowed |= {"oversize"}

    def _attempt(self, case: Case) -> Attempts[bool]:
        if case in self._tried or case.validation_error() or order(case) >= self._order:
            return False
        if features.openings(case) - self._allowed:
            return False
        self._tried.add(case)
        if not (yield case):
            return False
        self._adopt(case)
        return True

    def _shrink_numbers(self) -> Attempts[None]:
        for axis in range(-max(len(self.best.shape), 3), 0):
            numbers = edit.numbers(self.best)
            own = [n for n, now in numbers.items() if now and edit.axis_of(self.best, n) == axis]
            # Together first: a pad often has to stay level with the size or the other side.
            for count in (3, 2, 1) if self._thorough or len(own) < 4 else (2, 1):
                for moving in itertools.combinations(own, count):
                    start, numbers = self.best, edit.numbers(self.best)
                    most = min(abs(numbers.get(number, 0)) for number in moving)
                    yield from self._lower(most, functools.partial(_lowered, start, moving, most))

    def _lower(self, high: int, make: Callable[[int], Case]) -> Attempts[None]:
        """Find a small number that still fails: landmarks from below, then bisection."""
        low = -1
        marks: Sequence[int] = (0, 1, 2, 4, 8, 16, 256, 65536)
        if self._thorough:
            marks = range(high) if high <= _SCANNED else _LANDMARKS
        for mark in [mark for mark in marks if mark < high]:
            if (yield from self._attempt(make(mark))):
                high = mark
                break
            low = mark
        while high - low > 1:
            middle = (low + high) // 2
            fails = yield from self._attempt(make(middle))
            low, high = (low, middle) if fails else (middle, high)


def reply(attempts: Attempts[None], fails: bool) -> Case | None:
    """The next case to try, given how the last one did."""
    try:
        return attempts.send(fails)
    except StopIteration:
        return None


def _lowered(case: Case, moving: Sequence[edit.Number], old: int, new: int) -> Case:
    now = edit.numbers(case)
    return edit.with_numbers(
        case, {n: now[n] - (old - new) * (1 if now[n] > 0 else -1) for n in moving}
    )


def plain(case: Case) -> Case:
    case = edit.with_dtype(case.but(layout="contiguous", options=(), observe="values"), "float32")
    return edit.with_plain_values(case)


def plainer(case: Case) -> Iterator[Case]:
    """The same geometry with a simpler choice."""
    yield plain(case)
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
    """Of a large case, with all its long axes cut at once, since each run of it may be slow."""
    if case.extent <= _LARGE:
        return
    for least in (4, 16):
        shape = tuple(min(n, least + (n - least) % _PERIOD) for n in case.shape)
        yield edit.with_chain(case, case.chain, shape)


def _roomier(case: Case) -> Iterator[Case]:
    """With no empty axis or crop. In a chain, several numbers may have to change for that."""
    numbers = edit.numbers(case) if case.chain[1:] else {}
    sizes = [number for number in numbers if number[0] == edit.SIZE]
    for more in (0, 2) if numbers else ():
        grown = {number: (numbers[number] or 1) + more * at for at, number in enumerate(sizes)}
        crops = [number for number, now in numbers.items() if now < 0]
        yield edit.with_numbers(case, grown | {n: k - numbers[n] for k, n in enumerate(crops)})
        yield edit.with_numbers(case, grown)


def _fewer_axes(case: Case) -> Iterator[Case]:
    yield from (edit.without_axis(case, axis) for axis in range(len(case.shape)))
    for axis, n in enumerate(case.shape, -len(case.shape)):
        yield edit.with_numbers(case, {(edit.SIZE, ("size", axis, None)): min(n, 1) or 1})
    if (
        case.is_single_pad and case.shape.count(0) > 1
    ):  # with one left, the call would have no result
        yield edit.with_chain(case, case.chain, tuple(n or 1 for n in case.shape))
    if len(case.chain) == 1 and not edit.plain_fills(case):
        # The fill may be mangled as any value would be.
        as_data = edit.with_plain_values(case).but(data=(case.value,))
        yield edit.with_axes(as_data, [None])


def _simpler(case: Case) -> Iterator[Case]:
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        yield from _placed(case, at, op.simpler(x))
    rank = len(case.shape)
    for first, second in (
        itertools.combinations(range(rank), 2) if case.computes or case.chain[1:] else ()
    ):
        yield edit.with_axes(
            case, [{first: second, second: first}.get(at, at) for at in range(rank)]
        )


def _smallest(case: Case) -> Iterator[Case]:
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        yield from _placed(case, at, op.smallest(x))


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
    for dtype in DTYPES[: DTYPES.index(case.dtype) + 1] if not case.computes else ():
        other = edit.with_dtype(case, dtype)
        for value in values.specials(dtype):
            if not edit.plain_fills(case):
                yield from (edit.with_fill(other, at, value) for at in edit.fills(case))
            if not isinstance(case.data, str):
                yield other.but(data=(value,))
