"""Cases near a failing one: those that could refute a diagnosis, and those that map a trigger."""

import random
from collections.abc import Iterable, Iterator

from padfuzz.model import edit, oracle, values
from padfuzz.model.case import LAYOUT_RANKS, Case, extent, operator_alone
from padfuzz.model.edit import Axis, axes_of, with_axes, with_axis
from padfuzz.model.judge import outside
from padfuzz.model.oracle import Class
from padfuzz.triage.order import OPEN_TRAITS, traits
from padfuzz_backends.contract import Contract

_ROOMY = 300_000  # cells; probes stay within what a backend answers quickly


def refuters(case: Case, contract: Contract, count: int) -> list[Case]:
    """Richer cases of the same sort, on which models that agree on `case` come apart."""
    rng = random.Random(0)  # the same case always gets the same diagnosis
    allowed = traits(case) & OPEN_TRAITS

    def side(pad: int, busy: bool) -> int:
        if pad:
            return pad + rng.choice((0, 1, 2, 3)) * (1 if pad > 0 else -1)
        if "crop" in allowed and rng.random() < 0.3:
            return rng.choice((-1, -2))
        return rng.choice((0, 1, 2, 3) if busy else (0, 0, 1, 2))

    def variant(turn: int) -> Case:
        axes = [
            (n + rng.choice((0, 1, 2, 4, 5)), side(b, bool(a)), side(a, bool(b)))
            if n
            else (0, b and side(b, False), a and side(a, False))
            for n, b, a in axes_of(case)
        ]
        if turn % 3 == 2 and not case.window:
            axes.insert(len(axes) * (turn % 2), (3, rng.randint(0, 2), rng.randint(0, 2)))
        if ("invalid" in allowed or 0 in case.shape) and turn % 2:
            axes = [
                (n or 3, b, a) if n + b + a > 0 or not n else (2 - b - a, b, a) for n, b, a in axes
            ]
        other = with_axes(case, axes)
        other = other if "oversize" in allowed else edit.grown_to_fit(other)
        if "values" in traits(case) and not case.window:
            specials = values.specials(case.dtype)
            shuffled = tuple(rng.sample(specials, len(specials)))
            fill = (
                rng.choice((case.value, *specials[-6:])) if case.mode == "constant" else case.value
            )
            other = other._but(value=fill, data=shuffled if turn % 2 else case.data)
        return other

    variants = (variant(turn) for turn in range(20 * count))
    same_sort = (v for v in variants if not v.flaw() and traits(v) & OPEN_TRAITS <= allowed)
    fills = values.specials(case.dtype) if case.mode == "constant" and not case.window else ()
    sweep = [case._but(value=fill) for fill in fills if "values" in traits(case)]
    if not isinstance(case.data, str):
        sweep = [case._but(data=(value,)) for value in values.specials(case.dtype)]
    return _runnable(case, same_sort, contract, count) + _runnable(case, sweep, contract, count)


def enriched(case: Case) -> Case:
    """Long axes and unequal pads, ordinary in every mode, so that no cell is right by chance."""
    axes = [(n + 6, 2, 3) if b or a else (n, 0, 0) for n, b, a in axes_of(case)]
    return with_axes(case, axes)._but(data="ramp")


def in_mode(case: Case, mode: str) -> Case:
    """The same call in another mode, on axes long enough to stay as ordinary as it was."""
    other = edit.with_mode(case, mode)
    return other if "oversize" in traits(case) else edit.grown_to_fit(other)


def neighbours(case: Case, contract: Contract, thorough: bool, silent: bool) -> list[Case]:
    """Cases that differ from `case` in one respect, the most telling first.

    A `silent` fault gives wrong cells, which on a tiny case can be right by chance.
    """
    dtypes = contract.dtypes if thorough else ("float32", "float64", "int64", "int8")
    geometries = list(_geometries(case))
    near = [
        *geometries[:3],
        *(in_mode(case, mode) for mode in contract.modes if not operator_alone(case)),
        *geometries[3:],
        *(in_mode(enriched(case), mode) for mode in contract.modes if silent and thorough),
        edit.with_route(case, "pad"),
        *(edit.with_option(case, name, None) for name, _ in case.options),
        case._but(value=edit.plain_value(case)),
        case._but(data="negative" if case.data == "ramp" else "ramp"),
        *(edit.with_dtype(case, dtype) for dtype in dtypes),
        *(case._but(layout=layout) for layout in (LAYOUT_RANKS if thorough else ["contiguous"])),
        *(_further(case, contract) if thorough else ()),
    ]
    return _runnable(case, near, contract, 200 if thorough else 30)


def _geometries(case: Case) -> Iterator[Case]:
    axes = axes_of(case)
    ordinary = oracle.classify(case) is Class.ORDINARY

    def fitted(other: Case) -> Case:
        return edit.grown_to_fit(other) if ordinary else other

    for index, (n, b, a) in reversed(list(enumerate(axes))):
        near: list[Axis] = [(n + 1, b, a), (n, a, b), (n, max(b, a), max(b, a)), (n, 0, 0)]
        near += [(n, _towards_zero(b), a), (n, b, _towards_zero(a))]
        yield from (fitted(with_axis(case, index, axis)) for axis in near)
        if n > 1:
            yield with_axis(case, index, (n - 1, b, a))
    yield with_axes(case, [(2, 0, 0), *axes])
    yield from (edit.without_axis(case, index) for index in range(len(axes)))
    if len(axes) > 1:
        longest = max(axes[-1][0], axes[-2][0])
        for _, b, a in axes[-2:]:
            yield with_axes(case, [*axes[:-2], (longest, b, a), (longest, b, a)])
        yield with_axes(case, [*axes[:-2], axes[-1], axes[-2]])
    yield enriched(case)


def _further(case: Case, contract: Contract) -> Iterator[Case]:
    axes = axes_of(case)
    for index, (n, b, a) in enumerate(axes):
        for axis in (
            (n + 2, b, a), (n + 7, b, a), (2 * n, b, a), (n + 1, b + 1, a), (n + 1, b, a + 1),
            (n + 3, 2 * b, 2 * a), (n + 4, b + 2, a + 2), (n, b + 1, a), (n, b, a + 1),
        ):  # fmt: skip
            yield with_axis(case, index, axis)
    for n, b, a in axes[-1:]:  # the other classes of case, where a second fault may come to lie
        for axis in ((n + 1, b, 3 * n + 4), (n + 1, 3 * n + 4, a), (n + 2, -1, a), (n + 2, b, -1)):
            yield with_axis(case, len(axes) - 1, axis)
    for extra in ((0, 0, 0), (1, 0, 0), (3, 1, 2)):
        yield with_axes(case, [extra, *axes])
        yield with_axes(case, [*axes, extra])
    yield with_axes(case, [(2, 0, 0), (3, 0, 0), *axes])
    if case.mode == "constant":
        yield case._but(value=values.zero(case.dtype))
    for name, choices in contract.options.items():
        yield from (edit.with_option(case, name, choice) for choice in choices[1:3])


def _towards_zero(pad: int) -> int:
    return pad - (pad > 0) + (pad < 0)


def _runnable(case: Case, cases: Iterable[Case], contract: Contract, most: int) -> list[Case]:
    kept: dict[Case, None] = {}
    room = max(_ROOMY, 2 * extent(case))
    for other in cases:
        if other != case and not other.flaw() and not outside(other, contract):
            if extent(other) <= room:
                kept[other] = None
            if len(kept) == most:
                break
    return list(kept)
