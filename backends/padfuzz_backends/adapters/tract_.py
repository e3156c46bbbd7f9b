"""tract, an ONNX runtime in Rust."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Job, Script
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from ..source import imported
from .dtypes import PLAIN_DTYPES
from .onnx_adapter import ModelCall, OnnxAdapter, inference_script, output_forms

_OPERATORS = "https://github.com/sonos/tract/tree/main/onnx/src/ops"
# It loads only from a path, and would take an output's open sizes for a contradiction.
_LOAD = """\
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, 'model.onnx').write_bytes($model)
    net = tract.onnx().{load}(pathlib.Path(folder, 'model.onnx'))
for at in range(net.output_count()): net.set_output_fact(at, None)
"""

# A fact is printed as its sizes and then its dtype, as in "1,2,f32".
_INFER = """\
*sizes, _ = str(net.{typed}().output_fact(0)).split(',')
y = np.array([int(size) for size in sizes if size.lstrip('-').isdigit()])"""
# An int64 output may be in its type for sizes, which must be converted to be read.
_READ = """\
kinds = [each.type.tensor_type.elem_type for each in onnx.load_from_string($model).graph.output]
plain = lambda out, kind: out.convert_to(tract.DatumType.I64) if kind == 7 else out
$results = [each.to_numpy() for each in map(plain, results, kinds)]"""


class Tract(OnnxAdapter):
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source} and {_OPERATORS}",
        modes=("constant", "edge", "reflect"),
        dtypes=PLAIN_DTYPES,
        layouts=("contiguous",),
        # Its manual has users fix the input's sizes, and its Pad takes constant operands.
        options={
            "opset": onnx_.opsets(newest_opset()),
            **onnx_.SPELLINGS,
            "pads": ("constant", "node", "ints", "computed"),
            "shapes": ("static",),
        },
        ops=onnx_.common_ops_and("conv-integer", "conv-quantised"),
        observes=("values", "shape"),
        timeout=10,
    )
    imports = (
        "import os; os.environ['RUST_BACKTRACE'] = '0'  # or each error takes long to word\n"
        "import pathlib, tempfile, tract"
    )

    def open(self) -> About:
        tract = imported(self.imports)["tract"]
        renamed = hasattr(tract.onnx(), "load")
        self._load = _LOAD.format(load="load" if renamed else "model_for_path")
        self._typed = "into_model" if renamed else "into_optimized"
        return About(importlib.metadata.version("tract"), "cpu", "tract")

    def run_source(self, call: ModelCall) -> str:
        run = f"net.{self._typed}().into_runnable().run($inputs)"
        if call.job is None:
            return f"{self._load}results = {run}\n{_READ}"
        read = "out.to_numpy()"
        if _gives_sizes(call.job):
            read = "out.convert_to(tract.DatumType.I64).to_numpy()"
        return f"{self._load}$results = [{read} for out in {run}]"

    def script(self, job: Job) -> Script:
        if job.observe == "shape":
            infer = self._load + _INFER.format(typed=self._typed)
            return inference_script(job, self.imports, infer)
        return super().script(job)


def _gives_sizes(job: Job) -> bool:
    """Whether the output is in tract's type for sizes, which a Cast to int64 gives."""
    _, dtype = output_forms(job)[0]
    return dtype == "int64" and any(step.get("to") == "int64" for step in job.ops)
