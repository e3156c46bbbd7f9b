"""Search one kernel in this process, which spares a test the start-up of a whole campaign."""

import contextlib
from pathlib import Path

from padfuzz.campaign.messages import Opened, Setup
from padfuzz.campaign.searcher import Searcher
from padfuzz.campaign.state import BackendState, SeenKeys
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.model.result import Run

KERNELS = Path(__file__).with_name("kernels.py")


def backend(name, file=KERNELS):
    return f"{file}:{name}"


def search(label, cases, seed=0, timeout=None, ops=(), corpus=(), baseline=None, after=None, **aim):
    """Exactly `cases`, once. With `after`, no more than that many follow the first finding."""
    run, seen = Run(state="finished"), SeenKeys(2**18)
    setup = Setup(label, f"{seed} 0", aim=Aim({"ops": ops} if ops else {}, **aim), counted=True)
    with contextlib.ExitStack() as stack:
        runner, *others = (
            stack.enter_context(Runner(spec.parse(one), Budget(timeout=timeout)))
            for one in filter(None, [label, baseline])
        )
        searcher = Searcher(runner, setup, *others)
        state = BackendState(runner.spec, run, cases, corpus)
        state.open(Opened(runner.environment, runner.contract))
        while task := state.task(1):
            state.take(task, searcher.work(task), seen)
            if after is not None and run.findings:
                state.quota = min(state.quota, after)
    counts = run.backends[label].discrepancies
    assert counts.seen == counts.findings + counts.known + counts.baseline + counts.suspects
    return run
