"""The memory of a whole run over time: `python benchmarks/soak.py MINUTES [FUZZ ARGUMENTS]...`."""

import contextlib
import subprocess
import sys
import time

import psutil


def memory(root: psutil.Process) -> tuple[int, int]:
    """Resident bytes, in which a shared page counts for each process, and with it counted once."""
    resident = once = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                held = process.memory_full_info()
                resident = resident + held.rss
                once = once + held.pss
    return resident, once


seconds = 60 * float(sys.argv[1])
run = subprocess.Popen(
    [sys.executable, "-m", "padfuzz", "fuzz", f"--time={seconds}", *sys.argv[2:]]
)
root = psutil.Process(run.pid)
start = time.monotonic()
peaks = [(0, 0)] * 10
while run.poll() is None:
    tenth = min(9, int(10 * (time.monotonic() - start) / seconds))
    peaks[tenth] = max(peaks[tenth], memory(root))
    time.sleep(3)
for name, row in zip(("resident", "proportional"), zip(*peaks)):
    print(f"Peak {name} MiB in each tenth:", " | ".join(f"{peak / 2**20:,.0f}" for peak in row))
