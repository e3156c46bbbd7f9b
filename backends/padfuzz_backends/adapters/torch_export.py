"""torch's two ONNX exporters. The exported model runs on ONNX Runtime's CPU provider."""

from __future__ import annotations

import importlib.util
import itertools
from dataclasses import replace

import numpy as np

from ..adapter import About, Job, Script, Unavailable, Unsupported
from ..dialects import onnx_
from ..dialects.torch_ import Program
from . import torch_history
from .dtypes import PLAIN_DTYPES
from .torch_ import ON_CPU
from .torch_derived import Derived

_IMPORTS = "import io\nimport onnxruntime as ort\nimport torch\nimport torch.nn.functional as F"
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
# With its optimiser off, ONNX Runtime runs the graph that the exporter wrote.
_RUN = """\
options = ort.SessionOptions(); options.intra_op_num_threads = 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
session = ort.InferenceSession(model, options, providers=['CPUExecutionProvider'])
y = session.run(None, dict(x=x) if session.get_inputs() else dict())[0]"""


class Exporter(Derived):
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
    )

    def open(self) -> About:
        import onnxruntime as ort

        about = super().open()
        # torch imports these only in mid-export, where a missing one would look like a refusal.
        importlib.import_module("onnx")
        if torch_history.installed() < (2, 6):  # the manual offers dynamo=True from 2.6 on
            options = {**self.contract.options, "exporter": ("legacy",)}
            self.contract = replace(self.contract, options=options)
        elif not importlib.util.find_spec("onnxscript"):
            raise Unavailable("the default exporter needs onnxscript")
        ort.set_default_logger_severity(4)
        # A sound model for which ONNX Runtime has no kernel says nothing about the exporter.
        self.declines = (ort.capi.onnxruntime_pybind11_state.NotImplemented,)
        device = f"cpu (onnxruntime {ort.__version__})"
        return replace(
            about, device=device, companions={**about.companions, "onnxruntime": ort.__version__}
        )

    def spell(self, job: Job) -> Script:
        program, exporter = Program(job), job.options["exporter"]
        legacy = exporter == "legacy"
        if legacy and job.dtype in ("uint16", "uint32", "uint64"):
            raise Unsupported(f"the legacy exporter's JitScalarType has no {job.dtype}")
        if len(job.outputs) > 1:
            raise Unsupported("only the first output of an exported model is read")
        # The legacy exporter writes a wrap as slices. All else becomes the nodes that we would.
        sliced = legacy and job.mode == "wrap" and [step["op"] for step in job.ops] == ["pad"]
        if not sliced and not _runtime_takes(job):
            raise Unsupported("ONNX Runtime refuses these nodes, however they were exported")
        module = f"class Net(torch.nn.Module):\n    def forward(self, t): return {program.body}"
        sizes = _OPEN_SIZES[exporter] if job.options["shapes"] == "dynamic" else ""
        call = "\n".join([*program.before, module, _EXPORT[exporter].format(sizes), _RUN])
        return Script(_IMPORTS, call, program.args, load="t = torch.from_numpy(x)")


def _runtime_takes(job: Job) -> bool:
    """The runtime's own refusals belong to the onnxruntime backend, not to torch."""
    import onnxruntime as ort

    # An exporter writes "same" out as pads, and unfold as gathers that any runtime has.
    steps = [
        {**step, "auto_pad": "NOTSET", "pads": step["sides"]} if "sides" in step else step
        for step in itertools.takewhile(lambda step: step["op"] != "unfold", job.ops)
    ]
    if not steps:
        return True
    model = onnx_.build(job._replace(options={"opset": "19"}, ops=tuple(steps))).model
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, {"x": np.zeros(job.shape, job.dtype)})
    except Exception:
        return False
    return True
