"""A lane in a process of its own, so that generating and judging use every core.

Both ends are this same padfuzz under the same interpreter, so they exchange pickles.
"""

import collections
import contextlib
import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from typing import IO, Any

import platformdirs
import psutil

from padfuzz.campaign.shard import Opened, Setup, Shard
from padfuzz.execute import spec
from padfuzz.execute.clock import Clock, OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import PadfuzzError
from padfuzz.process import reaper
from padfuzz.process.child import DETACHED
from padfuzz_backends import wire

# Shrinking may run this long past the end of the search, so a last-moment lead is not lost.
SHRINK_SECONDS = 1.0


class LaneLost(PadfuzzError):
    """The lane's process or machine is gone."""


class TooLate(PadfuzzError):
    """The time ran out before the backend had started."""


class LaneProcess:
    """The scheduler's handle on a lane.

    A lane runs no library, so it can always end itself when its input closes. It has a reaper for
    its workers and needs none of its own, which would stay behind in a Dask worker.
    """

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
        pipe = subprocess.PIPE
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=pipe, stdout=pipe, stderr=pipe, env=env, **DETACHED,
            )  # fmt: skip
        except OSError as error:
            raise PadfuzzError(f"cannot start a process: {error.strerror}") from None
        self._process = psutil.Process(self._popen.pid)
        self._sending = threading.Lock()
        self._last_line: collections.deque[bytes] = collections.deque(maxlen=1)
        self._logger = threading.Thread(target=self._keep_log, daemon=True)
        self._logger.start()

    def call(self, message: Setup | Shard) -> Any:
        """Opened for a Setup and Yield for a Shard. Raises what the lane raised."""
        assert self._popen.stdout is not None
        self._send("call", pickle.dumps(message))
        try:
            _, blob = wire.read(self._popen.stdout)
        except (EOFError, OSError, ValueError):
            self._logger.join(1)
            last = b"".join(self._last_line).decode(errors="replace").strip()
            raise LaneLost(f"a padfuzz process died: {last or 'it was killed'}") from None
        reply = pickle.loads(blob)
        if isinstance(reply, PadfuzzError):
            raise reply
        return reply

    def stop(self) -> None:
        """End the search now, and leave only the grace period."""
        threading.Thread(target=self._send, args=("stop",), daemon=True).start()

    def close(self) -> None:
        """The lane's reaper is spared: it knows of workers that start while the lane is dying."""
        family = []  # on Windows the lane itself may be the child of a launcher
        with contextlib.suppress(psutil.Error):
            family = self._process.children(recursive=sys.platform == "win32")
        self._popen.kill()
        for member in family:
            with contextlib.suppress(psutil.Error):
                if reaper.__file__ not in member.cmdline():
                    reaper.kill_tree(member)
        self._popen.wait()
        for stream in filter(None, (self._popen.stdin, self._popen.stdout)):
            with contextlib.suppress(OSError):
                stream.close()

    def _send(self, header: str, blob: bytes = b"") -> None:
        assert self._popen.stdin is not None
        with self._sending, contextlib.suppress(OSError, ValueError):  # the reply will tell
            wire.write(self._popen.stdin, header, blob)

    def _keep_log(self) -> None:
        assert self._popen.stderr is not None
        with self._popen.stderr as stream:
            self._last_line.extend(stream)


def serve(born: float) -> None:
    requests, replies = wire.take_stdio()
    clock = Clock()
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls, clock), daemon=True).start()
    setup: Setup = calls.get()
    clock.deadline = min(clock.deadline, born + setup.seconds + SHRINK_SECONDS)
    try:
        runner = Runner(spec.parse(setup.label), clock, setup.timeout)
        from padfuzz.campaign.lane import (
            Lane,  # Hypothesis is slow to import, and an absent backend needs none
        )

        lane = Lane(runner, setup)
        gc.freeze()
        gc.set_threshold(50_000)  # cases are many and short-lived, and make no cycles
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
