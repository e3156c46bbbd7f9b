"""Cases near a given one. The search mutates its parents so, and triage maps a fault's region."""

import dataclasses
import functools
import random
from collections.abc import Iterator

from padfuzz.generate.patterns import Pattern
from padfuzz.model import edit, values
from padfuzz.model.case import Case, threads, work
from padfuzz.model.draw import Draw, Seeded
from padfuzz.model.effort import EFFORT
from padfuzz.model.ops import OPS
from padfuzz.model.ops.pool import Pool
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.support import outside, spellings
from padfuzz_backends.contract import ALL_MODES, MODES, Contract

_ROOM, _MOST_CELLS = 20_000, 600_000
_MOST_WORK = 600_000  # multiplications, so that the oracle takes about a millisecond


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
    """Whether an edited case is sound, supported, and not much dearer than the one it came from."""
    if case.validation_error() or case.extent > max(_ROOM, 3 * near.extent):
        return False
    return (not case.computes or work(case) <= max(_MOST_WORK, 3 * work(near))) and not outside(
        case, contract
    )


def settings(case: Case, contract: Contract) -> list[Iterator[Case]]:
    """The same geometry with one other choice, in groups: modes, dtypes, data and so on."""
    fills = ((at, case.forms[at].dtype) for at in edit.fills(case))
    return [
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
        *[iter([edit.with_option(case, "threads", None)])] * (threads(case) > 1),
    ]


def _data(case: Case, contract: Contract) -> Iterator[values.Data]:
    yield from values.NAMED_DATA[: 2 + bool(contract.ops)]
    if not case.computes and not (isinstance(case.data, str) and edit.plain_fills(case)):
        yield from ((value,) for value in values.specials(case.dtype))
        yield values.specials(case.dtype)


def sibling(case: Case, draw: Draw, contract: Contract) -> Case:
    """A lone pad with another fill, mode or dtype, which a cache's key may leave out."""
    if draw.one_in(4):
        return edit.with_dtype(case, draw.pick(contract.dtypes))
    if case.mode == "constant" and not draw.one_in(4):
        return edit.with_fill(case, 0, draw.pick(values.specials(case.dtype)))
    mode = draw.pick([mode for mode in contract.modes if mode in MODES])
    return edit.with_op(case, 0, case.chain[0].choosing(case.forms[0], "mode", mode))


def other_pools(case: Case, contract: Contract) -> list[Case]:
    """A lone pool's window in each other sort of pool. Libraries lay them all out with one code."""
    own = case.chain[0]
    if len(case.chain) > 1 or not isinstance(own, Pool):
        return []
    window = {field.name: getattr(own, field.name) for field in dataclasses.fields(Pool)}
    kinds = [kind for kind in OPS.values() if issubclass(kind, Pool) and kind is not type(own)]
    others = [edit.with_op(case, 0, kind(**window)) for kind in kinds]
    return [other for other in others if usable(other, contract, case)]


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
        if number[0] == edit.SIZE and now > 8:
            yield from (edit.with_numbers(case, {number: now + 2**bit}) for bit in range(1, 7))


def mutated(case: Case, draw: Draw, stretch: bool = False) -> Case:
    """Some numbers of one axis moved. With `stretch` it grows, and its long pads with it."""
    numbers = edit.numbers(case)
    if not numbers:
        return edit.with_new_axis(case, 0, draw.between(1, 3))
    axis = edit.axis_of(case, draw.pick(list(numbers)))
    own = {number: now for number, now in numbers.items() if edit.axis_of(case, number) == axis}
    size = own.get((edit.SIZE, ("size", axis, None)), 0)
    if stretch and size:
        more = draw.between(1, 2 ** draw.below(8))
        level = (
            n
            for n, now in own.items()
            if n[0] == edit.SIZE or (now >= size - 1 > 0 and draw.below(2))
        )
        return edit.with_numbers(case, {number: own[number] + more for number in level})
    moved = {n: now + draw.pick((-1, 1)) for n, now in own.items() if draw.below(len(own)) < 2}
    return edit.with_numbers(case, moved)


def wandered(case: Case, rng: random.Random) -> Case:
    """A step of any length, for mapping a region."""
    roll, numbers, rank = rng.random(), edit.numbers(case), len(case.shape)
    if roll < 0.2 or not numbers:
        return mutated(case, Seeded(rng), stretch=roll < 0.05)
    if roll < 0.6:
        number = rng.choice(list(numbers))
        now = numbers[number]
        far = (rng.randint(0, 6), rng.randint(-3, 12), rng.randint(0, 40), 2 * now, now // 2, -now)
        by = (
            now + rng.choice((2, 3, 4, 8, 16)),
            now + rng.randint(-4, 4),
            rng.choice(list(numbers.values())),
        )
        return edit.with_numbers(case, {number: rng.choice((*far, *by))})
    if roll < 0.7 and rank < 6:
        grown = edit.with_new_axis(case, rng.randint(0, rank), rng.choice((0, 1, 1, 2, 2, 3, 3, 5)))
        return mutated(grown, Seeded(rng)) if rng.random() < 0.5 else grown
    if roll < 0.75:
        return edit.without_axis(case, rng.randrange(rank)) if rank else case
    if roll < 0.8:
        return edit.with_axes(case, rng.sample(range(rank), rank))
    return redrawn(case, rng)


def redrawn(case: Case, rng: random.Random) -> Case:
    """Another geometry altogether, with the same choices."""
    if len(case.chain) == 1 and not (case.computes or isinstance(case.chain[0], StandaloneOp)):
        rank = rng.choice((1, 1, 2, 2, 3, 3, 4, 4, 5))
        blank = edit.with_axes(case, [None] * rank)
        lead, low = rng.choice((0, 0, 1, 2)), rng.choice((0, 0, 0, -2))
        drawn = {}
        for number in edit.numbers(blank):
            axis = rank + edit.axis_of(blank, number)
            if number[0] == edit.SIZE:
                wide = axis == rank - 1 and rng.random() < 0.3
                drawn[number] = rng.randint(1, 40 if wide else 6) * (rng.random() > 0.03)
            elif axis >= min(lead, rank - 1) and rng.random() < 0.65:
                drawn[number] = rng.randint(low, rng.choice((2, 3, 8)))
        return edit.with_numbers(blank, drawn)
    pattern, draw = _pattern(case.names, case.dtype), Seeded(rng)
    if not (fresh := pattern.case(draw, pattern.any_recipe(draw))):
        return case
    other = edit.with_chain(case, fresh.chain, fresh.shape)
    if other.validation_error():
        return case
    for at, (old, form) in enumerate(zip(case.chain, other.forms)):
        fields = old.fields()
        kept = [name for name in (*old.choices, "value") if name in fields and rng.random() < 0.7]
        op = other.chain[at]
        for name in kept:
            op = op.choosing(form, name, fields[name])
        if not (changed := edit.with_op(other, at, op)).validation_error():
            other = changed
    return other


@functools.lru_cache(maxsize=256)
def _pattern(names: tuple[str, ...], dtype: str) -> Pattern:
    return Pattern(names, Contract("", ALL_MODES, [dtype], layouts=["contiguous"]), ["values"])
