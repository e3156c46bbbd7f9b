"""The base of the compilers of ONNX, whose compiled function takes its inputs by position."""

from __future__ import annotations

import numpy as np

from ..adapter import Job, Unavailable
from ..dialects import onnx_
from ..source import imported
from .onnx_adapter import OnnxAdapter


class Compiler(OnnxAdapter):
    batch = 64  # cases in one model, which share the cost of starting the compiler

    def require_working(self) -> None:
        """Raise Unavailable unless the simplest pad compiles and runs.

        Passes and flags come and go between releases, and a missing one must not look like a
        refusal. The cheap options are tried, since they use the most flags.
        """
        options = {name: values[0] for name, values in self.contract.options.items()}
        options.update(self.contract.cheap)
        imported(self.imports)
        try:
            job = Job.plain((2,), "float32", ((1, 1),), **options)
            self.run_packed({0: onnx_.build(job)}, [job], [np.ones(2, np.float32)])
        except Exception as error:
            raise Unavailable(f"this release does not run the simplest pad: {error}") from None
