"""Run repro.py as a maintainer would, and see that it fails in the way that was found."""

import re
from dataclasses import replace
from typing import NamedTuple

from padfuzz.execute import demands, repro_output
from padfuzz.execute.budget import START, Budget
from padfuzz.execute.crash import crash
from padfuzz.execute.repros import RUNAWAY, Ended
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import Limits
from padfuzz.model.comparison import Difference, compare, observe
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.signature import SEGFAULT, death
from padfuzz.process.child import describe_exit
from padfuzz_backends.source import LONGEST_MESSAGE

VERIFIED = "verified"
PASSED = "not verified: it passed in a fresh process"
_REASON_WIDTH = 120
# How the messages of a repro's assertions start, as report/repro_checks.py writes them.
_ASSERTIONS = {
    Kind.WRONG_SHAPE: r"y has shape |the inferred shape is ",
    Kind.WRONG_DTYPE: r"y has dtype ",
    Kind.WRONG_VALUES: r"y(\[.*?])? is |indices\b",
    Kind.WRONG_GRADIENT: r"grad(_[wb])?\b",
    Kind.INPUT_MODIFIED: r"the call changed x ",
    Kind.ACCEPTED_INVALID: r"expected an error",
    Kind.OUT_OF_BOUNDS: r"the call wrote to memory ",
}
_WRONG_OUTPUTS = (Kind.WRONG_SHAPE, Kind.WRONG_DTYPE, Kind.WRONG_VALUES, Kind.WRONG_GRADIENT)


class Verification(NamedTuple):
    status: str  # VERIFIED, or why the repro is not
    output: str = ""  # how a verified repro ended, as its reader would see it


def verify(runner: Runner, repro: str, trial: Trial, budget: Budget) -> Verification:
    # A repro may first have to run a compiler, which the worker's library was spared.
    pace = runner.contract.pace if trial.outcome.runaway else "slow"
    room = demands.growth(trial.case, budget, pace)
    limits = Limits(START + runner.timeout, runner.usual_memory + room)
    try:
        ended = runner.repros.run(repro, limits, budget)
    except OutOfTime:
        return Verification("not verified: there was no time to run it")
    if ended.status == 0:
        return Verification(PASSED)
    output = repro_output.quoted(ended)
    if _ends_as_expected(trial, repro, ended):
        return Verification(VERIFIED, output)
    if ended.status == RUNAWAY:
        how = "out of memory"
    else:
        how = output.partition("\n")[0] if ended.error else describe_exit(ended.status)
    return Verification(f"not verified: it failed in another way ({how[:_REASON_WIDTH]})")


def kind_of_assertion(message: str) -> Kind | None:
    """The failure that one of a repro's own assertions stands for."""
    for kind, start in _ASSERTIONS.items():
        if re.match(start, message):
            return kind
    return None


def _ends_as_expected(trial: Trial, repro: str, ended: Ended) -> bool:
    """Whether a repro ended in the way in which a script shows this trial's failure."""
    status = ended.status
    error = ended.error
    log = ended.log
    outcome = trial.outcome
    if trial.kind is Kind.HANG or outcome.runaway:
        return not error and (status == RUNAWAY or "Timeout (" in log)
    died = Trial(trial.case, crash(status, log), Kind.CRASH)
    if trial.fatal:  # a script does not tell which buffer a sanitiser's report is about
        found = Trial(trial.case, replace(outcome, stray=None), Kind.CRASH)
        return not error and _same_result(found, died)
    if outcome.stray and outcome.stray.buffer == "input":  # the repro puts a page there
        return not error and death(died.outcome).kind == SEGFAULT
    if trial.kind is Kind.REFUSED and outcome.chain:
        # The rewritten model is invalid. A checker or a runtime has its own words for that.
        done = repro.splitlines()[: max(ended.line - 1, 0)]
        return any(line.lstrip().startswith("rewritten = ") for line in done)
    if trial.kind is Kind.REFUSED:
        refused = Outcome(Ending.REFUSED, error[:LONGEST_MESSAGE])
        return _same_result(trial, Trial(trial.case, refused, Kind.REFUSED))
    if not ended.asserted:
        return False
    shown = kind_of_assertion(error.removeprefix("AssertionError: "))
    if trial.kind is Kind.DIVERGENT:  # a script knows only the usual reading
        return shown in _WRONG_OUTPUTS
    # Unwritten cells are wrong values to a script that knows nothing of the poison.
    kind = Kind.WRONG_VALUES if trial.kind is Kind.UNINITIALISED else trial.kind
    return shown is not None and shown is kind


def _same_result(found: Trial, repro: Trial) -> bool:
    return compare(observe(found), observe(repro)) is Difference.SAME
