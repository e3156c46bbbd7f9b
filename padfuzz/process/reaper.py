"""Kills process trees. Run as a script, it does so when the process that started it dies.

A hung worker cannot notice that padfuzz is gone, so something else must. The script reads
"+pid" and "-pid" lines, and the end of its input means that its parent has ended.
"""

import contextlib
import os
import signal
import sys

import psutil


def kill_tree(process: psutil.Process) -> None:
    """Kill a process and its descendants. A reaper is spared, to kill any that start later."""
    tree = [process]
    with contextlib.suppress(psutil.Error):
        if process.is_running():  # listing children reads every process, and the dead have none
            tree += process.children(recursive=True)
    for member in tree:
        with contextlib.suppress(psutil.Error):
            if member is not process and __file__ in member.cmdline():
                continue
        with contextlib.suppress(psutil.Error):
            member.kill()
        if sys.platform != "win32":  # children of a crashed parent are found only by their group
            with contextlib.suppress(OSError):
                os.killpg(member.pid, signal.SIGKILL)


def _watch() -> None:
    watched: dict[int, psutil.Process] = {}
    for line in sys.stdin:
        pid = int(line[1:])
        if line[0] == "-":
            watched.pop(pid, None)
        else:
            with contextlib.suppress(psutil.Error):
                watched[pid] = psutil.Process(pid)
    for process in watched.values():
        kill_tree(process)


if __name__ == "__main__":
    _watch()
