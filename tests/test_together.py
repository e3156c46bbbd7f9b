"""Running many cases in one call is only faster: it blames the same cases for the same things."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.dispatch import LOST
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.model.judge import Kind
from padfuzz_backends.adapter import TOGETHER, Job
from padfuzz_backends.dialects import onnx_
from padfuzz_backends.dialects.onnx_model import side_by_side
from tests.needs import needs
from tests.planted import operators
from tests.user import windowed

PLANTED = Path(__file__).with_name("planted") / "together.py"
CASES = [Case([3], [[1, 1]]), Case([3], [[1, 2]]), Case([3], [[2, 2]])]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Joint", [(None, TOGETHER)] * 3),
        ("Crashes", [(None, ""), (Kind.CRASH, "")]),
        ("CrashesOnlyTogether", [(Kind.CRASH, TOGETHER), (None, LOST), (None, LOST)]),
        ("RaisesOnlyTogether", [(None, "")] * 3),
        ("WrongOnlyTogether", [(None, TOGETHER), (Kind.WRONG_VALUES, TOGETHER), (None, TOGETHER)]),
        ("ModifiesItsInput", [(None, TOGETHER), (Kind.INPUT_MODIFIED, ""), (None, TOGETHER)]),
    ],
)
def test_a_fault_in_the_joint_call_is_neither_lost_nor_misplaced(name, expected):
    with Runner(spec.parse(f"{PLANTED}:{name}"), Budget(timeout=60)) as runner:
        trials = runner.some(CASES, bulk=True, packed=3)
    assert [(trial.kind, trial.outcome.tag) for trial in trials] == expected


def test_jax_gives_together_what_it_gives_alone():
    needs("jax")
    gradient = Case([2, 3], [(0, 1), (2, 1)], "reflect", observe="gradient")
    conv = windowed("conv", [3], [1, 2, 4], [(0, 0), (0, 0), (1, 2)])
    refused = Case([3], [(-1, 0)], "wrap")
    eager = Case([3], [(1, 0)], "wrap", options={"jit": "off"})
    unoptimised = [case.but(options=(("optimiser", "off"),)) for case in (gradient, conv)]
    with Runner(spec.parse("jax"), Budget(timeout=120)) as runner:
        drawn = (case for case in Stream(runner.contract, "0") if case.is_single_pad)
        cases = [gradient, conv, refused, eager, *unoptimised, *itertools.islice(drawn, 28)]
        joint, alone = runner.some(cases, bulk=True, packed=34), runner.trials(cases)
    tags = [trial.outcome.tag for trial in joint[:6]]
    assert tags == [TOGETHER, TOGETHER, "", "", TOGETHER, TOGETHER]
    assert [trial.case for trial in joint + alone if trial.kind] == []
    assert [t.outcome.ending for t in joint] == [t.outcome.ending for t in alone]
    assert joint[0].outcome.extras == alone[0].outcome.extras != {}


def test_onnx_runtime_infers_together_what_it_infers_alone():
    needs("onnxruntime")
    pool = {"op": "max-pool", "kernel": [2], "indices": True}
    cases = [
        Case([1, 1, 4], ops=[pool]),  # its second output must not shift those after it
        Case([2, 3], [(0, 1), (2, 1)], observe="shape"),
        Case([3], [(1, 0)], "edge", options={"pads": "node"}),
        Case([1, 2, 5], ops=[{"op": "conv", "kernel": [3]}], observe="shape"),
    ]
    with Runner(spec.parse("onnxruntime"), Budget(timeout=120)) as runner:
        joint, alone = runner.some(cases, bulk=True, packed=4), runner.trials(cases)
    assert [(trial.kind, trial.outcome.tag) for trial in joint] == [(None, TOGETHER)] * 4
    assert [trial.outcome.y for trial in joint] == [trial.outcome.y for trial in alone]


def test_a_call_that_dies_of_an_earlier_wrong_shape_is_traced_to_it(tmp_path):
    cases = [*CASES[1:], Case([3], [[3, 3]])]
    run = padfuzz.check(cases, [f"{PLANTED}:Overruns"], timeout=60, out=tmp_path)
    found = {(f.kind, f.case.pads, f.case.after) for f in run.findings}
    assert found == {
        ("wrong-shape", ((1, 2),), ()),
        ("crash", ((2, 2),), (CASES[1],)),
        ("crash", ((3, 3),), ()),
    }


def test_a_crash_spoils_only_a_small_part_of_a_program():
    cases = [Case([n], [[2, 2]]) for n in range(3, 19)]
    cases[-1] = CASES[1]
    with Runner(spec.parse(f"{PLANTED}:Crashes"), Budget(timeout=60)) as runner:
        runner.contract = replace(runner.contract, batch=16)
        trials = runner.some(cases, bulk=True, packed=16)
    found = [(trial.kind, trial.outcome.tag) for trial in trials]
    assert found == [*[(None, TOGETHER)] * 12, *[(None, "")] * 3, (Kind.CRASH, "")]


def test_packing_hides_no_planted_fusion():
    needs("onnxruntime")
    fusions = {tuple(fault["ops"]) for fault in operators.FAULTS.values() if fault["ops"][1:]}
    with Runner(
        spec.parse(str(PLANTED.with_name("packed.py:Fuses"))), Budget(timeout=120)
    ) as runner:
        joint, alone = [], []
        for names in sorted(fusions):
            stream = Stream(runner.contract, "0", aim=Aim({"ops": [*names, "relu"]}))
            drawn = (case for case in stream if case.names == names and case.category == "ordinary")
            cases = list(itertools.islice(drawn, 150))
            joint += runner.some(cases, bulk=True, packed=150)
            alone += runner.trials(cases)
    assert [trial.kind for trial in joint] == [trial.kind for trial in alone]
    assert {trial.case.names for trial in joint if trial.kind} == fusions
    passes = [trial.outcome.tag for trial in joint if trial.passed]
    assert passes.count(TOGETHER) > len(passes) / 2


def test_onnx_runtime_folds_each_pad_of_a_pack(tmp_path):
    needs("onnxruntime")
    import onnx
    import onnxruntime as ort

    def left(graphs):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = path = str(tmp_path / "optimised.onnx")
        ort.InferenceSession(side_by_side(graphs), options)
        return [node.op_type for node in onnx.load(path).graph.node].count("Pad")

    graphs = []
    for op, mode in itertools.product(("conv", "average-pool"), ("constant", "edge")):
        pad = {"op": "pad", "pads": [[0, 0], [0, 0], [1, 1]], "mode": mode}
        case = Case([1, 1, 4], ops=[pad, {"op": op, "kernel": [3]}])
        steps = tuple(map(lambda o, x, y: o.step(x, y), case.chain, case.forms, case.forms[1:]))
        job = Job.plain(case.shape, case.dtype, case.pads, opset="19")._replace(ops=steps)
        graphs.append(onnx_.build(job, tag=f"_{len(graphs)}"))
    assert 0 < left(graphs) == sum(left([graph]) for graph in graphs) < len(graphs)
