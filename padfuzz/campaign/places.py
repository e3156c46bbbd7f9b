"""Where searchers run. This machine is one place, named ""; each Dask worker is another.

Each searcher has a process of its own, so that generating and judging use every core. Both ends
are this same padfuzz under the same interpreter, so they exchange pickles.
"""

import gc
import os
import pickle
import queue
import sys
import threading
from dataclasses import dataclass
from typing import IO, Any, Protocol

import platformdirs

from padfuzz.campaign.messages import Opened, Setup, Task
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget, Stop
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BackendUnavailable, OutOfTime, PadfuzzError
from padfuzz.process.child import Child
from padfuzz_backends import wire

_GC_THRESHOLD = 50_000  # cases are many and short-lived, and make no cycles


class SearcherLost(PadfuzzError):
    """The searcher's process or machine is gone."""


class TooLate(PadfuzzError):
    """The time ran out before the backend had started."""


class Handle(Protocol):
    """The scheduler's end of one searcher. Only `call` may wait."""

    def call(self, message: Setup | Task) -> Any: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...


class Places(Protocol):
    patience: float  # seconds to wait for a new place, once a backend has lost its last

    def cores(self) -> dict[str, int]: ...
    def searcher(self, place: str) -> Handle: ...


@dataclass
class ThisMachine:
    jobs: int
    patience: float = 0

    def cores(self) -> dict[str, int]:
        return {"": self.jobs}

    def searcher(self, place: str) -> Handle:
        return SearcherProcess()


class SearcherProcess:
    """A searcher's process. It runs no library, so it can always end when its input closes."""

    def __init__(self) -> None:
        env = {
            **os.environ,
            "PYTHONHASHSEED": "0",  # searchers identify cases to each other by hash
            "OPENBLAS_NUM_THREADS": "1",
            "HYPOTHESIS_STORAGE_DIRECTORY": str(
                platformdirs.user_cache_path("padfuzz") / "hypothesis"
            ),
        }
        # Imports are slow on a busy machine, and the searcher's time runs from before them.
        code = f"import time; born = time.monotonic(); import {__name__} as h; h.serve(born)"
        try:
            self._child = Child([sys.executable, "-P", "-c", code], env, ends_itself=True)
        except OSError as error:
            raise PadfuzzError(f"cannot start a process: {error.strerror}") from None

    def call(self, message: object) -> Any:
        """Opened for a Setup, and else the result of the task. Raises what the searcher raised."""
        self._child.send("call", pickle.dumps(message))
        try:
            while not (frames := self._child.receive(1)):
                pass
        except EOFError:
            last = self._child.log().rpartition("\n")[2]
            raise SearcherLost(f"a padfuzz process died: {last or 'it was killed'}") from None
        reply = pickle.loads(frames[-1][1])
        if isinstance(reply, PadfuzzError):
            raise reply
        return reply

    def stop(self) -> None:
        """End the search now, and leave only the time for reporting."""
        threading.Thread(target=self._child.send, args=("stop",), daemon=True).start()

    def close(self) -> None:
        self._child.kill()


def serve(born: float) -> None:
    requests, replies = wire.take_stdio()
    stop = Stop()
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls, stop), daemon=True).start()
    setup: Setup = calls.get()
    budget = Budget(born + setup.seconds, setup.timeout, setup.memory, stop=stop)
    try:
        runner = Runner(spec.parse(setup.label), budget, pins=setup.aim.pins)
        searcher = _working(runner, setup, _baseline(setup.baseline, budget))
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        reply: object = Opened(runner.environment, runner.contract)
        while True:
            wire.write(replies, "reply", pickle.dumps(reply))
            reply = searcher.work(calls.get())
    except PadfuzzError as error:
        reply = error
    except OutOfTime:
        reply = TooLate()
    except OSError as error:  # such as a full disk under the temporary folder
        reply = PadfuzzError(str(error))
    wire.write(replies, "reply", pickle.dumps(reply))
    os._exit(0)  # the reaper ends the workers


def _working(runner: Runner, setup: Setup, baseline: Runner | None) -> Any:
    """Imported late: Hypothesis is slow to import, and an absent backend needs none of this."""
    if setup.conforms:
        from padfuzz.campaign.conformer import Conformer

        return Conformer(runner, setup, baseline)
    from padfuzz.campaign.searcher import Searcher

    return Searcher(runner, setup, baseline)


def _baseline(label: str, budget: Budget) -> Runner | None:
    try:
        return Runner(spec.parse(label), budget) if label else None
    except BackendUnavailable as why:
        raise BackendUnavailable(f"its baseline {label} cannot run: {why}") from None


def _listen(requests: IO[bytes], calls: "queue.SimpleQueue[Any]", stop: Stop) -> None:
    try:
        while True:
            header, blob = wire.read(requests)
            if header == "stop":
                stop.set()
            else:
                calls.put(pickle.loads(blob))
    except EOFError:
        os._exit(0)
