"""Run a repro as `python repro.py` would, in a process that has already done its imports."""

from __future__ import annotations

import atexit
import contextlib
import gc
import json
import os
import runpy
import sys
import traceback
from typing import IO, Any

from . import spares, wire

_LONGEST_ERROR = 50_000  # characters; the reason may come after a long stack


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
        with open(script + ".error", "w", encoding="utf-8") as file:
            json.dump(_described(error, script), file)
        raise


def _described(error: BaseException, script: str) -> dict[str, Any]:
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    lines = [line for file, line in frames if file == script]
    message = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
    return {
        "error": message.encode(errors="replace").decode(),
        "line": lines[0] if lines else 0,
        "asserted": isinstance(error, AssertionError) and frames[-1][0] == script,
    }
