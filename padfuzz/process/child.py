"""A child process that speaks in frames, may die at any moment, and never outlives padfuzz."""

import atexit
import contextlib
import functools
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any

import psutil

from padfuzz.process import reaper
from padfuzz_backends import wire

_PIPE = subprocess.PIPE
_PIPE_BYTES = 1 << 18
_RELIST_SECONDS = 2.0  # between two listings of a child's descendants
_LOG_SECONDS = 0.5  # to wait for the rest of a dead child's log
_MARK_SECONDS = 2.0
# Waking for every reply costs more than a case does, so the reader naps while many are to come.
_MANY_REPLIES = 20
_NAP_PER_REPLY = 30e-6  # seconds
_LONGEST_NAP = 0.006
_CREATE_NEW_PROCESS_GROUP = 0x200
_LOG_TAIL = 32_000  # enough for a sanitiser's whole report
# Ctrl-C goes to padfuzz alone, which then ends its children in good order.
_DETACHED: dict[str, Any] = (
    {"creationflags": _CREATE_NEW_PROCESS_GROUP}
    if sys.platform == "win32"
    else {"start_new_session": True}
)
_reaper_lock = threading.Lock()


class Child:
    """One that `ends_itself` when its input closes needs no reaper to watch it."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        ends_itself: bool = False,
    ) -> None:
        self._tell = (lambda line: None) if ends_itself else _tell_reaper
        self._tell("")
        self._popen = subprocess.Popen(
            command,
            stdin=_PIPE,
            stdout=_PIPE,
            stderr=_PIPE,
            env=env,
            **_DETACHED,
        )
        for pipe in (self._popen.stdin, self._popen.stdout):
            _widen(pipe)
        self._process = psutil.Process(self._popen.pid)
        self._tell(f"+{self._popen.pid}\n")
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._buffer = bytearray()
        self.expecting = 0  # replies that are sure to follow
        self._tree = [self._process]
        # A virtual environment's python.exe is only a launcher, so there the tree matters at once.
        self._listed = 0 if sys.platform == "win32" else time.monotonic()
        self._followed: psutil.Process | None = None
        self._log = b""
        self._logged = threading.Condition()
        self._ended = self._killed = False
        self._send_lock = threading.Lock()
        self._logger = threading.Thread(target=self._keep_log, daemon=True)
        self._logger.start()
        threading.Thread(target=self._pump, daemon=True).start()

    def send(self, header: Any, blob: bytes = b"") -> None:
        self.send_bytes(wire.head(header, len(blob)), blob)

    def send_bytes(self, *parts: bytes) -> None:
        """A dead child shows at the next `receive`."""
        assert self._popen.stdin is not None
        with self._send_lock, contextlib.suppress(OSError, ValueError):
            self._popen.stdin.writelines(parts)
            self._popen.stdin.flush()

    def close_input(self) -> None:
        assert self._popen.stdin is not None
        with contextlib.suppress(OSError):
            self._popen.stdin.close()

    def follow(self, pid: int) -> None:
        """The child has forked a copy of itself, which now does the work."""
        with contextlib.suppress(psutil.Error):
            self._followed = psutil.Process(pid)
            self._tree = [self._process, self._followed]

    def kill_followed(self) -> None:
        if self._followed:
            reaper.kill_tree(self._followed)
        self._followed = None

    def receive(self, seconds: float) -> list[tuple[Any, bytes]]:
        """The frames that have come, waiting a while if none has. EOFError: the child is dead."""
        if not self._ended:
            try:
                chunks = [self._chunks.get(timeout=seconds)]
            except queue.Empty:
                # A grandchild can hold the pipe open after the child's death.
                self._ended = self._popen.poll() is not None and self._chunks.empty()
                return []
            chunks += [self._chunks.get() for _ in range(self._chunks.qsize())]
            self._ended = not chunks[-1]
            for chunk in chunks:
                self._buffer += chunk
        frames = wire.take(self._buffer)
        if self._ended and not frames:
            raise EOFError
        return frames

    def exit_status(self, seconds: float) -> int | None:
        try:
            return self._popen.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def tree(self) -> list[psutil.Process]:
        """The child and its descendants. Listing them reads every process, so it is seldom done."""
        if time.monotonic() - self._listed > _RELIST_SECONDS:
            self._listed = time.monotonic()
            with contextlib.suppress(psutil.Error):
                self._tree = [self._process, *self._process.children(recursive=True)]
        return self._tree

    def memory(self) -> int:
        """Resident bytes of the whole tree."""
        total = 0
        for member in self.tree():
            with contextlib.suppress(psutil.Error):
                total += member.memory_info().rss
        return total

    def log(self) -> str:
        """The end of what the child printed. Call it after `kill`."""
        self._logger.join(_LOG_SECONDS)
        return self._log.decode(errors="replace").strip()

    def log_until(self, mark: bytes) -> str:
        """Take what was printed up to a mark that is sure to come."""
        with self._logged:
            self._logged.wait_for(lambda: mark in self._log, _MARK_SECONDS)
            taken, _, self._log = self._log.partition(mark)
        return taken.decode(errors="replace").strip()

    def kill(self) -> None:
        if self._killed:
            return
        self._killed = True
        self.kill_followed()
        reaper.kill_tree(self._process)
        self._popen.wait()
        self._tell(f"-{self._popen.pid}\n")
        self.close_input()

    def _pump(self) -> None:
        assert self._popen.stdout is not None
        with self._popen.stdout as stream:
            while chunk := _read(stream):
                self._chunks.put(chunk)
                if self.expecting > _MANY_REPLIES and len(chunk) < _PIPE_BYTES // 8:
                    time.sleep(min(_LONGEST_NAP, self.expecting * _NAP_PER_REPLY))
        self._chunks.put(b"")

    def _keep_log(self) -> None:
        assert self._popen.stderr is not None
        with self._popen.stderr as stream:
            while chunk := _read(stream):
                with self._logged:
                    self._log = (self._log + chunk)[-_LOG_TAIL:]
                    self._logged.notify_all()


def describe_exit(status: int | None) -> str:
    if status is None:
        return "closed its pipe"
    if status < 0:
        with contextlib.suppress(ValueError):
            return f"killed by {signal.Signals(-status).name}"
    return f"exited with status {status:#x}" if status > 255 else f"exited with status {status}"


def _widen(pipe: IO[bytes] | None) -> None:
    """Enlarge a pipe, which saves time. Linux refuses a user who has many pipes."""
    if sys.platform == "linux" and pipe:
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _read(stream: IO[bytes]) -> bytes:
    try:
        return os.read(stream.fileno(), _PIPE_BYTES)
    except OSError:
        return b""


def _tell_reaper(line: str) -> None:
    with _reaper_lock, contextlib.suppress(OSError, ValueError):
        pipe = _reaper().stdin
        assert pipe is not None
        pipe.write(line.encode())


@functools.cache
def _reaper() -> "subprocess.Popen[bytes]":
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", reaper.__file__]
    process = subprocess.Popen(command, 0, stdin=_PIPE, stdout=quiet, stderr=quiet, **_DETACHED)
    atexit.register(process.communicate)
    return process
