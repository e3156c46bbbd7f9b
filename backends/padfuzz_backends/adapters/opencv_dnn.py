"""OpenCV's dnn module, on its own engine."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from . import opencv
from .dtypes import PLAIN_DTYPES
from .onnx_adapter import ModelCall, OnnxAdapter

_IMPORTER = "https://github.com/opencv/opencv/tree/5.x/modules/dnn/src/onnx"
_SET_INPUT = "net.setInput(cv2.Mat({array}, wrap_channels=False), {name})"


class Dnn(OnnxAdapter):
    imports = "import cv2"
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
        ops=onnx_.common_ops_and("conv-integer", "conv-quantised", "lp-pool"),
        max_rank=10,  # of a MatShape
        empty=False,  # a Mat with no cells stands for no Mat
        winograd=True,
        timeout=10,
    )

    def open(self) -> About:
        import cv2

        about = opencv.opened()
        self._engine = ", cv2.dnn.ENGINE_OPENCV" if hasattr(cv2.dnn, "ENGINE_OPENCV") else ""
        if cv2.getVersionMajor() < 5:  # it held every tensor as floats, in two axes or more
            options = {**self.contract.options, "pads": ("constant", "node", "fed", "computed")}
            options["shapes"] = ("static",)
            self.contract = replace(self.contract, dtypes=("float32",), min_rank=2, options=options)
        return about

    def run_source(self, call: ModelCall) -> str:
        lines = [f"net = cv2.dnn.readNetFromONNX(np.frombuffer($model, np.uint8){self._engine})"]
        if call.job:
            for name in call.input_names:
                lines.append(_SET_INPUT.format(array=f"${name}", name=repr(name)))
        else:
            set_input = _SET_INPUT.format(array="a", name="name")
            lines.append(f"for name, a in $feeds.items(): {set_input}")
        lines.append("$results = net.forward($output_names)")
        return "\n".join(lines)
