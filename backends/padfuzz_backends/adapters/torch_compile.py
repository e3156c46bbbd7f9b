"""torch.compile with its default backend, Inductor, on the CPU."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Mapping, Sequence

from ..adapter import About, Job, Script, Unavailable
from ..contract import ML_DTYPES
from ..dialects.torch_ import Program, results
from ..source import imported, literal
from .torch_ import ON_CPU, transfers
from .torch_derived import Derived

_IMPORTS = "import torch\nimport torch.nn.functional as F"
_ENVIRONMENT = {
    # Every case is traced and lowered anew. Only C++ that is the same text is built once.
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHDYNAMO_SUPPRESS_ERRORS": "0",
}


class Inductor(Derived):
    contract = replace(
        ON_CPU,
        options={**ON_CPU.options, "shapes": ("static", "dynamic")},
        pace="slow",
        timeout=120,
        batch=64,
        together=True,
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

    def spell(self, job: Job) -> Script:
        program = Program(job)
        load, array = transfers(job.dtype, job.observe == "gradient")
        dynamic = job.options["shapes"] == "dynamic"
        # Dynamo treats a variable differently from a constant, so the values go into the text.
        call = f"torch.compile(lambda t: {program.inlined()}, fullgraph=True, dynamic={dynamic})(t)"
        # The reset keeps an earlier case's graph, and the limit on recompiles, out of this one.
        lines = ["torch.compiler.reset()", *program.before, results(job, call, array)]
        return Script(_IMPORTS, "\n".join(lines), program.args, load, bits=job.dtype in ML_DTYPES)

    def kind(self, job: Job) -> object:
        return job.options["shapes"]

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        scope = dict(imported(_IMPORTS))
        packed = [at for at, job in enumerate(jobs) if job.outputs == ("y",)]
        packed = [at for at in packed if jobs[at].dtype not in ML_DTYPES]
        for at in packed:
            program = Program(jobs[at])
            values = {name: literal(value) for name, value in program.args.items()}
            lines = [line.format(**values) for line in program.before]
            lines += [f"return lambda t: {program.inlined()}"]  # its weights stay its own
            exec("\n    ".join(["def made():", *lines]) + f"\nf{at} = made()", scope)
        whole = eval(f"lambda t: [{', '.join(f'f{at}(t[{at}])' for at in packed)}]", scope)
        torch, dynamic = scope["torch"], self.kind(jobs[0]) == "dynamic"
        torch.compiler.reset()
        outputs = torch.compile(whole, fullgraph=True, dynamic=dynamic)(
            {at: torch.from_numpy(inputs[at]) for at in packed}
        )
        return {at: {"y": out.numpy()} for at, out in zip(packed, outputs)}
