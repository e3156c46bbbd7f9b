"""Opsets, spellings and limits of one operator, in `supports` and `--only`; declined cases."""

import itertools
from dataclasses import replace

import pytest

import padfuzz
from padfuzz.generate.learning import Learner
from padfuzz.generate.scope import aimed
from padfuzz.generate.stream import Stream
from padfuzz.model import pins
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending
from padfuzz.model.support import outside
from padfuzz_backends.contract import LAYOUTS, BadContract, Contract, limit
from padfuzz_backends.dialects import onnx_

ONNX = replace(onnx_.CONTRACT, options={"opset": onnx_.opsets(23), **onnx_.SPELLINGS})
PAD = Case([3], [(1, 1)])
RUNTIME = """\
import numpy as np, onnx, onnxruntime

def run(model, inputs):
    proto = onnx.load_from_string(model)
    opset, ops = proto.opset_import[0].version, [node.op_type for node in proto.graph.node]
    {before}
    outputs = onnxruntime.InferenceSession(model).run(None, inputs)
    {after}
    return outputs

run.supports = {supports}
"""
PLAIN = {"dtypes": ["float32"], "classes": ["ordinary"], "empty": False, "nonfinite": False}
PADS = {**PLAIN, "ops": ["pad"], "modes": ["constant", "edge"], "ranks": [1, 2]}


def runtime(folder, supports, before="", after=""):
    file = folder / "runtime.py"
    file.write_text(RUNTIME.format(supports=supports, before=before, after=after))
    return f"onnx:{file}:run"


def drawn(contract, only, count=300):
    return list(itertools.islice(Stream(contract, "0", aim=aimed(only)), count))


def test_declared_opsets_are_exact_and_move_the_default():
    contract = ONNX.declaring({"opsets": [21, 13, 17]})
    assert pins.in_effect(PAD, contract)["opset"] == "17"
    assert outside(PAD.but(options=(("opset", "14"),)), contract) == "no opset 14"
    assert not outside(PAD.but(options=(("opset", "14"),)), ONNX)


def test_an_operators_keys_replace_the_general_ones_and_a_chain_gets_what_all_allow():
    own = {"opsets": [11, 13], "dtypes": ["int32", "float32"], "modes": ["edge"]}
    general = {"ops": ["pad", "conv"], "opsets": [13, 17], "dtypes": ["float32"]}
    contract = Contract.from_wire(ONNX.declaring({**general, "by_op": {"pad": own}}).to_wire())
    cases = drawn(contract, {}, 600)

    def seen(names, what):
        return {what(case) for case in cases if case.names == names}

    def opset(case):
        return pins.in_effect(case, contract)["opset"]

    assert seen(("pad",), opset) == {"11", "13"}
    assert seen(("conv",), opset) == {"13", "17"}
    assert seen(("pad", "conv"), opset) == {"13"}
    assert seen(("pad",), lambda case: case.dtype) == {"int32", "float32"}
    assert seen(("conv",), lambda case: case.dtype) == {"float32"}
    assert seen(("pad",), lambda case: case.mode) == {"edge"}
    assert {case.names[0] for case in drawn(contract, {"dtypes": "int32"}, 50)} == {"pad"}


def test_operators_that_share_no_opset_are_never_chained():
    supports = {"ops": ["pad", "conv"], "opsets": [17], "by_op": {"pad": {"opsets": [11]}}}
    assert all(len(set(case.names)) == 1 for case in drawn(ONNX.declaring(supports), {}))


def test_pins_are_written_into_every_case_that_they_matter_to():
    cases = drawn(ONNX, {"opsets": "13,17", "pads": "constant", "axes": "negative"})
    assert {dict(case.options)["opset"] for case in cases} == {"13", "17"}
    with_pads = [dict(case.options) for case in cases if "pad" in case.names]
    assert {(one["pads"], one["axes"]) for one in with_pads} == {("constant", "negative")}


def test_only_takes_the_form_of_supports_and_tells_the_two_axes_apart():
    aim = aimed({"opsets": [13], "options": {"pads": ["constant"]}, "axes": "-1"})
    assert (aim.only, aim.pins) == ({"axes": [-1]}, {"opset": ["13"], "pads": ["constant"]})


@pytest.mark.parametrize(
    ("supports", "words"),
    [
        ({"opsets": [13, 99]}, "opsets: 99 is not one of 2 to 23"),
        ({"opsets": []}, "opsets: needs at least one value"),
        ({"options": ["pads"]}, "options: expected a dict with some of the keys pads"),
        ({"options": {"pad": ["constant"]}}, "options: the key: 'pad' is not one of pads"),
        ({"options": {"pads": ["const"]}}, r"options\['pads'\]: 'const' is not one of input"),
        ({"by_op": {"Pad": {}}}, "by_op: the key: 'Pad' is not one of pad, conv"),
        ({"by_op": {"pad": {"ops": ["pad"]}}}, r"by_op\['pad'\]: the key: 'ops' is not one of"),
        ({"by_op": {"pad": {"dtypes": ["f"]}}}, r"by_op\['pad'\]: dtypes: 'f' is not one of"),
    ],
)
def test_a_mistaken_declaration_names_its_cause(supports, words):
    with pytest.raises(BadContract, match=words):
        ONNX.declaring(supports)


@pytest.mark.parametrize(
    ("only", "words"),
    [
        ({"opsets": "x"}, "opsets: 'x' is not one of 2 to"),
        ({"pads": "const"}, "pads: 'const' is not one of input, constant"),
        ({"pads": ""}, "pads: name some of input"),
        ({"threads": "4"}, "use --threads"),
        ({"by_op": "pad"}, "'by_op' is not one of modes, .* or a spelling: api"),
    ],
)
def test_a_mistaken_only_names_its_cause(only, words):
    with pytest.raises(BadInput, match=words):
        aimed(only)


def test_the_suggested_line_obliges_to_no_layout_that_may_be_refused():
    optional = limit(["pad"], "a test", layout=("reversed", "read-only"))
    contract = Contract("a test", layouts=LAYOUTS, may_refuse=[optional])
    learner = Learner()
    learner.note(PAD, Ending.OK)
    for _ in range(10):
        learner.note(PAD.but(layout="strided"), Ending.UNSUPPORTED)
    assert learner.declaration(contract) == {"layouts": ["contiguous"]}
    learner.note(PAD.but(layout="reversed"), Ending.OK)
    assert learner.declaration(contract) == {}


def test_the_suite_runs_at_each_operators_own_opset(tmp_path):
    own = {"pad": {"opsets": [11], "options": {"pads": ["constant"]}}}
    supports = {**PLAIN, "ops": ["pad", "max-pool"], "opsets": [17], "by_op": own}
    check = "assert (opset, len(inputs)) == (11 if 'Pad' in ops else 17, 1)"
    label = runtime(tmp_path, supports, before=check)
    run = padfuzz.conform(label, cases=30, jobs=1, corpus=None, out=tmp_path / "run")
    counts = run.backends[label].conformance
    assert run.exit_status == 0
    assert counts["pad"].passed and counts["max-pool"].passed


def test_declined_cases_are_unsupported_and_never_make_a_run_green(tmp_path):
    label = runtime(tmp_path, PADS, before="raise NotImplementedError")
    run = padfuzz.fuzz(label, cases=40, jobs=1, corpus=None, out=tmp_path / "run")
    backend = run.backends[label]
    assert (run.exit_status, run.findings, backend.compared) == (3, [], 0)
    assert backend.unsupported == backend.attempted


def test_a_pin_searches_past_a_crash_and_its_findings_keep_to_it(tmp_path):
    crash = "if len(inputs) > 1: import os; os.abort()"
    wrong = "if b'edge' in model and outputs[0].size > inputs['x'].size: outputs[0] += 1"
    label = runtime(tmp_path, PADS, before=crash, after=wrong)
    only = {"pads": "constant", "opsets": "13"}
    run = padfuzz.fuzz(label, cases=40, seed=1, only=only, jobs=1, corpus=None, out=tmp_path / "r")
    assert [(f.kind, f.case.mode) for f in run.findings] == [("wrong-values", "edge")]
    assert run.findings[0].case.options == (("opset", "13"), ("pads", "constant"))
    assert not run.findings[0].workaround or "opset" not in run.findings[0].workaround


@pytest.mark.parametrize("job", [padfuzz.fuzz, padfuzz.conform])
def test_a_pinned_value_that_was_never_compared_is_named(tmp_path, job):
    run = job("numpy", cases=20, only={"opsets": "13"}, jobs=1, corpus=None, out=tmp_path / "run")
    assert run.exit_status == 3
    assert "with opsets=13" in run.problems[0].text
