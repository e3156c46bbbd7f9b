"""ONNX through torch-mlir's importer, compiled by torch-mlir itself or by IREE."""

from __future__ import annotations

import contextlib
import importlib.metadata
from dataclasses import replace
from string import Template
from typing import Any, Mapping, Sequence

from ..adapter import About, Job
from ..contract import DTYPES
from ..dialects import onnx_
from ..dialects.onnx_model import newest_opset
from ..source import imported
from .onnx_adapter import ModelCall, output_forms
from .onnx_compiler import Compiler

_LOWERING = (
    "https://github.com/llvm/torch-mlir/blob/main/lib/Conversion/TorchOnnxToTorch/"
    "DefaultDomainGtoP.cpp"
)
_CONTRACT = replace(
    onnx_.CONTRACT,
    source=f"{onnx_.CONTRACT.source} and {_LOWERING}",
    gaps={"constant": ("complex64", "complex128")},  # the lowering takes an integer or a real fill
    layouts=("contiguous",),
    options={
        "opset": onnx_.opsets(newest_opset()),
        "axes": onnx_.SPELLINGS["axes"],
        "fill": onnx_.SPELLINGS["fill"],
        "pads": ("constant", "input", "node", "ints"),
    },
    ops=onnx_.common_ops_and("conv-integer", "conv-quantised", "lp-pool", "fold"),
    fields=("weight_dtype", "per_channel"),  # the lowering declines a storage_order
    pace="slow",
)
# The steps of torch-mlir-import-onnx and iree-import-onnx, without their files.
_IMPORT = """\
info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(onnx.load_from_string($model)))
module = info.create_module(context)
onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
"""

_CONTEXT = """\
context = ir.Context(); torch.register_dialect(context)
def run(passes): passmanager.PassManager.parse('builtin.module(' + passes + ')', context).run(\
module.operation)
"""
_TO_TORCH = "run('torch-onnx-to-torch-backend-pipeline')"

# torch-mlir's two pipelines end at linalg. Its reference backend, which goes on to LLVM, is not
# in the wheel, so the second `run` does that. A failed check would abort the process, but it
# is a refusal, and with static shapes it shows before anything runs.
_LOWER = """\
run('torch-backend-to-linalg-on-tensors-backend-pipeline')
if 'cf.assert %false' in str(module): raise RuntimeError('compiled to a check that fails')
run('func.func(refback-generalize-tensor-pad, refback-generalize-tensor-concat), \
one-shot-bufferize{bufferize-function-boundaries copy-before-write \
function-boundary-type-conversion=identity-layout-map}, \
func.func(refback-munge-memref-copy, convert-linalg-to-loops, llvm-request-c-wrappers), \
expand-strided-metadata, lower-affine, arith-expand, convert-scf-to-cf, convert-to-llvm, \
reconcile-unrealized-casts')
engine = execution_engine.ExecutionEngine(module, opt_level=0)
inputs, memref = $inputs, runtime.get_ranked_memref_descriptor
fields = [(f'y{i}', type(memref(np.zeros([1] * n, t)))) for i, (n, t) in enumerate($output_forms)]
out = type('Results', (ctypes.Structure,), dict(_fields_=fields))()
engine.invoke('pad', *(ctypes.pointer(ctypes.pointer(each)) \
for each in (out, *map(memref, inputs))))
$results = [runtime.ranked_memref_to_numpy([getattr(out, name)]) for name, _ in fields]"""
_COMPILE = """\
binary = iree.compiler.compile_str(str(module), target_backends=['llvm-cpu'], \
extra_args=['--iree-llvmcpu-target-cpu=generic', '--iree-input-demote-f64-to-f32=false'])
out = iree.runtime.load_vm_flatbuffer(binary, driver='local-sync').pad(*$inputs)
outputs = [each.to_host() for each in (out if isinstance(out, tuple) else [out])]
$results = [y.view(t) if t[0] == 'u' else y \
for y, (_, t) in zip(outputs, $output_forms)]  # no sign"""


class TorchMlir(Compiler):
    # Its runtime has no descriptor for that float8.
    contract = replace(
        _CONTRACT,
        dtypes=[d for d in DTYPES if d != "float8_e4m3fn"],
        timeout=10,
        batch=Compiler.batch,
        together=True,
    )
    imports = (
        "import ctypes, onnx\n"
        "from torch_mlir import execution_engine, ir, passmanager, runtime\n"
        "from torch_mlir.dialects import torch; from torch_mlir.extras import onnx_importer"
    )

    def run_source(self, call: ModelCall) -> str:
        return _CONTEXT + _IMPORT + f"{_TO_TORCH}; {_LOWER}"

    def open(self) -> About:
        self.require_working()
        return About(importlib.metadata.version("torch-mlir"), "cpu", "torch-mlir")

    def kind(self, job: Job) -> object:
        return None  # each function has an opset of its own

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        """Only the first pipeline is shared: it is slow to start, and refusals come after it."""
        scope = dict(imported(self.imports))
        exec(_CONTEXT, scope)
        ir = scope["ir"]
        context = scope["context"]

        def module_of(functions: Sequence[Any], names: Sequence[str]) -> Any:
            module = ir.Module.create(ir.Location.unknown(context))
            for function, name in zip(functions, names):
                function.attributes["sym_name"] = ir.StringAttr.get(name, context)
                module.body.append(function)
            return module

        graphs = [onnx_.build(job) for job in jobs]
        modules = []  # each must stay alive until its function has been moved
        for graph in graphs:
            scope["model"] = graph.model
            exec(Template(_IMPORT).substitute(model="model"), scope)
            modules.append(scope["module"])
        functions = [module.body.operations[0] for module in modules]
        shared = module_of(functions, [f"case{at}" for at in range(len(jobs))])
        scope["module"] = shared
        exec(_TO_TORCH, scope)
        outputs: dict[int, Mapping[str, Any]] = {}
        for at, (job, function) in enumerate(zip(jobs, list(shared.body))):
            scope["module"] = module_of([function], ["pad"])
            scope["inputs"] = [inputs[at], *graphs[at].feeds.values()]
            with contextlib.suppress(Exception):  # alone, it will give its refusal again
                names = {"inputs": "inputs", "results": "outputs"}
                exec(Template(_LOWER).substitute(names, output_forms=output_forms(job)), scope)
                outputs[at] = dict(zip(job.outputs, map(scope["np"].array, scope["outputs"])))
        return outputs


class Iree(Compiler):
    contract = replace(
        _CONTRACT,
        source=f"https://iree.dev/guides/ml-frameworks/onnx, {_CONTRACT.source}",
        options={**_CONTRACT.options, "shapes": ("static", "dynamic")},
        timeout=20,
    )
    imports = (
        "import iree.compiler, iree.runtime, onnx\n"
        "from iree.compiler import ir\nfrom iree.compiler.extras import onnx_importer"
    )

    def run_source(self, call: ModelCall) -> str:
        return "context = ir.Context()\n" + _IMPORT + _COMPILE

    def open(self) -> About:
        self.require_working()
        try:
            version = importlib.metadata.version("iree-base-compiler")
        except importlib.metadata.PackageNotFoundError:  # its name until late 2024
            version = importlib.metadata.version("iree-compiler")
        return About(version, "cpu (llvm-cpu)", "iree")
