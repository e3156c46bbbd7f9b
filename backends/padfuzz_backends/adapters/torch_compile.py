"""torch.compile with its default backend, Inductor, on the CPU."""

from __future__ import annotations

import os
from dataclasses import replace

from ..adapter import About, Job, Script, Unavailable
from ..contract import ML_DTYPES
from ..dialects.torch_ import TorchProgram, results
from .torch_ import ON_CPU, transfers
from .torch_derived import TorchDerived

_IMPORTS = "import torch\nimport torch.nn.functional as F"
_ENVIRONMENT = {
    # Every case is traced and lowered anew. Only C++ that is the same text is built once.
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHDYNAMO_SUPPRESS_ERRORS": "0",
}


class Inductor(TorchDerived):
    contract = replace(
        ON_CPU,
        options={**ON_CPU.options, "shapes": ("static", "dynamic")},
        pace="slow",
        timeout=120,
    )

    def open(self) -> About:
        os.environ.update(_ENVIRONMENT)
        import torch

        about = super().open()
        # Proves that there is a C++ compiler and that nothing has switched compilation off.
        probe = torch.compile(lambda t: t + int(torch.compiler.is_compiling()), fullgraph=True)
        if not probe(torch.zeros(64)).all():
            raise Unavailable("torch.compile is switched off, so it would run eagerly")
        return replace(about, device="cpu (inductor)")

    def derived_script(self, job: Job) -> Script:
        program = TorchProgram(job)
        load, array = transfers(job.dtype, job.observe == "gradient")
        dynamic = job.options["shapes"] == "dynamic"
        # Dynamo treats a variable differently from a constant, so the values go into the text.
        call = f"torch.compile(lambda t: {program.inlined()}, fullgraph=True, dynamic={dynamic})(t)"
        outputs = results(job, call, array, parameters=program.parameters)
        # The reset keeps an earlier case's graph, and the limit on recompiles, out of this one.
        lines = ["torch.compiler.reset()", *program.before, outputs]
        return Script(_IMPORTS, "\n".join(lines), program.args, load, bits=job.dtype in ML_DTYPES)
