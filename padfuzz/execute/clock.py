"""The time that is left."""

import math
import time


class OutOfTime(Exception):
    """Raised from inside a wait. Whoever catches it keeps what it has so far."""


class Clock:
    """Work ends at `deadline`. Confirming what was found may go on for `GRACE` seconds more."""

    GRACE = 3.5

    def __init__(self, seconds: float = math.inf) -> None:
        self.deadline = time.monotonic() + seconds

    def left(self) -> float:
        return self.deadline - time.monotonic()

    def stop(self) -> None:
        """Safe to call from another thread or a signal handler."""
        self.deadline = min(self.deadline, time.monotonic())

    def check(self, overtime: float = 0) -> None:
        if self.left() + overtime <= 0:
            raise OutOfTime
