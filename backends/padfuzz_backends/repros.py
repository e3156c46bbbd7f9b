"""Run a repro as `python repro.py` would, in a process that has already done its imports."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import runpy
import sys
from typing import IO, Any

from . import spares, wire


def serve(greeting: dict[str, Any], requests: IO[bytes], replies: IO[bytes]) -> None:
    """The exception that ends the script is written to a file beside it."""
    del sys.path[0]  # this folder
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]  # a repro must do without padfuzz
    gc.disable()  # collecting takes 40% of a short torch script
    atexit.register(gc.freeze)
    with contextlib.suppress(Exception):  # the script will meet it again
        exec(greeting["imports"], {})
    forks = spares.possible()
    wire.write(replies, forks)
    if forks:
        spares.serve(requests, replies)
    script, _ = wire.read(requests)
    sys.argv[:] = [script]
    sys.path.insert(0, os.path.dirname(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except BaseException as error:
        with open(script + ".error", "w", encoding="utf-8", errors="replace") as file:
            file.write(f"{type(error).__name__}: {error}"[:2000])
        raise
