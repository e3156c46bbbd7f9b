"""`check --fix`: the rewritten model is right at every size, and the rest of it is as it was."""

import contextlib
import itertools
from unittest import mock

import numpy as np
import pytest

import padfuzz
from padfuzz import Case
from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import unoptimised_onnxruntime
from padfuzz.fix import surgery
from padfuzz.fix.replacements import replacements
from padfuzz.fix.targets import Targets
from padfuzz.model import rewrites
from padfuzz.model.errors import BadInput
from padfuzz.report.spellings import advice
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from padfuzz.store.casefile import MAX_CELLS
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.contract import Contract
from tests.needs import needs
from tests.onnx_models import BORDER, CEIL, SAME, Y, onnx, save
from tests.test_gate import check, onnxruntime, runtime  # noqa: F401
from tests.user import command

ort = pytest.importorskip("onnxruntime", reason="backend unavailable: onnxruntime")

OPEN = "(float[1, 2, h, w] x)"
STRIDED = "kernel_shape = [3, 3], strides = [2, 3]"
# ONNX Runtime leaves the dilation out of SAME's pads.
DILATED = f'{STRIDED}, dilations = [2, 2], auto_pad = "SAME_UPPER"'
DILATED_POOL = {"op": "max-pool", "kernel": [3, 3], "strides": [2, 3], "dilations": [2, 2]}
RANGE = ("--input", "x=1,2,8..20,8..20")


def outputs(model, x):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options).run(None, {"x": x})


def assert_is_the_dilated_pool(path):
    for h, w in itertools.product((3, 8, 9, 41), (4, 9, 10, 50)):  # in the range and outside it
        x = np.random.default_rng(0).integers(-99, 0, (1, 2, h, w)).astype("float32")
        ops = [{**DILATED_POOL, "auto_pad": "SAME_UPPER"}]
        (right,) = padfuzz.expected(Case(x.shape, data=x.ravel().tolist(), ops=ops))
        np.testing.assert_array_equal(outputs(path, x)[0], right)


def test_a_real_bug_is_mended_at_every_size_and_the_rest_of_the_model_stays(tmp_path):
    weights = "float[2, 2, 1, 1] k = {1, 0, 0, 1}"
    body = f"c = Conv (x, k)   y = MaxPool <{DILATED}> (c)"
    path = save(tmp_path, f"{OPEN} => {Y} <{weights}> {{ {body} }}")
    model = onnx.load(path)
    model.graph.node[1].name, model.graph.node[1].doc_string = "pool", "the stem's"
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), "k"))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    before = path.read_bytes(), (tmp_path / "weights").read_bytes()
    (tmp_path / "ship").mkdir()

    done, run = check(tmp_path, path, "-b", "onnxruntime", *RANGE, "--fix", "ship/fixed.onnx")

    assert done.status == 0 and run.models == ["ship/fixed.onnx"]
    assert "Rewrote 'pool' for onnxruntime: MaxPool(" in done.out
    assert "is now Pad(pads computed from the input's shape, value=-inf) -> MaxPool(" in done.out
    assert before == (path.read_bytes(), (tmp_path / "weights").read_bytes())
    old = onnx.load(path)
    (tmp_path / "weights").unlink()
    new = onnx.load(tmp_path / "ship/fixed.onnx")
    onnx.checker.check_model(new, full_check=True)
    assert_is_the_dilated_pool(tmp_path / "ship/fixed.onnx")
    assert new.graph.node[0] == old.graph.node[0]
    assert (new.graph.node[-1].name, new.graph.node[-1].doc_string) == ("pool", "the stem's")
    for one in (old, new):
        one.graph.ClearField("node")
    assert new == old


NESTED = {
    "function": f"""{OPEN} => {Y} {{ y = my.pool (x)   unused = my.pool (y) }}
        <domain: "my", opset_import: ["" : 19]>
        pool (a) => (b) {{ b = MaxPool <{DILATED}> (a) }}""",
    "branch": f"""{OPEN} => {Y} <bool yes = {{1}}> {{ y = If (yes) <
        then_branch = one () => (float[?, ?, ?, ?] a) {{ a = MaxPool <{DILATED}> (x) }},
        else_branch = other () => (float[?, ?, ?, ?] b) {{ b = Identity (x) }}> }}""",
}


@pytest.mark.slow
@pytest.mark.parametrize("place", NESTED)
def test_a_site_is_mended_where_it_stands(tmp_path, place):
    fixed = tmp_path / "fixed.onnx"
    path = save(tmp_path, NESTED[place])
    sizes = {"x": "1,2,16..24,16..24"}
    run = padfuzz.check(path, ["onnxruntime"], inputs=sizes, fix=fixed, out=tmp_path / "run")
    assert run.exit_status == 0
    assert onnx.load(fixed).graph.node[0].op_type == onnx.load(path).graph.node[0].op_type
    assert_is_the_dilated_pool(fixed)


def test_a_pad_is_folded_and_a_site_with_no_fix_is_named(tmp_path):
    body = 'a = Pad (x, p)   b = Conv (a, k)   y = Pad <mode = "edge"> (b, q)'
    constants = f"<{BORDER}, {BORDER.replace(' p ', ' q ')}, float[2, 2, 3, 3] k = ?>"
    path = save(tmp_path, f"(float[1, 2, 6, 6] x) => {Y} {constants} {{ {body} }}")
    backend = runtime(tmp_path, "if 'Pad' in ops and sizes == [1, 2, 6, 6]: y = y + 100")
    done, run = check(tmp_path, path, "-b", backend, "--fix", "fixed.onnx")
    assert done.status == 1
    assert any(note.startswith("Rewrote 'a' and 'b' for") for note in run.notes)
    assert [note.partition(",")[0] for note in run.notes if "No fix" in note] == ["No fix for 'y'"]
    fixed = onnx.load(tmp_path / "fixed.onnx").graph
    assert [node.op_type for node in fixed.node] == ["Conv", "Pad"]
    assert [tensor.name for tensor in fixed.initializer] == ["q", "k"]


def test_a_size_that_was_inferred_wrongly_is_not_trusted_or_kept(tmp_path):
    """onnx infers 14 rows after the first pool, where there are 13."""
    valid = 'kernel_shape = [2, 2], strides = [2, 2], auto_pad = "VALID", ceil_mode = 1'
    body = f"a = MaxPool <{valid}> (x)   y = MaxPool <{DILATED}> (a)"
    path = save(tmp_path, f"(float[1, 2, 27, 27] x) => {Y} <float[1, 2, 14, 14] a> {{ {body} }}")
    fixed = tmp_path / "fixed.onnx"
    assert padfuzz.check(path, ["onnxruntime"], fix=fixed, out=tmp_path / "run").exit_status == 0
    onnx.checker.check_model(onnx.load(fixed), full_check=True)
    first = {"op": "max-pool", "kernel": [2, 2], "strides": [2, 2]}
    x = np.random.default_rng(0).integers(-99, 0, (1, 2, 27, 27)).astype("float32")
    ops = [first, {**DILATED_POOL, "auto_pad": "SAME_UPPER"}]
    (right,) = padfuzz.expected(Case(x.shape, data=x.ravel().tolist(), ops=ops))
    np.testing.assert_array_equal(outputs(fixed, x)[0], right)


def one_site(node, constants="float none = {0}", gives=Y, opset=19, x=OPEN):
    return f"{x} => {gives} <{constants}> {{ {node} }}", opset


KERNEL = "float[2, 2, 3, 3] k = ?"
LOWER = f'{STRIDED}, auto_pad = "SAME_LOWER"'
# ONNX Runtime is right on each of these, and so can say whether every other form of it is.
SITES = {
    "same": one_site(f"y = Conv <{LOWER}> (x, k)", KERNEL),
    "ceil": one_site(f"y = MaxPool <{CEIL}> (x)"),
    "divisor": one_site(f"y = AveragePool <{CEIL}, count_include_pad = 1> (x)"),
    "same divisor": one_site(f"y = AveragePool <{LOWER}> (x)"),
    "transposed": one_site(f"y = ConvTranspose <{LOWER}> (x, k)", KERNEL),
    "crop": one_site("y = Pad (x, p, v)", "int64[8] p = {0, 0, -1, 2, 0, 1, 3, -2}, float v = {7}"),
    "attributes": one_site("y = Pad <pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 7.0> (x)", opset=9),
    "columns": one_site(
        f"y, at = MaxPool <{STRIDED}, storage_order = 1> (x)",
        gives="(float[?, ?, ?, ?] y, int64[?, ?, ?, ?] at)",
    ),
    "same indices": one_site(
        f"y, at = MaxPool <{LOWER}> (x)", gives="(float[?, ?, ?, ?] y, int64[?, ?, ?, ?] at)"
    ),
    "zero point": one_site(
        f"q, s, z = DynamicQuantizeLinear (x)   y = ConvInteger <{LOWER}> (q, k, z)",
        "uint8[2, 2, 3, 3] k = ?",
        "(int32[?, ?, ?, ?] y)",
    ),
}


def every_form(path):
    """Yield the model with each of the first few replacements of its site."""
    with contextlib.closing(unoptimised_onnxruntime(Budget())) as reference:
        source = OnnxSource(path, reference, MAX_CELLS)
        targets = Targets(SitePlan(source, {"x": [(1, 1), (2, 2), (8, 9), (8, 9)]}), source)
    target = targets.read(targets.sites)
    for replacement in itertools.islice(replacements(target), 6):
        model = onnx.load(path)
        with contextlib.suppress(Unsupported):
            surgery.replace(model, [model.graph.node[-1]], target, replacement)
            yield model


@pytest.mark.parametrize("name", SITES)
def test_every_form_is_valid_and_gives_what_the_node_gives(tmp_path, name):
    path = save(tmp_path, *SITES[name])
    forms = list(every_form(path))
    assert len(forms) > 1
    for h, w in ((4, 5), (7, 6), (30, 31)):
        x = np.random.default_rng(0).standard_normal((1, 2, h, w), np.float32) - 1
        right = outputs(path, x)
        for model in forms:
            onnx.checker.check_model(model)
            for y, wanted in zip(outputs(model.SerializeToString(), x), right, strict=True):
                np.testing.assert_allclose(y, wanted, atol=1e-5, strict=True)


def test_pads_that_follow_the_input_are_not_taken_for_constants(tmp_path):
    node = "s = Shape (x)   r = Mod (s, two)   p = Concat <axis = 0> (r, r)   y = Pad (x, p)"
    with pytest.raises(BadInput, match="computed from the model's inputs"):
        next(every_form(save(tmp_path, *one_site(node, "int64 two = {2}"))))


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("model.onnx -b onnxruntime --fix model.onnx", "part of the input"),
        ("model.onnx -b onnxruntime --fix link.onnx", "part of the input"),
        ("model.onnx -b onnxruntime --fix fixed.txt", "name the new model"),
        ("model.onnx -b onnxruntime --fix none/fixed.onnx", "cannot write to the folder none"),
        ("model.onnx link.onnx -b onnxruntime --fix fixed.onnx", "one .onnx model"),
        ("model.onnx --fix fixed.onnx", "needs the runtimes"),
        ("model.onnx -b numpy --fix fixed.onnx", "numpy takes no ONNX model"),
        ("--shape 3 --mode edge --pads 1:1 --fix fixed.onnx", "--fix is for a model"),
    ],
)
def test_a_bad_request_writes_nothing(tmp_path, args, words):
    path = save(tmp_path, f"{OPEN} => {Y} {{ y = MaxPool <{SAME}> (x) }}")
    (tmp_path / "link.onnx").hardlink_to(path)
    before = path.read_bytes()
    done = command(tmp_path, "check", *args.split())
    assert done.status == 2 and words in done.err
    assert path.read_bytes() == before and not list(tmp_path.glob("fixed*"))


def test_a_workaround_comes_from_the_same_rules():
    pad = {"op": "pad", "pads": [[0, 0], [0, 0], [1, 1]]}
    up = {"op": "conv-transpose", "kernel": [3], "strides": [2], "pads": [[1, 1]]}
    case = Case([1, 1, 4], ops=[pad, up])
    ways = {way.value: way for way in rewrites.equivalents(case, Contract("", ops=case.names))}
    assert ways["sliced"].case.names == ("pad", "conv-transpose", "slice")
    assert advice(ways["sliced"], case).startswith("Crop with a Slice")


def test_a_huge_case_is_not_worked_out_for_a_workaround():
    with mock.patch.object(rewrites, "flat_input", side_effect=MemoryError):
        huge = Case([2, 3], [(1, 1), (0, 1)]).but(shape=(2**16, 2**16), observe="sample")
        assert not list(rewrites.equivalents(huge, Contract("")))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["openvino", "tract"])
def test_computed_amounts_run_on_other_runtimes(tmp_path, backend):
    needs(backend)
    body = f"y = MaxPool <{DILATED}> (x)   z = AveragePool <{DILATED}> (x)"
    path = save(tmp_path, f"{OPEN} => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {{ {body} }}")
    done, _ = check(tmp_path, path, "-b", f"onnxruntime,{backend}", *RANGE, "--fix", "fixed.onnx")
    assert done.status == 0
    assert_is_the_dilated_pool(tmp_path / "fixed.onnx")
