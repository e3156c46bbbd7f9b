"""The suite as a gate on the runtime with 40 faults: `python benchmarks/gate.py [FAULT]...`.

For each fault, the results of the other 39 are recorded on its operators, and then all 40 run.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from padfuzz import suite
from padfuzz.model.comparison import PASSED
from padfuzz.store import resultsfile
from tests.planted import crowd

print("| Fault | Status | Changed cases | Of those, failing already |\n" + "|---" * 4 + "|")
for fault in sys.argv[1:] or crowd.FAULTS:
    with tempfile.TemporaryDirectory() as folder:
        run = crowd.with_one_more(Path(folder), fault)
        (path,) = Path(folder).glob(f"corpus/**/*{resultsfile.SUFFIX}")
        recorded = resultsfile.read(path).cases
    passed = {suite.load()[at].name for at, result in recorded.items() if result.kind == PASSED}
    changed = [result for result in run.results if result.verdict == "changed"]
    failing = len([result for result in changed if result.name not in passed])
    print(f"| {fault} | {run.exit_status} | {len(changed)} | {failing} |", flush=True)
