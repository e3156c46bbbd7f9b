"""Run repro.py as a maintainer would, and see that it fails in the way that was found."""

from dataclasses import replace
from typing import NamedTuple

from padfuzz.execute import demands
from padfuzz.execute.budget import START, Budget
from padfuzz.execute.crash import crash
from padfuzz.execute.repros import RUNAWAY
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import Limits
from padfuzz.model.comparison import Difference, compare, observe
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.signature import SEGFAULT, death
from padfuzz.process.child import describe_exit

VERIFIED = "verified"
PASSED = "not verified: it passed in a fresh process"
_REASON_WIDTH = 120


class Verification(NamedTuple):
    status: str  # VERIFIED, or why the repro is not
    output: str = ""  # how a verified repro ended, as its reader would see it


def verify(runner: Runner, repro: str, trial: Trial, budget: Budget) -> Verification:
    # A repro may first have to run a compiler, which the worker's library was spared.
    pace = runner.contract.pace if trial.outcome.runaway else "slow"
    room = demands.growth(trial.case, budget, pace)
    limits = Limits(START + runner.timeout, runner.usual_memory + room)
    try:
        status, error, log = runner.repros.run(repro, limits, budget)
    except OutOfTime:
        return Verification("not verified: there was no time to run it")
    if status == 0:
        return Verification(PASSED)
    if _ends_as_expected(trial, status, error, log):
        return Verification(VERIFIED, error or describe_exit(status))
    how = error.partition("\n")[0] or (
        "out of memory" if status == RUNAWAY else describe_exit(status)
    )
    return Verification(f"not verified: it failed in another way ({how[:_REASON_WIDTH]})")


def _ends_as_expected(trial: Trial, status: int | None, error: str, log: str) -> bool:
    """Whether a repro ended in the way in which a script shows this trial's failure."""
    outcome = trial.outcome
    if trial.kind is Kind.HANG or outcome.runaway:
        return not error and (status == RUNAWAY or "Timeout (" in log)
    died = Trial(trial.case, crash(status, log), Kind.CRASH)
    if trial.fatal:  # a script does not tell which buffer a sanitiser's report is about
        found = Trial(trial.case, replace(outcome, stray=None), Kind.CRASH)
        return not error and _same_result(found, died)
    if outcome.stray and outcome.stray.buffer == "input":  # the repro puts a page there
        return not error and death(died.outcome).kind == SEGFAULT
    if trial.kind is Kind.REFUSED:  # a runtime has its own words for an invalid model
        refused = Trial(trial.case, Outcome(Ending.REFUSED, error), Kind.REFUSED)
        return _same_result(trial, refused) or bool(error and outcome.chain)
    if trial.kind is Kind.DIVERGENT:  # a script knows only the usual reading
        return error.startswith("AssertionError: wrong-")
    # Unwritten cells are wrong values to a script that knows nothing of the poison.
    kind = Kind.WRONG_VALUES if trial.kind is Kind.UNINITIALISED else trial.kind
    return error.startswith(f"AssertionError: {kind}")


def _same_result(found: Trial, repro: Trial) -> bool:
    return compare(observe(found), observe(repro)) is Difference.SAME
