"""The padding sites of models become the cases that they stand for."""

import random
import subprocess
import sys

import numpy as np
import pytest

import padfuzz
from padfuzz import BadInput, Case
from padfuzz.store import onnxfile, onnxsites
from tests.needs import needs
from tests.user import command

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
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "my" : 1]> model '
    onnx.save(onnx.parser.parse_model(header + graph), folder / "model.onnx")
    return folder / "model.onnx"


def planned(path, **inputs):
    return onnxsites.plan(onnxfile.Model(path, inputs), 2**24)


def cases(path, **inputs):
    """Each site alone, without its spelling."""
    return [one.cases[0]._but(options=()) for one in planned(path, **inputs)]


def check(folder, path, *flags):
    done = command(folder, "check", path, "--out", "run", *flags)
    return done, padfuzz.load_run(folder / "run")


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


def test_a_damaged_model_is_read_or_refused(tmp_path):
    path = save(tmp_path, TWO_PADS)
    whole, chance = np.fromfile(path, np.uint8), random.Random(0)
    for turn in range(400):
        damaged = whole.copy()
        damaged[chance.randrange(whole.size)] = chance.randrange(256)
        (whole[:turn] if turn < whole.size and turn % 4 == 0 else damaged).tofile(path)
        try:
            planned(path)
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


def test_a_pad_is_tested_alone_and_with_its_neighbours_in_its_own_spelling(tmp_path):
    path = save(tmp_path, TWO_PADS, 20)
    assert cases(path) == [
        Case([1, 3, 4, 4], [(0, 0), (0, 0), (1, 3), (2, 0)], "reflect"),
        Case([1, 3, 8, 6], [(0, 0), (0, 0), (0, 0), (1, -1)], value=2.5),
    ]
    alone, chain = planned(path)[1].cases
    assert chain.names == ("pad", "pad")
    assert dict(alone.options).items() >= {"opset": "20", "axes": "negative"}.items()


COMPUTED = """(float[N, W] x) => (float[?, ?] y)
<int64[1] one = {1}, float two = {2}, float low = {0}, float top = {40}, int64[3] z = {0, 0, 0}> {
  s = Shape (x)   w = Gather (s, one)   f = Cast <to = 1> (w)   h = Div (f, two)   c = Ceil (h)
  k = Clip (c, low, top)   m = Max (k, low)   n = Cast <to = 7> (m)
  p = Concat <axis = 0> (z, n)   y = Pad (x, p) }"""


def test_computed_pads_are_resolved_or_the_flag_that_would_do_it_is_shown(tmp_path):
    right = [Case([1, 7], [(0, 0), (0, 4)])]
    assert cases(save(tmp_path, COMPUTED.replace("W", "7", 1))) == right
    path = save(tmp_path, COMPUTED)
    assert cases(path, x=[1, 7]) == right
    done = command(tmp_path, "check", path, "-b", "numpy")
    assert done.status == 2 and "--input x=1,64" in done.err
    assert check(tmp_path, path, "-b", "numpy", "--input", "x=1x7")[0].status == 0
    for flag, words in (("z=1,7", "only x"), ("x=7", "[?, ?]"), ("1,7", "NAME=")):
        done = command(tmp_path, "check", path, "-b", "numpy", "--input", flag)
        assert done.status == 2 and words in done.err


def test_open_sizes_that_no_pad_depends_on_get_a_stand_in_and_a_note(tmp_path):
    graph = """(float[N, W] x) => (float[?, ?] y) <int64[4] p = {0, 3, 0, 3}>
    { y = Pad <mode = "reflect"> (x, p) }"""
    done = command(tmp_path, "check", save(tmp_path, graph), "-b", "numpy")
    assert done.status == 0 and "--input x=1,64 stands in" in done.out


def test_a_function_keeps_its_own_opset_and_takes_its_callers_attributes(tmp_path):
    graph = """(float[2] x) => (float[?] z)
    { y = my.grow <by = [1, 2]> (x)   z = my.grow <by = [0, 1]> (y) }
    <domain: "my", opset_import: ["" : 10]>
    grow <by> (a) => (b) { b = Pad <pads: ints = @by> (a) }"""
    path = save(tmp_path, graph)
    assert cases(path) == [Case([2], [(1, 2)]), Case([5], [(0, 1)])]
    found = [(one.site.node, dict(one.cases[0].options)["opset"]) for one in planned(path)]
    assert found == [("y/b", "10"), ("z/b", "10")]


def test_functions_that_double_each_other_are_refused_by_a_limit(tmp_path):
    head = '<domain: "my", opset_import: ["" : 19, "my" : 1]>'
    bodies = ["b = Relu (a)", *(f"m = my.f{n} (a)   b = my.f{n} (m)" for n in range(30))]
    functions = "\n".join(f"{head} f{n} (a) => (b) {{ {body} }}" for n, body in enumerate(bodies))
    path = save(tmp_path, "(float[2] x) => (float[2] y) { y = my.f30 (x) }" + functions)
    done = command(tmp_path, "check", path)
    assert done.status == 2 and "limit of 100,000 nodes" in done.err


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    model, helper = onnx.load(save(tmp_path, TWO_PADS)), onnx.numpy_helper
    for tensor in model.graph.initializer:
        tensor.CopyFrom(helper.from_array(helper.to_array(tensor), tensor.name))
    inner = tmp_path / "in/model.onnx"
    inner.parent.mkdir()
    onnx.save(model, inner, save_as_external_data=True, size_threshold=0, location="data")
    assert cases(inner) == cases(tmp_path / "model.onnx")
    model.graph.initializer[0].external_data[0].value = "../data"
    inner.write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match="outside the model's folder"):
        cases(inner)


def test_a_large_site_is_scaled_down_with_its_remainders(tmp_path):
    graph = """(float[1, 200, 1081, 1922] x, float[200, 1, 3, 3] w) => (float[?, ?, ?, ?] y)
    { y = Conv <group = 200, strides = [3, 3], auto_pad = "SAME_UPPER"> (x, w) }"""
    ((site, (case,)),) = (vars(one).values() for one in planned(save(tmp_path, graph)))
    assert case.extent <= 2**21 and case.ops[0]["groups"] == case.shape[1]
    assert (case.shape[1] % 16, case.shape[2] % 48, case.shape[3] % 48) == (8, 25, 2)
    assert "scaled down from [1, 200, 1081, 1922]" in site.why


def test_a_site_that_no_backend_ran_is_named_and_is_not_green(tmp_path):
    graph = """(float[1, 1, 4] x, int64[6] q) => (float[?, ?, ?] z)
    <int64[6] p = {0, 0, 1, 0, 0, 1}>
    { y = Pad (x, p)   m = MaxPool <kernel_shape = [2], pads = [1, 0]> (y)   z = Pad (m, q) }"""
    done, run = check(tmp_path, save(tmp_path, graph), "-b", "numpy")
    sites = [(site.node, site.op, site.tested) for site in run.sites]
    assert sites == [("y", "Pad", True), ("m", "MaxPool", False), ("z", "Pad", False)]
    assert done.status == 2 and "z: pads: it depends on the input 'q'" in done.err
    assert "1 of 3 sites tested" in done.out
    assert "Padding sites" in (tmp_path / "run/report.html").read_text()


PADDED = "(float[1, 3, 6, 6] x) => (float[?, ?, ?, ?] pool) <int64[8] p = {0, 0, 1, 1, 0, 0, 1, 1}>"


def test_a_wrong_pool_after_a_pad_is_found_at_its_node(tmp_path):
    needs("onnxruntime")
    pool = 'MaxPool <kernel_shape = [3, 3], dilations = [2, 2], auto_pad = "SAME_UPPER"> (y)'
    path = save(tmp_path, f"{PADDED} {{ y = Pad (x, p)   pool = {pool} }}")
    done, run = check(tmp_path, path, "-b", "onnxruntime")
    assert done.status == 1 and all(site.tested for site in run.sites)
    assert run.findings[0].diagnosis == "same-forgets-dilation"
    assert "'pool'" in run.findings[0].summary


@pytest.mark.slow
def test_an_old_runtime_folds_a_pad_of_zeros_into_a_max_pool(tmp_path):
    pool = "MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (y)"
    path = save(tmp_path, f"{PADDED} {{ y = Pad (x, p)   pool = {pool} }}")
    assert check(tmp_path, path, "-b", "onnxruntime==1.23.2")[0].status == 1


def test_a_convolution_between_quantised_tensors_keeps_that_form(tmp_path):
    needs("onnxruntime")
    graph = """(int8[1, 8, 9, 9] x, int8[4, 8, 3, 3] w) => (int8[?, ?, ?, ?] y)
    <float s = {0.03}, int8 z = {-128}, int8 none = {0}> {
      a = DequantizeLinear (x, s, z)   b = DequantizeLinear (w, s, none)
      c = Conv <pads = [0, 0, 1, 1], strides = [2, 2]> (a, b)   y = QuantizeLinear (c, s, z) }"""
    path = save(tmp_path, graph)
    (case,) = planned(path)[0].cases
    assert (case.names, case.ops[0]["zero_point"]) == (("conv-quantised",), -128)
    assert ("quantised", "qdq") in case.options and len(np.unique(padfuzz.expected(case)[0])) > 10
    assert check(tmp_path, path, "-b", "onnxruntime")[0].status == 0


@pytest.mark.parametrize(
    ("x", "pads", "node", "cause"),
    [
        ("float", "int64[2] p = {1, 1}", "Relu (x)", "no Pad node"),
        ("float", "int64[3] p = {1, 1, 1}", "Pad (x, p)", "pads"),
        ("float", "float[2] p = {1.5, 1}", "Pad (x, p)", "pads"),
        ("string", "int64[2] p = {1, 1}", "Pad (x, p)", "dtype"),
        ("float", "int64[2] p = {1, 99999999999}", "Pad (x, p)", "limit"),
        ("float", "int64[2] p = {1, 1}", 'Pad <mode = "symmetric"> (x, p)', "no 'symmetric'"),
    ],
    ids=range(6),
)
def test_a_bad_model_gets_one_line(tmp_path, x, pads, node, cause):
    graph = f"({x}[2] x) => ({x}[?] y) <{pads}> {{ y = {node} }}"
    done = command(tmp_path, "check", save(tmp_path, graph), "-b", "numpy")
    assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert "model.onnx" in done.err and cause in done.err
