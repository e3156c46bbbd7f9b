"""What can be said of a wrong output, beyond that it is wrong."""

import hashlib

import numpy as np

from padfuzz.model.case import flat_input
from padfuzz.model.judge import Kind, Trial, mismatch

_ABSURD = 1000  # times a case's cells, which no mistake in arithmetic gives


def absurd(trial: Trial) -> bool:
    """Whether a size is stray memory. The next process may refuse the call, or die of it."""
    y = trial.outcome.y if trial.kind is Kind.WRONG_SHAPE else None
    return bool(y and max(map(abs, y.shape), default=0) > _ABSURD * trial.case.extent)


def stray(trial: Trial) -> bool:
    """Whether it shows stray memory: poison, an absurd size, or a fraction in a whole sum."""
    if absurd(trial) or trial.outcome.stray:
        return True
    found = mismatch(trial) if trial.kind is Kind.WRONG_VALUES and trial.case.computes else None
    if found is None or found.actual is None or found.actual.dtype.kind != "f":
        return trial.outcome.unwritten
    expected = found.expected[0].cells
    return bool((expected == np.rint(expected)).all()) and not np.array_equal(
        found.actual, np.rint(found.actual)
    )


def fingerprint(trial: Trial) -> str:
    """What is repeatable about a wrong output, so that a replay can tell that it has changed."""
    case, y = trial.case, trial.outcome.y
    if y and trial.kind is Kind.WRONG_SHAPE:
        return "" if absurd(trial) else str(list(y.shape))
    if y and trial.kind is Kind.WRONG_DTYPE:
        return y.dtype[:30]
    whole = trial.kind is Kind.WRONG_VALUES and case.observe != "sample"
    actual = y.array() if y and whole else None
    if y is None or actual is None:
        return ""
    # Foreign values may be stray memory.
    if not np.isin(actual, np.append(flat_input(case), case.value)).all():
        return ""
    return hashlib.sha256(y.data).hexdigest()[:8]


def wrong_places(trial: Trial) -> str:
    """Which cells are wrong, for an output that has no fingerprint."""
    found = mismatch(trial) if trial.kind is Kind.WRONG_VALUES and not trial.case.computes else None
    wrong = found.wrong if found else None
    return "" if wrong is None else "at " + hashlib.sha256(wrong.tobytes()).hexdigest()[:8]


def damage(trial: Trial) -> tuple[object, ...]:
    """Of a lone pad: what carries over when one mistake strikes another mode or side."""
    found = mismatch(trial) if trial.kind else None
    wrong = found.wrong if found else None
    if not found or found.actual is None or wrong is None or not wrong.any() or stray(trial):
        return (bool(trial.kind),)
    return wrong.flat[0], wrong.flat[-1], not found.actual[wrong].any()
