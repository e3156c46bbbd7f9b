"""ONNX optimisers.

A rewritten case is read back as padfuzz's operators, and the oracle evaluates those. A runtime
runs the rewritten model only where it cannot be read back.
"""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace
from typing import Any, Mapping

import numpy as np

from ..adapter import CHANGED, UNCHANGED, About, Job, ModelScript, Script, Unavailable, Unsupported
from ..dialects import onnx_, onnx_read
from ..dialects.onnx_model import newest_opset
from ..dialects.onnx_walk import Visit, Walk
from ..source import imported
from . import runtimes, user_code
from .onnx_adapter import ModelCall, OnnxAdapter


class Rewriter(OnnxAdapter):
    package: str
    rewrite: str  # an expression, with {} for the model

    def open(self) -> About:
        self.prepare()
        versions = {name: importlib.metadata.version(name) for name in (self.package, "onnx")}
        return About(versions.pop(self.package), "cpu", self.package, companions=versions)

    def prepare(self) -> None:
        imported(self.imports)
        importlib.import_module("onnx.reference")
        spellings = {**onnx_.SPELLINGS, "pads": ("constant", "node", "ints", "computed")}
        spellings.update(shapes=("static", "open"), quantised=("operator",))
        self.contract = replace(
            onnx_.CONTRACT,
            dtypes=("float32", "float64", "int32", "int64", "float16", "int8", "uint8"),
            layouts=("contiguous",),
            options={"opset": onnx_.opsets(newest_opset()), **spellings},
            classes=("ordinary", "open"),  # a rewriter need not notice that a model cannot run
            empty=False,  # the oracle has no window over an empty axis, which a fold can leave
            rewrites=True,
            runtimes=runtimes.ONNX,
            timeout=20,
        )

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        if not _infers(graph.model):
            raise Unsupported("onnx's own inference, which rewriters lean on, fails on this model")
        return self.graph_script(job, graph)

    def run_source(self, call: ModelCall) -> str:
        rewrite = f"rewritten = {self.rewrite.format('onnx.load_from_string($model)')}\n"
        if call.job:
            return rewrite + "onnx.checker.check_model(rewritten)"
        model = "rewritten.SerializeToString()"
        return rewrite + runtimes.run_source("onnxruntime", model, "$feeds", "$results")

    def model_script(self, optimiser: str) -> ModelScript:
        # Among the imports, a missing runtime is an error and not the rewriter's refusal.
        script = super().model_script(optimiser)
        return script._replace(imports=f"{script.imports}\nimport onnxruntime")

    def evaluation(self, job: Job, runtime: str, model: str) -> str:
        # A rewriter may change the original in place, so that is taken from its bytes.
        source = "model" if model == "original" else "rewritten.SerializeToString()"
        return runtimes.on_onnx(runtime, job, source)

    def read_rewritten(
        self, job: Job, scope: Mapping[str, Any]
    ) -> tuple[list[dict[str, Any]], str]:
        import onnx

        before = _chain(onnx.load_from_string(scope["model"]), job)
        after = _chain(scope["rewritten"], job)
        return after, UNCHANGED if repr(before) == repr(after) else CHANGED


def _infers(model: bytes) -> bool:
    import onnx

    try:
        onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def _chain(model: Any, job: Job) -> list[dict[str, Any]]:
    """Return the fields of each operator from the input to the output. Raises Unreadable."""
    from onnx import numpy_helper

    tensor: Any = Walk(model, {"x": job.shape}, numpy_helper.to_array).outputs[0]
    chain = []
    while tensor.maker and tensor.value is None:
        try:
            chain.append({**onnx_read.fields(tensor.maker), **_weights(tensor.maker, job)})
        except onnx_read.Unreadable as why:
            raise onnx_read.Unreadable(f"at its {tensor.maker.op} node, {why}") from None
        tensor = tensor.maker.inputs[0]
    if tensor.value is not None or tensor.stored is not None:
        raise onnx_read.Unreadable("its output is a constant")
    return chain[::-1] or [{"op": "pad", "pads": [[0, 0]] * len(job.shape)}]


def _weights(visit: Visit, job: Job) -> dict[str, Any]:
    """Return a convolution's field `weights`. Raises Unreadable if the rewrite changed them.

    A chain has one convolution at most, so no sound rewrite needs to change its weights.
    """
    from onnx import numpy_helper

    if not onnx_read.weights(visit):
        return {}
    step = next((step for step in job.ops if "w" in step), {})
    held = [numpy_helper.to_array(t.stored) for t in visit.inputs if t and t.stored is not None]
    for name in "wb" if step.get("bias") else "w":
        if not step or not any(np.array_equal(eval(step[name], {"np": np}), a) for a in held):
            raise onnx_read.Unreadable("it has other weights")
    return {"weights": step["weights"]}


class Optimizer(Rewriter):
    package = "onnxoptimizer"
    imports = "import onnx, onnxoptimizer"
    rewrite = "onnxoptimizer.optimize({})"


class Simplifier(Rewriter):
    package = "onnxsim"
    imports = "import onnx, onnxsim"
    rewrite = "onnxsim.simplify({})[0]"


class Slim(Rewriter):
    package = "onnxslim"
    imports = "import onnx, onnxslim"
    rewrite = "onnxslim.slim({})"


class OnnxScript(Rewriter):
    package = "onnxscript"
    imports = "import onnx, onnxscript.optimizer"
    rewrite = "onnxscript.optimizer.optimize({})"


class UserRewriter(Rewriter):
    rewrite = "rewrite({})"

    def __init__(self, target: str) -> None:
        self._code = user_code.load(target, "rewrite")
        self._code.require_call("model")
        self.imports = f"import onnx\n{self._code.imports}"
        self.declines = self._code.declines

    def open(self) -> About:
        try:
            self.prepare()
        except ImportError:
            raise Unavailable("writing models needs onnx: install padfuzz's [onnx] extra") from None
        self.contract = self._code.contract(self.contract)
        return self._code.about
