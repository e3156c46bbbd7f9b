"""Faults that look different from one case to the next."""

import os
import runpy
from dataclasses import replace

import numpy as np

routes = runpy.run_path(os.path.join(os.path.dirname(__file__), "routes.py"))


def unwritten_bools_read_as_true(x, pads, mode, value):
    """As in torch, where a copy turns any byte into 0 or 1, and only long rows show it."""
    y = routes["gather"](x, pads, mode, value)
    if mode == "wrap" and y.size and x.ndim and pads[-1][1] > x.shape[-1]:
        stray = np.empty(1, x.dtype)
        if x.dtype == bool and y.size > 100:
            y[..., -3:] = stray.view(np.uint8)[0] != 0
        elif x.dtype != bool and y.size <= 100:
            y[..., -1] = stray[0]
    return y


class ConvReadsStrayMemory(routes["Sound"]):
    """As in XLA, where it takes a crop, and shows only at some sizes."""

    file = __file__
    contract = replace(routes["Sound"].contract, pace="medium")

    def run(self, x, ops, options):
        y = super().run(x, ops, options)
        if ops[0]["op"] == "conv" and ops[0]["pads"][-1][0] < 0 and x.shape[1] in (2, 5):
            y[..., -1] = 0.3
        return y


class LeavesDeviceMemoryUnwritten(routes["Sound"]):
    """Its outputs come from a pool that malloc's poison never reaches."""

    file = __file__

    def poison_device(self, size, pattern):
        os.environ["DEVICE_BYTE"] = str(pattern)  # the script runs in another copy of this module

    def run(self, x, *rest):
        y = super().run(x, *rest)
        y[-1:].view(np.uint8)[:] = int(os.environ.get("DEVICE_BYTE", 0))
        return y


class PoolAbortsOnFourChannels(routes["Sound"]):
    file = __file__

    def run(self, x, ops, options):
        if any(step["op"] == "max-pool" and step["shape"][1] >= 4 for step in ops):
            os.abort()
        return super().run(x, ops, options)
