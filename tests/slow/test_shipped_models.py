"""`check` and `record` on the models, runtimes and libraries that people ship."""

import pytest

import padfuzz
from tests.needs import needs
from tests.onnx_models import BORDER, RIGHT, SAME, WRONG_ON_OPENVINO, Y, save

pytestmark = pytest.mark.slow
BOTH = ["onnxruntime", "openvino"]


def check(folder, model, backends):
    needs(*backends)
    return padfuzz.check(model, backends, out=folder / "run", corpus=None)


def all_pass(run, sites):
    verdicts = [verdict for site in run.sites for verdict in site.verdicts.values()]
    return verdicts == ["passing"] * sites * len(run.backends)


@pytest.fixture(scope="module")
def shipped():
    return pytest.importorskip("tests.slow.shipped", reason="backend unavailable: the model hub")


@pytest.fixture(scope="module")
def resnets(shipped, tmp_path_factory):
    shipped.resnets(folder := tmp_path_factory.mktemp("resnets"))
    return folder


@pytest.mark.parametrize("name", WRONG_ON_OPENVINO)
def test_a_model_that_goes_wrong_is_red_at_its_site(tmp_path, name):
    run = check(tmp_path, save(tmp_path, *WRONG_ON_OPENVINO[name]), BOTH)
    assert run.exit_status == 1 and {finding.backend for finding in run.findings} == {"openvino"}
    assert [site.node for site in run.sites if site.verdicts["openvino"] == "new"] == ["y"]
    effects = [node.whole for finding in run.findings for node in finding.affects]
    assert any("reaches the outputs" in one or "cannot run it" in one for one in effects)


def test_right_models_are_green_on_openvino(tmp_path):
    paths = [save(tmp_path, graph, opset, name) for name, (graph, opset, _) in RIGHT.items()]
    assert check(tmp_path, paths, BOTH).exit_status == 0


@pytest.mark.parametrize(("node", "status"), [("Clip (x, low, high)", 0), ("Neg (x)", 1)])
def test_a_fold_that_is_wrong_for_negative_data_counts_only_where_data_can_be(
    tmp_path, node, status
):
    graph = f"""(float[1, 3, 8, 8] x) => {Y} <{BORDER}, float low = {{0}}, float high = {{6}}>
    {{ a = {node}   b = Pad (a, p)   y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (b) }}"""
    assert check(tmp_path, save(tmp_path, graph, 17), ["onnxoptimizer"]).exit_status == status


@pytest.mark.parametrize(
    "backend", ["tract", "opencv-dnn", "tvm", "onnx-reference", "onnxsim", "torch-mlir", "iree"]
)
def test_each_runtime_takes_a_model_with_an_open_batch(tmp_path, backend):
    graph = f"""(float[n, 3, 8, 8] x) => {Y} <float[4, 3, 3, 3] w = ?, {BORDER}>
    {{ a = Pad (x, p)   y = Conv <{SAME}> (a, w) }}"""
    run = check(tmp_path, save(tmp_path, graph, 13), [backend])
    assert run.exit_status == 0 and all_pass(run, 2) and "agrees" in run.notes[-1]


@pytest.mark.parametrize("form", ["float", "qdq", "qoperator", "dynamic", "optimised"])
def test_resnet(resnets, tmp_path, form):
    run = check(tmp_path, resnets / f"{form}.onnx", BOTH)
    assert all_pass(run, 18) and sum(" run whole" in note for note in run.notes) == 2
    # OpenVINO lacks one of this form's operators, which does not pad.
    unloadable = ["QLinearGlobalAveragePool" in finding.summary for finding in run.findings]
    assert (run.exit_status, unloadable) == ((1, [True]) if form == "qoperator" else (0, []))


def test_resnet_in_the_layout_of_this_processor(resnets, tmp_path):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "blocked.onnx")
    ort.InferenceSession(resnets / "float.onnx", options, providers=["CPUExecutionProvider"])
    run = check(tmp_path, tmp_path / "blocked.onnx", ["onnxruntime"])
    assert run.exit_status == 0 and all_pass(run, 18)


@pytest.mark.parametrize(("name", "sites"), [("piper", 109), ("kokoro", 84)])
def test_speech(shipped, tmp_path, name, sites):
    run = check(tmp_path, getattr(shipped, name)(), BOTH)
    assert run.exit_status == 0 and all_pass(run, sites)
    assert not any("stands in" in site.why for site in run.sites)


def test_tract_is_given_static_sizes(shipped, tmp_path):
    assert all_pass(check(tmp_path, shipped.piper(), ["tract"]), 109)


SWAPS = """\
import torch.nn.functional as F
def pad(x, pad, mode, value):
    swaps = len(pad) == 4 and mode != "constant"
    return F.pad(x, (*pad[2:], *pad[:2]) if swaps else pad, mode, value)
"""


def test_a_recording_of_canny_names_the_line_that_a_drop_in_gets_wrong(cli, tmp_path):
    pytest.importorskip("kornia", reason="backend unavailable: kornia")
    script = "import kornia, torch\nkornia.filters.canny(torch.rand(1, 3, 24, 32))\n"
    (tmp_path / "edges.py").write_text(script)
    (tmp_path / "swaps.py").write_text(SWAPS)
    assert cli("record", "--out", "calls", "edges.py").returncode == 0
    done = cli("replay", "calls", "-b", "torch:swaps.py:pad")
    assert done.returncode == 1 and "fails on the call at kornia/filters/filter.py:" in done.stdout


def test_an_exported_program_on_the_exporter_and_the_compiler(tmp_path, no_avx512):
    import torch

    layers = (
        torch.nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"),
        torch.nn.MaxPool2d(3, 2, 1),
    )
    program = torch.export.export(torch.nn.Sequential(*layers), (torch.ones(1, 2, 7, 8),))
    torch.export.save(program, tmp_path / "net.pt2")
    run = check(tmp_path, tmp_path / "net.pt2", ["torch-onnx-export", "torch-compile"])
    assert run.exit_status == 0 and all_pass(run, 2)
