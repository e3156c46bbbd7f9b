"""The pad of torchvision's transforms, on tensors."""

from __future__ import annotations

from ..adapter import GUARD, About, Adapter, Job, Script, Unsupported
from ..contract import Contract
from ..source import imported

_DOCS = "https://docs.pytorch.org/vision/stable/generated/torchvision.transforms."
_MODULES = {"v2": "v2.functional", "v1": "functional"}


class Transforms(Adapter):
    contract = Contract(
        f"{_DOCS}v2.Pad.html and {_DOCS}functional.pad.html",
        modes=("constant", "edge", "symmetric", "reflect"),
        dtypes=("float32", "float64", "int32", "int64", "float16", "int16", "int8", "uint8"),
        options={"api": tuple(_MODULES), "sizes": ("long", "short"), **GUARD},
        ranks=(3, 4, 5),  # (..., C, H, W)
        axes=(-2, -1),
        empty=False,  # an image has pixels
        timeout=10,
    )
    imports = "import torch\nfrom torchvision.transforms import functional, v2"

    def open(self) -> About:
        torch = imported(self.imports)["torch"]
        import torchvision

        versions = {"torch": str(torch.__version__)}
        return About(str(torchvision.__version__), "cpu", "torchvision", companions=versions)

    def script(self, job: Job) -> Script:
        api, ((top, bottom), (left, right)) = job.options["api"], job.pads[-2:]
        if api == "v1" and len(job.shape) > 4 and job.mode != "constant":
            raise Unsupported("the first API documents other rules for five axes")
        padding = [left, top, right, bottom]
        if job.options["sizes"] == "short" and (left, top) == (right, bottom):
            padding = padding[: 1 + (left != top)]
        how = "fill={value}" if job.mode == "constant" else f"padding_mode={job.mode!r}"
        call = f"y = {_MODULES[api]}.pad(t, {padding}, {how}).numpy()"
        return Script(self.imports, call, {"value": job.value}, "t = torch.from_numpy(x)")
