"""Bugs found in a minute on one core, beside a plain Hypothesis loop: `python benchmarks/bugs.py`.

The loop only notices that results differ. So padfuzz judges and groups its failures, off the clock.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timing

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.order import order
from padfuzz.model.signature import signature

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 60
BACKENDS = {"torch-cpu": "torch", "onnxruntime": "ort"}  # with the loop's name for each
OPERATORS = {"Conv": "conv", "MaxPool": "max-pool", "AveragePool": "average-pool"}


def pad_case(x: Any, widths: Any, mode: str, value: Any) -> Case:
    data = x.ravel().tolist() or "ramp"
    return Case(x.shape, widths, mode, x.dtype.name, value if mode == "constant" else 0, data)


def window_case(x: Any, widths: Any, op: str, w: Any, strides: Any) -> Case:
    fields = {"op": OPERATORS[op], "kernel": w.shape[2:], "strides": strides, "pads": widths}
    if op == "AveragePool":
        fields["count_include_pad"] = True
    return Case(x.shape, ops=[fields], data=x.ravel().tolist())


def failures_of_the_loop(folder: Path) -> dict[str, list[Case]]:
    """Half of its time goes to lone pads, and half to windows."""
    failures: dict[str, list[Case]] = {backend: [] for backend in BACKENDS}
    script = str(Path(__file__).with_name("plain_loop.py"))
    for kind, as_case in (("pads", pad_case), ("windows", window_case)):
        command = [sys.executable, script, str(SECONDS / 2), kind, str(folder / kind)]
        timing.pinned(command, 1, stdout=subprocess.DEVNULL).wait()
        for function, example in pickle.loads((folder / kind).read_bytes()):
            for backend, library in BACKENDS.items():
                if function.endswith(library):
                    failures[backend].append(as_case(*example))
    return failures


def groups_among(cases: Sequence[Case], backend: str, folder: Path) -> int:
    """Most of the loop's failures are refusals that the library documents."""
    with Runner(spec.parse(backend)) as runner:
        failed = [trial for trial in runner.trials(sorted(set(cases), key=order)) if trial.kind]
    smallest = {signature(trial): trial.case for trial in reversed(failed)}
    if not smallest:
        return 0
    run = padfuzz.check(list(smallest.values()), [backend], out=folder / backend)
    return len({finding.group for finding in run.findings})


ours = timing.fuzz(["-b", ",".join(BACKENDS), f"--time={SECONDS}"], 1).run["findings"]
print("| Library | Plain loop, groups | padfuzz, groups | padfuzz, findings |\n" + "|---" * 4 + "|")
with tempfile.TemporaryDirectory() as scratch:
    for name, failing in failures_of_the_loop(Path(scratch)).items():
        own = [finding for finding in ours if finding["backend"] == name]
        theirs = groups_among(failing, name, Path(scratch))
        groups = {f["group"] for f in own}
        print(f"| {name} | {theirs} | {len(groups)} | {len(own)} |", flush=True)
