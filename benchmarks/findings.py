"""How well findings describe planted faults: `python benchmarks/findings.py [PART]...`.

The parts are `pairs`, `triggers`, `operators`, `crowd` and `native`.
"""

import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import timing

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.planted import crowd, kernels, measures, native, operators, pairs
from tests.planted.search import backend, search

LIMIT = 30
Row = tuple[str, bool, str]  # the fault, whether it meets the mark, and the details


def of_pairs() -> Iterator[Row]:
    for number, pair in enumerate(pairs.PAIRS):
        findings, hidden = measures.hidden_in_pair(number)
        details = f"{len(findings)} findings" + (f", HIDES {hidden}" if hidden else "")
        yield " + ".join(pair), len(findings) == 2 and not hidden, details


def of_triggers() -> Iterator[Row]:
    for name in kernels.FAULTS:
        findings = search(backend(name), 5000, timeout=2).findings
        if not findings:
            yield name, False, "not found"
            continue
        precision, recall = measures.trigger_scores(backend(name), findings[0])
        details = f"precision {precision:.2f}, recall {recall:.2f}: {findings[0].trigger}"
        yield name, precision >= 0.9 and recall >= 0.95, details


def of_operators() -> Iterator[Row]:
    for name in operators.FAULTS:
        start = time.monotonic()
        findings = search("onnx:" + backend(name, operators.__file__), 2500, timeout=30).findings
        seconds = time.monotonic() - start
        flaws = measures.flaws_of(findings, name)
        yield name, seconds <= LIMIT and not flaws, f"{seconds:.1f} s {', '.join(flaws)}"


def of_crowd() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        run = search(crowd.write(Path(folder)), 70_000, seed=1, timeout=30)
    score = crowd.score(run.findings)
    for name in crowd.FAULTS:
        yield name, name in score.own, f"{len(score.by_fault[name])} findings"
    print(f"For each fault found: {score.findings:.2f} findings in {score.groups:.2f} groups")


def of_native() -> Iterator[Row]:
    for name, fault in native.FAULTS.items():
        with tempfile.TemporaryDirectory() as folder:
            label = native.planted(Path(folder), name)
            arguments = ["-b", label, "--time=20", f"--threads={fault.threads}", "--jobs=1"]
            timed = timing.fuzz(arguments, fault.threads, until_found=True)
        findings = [SimpleNamespace(**finding) for finding in timed.run["findings"]]
        flaws = native.flaws_of(findings, name)
        seconds = min(timed.found, default=math.inf)
        yield name, seconds <= 20 and not flaws, f"{seconds:.1f} s {', '.join(flaws)}"


PARTS = {
    "native": of_native,
    "pairs": of_pairs,
    "triggers": of_triggers,
    "operators": of_operators,
    "crowd": of_crowd,
}
for part in sys.argv[1:] or PARTS:
    marks = []
    for name, met, details in PARTS[part]():
        marks.append(met)
        print(f"{'ok  ' if met else 'MISS'} {name}: {details}", flush=True)
    print(f"{part}: {sum(marks)} of {len(marks)}\n")
