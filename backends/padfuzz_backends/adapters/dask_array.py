"""dask.array.pad, over chunks of several shapes."""

from __future__ import annotations

import math
from dataclasses import replace

from ..adapter import About, Adapter, Job, Script, Unsupported
from ..contract import ALL_MODES, Contract
from ..dialects import malformed
from ..dialects.numpy_ import arguments, pad_width, with_all_modes
from ..source import imported

_MOST_BLOCKS = 1024  # with more, a slow call could not be told from a hang


class DaskArray(Adapter):
    contract = with_all_modes(
        Contract(
            "https://docs.dask.org/en/stable/generated/dask.array.pad.html",
            options={"chunks": ("whole", "halves", "ragged"), "sizes": ("long", "short")},
            pace="medium",
            timeout=30,
        )
    )
    # Its pad_stats raises NotImplementedError for the median, on purpose.
    contract = replace(contract, modes=tuple(mode for mode in ALL_MODES if mode != "median"))
    contract = malformed.offered(contract, *malformed.NUMPY_LACKS)
    imports = "import dask, dask.array as da"

    def open(self) -> About:
        return About(imported(self.imports)["dask"].__version__, "cpu", "dask")

    def script(self, job: Job) -> Script:
        chunks = tuple(_chunks(n, job.options["chunks"]) for n in job.shape)
        if math.prod([len(axis) + 2 for axis in chunks]) > _MOST_BLOCKS:
            raise Unsupported("Dask has tasks for each block, and adds two blocks to every axis")
        fill = ", constant_values={value}" if job.mode == "constant" else ""
        (step,) = job.ops
        if step["op"] == "numpy-pad":
            rest = arguments(step, job.options)
        elif step["op"] == "malformed":
            rest = malformed.numpy_arguments(step)
        else:
            rest = f"{{pads}}, {job.mode!r}{fill}"
        padded = f"da.pad(da.from_array(x, {chunks}), {rest})"
        args = {"pads": pad_width(job.pads, job.options), "value": job.value}
        return Script(self.imports, f"y = {padded}.compute(scheduler='synchronous')", args)


def _chunks(n: int, style: str) -> tuple[int, ...]:
    if style == "whole" or n < 2:
        return (n,)
    first = n // 2 if style == "halves" else n - 1
    return first, n - first
