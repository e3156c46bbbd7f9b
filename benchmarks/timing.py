"""Run the real command, and note when each finding reaches the disk."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass
class Timed:
    run: dict[str, Any]
    seconds: float
    found: list[float]

    def rate(self, count: str) -> float:
        return sum(backend[count] for backend in self.run["backends"].values()) / self.seconds


def pinned(command: Sequence[str], cores: int, **options: Any) -> "subprocess.Popen[bytes]":
    """The command and all its children get only that many cores."""
    me = psutil.Process()
    every = me.cpu_affinity()
    me.cpu_affinity(every[:cores])
    try:
        return subprocess.Popen(command, **options)
    finally:
        me.cpu_affinity(every)


def fuzz(arguments: Sequence[str], cores: int, until_found: bool = False) -> Timed:
    """In an empty folder, so that there is no corpus."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "padfuzz", "fuzz", "--seed=1", "--out=run", *arguments]
        start = time.monotonic()
        found = []
        process = pinned(command, cores, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            time.sleep(0.1)
            if len(list(Path(folder).glob("run/findings/*"))) > len(found):
                found.append(time.monotonic() - start)
                if until_found and len(found) == 1:
                    process.terminate()
        seconds = time.monotonic() - start
        return Timed(json.loads(Path(folder, "run/run.json").read_text()), seconds, found)
