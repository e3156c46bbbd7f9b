"""Tell what a failure has to do with memory, by running its case again with other memory."""

from collections.abc import Callable

from padfuzz.execute.worker import Memory
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome, Stray, Tensor
from padfuzz.model.signature import SEGFAULT, symptom
from padfuzz.model.values import dtype_of
from padfuzz_backends.poison import PATTERNS

Rerun = Callable[[Memory], Outcome]
_CONTROLS = 3  # runs without the page, so that a crash that comes by chance is not blamed on it


def look_into(trial: Trial, rerun: Rerun, fills_out: bool, proven: set[Stray]) -> None:
    """May change the trial's kind. `proven` collects the backend's accesses, to spare controls."""
    if trial.case.observed.expensive:
        return
    if symptom(trial).kind == SEGFAULT and not trial.outcome.stray:
        stray = _hit_the_page(trial, rerun, proven)
    elif trial.kind in (Kind.WRONG_VALUES, Kind.WRONG_GRADIENT):
        stray = _follows_poison(trial, rerun, fills_out)
    else:
        return
    if stray:
        trial.outcome.stray, trial.kind = stray, Kind.OUT_OF_BOUNDS


def _hit_the_page(trial: Trial, rerun: Rerun, proven: set[Stray]) -> Stray | None:
    """It did, if it lives whenever guard values take the page's place, and dies again beside it."""
    side = dict(trial.case.options).get("guard", "after")
    for _ in range(_CONTROLS):
        control = rerun(Memory(margins=(PATTERNS[0], PATTERNS[0])))
        if control.ending in (Ending.CRASH, Ending.HANG):
            return None
        stray = control.stray or Stray("read", "input", side)
        if stray in proven:
            break
    if rerun(Memory()).ending is not Ending.CRASH:
        return None
    proven.add(stray)
    return stray


def _follows_poison(trial: Trial, rerun: Rerun, fills_out: bool) -> Stray | None:
    """One poisoned cell could be chance. A cell that changes with the poison is proof."""
    forward, dtype = trial.kind is Kind.WRONG_VALUES, trial.case.forms[-1].dtype

    def output(outcome: Outcome) -> Tensor | None:
        return outcome.output("y" if forward else "grad")

    first, usual = output(trial.outcome), PATTERNS[0]
    # A copy of a bool keeps only whether it was zero, so there the other poison is zero.
    marks, other = ((usual, 1), 0) if dtype == "bool" else ((usual,), PATTERNS[1])
    size = dtype_of(dtype).itemsize
    if not first or not (fills_out or any(bytes([mark]) * size in first.data for mark in marks)):
        return None
    second = output(rerun(Memory(other)))
    if not second or second.shape != first.shape or second == first:
        return None
    if any((mark, other) in zip(first.data, second.data) for mark in marks):

        def follows(before: int, after: int) -> bool:
            moved = output(rerun(Memory(margins=(before, after))))
            return bool(
                moved and any((mark, other) in zip(first.data, moved.data) for mark in marks)
            )

        if follows(other, other) and not follows(usual, usual):
            return Stray("read", "input", "before" if follows(other, usual) else "after")
        trial.outcome.unwritten = True
    elif fills_out and all(  # a race too may give one output and then another
        output(rerun(Memory(poison))) == given
        for poison, given in ((usual, first), (other, second)) * _CONTROLS
    ):
        kept = bytes([other ^ 0xFF]) * size in second.data  # `out` holds the poison's complement
        trial.outcome.unwritten, trial.outcome.leftover = kept, not kept
    else:
        return None
    trial.kind = Kind.UNINITIALISED if forward else trial.kind
    return None
