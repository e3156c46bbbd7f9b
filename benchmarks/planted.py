"""How soon `padfuzz fuzz` reports each planted fault, from start-up to the saved finding."""

import os
import statistics
import sys
from pathlib import Path

import timing

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.planted import kernels, routes

LIMIT = 10

seconds = {}
for module in (kernels, routes):
    for name, truth in module.FAULTS.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        arguments = ["-b", f"{module.__file__}:{name}", f"--time={2 * LIMIT}s"]
        timed = timing.fuzz(arguments, os.cpu_count() or 1, until_found=True)
        seen = [(finding["kind"], finding["diagnosis"]) for finding in timed.run["findings"]]
        right = seen == [(truth["kind"], truth["diagnosis"])]
        seconds[name] = timed.found[0] if right else float("inf")
        print(f"{name:40}{seconds[name]:6.1f} s  {'' if right else seen}", flush=True)
slowest = max(seconds, key=seconds.__getitem__)
print(
    f"{sum(value <= LIMIT for value in seconds.values())} of {len(seconds)} within {LIMIT} s; "
    f"median {statistics.median(seconds.values()):.1f} s; "
    f"slowest {slowest}, {seconds[slowest]:.1f} s"
)
