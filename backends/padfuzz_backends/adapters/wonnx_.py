"""wonnx, an ONNX runtime on wgpu. It has no CPU path to fall back to."""

from __future__ import annotations

import importlib.metadata
import os
from dataclasses import replace

from ..adapter import About, Adapter, Job, Script, Unavailable
from ..contract import limit
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset

_TABLE = "https://github.com/webonnx/wonnx/blob/master/README.md"
# Its table of operators ends at 13, so that is the default.
_OPSETS = tuple(dict.fromkeys(("13", *onnx_.opsets(newest_opset()))))


class Wonnx(Adapter):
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

    def script(self, job: Job) -> Script:
        import onnx

        # wonnx infers no shapes, neither of the output nor between nodes.
        graph = onnx_.build(job, declare=True)
        model = graph.model
        if job.ops[1:]:
            inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(model))
            model = inferred.SerializeToString()
        shape = job.ops[-1]["out"]
        # Not in `setup`, which is cached: each session holds a device of its own.
        call = (
            "flat = wonnx.Session.from_bytes({model}).run(dict(x=x.ravel().tolist()))['y']\n"
            "y = np.array(flat, np.float32).reshape({shape})"
        )
        return Script(
            "import wonnx", call, {"model": model, "shape": shape}, note=graph.text, model=model
        )
