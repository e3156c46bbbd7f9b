"""wonnx, an ONNX runtime on wgpu. It has no CPU path to fall back to."""

from __future__ import annotations

import importlib.metadata
import os

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import Contract
from . import onnx_graph


class Wonnx(Adapter):
    contract = Contract(
        "https://github.com/webonnx/wonnx/blob/master/README.md",
        ("constant",),
        ("float32",),  # the Python binding reads every input as a list of float32
        min_rank=1,
        layouts=("contiguous",),
        options={"opset": ("13", "11", "10"), "fill": ("omitted", "given")},
        pace="medium",
        timeout=20,
    )

    def open(self) -> About:
        os.environ["RUST_BACKTRACE"] = "0"  # every refusal is a panic, and traces are slow
        import wonnx

        options = {"opset": "13", "fill": "omitted"}
        job = Job((4,), "float32", ((4, 0),), "constant", 0.0, "contiguous", "pad", (), options)
        model, _, _ = _with_shapes(job)
        try:
            wonnx.Session.from_bytes(model)
        except BaseException as panic:
            raise Unavailable(f"wonnx cannot create a session: {panic}") from None
        return About(importlib.metadata.version("wonnx"), "wgpu", "wonnx")

    def script(self, job: Job) -> Script:
        if any(min(pair) < 0 for pair in job.pads):
            raise Unsupported("its table of operators asks for pads >= 0")
        model, text, shape = _with_shapes(job)
        # Not in `setup`, which is cached: each session holds a device of its own.
        call = (
            "flat = wonnx.Session.from_bytes({model}).run(dict(x=x.ravel().tolist()))['y']\n"
            "y = np.array(flat, np.float32).reshape({shape})"
        )
        return Script(
            "import wonnx", call, {"model": model, "shape": shape}, note=text, model=model
        )


def _with_shapes(job: Job) -> tuple[bytes, str, tuple[int, ...]]:
    """The model, its text and its output shape. wonnx needs that shape declared."""
    import onnx

    graph = onnx_graph.build(job)
    model = onnx.load_from_string(graph.model)
    shape = tuple(n + before + after for n, (before, after) in zip(job.shape, job.pads))
    for dim, size in zip(model.graph.output[0].type.tensor_type.shape.dim, shape):
        dim.dim_value = size
    return model.SerializeToString(), graph.text, shape
