"""dask.array.pad, over chunks of several shapes."""

from __future__ import annotations

from ..adapter import About, Adapter, Job, Script
from ..contract import DTYPES, ML_DTYPES, Contract
from ..dialects.numpy_ import pad_width
from ..source import imported


class DaskArray(Adapter):
    contract = Contract(
        "https://docs.dask.org/en/stable/generated/dask.array.pad.html",
        dtypes=tuple(dtype for dtype in DTYPES if dtype not in ML_DTYPES),
        min_rank=1,
        max_rank=4,  # it makes 3 ** rank blocks, each with its own tasks
        options={"chunks": ("whole", "halves", "ragged"), "sizes": ("long", "short")},
        pace="medium",
        timeout=30,
    )
    imports = "import dask, dask.array as da"

    def open(self) -> About:
        return About(imported(self.imports)["dask"].__version__, "cpu", "dask")

    def script(self, job: Job) -> Script:
        chunks = tuple(_chunks(n, job.options["chunks"]) for n in job.shape)
        fill = ", constant_values={value}" if job.mode == "constant" else ""
        padded = f"da.pad(da.from_array(x, {chunks}), {{pads}}, {job.mode!r}{fill})"
        args = {"pads": pad_width(job.pads, job.options), "value": job.value}
        return Script(self.imports, f"y = {padded}.compute(scheduler='synchronous')", args)


def _chunks(n: int, style: str) -> tuple[int, ...]:
    if style == "whole" or n < 2:
        return (n,)
    first = n // 2 if style == "halves" else n - 1
    return first, n - first
