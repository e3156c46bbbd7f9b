"""Shrink a case for as long as a predicate holds. It knows nothing of backends or faults."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

from padfuzz.execute.clock import OutOfTime
from padfuzz.model import edit, values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.edit import Axis, axes_of, with_axes, with_axis
from padfuzz.triage.order import OPEN_TRAITS, order, traits
from padfuzz_backends.contract import DTYPES, MODES

# Faults begin at small numbers and around powers of two.
_LANDMARKS = sorted({*range(18), *(2**k + d for k in range(4, 24) for d in (-1, 0, 1))})


class Minimiser:
    """`best` always satisfies `fails`, only ever descends in `order`, and never gains a crop or
    an oversize pad. Bold steps come first, since a crash or a hang makes each success costly.

    A thorough minimiser also tries every small value of each axis, a few hundred more runs.
    """

    def __init__(self, case: Case, fails: Callable[[Case], bool], thorough: bool = True) -> None:
        self._fails, self._thorough = fails, thorough
        self._tried: set[Case] = set()
        self._adopt(case)
        self.finished = False

    def run(self) -> Case:
        """If `fails` raises OutOfTime, this returns the best so far and `finished` stays False."""
        try:
            while self._round():
                pass
            self.finished = True
        except OutOfTime:
            pass
        return self.best

    def _round(self) -> bool:
        start = self.best
        for step in (_leaps, _plainer, _fewer_axes, _tiny_axes):
            while any(self._attempt(candidate) for candidate in step(self.best)):
                pass
        self._shrink_numbers()
        for step in (_rearranged, *([_small_axes, _other_values] if self._thorough else [])):
            while any(self._attempt(candidate) for candidate in step(self.best)):
                pass
        return self.best is not start

    def _adopt(self, case: Case) -> None:
        self.best, self._order, self._allowed = case, order(case), traits(case)

    def _attempt(self, case: Case) -> bool:
        if case in self._tried or case.flaw() or order(case) >= self._order:
            return False
        if (traits(case) - self._allowed) & OPEN_TRAITS:
            return False
        self._tried.add(case)
        if not self._fails(case):
            return False
        self._adopt(case)
        return True

    def _shrink_numbers(self) -> None:
        for index in range(len(self.best.shape)):
            # Together first: a pad often has to stay level with the size or the other side.
            for moving in ((0, 1, 2), (0, 1), (0, 2), (1, 2), (0,), (1,), (2,)):
                start = self.best
                axis = axes_of(start)[index]
                most = min(abs(axis[at]) for at in moving)
                self._lower(most, functools.partial(_lowered, start, index, moving, most))

    def _lower(self, high: int, make: Callable[[int], Case]) -> None:
        """Find a small number that still fails: landmarks from below, then bisection."""
        low = -1
        marks = _LANDMARKS if self._thorough else (0, 1, 2, 4, 8, 16, 256, 65536)
        for mark in [mark for mark in marks if mark < high]:
            if self._attempt(make(mark)):
                high = mark
                break
            low = mark
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self._attempt(make(middle)) else (middle, high)


def neighbours_below(case: Case) -> Iterator[Case]:
    """Single steps that may each take one trait away."""
    steps = itertools.chain(_plainer(case), _fewer_axes(case), _tiny_axes(case), _rearranged(case))
    return (other for other in steps if not other.flaw() and other != case)


def _lowered(case: Case, index: int, moving: tuple[int, ...], old: int, new: int) -> Case:
    numbers = list(axes_of(case)[index])
    for at in moving:
        numbers[at] -= (old - new) * (1 if numbers[at] > 0 else -1)
    return with_axis(case, index, (numbers[0], numbers[1], numbers[2]))


def _plain(case: Case) -> Case:
    plain = edit.with_route(case, "pad")._but(dtype="float32", layout="contiguous", options=())
    return edit.with_plain_values(plain)


def _leaps(case: Case) -> Iterator[Case]:
    """The smallest cases of all, and then one axis at a time."""
    if len(case.shape) > 2 or case != _plain(case):
        for base in (_plain(case), case):
            for axis in ((1, 0, 0), (1, 0, 1), (2, 0, 1), *axes_of(case)[::-1]):
                yield with_axes(base, [axis])
                yield with_axes(base, [(1, 0, 0), axis])


def _plainer(case: Case) -> Iterator[Case]:
    yield _plain(case)
    yield edit.with_route(case, "pad")
    if case.window:
        yield edit.without_pads(case)
        yield case._but(window=(1,) * len(case.window))
    yield case._but(options=())
    yield from (edit.with_option(case, name, None) for name, _ in case.options)
    yield from (case._but(layout=layout) for layout in LAYOUT_RANKS)
    yield case._but(data="ramp")
    yield case._but(value=edit.plain_value(case))
    yield case._but(value=values.zero(case.dtype))
    if not isinstance(case.data, str):
        yield case._but(data="negative")
        yield from (case._but(data=(value,)) for value in case.data)
    yield from (edit.with_dtype(case, dtype) for dtype in DTYPES)
    yield from (edit.with_mode(case, mode) for mode in MODES)


def _fewer_axes(case: Case) -> Iterator[Case]:
    axes = axes_of(case)
    yield from (edit.without_axis(case, index) for index in range(len(axes)))
    for index, (n, _, _) in enumerate(axes):
        yield with_axis(case, index, (1, 0, 0))
        yield with_axis(case, index, (n, 0, 0))
    # A fault that depends on the total size survives when two axes become one.
    for index, ((n, b, a), (m, c, d)) in enumerate(itertools.pairwise(axes)):
        for merged in ((n * m, c, d), (n * m, b, a), (n * m, 0, (n + b + a) * (m + c + d) - n * m)):
            yield with_axes(case, [*axes[:index], merged, *axes[index + 2 :]])
    if len(axes) > 1:
        total = math.prod(case.padded_shape)
        yield from (with_axes(case, [axis]) for axis in ((total, 0, 0), (total, 0, 1)))


def _tiny_axes(case: Case) -> Iterator[Case]:
    for index, (n, before, after) in enumerate(axes_of(case)):
        b, a = (before > 0) - (before < 0), (after > 0) - (after < 0)
        tiny: list[Axis] = [(size, *pair) for size in (1, 2) for pair in ((0, a), (b, 0), (b, a))]
        tiny += [(n, 0, after), (n, before, 0), (n or 1, before, after), (n, b, a)]
        tiny += [(n, max(before, 0), max(after, 0)), (n, min(before, n - 1), min(after, n - 1))]
        yield from (with_axis(case, index, axis) for axis in tiny)
    yield edit.grown_to_fit(case)
    axes = axes_of(case)
    yield with_axes(case, [(n, 0, a or b) for n, b, a in axes] or [(1, 0, 0)])
    yield with_axes(case, [(n, b or a, 0) for n, b, a in axes])
    yield with_axes(case, [(n or 1, max(b, 0), max(a, 0)) for n, b, a in axes])
    if not edit.has_plain_value(case):  # the fill may be mangled as any value would be
        as_data = case._but(data=(case.value,), value=edit.plain_value(case))
        yield with_axes(as_data, [(1, 0, 0)])


def _rearranged(case: Case) -> Iterator[Case]:
    axes = axes_of(case)
    for index, (n, before, after) in enumerate(axes):
        for axis in (
            (n, after, before),
            (n, 0, before + after),
            (n + before + after, 0, 0),
            (n + before + after - 1, 0, 1),
            (1, 0, n + before + after - 1),
            (1, before, n + after - 1),
        ):
            yield with_axis(case, index, axis)
    for i, j in itertools.combinations(range(len(axes)), 2):
        (n, *first), (m, *second) = axes[i], axes[j]
        for new_i, new_j in (
            (axes[j], axes[i]),
            ((n, *second), (m, *first)),
            ((1, *first), (n * m, *second)),
            ((n * m, *first), (1, *second)),
            # One pad may be needed only to make the call reach its axis, where the other can go.
            (axes[j], (1, 0, 0)),
            ((1, 0, 0), axes[i]),
        ):
            swapped = [new_i if at == i else new_j if at == j else a for at, a in enumerate(axes)]
            yield with_axes(case, [(size, b, a) for size, b, a in swapped])
    for index, taps in enumerate(case.window):
        for less in sorted({1, taps // 2, taps - 1}):
            narrower = case._but(window=(*case.window[:index], less, *case.window[index + 1 :]))
            n, before, after = axes[index + 2]
            yield with_axis(narrower, index + 2, (n - taps + less, before, after))
            yield narrower


def _small_axes(case: Case) -> Iterator[Case]:
    """Size and both pads at once, which no single step reaches when they must stay in step."""
    crops = "crop" in traits(case)
    sides = range(-3, 5) if crops else range(5)
    small = sorted(
        itertools.product(range(6), sides, sides),
        key=lambda axis: (2 * axis[0] + abs(axis[1]) + abs(axis[2]), abs(axis[1])),
    )
    for index in range(len(case.shape)):
        yield from (with_axis(case, index, axis) for axis in small)


def _other_values(case: Case) -> Iterator[Case]:
    """A special value of one dtype has a counterpart in another."""
    for dtype in DTYPES[: DTYPES.index(case.dtype) + 1]:
        other = edit.with_dtype(case, dtype)
        for value in values.specials(dtype):
            if not edit.has_plain_value(case):
                yield other._but(value=value)
            if not isinstance(case.data, str):
                yield other._but(data=(value,))
