"""Every limit on time and memory, in one frozen budget that is passed down."""

import math
import time
from dataclasses import dataclass, field, replace

import psutil

from padfuzz.model.effort import EFFORT, MIB
from padfuzz.model.errors import OutOfTime

# Seconds past the end of the search. Each stage may go on a little longer than the one before.
SHRINKING = 3.0
LAST_CALL = 3.5  # for a call that has begun
REPORTING = 5.0
LAST_WORD = 6.0  # for a searcher's last reply

START = 300.0  # for a library to load or a repro to start; libtorch first compiles its driver
WARM_UP = 30.0  # for a call that is compiling, unless the user has set a timeout
SHORT_TIMEOUT = 0.15  # the least time that a case gets while a fault is shrunk

_BYTES_PER_CELL = 128
_RESIDENT = 800 * MIB  # a searcher and a worker with a large library, with room to grow
_USABLE = 0.8  # of the free memory; the rest is left to other processes


def most_resident() -> int:
    """How many backends this machine's free memory can hold at once."""
    return max(1, int(psutil.virtual_memory().available * _USABLE) // _RESIDENT)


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
        """The bytes that a case of so many cells may allocate."""
        most = self.memory or EFFORT[pace].memory
        if self.short:
            most = min(most, EFFORT[pace].short_memory)
        return most + _BYTES_PER_CELL * cells
