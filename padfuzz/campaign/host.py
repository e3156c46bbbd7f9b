"""A lane in a process of its own, so that generating and judging use every core.

Both ends are this same padfuzz under the same interpreter, so they exchange pickles.
"""

import os
import pickle
import queue
import sys
import threading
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


class TooLate(PadfuzzError):
    """The time ran out before the backend had started."""


class LaneProcess:
    """The scheduler's handle on a lane."""

    def __init__(self) -> None:
        env = {
            **os.environ,
            "PYTHONHASHSEED": "0",  # lanes identify cases to each other by hash
            "OPENBLAS_NUM_THREADS": "1",
            "HYPOTHESIS_STORAGE_DIRECTORY": str(
                platformdirs.user_cache_path("padfuzz") / "hypothesis"
            ),
        }
        # Imports are slow on a busy machine, and the lane's time runs from before them.
        code = f"import time; born = time.monotonic(); import {__name__} as h; h.serve(born)"
        try:
            self._child = Child([sys.executable, "-P", "-c", code], env)
        except OSError as error:
            raise PadfuzzError(f"cannot start a process: {error.strerror}") from None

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


def serve(born: float) -> None:
    requests, replies = wire.take_stdio()
    clock = Clock()
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls, clock), daemon=True).start()
    setup: Setup = calls.get()
    clock.deadline = min(clock.deadline, born + setup.seconds + SHRINK_SECONDS)
    try:
        runner = Runner(spec.parse(setup.label), clock, setup.timeout)
        from .lane import Lane  # Hypothesis is slow to import, and an absent backend needs none

        lane = Lane(runner, setup)
        reply: object = Opened(runner.environment, runner.contract)
        while True:
            wire.write(replies, "reply", pickle.dumps(reply))
            reply = lane.work(calls.get())
    except PadfuzzError as error:
        reply = error
    except OutOfTime:
        reply = TooLate()
    except OSError as error:  # such as a full disk under the temporary folder
        reply = PadfuzzError(str(error))
    wire.write(replies, "reply", pickle.dumps(reply))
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
