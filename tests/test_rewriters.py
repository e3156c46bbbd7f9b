"""A rewriter is judged by what its output means, whatever a runtime would make of it."""

import pytest

import padfuzz
from padfuzz import Case
from padfuzz_backends.adapter import CHANGED, UNCHANGED
from tests.needs import needs
from tests.planted.search import search
from tests.user import command

KEEP = (0, 0)
FOLDS = """
import numpy as np, onnx

def rewrite(model):
    nodes = model.graph.node
    given = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    if [node.op_type for node in nodes] not in (["Pad", "Conv"], ["Pad", "%s"]):
        return model
    pad, window = nodes
    own = next((a for a in window.attribute if a.name == "pads"), None)
    if not own or len(pad.input) != 3 or pad.input[1] not in given or given[pad.input[2]].any():
        return model
    pads = given[pad.input[1]].reshape(2, -1)
    if pads[:, :2].any() or pads.min() < %d:
        return model
    own.ints[:] = (np.array(own.ints) + pads[:, 2:].ravel()).tolist()
    window.input[0] = pad.input[0]
    del nodes[0]
    return model
"""


@pytest.fixture
def rewriter(tmp_path):
    needs("onnxruntime")

    def write(pool="", least=0):
        (tmp_path / "folds.py").write_text(FOLDS % (pool, least))
        return f"rewrite:{tmp_path / 'folds.py'}:rewrite"

    return write


def padded(op, before, **fields):
    pad = {"op": "pad", "pads": [KEEP, KEEP, (before, 0)]}
    return Case([1, 1, 3], data="negative", ops=[pad, {"op": op, "kernel": [2], **fields}])


def test_a_sound_rewriter_is_green_and_is_aimed_at(rewriter):
    run = search(rewriter(), 500)
    (backend,) = run.backends.values()
    assert (run.findings, backend.errors) == ([], 0)
    assert backend.tags[CHANGED] > backend.tags[UNCHANGED] / 12  # without aim, 1 in 40


def test_it_is_not_blamed_for_what_a_runtime_gets_wrong(rewriter, tmp_path):
    case = padded("max-pool", 1, dilations=[2], auto_pad="SAME_UPPER")
    run = padfuzz.check(case, [rewriter(), "onnxruntime"], out=tmp_path / "run")
    assert [result.verdict for result in run.results] == ["passing", "new"]


def test_a_wrong_fold_and_an_invalid_model_are_findings(rewriter, tmp_path):
    cases = [padded("max-pool", 1), padded("conv", -1)]
    wrong, invalid = padfuzz.check(cases, [rewriter("MaxPool", -9)], out=tmp_path / "run").findings
    assert (wrong.diagnosis, wrong.repro_status) == ("pad-folded", "verified")
    assert "The rewritten model is MaxPool." in " ".join(wrong.remarks)
    assert "ONNX does not allow" in invalid.summary and invalid.repro_status == "verified"


ADDS_A_NODE = """
from onnx import helper

def rewrite(model):
    graph = model.graph
    if len(graph.input[0].type.tensor_type.shape.dim) < %d:
        return model
    for node in graph.node:
        node.input[:] = ["x2" if name == "x" else name for name in node.input]
    graph.node.insert(0, helper.make_node(%r, ["x"], ["x2"], domain=%r, axis=0))
    model.opset_import.append(helper.make_opsetid("org.example", 1))
    return model
"""


def fuzz_with_a_node(folder, op, domain="", from_rank=1):
    needs("onnxruntime")
    (folder / "adds.py").write_text(ADDS_A_NODE % (from_rank, op, domain))
    only = ["--only", "ops=pad", "--only", "dtypes=float32", "--only", "modes=reflect"]
    flags = ["-b", "rewrite:adds.py:rewrite", "--cases", 60, "--seed", 1, "--out", "run"]
    done = command(folder, "fuzz", *flags, *only)
    (backend,) = padfuzz.load_run(folder / "run").backends.values()
    return done, backend


def test_cases_that_nothing_can_judge_are_unsupported_and_name_the_node(tmp_path):
    done, backend = fuzz_with_a_node(tmp_path, "Concat")
    assert (done.status, backend.discrepancies.seen) == (0, 0)
    assert backend.compared > backend.unsupported >= backend.unjudged.total() > 0
    assert "its Concat node" in " ".join(done.out.split())


def test_a_rewriter_none_of_whose_changes_can_be_judged_is_not_green(tmp_path):
    done, backend = fuzz_with_a_node(tmp_path, "Mystery", "org.example", from_rank=3)
    assert (done.status, backend.discrepancies.seen) == (3, 0)
    assert backend.compared == backend.tags[UNCHANGED] > 0
    assert "no model that it changed could be judged" in done.err
    assert "org.example.Mystery" in done.out
