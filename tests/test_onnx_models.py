"""The padding sites of ONNX models: which they are, at which sizes, and what tests each."""

import contextlib
import random

import numpy as np
import pytest

from padfuzz import BadInput, Case
from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import unoptimised_onnxruntime
from padfuzz.gate import judging
from padfuzz.sites import sizes
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from tests.onnx_models import BORDER, CEIL, RIGHT, RIGHT_ON_ONNXRUNTIME, SAME, Y, onnx, save
from tests.user import command

TWO_PADS = """(float[1, 3, 4, 4] x) => (float[?, ?, ?, ?] z)
<int64[8] p = {0, 0, 1, 2, 0, 0, 3, 0}, int64[2] q = {1, -1}, int64[1] a = {-1}, float v = {2.5}>
{ y = Pad <mode = "reflect"> (x, p)   z = Pad (y, q, v, a) }"""


@pytest.fixture(scope="module")
def reference():
    with contextlib.closing(unoptimised_onnxruntime(Budget())) as runtime:
        yield runtime


@pytest.fixture
def planned(reference):
    def plan(path, **inputs):
        given = {name: sizes.bounds(name, text) for name, text in inputs.items()}
        return SitePlan(OnnxSource(path, reference, 2**24), given).planned

    return plan


@pytest.fixture
def cases(planned):
    """Each site alone, without its spelling."""
    return lambda path, **inputs: [
        one.tests[0].test.cases()[0].but(options=()) for one in planned(path, **inputs)
    ]


def probes(one):
    return [probe for sized in one.tests for probe in sized.test.probes]


def shapes(one):
    return [probe.inputs[0].data.shape for probe in probes(one)]


def test_old_opsets_keep_pads_in_attributes(tmp_path, cases):
    graph = "(float[2] x) => (float[?] y) { y = Pad <pads = [1, 2], value = 3.0> (x) }"
    assert cases(save(tmp_path, graph, 10)) == [Case([2], [(1, 2)], value=3)]


def test_an_int64_fill_is_exact(tmp_path, cases):
    graph = """(int64[2] x) => (int64[?] y) <int64[2] p = {0, 1}, int64 v = {9007199254740993}>
    { y = Pad (x, p, v) }"""
    assert cases(save(tmp_path, graph))[0].value == 2**53 + 1


def test_pads_inside_a_branch_and_from_a_shape(tmp_path, cases):
    graph = """(float[N, 2, 3] w, float[5] x, bool c) => (float[?] y) {
      p = Shape <start = 1> (w)
      y = If (c) <then_branch = t () => (float[?] a) { a = Pad <mode = "edge"> (x, p) },
                  else_branch = e () => (float[?] b) { b = Identity (x) }> }"""
    assert cases(save(tmp_path, graph)) == [Case([5], [(2, 3)], "edge")]


def test_a_damaged_model_is_read_or_refused(tmp_path, planned):
    path = save(tmp_path, TWO_PADS)
    whole, chance = np.fromfile(path, np.uint8), random.Random(0)
    refused = 0
    for turn in range(200):
        damaged = whole.copy()
        damaged[chance.randrange(whole.size)] = chance.randrange(256)
        (whole[:turn] if turn < whole.size and turn % 4 == 0 else damaged).tofile(path)
        try:
            planned(path)
        except BadInput:
            refused += 1
    assert 0 < refused < 200


def test_a_pad_is_tested_alone_and_with_its_neighbours_in_its_own_spelling(
    tmp_path, planned, cases
):
    path = save(tmp_path, TWO_PADS, 20)
    assert cases(path) == [
        Case([1, 3, 4, 4], [(0, 0), (0, 0), (1, 3), (2, 0)], "reflect"),
        Case([1, 3, 8, 6], [(0, 0), (0, 0), (0, 0), (1, -1)], value=2.5),
    ]
    alone, chain = planned(path)[1].tests[0].test.cases()
    assert chain.names == ("pad", "pad")
    assert dict(alone.options).items() >= {"opset": "20", "axes": "negative"}.items()


COMPUTED = """(float[N, W] x) => (float[?, ?] y)
<int64[1] one = {1}, float two = {2}, float low = {0}, float top = {40}, int64[3] z = {0, 0, 0}> {
  s = Shape (x)   w = Gather (s, one)   f = Cast <to = 1> (w)   h = Div (f, two)   c = Ceil (h)
  k = Clip (c, low, top)   m = Max (k, low)   n = Cast <to = 7> (m)
  p = Concat <axis = 0> (z, n)   y = Pad (x, p) }"""


def test_computed_pads_are_worked_out_at_each_size_by_the_models_own_nodes(
    tmp_path, planned, cases
):
    right = [Case([1, 7], [(0, 0), (0, 4)])]
    assert cases(save(tmp_path, COMPUTED.replace("W", "7", 1))) == right
    path = save(tmp_path, COMPUTED)
    assert cases(path, x="1x7") == right
    (site,) = planned(path)
    assert [sized.test.cases()[0].pads[1][1] for sized in site.tests] == [32, 33, 40]
    assert {"Shape", "Ceil", "Concat"} < {node.op for node in probes(site)[0].nodes}


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("z=1,7", "only x"),
        ("x=7", "[?, ?]"),
        ("1,7", "NAME="),
        ("x=1,9..7", "backwards"),
        ("x=1,7:8:9", "64..160"),
        ("x=1,7..", "64..160"),
    ],
)
def test_a_bad_input_flag_gets_one_line(tmp_path, flag, words):
    done = command(tmp_path, "check", save(tmp_path, COMPUTED), "--input", flag)
    assert (done.status, len(done.err.splitlines())) == (2, 1) and words in done.err


def test_a_range_is_one_axis_however_it_is_written():
    for text in ("1,3,32..256", "1x3x32:256", "(1, 3, 32 .. 256)", [1, 3, (32, 256)]):
        assert sizes.bounds("x", text) == [(1, 1), (3, 3), (32, 256)]


DEEP = f"""(float[1, 1, h, w] x) => {Y} {{ a = AveragePool <{SAME}, strides = [2, 2]> (x)
  b = AveragePool <{SAME}, strides = [4, 4]> (a)
  y = AveragePool <{SAME}, strides = [3, 3]> (b) }}"""


@pytest.mark.parametrize("inputs", [{}, {"x": "1,1,70..150,90..130"}])
def test_a_deep_site_is_tested_at_each_remainder_of_its_strides(tmp_path, planned, inputs):
    found = planned(save(tmp_path, DEEP), **inputs)
    for site, stride in zip(found, (2, 4, 3)):
        for axis in (2, 3):
            assert {shape[axis] % stride for shape in shapes(site)} == set(range(stride))
    assert not inputs or {(1, 1, 70, 90), (1, 1, 150, 130)} < set(shapes(found[0]))
    assert not inputs or all(90 <= shape[3] <= 130 for shape in shapes(found[0]))


def test_a_site_gets_no_size_that_the_model_cannot_lead_to(tmp_path, planned):
    graph = f"""(float[1, 1, h, w] x) => {Y} <float[4] twice = {{1, 1, 2, 2}}> {{
      a = MaxPool <{CEIL.replace("1, 1, 1, 1", "0, 0, 0, 0")}> (x)   u = Resize (a, "", twice)
      s = Add (x, u)   y = MaxPool <{CEIL}> (s) }}"""
    path = save(tmp_path, graph)
    assert all(n % 2 == 0 for site in planned(path) for shape in shapes(site) for n in shape[2:])
    with pytest.raises(BadInput, match="does not take --input x=1,1,65,65"):
        planned(path, x="1,1,65,65")


def test_a_size_that_the_data_decides_is_tested_at_each_remainder(tmp_path, planned):
    (site,) = planned(save(tmp_path, *RIGHT_ON_ONNXRUNTIME["sized_by_data"][:2]))
    assert {shape[2] % 3 for shape in shapes(site)} == {0, 1, 2}


def test_a_probe_keeps_all_that_a_runtime_could_go_by(tmp_path, planned):
    (site,) = planned(save(tmp_path, *RIGHT["generator"][:2]))
    assert shapes(site) == [(1, 4, 9, 9), (2, 4, 9, 9)] and not site.site.why
    for probe in probes(site):
        pair = ("QuantizeLinear", "DequantizeLinear")
        assert probe.ops == (*pair, "Pad", *pair, "Conv", *pair)
        assert probe.inputs[0].sizes == ("x_0", 4, 9, 9)
        assert next(node for node in probe.nodes if node.op == "Conv").attributes == ()
        held = {(data.dtype.name, data.shape) for _, data in probe.constants}
        assert {("int8", (3, 4, 3, 3)), ("float32", (3,)), ("int32", (3,))} < held
        assert len(np.unique(next(probe.readings())[0].cells)) > 40
        onnx.checker.check_model(probe.model(), full_check=True)


@pytest.mark.parametrize(
    ("node", "least", "most"),
    [("Clip (x, low, high)", 0.5, 2), ("Relu (x)", 0, np.inf), ("Sigmoid (x)", 0, 1)],
)
def test_data_stays_within_what_the_neighbour_can_give(tmp_path, planned, node, least, most):
    graph = f"""(float[1, 2, 6, 6] x) => {Y} <float low = {{0.5}}, float high = {{2}}>
    {{ a = {node}   y = MaxPool <{SAME}> (a) }}"""
    (site,) = planned(save(tmp_path, graph))
    for x in (probe.feeds()["x"] for probe in probes(site)):
        assert least <= x.min() and x.max() <= most and len(np.unique(x)) > 10
    assert all(case.input().min() >= 0 for case in site.tests[0].test.cases())


def misread(model):
    """As a runtime would that pads one side too much, or in another mode."""
    model = onnx.load_from_string(model)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "pads":
            attribute.ints[0] += 1
            attribute.ints[len(attribute.ints) // 2] -= 1
        elif attribute.s == b"reflect":
            attribute.s = b"edge"
    return model.SerializeToString()


@pytest.mark.parametrize("name", sorted({*RIGHT, "channels_last", "after_stft"} - {"sampled"}))
def test_the_slack_for_rounding_hides_no_wrong_padding(tmp_path, planned, reference, name):
    graph, opset, _ = {**RIGHT, **RIGHT_ON_ONNXRUNTIME}[name]
    for probe in (one for site in planned(save(tmp_path, graph, opset)) for one in probes(site)):
        outputs = reference.run(misread(probe.model()), probe.feeds()).arrays()
        assert outputs and all(judging.difference(outputs, one).kind for one in probe.readings())


def test_a_function_keeps_its_own_opset_and_takes_its_callers_attributes(tmp_path, planned, cases):
    graph = """(float[2] x) => (float[?] z)
    { y = my.grow <by = [1, 2]> (x)   z = my.grow <by = [0, 1]> (y) }
    <domain: "my", opset_import: ["" : 10]>
    grow <by> (a) => (b) { b = Pad <pads: ints = @by> (a) }"""
    path = save(tmp_path, graph)
    assert cases(path) == [Case([2], [(1, 2)]), Case([5], [(0, 1)])]
    found = [(one.site.node, dict(probes(one)[0].opsets)[""]) for one in planned(path)]
    assert found == [("y/b", 10), ("z/b", 10)]


def test_functions_that_double_each_other_are_refused_by_a_limit(tmp_path):
    head = '<domain: "my", opset_import: ["" : 19, "my" : 1]>'
    bodies = ["b = Relu (a)", *(f"m = my.f{n} (a)   b = my.f{n} (m)" for n in range(30))]
    functions = "\n".join(f"{head} f{n} (a) => (b) {{ {body} }}" for n, body in enumerate(bodies))
    path = save(tmp_path, "(float[2] x) => (float[2] y) { y = my.f30 (x) }" + functions)
    done = command(tmp_path, "check", path)
    assert done.status == 2 and "limit of 100,000 nodes" in done.err


def test_external_data_is_read_only_from_the_models_folder(tmp_path, cases):
    model, helper = onnx.load(save(tmp_path, TWO_PADS)), onnx.numpy_helper
    for tensor in model.graph.initializer:
        tensor.CopyFrom(helper.from_array(helper.to_array(tensor), tensor.name))
    inner = tmp_path / "in/model.onnx"
    inner.parent.mkdir()
    onnx.save(model, inner, save_as_external_data=True, size_threshold=0, location="data")
    assert cases(inner) == cases(tmp_path / "model.onnx")
    data = tmp_path / "in/data"
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(BadInput, match="'data' is cut short"):
        cases(inner)
    model.graph.initializer[0].external_data[0].value = "../data"
    inner.write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match="outside the model's folder"):
        cases(inner)


def test_a_large_site_is_scaled_down_with_its_remainders(tmp_path, planned):
    graph = f"""(float[1, 200, 1081, 1922] x, float[200, 1, 3, 3] w) => {Y}
    {{ y = Conv <group = 200, strides = [3, 3], auto_pad = "SAME_UPPER"> (x, w) }}"""
    (site,) = planned(save(tmp_path, graph))
    ((_, channels, height, width),) = shapes(site)
    assert (channels, height % 48, width % 48) == (200, 25, 2) and 200 * height * width <= 2**21
    assert "scaled down from [1, 200, 1081, 1922]" in site.site.why


def test_a_convolution_between_quantised_tensors_shrinks_in_that_form(tmp_path, planned):
    graph = """(int8[1, 8, 9, 9] x, int8[4, 8, 3, 3] w) => (int8[?, ?, ?, ?] y)
    <float s = {0.03}, int8 z = {-128}, int8 none = {0}> {
      a = DequantizeLinear (x, s, z)   b = DequantizeLinear (w, s, none)
      c = Conv <pads = [0, 0, 1, 1], strides = [2, 2]> (a, b)   y = QuantizeLinear (c, s, z) }"""
    case = planned(save(tmp_path, graph))[0].tests[0].test.cases()[-1]
    assert (case.names, case.ops[0]["zero_point"]) == (("conv-quantised",), -128)
    assert ("quantised", "qdq") in case.options


def test_a_model_that_is_cut_short_is_refused_wherever_it_ends(tmp_path, planned):
    path = save(tmp_path, f"(float[1, 1, 2, 2] x) => {Y} <{BORDER}> {{ y = Pad (x, p) }}")
    model = onnx.load(path)
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for end in range(len(whole)):
        path.write_bytes(whole[:end])
        with pytest.raises(BadInput, match="cut short"):
            planned(path)


def test_a_file_of_another_kind_is_told_the_kinds_that_work(tmp_path):
    (tmp_path / "net.tflite").write_bytes(b"\x1c\0\0\0TFL3\xff\x80")
    done = command(tmp_path, "check", "net.tflite")
    assert done.status == 2 and all(kind in done.err for kind in (".onnx", ".pt2", ".json"))


@pytest.mark.parametrize(
    ("x", "pads", "node", "cause"),
    [
        ("float", "int64[2] p = {1, 1}", "Relu (x)", "no Pad node"),
        ("float", "int64[3] p = {1, 1, 1}", "Pad (x, p)", "pads"),
        ("float", "float[2] p = {1.5, 1}", "Pad (x, p)", "pads"),
        ("string", "int64[2] p = {1, 1}", "Pad (x, p)", "dtype"),
        ("float", "int64[2] p = {1, 99999999999}", "Pad (x, p)", "limit"),
        ("float", "int64[2] p = {1, 1}", 'Pad <mode = "symmetric"> (x, p)', "no 'symmetric'"),
        ("float", "int32[2] p = {1, 1}", "Pad (x, p)", "checker"),
        ("float", "int64[2] p = {1, 1}", "Pad <padding = 1> (x, p)", "checker"),
    ],
    ids=range(8),
)
def test_a_bad_model_gets_one_line(tmp_path, x, pads, node, cause):
    graph = f"({x}[2] x) => ({x}[?] y) <{pads}> {{ y = {node} }}"
    done = command(tmp_path, "check", save(tmp_path, graph), "-b", "numpy")
    assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert "model.onnx" in done.err and cause in done.err
