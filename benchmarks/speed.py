"""padfuzz beside a plain Hypothesis loop, on one core: `python benchmarks/speed.py [SECONDS]`."""

import json
import subprocess
import sys
from pathlib import Path

import timing

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 120
KINDS = {"pads": "pad", "windows": "conv,max-pool,average-pool"}
COUNTS = ("compared", "geometries")


def loop(kind: str) -> list[float]:
    command = [
        sys.executable,
        str(Path(__file__).with_name("plain_loop.py")),
        str(SECONDS / 4),
        kind,
    ]
    counts = json.loads(timing.pinned(command, 1, stdout=subprocess.PIPE).communicate()[0])
    return [counts[name] / counts["seconds"] for name in COUNTS]


print("| Cases | Count a second | Plain loop | padfuzz | Ratio |\n" + "|---" * 5 + "|")
for kind, ops in KINDS.items():
    # The loop runs before and after, so that a drift in the machine's speed cancels.
    before = loop(kind)
    ours = timing.fuzz(["-b", "torch-cpu,onnxruntime", f"--only=ops={ops}", f"--time={SECONDS}"], 1)
    for name, *rates in zip(COUNTS, before, loop(kind)):
        theirs = sum(rates) / 2
        rate = ours.rate(name)
        print(
            f"| {kind} | {name} | {theirs:,.0f} | {rate:,.0f} | {rate / theirs:.1f} |", flush=True
        )
