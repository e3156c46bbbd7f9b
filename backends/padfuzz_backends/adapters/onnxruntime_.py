"""ONNX Runtime, on each of its execution providers."""

from __future__ import annotations

import functools
import os
import tempfile
from dataclasses import replace
from typing import Any

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import DTYPES, ML_DTYPES, Contract
from . import onnx_graph
from .history import release

_KERNELS = "https://onnxruntime.ai/docs/reference/operators/OperatorKernels.html"


class Cpu(Adapter):
    provider = "CPUExecutionProvider"
    imports = "import onnxruntime as ort"
    contract = Contract(
        f"{onnx_graph.SPEC} and {_KERNELS}",
        onnx_graph.MODES,
        # The Python binding cannot take bfloat16 or float8 as NumPy arrays.
        tuple(dtype for dtype in DTYPES if dtype not in ML_DTYPES),
        min_rank=1,
        routes=("pad", *onnx_graph.OPERATORS),
        binding=onnx_graph.CROPS,
        timeout=10,
        batch=1000,
    )

    def __init__(self) -> None:
        self._setup = functools.lru_cache(maxsize=1024)(self.session_source)

    def open(self) -> About:
        import onnx
        import onnxruntime as ort

        if self.provider not in ort.get_available_providers():
            raise Unavailable(f"this onnxruntime has no {self.provider}")
        ort.set_default_logger_severity(4)
        offered = onnx_graph.opsets(onnx.defs.onnx_opset_version())
        self._has_kernel = functools.lru_cache(maxsize=None)(self._loads)
        first = next((opset for opset in offered if self._has_kernel(opset, "float32")), None)
        if first is None:
            raise Unavailable(f"{self.provider} cannot create a session on this machine")
        opsets, dtypes = offered[offered.index(first) :], self.contract.dtypes
        if self.provider == Cpu.provider:  # a device's sessions are too slow to ask up front
            opsets = tuple(opset for opset in opsets if self._has_kernel(opset, "float32"))
            dtypes = tuple(dtype for dtype in dtypes if self._has_kernel(first, dtype))
        options = {"opset": opsets, **onnx_graph.SPELLINGS, "optimiser": ("on", "off")}
        self.contract = replace(self.contract, dtypes=dtypes, options=options)
        device = self.provider.replace("ExecutionProvider", "").lower()
        return About(ort.__version__, device, "onnxruntime", "onnxruntime")

    def script(self, job: Job) -> Script:
        graph = onnx_graph.build(job)
        if not self._has_kernel(job.options["opset"], job.dtype):
            raise Unsupported(f"{self.provider} has no Pad kernel for this dtype and opset")
        return Script(
            self.imports,
            f"y = session.run(None, {onnx_graph.feed_source(graph)})[0]",
            graph.feeds,
            setup=self._setup(graph.model, job.options["optimiser"] == "on"),
            note=graph.text,
            model=graph.model,
        )

    def observe(self, job: Job) -> str:
        """Whether the optimiser really folded the Pad into the operator after it."""
        if job.route == "pad" or job.options["optimiser"] == "off" or not any(map(any, job.pads)):
            return ""
        if job.mode != "constant" or job.value:
            return ""  # looking costs a second session, and only a pad of zeros can be folded
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "optimised.onnx")
            save = f"options.optimized_model_filepath = {path!a}\n"
            self._create(self.session_source(onnx_graph.build(job).model, True, save))
            nodes = onnx.load(path).graph.node
        return "not fused" if any(node.op_type == "Pad" for node in nodes) else "fused"

    def session_source(self, model: bytes, optimise: bool, extra: str = "") -> str:
        # Without the arena, outputs come from malloc, where unwritten cells are poisoned.
        source = (
            "options = ort.SessionOptions()\n"
            "options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False\n"
        )
        if not optimise:
            source += (
                "options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL\n"
            )
        return source + extra + self.create_source(model)

    def create_source(self, model: bytes) -> str:
        return f"session = ort.InferenceSession({model!r}, options, providers=[{self.provider!r}])"

    def _create(self, source: str) -> Any:
        scope: dict[str, Any] = {}
        exec(f"{self.imports}\n{source}", scope)
        return scope["session"]

    def _loads(self, opset: str, dtype: str) -> bool:
        """Whether the provider registers a Pad kernel: a session is made, and nothing is run."""
        options = {"opset": opset, "pads": "input"}
        job = Job((2,), dtype, ((1, 1),), "constant", 0, "contiguous", "pad", (), options)
        try:
            session = self._create(self.session_source(onnx_graph.build(job).model, False))
        except Exception:
            return False
        return bool(session.get_providers()[0] == self.provider)


class Device(Cpu):
    """A provider other than the CPU's, which would otherwise take over in silence."""

    contract = replace(
        Cpu.contract, routes=("pad", "pad-maxpool"), pace="medium", timeout=30, batch=0
    )

    def open(self) -> About:
        import onnxruntime as ort

        if release(ort.__version__) < (1, 16):
            raise Unavailable("before 1.16, onnxruntime cannot be kept from running on the CPU")
        return super().open()

    def create_source(self, model: bytes) -> str:
        return (
            "options.add_session_config_entry('session.disable_cpu_ep_fallback', '1')\n"
            f"{super().create_source(model)}\nsession.disable_fallback()"
        )

    def script(self, job: Job) -> Script:
        script = super().script(job)
        if job.route != "pad" and not self._places(script):
            raise Unsupported(f"{self.provider} leaves part of this graph to the CPU")
        return script

    def observe(self, job: Job) -> str:
        return ""  # a graph with compiled nodes cannot be saved

    def _places(self, script: Script) -> bool:
        try:
            self._create(script.setup)
        except Exception:
            return False
        return True


class Cuda(Device):
    provider = "CUDAExecutionProvider"


class DirectMl(Device):
    provider = "DmlExecutionProvider"
    kept_setups = 1  # each session holds a device and its heaps

    def create_source(self, model: bytes) -> str:
        return "options.enable_mem_pattern = False\n" + super().create_source(model)
