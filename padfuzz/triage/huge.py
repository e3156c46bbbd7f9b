"""Triage for huge cases. Each run takes seconds, so there are few, and no measured trigger."""

import contextlib
import math
from collections.abc import Iterator

from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.trigger import Clause, Condition, Trigger
from padfuzz.triage.bench import Bench
from padfuzz.triage.confirm import Confirmation
from padfuzz.triage.symptom import sort

_SMALL = 100_000  # cells of a case that the usual triage can take


def _halvings(case: Case) -> Iterator[Case]:
    """The largest number is halved each time, with those that must stay level with it."""
    while max((numbers := edit.numbers(case)).values()) > 3:
        most = max(numbers.values())
        case = edit.with_numbers(
            case, {k: (n + 1) // 2 for k, n in numbers.items() if 2 * n > most}
        )
        yield case


def small_failure(bench: Bench, lead: Trial) -> Trial | None:
    """A like case of everyday size, if that fails too."""
    small = next((case for case in _halvings(lead.case) if case.extent < _SMALL), None)
    trials = bench.run([small._but(observe="values")]) if small else []
    return next((trial for trial in trials if trial.kind), None)


def shrunk(bench: Bench, lead: Trial) -> Confirmation:
    """Confirmed in a fresh worker, and then halved for as long as it fails."""
    (again,) = bench.run([lead.case], fresh=True, patient=True)
    if sort(again) != sort(lead):
        return Confirmation(lead, 1, 2)
    # Just short of overflowing, a size would be allocated if it could be.
    others = [
        c
        for c in _halvings(lead.case)
        if c.extent >= _SMALL and lead.case.category is not Class.INVALID
    ]
    with contextlib.suppress(OutOfTime):
        while others:  # a bisection, which tries the cheap end first
            middle = len(others) // 2
            (trial,) = bench.run([others[middle]], patient=True)
            fails = sort(trial) == sort(lead)
            again, others = (trial, others[middle + 1 :]) if fails else (again, others[:middle])
    return Confirmation(again, 2, 2)


def outline(case: Case) -> Trigger:
    least = 2 ** min(math.prod(case.forms[-1].shape).bit_length() - 1, 63)
    conditions: tuple[Condition, ...] = (
        ("pad.mode", "in", (case.mode,)),
        ("pad.class", "in", (str(case.category),)),
        ("pad.out_cells", ">=", least),
    )
    return Trigger((Clause(case.names, conditions),), exact=False)
