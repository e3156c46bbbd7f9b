"""The time that a process has had for its work, which a busy machine does not lengthen."""

import contextlib
import sys
import time
from collections.abc import Sequence

import psutil

_LONGEST_LAP = 1.0  # seconds; after a longer one, this process or the machine was itself held up
_HELD_UP = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP, psutil.STATUS_STOPPED)
_PATIENCE = 50  # times the limit, after which a process that is always held up counts as hung


class Stopwatch:
    """It counts CPU time while a process works or waits for a core, and wall time while it sleeps.

    So a loop without end and a deadlock both run it down, and a starved process does not.
    """

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()
        self._working = self._sleeping = 0.0
        self._cpu: dict[int, float] = {}

    def read(self, processes: Sequence[psutil.Process]) -> float:
        """Seconds so far. Call it often."""
        now = time.monotonic()
        lap = min(now - self._last, _LONGEST_LAP)
        self._last = now
        worked = 0.0
        held_up = False
        for process in processes:
            with contextlib.suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                cpu = times.user + times.system + times.children_user + times.children_system
                worked += cpu - self._cpu.get(process.pid, cpu)
                self._cpu[process.pid] = cpu
                # Other systems call every live process "running".
                if sys.platform == "linux" and process.status() in _HELD_UP:
                    held_up = True
        if worked or held_up:
            self._working += min(worked, lap)
        else:
            self._sleeping += lap
        return max(self._working + self._sleeping, (now - self._start) / _PATIENCE)

    @property
    def mostly_working(self) -> bool:
        return self._working > self._sleeping
