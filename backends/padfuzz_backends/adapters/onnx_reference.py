"""The onnx package's reference evaluator and its shape inference."""

from __future__ import annotations

import importlib
from dataclasses import replace

import numpy as np

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import ML_DTYPES, Contract
from . import onnx_graph
from .history import release

_INFER = """\
inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string({model}), strict_mode=True)
y = np.array([dim.dim_value for dim in inferred.graph.output[0].type.tensor_type.shape.dim])"""


class Reference(Adapter):
    contract = Contract(
        onnx_graph.SPEC,
        onnx_graph.MODES,
        min_rank=1,
        routes=("pad", "shape-inference"),
        binding=onnx_graph.CROPS,
        timeout=10,
    )

    def open(self) -> About:
        import onnx

        version = release(onnx.__version__)
        if version < (1, 13):
            raise Unavailable("the reference evaluator came with onnx 1.13")
        importlib.import_module("onnx.reference")
        if version < (1, 19):  # until then it had stand-ins of its own for these
            plain = tuple(dtype for dtype in self.contract.dtypes if dtype not in ML_DTYPES)
            self.contract = replace(self.contract, dtypes=plain)
        opsets = onnx_graph.opsets(onnx.defs.onnx_opset_version())
        self.contract = replace(self.contract, options={"opset": opsets, **onnx_graph.SPELLINGS})
        return About(onnx.__version__, "cpu", "onnx", "onnx")

    def script(self, job: Job) -> Script:
        graph = onnx_graph.build(job)
        if job.route == "shape-inference":
            if job.mode != "constant" and 0 in job.shape:
                raise Unsupported("inference gives sizes, not whether there is a cell to copy")
            args = {"model": graph.model}
            return Script("import onnx", _INFER, args, note=graph.text, model=graph.model)
        if release(np.__version__) < (2, 0) and _repeats(job):
            raise Unsupported("the evaluator leaves this to numpy.pad, which is wrong in NumPy 1")
        return Script(
            "from onnx.reference import ReferenceEvaluator",
            f"y = evaluator.run(None, {onnx_graph.feed_source(graph)})[0]",
            graph.feeds,
            setup=f"evaluator = ReferenceEvaluator({graph.model!r})",
            note=graph.text,
            model=graph.model,
        )


def _repeats(job: Job) -> bool:
    """Whether a pad needs more than one copy of its axis."""
    if job.mode not in ("wrap", "reflect"):
        return False
    spare = job.mode == "reflect"
    return any(0 < n < max(pair) + spare for n, pair in zip(job.shape, job.pads))
