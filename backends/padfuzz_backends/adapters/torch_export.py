"""torch's two ONNX exporters. The exported model runs on the CPU."""

from __future__ import annotations

import importlib.util
from dataclasses import replace

from ..adapter import About, Job, Script, Unavailable, Unsupported
from ..dialects.torch_ import TorchProgram
from . import runtimes, torch_history
from .converter import Converter
from .dtypes import PLAIN_DTYPES
from .torch_ import ON_CPU
from .torch_derived import TorchDerived

_IMPORTS = "import io\nimport torch\nimport torch.nn.functional as F"
_EXPORT = {
    "dynamo": "model = torch.onnx.export(Net().eval(), (t,), input_names=['x'], dynamo=True, "
    "verbose=False{}).model_proto.SerializeToString()",
    "legacy": "torch.onnx.export(Net(), (t,), file := io.BytesIO(), input_names=['x'], "
    "dynamo=False{})\nmodel = file.getvalue()",
}
_OPEN_SIZES = {
    "dynamo": ", dynamic_shapes=([torch.export.Dim.AUTO] * x.ndim,)",
    "legacy": ", dynamic_axes=dict(x=list(range(x.ndim)))",
}


class Exporter(TorchDerived, Converter):
    oldest = (2, 4)
    contract = replace(
        ON_CPU,
        source=f"{ON_CPU.source} and https://docs.pytorch.org/docs/stable/onnx",
        dtypes=PLAIN_DTYPES,  # ONNX Runtime cannot take the others as NumPy arrays
        layouts=("contiguous",),  # a model has no layout
        observes=("values",),
        options={
            "exporter": ("dynamo", "legacy"),
            "span": ON_CPU.options["span"],
            "shapes": ("static", "dynamic"),
        },
        opset=0,  # it exports at an opset that leaves the last window of ceil_mode open
        cheap={"exporter": "legacy"},
        pace="slow",
        timeout=60,
        converts="torch",
        runtimes=runtimes.ONNX,
    )

    def open(self) -> About:
        about = super().open()
        # torch imports onnx only in mid-export, where a missing one would look like a refusal.
        self.declines, versions = runtimes.open_onnx()
        if torch_history.installed() < (2, 6):  # the manual offers dynamo=True from 2.6 on
            options = {**self.contract.options, "exporter": ("legacy",)}
            self.contract = replace(self.contract, options=options)
        elif not importlib.util.find_spec("onnxscript"):
            raise Unavailable("the default exporter needs onnxscript")
        device = f"cpu (onnxruntime {versions['onnxruntime']})"
        return replace(about, device=device, companions={**about.companions, **versions})

    def derived_script(self, job: Job) -> Script:
        program = TorchProgram(job)
        exporter = job.options["exporter"]
        if exporter == "legacy" and job.dtype in ("uint16", "uint32", "uint64"):
            raise Unsupported(f"the legacy exporter's JitScalarType has no {job.dtype}")
        if len(job.outputs) > 1:
            raise Unsupported("only the first output of an exported model is read")
        module = f"class Net(torch.nn.Module):\n    def forward(self, t): return {program.body}"
        sizes = _OPEN_SIZES[exporter] if job.options["shapes"] == "dynamic" else ""
        call = "\n".join([*program.before, module, _EXPORT[exporter].format(sizes)])
        return Script(_IMPORTS, call, program.args, load="t = torch.from_numpy(x)")

    def unconverted(self, job: Job) -> str:
        program = TorchProgram(job)
        source = "\n".join([*program.before, f"y = ({program.body}).numpy()"])
        return source.format(**{name: name for name in program.args})

    def converted(self, job: Job, runtime: str) -> str:
        return runtimes.on_onnx(runtime, job, "model")

    def own(self, job: Job, runtime: str) -> str:
        return runtimes.on_onnx(runtime, job, repr(runtimes.own_onnx(job)))
