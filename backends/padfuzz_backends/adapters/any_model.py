"""Each ONNX backend's way to run a model that padfuzz's dialect did not write.

A source is its imports, and then lines that make the list `outputs` of the bytes `model` and the
dict `feeds`. The worker runs that text and repro.py prints it.
"""

from __future__ import annotations

import functools
from typing import Tuple

from ..adapter import Adapter, Job
from . import onnx_compiler, onnx_function, onnx_reference, onnxruntime_, opencv_dnn, rewriters
from .tinygrad_ import Tinygrad
from .tract_ import Tract
from .wonnx_ import Wonnx

Source = Tuple[str, str]
_OUTPUTS = "declared = onnx.load_from_string(model).graph.output\n"
_FORMS = """\
kinds = [each.type.tensor_type for each in declared]
forms = [(len(k.shape.dim), onnx.helper.tensor_dtype_to_np_dtype(k.elem_type).name) for k in kinds]
"""
_UNOPTIMISED = """\
options = ort.SessionOptions(); options.intra_op_num_threads = 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
outputs = ort.InferenceSession(rewritten.SerializeToString(), options).run(None, feeds)"""
# It infers no shapes, and takes and gives flat lists.
_WONNX = """\
inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(model))
session = wonnx.Session.from_bytes(inferred.SerializeToString())
flat = session.run({name: array.ravel().tolist() for name, array in feeds.items()})
sizes = {y.name: [n.dim_value for n in y.type.tensor_type.shape.dim] for y in inferred.graph.output}
outputs = [np.float32(flat[name]).reshape(shape) for name, shape in sizes.items()]"""


@functools.singledispatch
def source(adapter: Adapter, optimiser: str) -> Source:
    """Empty if the backend takes no models."""
    return "", ""


@source.register(onnxruntime_.OrtCpu)
def _onnxruntime(adapter: onnxruntime_.OrtCpu, optimiser: str) -> Source:
    # A device leaves the nodes that work out sizes to the CPU, so a real session must allow that.
    lines = adapter.session_source(None, optimiser).splitlines()
    kept = [line for line in lines if "disable_cpu_ep_fallback" not in line]
    if optimiser == "off":  # the reference, whose Shape nodes must not keep every tensor alive
        kept.insert(1, "options.execution_order = ort.ExecutionOrder.PRIORITY_BASED")
    return adapter.imports, "\n".join([*kept, "outputs = session.run(None, feeds)"])


@source.register(onnx_compiler.Compiler)
def _compiler(adapter: onnx_compiler.Compiler, optimiser: str) -> Source:
    template = adapter.call(Job.plain((1,), "float32", ((0, 0),), optimiser=optimiser))
    forms = (_OUTPUTS + _FORMS) * ("{forms}" in template)
    call = template.format(model="model", forms="forms")
    return f"{adapter.imports}\nimport onnx", f"{forms}inputs = list(feeds.values())\n{call}"


@source.register(rewriters.Rewriter)
def _rewriter(adapter: rewriters.Rewriter, optimiser: str) -> Source:
    call = f"original = onnx.load_from_string(model)\nrewritten = {adapter.rewrite}\n{_UNOPTIMISED}"
    return f"{adapter.imports}\nimport onnxruntime as ort", call


@source.register(onnx_function.OnnxFunction)
def _function(adapter: onnx_function.OnnxFunction, optimiser: str) -> Source:
    return adapter._code.imports, "outputs = run(model, feeds)"


@source.register(onnx_reference.Reference)
def _reference(adapter: Adapter, optimiser: str) -> Source:
    imports = "from onnx.reference import ReferenceEvaluator"
    return imports, "outputs = ReferenceEvaluator(model).run(None, feeds)"


@source.register(opencv_dnn.Dnn)
def _opencv(adapter: opencv_dnn.Dnn, optimiser: str) -> Source:
    return "import cv2, onnx", (
        f"{_OUTPUTS}net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8){adapter.engine})\n"
        "for name, a in feeds.items(): net.setInput(cv2.Mat(a, wrap_channels=False), name)\n"
        "outputs = net.forward([each.name for each in declared])"
    )


@source.register(Tract)
def _tract(adapter: Tract, optimiser: str) -> Source:
    return f"{adapter.imports}, onnx", adapter.any_model()


@source.register(Tinygrad)
def _tinygrad(adapter: Tinygrad, optimiser: str) -> Source:
    call = "outputs = [each.numpy() for each in OnnxRunner(Tensor(model))(feeds).values()]"
    return adapter.imports, call


@source.register(Wonnx)
def _wonnx(adapter: Adapter, optimiser: str) -> Source:
    return "import onnx, wonnx", _WONNX
