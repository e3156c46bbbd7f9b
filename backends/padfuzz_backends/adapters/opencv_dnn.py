"""OpenCV's dnn module, on its own engine."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About, Adapter, Job, Script
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from . import opencv
from .dtypes import PLAIN_DTYPES

_IMPORTER = "https://github.com/opencv/opencv/tree/5.x/modules/dnn/src/onnx"


class Dnn(Adapter):
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source} and {_IMPORTER}",
        dtypes=PLAIN_DTYPES,
        gaps={"constant": ("uint64",)},  # it reads no such scalar
        takes=dict.fromkeys(
            ("conv", "conv-transpose", "average-pool", "lp-pool"), ("float32", "float16")
        ),
        layouts=("contiguous",),
        options={"opset": onnx_.opsets(newest_opset()), **onnx_.SPELLINGS},
        ops=onnx_.having("fold"),
        max_rank=10,  # of a MatShape
        empty=False,  # a Mat with no cells stands for no Mat
        winograd=True,
        timeout=10,
    )

    def open(self) -> About:
        import cv2

        about = opencv.opened()
        self.engine = ", cv2.dnn.ENGINE_OPENCV" if hasattr(cv2.dnn, "ENGINE_OPENCV") else ""
        if cv2.getVersionMajor() < 5:  # it held every tensor as floats, in two axes or more
            options = {**self.contract.options, "pads": ("constant", "node", "fed", "computed")}
            options["shapes"] = ("static",)
            self.contract = replace(self.contract, dtypes=("float32",), min_rank=2, options=options)
        return about

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        inputs = {"x": "x", **{name: f"{{{name}}}" for name in graph.feeds}}
        lines = [
            f"net = cv2.dnn.readNetFromONNX(np.frombuffer({{model}}, np.uint8){self.engine})",
            *(f"net.setInput(cv2.Mat({v}, wrap_channels=False), {k!r})" for k, v in inputs.items()),
            f"{onnx_.results(job)} = net.forward({list(job.outputs)})",
        ]
        args = {"model": graph.model, **graph.feeds}
        return Script("import cv2", "\n".join(lines), args, note=graph.text, model=graph.model)
