"""Any ONNX runtime, as a function `run(model, inputs)` that returns a list of arrays."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About, Job, Script, Unavailable
from ..dialects import onnx_
from . import user_code
from .onnx_adapter import ModelCall, OnnxAdapter


class OnnxFunction(OnnxAdapter):
    returns_anything = True

    def __init__(self, target: str) -> None:
        self._code = user_code.load(target, "run")
        self._code.require_call("model", "inputs")
        self.imports = self._code.imports
        self.declines = self._code.declines

    def open(self) -> About:
        try:
            import onnx
        except ImportError:
            raise Unavailable("writing models needs onnx: install padfuzz's [onnx] extra") from None
        widest = replace(
            onnx_.CONTRACT,
            layouts=("contiguous",),
            options={"opset": onnx_.opsets(onnx.defs.onnx_opset_version()), **onnx_.SPELLINGS},
            winograd=True,
        )
        self.contract = self._code.contract(widest)
        # Loading onnx's schemas is slow, and each fresh worker would otherwise do it again.
        onnx_.build(Job.plain((2,), "float32", ((1, 1),), opset=widest.options["opset"][0]))
        return self._code.about

    def run_source(self, call: ModelCall) -> str:
        return "$results = run($model, $feeds)"

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        # The function may write to what it is given.
        copies = {name: array.copy() for name, array in graph.feeds.items()}
        return self.graph_script(job, graph._replace(feeds=copies))
