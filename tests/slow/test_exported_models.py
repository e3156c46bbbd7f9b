"""Models from torch's exporter, held to their source on ONNX Runtime and OpenVINO."""

import pytest

import padfuzz
from tests.needs import needs

pytestmark = pytest.mark.slow
BOTH = ["onnxruntime", "openvino"]


@pytest.mark.parametrize(
    ("name", "blamed"),
    [
        ("baked", {("onnxruntime", "export"), ("openvino", "export")}),
        ("skip", {("onnxruntime", "model"), ("openvino", "model")}),
        ("decoder", {("openvino", "runtime")}),
        ("ceil_pool", {("openvino", "runtime")}),
        ("circular", set()),
    ],
)
def test_the_blame_falls_where_the_bug_is(tmp_path, name, blamed):
    needs("torch-cpu", *BOTH)
    from tests.slow import exported

    exported.export(name, tmp_path / "model.onnx")
    run = padfuzz.check(
        tmp_path / "model.onnx",
        BOTH,
        inputs={"x": "1,3,64..128,64..128"},
        source=f"{exported.__file__}:source_{name}",
        out=tmp_path / "run",
        corpus=None,
    )
    assert {(one.backend, one.blame) for one in run.whole if one.verdict != "agrees"} == blamed
    assert run.exit_status == (1 if blamed else 0)
    assert {"x=1,3,64,64", "x=1,3,65,65", "x=1,3,128,128"} <= {one.sizes for one in run.whole}
