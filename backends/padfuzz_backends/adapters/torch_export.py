"""torch's two ONNX exporters. The exported model runs on ONNX Runtime's CPU provider."""

from __future__ import annotations

import importlib.util
from dataclasses import replace

import numpy as np

from ..adapter import About, Job, Script, Unavailable, Unsupported
from ..contract import DTYPES, ML_DTYPES
from . import onnx_graph, torch_history
from .torch_derived import Derived, functional_pad
from .torch_spelling import CONTRACT

_IMPORTS = "import io\nimport onnxruntime as ort\nimport torch\nimport torch.nn.functional as F"
_EXPORT = {
    "dynamo": "model = torch.onnx.export(Pad().eval(), (t,), input_names=['x'], dynamo=True, "
    "verbose=False).model_proto.SerializeToString()",
    "legacy": "torch.onnx.export(Pad(), (t,), file := io.BytesIO(), input_names=['x'], "
    "dynamo=False)\nmodel = file.getvalue()",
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
        CONTRACT,
        source=f"{CONTRACT.source} and https://docs.pytorch.org/docs/stable/onnx",
        # ONNX Runtime cannot take the others as NumPy arrays.
        dtypes=tuple(d for d in DTYPES if d not in ML_DTYPES and "complex" not in d),
        layouts=("contiguous",),  # a model has no layout
        routes=("pad",),
        options={"exporter": ("dynamo", "legacy"), "span": CONTRACT.options["span"]},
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
        return replace(about, device=f"cpu (onnxruntime {ort.__version__})")

    def spell(self, job: Job) -> Script:
        pad, args = functional_pad(job)
        legacy = job.options["exporter"] == "legacy"
        if legacy and job.dtype in ("uint16", "uint32", "uint64"):
            raise Unsupported(f"the legacy exporter's JitScalarType has no {job.dtype}")
        # The legacy exporter writes a wrap as slices. All else becomes a Pad node.
        sliced = legacy and job.mode == "wrap"
        if not sliced and not _runtime_takes(job):
            raise Unsupported("ONNX Runtime refuses this Pad, however it was exported")
        module = f"class Pad(torch.nn.Module):\n    def forward(self, t): return {pad}"
        call = "\n".join([module, _EXPORT[job.options["exporter"]], _RUN])
        return Script(_IMPORTS, call, args, load="t = torch.from_numpy(x)")


def _runtime_takes(job: Job) -> bool:
    """The runtime's own refusals belong to the onnxruntime backend, not to torch."""
    import onnxruntime as ort

    model = onnx_graph.build(job._replace(options={"opset": "19"})).model
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, {"x": np.zeros(job.shape, job.dtype)})
    except Exception:
        return False
    return True
