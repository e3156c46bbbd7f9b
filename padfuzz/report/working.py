"""The definition's formulas with a case's own numbers, so that a reader can check them by eye."""

from collections.abc import Sequence

import numpy as np

from padfuzz.model.case import Case, flat_input
from padfuzz.model.judge import Trial, mismatch
from padfuzz.model.ops.base import MOST_TERMS, Class, Form, Op, Shape
from padfuzz.model.values import Array, written


def lines(trial: Trial, names: Sequence[str]) -> list[str]:
    """The output's size and its first wrong cell, worked out. `names` are the library's own."""
    case = trial.case
    found = []
    wrong = trial.outcome.y.shape if trial.outcome.y else ()
    for name, op, x in zip(names, case.chain, case.forms):
        if len(x.shape) <= op.lead:
            continue
        axis = _revealing_axis(op, x, wrong if op is case.chain[-1] else ())
        if formulas := list(op.size_formulas(x, axis)):
            found += [f"{name}, axis {axis}:", *(f"  {line}" for line in formulas)]
    if case.category is Class.INVALID or case.observed.sampled:
        return found
    if cell := _first_wrong_cell(trial):
        found.append(cell)
    return found


def last_input(case: Case) -> Array:
    """What the chain's last operator is given, in the usual reading of those before it."""
    x = flat_input(case).reshape(case.shape)
    for op in case.chain[:-1]:
        x = next(op.readings(x)).y
    return x


def _revealing_axis(op: Op, x: Form, wrong: Shape) -> int:
    """An axis whose size came out wrong, and among equals the one with the largest numbers."""
    right = op.output(x).shape
    numbers = op.numbers()

    def interest(axis: int) -> tuple[bool, int]:
        own = (abs(n) for (_, at, _), n in numbers.items() if at == axis - len(x.shape))
        return len(wrong) == len(right) == len(x.shape) and wrong[axis] != right[axis], sum(own)

    return max(range(len(x.shape) - 1, op.lead - 1, -1), key=interest)


def _first_wrong_cell(trial: Trial) -> str:
    case = trial.case
    found = mismatch(trial)
    wrong = found.wrong if found and found.expected[0].name == "y" else None
    if found is None or wrong is None or not wrong.any() or found.readings[0].interpretations:
        return ""
    cell = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    formula = _cell(case.chain[-1], last_input(case), cell)
    if not formula:
        return ""
    return f"y{list(cell)} = {formula} = {written(found.expected[0].cells[cell])}"


def _cell(op: Op, x: Array, cell: Shape) -> str:
    reading = next(op.readings(x))
    if x.dtype.kind == "c":
        return ""
    if (own := op.formula(x, cell)) is not None:
        return own
    if reading.origin is not None:
        origin = int(reading.origin[cell])
        if origin < 0:
            return "the constant value"
        return f"x{list(map(int, np.unravel_index(origin, x.shape)))}"
    # The adjoint of a linear operator gives the weight of each input cell.
    unit = np.zeros(reading.y.shape)
    unit[cell] = 1
    weights = reading.back(unit)
    if weights is None or not 0 < np.count_nonzero(weights) <= MOST_TERMS:
        return ""
    pairs = list(zip(weights[weights != 0].tolist(), x[weights != 0]))
    bias = round(float(reading.y[cell]) - sum(w * float(value) for w, value in pairs))
    terms = [f"{w:.4g} * {written(value)}" for w, value in pairs]
    if bias:
        terms.append(str(bias))
    return " + ".join(terms)
