"""tinygrad's ONNX runner, on its CPU device."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Unavailable
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from ..source import imported
from .dtypes import PLAIN_DTYPES
from .onnx_adapter import ModelCall, OnnxAdapter

_RUNNER = "https://github.com/tinygrad/tinygrad/blob/master/tinygrad/nn/onnx.py"


class Tinygrad(OnnxAdapter):
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source} and {_RUNNER}",
        dtypes=PLAIN_DTYPES,
        layouts=("contiguous",),
        options={"opset": onnx_.opsets(newest_opset()), **onnx_.SPELLINGS, "shapes": ("static",)},
        ops=onnx_.common_ops_and("conv-integer", "conv-quantised"),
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

    def run_source(self, call: ModelCall) -> str:
        return (
            "out = OnnxRunner(Tensor($model))($feeds)\n"
            "$results = [each.numpy() for each in out.values()]"
        )
