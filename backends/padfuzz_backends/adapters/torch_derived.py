"""What the backends that compile, export or wrap torch have in common."""

from __future__ import annotations

from ..adapter import About, Adapter, Job, Script, Unavailable
from . import torch_, torch_history


class TorchDerived(Adapter):
    """Claims no more than eager torch of the same release does."""

    oldest = (2, 3)  # the first release with all that the scripts use

    def open(self) -> About:
        if torch_history.installed() < self.oldest:
            raise Unavailable(f"it needs torch {self.oldest[0]}.{self.oldest[1]} or later")
        self.contract = torch_history.narrow(self.contract)
        self._eager = torch_.TorchCpu()
        return self._eager.open()

    def script(self, job: Job) -> Script:
        self._eager.script(job)  # raises Unsupported
        return self.derived_script(job)

    def derived_script(self, job: Job) -> Script:
        """Return the script for a job that eager torch supports."""
        raise NotImplementedError
