"""`conform` beside a plain Hypothesis loop, on one core: `python benchmarks/conform.py [SECONDS]`.

SECONDS is for each run of the loop. The suite runs with recorded results. Its start-up is the
time of a run of one case, and is taken off.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import timing

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 15
KINDS = {"pads": "pad", "windows": "conv,max-pool,average-pool"}
PADFUZZ = (sys.executable, "-m", "padfuzz")


class Work(NamedTuple):
    compared: int
    seconds: float


def loop(kind: str) -> float:
    script = str(Path(__file__).with_name("plain_loop.py"))
    process = timing.pinned([sys.executable, script, str(SECONDS), kind], 1, stdout=subprocess.PIPE)
    counts = json.loads(process.communicate()[0])
    return float(counts["compared"] / counts["seconds"])


def conform(folder: str, *flags: str) -> Work:
    command = [*PADFUZZ, "conform", "-b", "torch-cpu,onnxruntime", "--time=1s", "--out=run", *flags]
    start = time.monotonic()
    timing.pinned(command, 1, cwd=folder, stdout=subprocess.DEVNULL).wait()
    seconds = time.monotonic() - start
    backends = json.loads(Path(folder, "run/run.json").read_text())["backends"]
    return Work(sum(backend["compared"] for backend in backends.values()), seconds)


print("| Cases | Plain loop, a second | conform, a second | Ratio |\n" + "|---" * 4 + "|")
for kind, ops in KINDS.items():
    with tempfile.TemporaryDirectory() as folder:
        only = f"--only=ops={ops}"
        conform(folder, only)
        subprocess.run([*PADFUZZ, "accept", "run"], cwd=folder, check=True, capture_output=True)
        # The loop runs before and after, so that a drift in the machine's speed cancels.
        before = loop(kind)
        start_up = conform(folder, only, "--cases=1")
        whole = conform(folder, only)
        theirs = (before + loop(kind)) / 2
    ours = (whole.compared - start_up.compared) / (whole.seconds - start_up.seconds)
    print(f"| {kind} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.1f} |", flush=True)
