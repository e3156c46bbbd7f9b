"""Choose the case on which the failure of a recorded call is reported.

The shrinker keeps any smaller case that fails with the same symptom, and "wrong values" is the
symptom of many bugs. So it may end at a bug that the program never meets. A recorded call is only
scaled down, as `record` itself does with a large one: every setting stays, and so do the remainders
of its sizes.
"""

from collections.abc import Sequence

from padfuzz.execute.runner import Runner
from padfuzz.model import edit, exact
from padfuzz.model.judge import Trial
from padfuzz.model.signature import symptom
from padfuzz.triage.fault import Fault

_SMALL_CELLS = 4096  # a case of this size is quick to run hundreds of times, and is left as it is


def to_report(trial: Trial, runner: Runner, faults: Sequence[Fault]) -> Trial:
    """`trial` is the failure of a recorded case, and `faults` are those that are known so far."""
    if _is_explained(trial, faults):
        return trial
    trial = _failing_call(trial, runner)
    if _is_explained(trial, faults):
        return trial
    small = _scaled_down(trial, runner)
    # A bug of small sizes must not excuse a large call that lies outside its trigger.
    others = [fault for fault in faults if fault.case != small.case]
    return trial if _is_explained(small, others) else small


def _is_explained(trial: Trial, faults: Sequence[Fault]) -> bool:
    return any(fault.explains(trial) for fault in faults)


def _failing_call(trial: Trial, runner: Runner) -> Trial:
    """A chain is to blame only if each of its calls passes alone."""
    for call in edit.parts(trial.case):
        if not call.validation_error():
            alone = runner.trial(call)
            if alone.kind:
                return alone
    return trial


def _scaled_down(trial: Trial, runner: Runner) -> Trial:
    while trial.case.extent > _SMALL_CELLS:
        cases = (case for case in exact.smaller(trial.case) if not case.validation_error())
        alike = (one for one in map(runner.trial, cases) if symptom(one) == symptom(trial))
        smaller = next(alike, None)
        if smaller is None:
            break
        trial = smaller
    return trial
