"""Pad nodes of real models become the cases that they stand for."""

import random
import subprocess
import sys

import numpy as np
import pytest

import padfuzz
from padfuzz import BadInput, Case
from padfuzz.store import onnxfile
from tests.needs import needs
from tests.user import command, write_kernel

onnx = pytest.importorskip("onnx", reason="backend unavailable: onnx")

TWO_PADS = """(float[1, 3, 4, 4] x) => (float[?, ?, ?, ?] z)
<int64[8] p = {0, 0, 1, 2, 0, 0, 3, 0}, int64[2] q = {1, -1}, int64[1] a = {-1}, float v = {2.5}>
{ y = Pad <mode = "reflect"> (x, p)   z = Pad (y, q, v, a) }"""
EXPORT = """
import torch, torch.nn.functional as F
class Net(torch.nn.Module):
    def forward(self, x):
        return F.pad(F.pad(x, (1, 2, 0, 1), "reflect").relu(), (0, -1), value=1.5)
for opset in (10, 17):
    torch.onnx.export(Net(), (torch.ones(1, 3, 4, 4),), f"{opset}.onnx", opset_version=opset,
                      dynamo=False)
"""


def save(folder, graph, opset=19):
    header = f'<ir_version: 9, opset_import: ["" : {opset}]> model '
    onnx.save(onnx.parser.parse_model(header + graph), folder / "model.onnx")
    return folder / "model.onnx"


def cases(path):
    pads = onnxfile.read(path, 2**24)
    assert not pads.errors
    return [entry.case for entry in pads.entries]


def test_every_pad_node_is_a_case(tmp_path):
    assert cases(save(tmp_path, TWO_PADS)) == [
        Case([1, 3, 4, 4], [(0, 0), (0, 0), (1, 3), (2, 0)], "reflect"),
        Case([1, 3, 8, 6], [(0, 0), (0, 0), (0, 0), (1, -1)], value=2.5),
    ]


def test_old_opsets_keep_pads_in_attributes(tmp_path):
    graph = "(float[2] x) => (float[?] y) { y = Pad <pads = [1, 2], value = 3.0> (x) }"
    assert cases(save(tmp_path, graph, 10)) == [Case([2], [(1, 2)], value=3)]


def test_an_int64_fill_is_exact(tmp_path):
    graph = """(int64[2] x) => (int64[?] y) <int64[2] p = {0, 1}, int64 v = {9007199254740993}>
    { y = Pad (x, p, v) }"""
    assert cases(save(tmp_path, graph))[0].value == 2**53 + 1


def test_pads_inside_a_branch_and_from_a_shape(tmp_path):
    graph = """(float[N, 2, 3] w, float[5] x, bool c) => (float[?] y) {
      p = Shape <start = 1> (w)
      y = If (c) <then_branch = t () => (float[?] a) { a = Pad <mode = "edge"> (x, p) },
                  else_branch = e () => (float[?] b) { b = Identity (x) }> }"""
    assert cases(save(tmp_path, graph)) == [Case([5], [(2, 3)], "edge")]


def test_open_sizes_get_a_stand_in_and_a_note(tmp_path):
    graph = """(float[N, W] x) => (float[?, ?] y) <int64[4] p = {0, 3, 0, 3}>
    { y = Pad <mode = "reflect"> (x, p) }"""
    done = command(tmp_path, "check", save(tmp_path, graph), "-b", "numpy")
    assert done.status == 0 and "the shape [2, 8] stands in" in done.out


def test_a_node_that_cannot_be_read_is_named_and_the_others_run(tmp_path):
    graph = """(float[2] x, int64[2] q) => (float[?] z) <int64[2] p = {1, 1}>
    { y = Pad (x, p)   z = Pad (y, q) }"""
    done = command(tmp_path, "check", save(tmp_path, graph), "-b", "numpy")
    assert done.status == 2 and "passing" in done.out
    assert done.err == "padfuzz: model.onnx, Pad 2: pads: not known until the model runs\n"


def test_minimise_shrinks_the_node_that_fails(tmp_path):
    kernel = write_kernel(tmp_path, "if mode == 'reflect': y = pad(x, pads, 'symmetric', 0)")
    done = command(tmp_path, "minimise", save(tmp_path, TWO_PADS), "-b", kernel, "--out", "run")
    (finding,) = padfuzz.load_run(tmp_path / "run").findings
    assert (done.status, finding.case.shape, finding.diagnosis) == (1, (2,), "wrong-mode")


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[2] x) => (float[2] y) { y = Relu (x) }", "no Pad node"),
        ("(float[2] x) => (float[?] y) <int64[3] p = {1, 1, 1}> { y = Pad (x, p) }", "pads"),
        ("(float[2] x) => (float[?] y) <float[2] p = {1.5, 1}> { y = Pad (x, p) }", "Pad 1"),
        ("(string[2] x) => (string[?] y) <int64[2] p = {1, 1}> { y = Pad (x, p) }", "dtype"),
        (
            "(float[99999999999] x) => (float[?] y) <int64[2] p = {1, 1}> { y = Pad (x, p) }",
            "limit",
        ),
    ],
    ids=range(5),
)
def test_a_bad_model_gets_one_line(tmp_path, graph, cause):
    done = command(tmp_path, "check", save(tmp_path, graph), "-b", "numpy")
    assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert "model.onnx" in done.err and cause in done.err


def test_a_damaged_model_is_read_or_refused(tmp_path):
    path = save(tmp_path, TWO_PADS)
    whole, chance = np.fromfile(path, np.uint8), random.Random(0)
    for turn in range(400):
        damaged = whole.copy()
        damaged[chance.randrange(whole.size)] = chance.randrange(256)
        (whole[:turn] if turn < whole.size and turn % 4 == 0 else damaged).tofile(path)
        try:
            onnxfile.read(path, 2**24)
        except BadInput as error:
            assert "model.onnx" in str(error)


def test_models_exported_by_torch(tmp_path):
    needs("torch-cpu")
    subprocess.run([sys.executable, "-c", EXPORT], cwd=tmp_path, check=True, capture_output=True)
    for opset in (10, 17):
        assert cases(tmp_path / f"{opset}.onnx") == [
            Case([1, 3, 4, 4], [(0, 0), (0, 0), (0, 1), (1, 2)], "reflect"),
            Case([1, 3, 5, 7], [(0, 0), (0, 0), (0, 0), (0, -1)], value=1.5),
        ]
