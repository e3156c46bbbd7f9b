"""How a trial failed, in terms that carry over from one case to another."""

import hashlib
import re

import numpy as np

from padfuzz.model.case import flat_input
from padfuzz.model.judge import Kind, Trial, mismatch
from padfuzz.model.outcome import wording

CELLS = (Kind.WRONG_VALUES, Kind.UNINITIALISED)
OUTPUTS = (*CELLS, Kind.WRONG_SHAPE)
_ABSURD = 1000  # times a case's cells, which no mistake in arithmetic gives


def sort(trial: Trial) -> str:
    """The kind of failure, with a refusal's type of exception."""
    if trial.outcome.runaway:
        return Kind.HANG  # which limit a runaway loop meets first is chance
    if trial.outcome.stray:
        return " ".join([Kind.OUT_OF_BOUNDS, *trial.outcome.stray])
    if trial.kind is Kind.REFUSED:
        return f"refused {trial.outcome.message.partition(':')[0]}"
    if trial.kind is Kind.UNINITIALISED and trial.case.computes:
        return Kind.WRONG_VALUES  # arithmetic hides the poison as often as not
    return trial.kind or ""


def symptom(trial: Trial) -> str:
    """Its sort, and for a refusal or a crash the place where the backend gave up."""
    outcome = trial.outcome
    if trial.kind is Kind.REFUSED:
        return f"refused {wording(outcome.message)} {outcome.site}"
    if trial.kind is Kind.CRASH and not outcome.runaway:
        place = re.search(r"panicked at .*|^  File .*", outcome.message, re.MULTILINE)
        return f"crash {outcome.message.splitlines()[0]} {place[0] if place else ''}"
    return sort(trial)


def segfault(trial: Trial) -> bool:
    """Whether it is put down to the guard page depends on where a wild access happens to land."""
    return trial.outcome.message.startswith("killed by SIGSEGV")


def wild_read(trial: Trial) -> bool:
    """Whether it meets unwritten memory or the input's surroundings is up to the machine."""
    beside = trial.outcome.stray
    return trial.kind is Kind.UNINITIALISED or bool(beside and beside.access == "read")


def names_a_check(trial: Trial) -> bool:
    """A plain crash names only the Python line that called into the library, as any would."""
    return trial.kind is Kind.REFUSED or "panicked at " in symptom(trial)


def is_side_effect(trial: Trial) -> bool:
    """Whether it is how a wrong output shows where the output itself is not what is judged."""
    accident = trial.kind is Kind.REFUSED and trial.outcome.accident
    return accident or trial.kind in (Kind.ACCEPTED_INVALID, Kind.WRONG_GRADIENT)


def slipped(trial: Trial) -> bool:
    """Whether it is a wrong output, or the side effect of one."""
    return trial.kind in OUTPUTS or is_side_effect(trial)


def absurd(trial: Trial) -> bool:
    """Whether a size is stray memory. The next process may refuse the call, or die of it."""
    y = trial.outcome.y if trial.kind is Kind.WRONG_SHAPE else None
    return bool(y and max(map(abs, y.shape), default=0) > _ABSURD * trial.case.extent)


def stray(trial: Trial) -> bool:
    """Whether it shows stray memory: poison, an absurd size, or a fraction in a whole sum."""
    if absurd(trial):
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


def zeroed(trial: Trial) -> bool | None:
    """Whether the wrong cells of a lone pad are all 0. None for any other failure."""
    lone = trial.kind is Kind.WRONG_VALUES and trial.case.names == ("pad",)
    found = mismatch(trial) if lone else None
    if not found or found.actual is None or (wrong := found.wrong) is None:
        return None
    return not found.actual[wrong].any()


def same_damage(first: Trial, second: Trial) -> bool:
    """For one geometry in two modes: whether the same mistake is at work in both."""
    identical = first.kind and second.kind and first.outcome.y == second.outcome.y
    return bool(identical) or _damage(first) == _damage(second)


def _damage(trial: Trial) -> tuple[object, ...]:
    case, y = trial.case, trial.outcome.y
    found = mismatch(trial) if trial.kind in CELLS and case.names == ("pad",) else None
    if not found or found.actual is None or (wrong := found.wrong) is None or not case.shape:
        return trial.kind, y.shape if y else None
    places = list(zip(np.nonzero(wrong), case.shape, case.pads))
    outside = [(at < before, at >= before + n) for at, n, (before, _) in places]
    if not np.any([before | after for before, after in outside], axis=0).all():
        return trial.kind, "interior"
    sides = [(bool(before.any()), bool(after.any())) for before, after in outside]
    cells = found.actual[wrong]
    return trial.kind, sides, bool(np.isin(cells, flat_input(case)).all()), bool(np.all(cells == 0))
