"""Fresh workers in milliseconds: copies of a process that has loaded its library and run nothing.

This only saves time. Where it is not possible, padfuzz starts each worker anew.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import sys
from typing import IO, Sequence

from . import wire

# Follows a copy's last words on stderr, and precedes the next copy's first request.
MARK = b"\0padfuzz: a new worker follows\n"


def possible() -> bool:
    """Whether this process can be copied. A copy would lack its threads and child processes."""
    if sys.platform != "linux":
        return False
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as children:
            return len(os.listdir("/proc/self/task")) == 1 and not children.read()
    except OSError:
        return False


def serve(requests: IO[bytes], replies: IO[bytes], late_imports: Sequence[str] = ()) -> None:
    """Fork one copy after another, and report how each ends. Returns only in a copy.

    It loads `late_imports` only once a second copy is wanted, as a short job may need neither.
    """
    if sys.platform == "win32":
        return
    for copies in itertools.count():
        _skip_to_mark(requests)
        if copies == 1:
            for module in late_imports:
                with contextlib.suppress(ImportError):  # an old release
                    importlib.import_module(module)
        pid = os.fork()
        if not pid:
            os.setpgid(0, 0)
            if "numpy.random" in sys.modules:  # or every copy would draw the same numbers
                sys.modules["numpy.random"].seed()
            return wire.write(replies, ["copy", os.getpid()])
        status = os.waitpid(pid, 0)[1]
        os.write(2, MARK)
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        wire.write(replies, ["ended", code])


def _skip_to_mark(requests: IO[bytes]) -> None:
    """The last copy may have died with half a request unread."""
    while True:
        line = requests.readline()
        if not line:
            os._exit(0)
        if line.endswith(MARK):
            return
