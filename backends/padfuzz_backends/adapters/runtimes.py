"""Source that runs the model that a rewriter or a converter wrote, to see what it computes."""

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
{results} = session.run(None, {feeds})""",
    "onnx-reference": """\
import onnx.reference  # it only shows what the model means, and would run an invalid one
onnx.checker.check_model({model}, full_check=True)
{results} = onnx.reference.ReferenceEvaluator({model}).run(None, {feeds})""",
}
ONNX = tuple(_ONNX)


def run_source(runtime: str, model: str, feeds: str, results: str) -> str:
    """Return source that runs a model. The last three arguments are source too."""
    return _ONNX[runtime].format(model=model, feeds=feeds, results=results)


def on_onnx(runtime: str, job: Job, model: str, x: str = "x") -> str:
    """Return source that sets a job's outputs. `model` and `x` are source for bytes and input."""
    feeds = f"dict(x={x})"
    if runtime == "onnxruntime":  # it refuses a feed for an input that was folded away
        feeds += " if session.get_inputs() else dict()"
    return run_source(runtime, model, feeds, f"[{', '.join(job.outputs)}]")


def own_onnx(job: Job) -> bytes:
    """Return the job as a model with explicit pads, as converters write. Raises Unsupported."""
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
    """Load the runtimes. Return the errors that mean "no kernel", and the versions."""
    import onnx.reference
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    versions = {"onnx": onnx.__version__, "onnxruntime": ort.__version__}
    return (ort.capi.onnxruntime_pybind11_state.NotImplemented,), versions
