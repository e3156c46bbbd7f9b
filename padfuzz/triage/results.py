"""The results that a record stores for a fault's other cases."""

from collections.abc import Sequence
from dataclasses import replace

from padfuzz.model.case import Case
from padfuzz.model.comparison import observe, repeatable, stored
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import SEGFAULT
from padfuzz.triage.steps import BackendInfo, Request, Steps


def is_steady(result: str) -> bool:
    """Whether the cases near a fault's smallest one can be trusted to do the same on each run.

    That asks more than `Observation.varies`. A stray access may repeat on one case, and yet it
    depends on the layout of memory whether another case shows it.
    """
    known = stored(result)
    stray_access = known.kind == Kind.OUT_OF_BOUNDS or known.words == SEGFAULT
    return not (known.varies or stray_access)


def results_of(
    backend_info: BackendInfo, failures: Sequence[Trial], result: str
) -> Steps[dict[Case, str]]:
    """`result` is that of the fault's smallest case. A case that passes when run again is left out.

    Each output is made a second time, since stray memory shows only by changing.
    """
    outputs = [trial.case for trial in failures if trial.outcome.y]
    again = yield Request(outputs, fresh=backend_info.forks, recorded=True)
    second = {trial.case: trial for trial in again}
    results = {}
    for trial in failures:
        runs = [observe(trial), observe(second.get(trial.case, trial))]
        if not is_steady(result):
            runs = [replace(one, stray=True) for one in runs]
        if all(one.failed for one in runs):
            results[trial.case] = str(repeatable(runs))
    return results
