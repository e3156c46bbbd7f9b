"""tinygrad's ONNX runner, on its CPU device."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Adapter, Job, Script, Unavailable
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from ..source import imported
from .dtypes import PLAIN_DTYPES

_RUNNER = "https://github.com/tinygrad/tinygrad/blob/master/tinygrad/nn/onnx.py"


class Tinygrad(Adapter):
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source} and {_RUNNER}",
        dtypes=PLAIN_DTYPES,
        layouts=("contiguous",),
        options={"opset": onnx_.opsets(newest_opset()), **onnx_.SPELLINGS, "shapes": ("static",)},
        ops=onnx_.having("fold", "lp-pool"),
        pace="slow",
        timeout=30,
    )
    imports = (
        "import os; os.environ.update(DEV='CPU', CACHELEVEL='0')  # no cache on disk\n"
        "from tinygrad import Tensor\nfrom tinygrad.nn.onnx import OnnxRunner"
    )

    def open(self) -> About:
        tensor = imported(self.imports)["Tensor"]
        try:
            (tensor([1.0]) + 1).numpy()
        except Exception as error:
            raise Unavailable(f"it cannot compile a kernel: {error}") from None
        return About(importlib.metadata.version("tinygrad"), "cpu", "tinygrad")

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        call = (
            f"out = OnnxRunner(Tensor({{model}}))({graph.feed_source})\n"
            f"{onnx_.results(job)} = [each.numpy() for each in out.values()]"
        )
        args = {"model": graph.model, **graph.feeds}
        return Script(self.imports, call, args, note=graph.text, model=graph.model)
