"""The one vocabulary for coverage, contracts, triggers and ids.

A key is a feature's id after its operator's name, as in "max-pool.dilated". A second operator
of one name is "pad2". What belongs to the whole case has no prefix.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padfuzz.model import oracle, values
from padfuzz.model.case import Case
from padfuzz.model.ops import OPS, Pad
from padfuzz.model.ops.base import TENSOR_FEATURES, Class, Feature, Form, Pads
from padfuzz.model.ops.sides import classify
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import OPTIONS

Values = Callable[[Case], tuple[values.Scalar, ...]]  # `_data` or `_copied`


def _data(case: Case) -> tuple[values.Scalar, ...]:
    """Enough of the input's values to tell what sorts it has."""
    data = values.listed(case.data, case.dtype)
    size = math.prod(case.shape)
    if isinstance(data, str):
        return tuple(values.cells(min(size, 1), case.dtype, data).tolist())
    return data[:size]


@functools.lru_cache(maxsize=4096)
def _sorts(shown: str, held: tuple[values.Scalar, ...], dtype: str) -> frozenset[str]:
    """`shown` keeps -0.0 apart from 0.0."""
    return frozenset(
        k for k, (_, test) in values.SORTS.items() if any(test(v, dtype) for v in held)
    )


def _copied(case: Case) -> tuple[values.Scalar, ...]:
    """Enough of the output's values to tell what sorts it has."""
    data = values.listed(case.data, case.dtype)
    plain = not case.computes and len(case.chain) == 1
    plain = plain and not case.observed.sampled
    if not plain or case.category is Class.INVALID or 0 in case.forms[-1].shape:
        return (*_data(case), case.value)
    if isinstance(data, str) and not _sorts(repr(case.value), (case.value,), case.dtype):
        return _data(case)
    origin = next(oracle.readings(case)).origin
    if origin is None:
        return _data(case)
    held = _data(case)
    kept = np.unique(origin[origin >= 0] % len(held)).tolist() if held else []
    copied = tuple([held[at] for at in kept])
    return (*copied, case.value) if (origin < 0).any() else copied


@functools.lru_cache(maxsize=4096)  # each sort is asked for in turn
def _sorts_among(where: Values, case: Case) -> frozenset[str]:
    held = where(case)
    return _sorts(repr(held), held, case.dtype)


def _holds(sort: str, where: Values) -> Callable[[Case], bool]:
    return lambda case: sort in _sorts_among(where, case)


def _option(name: str) -> Callable[[Case], str]:
    return lambda case: dict(case.options).get(name, "")


def _crop_meets_padding(case: Case) -> bool:
    """Adding up a Pad's amounts and a window's, as a fold does, is wrong only then."""
    for at, (pad, window) in enumerate(itertools.pairwise(case.chain)):
        if isinstance(pad, Pad) and isinstance(window, Window) and window.pads_input:
            gaps = pad.interior or (0,) * len(pad.pads)
            read = window.padding_read(case.forms[at + 1])
            for (n, *amounts), gap, reaches in zip(pad.axes(case.forms[at])[2:], gaps[2:], read):
                for amount, reach in zip(amounts, reaches):
                    # Counted from that end, the input's own cells lie between the interior ones.
                    covered = range(max(-amount - reach, 0), min(-amount, n))
                    if any(place % (gap + 1) == 0 for place in covered):
                        return True
    return False


_OF_CASE = {
    feature.id: feature
    for feature in (
        Feature("observe", "observing {}", lambda case: case.observe),
        Feature("layout", "{} input", lambda case: case.layout),
        *(Feature(f"option_{name}", f"{name} {{}}", _option(name)) for name in OPTIONS),
        *(
            Feature(f"{where}_{sort}", f"{noun} that is {words}", _holds(sort, found))
            for where, noun, found in (
                ("data", "an input cell", _data),
                ("value", "a cell of the result", _copied),
            )
            for sort, (words, _) in values.SORTS.items()
        ),
        Feature(
            "crop_meets_padding",
            "a window whose own padding lies where the Pad has cropped the input",
            _crop_meets_padding,
        ),
    )
}


@functools.cache
def of_operator(name: str) -> dict[str, Feature]:
    """An operator's features by id, in the order in which a trigger prefers them."""
    own = OPS[name].features
    return {f.id: f for f in (*own[:1], *TENSOR_FEATURES[:1], *own[1:], *TENSOR_FEATURES[1:])}


@functools.cache
def prefixes(names: tuple[str, ...]) -> tuple[str, ...]:
    counts = [names[: at + 1].count(name) for at, name in enumerate(names)]
    return tuple(name + (str(count) if count > 1 else "") for name, count in zip(names, counts))


def lookup(names: tuple[str, ...], key: str) -> tuple[int | None, Feature] | None:
    """The position of a key's operator in a chain of these names, and its feature."""
    prefix, _, name = key.rpartition(".")
    if not prefix:
        return (None, _OF_CASE[key]) if key in _OF_CASE else None
    if prefix not in prefixes(names):
        return None
    at = prefixes(names).index(prefix)
    feature = of_operator(names[at]).get(name)
    return (at, feature) if feature else None


def measure(case: Case, at: int | None, feature: Feature) -> Any:
    return feature.measure(case) if at is None else feature.measure(case.chain[at], case.forms[at])


@functools.cache
def every(names: tuple[str, ...]) -> Sequence[tuple[str, int | None, Feature]]:
    """Each key of a chain, with its operator's position and its feature."""
    own = [
        (f"{prefix}.{feature.id}", at, feature)
        for at, prefix in enumerate(prefixes(names))
        for feature in of_operator(names[at]).values()
    ]
    return [*own, *((key, None, feature) for key, feature in _OF_CASE.items())]


@functools.lru_cache(maxsize=2048)  # a survey asks several times
def measured(case: Case) -> Sequence[Any]:
    """The value of each key of `every`."""
    chain = case.chain
    forms = case.forms
    return [
        f.measure(case) if at is None else f.measure(chain[at], forms[at])
        for _, at, f in every(case.names)
    ]


def value(case: Case, at: int, name: str) -> Any:
    """One feature of the operator at a position, or of the case, or an option by its bare name."""
    if feature := of_operator(case.names[at]).get(name):
        return feature.measure(case.chain[at], case.forms[at])
    return (_OF_CASE.get(name) or _OF_CASE[f"option_{name}"]).measure(case)


@functools.cache
def _marked(name: str, mark: str) -> list[Feature]:
    return [feature for feature in of_operator(name).values() if getattr(feature, mark)]


def marked(case: Case, mark: str) -> list[Feature]:
    """The "notable" features that a case has, or those that it has and that say "opens"."""
    chain = zip(case.chain, case.forms)
    return [f for op, x in chain for f in _marked(op.name, mark) if f.measure(op, x)]


def notable(case: Case) -> list[str]:
    """The ids of its notable features, operator by operator."""
    return [feature.id for feature in marked(case, "notable")]


def openings(case: Case) -> frozenset[str]:
    """The reasons why a case is not ordinary."""
    if case.category is Class.ORDINARY:
        return frozenset()
    invalid = ["invalid"] if case.category is Class.INVALID else []
    return frozenset([*invalid, *(feature.id for feature in marked(case, "opens"))])


# The columns of the coverage table, with the class of the judging rules that each lies in.
BOUNDARIES = {
    "ordinary": Class.ORDINARY,
    "empty": Class.ORDINARY,
    "large": Class.ORDINARY,
    "oversize": Class.OPEN,
    "crop": Class.OPEN,
    "mixed signs": Class.OPEN,
    "crop past the axis": Class.OPEN,
    "empty growth": Class.OPEN,
    "open window": Class.OPEN,
    "invalid": Class.INVALID,
}
Cell = tuple[str, str, str, str]  # subject, mode, dtype, boundary


def cell(case: Case) -> Cell:
    """Where a case is counted. Its subject is its operators, and what is observed of them."""
    subject = "+".join(case.names)
    subject = subject if case.observe == "values" else f"{subject} {case.observe}"
    return subject, case.mode, case.dtype, _boundary_of(case)


def _boundary_of(case: Case) -> str:
    pads, mode, _ = case.padding
    edge = _boundary(case.shape, pads, mode) if len(pads) == len(case.shape) else "ordinary"
    if case.names != ("pad",) and BOUNDARIES[edge] is not case.category:
        return {Class.OPEN: "open window"}.get(case.category, str(case.category))
    return edge


def _boundary(shape: tuple[int, ...], pads: Pads, mode: str) -> str:
    category = classify(shape, pads, mode)
    if category is Class.ORDINARY:
        cells = math.prod([n + before + after for n, (before, after) in zip(shape, pads)])
        return "empty" if 0 in shape else "large" if cells > 2**15 else "ordinary"
    if category is Class.INVALID:
        return "invalid"
    pad = OPS["pad"](pads, mode)  # type: ignore[call-arg]
    x = Form(shape, "")
    known = of_operator("pad")
    if known["mixed_signs"].measure(pad, x):
        return "crop past the axis" if known["crop_whole"].measure(pad, x) else "mixed signs"
    return next(
        (name for name in ("oversize", "crop") if known[name].measure(pad, x)), "empty growth"
    )
