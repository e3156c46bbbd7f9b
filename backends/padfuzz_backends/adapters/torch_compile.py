"""torch.compile with its default backend, Inductor, on the CPU."""

from __future__ import annotations

import os
from dataclasses import replace

from ..adapter import About, Adapter, Job, Script, Unavailable
from ..contract import ML_DTYPES
from ..source import UPSTREAM, bits_dtype, literal
from .torch_spelling import CONTRACT, MODE_NAMES, fill_value, pad_tuple

_ENVIRONMENT = {
    # Every case is traced and lowered anew. Only C++ that is the same text is built once.
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHDYNAMO_SUPPRESS_ERRORS": "0",
}


def functional_pad(job: Job) -> tuple[str, dict[str, object]]:
    """The call on a tensor `t`, as a script template and its arguments."""
    args: dict[str, object] = {"pad": pad_tuple(job), "mode": MODE_NAMES[job.mode]}
    if job.mode != "constant":
        return "F.pad(t, {pad}, mode={mode})", args
    return "F.pad(t, {pad}, mode={mode}, value={value})", {**args, "value": fill_value(job)}


class Inductor(Adapter):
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

        # Proves that there is a C++ compiler and that nothing has switched compilation off.
        probe = torch.compile(lambda t: t + int(torch.compiler.is_compiling()), fullgraph=True)
        if not probe(torch.zeros(64)).all():
            raise Unavailable("torch.compile is switched off, so it would run eagerly")
        return About(str(torch.__version__), "cpu (inductor)", "torch", "pytorch")

    def script(self, job: Job) -> Script:
        pad, args = functional_pad(job)
        # Dynamo treats a variable differently from a constant, so the values go into the text.
        pad = pad.format(**{name: literal(value) for name, value in args.items()})
        bits, gradient = job.dtype in ML_DTYPES, job.route == "gradient"
        load, back = "t = torch.from_numpy(x)", ""
        if bits:
            load, back = f"{load}.view(torch.{job.dtype})", f".view(torch.{bits_dtype(job.dtype)})"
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
        return Script("import torch\nimport torch.nn.functional as F", call, load=load, bits=bits)
