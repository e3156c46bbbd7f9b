"""Before a fault is reported it must show in a fresh worker, and its repro is run too."""

import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from padfuzz.execute.clock import Clock, OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import child_environment
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.process.child import Child

# As `python repro.py`, but without the garbage collector, which takes 40% of a short torch script.
_LAUNCH = """import os, sys
del sys.argv[0]
sys.path[:] = [path or os.path.dirname(sys.argv[0]) for path in sys.path]
import atexit, gc, runpy
gc.disable()
atexit.register(gc.freeze)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass
class Confirmation:
    trial: Trial | None  # a failure in the fresh worker
    failed: int
    runs: int  # 0 if the time ran out first


def confirm(runner: Runner, trial: Trial) -> Confirmation:
    quick = runner.contract.pace == "fast" and trial.kind not in FATAL
    trials: list[Trial] = []
    try:
        with runner.fresh() as fresh:
            for _ in range(8 if quick else 1):
                start = time.monotonic()
                trials.append(fresh.trial(trial.case))
                if trial.kind is Kind.HANG and not trials[-1].kind:
                    runner.was_slow(time.monotonic() - start)
    except (OutOfTime, BackendUnavailable):
        pass
    failed = [other for other in trials if other.kind]
    return Confirmation(failed[0] if failed else None, len(failed), len(trials))


def verify(runner: Runner, repro: str, trial: Trial) -> str:
    """Run repro.py as a maintainer would. Returns "verified", or why it is not."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        script = Path(folder, "repro.py")
        script.write_text(repro, encoding="utf-8")
        env = child_environment()
        if runner.python != sys.executable:
            env.pop("PYTHONPATH", None)
        if "GLIBC_TUNABLES" not in os.environ:
            del env["GLIBC_TUNABLES"]
        child = Child([runner.python, "-c", _LAUNCH, str(script)], env)
        try:
            # A repro may first have to run a compiler, which the worker's library was spared.
            limit = runner.memory_limit(trial.case) + (0 if trial.outcome.runaway else 6 * 2**30)
            status = _wait(child, runner, limit)
        finally:
            child.kill()
    if status is None:
        return "not verified: there was no time to run it"
    if status == 0:
        return "not verified: it passed in a fresh process"
    # A missing module exits non-zero too, so the script must have failed for the right reason.
    last = child.log().splitlines()[-1:] or [""]
    if trial.kind is Kind.REFUSED:
        right = trial.outcome.message.partition(":")[0] in child.log()
    elif trial.kind in FATAL:
        right = not last[0].startswith(("ModuleNotFoundError", "ImportError", "NameError"))
    else:
        right = "AssertionError" in child.log()
    return "verified" if right else f"not verified: it failed in another way ({last[0][:120]})"


def _wait(child: Child, runner: Runner, memory: int) -> int | None:
    limit = time.monotonic() + 300 + runner.timeout
    while (status := child.exit_status(0.05)) is None:
        if child.memory() > memory:
            return -1
        if time.monotonic() > limit or runner.clock.left() < -Clock.GRACE:
            break
    return status
