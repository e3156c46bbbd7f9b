"""How the child processes of a recorded program tell their parent of the calls that they saw.

A DataLoader's worker may be killed at any time, so it writes each call down at once. It keeps one
file for each distinct call: a line of JSON that says what became of it, and then a dot for each
time that it was made.
"""

import contextlib
import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple


class Saved(NamedTuple):
    """What became of one call."""

    files: tuple[str, ...] = ()  # the names of its case files
    unheld: str = ""  # or why no case can hold it
    error: str = ""  # or why its files could not be written
    pads: bool = True  # False for a convolution or pool that only reads the output of a pad


def add(folder: Path, saved: Saved) -> None:
    """Does nothing once the recording has ended and `folder` is gone."""
    line = json.dumps(saved).encode() + b"\n"
    path = folder / f"{os.getpid()}-{hashlib.sha256(line).hexdigest()[:16]}"
    with contextlib.suppress(FileNotFoundError), path.open("ab") as file:
        file.write(b"." if file.tell() else line + b".")


def read(folder: Path) -> Counter[Saved]:
    calls: Counter[Saved] = Counter()
    for path in sorted(folder.iterdir()):
        line, _, rest = path.read_bytes().partition(b"\n")
        if rest:  # or else the worker was killed before it wrote
            files, unheld, error, pads = json.loads(line)
            # Two threads may both have written the line, and each then wrote one dot after it.
            calls[Saved(tuple(files), unheld, error, pads)] += len(rest.replace(line + b"\n", b""))
    return calls
