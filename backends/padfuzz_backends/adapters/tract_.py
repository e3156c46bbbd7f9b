"""tract, an ONNX runtime in Rust."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

from ..adapter import About, Adapter, Job, Script
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from ..source import imported
from .dtypes import PLAIN_DTYPES
from .onnx_compiler import forms, inference

_OPERATORS = "https://github.com/sonos/tract/tree/main/onnx/src/ops"
# It loads only from a path, and would take an output's open sizes for a contradiction.
_LOAD = """\
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, 'model.onnx').write_bytes({{model}})
    net = tract.onnx().{load}(pathlib.Path(folder, 'model.onnx'))
for at in range(net.output_count()): net.set_output_fact(at, None)
"""

# A fact is printed as its sizes and then its dtype, as in "1,2,f32".
_INFER = """\
*sizes, _ = str(net.{typed}().output_fact(0)).split(',')
y = np.array([int(size) for size in sizes if size.lstrip('-').isdigit()])"""
# An int64 output may be in its type for sizes, which must be converted to be read.
_READ = """\
kinds = [each.type.tensor_type.elem_type for each in onnx.load_from_string(model).graph.output]
plain = lambda out, kind: out.convert_to(tract.DatumType.I64) if kind == 7 else out
outputs = [each.to_numpy() for each in map(plain, results, kinds)]"""


class Tract(Adapter):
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
        ops=onnx_.having("fold", "lp-pool"),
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

    def script(self, job: Job) -> Script:
        if job.observe == "shape":
            return inference(job, self.imports, self._load + _INFER.format(typed=self._typed))
        graph = onnx_.build(job)
        # A Cast to int64 gives tract's type for sizes, which must be converted to be read.
        sizes = any(step.get("to") == "int64" for step in job.ops) and forms(job)[0][1] == "int64"
        read = "out" + ".convert_to(tract.DatumType.I64)" * sizes + ".to_numpy()"
        run = f"[{read} for out in net.{self._typed}().into_runnable().run([x])]"
        call = f"{self._load}{onnx_.results(job)} = {run}"
        return Script(
            self.imports, call, {"model": graph.model}, note=graph.text, model=graph.model
        )

    def any_model(self) -> str:
        run = f"results = net.{self._typed}().into_runnable().run(list(feeds.values()))"
        return f"{self._load.format(model='model')}{run}\n{_READ}"
