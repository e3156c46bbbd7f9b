"""Mistakes in running a case. One that predicts what a backend does is a diagnosis."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from padfuzz.model import oracle, values
from padfuzz.model.case import Case, flat_input
from padfuzz.model.judge import Kind, Trial, compare, mismatch, outputs, tensors
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class, Mistake, Op, Unpredictable
from padfuzz.model.ops.interpretations import ANY
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array

# The case that the backend ran in place of the one asked for, and the input that it read.
Instead = tuple[Case, Array | None]


class Fit(IntEnum):
    NONE = 0
    ALLOWS = 1  # the mistaken case has no binding result, so a refusal is no surprise
    SHAPE = 2
    EXACT = 3


@dataclass(frozen=True)
class Diagnosis:
    id: str  # files keep this, so the words may change
    name: str
    words: str  # completes "<backend> ..."
    instead: Callable[[Case], Instead | None]

    def fit(self, trial: Trial) -> Fit:
        # A sound reading needs no diagnosis.
        if trial.case.observed.sampled or trial.interpretations:
            return Fit.NONE
        if self.id not in trial.fits:
            try:
                trial.fits[self.id] = self._fit(trial)
            except Unpredictable:
                answered = trial.outcome.ending in (Ending.OK, Ending.REFUSED)
                trial.fits[self.id] = Fit.ALLOWS if answered else Fit.NONE
        return Fit(trial.fits[self.id])

    def _fit(self, trial: Trial) -> Fit:
        outcome = trial.outcome
        if outcome.ending not in (Ending.OK, Ending.REFUSED) or not (
            found := self.instead(trial.case)
        ):
            return Fit.NONE
        case, cells = found
        if trial.kind and case == trial.case and cells is None:
            return Fit.NONE  # a mistake that leaves the call as it is explains no failure
        category = Class.INVALID if case.validation_error() else case.category
        if category is Class.INVALID or outcome.y is None:
            moved = case.chain != trial.case.chain
            return Fit.ALLOWS if moved and category is not Class.ORDINARY else Fit.NONE
        if case.extent > 64 * trial.case.extent + 2**16:  # too expensive: check only its shape
            same = tuple(outcome.y.shape) == case.forms[-1].shape
            return Fit.SHAPE if same and trial.kind is Kind.WRONG_SHAPE else Fit.NONE
        if trial.kind is Kind.WRONG_GRADIENT:
            return _fit_of_gradients(case, cells, trial)
        only_y = replace(outcome, extras={})
        kind, _ = compare(case, only_y, trial.rules, cells)
        if kind is None:
            # If only the indices are wrong, any mistake that changes nothing would fit.
            spared = outcome.extras and not compare(trial.case, only_y, trial.rules)[0]
            if spared and trial.kind:
                return Fit.NONE
            return Fit.ALLOWS if _leaves_open(case, trial) else Fit.EXACT
        if kind not in (Kind.WRONG_VALUES, Kind.UNINITIALISED):
            return Fit.NONE
        if trial.kind is Kind.WRONG_SHAPE and not case.computes:
            return Fit.SHAPE  # DirectML allocates by the swapped pads and fills by the right ones
        # The mistake led the kernel into an open case, which it need not be ready for.
        strayed = category is Class.OPEN and trial.case.category is Class.ORDINARY
        return Fit.ALLOWS if strayed and case.mode == trial.case.mode else Fit.NONE

    def shows(self, case: Case) -> bool:
        """Whether this mistake would make a difference to the case."""
        return _shows(self.id, case)


@functools.lru_cache(maxsize=16384)  # triggers ask again and again, and each answer runs the oracle
def _shows(diagnosis_id: str, case: Case) -> bool:
    if case.observed.sampled:
        return False
    try:
        found = by_id(diagnosis_id).instead(case)
    except Unpredictable:
        return True
    if found is None or (found[0] == case and found[1] is None):
        return False
    other, cells = found
    if (bool(other.validation_error()) or other.category is Class.INVALID) != (
        case.category is Class.INVALID
    ):
        return case.category is not Class.OPEN  # an open case may be refused
    if case.category is Class.INVALID:
        return False
    if other.extent > 64 * case.extent + 2**16:
        return True
    for reading in itertools.islice(oracle.readings(other, cells), 4 if other.computes else 1):
        mistaken = Outcome(Ending.OK).with_outputs(tensors(other, reading, ANY))
        if compare(case, mistaken, ANY)[0]:
            return True
    return False


def _fit_of_gradients(mistaken: Case, cells: Array | None, trial: Trial) -> Fit:
    """One reading has to give all of the trial's gradients, since most mistakes spare a bias's."""
    given = trial.outcome.extras
    fit = Fit.NONE
    for reading in oracle.readings(mistaken, cells, trial.rules):
        expected = {each.name: each for each in outputs(mistaken, reading, trial.rules)}
        if all(name in expected and expected[name].met_by(given[name]) for name in given):
            return Fit.EXACT
        if expected.keys().isdisjoint(given):  # the gradient is open, as after a max-pool's tie
            fit = Fit.ALLOWS
    return fit


def _leaves_open(mistaken: Case, trial: Trial) -> bool:
    """Whether any value would do in every wrong cell, so that nothing was predicted."""
    if trial.kind is not Kind.WRONG_VALUES or not mistaken.computes:
        return False
    free = next(oracle.readings(mistaken, rules=trial.rules)).free
    if free is None or (seen := mismatch(trial)) is None or (wrong := seen.wrong) is None:
        return False
    return wrong.shape == free.shape and bool(free[wrong].all())


def _rewriting(name: str, mistake: Mistake) -> Callable[[Case], Instead | None]:
    """A backend makes its mistake on every operator of the name."""

    def instead(case: Case) -> Instead | None:
        chain: list[Op] = []
        made = False
        for at, (op, x) in enumerate(zip(case.chain, case.forms)):
            others = None
            if op.name == name and not mistake.after:
                others = mistake.instead(op, x)
            elif (
                op.name == name
                and at
                and chain[-1] is case.chain[at - 1]
                and type(chain[-1]) is mistake.after
            ):
                others = mistake.instead(chain[-1], op, case.forms[at - 1])
                chain = chain[:-1] if others else chain
            chain += others or [op]
            made |= bool(others)
        return (case.but(chain=tuple(chain)), None) if made else None

    return instead


def _data_through(narrow: str, fill: bool) -> Callable[[Case], Instead | None]:
    def instead(case: Case) -> Instead | None:
        found = by_id(f"pad/fill-{narrow}").instead(case) if fill else (case, None)
        return found and (found[0], values.through(flat_input(case), narrow))

    return instead


def _memory_order(case: Case) -> Instead | None:
    if case.layout == "strided":
        return case, np.repeat(flat_input(case), 2)[1 : math.prod(case.shape) + 1]
    x = case.input()
    if case.layout == "offset":
        return case, np.concatenate([x, np.zeros_like(x)], axis=-1).ravel()[: x.size]
    return (case, x.ravel("K")) if case.layout in ("transposed", "channels-last") else None


_OF_CASE = (
    *(
        Diagnosis(
            f"{key}-{narrow}",
            "precision-lost",
            f"passes {what} through {narrow}",
            _data_through(narrow, fill),
        )
        for key, what, fill in (
            ("data", "the data", False),
            ("values", "the data and the fill value", True),
        )
        for narrow in values.NARROWER
    ),
    Diagnosis(
        "layout", "layout-ignored", "reads the input as if it were contiguous", _memory_order
    ),
)


@functools.cache
def candidates(names: tuple[str, ...]) -> tuple[Diagnosis, ...]:
    """The mistakes to try for these operators. Of several that predict well, the first wins."""
    own = (
        Diagnosis(f"{name}/{m.id}", m.name, m.words, _rewriting(name, m))
        # A chain is blamed only if no part fails alone, so a mistake in joining is likeliest.
        for joins in (True, False)
        for name in dict.fromkeys(names)
        for m in OPS[name].mistakes
        if bool(m.after) == joins
    )
    return (*own, *_OF_CASE)


@functools.cache
def every() -> dict[str, Diagnosis]:
    return {diagnosis.id: diagnosis for diagnosis in candidates(tuple(OPS))}


def by_id(name: str) -> Diagnosis:
    return every()[name]
