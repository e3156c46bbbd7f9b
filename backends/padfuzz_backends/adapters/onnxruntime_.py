"""ONNX Runtime, on each of its execution providers."""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
from dataclasses import replace
from typing import Any, Mapping, Sequence

import numpy as np

from ..adapter import GUARD, About, Job, ModelScript, Script, Unavailable, Unsupported
from ..contract import ML_DTYPES, PLAIN_LAYOUTS
from ..dialects import onnx_
from ..dialects.onnx_model import Graph, Node, Value, element_type, newest_opset
from ..source import bits_dtype, imported, threads
from .history import release
from .onnx_adapter import ModelCall, OnnxAdapter

_KERNELS = "https://onnxruntime.ai/docs/reference/operators/OperatorKernels.html"
_LEVELS = {
    "on": "ORT_ENABLE_ALL",
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
}
# How ONNX Runtime says that its tables of kernels and types have no entry for a node.
_NO_KERNEL = (
    "Could not find an implementation for",
    "is not currently registered or supported",
    "fallback to CPU EP has been",
    "Provider type for",  # "... is not set": beside a device, a node that no provider has taken
)
# The binding's `run` takes and gives no bfloat16 or float8, so their bits go in and out.
_AS_BITS = """\
typed = lambda a: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(a, {code})
arrays = dict((name, np.array(a, order='C')) for name, a in $feeds.items())
wrap = lambda a: typed(a) if a.dtype == x.dtype else ort.OrtValue.ortvalue_from_numpy(a)
[out] = session.run_with_ort_values(None, dict(zip(arrays, map(wrap, arrays.values()))))
size = int(np.prod(out.shape(), dtype=np.int64)) * x.itemsize
y = np.frombuffer(ctypes.string_at(out.data_ptr(), size), x.dtype).reshape(out.shape())"""

_DECLARED = """
y = np.array([n for n in session.get_outputs()[0].shape if isinstance(n, int)], np.int64)"""
NO_CPU_FALLBACK = "options.add_session_config_entry('session.disable_cpu_ep_fallback', '1')"
_OLDEST_OPSET = 10  # that padfuzz draws, and that every release reads
_MOST_KERNEL_KEYS = 10_000  # a device's keys hold attributes, so their number has no other bound


class OrtCpu(OnnxAdapter):
    provider = "CPUExecutionProvider"
    imports = "import onnxruntime as ort"
    contract = replace(
        onnx_.CONTRACT,
        source=f"{onnx_.CONTRACT.source} and {_KERNELS}",
        layouts=(*PLAIN_LAYOUTS, "unaligned", "read-only"),  # the binding copies any other
        takes=dict.fromkeys(("conv", "conv-transpose", "average-pool"), ("float32", "float16")),
        timeout=10,
        batch=1000,
        together=True,
        observes=("values", "shape"),
    )

    def __init__(self) -> None:
        self._scripts: dict[object, Script] = {}  # for jobs that differ only in what is fed
        self._kernels: dict[tuple[Any, ...], bool] = {}

    def open(self) -> About:
        import onnx
        import onnxruntime as ort

        if self.provider not in ort.get_available_providers():
            raise Unavailable(f"this onnxruntime has no {self.provider}")
        ort.set_default_logger_severity(4)
        readable = (n for n in range(newest_opset(), _OLDEST_OPSET, -1) if _reads(n))
        opsets = onnx_.opsets(next(readable, _OLDEST_OPSET))
        default = next(
            (opset for opset in opsets if self._has_pad_kernel(opset, "float32")), opsets[0]
        )
        if why := self._why_not_placed(default):
            raise Unavailable(f"{self.provider} cannot create a session on this machine: {why}")
        opsets = opsets[opsets.index(default) :]
        dtypes = self.contract.dtypes
        if not hasattr(getattr(ort, "OrtValue", None), "ortvalue_from_numpy_with_onnx_type"):
            dtypes = tuple(dtype for dtype in dtypes if dtype not in ML_DTYPES)
        if self.provider == OrtCpu.provider:  # a device's sessions are too slow to ask up front
            dtypes = tuple(
                d for d in dtypes if any(self._has_pad_kernel(opset, d) for opset in opsets)
            )
        options = {"opset": opsets, **onnx_.SPELLINGS, "optimiser": tuple(_LEVELS), **GUARD}
        self.contract = replace(self.contract, dtypes=dtypes, options=options)
        device = self.provider.replace("ExecutionProvider", "").lower()
        return About(ort.__version__, device, "onnxruntime", companions={"onnx": onnx.__version__})

    def setup_source(self, optimiser: str) -> str:
        return self.session_source("$model", optimiser)

    def run_source(self, call: ModelCall) -> str:
        job = call.job
        source = "$results = session.run(None, $feeds)"
        if job and job.dtype in ML_DTYPES:
            source = _AS_BITS.format(code=element_type(job.dtype))
        if job and job.observe == "shape":
            source += _DECLARED
        return source

    def model_script(self, optimiser: str) -> ModelScript:
        script = super().model_script(optimiser)
        # A device leaves the nodes that work out sizes to the CPU, so a real model needs both.
        lines = [line for line in script.call.splitlines() if line != NO_CPU_FALLBACK]
        if optimiser == "off":  # the reference, whose Shape nodes must not keep every tensor alive
            lines.insert(1, "options.execution_order = ort.ExecutionOrder.PRIORITY_BASED")
        return script._replace(call="\n".join(lines))

    def script(self, job: Job) -> Script:
        fed = None if job.dtype in ML_DTYPES else onnx_.fed_pad(job)
        if fed is None:
            return self._script(job)
        key, feeds = fed
        if key not in self._scripts:
            self._scripts[key] = self._script(job)
        known = self._scripts[key]
        return Script(known.imports, known.call, feeds, "", known.setup, known.note, known.model)

    def _script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        if not self._has_kernels(job, graph):
            opset = job.options["opset"]
            raise Unsupported(f"{self.provider} has no kernel for this dtype at opset {opset}")
        if job.dtype not in ML_DTYPES:
            return self.graph_script(job, graph)
        bits = {
            name: array.view(bits_dtype(job.dtype)) if array.dtype == job.dtype else array
            for name, array in graph.feeds.items()
        }
        script = self.graph_script(job, graph._replace(feeds=bits))
        return replace(script, imports=f"import ctypes\n{self.imports}", bits=True)

    def check(self, job: Job) -> None:
        if job.dtype in ML_DTYPES:
            raise Unsupported("it needs a call of its own")

    def kind(self, job: Job) -> object:
        return job.options["opset"], job.options["optimiser"]

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        graphs = {}
        for at, job in enumerate(jobs):
            with contextlib.suppress(Unsupported):
                graph = onnx_.build(job, tag=f"_{at}")
                if self._has_kernels(job, graph):
                    graphs[at] = graph
        results, variables = self.run_packed(graphs, jobs, inputs)
        inferring = [at for at in graphs if jobs[at].observe == "shape"]
        if inferring:
            declared = {output.name: output.shape for output in variables["session"].get_outputs()}
            for at in inferring:
                sizes = declared[graphs[at].outputs[0].name]
                results[at] = {"y": np.array([n for n in sizes if isinstance(n, int)], np.int64)}
        return results

    def observe(self, job: Job) -> str:
        """Whether the optimiser really folded a Pad into the window after it."""
        pad, *rest = job.ops
        if len(rest) != 1 or "kernel" not in rest[0] or job.options["optimiser"] == "off":
            return ""
        if pad["op"] != "pad" or pad["mode"] != "constant" or pad["value"]:
            return ""  # looking costs a second session, and only a pad of zeros can be folded
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "optimised.onnx")
            save = f"options.optimized_model_filepath = {path!a}\n"
            self._session(onnx_.build(job).model, "basic", save)
            nodes = onnx.load(path).graph.node
        return "not fused" if any(node.op_type == "Pad" for node in nodes) else "fused"

    def session_source(self, model: str, optimiser: str, extra: str = "") -> str:
        """Return source that sets `session`. `model` is source, and `extra` sets more options."""
        # Without the arena, outputs come from malloc, where unwritten cells are poisoned.
        return (
            "options = ort.SessionOptions()\n"
            f"options.intra_op_num_threads, options.enable_cpu_mem_arena = {threads()}, False\n"
            f"options.graph_optimization_level = ort.GraphOptimizationLevel.{_LEVELS[optimiser]}\n"
            f"{extra}{self.create_source(model)}"
        )

    def create_source(self, model: str) -> str:
        provider = self.provider_source()
        return f"session = ort.InferenceSession({model}, options, providers=[{provider}])"

    def provider_source(self) -> str:
        return repr(self.provider)

    def _session(self, model: bytes, optimiser: str, extra: str = "") -> Any:
        scope = {**imported(self.imports), "model": model}
        exec(self.session_source("model", optimiser, extra), scope)
        return scope["session"]

    def _has_pad_kernel(self, opset: str, dtype: str) -> bool:
        job = Job.plain((2,), dtype, ((1, 1),), opset=opset, pads="input")
        try:
            return self._has_kernels(job, onnx_.build(job))
        except Unsupported:
            return False

    def _why_not_placed(self, opset: str) -> str:
        """Return why the provider does not start, or "" if it does.

        One that cannot start leaves its work to the CPU's, and only prints why.
        """
        model = onnx_.build(Job.plain((2,), "float32", ((1, 1),), opset=opset)).model
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                session = self._session(model, "off")
        except Exception as error:
            return " ".join(f"{printed.getvalue()} {error}".replace("*", "").split())
        if session.get_providers()[0] == self.provider:
            return ""
        return " ".join(printed.getvalue().replace("*", "").split()) or "the CPU's took its place"

    def _has_kernels(self, job: Job, graph: Graph) -> bool:
        """Whether the provider has a kernel for each node, found by making a session.

        A session that fails for another reason counts as a yes, so that the run shows the refusal.
        """
        key = self.kernel_key(job, graph)
        if key not in self._kernels:
            try:
                self._session(graph.model, "off")
            except Exception as error:
                if not any(words in str(error) for words in _NO_KERNEL):
                    return True
                self._kernels[key] = False
            self._kernels.setdefault(key, True)
        return self._kernels[key]

    def kernel_key(self, job: Job, graph: Graph) -> tuple[Any, ...]:
        """Return all that decides whether the provider has kernels for a graph."""
        nodes = [node.op for node in graph.nodes]
        dtypes = [(step["dtype"], step.get("weight_dtype")) for step in job.ops]
        return (job.options["opset"], *nodes, *dtypes)


def _reads(opset: int) -> bool:
    """Whether this release knows an opset at all."""
    import onnxruntime as ort

    x, y = (Value(name, "float32", (1,)) for name in "xy")
    model = Graph(opset, (Node("Relu", "", ("x",), ("y",)),), (x,), (), (y,)).model
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        ort.InferenceSession(model, options, providers=[OrtCpu.provider])
    except Exception:
        return False
    return True


class Device(OrtCpu):
    """A provider other than the CPU's. A case may not fall back to the CPU."""

    contract = replace(
        OrtCpu.contract, pace="medium", timeout=30, batch=0, together=False, winograd=True
    )

    def open(self) -> About:
        import onnxruntime as ort

        if release(ort.__version__) < (1, 16):
            raise Unavailable("before 1.16, onnxruntime cannot be kept from running on the CPU")
        return super().open()

    def create_source(self, model: str) -> str:
        return f"{NO_CPU_FALLBACK}\n{super().create_source(model)}\nsession.disable_fallback()"

    def observe(self, job: Job) -> str:
        return ""  # a graph with compiled nodes cannot be saved

    def kernel_key(self, job: Job, graph: Graph) -> tuple[Any, ...]:
        """A device takes or leaves a window by its attributes too."""
        if len(self._kernels) > _MOST_KERNEL_KEYS:
            self._kernels.clear()
        windows = [node for node in graph.nodes if node.op not in ("Pad", "Constant")]
        return (*super().kernel_key(job, graph), *windows)


class OrtCuda(Device):
    provider = "CUDAExecutionProvider"
    # From 1.21 on, this finds the CUDA and cuDNN that pip installs.
    imports = "import onnxruntime as ort\nif hasattr(ort, 'preload_dlls'): ort.preload_dlls()"

    def provider_source(self) -> str:
        """TF32 rounds each factor to 11 bits. Before 1.18 only NVIDIA_TF32_OVERRIDE stops it."""
        import onnxruntime as ort

        settable = release(ort.__version__) >= (1, 18)
        return f"({self.provider!r}, dict(use_tf32=0))" if settable else super().provider_source()


class OrtDirectMl(Device):
    provider = "DmlExecutionProvider"
    kept_setups = 1  # each session holds a device and its heaps

    def create_source(self, model: str) -> str:
        return "options.enable_mem_pattern = False\n" + super().create_source(model)
