"""What the backends that compile, export or wrap torch's pad have in common."""

from __future__ import annotations

from typing import Any

from ..adapter import About, Adapter, Job, Script, Unavailable
from ..contract import ML_DTYPES
from ..source import bits_dtype
from . import torch_, torch_history
from .torch_spelling import MODE_NAMES, fill_value, pad_tuple


class Derived(Adapter):
    """Claims no more than eager torch of the same release does."""

    oldest = (2, 3)  # the first release with all that the scripts use

    def open(self) -> About:
        if torch_history.installed() < self.oldest:
            raise Unavailable(f"it needs torch {self.oldest[0]}.{self.oldest[1]} or later")
        self.contract = torch_history.narrow(self.contract)
        self._eager = torch_.Cpu()
        return self._eager.open()

    def script(self, job: Job) -> Script:
        self._eager.script(job)  # raises Unsupported
        return self.spell(job)

    def spell(self, job: Job) -> Script:
        raise NotImplementedError


def functional_pad(job: Job) -> tuple[str, dict[str, Any]]:
    """The call on a tensor `t`, as a script template and its arguments."""
    args = {"pad": pad_tuple(job), "mode": MODE_NAMES[job.mode]}
    if job.mode != "constant":
        return "F.pad(t, {pad}, mode={mode})", args
    return "F.pad(t, {pad}, mode={mode}, value={value})", {**args, "value": fill_value(job)}


def views(job: Job) -> tuple[str, str]:
    """Source that turns a tensor of bits into the job's dtype, and back. None for NumPy's own."""
    if job.dtype not in ML_DTYPES:
        return "", ""
    return f".view(torch.{job.dtype})", f".view(torch.{bits_dtype(job.dtype)})"
