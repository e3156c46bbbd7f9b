"""numpy.pad."""

from __future__ import annotations

import numpy as np

from ..adapter import About, Adapter, Job, Script
from ..contract import Contract


class Numpy(Adapter):
    # The page speaks of widths at the edges of each axis, which a rank-0 array does not have.
    contract = Contract(
        "https://numpy.org/doc/stable/reference/generated/numpy.pad.html", min_rank=1
    )

    def open(self) -> About:
        return About(np.__version__, library="numpy")

    def script(self, job: Job) -> Script:
        fill = ", constant_values={value}" if job.mode == "constant" else ""
        args = {"pads": job.pads, "mode": job.mode, "value": job.value}
        return Script("", "y = np.pad(x, {pads}, mode={mode}" + fill + ")", args)
