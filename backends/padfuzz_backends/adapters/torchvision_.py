"""The pad of torchvision's transforms, on tensors."""

from __future__ import annotations

from ..adapter import GUARD, About, Adapter, Job, Script
from ..contract import ML_DTYPES, Contract, limit, ranks_from
from ..source import imported
from .torch_ import transfers

_DOCS = "https://docs.pytorch.org/vision/stable/generated/torchvision.transforms."
_V2 = _DOCS + "v2.Pad.html"
_V1 = _DOCS + "functional.pad.html"
_MODULES = {"v2": "v2.functional", "v1": "functional"}


class Transforms(Adapter):
    contract = Contract(
        f"{_V2} and {_V1}",
        modes=("constant", "edge", "symmetric", "reflect"),
        gaps={"constant": ("complex64", "complex128")},  # a fill is a real number
        options={"api": tuple(_MODULES), "sizes": ("long", "short"), **GUARD},
        min_rank=2,
        axes=(-2, -1),
        empty=False,  # an image has pixels
        lacks=(
            limit(["pad"], _V2, api=("", "v2"), rank=2),  # it takes (..., C, H, W)
            # torch has no such kernels, and only v1 goes round by float32.
            limit(["pad"], _V2, api=("", "v2"), mode=("edge", "reflect"), dtype=ML_DTYPES[1:]),
            limit(["pad"], _V1, api="v1", mode=("reflect", "symmetric"), rank=ranks_from(5)),
            limit(["pad"], _V1, api="v1", mode="edge", rank=ranks_from(6)),
        ),
        timeout=10,
    )
    imports = "import torch\nfrom torchvision.transforms import functional, v2"

    def open(self) -> About:
        torch = imported(self.imports)["torch"]
        import torchvision

        versions = {"torch": str(torch.__version__)}
        return About(str(torchvision.__version__), "cpu", "torchvision", companions=versions)

    def script(self, job: Job) -> Script:
        api = job.options["api"]
        (top, bottom), (left, right) = job.pads[-2:]
        padding = [left, top, right, bottom]
        if job.options["sizes"] == "short" and (left, top) == (right, bottom):
            padding = [left] if left == top else [left, top]
        how = "fill={value}" if job.mode == "constant" else f"padding_mode={job.mode!r}"
        load, array = transfers(job.dtype, False)
        call = f"y = {_MODULES[api]}.pad(t, {padding}, {how}){array}"
        return Script(self.imports, call, {"value": job.value}, load, bits=job.dtype in ML_DTYPES)
