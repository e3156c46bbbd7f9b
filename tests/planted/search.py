"""Search one kernel in this process, which spares a test the start-up of a whole campaign."""

from pathlib import Path

from padfuzz.campaign.lane import Lane
from padfuzz.campaign.seen import Seen
from padfuzz.campaign.shard import Docket, Opened, Setup
from padfuzz.campaign.track import Track
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.result import Run

KERNELS = Path(__file__).with_name("kernels.py")


def backend(name, file=KERNELS):
    return f"{file}:{name}"


def search(label, cases, seed=0, timeout=None, until=bool):
    """Runs `cases`, and as many again, up to ten times, while `until(findings)` is false.

    Hypothesis's draws change with any edit to the code, so a fixed count would be a gamble.
    """
    run, seen = Run(), Seen(2**18)
    with Runner(spec.parse(label), timeout=timeout) as runner:
        lane = Lane(runner, Setup(label, f"{seed} 0", 0, 0, timeout, [], ""))
        track = Track(runner.spec, Docket([]), cases)
        track.open(Opened(runner.environment, runner.contract), run)
        for _ in range(10):
            while shard := track.shard(1):
                track.take(shard, lane.work(shard), run, seen)
            if until is None or until(run.findings):
                break
            track.quota, track.settled = cases, False
    return run
