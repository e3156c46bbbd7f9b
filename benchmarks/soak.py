"""The memory of a whole run over time: `python benchmarks/soak.py MINUTES [FUZZ ARGUMENTS]...`."""

import contextlib
import subprocess
import sys
import time

import psutil


def resident(root: psutil.Process) -> int:
    """Shared pages count once for each process, so this overstates."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
    return total


seconds = 60 * float(sys.argv[1])
run = subprocess.Popen(
    [sys.executable, "-m", "padfuzz", "fuzz", f"--time={seconds}", *sys.argv[2:]]
)
root, start, peaks = psutil.Process(run.pid), time.monotonic(), [0] * 10
while run.poll() is None:
    tenth = min(9, int(10 * (time.monotonic() - start) / seconds))
    peaks[tenth] = max(peaks[tenth], resident(root))
    time.sleep(1)
print("Peak MiB in each tenth of the run:", " | ".join(f"{peak / 2**20:,.0f}" for peak in peaks))
