"""OpenVINO's ONNX frontend and CPU plug-in."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About, Job, Script
from ..contract import limit
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from ..source import imported, threads
from .onnx_adapter import ModelCall, OnnxAdapter, inference_script

_DOCS = "https://docs.openvino.ai/2025/"
_CPU = _DOCS + "openvino-workflow/running-inference/inference-devices-and-modes/cpu-device.html"
_MOVES = _DOCS + "documentation/openvino-ir-format/operation-sets/operation-specs/movement/"
_PAD = _MOVES + "pad-12.html"
_INT8 = "https://uxlfoundation.github.io/oneDNN/dev_guide_int8_computations.html"

_INFER = """\
shape = core.read_model($model).output(0).partial_shape
sizes = list(shape) if shape.rank.is_static else []
y = np.array([size.get_length() for size in sizes if size.is_static])"""


class OpenVino(OnnxAdapter):
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source}, {_PAD} and {_CPU}",
        modes=("constant", "edge", "reflect"),
        # The CPU narrows wider ones to float32 or int32.
        dtypes=("float32", "int32", "float16", "int16", "int8", "uint8", "uint16", "bool"),
        layouts=("contiguous",),
        options={"opset": onnx_.opsets(newest_opset()), **onnx_.SPELLINGS},
        ops=onnx_.common_ops_and("conv-integer", "conv-quantised", "lp-pool", "fold"),
        lacks=(
            *onnx_.CONTRACT.lacks,
            limit(["fold"], _MOVES + "col2im-15.html", spatial=(1, 3)),
            # Without VNNI, oneDNN halves and rounds the weights of a signed convolution.
            limit(["conv-quantised"], _INT8, dtype="int8", zero_point=False),
        ),
        observes=("values", "shape"),
        pace="medium",
        timeout=20,
        winograd=True,
        batch=32,
        together=True,
    )
    imports = (
        "import sys; sys.modules['openvino_telemetry'] = None  # or the import sends an event\n"
        "import openvino as ov\ncore = ov.Core()"
    )

    def open(self) -> About:
        version, _, _ = imported(self.imports)["ov"].get_version().partition("-")
        return About(version, "cpu", "openvino")

    def run_source(self, call: ModelCall) -> str:
        config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads()}
        # It renames an input that a Dropout reads, so other models are fed by position.
        arrays = "$feeds" if call.job else "$inputs"
        return (
            f"compiled = core.compile_model(core.read_model($model), 'CPU', {config})\n"
            f"$results = compiled({arrays}).to_tuple()"
        )

    def script(self, job: Job) -> Script:
        if job.observe == "shape":
            return inference_script(job, self.imports, _INFER)
        return super().script(job)

    def kind(self, job: Job) -> object:
        # An empty output comes back with wrong sizes, and would overrun its neighbours.
        if 0 in job.shape or job.observe != "values":
            return object()  # equal to no other kind, so the job runs alone
        return super().kind(job)
