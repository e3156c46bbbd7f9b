"""Run uv and pip."""

import importlib.util
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

from uv import find_uv_bin

from padfuzz.process.child import Child, describe_exit

_TICK = 10  # seconds between messages of progress


class ToolFailed(Exception):
    """The message is the tool's reason, on one line."""


def uv() -> list[str]:
    return [find_uv_bin(), "--color=never", "--no-progress"]


def pip() -> list[str]:
    """An environment that uv made has no pip of its own."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    return [*uv(), "tool", "run", "--python", sys.executable, "pip"]


def ask(command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """The output of a command that ends soon and changes nothing."""
    done = subprocess.run(
        command, input="", capture_output=True, env=env, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise ToolFailed(_reason(done.stderr, done.returncode))
    return done.stdout


def run(command: Sequence[str], env: Mapping[str, str], tick: Callable[[], None]) -> None:
    """Run a command that must not outlive padfuzz. `tick` is called while it takes long."""
    child = Child(command, env)
    try:
        while (status := child.exit_status(_TICK)) is None:
            tick()
    finally:
        child.kill()
    if status:
        raise ToolFailed(_reason(child.log(), status))


def _reason(log: str, status: int) -> str:
    """uv's last error with its root cause, or else the last line, as of a traceback."""
    _, marker, error = f"\n{log}".rpartition("\nerror: ")
    if marker:
        headline, *causes = error.split("\n\n")[0].split("cause: ")
        text = ": ".join([headline.strip(), *causes[-1:]])
    else:
        text = log.strip().rpartition("\n")[2]
    return " ".join(text.split())[:400] or describe_exit(status)
