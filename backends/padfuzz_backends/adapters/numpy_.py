"""numpy.pad."""

from __future__ import annotations

import numpy as np

from ..adapter import About, Adapter, Job, Script
from ..contract import Contract


class Numpy(Adapter):
    contract = Contract("https://numpy.org/doc/stable/reference/generated/numpy.pad.html")

    def open(self) -> About:
        return About(np.__version__, library="numpy")

    def script(self, job: Job) -> Script:
        fill = ", constant_values={value}" if job.mode == "constant" else ""
        args = {"pads": job.pads or 0, "mode": job.mode, "value": job.value}
        return Script("", "y = np.pad(x, {pads}, mode={mode}" + fill + ")", args)
