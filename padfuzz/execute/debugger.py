"""The native stack of a crash, from running its repro under gdb."""

import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.execute.verify import Verification
from padfuzz.execute.worker import child_environment
from padfuzz.process.child import Child

_SECONDS = 60  # gdb reads the symbols of every library
_POLL = 0.05
_FRAMES = 24
_WIDTH = 160
_SETTINGS = (
    "auto-load off",
    "startup-with-shell off",
    "disable-randomization off",  # which a container may forbid
    "print thread-events off",
    "print address off",
    "print frame-arguments presence",
    "filename-display basename",
)
_SIGNAL = re.compile(r"^killed by (SIG\w+)\Z", re.MULTILINE)
_FRAME = re.compile(r"#\d+ +(?P<function>\S+)")
# Frames from here outwards only show how Python makes a call.
_INTERPRETER = re.compile(r"_?Py[A-Z]|ffi_call|cfunction_")
_KILL = ("kill", "__kill", "__GI_kill", "__GI___kill")
_FOLDER = re.compile(r"(?<= from )/.*/")


def native_stack(runner: Runner, repro: str, verification: Verification, budget: Budget) -> str:
    """Empty unless the verified repro died of a signal, and gdb sees the same one in time."""
    signal = _SIGNAL.search(verification.output)
    gdb = shutil.which(os.environ.get("PADFUZZ_GDB", "gdb"))
    if not (signal and gdb):
        return ""
    # A wrapper whose program has died sends itself the same signal. The program has the stack.
    for process in ("parent", "child"):
        log = _debug(gdb, runner.python, repro, process, budget)
        _, _, after_signal = log.rpartition(f" received signal {signal[1]},")
        frames = list(filter(None, map(_FRAME.match, after_signal.splitlines())))
        if after_signal == log or not frames:
            return ""
        if frames[0]["function"] not in _KILL:
            return _library_part(frames)
    return ""


def _library_part(frames: list[re.Match[str]]) -> str:
    lines: list[str] = []
    for frame in frames:
        if lines and _INTERPRETER.match(frame["function"]):
            break
        lines.append(_FOLDER.sub("", frame.string)[:_WIDTH])
    if all(frame["function"] == "??" for frame in frames[: len(lines)]):
        return ""  # code that was compiled at run time has no names
    return "\n".join(lines)


def _debug(gdb: str, python: str, repro: str, process: str, budget: Budget) -> str:
    """What gdb logs as it follows that process at a fork. Empty if the time runs out."""
    env = child_environment()
    env["GLIBC_TUNABLES"] = os.environ.get("GLIBC_TUNABLES", "")  # as the repro had it
    env["DEBUGINFOD_URLS"] = ""  # or gdb may download symbols
    if python != sys.executable:
        env.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        script, log = Path(folder, "repro.py"), Path(folder, "gdb.log")
        script.write_text(repro, encoding="utf-8")
        command = [gdb, "-nx", "-batch"]
        logging = (f"logging file {log}", "logging on")
        for setting in (*_SETTINGS, f"follow-fork-mode {process}", *logging):
            command += ["-iex", f"set {setting}"]
        command += ["-ex", "run", "-ex", f"backtrace {_FRAMES}", "--args", python, str(script)]
        deadline = time.monotonic() + _SECONDS
        try:
            child = Child(command, env)
        except OSError:
            return ""
        try:
            while child.exit_status(_POLL) is None:
                if budget.left() <= 0 or time.monotonic() > deadline:
                    return ""
        finally:
            child.kill()
        return log.read_text("utf-8", "replace") if log.exists() else ""
