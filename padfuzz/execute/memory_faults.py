"""Tell what a failure has to do with memory, by running its case again with other memory."""

from collections.abc import Callable

from padfuzz.execute.worker import Memory
from padfuzz.model import pins
from padfuzz.model.judge import Kind, Trial, wrong_gradient
from padfuzz.model.outcome import Ending, Outcome, Stray, Tensor
from padfuzz.model.signature import SEGFAULT, symptom
from padfuzz.model.values import dtype_of
from padfuzz_backends.contract import Contract
from padfuzz_backends.poison import PATTERNS

Rerun = Callable[[Memory], Outcome]
_CONTROLS = 3  # runs without the page, so that a crash that comes by chance is not blamed on it


def look_into(trial: Trial, rerun: Rerun, contract: Contract, proven: set[Stray]) -> None:
    """May change the trial's kind. `proven` collects the backend's accesses, to spare controls."""
    if trial.case.observed.expensive:
        return
    if symptom(trial).kind == SEGFAULT and not trial.outcome.stray:
        side = pins.in_effect(trial.case, contract).get("guard", "after")
        stray = _hit_the_page(side, rerun, proven)
    elif trial.kind in (Kind.WRONG_VALUES, Kind.WRONG_GRADIENT):
        stray = _follows_poison(trial, rerun, contract.fills_out)
    else:
        return
    if stray:
        trial.outcome.stray = stray
        trial.kind = Kind.OUT_OF_BOUNDS


def _hit_the_page(side: str, rerun: Rerun, proven: set[Stray]) -> Stray | None:
    """The access that hit the guard page, if the case crashes with the page and never without."""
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
    """Run the case with another poison, to see whether its wrong cells come from stray memory.

    Returns the read, if they come from around the input. Otherwise it may mark the trial as
    uninitialised. One poisoned cell could be chance, but one that changes with the poison is proof.
    """
    forward = trial.kind is Kind.WRONG_VALUES
    name = "y" if forward else wrong_gradient(trial)
    dtype = trial.case.forms[-1].dtype

    def output(outcome: Outcome) -> Tensor | None:
        return outcome.output(name)

    first = output(trial.outcome)
    usual = PATTERNS[0]
    poisons = [usual]  # the bytes that the usual poison may show as
    other = PATTERNS[1]
    if dtype == "bool":  # a copy of a bool keeps only whether it was zero
        poisons.append(1)
        other = 0
    size = dtype_of(dtype).itemsize
    if not first:
        return None
    if not (fills_out or any(bytes([poison]) * size in first.data for poison in poisons)):
        return None
    second = output(rerun(Memory(other)))
    if not second or second.shape != first.shape or second == first:
        return None

    def has_other_poison(later: Tensor) -> bool:
        return any((poison, other) in zip(first.data, later.data) for poison in poisons)

    def follows(before: int, after: int) -> bool:
        moved = output(rerun(Memory(margins=(before, after))))
        return moved is not None and has_other_poison(moved)

    if has_other_poison(second):
        if follows(other, other) and not follows(usual, usual):
            return Stray("read", "input", "before" if follows(other, usual) else "after")
        trial.outcome.unwritten = True
    elif fills_out and all(  # a race too may give one output and then another
        output(rerun(Memory(poison))) == given
        for poison, given in ((usual, first), (other, second)) * _CONTROLS
    ):
        kept = bytes([other ^ 0xFF]) * size in second.data  # `out` holds the poison's complement
        trial.outcome.unwritten = kept
        trial.outcome.leftover = not kept
    else:
        return None
    if forward:
        trial.kind = Kind.UNINITIALISED
    return None
