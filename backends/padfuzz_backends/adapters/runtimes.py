"""Source that runs a model which a rewriter or a converter wrote. It only shows what that means."""

from __future__ import annotations

from ..adapter import Job, Step, Unsupported
from ..dialects import onnx_

# With its optimiser off, a runtime runs the graph that was written.
_ONNX = {
    "onnxruntime": """\
import onnxruntime as ort; options = ort.SessionOptions()  # it only shows what the model means
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
options.intra_op_num_threads = 1
session = ort.InferenceSession({model}, options, providers=['CPUExecutionProvider'])
{results} = session.run(None, dict(x={x}) if session.get_inputs() else dict())""",
    "onnx-reference": """\
import onnx.reference  # it only shows what the model means, and would run an invalid one
onnx.checker.check_model({model}, full_check=True)
{results} = onnx.reference.ReferenceEvaluator({model}).run(None, dict(x={x}))""",
}
ONNX = tuple(_ONNX)


def on_onnx(runtime: str, job: Job, model: str, x: str = "x") -> str:
    """`model` and `x` are source for its bytes and its input."""
    return _ONNX[runtime].format(results=onnx_.results(job), model=model, x=x)


def own_onnx(job: Job) -> bytes:
    """The job as a converter would write it, with its pads worked out. Raises Unsupported."""
    steps = tuple(map(_explicit, job.ops))
    job = job._replace(options={"opset": "19"}, ops=steps)
    if any(s["op"] not in onnx_.CONTRACT.ops or s.get("mode") == "symmetric" for s in steps):
        raise Unsupported("ONNX has no such operator")
    return onnx_.build(job).model


def _explicit(step: Step) -> Step:
    if "sides" not in step:
        return step
    step = {**step, "auto_pad": "NOTSET", "pads": step["sides"]}
    if step["op"] != "conv-transpose":
        return step
    axes = zip(
        step["shape"][2:],
        step["out"][2:],
        step["kernel"],
        step["strides"],
        step["dilations"],
        step["sides"],
    )
    extra = [out + sum(pads) - (n - 1) * s - (k - 1) * d - 1 for n, out, k, s, d, pads in axes]
    return {**step, "output_shape": (), "output_padding": tuple(extra)}


def open_onnx() -> tuple[tuple[type[BaseException], ...], dict[str, str]]:
    """The errors by which a runtime says that it has no kernel, and the runtimes' versions."""
    import onnx.reference
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    versions = {"onnx": onnx.__version__, "onnxruntime": ort.__version__}
    return (ort.capi.onnxruntime_pybind11_state.NotImplemented,), versions
