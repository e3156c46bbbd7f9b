"""Fail unless a run shows the two torch-directml faults that are known from real hardware."""

import sys

import padfuzz

run = padfuzz.load_run(sys.argv[1])
reflects = [f for f in run.findings if f.backend == "torch-directml" and f.case.mode == "reflect"]
found = {
    "the swap of height and width": any(f.diagnosis == "axes-swapped" for f in reflects),
    "the rank-3 refusal": any(
        f.kind == "refused" and len(f.case.shape) == 3 and 0 not in f.case.shape for f in reflects
    ),
}
for fault, seen in found.items():
    print(f"{'found' if seen else 'MISSED'}: {fault}")
sys.exit(not all(found.values()))
