"""Search one kernel in this process, which spares a test the start-up of a whole campaign."""

from pathlib import Path

from padfuzz.campaign.messages import Opened, Setup, TriageQueue
from padfuzz.campaign.searcher import Searcher
from padfuzz.campaign.state import BackendState, Seen
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.model.result import Run

KERNELS = Path(__file__).with_name("kernels.py")


def backend(name, file=KERNELS):
    return f"{file}:{name}"


def search(label, cases, seed=0, timeout=None, until=bool, ops=(), **aim):
    """Runs `cases`, and as many again, up to ten times, while `until(findings)` is false.

    Hypothesis's draws change with any edit to the code, so a fixed count would be a gamble.
    """
    run, seen = Run(), Seen(2**18)
    with Runner(spec.parse(label), Budget(timeout=timeout)) as runner:
        searcher = Searcher(
            runner, Setup(label, f"{seed} 0", aim=Aim({"ops": ops} if ops else {}, **aim))
        )
        state = BackendState(runner.spec, TriageQueue(), cases)
        state.open(Opened(runner.environment, runner.contract), run)
        for _ in range(10):
            while task := state.task(1):
                state.take(task, searcher.work(task), run, seen)
            if until is None or until(run.findings):
                break
            state.quota, state.settled = cases, False
    return run
