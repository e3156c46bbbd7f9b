"""User kernels that misbehave on cue. They signal through files in the working directory."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def good(x, pads, mode, value):
    if x.dtype != np.float32 or mode not in ("constant", "edge"):
        raise NotImplementedError
    if x.ndim == 0:
        return x.copy()
    keywords = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x, pads, mode, **keywords)


def no_fill(x, pads, mode, value):
    return good(x, pads, mode, 0)


def two_faults(x, pads, mode, value):
    return good(x, [pair[::-1] for pair in pads] if mode == "edge" else pads, mode, 0)


def unsupported(x, pads, mode, value):
    raise NotImplementedError


def slow(x, pads, mode, value):
    time.sleep(0.2)
    return good(x, pads, mode, value)


def hangs(x, pads, mode, value):
    Path("hanging").touch()
    time.sleep(3600)


def hangs_with_a_child(x, pads, mode, value):
    sleeper = [sys.executable, "-c", "import time; time.sleep(3600)"]
    subprocess.Popen(sleeper)
    if os.name == "posix":  # and an orphan, which only its process group gives away
        subprocess.run([sys.executable, "-c", f"import subprocess; subprocess.Popen({sleeper})"])
    hangs(x, pads, mode, value)


def logged(x, pads, mode, value):
    with open("calls.log", "a") as log:
        print(x.shape, pads, mode, x.dtype, file=log)
    return good(x, pads, mode, value)


def gated(x, pads, mode, value):
    """Waits in mid-task for as long as the file `gate` exists."""
    while os.path.exists("gate"):
        Path("waiting").touch()
        time.sleep(0.05)
    return no_fill(x, pads, mode, value)
