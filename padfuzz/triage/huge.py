"""Triage for huge cases. Each run takes seconds, so there are few, and no measured trigger."""

import math
from collections.abc import Iterator

from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.signature import symptom
from padfuzz.model.trigger import Clause, Condition, Trigger
from padfuzz.triage.confirm import Confirmation
from padfuzz.triage.steps import Steps, once

_SMALL = 100_000  # cells of a case that the usual triage can take
_UNHALVED = 3  # numbers up to this stay, since they add little to the size


def _halvings(case: Case) -> Iterator[Case]:
    """The largest number is halved each time, with those that must stay level with it."""
    while max((numbers := edit.numbers(case)).values()) > _UNHALVED:
        most = max(numbers.values())
        case = edit.with_numbers(
            case, {k: (n + 1) // 2 for k, n in numbers.items() if 2 * n > most}
        )
        yield case


def everyday(case: Case) -> list[Case]:
    """A similar case that is not huge, if there is one."""
    small = (other for other in _halvings(case) if other.extent < _SMALL)
    return [other.but(observe="values") for other in small][:1]


def shrunk(trial: Trial) -> Steps[Confirmation]:
    """Confirmed in a fresh worker, rid of spellings it does not need, and then halved."""
    best = yield from once(trial.case, fresh=True)
    if symptom(best) != symptom(trial):
        return Confirmation(trial, 1, 2)
    for name, _ in trial.case.options:
        plainer = yield from once(edit.with_option(best.case, name, None))
        if symptom(plainer) == symptom(trial):
            best = plainer
    # Halving a size that overflows could give a valid one, which the backend would allocate.
    if trial.case.category is Class.INVALID:
        return Confirmation(best, 2, 2)
    others = [case for case in _halvings(best.case) if case.extent >= _SMALL]
    while others:  # a bisection, which tries the cheap end first
        middle = len(others) // 2
        smaller = yield from once(others[middle])
        if symptom(smaller) == symptom(trial):
            best = smaller
            others = others[middle + 1 :]
        else:
            others = others[:middle]
    return Confirmation(best, 2, 2)


def outline(case: Case) -> Trigger:
    least = 2 ** min(math.prod(case.forms[-1].shape).bit_length() - 1, 63)
    conditions: tuple[Condition, ...] = (
        ("pad.mode", "in", (case.mode,)),
        ("pad.class", "in", (str(case.category),)),
        ("pad.out_cells", ">=", least),
        *((f"option_{name}", "in", (value,)) for name, value in case.options),
    )
    return Trigger((Clause(case.names, conditions),), exact=False)
