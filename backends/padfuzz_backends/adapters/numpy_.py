"""numpy.pad."""

from __future__ import annotations

import numpy as np

from ..adapter import GUARD, About, Adapter, Job, Script
from ..contract import LAYOUTS, Contract
from ..dialects import malformed
from ..dialects.numpy_ import arguments, pad_width, with_all_modes


class Numpy(Adapter):
    contract = with_all_modes(
        Contract(
            "https://numpy.org/doc/stable/reference/generated/numpy.pad.html",
            layouts=LAYOUTS,
            options={"sizes": ("long", "short"), **GUARD},
        )
    )
    contract = malformed.offered(contract, *malformed.NUMPY_LACKS)

    def open(self) -> About:
        return About(np.__version__, library="numpy")

    def script(self, job: Job) -> Script:
        (step,) = job.ops
        if step["op"] == "numpy-pad":
            return Script("", f"y = np.pad(x, {arguments(step, job.options)})")
        if step["op"] == "malformed":
            return Script("", f"y = np.pad(x, {malformed.numpy_arguments(step)})")
        fill = ", constant_values={value}" if job.mode == "constant" else ""
        args = {"pads": pad_width(job.pads, job.options), "mode": job.mode, "value": job.value}
        return Script("", "y = np.pad(x, {pads}, mode={mode}" + fill + ")", args)
