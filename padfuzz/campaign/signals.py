"""Ctrl-C, and the signals that CI systems send in its place."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

_ECHO = 0.5  # seconds; `timeout`, make and uv pass on a signal that padfuzz also gets itself


class Interrupts:
    """A signal sets `stop`. It raises KeyboardInterrupt only where `raising` allows, and once."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.forced = False
        self._count = 0
        self._last = -_ECHO
        self._limit: int | None = None

    @contextlib.contextmanager
    def caught(self) -> Iterator["Interrupts"]:
        names = ("SIGINT", "SIGTERM", "SIGBREAK")
        main = threading.current_thread() is threading.main_thread()
        numbers = [getattr(signal, name) for name in names if main and hasattr(signal, name)]
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def raising(self, at_signal: int) -> Iterator[None]:
        self._limit = at_signal
        try:
            yield
        finally:
            self._limit = None

    def _on_signal(self, number: int, frame: object) -> None:
        if time.monotonic() - self._last < _ECHO:
            return
        self._count, self._last = self._count + 1, time.monotonic()
        self.stop.set()
        if self._limit is not None and self._count >= self._limit and not self.forced:
            self.forced = True
            raise KeyboardInterrupt
