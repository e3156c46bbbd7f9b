"""Wrong models of padding. One that predicts what a backend does is a diagnosis."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from padfuzz.model import oracle, values
from padfuzz.model.case import Case, Pads, flat_input
from padfuzz.model.judge import Kind, Trial, compare, equal
from padfuzz.model.oracle import Class
from padfuzz.model.outcome import Ending
from padfuzz.model.values import Array
from padfuzz_backends.contract import MODES

# The case that the backend ran in place of the one asked for, and the input that it read.
Mistake = tuple[Case, Array | None]


class Fit(IntEnum):
    NONE = 0
    ALLOWS = 1  # the mistaken case has no binding result, so a refusal is no surprise
    SHAPE = 2
    EXACT = 3


@dataclass(frozen=True)
class Model:
    name: str
    text: str  # completes "<backend> ..."
    mistake: Callable[[Case], Mistake | None]

    def fit(self, trial: Trial) -> Fit:
        outcome = trial.outcome
        if outcome.ending not in (Ending.OK, Ending.REFUSED):
            return Fit.NONE
        try:
            mistake = self.mistake(trial.case)
        except OverflowError:
            return Fit.ALLOWS
        if mistake is None:
            return Fit.NONE
        case, cells = mistake
        fits_window = all(n >= taps for n, taps in zip(case.padded_shape[2:], case.window))
        category = oracle.classify(case) if fits_window else Class.INVALID
        if category is Class.INVALID or outcome.y is None:
            changed = (case.pads, case.mode) != (trial.case.pads, trial.case.mode)
            return Fit.ALLOWS if changed and category is not Class.ORDINARY else Fit.NONE
        if trial.kind is Kind.WRONG_GRADIENT and outcome.grad:
            gradients = (oracle.gradient(case, o) for _, o in _origins(case))
            return Fit.EXACT if any(equal(outcome.grad, g, True) for g in gradients) else Fit.NONE
        kind, _ = compare(case, replace(outcome, grad=None), cells)
        if kind is None:
            return Fit.EXACT
        if kind not in (Kind.WRONG_VALUES, Kind.UNINITIALISED):
            return Fit.NONE
        if trial.kind is Kind.WRONG_SHAPE:
            return Fit.SHAPE  # DirectML allocates by the swapped pads and fills by the right ones
        # The mistake led the kernel into an open case, which it need not be ready for.
        strayed = category is Class.OPEN and oracle.classify(trial.case) is Class.ORDINARY
        return Fit.ALLOWS if strayed and case.mode == trial.case.mode else Fit.NONE


def _origins(case: Case) -> list[tuple[str, Array]]:
    return list(oracle.origins(case.shape, case.pads, case.mode))


def _all_pads(change: Callable[[Pads], Pads]) -> Callable[[Case], Mistake]:
    return lambda case: (case._but(pads=change(case.pads)), None)


def _each_pair(change: Callable[[int, int], tuple[int, int]]) -> Callable[[Case], Mistake]:
    return _all_pads(lambda pads: tuple(change(*pair) for pair in pads))


def _each_side(change: Callable[[int], int]) -> Callable[[Case], Mistake]:
    return _each_pair(lambda before, after: (change(before), change(after)))


def _mode(mode: str, zeros: bool = False) -> Callable[[Case], Mistake | None]:
    def mistake(case: Case) -> Mistake | None:
        value = values.zero(case.dtype) if zeros else case.value
        return None if case.mode == mode else (case._but(mode=mode, value=value), None)

    return mistake


def _clamped(margin: int) -> Callable[[Case], Mistake]:
    def mistake(case: Case) -> Mistake:
        limits = [max(n - margin, 0) for n in case.shape]
        pads = tuple((min(b, n), min(a, n)) for n, (b, a) in zip(limits, case.pads))
        return case._but(pads=pads), None

    return mistake


def _pairs_read_as_halves(pads: Pads) -> Pads:
    flat = [side for pair in pads for side in pair]
    return tuple(zip(flat[: len(pads)], flat[len(pads) :]))


def _halves_read_as_pairs(pads: Pads) -> Pads:
    flat = [pair[0] for pair in pads] + [pair[1] for pair in pads]
    return tuple(zip(flat[::2], flat[1::2]))


def _only_last(count: int) -> Callable[[Case], Mistake]:
    return _all_pads(lambda pads: ((0, 0),) * len(pads[:-count]) + pads[-count:])


def _through(narrow: str, fill: bool, data: bool) -> Callable[[Case], Mistake]:
    def squeeze(array: Array) -> Array:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if narrow == "complex64":
                return (
                    array.astype(narrow).astype(array.dtype) if array.dtype.kind == "c" else array
                )
            return array.astype(narrow).astype(array.dtype)

    def mistake(case: Case) -> Mistake:
        cells, value = flat_input(case), case.value
        if fill:
            limit = np.iinfo(case.dtype).max if cells.dtype.kind in "iu" else math.inf
            if narrow == "float64" and float(value.real) > limit:
                raise OverflowError  # rounded out of range: a library may refuse or saturate
            value = squeeze(np.array([value], cells.dtype)).tolist()[0]
        return case._but(value=value), squeeze(cells) if data else None

    return mistake


def _memory_order(case: Case) -> Mistake | None:
    if case.layout == "strided":
        return case, np.repeat(flat_input(case), 2)[1 : math.prod(case.shape) + 1]
    return None if case.layout == "contiguous" else (case, case.input().ravel("K"))


# Where several predict equally well, the first wins.
MODELS = (
    Model(
        "axes-swapped",
        "swaps the pads of the last two axes",
        _all_pads(lambda pads: pads[:-2] + pads[-2:][::-1]),
    ),
    Model("axes-swapped", "applies the pads to the axes in reverse", _all_pads(lambda p: p[::-1])),
    Model(
        "axes-swapped",
        "applies the pads to the spatial axes in reverse",
        _all_pads(lambda pads: pads[:2] + pads[2:][::-1]),
    ),
    Model(
        "axes-swapped",
        "swaps the pads of the first two axes",
        _all_pads(lambda pads: pads[:2][::-1] + pads[2:]),
    ),
    Model("sides-swapped", "swaps the before and after pads", _each_pair(lambda b, a: (a, b))),
    Model(
        "sides-swapped",
        "swaps the before and after pads of the last axis",
        _all_pads(lambda pads: pads[:-1] + tuple(pair[::-1] for pair in pads[-1:])),
    ),
    Model(
        "sides-swapped",
        "swaps the before and after pads of all but the last axis",
        _all_pads(lambda pads: tuple(pair[::-1] for pair in pads[:-1]) + pads[-1:]),
    ),
    Model("wrong-mode", "pads with zeros instead", _mode("constant", zeros=True)),
    *(Model("wrong-mode", f"runs {mode} mode instead", _mode(mode)) for mode in MODES),
    Model("pads-halved", "halves the pads", _each_side(lambda p: p // 2)),
    Model("pads-halved", "halves the pads, towards 0", _each_side(lambda p: int(p / 2))),
    Model("pads-halved", "halves the pads, rounding up", _each_side(lambda p: (p + 1) // 2)),
    Model(
        "pads-halved",
        "halves the pads, as if each were the total of both sides",
        _each_pair(lambda b, a: ((b + 1) // 2, a // 2)),
    ),
    Model(
        "pads-halved",
        "halves the pads, rounding the after side up",
        _each_pair(lambda b, a: (b // 2, (a + 1) // 2)),
    ),
    Model("crop-ignored", "treats negative pads as 0", _each_side(lambda p: max(p, 0))),
    Model("crop-ignored", "ignores a negative before pad", _each_pair(lambda b, a: (max(b, 0), a))),
    Model("crop-ignored", "ignores a negative after pad", _each_pair(lambda b, a: (b, max(a, 0)))),
    Model("crop-as-pad", "pads where it should crop", _each_side(abs)),
    Model(
        "fill-ignored",
        "fills with 0, not with the given value",
        lambda case: (case._but(value=values.zero(case.dtype)), None),
    ),
    *(
        Model("precision-lost", f"passes {what} through {narrow}", _through(narrow, *parts))
        for what, parts in (
            ("the fill value", (True, False)),
            ("the data", (False, True)),
            ("the data and the fill value", (True, True)),
        )
        for narrow in ("float64", "float32", "float16", "int64", "int32", "complex64")
    ),
    Model("pads-misordered", "reads (before, after) pairs as all befores, then all afters",
          _all_pads(_pairs_read_as_halves)),
    Model("pads-misordered", "reads all befores, then all afters, as (before, after) pairs",
          _all_pads(_halves_read_as_pairs)),
    Model("pads-clamped", "cuts oversize pads down to n-1", _clamped(1)),
    Model("pads-clamped", "cuts oversize pads down to n", _clamped(0)),
    Model("pads-doubled", "applies the pads twice", _each_side(lambda p: 2 * p)),
    Model("side-ignored", "ignores the before pads", _each_pair(lambda b, a: (0, a))),
    Model("side-ignored", "ignores the after pads", _each_pair(lambda b, a: (b, 0))),
    Model("side-copied", "uses the before pad on both sides", _each_pair(lambda b, a: (b, b))),
    Model("side-copied", "uses the after pad on both sides", _each_pair(lambda b, a: (a, a))),
    Model("axes-ignored", "pads only the last axis", _only_last(1)),
    *(Model("axes-ignored", f"pads only the last {k} axes", _only_last(k)) for k in (2, 3, 4)),
    Model("layout-ignored", "reads the input as if it were contiguous", _memory_order),
)  # fmt: skip
BY_TEXT = {model.text: model for model in MODELS}
