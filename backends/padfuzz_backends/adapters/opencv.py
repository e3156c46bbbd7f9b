"""OpenCV's copyMakeBorder."""

from __future__ import annotations

import math

from ..adapter import GUARD, About, Adapter, Job, Script, Unsupported
from ..contract import PLAIN_LAYOUTS, Contract
from ..source import threads

_BORDERS = {
    "constant": "CONSTANT",
    "edge": "REPLICATE",
    "wrap": "WRAP",
    "symmetric": "REFLECT",
    "reflect": "REFLECT_101",
}
_DEPTHS = ("float32", "float64", "int32", "int16", "int8", "uint8", "uint16")
_SCALAR_CHANNELS = 4
_MAT_CHANNELS = 128
_SINCE_5 = ("int64", "float16", "uint32", "uint64", "bool")


def opened() -> About:
    import cv2

    cv2.setNumThreads(threads())
    cv2.ocl.setUseOpenCL(False)
    # The wheel's version has a fourth number, which releases are named by.
    wheel = getattr(cv2, "version", None)
    return About(getattr(wheel, "opencv_version", cv2.__version__), "cpu", "opencv")


class Border(Adapter):
    contract = Contract(
        "https://docs.opencv.org/4.x/d2/de8/group__core__array.html",
        dtypes=_DEPTHS,
        layouts=(*PLAIN_LAYOUTS, "unaligned", "offset", "reversed", "read-only"),
        options=GUARD,
        ranks=(2, 3),
        axes=(0, 1),  # a third axis holds the channels
        empty=False,  # a Mat with no cells stands for no Mat
    )

    def open(self) -> About:
        import cv2

        if cv2.getVersionMajor() >= 5:
            self.contract = self.contract.declaring({"dtypes": (*_DEPTHS, *_SINCE_5)})
        return opened()

    def script(self, job: Job) -> Script:
        channels = job.shape[2] if len(job.shape) > 2 else 1
        if channels > (_SCALAR_CHANNELS if job.mode == "constant" else _MAT_CHANNELS):
            raise Unsupported(
                f"a Scalar holds {_SCALAR_CHANNELS} channels, and a Mat {_MAT_CHANNELS}"
            )
        if job.mode == "constant" and not math.isnan(job.value) and float(job.value) != job.value:
            raise Unsupported("a Scalar holds doubles")
        (top, bottom), (left, right) = job.pads[:2]
        call = f"y = cv2.copyMakeBorder(x, {top}, {bottom}, {left}, {right}, "
        call += f"cv2.BORDER_{_BORDERS[job.mode]}"
        call += ", value={value})" if job.mode == "constant" else ")"
        if job.shape[2:] == (1,):
            call += "[..., None]  # the binding drops a single channel's axis"
        return Script("import cv2", call, {"value": [float(job.value)] * channels})
