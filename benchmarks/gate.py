"""The suite as a gate on the runtime with 40 faults: `python benchmarks/gate.py [FAULT]...`.

For each fault, the results of the other 39 are recorded on its operators, and then all 40 run.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.planted import crowd

print("| Fault | Status | Changed cases | Of those, failing already |\n" + "|---" * 4 + "|")
for fault in sys.argv[1:] or crowd.FAULTS:
    with tempfile.TemporaryDirectory() as folder:
        run = crowd.with_one_more(Path(folder), fault)
    changed = [result for result in run.results if result.verdict == "changed"]
    failing = sum("recorded as `passed`" not in result.detail for result in changed)
    print(f"| {fault} | {run.exit_status} | {len(changed)} | {failing} |", flush=True)
