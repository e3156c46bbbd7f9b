"""The onnx package's reference evaluator and its shape inference."""

from __future__ import annotations

import importlib
from dataclasses import replace

import numpy as np

from ..adapter import About, Job, Script, Step, Unavailable, Unsupported
from ..contract import LAYOUTS, ML_DTYPES
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from .history import release
from .onnx_adapter import ModelCall, OnnxAdapter, inference_script

_INFER = """\
inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string($model), strict_mode=True)
dims = inferred.graph.output[0].type.tensor_type.shape.dim
y = np.array([dim.dim_value for dim in dims if dim.HasField('dim_value')])"""
_OLD_NUMPY = release(np.__version__) < (2, 0)


class Reference(OnnxAdapter):
    imports = "from onnx.reference import ReferenceEvaluator"
    contract = replace(onnx_.CONTRACT, layouts=LAYOUTS, observes=("values", "shape"), timeout=10)

    def open(self) -> About:
        import onnx

        version = release(onnx.__version__)
        if version < (1, 13):
            raise Unavailable("the reference evaluator came with onnx 1.13")
        importlib.import_module("onnx.reference")
        if version < (1, 19):  # until then it had stand-ins of its own for these
            plain = tuple(dtype for dtype in self.contract.dtypes if dtype not in ML_DTYPES)
            self.contract = replace(self.contract, dtypes=plain)
        opsets = onnx_.opsets(newest_opset())
        self.contract = replace(self.contract, options={"opset": opsets, **onnx_.SPELLINGS})
        return About(onnx.__version__, "cpu", "onnx")

    def setup_source(self, optimiser: str) -> str:
        return "evaluator = ReferenceEvaluator($model)"

    def run_source(self, call: ModelCall) -> str:
        return "$results = evaluator.run(None, $feeds)"

    def script(self, job: Job) -> Script:
        if job.observe == "shape":
            return inference_script(job, "import onnx", _INFER)
        graph = onnx_.build(job)
        pads = [step for step in job.ops if step["op"] == "pad"]
        if _OLD_NUMPY and any(map(_repeats, pads)):
            raise Unsupported("the evaluator leaves this to numpy.pad, which is wrong in NumPy 1")
        if int(job.options["opset"]) < 19 and any("zero_point" in step for step in job.ops):
            raise Unsupported("the evaluator has the quantised operators of opset 19 and later")
        return self.graph_script(job, graph)


def _repeats(step: Step) -> bool:
    """Whether a pad needs more than one copy of its axis."""
    if step["mode"] not in ("wrap", "reflect"):
        return False
    skipped = 1 if step["mode"] == "reflect" else 0  # a reflection leaves out the edge
    return any(0 < n < max(pair) + skipped for n, pair in zip(step["shape"], step["pads"]))
