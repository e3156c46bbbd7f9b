"""How an output is wrong, in terms that carry over from one mode to another."""

import hashlib

import numpy as np

from padfuzz.model import oracle
from padfuzz.model.case import flat_input
from padfuzz.model.judge import Kind, Trial, wrong_cells


def digest(trial: Trial) -> str:
    """Identifies a wrong output, unless it holds foreign values, which may be stray memory."""
    case, y = trial.case, trial.outcome.y
    actual = y.array() if y else None
    if y is None or actual is None or trial.kind is not Kind.WRONG_VALUES:
        return ""
    if not np.isin(actual, np.append(flat_input(case), case.value)).all():
        return ""
    return hashlib.sha256(y.data).hexdigest()[:8]


def same_damage(first: Trial, second: Trial) -> bool:
    """For one geometry in two modes: whether the same mistake is at work in both."""
    identical = first.kind and second.kind and first.outcome.y == second.outcome.y
    return bool(identical) or _damage(first) == _damage(second)


def _damage(trial: Trial) -> tuple[object, ...]:
    case, y = trial.case, trial.outcome.y
    actual = y.array() if y else None
    if trial.kind not in (Kind.WRONG_VALUES, Kind.UNINITIALISED) or actual is None or case.window:
        return trial.kind, y.shape if y else None
    wrong = wrong_cells(actual, oracle.expected(case)[0])
    _, inside = next(oracle.origins(case.shape, case.pads, "constant"))
    if (wrong & (inside != oracle.FILL)).any():
        return trial.kind, "interior"
    places = np.nonzero(wrong)
    sides = [
        (bool((at < before).any()), bool((at >= before + n).any()))
        for at, n, (before, _) in zip(places, case.shape, case.pads)
    ]
    copies = bool(np.isin(actual[wrong], flat_input(case)).all())
    return trial.kind, sides, copies, bool(np.all(actual[wrong] == 0))
