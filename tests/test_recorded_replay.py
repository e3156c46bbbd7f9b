"""Replaying recorded calls reports what those calls do, and no other bug."""

import contextlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import padfuzz
from padfuzz import BadInput, Case, launch
from padfuzz.campaign import recorded
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.caller import Caller
from padfuzz.store import casefile
from padfuzz.triage.fault import Fault
from tests.needs import needs
from tests.user import command, write_kernel

STORED = Path(__file__).parent / "formats/2-recorded"
BORDER = [(0, 0), (0, 0), (1, 1), (1, 1)]
# The program meets only the first bug. The second has its symptom, and the third has another.
THREE_BUGS = """\
if mode == "reflect" and x.ndim == 4 and x.shape[-1] > 16: y = y[..., ::-1]
if x.ndim < 4 and y.size: y = y + 1
if mode == "edge": raise RuntimeError("no edge")
"""
RUNTIME = """\
import onnx, onnx.reference
def run(model, inputs):
    model = onnx.load_from_string(model) if isinstance(model, bytes) else model
    if "edge" in onnx.printer.to_text(model):
        raise RuntimeError("no edge")
    if {"Pad", "MaxPool"} <= {node.op_type for node in model.graph.node}:
        raise RuntimeError("cannot fuse")
    return onnx.reference.ReferenceEvaluator(model).run(None, inputs)
"""


def save(folder, name, case, *callers):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text(casefile.dumps(case, callers=callers))


def layer(line, path, kind):
    return Caller("net.py", line, "forward", "Net", path, kind)


def test_only_the_bug_that_the_calls_meet_is_reported_and_can_be_accepted(tmp_path):
    backend = write_kernel(tmp_path, THREE_BUGS)
    for number, shape in enumerate([(1, 16, 99, 99), (1, 2, 20, 20), (1, 2, 5, 5)]):
        caller = layer(7, f"down.{number}", "ReflectionPad2d")
        save(tmp_path / "calls", number, Case(shape, BORDER, "reflect"), caller)
    run = padfuzz.replay(tmp_path / "calls", [backend], out=tmp_path / "run")
    (finding,) = run.findings
    assert finding.case == Case(finding.case.shape, BORDER, "reflect")
    width = finding.case.shape[-1]
    assert width > 16 and width % 8 == 99 % 8 and finding.case.extent <= 4096
    assert run.notes == [
        f"{backend} fails on the call at net.py:7 in forward, by Net.down.0 (ReflectionPad2d) "
        f"and Net.down.1 (ReflectionPad2d) ({finding.id})."
    ]
    assert command(tmp_path, "accept", "run").status == 0
    run = padfuzz.replay([tmp_path / "calls", tmp_path / "corpus"], [backend], out=tmp_path / "b")
    assert [(one.id, one.status) for one in run.findings] == [(finding.id, "known")]


def test_a_known_bug_of_small_sizes_does_not_excuse_a_large_call(tmp_path):
    (backend,) = spec.parse_all([write_kernel(tmp_path, "y = y + 1")])
    with contextlib.closing(Runner(backend, launch.budget(None, None))) as runner:
        call = runner.trial(Case((1, 15, 15, 99), BORDER, "reflect"))
        small = runner.trial(Case((1, 1, 3, 3), BORDER, "reflect"))
        known = Fault("narrow", small.kind, small)
        known.claim = SimpleNamespace(excuses=lambda case: case.shape[-1] < 16)
        assert known.explains(recorded.to_report(call, runner, []))
        assert recorded.to_report(call, runner, [known]) is call


def test_a_chain_is_blamed_only_if_its_calls_pass_alone(tmp_path):
    needs("onnx-reference")
    (tmp_path / "runtime.py").write_text(RUNTIME)
    for line, mode in ((3, "reflect"), (5, "edge")):
        pad, pool = layer(line, mode, "Pad"), layer(line + 1, "pool", "MaxPool2d")
        alone = Case((1, 2, 5, 5), BORDER, mode)
        chain = Case(alone.shape, ops=[*alone.ops, {"op": "max-pool", "kernel": [2, 2]}])
        save(tmp_path / "calls", f"{mode}-chain", chain, pad, pool)
        save(tmp_path / "calls", f"{mode}-pad", alone, pad)
    run = padfuzz.replay(
        tmp_path / "calls", [f"onnx:{tmp_path}/runtime.py:run"], out=tmp_path / "r"
    )
    assert sorted(finding.case.names for finding in run.findings) == [("pad",), ("pad", "max-pool")]
    assert sorted(
        note.partition(" fails on the ")[2].rpartition(" (")[0] for note in run.notes
    ) == [
        "call at net.py:5 in forward, by Net.edge (Pad)",
        "chain of calls at net.py:3 in forward, by Net.reflect (Pad), "
        "and then at net.py:4 in forward, by Net.pool (MaxPool2d)",
    ]


def test_a_file_that_has_its_caller_only_in_its_note_is_still_a_recorded_call():
    entry = casefile.read_entry(STORED / "without-callers.json")
    assert entry.callers == (Caller("my lib/filters.py", 3, "<module>"),)


@pytest.mark.parametrize(
    "callers", ["net.py", [{"file": "net.py"}], [{"file": "a.py", "line": 1, "function": "f"}]]
)
def test_bad_callers_are_named(tmp_path, callers):
    chain = json.loads((STORED / "chain.json").read_text())
    (tmp_path / "a.json").write_text(json.dumps({**chain, "callers": callers}))
    with pytest.raises(BadInput, match="callers"):
        padfuzz.load_case(tmp_path / "a.json")
