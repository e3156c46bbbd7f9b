"""ONNX through torch-mlir's importer, compiled by torch-mlir itself or by IREE."""

from __future__ import annotations

import importlib.metadata
from dataclasses import replace

import numpy as np

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import DTYPES, ML_DTYPES
from ..dialects import onnx_

_LOWERING = (
    "https://github.com/llvm/torch-mlir/blob/main/lib/Conversion/TorchOnnxToTorch/"
    "DefaultDomainGtoP.cpp"
)
_CONTRACT = replace(
    onnx_.CONTRACT,
    source=f"{onnx_.CONTRACT.source} and {_LOWERING}",
    # The lowering takes an integer or a real fill, and the runtimes take plain NumPy arrays.
    dtypes=tuple(d for d in DTYPES if d not in ML_DTYPES and "complex" not in d),
    layouts=("contiguous",),
    options={
        "opset": onnx_.opsets(22),
        "axes": onnx_.SPELLINGS["axes"],
        "fill": onnx_.SPELLINGS["fill"],
        "pads": ("constant", "input", "node", "ints"),
    },
    pace="slow",
)
# The steps of torch-mlir-import-onnx and iree-import-onnx, without their files.
_IMPORT = """\
info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(onnx.load_from_string({model!r})))
{context}module = info.create_module(context)
onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
"""

# torch-mlir's two pipelines end at linalg. Its reference backend, which goes on to LLVM, is not
# in the wheel, so the second `run` does that. A failed check would abort the process, but it
# is a refusal, and with static shapes it shows before anything runs.
_LOWER = """\
def run(passes): PassManager.parse(f'builtin.module({passes})', context).run(module.operation)
run('torch-onnx-to-torch-backend-pipeline, torch-backend-to-linalg-on-tensors-backend-pipeline')
if 'cf.assert %false' in str(module): raise RuntimeError('compiled to a check that fails')
run('func.func(refback-generalize-tensor-pad, refback-generalize-tensor-concat), \
one-shot-bufferize{bufferize-function-boundaries copy-before-write \
function-boundary-type-conversion=identity-layout-map}, \
func.func(refback-munge-memref-copy, convert-linalg-to-loops, llvm-request-c-wrappers), \
expand-strided-metadata, lower-affine, arith-expand, convert-scf-to-cf, convert-to-llvm, \
reconcile-unrealized-casts')
engine = execution_engine.ExecutionEngine(module, opt_level=0)"""
_INVOKE = """\
out, source = map(runtime.get_ranked_memref_descriptor, (like := {like}, x))
engine.invoke('pad', pointer(pointer(out)), pointer(pointer(source)))  # the result overwrites `out`
y = runtime.ranked_memref_to_numpy([out])"""


class TorchMlir(Adapter):
    contract = replace(_CONTRACT, timeout=10)
    imports = (
        "import onnx; from ctypes import pointer\n"
        "from torch_mlir import execution_engine, ir, runtime\n"
        "from torch_mlir.dialects import torch; from torch_mlir.extras import onnx_importer\n"
        "from torch_mlir.passmanager import PassManager"
    )

    def open(self) -> About:
        _prove(self)
        return About(importlib.metadata.version("torch-mlir"), "cpu", "torch-mlir")

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        if len(job.outputs) > 1:
            raise Unsupported("padfuzz's call into the execution engine takes one output")
        last = job.ops[-1]
        like = f"np.zeros({(1,) * len(last['out'])}, {last.get('out_dtype', last['dtype'])!r})"
        context = "context = ir.Context(); torch.register_dialect(context)\n"
        setup = _IMPORT.format(model=graph.model, context=context) + _LOWER
        call = _INVOKE.format(like=like)
        return Script(self.imports, call, setup=setup, note=graph.text, model=graph.model)


_COMPILE = (
    "binary = iree.compiler.compile_str(str(module), target_backends=['llvm-cpu'], extra_args="
    "['--iree-llvmcpu-target-cpu=generic', '--iree-input-demote-f64-to-f32=false'])"
)


class Iree(Adapter):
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

    def open(self) -> About:
        _prove(self)
        try:
            version = importlib.metadata.version("iree-base-compiler")
        except importlib.metadata.PackageNotFoundError:  # its name until late 2024
            version = importlib.metadata.version("iree-compiler")
        return About(version, "cpu (llvm-cpu)", "iree")

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        setup = _IMPORT.format(model=graph.model, context="context = ir.Context()\n") + _COMPILE
        run = "iree.runtime.load_vm_flatbuffer(binary, driver='local-sync').pad(x)"
        call = f"{', '.join(job.outputs)} = {run}"
        call += "".join(f"\n{name} = {name}.to_host()" for name in job.outputs[::-1])
        dtype = job.ops[-1].get("out_dtype", job.ops[-1]["dtype"])
        if dtype.startswith("uint"):
            call += f".view(np.{dtype})  # IREE's integers have no sign"
        return Script(self.imports, call, setup=setup, note=graph.text, model=graph.model)


def _prove(adapter: Adapter) -> None:
    """Passes and flags change between releases, and a missing one must not look like a refusal."""
    options = {name: values[0] for name, values in adapter.contract.options.items()}
    script = adapter.script(Job.plain((2,), "float32", ((1, 1),), **options))
    scope = {"np": np, "x": np.ones(2, np.float32)}
    exec(script.imports, scope)
    try:
        exec(f"{script.setup}\n{script.call}", scope)
    except Exception as error:
        raise Unavailable(f"this release does not run the simplest pad: {error}") from None
