"""torch.compile with its default backend, Inductor, on the CPU."""

from __future__ import annotations

import os
from dataclasses import replace

from ..adapter import About, Job, Script, Unavailable
from ..source import UPSTREAM, literal
from .torch_derived import Derived, functional_pad, views
from .torch_spelling import CONTRACT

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
        CONTRACT,
        routes=("pad", "gradient"),
        options={"span": CONTRACT.options["span"], "shapes": ("static", "dynamic")},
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

    def spell(self, job: Job) -> Script:
        pad, args = functional_pad(job)
        # Dynamo treats a variable differently from a constant, so the values go into the text.
        pad = pad.format(**{name: literal(value) for name, value in args.items()})
        into, back = views(job)
        load, gradient = f"t = torch.from_numpy(x){into}", job.route == "gradient"
        if gradient:
            load, back = load + ".requires_grad_()", ".detach()"
        dynamic = job.options["shapes"] == "dynamic"
        # The reset keeps an earlier case's graph, and the limit on recompiles, out of this one.
        call = (
            "torch.compiler.reset()\n"
            f"out = torch.compile(lambda t: {pad}, fullgraph=True, dynamic={dynamic})(t)\n"
            f"y = out{back}.numpy()"
        )
        if gradient:
            call += f"\nout.backward(torch.from_numpy(np.array({UPSTREAM})))\ngrad = t.grad.numpy()"
        return Script(_IMPORTS, call, load=load, bits=bool(into))
