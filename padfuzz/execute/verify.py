"""Run repro.py as a maintainer would, and see that it fails in the way that was found."""

import os
import sys
import tempfile
import time
from pathlib import Path

from padfuzz.execute.budget import START, Budget
from padfuzz.execute.crash import crash
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import child_environment
from padfuzz.model import sample
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import wording
from padfuzz.process.child import Child, describe_exit

VERIFIED, PASSED = "verified", "not verified: it passed in a fresh process"
# As `python repro.py`, but without the garbage collector, which takes 40% of a short torch script,
# and with the exception that ends it written to a file beside it.
_LAUNCH = """import os, sys
del sys.argv[0]
script = sys.argv[0]
sys.path[:] = [path or os.path.dirname(script) for path in sys.path]
import atexit, gc, runpy
gc.disable()
atexit.register(gc.freeze)
try:
    runpy.run_path(script, run_name="__main__")
except BaseException as error:
    with open(script + ".error", "w", encoding="utf-8", errors="replace") as file:
        file.write(f"{type(error).__name__}: {error}"[:2000])
    raise
"""
_RUNAWAY = -1000


def verify(runner: Runner, repro: str, trial: Trial, budget: Budget) -> str:
    """ "verified", or why it is not."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        script, raised = Path(folder, "repro.py"), Path(folder, "repro.py.error")
        script.write_text(repro, encoding="utf-8")
        env = child_environment()
        if runner.python != sys.executable:
            env.pop("PYTHONPATH", None)
        env["GLIBC_TUNABLES"] = os.environ.get("GLIBC_TUNABLES", "")
        child = Child([runner.python, "-c", _LAUNCH, str(script)], env)
        child.close_input()  # or a debugger in the kernel would wait on it
        try:
            # A repro may first have to run a compiler, which the worker's library was spared.
            case, pace = trial.case, runner.contract.pace if trial.outcome.runaway else "slow"
            huge = case.observe == "sample"
            room = budget.allocation(pace, 0 if huge else case.extent) + huge * sample.memory(case)
            status = _wait(child, budget, START + runner.timeout, runner.usual_memory + room)
        finally:
            child.kill()
        error = raised.read_text("utf-8") if raised.exists() else ""
    if status is None:
        return "not verified: there was no time to run it"
    if status == 0:
        return PASSED
    if _as_found(trial, status, error, child.log()):
        return VERIFIED
    how = error.partition("\n")[0] or (
        "out of memory" if status == _RUNAWAY else describe_exit(status)
    )
    return f"not verified: it failed in another way ({how[:120]})"


def _as_found(trial: Trial, status: int, error: str, log: str) -> bool:
    outcome = trial.outcome
    if trial.kind is Kind.HANG or outcome.runaway:
        return not error and (status == _RUNAWAY or "Timeout (" in log)
    how = crash(status, log).message.partition("\n")[0]
    if trial.fatal:
        return not error and how == outcome.message.partition("\n")[0]
    if outcome.stray and outcome.stray.buffer == "input":  # the repro puts a page there
        return not error and how in ("killed by SIGSEGV", "killed by SIGBUS")
    if trial.kind is Kind.REFUSED:  # a runtime has its own words for an invalid model
        return wording(error) == wording(outcome.message) or bool(error and outcome.chain)
    # Unwritten cells are wrong values to a script that knows nothing of the poison.
    kind = Kind.WRONG_VALUES if trial.kind is Kind.UNINITIALISED else trial.kind
    return error.startswith(f"AssertionError: {kind}")


def _wait(child: Child, budget: Budget, seconds: float, memory: int) -> int | None:
    limit = time.monotonic() + seconds
    while (status := child.exit_status(0.05)) is None:
        if child.memory() > memory:
            return _RUNAWAY
        if time.monotonic() > limit or budget.left() < 0:
            break
    return status
