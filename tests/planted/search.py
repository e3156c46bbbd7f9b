"""Run the scheduler with its searcher in this process, which spares a test that one's start-up."""

import contextlib
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from padfuzz.campaign.messages import Opened, Setup
from padfuzz.campaign.scheduler import Scheduler, Search
from padfuzz.campaign.searcher import Searcher
from padfuzz.campaign.session import Plan
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.model.errors import PadfuzzError
from padfuzz.model.result import Run

KERNELS = Path(__file__).with_name("kernels.py")
# The scheduler calls from a new thread each time, and Hypothesis collects garbage in each new one.
_THREAD = ThreadPoolExecutor(1)


def backend(name, file=KERNELS):
    return f"{file}:{name}"


class InProcess:
    """A place with one core, and the handle of its only searcher."""

    patience = 0

    def __init__(self, runner, baseline):
        self._runner = runner
        self._baseline = baseline
        self._searcher = None

    def cores(self):
        return {"": 1}

    def searcher(self, place):
        return self

    def call(self, message):
        if isinstance(message, Setup):
            self._searcher = Searcher(self._runner, message, self._baseline)
            return Opened(self._runner.environment, self._runner.contract)
        try:
            return _THREAD.submit(self._searcher.work, message).result()
        except PadfuzzError as error:  # the scheduler would try again, and so hide it
            raise AssertionError(f"the searcher failed: {error}") from error

    def stop(self):
        """No test interrupts it."""

    def close(self):
        """`search` closes the runners."""


def search(label, cases, seed=0, timeout=None, ops=(), corpus=(), baseline=None, after=None, **aim):
    """Exactly `cases`, once. With `after`, no more than that many follow the first finding."""
    run = Run(state="finished", seed=seed)
    budget = Budget(timeout=timeout)
    wanted = Search(math.inf, cases, Aim({"ops": ops} if ops else {}, **aim), baseline or "")
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(Runner(spec.parse(label), budget))
        other = stack.enter_context(Runner(spec.parse(baseline), budget)) if baseline else None
        plan = Plan([runner.spec], named=False, entries=corpus)
        scheduler = Scheduler(run, plan, wanted, InProcess(runner, other), budget)
        (state,) = scheduler.states
        for _ in scheduler.events():
            if after is not None and run.findings:
                state.quota = min(state.quota, after)
    counts = run.backends[label].discrepancies
    assert counts.seen == counts.findings + counts.known + counts.baseline + counts.suspects
    return run
