"""What the backends that turn a framework's program into a model have in common."""

from __future__ import annotations

from ..adapter import Adapter, Job


class Converter(Adapter):
    """Its script leaves the bytes of a model in `model`, which the contract's runtimes run.

    The other evaluations let padfuzz rule out the framework and the runtime when that fails.
    """

    def evaluation(self, job: Job, runtime: str, model: str) -> str:
        if runtime == self.contract.converts:
            return self.unconverted(job)
        if not runtime:  # all that is asked is whether it converts
            return "y = x"
        if model == "original":
            return self.own(job, runtime)
        return self.converted(job, runtime)

    def unconverted(self, job: Job) -> str:
        """Source that gets `y` from the framework alone."""
        raise NotImplementedError

    def converted(self, job: Job, runtime: str) -> str:
        """Source that gets `y` from `model`."""
        raise NotImplementedError

    def own(self, job: Job, runtime: str) -> str:
        """Source that gets `y` from a model that padfuzz writes. Raises Unsupported."""
        raise NotImplementedError
