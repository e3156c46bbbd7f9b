"""Apache TVM: its ONNX frontend for Relax, compiled for LLVM."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Job
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from .dtypes import REAL_DTYPES
from .onnx_adapter import ModelCall
from .onnx_compiler import Compiler

_FRONTEND = (
    "https://github.com/apache/tvm/blob/main/python/tvm/relax/frontend/onnx/onnx_frontend.py"
)
_COMPILE = {
    "on": "built = tvm.compile(module, target='llvm')",
    # LLVM's optimiser and the kernels' checks of their arguments take four fifths of the time.
    "off": """\
checks = [k for k in tvm.transform.PassContext.list_configs() if k.endswith('.disable_assert')]
with tvm.transform.PassContext(config=dict.fromkeys(checks, True)):
    built = tvm.compile(module, tvm.target.Target({'kind': 'llvm', 'opt-level': 0}))""",
}
_IMPORT = "module = from_onnx(onnx.load_from_string($model))"
_RUN = """\
machine = tvm.relax.VirtualMachine(built, tvm.cpu())
out = machine['main'](*map(tvm.runtime.tensor, $inputs))
$results = [each.numpy() for each in ([out] if hasattr(out, 'numpy') else out)]"""


class Tvm(Compiler):
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source} and {_FRONTEND}",
        dtypes=REAL_DTYPES,
        layouts=("contiguous",),
        # The frontend says that it has no pads that are known only at run time.
        options={
            "opset": onnx_.opsets(newest_opset()),
            **onnx_.SPELLINGS,
            "pads": ("constant", "node", "ints"),
            "shapes": ("static",),
            "optimiser": tuple(_COMPILE),
        },
        cheap={"optimiser": "off"},
        ops=onnx_.common_ops_and("lp-pool"),
        pace="medium",
        timeout=30,
        batch=Compiler.batch,
        together=True,
    )
    imports = (
        "import sys; sys.modules['torch'] = None  # or tvm loads it, and may compile an add-on\n"
        "import onnx, tvm\nfrom tvm.relax.frontend.onnx import from_onnx"
    )

    def open(self) -> About:
        self.require_working()
        return About(importlib.metadata.version("apache-tvm"), "cpu (llvm)", "tvm")

    def run_source(self, call: ModelCall) -> str:
        return "\n".join([_IMPORT, _COMPILE[call.optimiser], _RUN])

    def kind(self, job: Job) -> object:
        if job.options["optimiser"] == "on":  # the call that users make runs alone, as theirs does
            return object()
        return super().kind(job)
