"""Cases near a given one. The search mutates its parents so, and triage maps a fault's region."""

import dataclasses
import functools
import random
from collections.abc import Iterator

from padfuzz.generate.patterns import Pattern
from padfuzz.model import edit, features, values
from padfuzz.model.case import Case, threads, work
from padfuzz.model.draw import Draw, Seeded
from padfuzz.model.effort import EFFORT
from padfuzz.model.ops import OPS
from padfuzz.model.ops.pool import Pool
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.window import Window
from padfuzz.model.support import outside, spellings
from padfuzz_backends.contract import ALL_MODES, MODES, Contract

_MOST_CELLS = 600_000  # in any case of a search
_MOST_WORK = 600_000  # multiplications, so that the oracle takes about a millisecond
_ROOM = 20_000  # cells that an edited case may always have
_MOST_GROWTH = 3  # times the cells and work of the case that it came from, if those are more
_LONG_AXIS = 8  # cells, past which an axis may be handled in vectors or tiles
_TILE_WIDTHS = (2, 4, 8, 16, 32, 64)
# `wandered` takes the first kind of step whose bound is above a random number from 0 to 1.
_STRETCH = 0.05
_NUDGE = 0.2
_JUMP = 0.6
_ADD_AXIS = 0.7
_DROP_AXIS = 0.75
_SHUFFLE_AXES = 0.8
# Chances in `redrawn`.
_WIDE_LAST_AXIS = 0.3
_EMPTY_AXIS = 0.03
_PADDED_SIDE = 0.65
_KEPT_CHOICE = 0.7


def is_affordable(case: Case, pace: str) -> bool:
    """Whether a case is small enough for a search."""
    cells = case.extent
    if cells > _MOST_CELLS or (case.computes and work(case) > _MOST_WORK):
        return False
    most = EFFORT[pace].most_periods
    if cells <= most or case.mode in ("constant", "edge"):
        return True
    return all(max(pair) // (n or 1) <= most for n, pair in zip(case.shape, case.pads))


def usable(case: Case, contract: Contract, near: Case) -> bool:
    """Whether an edited case is valid, supported, and not much more expensive than `near`."""
    if case.validation_error() or case.extent > max(_ROOM, _MOST_GROWTH * near.extent):
        return False
    if case.computes and work(case) > max(_MOST_WORK, _MOST_GROWTH * work(near)):
        return False
    return not outside(case, contract)


def settings(case: Case, contract: Contract) -> list[Iterator[Case]]:
    """The same geometry with one other choice, in groups: modes, dtypes, data and so on."""
    contract = contract.for_chain(case.names)
    fills = ((at, case.forms[at].dtype) for at in edit.fills(case))
    groups = [
        edit.other_choices(case),
        (edit.with_dtype(case, dtype) for dtype in contract.dtypes),
        (
            edit.with_option(case, k, v)
            for k, listed in spellings(contract, case.names).items()
            for v in (None, *listed[1:])
        ),
        (case.but(observe=observe) for observe in contract.observes),
        (case.but(layout=layout) for layout in contract.layouts),
        (
            edit.with_fill(case, at, fill)
            for at, dtype in fills
            for fill in (values.plain_fill(dtype), *values.specials(dtype))
        ),
        (case.but(data=data) for data in _data(case, contract)),
    ]
    if threads(case) > 1:
        groups.append(iter([edit.with_option(case, "threads", None)]))
    return groups


def _data(case: Case, contract: Contract) -> Iterator[values.Data]:
    yield from ("ramp", "negative")
    if contract.ops:
        yield "mixed"
    if not case.computes and not (isinstance(case.data, str) and edit.plain_fills(case)):
        yield from ((value,) for value in values.specials(case.dtype))
        yield values.specials(case.dtype)


def sibling(case: Case, draw: Draw, contract: Contract) -> Case:
    """A single pad with another fill, mode or dtype, which a cache's key may leave out."""
    contract = contract.for_chain(case.names)
    if draw.one_in(4):
        return edit.with_dtype(case, draw.pick(contract.dtypes))
    if case.mode == "constant" and not draw.one_in(4):
        return edit.with_fill(case, 0, draw.pick(values.specials(case.dtype)))
    mode = draw.pick([mode for mode in contract.modes if mode in MODES])
    return edit.with_op(case, 0, case.chain[0].choosing(case.forms[0], "mode", mode))


def other_pools(case: Case, contract: Contract) -> list[Case]:
    """A single pool's window in each other sort of pool, since libraries share that code."""
    own = case.chain[0]
    if len(case.chain) > 1 or not isinstance(own, Pool):
        return []
    window = {field.name: getattr(own, field.name) for field in dataclasses.fields(Pool)}
    kinds = [kind for kind in OPS.values() if issubclass(kind, Pool) and kind is not type(own)]
    others = [edit.with_op(case, 0, kind(**window)) for kind in kinds]
    return [other for other in others if usable(other, contract, case)]


def opened(case: Case, contract: Contract) -> list[Case]:
    """Without its windows' padding, and then with one attribute less, where that makes it open.

    Shrinking never goes to such a case, though it may be the direct way to the same fault.
    """
    chain = tuple(op.unpadded() if isinstance(op, Window) else op for op in case.chain)
    bare = edit.with_chain(case, chain)
    if bare == case or bare.validation_error():
        return []
    own = features.openings(case)
    more_open = [other for other in (bare, *edit.plainer(bare)) if features.openings(other) - own]
    return [other for other in more_open if usable(other, contract, case)]


def steps(case: Case) -> Iterator[Case]:
    """One number up or down by one, or one axis more or less."""
    for number, now in edit.numbers(case).items():
        yield from (edit.with_numbers(case, {number: now + step}) for step in (-1, 1))
    rank = len(case.shape)
    yield from (edit.without_axis(case, axis) for axis in range(rank))
    yield from (edit.with_new_axis(case, axis, size) for axis in range(rank + 1) for size in (1, 2))


def leaps(case: Case) -> Iterator[Case]:
    """A long axis longer by each width that a vector or a tile may have."""
    for number, now in edit.numbers(case).items():
        if number.is_size and now > _LONG_AXIS:
            yield from (edit.with_numbers(case, {number: now + width}) for width in _TILE_WIDTHS)


def mutated(case: Case, draw: Draw, stretch: bool = False) -> Case:
    """Some numbers of one axis moved. With `stretch` it grows, and its long pads with it."""
    numbers = edit.numbers(case)
    if not numbers:
        return edit.with_new_axis(case, 0, draw.between(1, 3))
    axis = edit.axis_of(case, draw.pick(list(numbers)))
    own = {number: now for number, now in numbers.items() if edit.axis_of(case, number) == axis}
    size = own.get(edit.size_of(axis), 0)
    if stretch and size:
        more = draw.between(1, 2 ** draw.below(8))
        level = (
            n for n, now in own.items() if n.is_size or (now >= size - 1 > 0 and draw.below(2))
        )
        return edit.with_numbers(case, {number: own[number] + more for number in level})
    moved = {n: now + draw.pick((-1, 1)) for n, now in own.items() if draw.below(len(own)) < 2}
    return edit.with_numbers(case, moved)


def wandered(case: Case, rng: random.Random) -> Case:
    """A step of any length, for mapping a region."""
    roll = rng.random()
    numbers = edit.numbers(case)
    rank = len(case.shape)
    if roll < _NUDGE or not numbers:
        return mutated(case, Seeded(rng), stretch=roll < _STRETCH)
    if roll < _JUMP:
        number = rng.choice(list(numbers))
        now = numbers[number]
        far = (rng.randint(0, 6), rng.randint(-3, 12), rng.randint(0, 40), 2 * now, now // 2, -now)
        by = (
            now + rng.choice((2, 3, 4, 8, 16)),
            now + rng.randint(-4, 4),
            rng.choice(list(numbers.values())),
        )
        return edit.with_numbers(case, {number: rng.choice((*far, *by))})
    if roll < _ADD_AXIS and rank < 6:
        grown = edit.with_new_axis(case, rng.randint(0, rank), rng.choice((0, 1, 1, 2, 2, 3, 3, 5)))
        return mutated(grown, Seeded(rng)) if rng.random() < 0.5 else grown
    if roll < _DROP_AXIS:
        return edit.without_axis(case, rng.randrange(rank)) if rank else case
    if roll < _SHUFFLE_AXES:
        return edit.with_axes(case, rng.sample(range(rank), rank))
    return redrawn(case, rng)


def redrawn(case: Case, rng: random.Random) -> Case:
    """Another geometry altogether, with the same choices."""
    if len(case.chain) == 1 and not (case.computes or isinstance(case.chain[0], StandaloneOp)):
        return _redrawn_numbers(case, rng)
    return _redrawn_from_pattern(case, rng)


def _redrawn_numbers(case: Case, rng: random.Random) -> Case:
    rank = rng.choice((1, 1, 2, 2, 3, 3, 4, 4, 5))
    blank = edit.with_axes(case, [None] * rank)
    unpadded_axes = min(rng.choice((0, 0, 1, 2)), rank - 1)
    least_pad = rng.choice((0, 0, 0, -2))
    drawn = {}
    for number in edit.numbers(blank):
        axis = rank + edit.axis_of(blank, number)
        if number.is_size:
            wide = axis == rank - 1 and rng.random() < _WIDE_LAST_AXIS
            size = rng.randint(1, 40 if wide else 6)
            drawn[number] = size if rng.random() > _EMPTY_AXIS else 0
        elif axis >= unpadded_axes and rng.random() < _PADDED_SIDE:
            drawn[number] = rng.randint(least_pad, rng.choice((2, 3, 8)))
    return edit.with_numbers(blank, drawn)


def _redrawn_from_pattern(case: Case, rng: random.Random) -> Case:
    pattern = _pattern(case.names, case.dtype)
    draw = Seeded(rng)
    if not (fresh := pattern.case(draw, pattern.any_recipe(draw))):
        return case
    other = edit.with_chain(case, fresh.chain, fresh.shape)
    if other.validation_error():
        return case
    for at, (old, form) in enumerate(zip(case.chain, other.forms)):
        fields = old.fields()
        kept = [
            name
            for name in (*old.choices, "value")
            if name in fields and rng.random() < _KEPT_CHOICE
        ]
        op = other.chain[at]
        for name in kept:
            op = op.choosing(form, name, fields[name])
        if not (changed := edit.with_op(other, at, op)).validation_error():
            other = changed
    return other


@functools.lru_cache(maxsize=256)
def _pattern(names: tuple[str, ...], dtype: str) -> Pattern:
    return Pattern(names, Contract("", ALL_MODES, [dtype], layouts=["contiguous"]), ["values"])
