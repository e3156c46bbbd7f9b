"""A lane in a process of its own, so that generating and judging use every core.

Both ends are this same padfuzz under the same interpreter, so they exchange pickles.
"""

import os
import pickle
import queue
import sys
import threading
import time
from typing import IO, Any

import platformdirs

from padfuzz_backends import wire

from ..errors import PadfuzzError
from ..run import spec
from ..run.clock import Clock, OutOfTime
from ..run.process import Child
from ..run.runner import Runner
from .shard import Opened, Setup, Shard

# Shrinking may run this long past the end of the search, so a last-moment lead is not lost.
SHRINK_SECONDS = 1.0


class LaneLost(PadfuzzError):
    """The lane's process or machine is gone."""


class LaneProcess:
    """The scheduler's handle on a lane."""

    place = ""

    def __init__(self) -> None:
        env = {
            **os.environ,
            "PYTHONHASHSEED": "0",  # lanes identify cases to each other by hash
            "OPENBLAS_NUM_THREADS": "1",
            "HYPOTHESIS_STORAGE_DIRECTORY": str(
                platformdirs.user_cache_path("padfuzz") / "hypothesis"
            ),
        }
        self._child = Child([sys.executable, "-P", "-c", f"import {__name__} as h; h.serve()"], env)

    def call(self, message: Setup | Shard) -> Any:
        """Opened for a Setup and Yield for a Shard. Raises what the lane raised."""
        self._child.send("call", pickle.dumps(message))
        try:
            while not (frames := self._child.receive(1)):
                pass
        except EOFError:
            self._child.kill()
            last = self._child.log().splitlines()[-1:]
            raise LaneLost(f"a padfuzz process died: {''.join(last) or 'it was killed'}") from None
        reply = pickle.loads(frames[0][1])
        if isinstance(reply, PadfuzzError):
            raise reply
        return reply

    def stop(self) -> None:
        """End the search now, and leave only the grace period."""
        self._child.send("stop")

    def close(self) -> None:
        self._child.kill()


def serve() -> None:
    requests, replies = wire.take_stdio()
    clock = Clock()
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls, clock), daemon=True).start()
    setup: Setup = calls.get()
    clock.deadline = min(clock.deadline, time.monotonic() + setup.seconds + SHRINK_SECONDS)
    try:
        runner = Runner(spec.parse(setup.label), clock, setup.timeout)
        from .lane import Lane  # Hypothesis is slow to import, and an absent backend needs none

        lane = Lane(runner, setup)
        reply: object = Opened(runner.environment, runner.contract)
        while True:
            wire.write(replies, "reply", pickle.dumps(reply))
            reply = lane.work(calls.get(timeout=setup.idle_seconds))
    except PadfuzzError as error:
        wire.write(replies, "reply", pickle.dumps(error))
    except OutOfTime:
        wire.write(
            replies, "reply", pickle.dumps(PadfuzzError("it did not start in the time given"))
        )
    except queue.Empty:
        pass
    os._exit(0)  # the reaper ends the workers


def _listen(requests: IO[bytes], calls: "queue.SimpleQueue[Any]", clock: Clock) -> None:
    try:
        while True:
            header, blob = wire.read(requests)
            if header == "stop":
                clock.stop()
            else:
                calls.put(pickle.loads(blob))
    except EOFError:
        os._exit(0)
