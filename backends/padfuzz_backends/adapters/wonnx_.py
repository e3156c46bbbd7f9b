"""wonnx, an ONNX runtime on wgpu. It has no CPU path to fall back to."""

from __future__ import annotations

import importlib.metadata
import os
from dataclasses import replace

from ..adapter import About, Job, Script, Unavailable
from ..contract import limit
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from .onnx_adapter import ModelCall, OnnxAdapter

_TABLE = "https://github.com/webonnx/wonnx/blob/master/README.md"
# Its table of operators ends at 13, so that is the default.
_OPSETS = tuple(dict.fromkeys(("13", *onnx_.opsets(newest_opset()))))
# It infers no shapes, and takes and gives flat lists. The call is not in `setup_source`, whose
# results are cached, since each session holds a device of its own.
_RUN = "wonnx.Session.from_bytes({model}).run({lists})"
_ANY_MODEL = """\
inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string($model))
lists = {{name: array.ravel().tolist() for name, array in $feeds.items()}}
flat = {run}
sizes = {{y.name: [n.dim_value for n in y.type.tensor_type.shape.dim] \
for y in inferred.graph.output}}
$results = [np.float32(flat[name]).reshape(shape) for name, shape in sizes.items()]"""


class Wonnx(OnnxAdapter):
    imports = "import wonnx"
    contract = replace(
        onnx_.CONTRACT,
        source=_TABLE,
        modes=("constant",),
        dtypes=("float32",),  # the Python binding reads every input as a list of float32
        layouts=("contiguous",),
        options={"opset": _OPSETS, "fill": ("omitted", "given")},
        binding=(),
        pace="medium",
        timeout=20,
        ops=("pad", "conv", "max-pool", "average-pool", "transpose", "reshape", "relu", "sum"),
        lacks=(
            *onnx_.CONTRACT.lacks,
            limit(["pad"], _TABLE, crop=True),
            limit(["conv", "max-pool", "average-pool"], _TABLE, spatial=(1, 3)),
            limit(["max-pool"], _TABLE, indices=True),
        ),
    )

    def open(self) -> About:
        os.environ["RUST_BACKTRACE"] = "0"  # every refusal is a panic, and traces are slow
        import wonnx

        job = Job.plain((4,), "float32", ((4, 0),), opset="13", fill="omitted")
        model = onnx_.build(job, declare=True).model
        try:
            wonnx.Session.from_bytes(model)
        except BaseException as panic:
            raise Unavailable(f"wonnx cannot create a session: {panic}") from None
        return About(importlib.metadata.version("wonnx"), "wgpu", "wonnx")

    def run_source(self, call: ModelCall) -> str:
        if call.job is None:
            run = _RUN.format(model="inferred.SerializeToString()", lists="lists")
            return _ANY_MODEL.format(run=run)
        run = _RUN.format(model="$model", lists="dict(x=x.ravel().tolist())")
        shape = call.job.ops[-1]["out"]
        return f"flat = {run}['y']\ny = np.array(flat, np.float32).reshape({shape})"

    def script(self, job: Job) -> Script:
        import onnx

        # The model must declare the shape of its output, and of each tensor between two nodes.
        script = self.graph_script(job, onnx_.build(job, declare=True))
        if len(job.ops) > 1:
            inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(script.model))
            script.model = inferred.SerializeToString()
            script.args = {"model": script.model}
        return script
