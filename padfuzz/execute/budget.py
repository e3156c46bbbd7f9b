"""Every limit on time and memory, in one frozen budget that is passed down."""

import math
import time
from dataclasses import dataclass, field, replace

import psutil

from padfuzz.model.effort import EFFORT, MIB
from padfuzz.model.errors import OutOfTime

# Seconds past the end of the search. Each stage may go on a little longer than the one before.
SHRINKING, LAST_CALL, REPORTING, LAST_WORD = 3.0, 3.5, 5.0, 6.0
START = 300.0  # for a library to load or a repro to start; libtorch first compiles its driver
WARM_UP = 30.0  # for a call that is compiling, unless the user has set a timeout
SHORT_TIMEOUT = 0.15  # the least time that a case gets while a fault is shrunk
_BYTES_PER_CELL = 128
_RESIDENT = 800 * MIB  # a searcher and a worker with a large library, with room to grow


def most_resident() -> int:
    """How many backends this machine's free memory can hold at once."""
    return max(1, int(psutil.virtual_memory().available * 0.8) // _RESIDENT)


class Stop:
    """The moment at which a job was told to end. Any thread or signal handler may set it."""

    at = math.inf

    def set(self) -> None:
        self.at = min(self.at, time.monotonic())

    def is_set(self) -> bool:
        return self.at < math.inf


@dataclass(frozen=True)
class Budget:
    end: float = math.inf  # of the search, by time.monotonic
    timeout: float | None = None  # for one case; None for the backend's own
    memory: int | None = None  # likewise, in bytes
    overtime: float = 0  # how long past the end a wait may last
    short: bool = False  # give up on a case well before its limits; that proves no hang
    stop: Stop = field(default_factory=Stop)

    def lasting(self, seconds: float) -> "Budget":
        return replace(self, end=time.monotonic() + seconds)

    def until(self, overtime: float) -> "Budget":
        return replace(self, overtime=overtime)

    def left(self) -> float:
        return min(self.end, self.stop.at) + self.overtime - time.monotonic()

    def check(self) -> None:
        if self.left() <= 0:
            raise OutOfTime

    def allocation(self, pace: str, cells: int) -> int:
        most = self.memory or EFFORT[pace].memory
        return (
            min(most, EFFORT[pace].short_memory) if self.short else most
        ) + _BYTES_PER_CELL * cells
