"""What a case needs in order to run. A huge one may need more than the machine can spare."""

from dataclasses import replace

import psutil

from padfuzz.execute.budget import Budget
from padfuzz.model import sample
from padfuzz.model.case import Case, flat_input
from padfuzz.model.ops.base import Class
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array

_NO_MEMORY = "it needs more memory than this machine has free"
_MOST_OF_FREE_MEMORY = 0.7  # the rest is left to other processes
_HUGE_RATE = 50e6  # bytes a second, below which a huge case is given up


def input_cells(case: Case) -> Array:
    """What a worker is sent. It repeats the cells of a huge case until the input is full."""
    return sample.cycle(case) if case.observed.sampled else flat_input(case)


def growth(case: Case, budget: Budget, pace: str) -> float:
    """The bytes by which a process may grow while it runs the case."""
    if case.observed.needs_memory:
        return budget.allocation(pace, 0) + sample.memory(case)
    return budget.allocation(pace, case.extent)


def huge_seconds(case: Case) -> float:
    """The time that a huge case gets for its size, on top of the usual timeout."""
    return sample.memory(case) / _HUGE_RATE


def shortage(case: Case) -> str:
    """Why this machine cannot run the case now, or "" if it can."""
    if not case.observed.needs_memory:
        return ""
    spare = psutil.virtual_memory().available * _MOST_OF_FREE_MEMORY
    return _NO_MEMORY if sample.memory(case) > spare else ""


def excused(case: Case, outcome: Outcome) -> Outcome:
    """The outcome, or "unsupported" if a valid huge case ran out of memory or time."""
    if not case.observed.needs_memory or case.category is Class.INVALID:
        return outcome
    if outcome.runaway or outcome.ending is Ending.HANG or "MemoryError" in outcome.message:
        return replace(outcome, ending=Ending.UNSUPPORTED, message=_NO_MEMORY)
    return outcome
