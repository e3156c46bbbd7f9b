"""The built-in backends, and how a worker turns a name into an adapter."""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from .adapter import Adapter


@dataclass(frozen=True)
class Entry:
    adapter: str  # module:class under .adapters
    get: str = ""  # how to make it available
    distribution: str = ""  # the package whose version `name==version` picks
    default: bool = True  # runs when no backend is named


def _extra(name: str) -> str:
    return f"install padfuzz's [{name}] extra"


BUILTIN = {
    "kernel": Entry("own:Kernel"),
    "wgpu": Entry("own:Wgpu", _extra("wgpu") + " and a Vulkan, Metal or D3D12 driver", "wgpu"),
    "numpy": Entry("numpy_:Numpy", "", "numpy"),
    "torch-cpu": Entry("torch_:Cpu", _extra("torch"), "torch"),
    "torch-cuda": Entry("torch_:Cuda", "needs an NVIDIA GPU and a CUDA build of torch", "torch"),
    "torch-mps": Entry("torch_:Mps", "needs a Mac with Metal; " + _extra("torch"), "torch"),
    "torch-directml": Entry(
        "torch_:DirectMl",
        "on Windows or WSL, use -b torch-directml==0.2.5.dev240914 or " + _extra("directml"),
        "torch-directml",
    ),
    "onnxruntime": Entry("onnxruntime_:Cpu", _extra("onnx"), "onnxruntime"),
    "onnxruntime-cuda": Entry(
        "onnxruntime_:Cuda", "needs an NVIDIA GPU, onnx and onnxruntime-gpu", "onnxruntime-gpu"
    ),
    "onnxruntime-directml": Entry(
        "onnxruntime_:DirectMl", "on Windows, " + _extra("directml"), "onnxruntime-directml"
    ),
    "onnx-reference": Entry("onnx_reference:Reference", _extra("onnx"), "onnx"),
    "jax": Entry("jax_:Cpu", _extra("jax"), "jax"),
    "jax-cuda": Entry("jax_:Cuda", "needs an NVIDIA GPU and jax[cuda12]", "jax"),
    "torch-compile": Entry(
        "torch_compile:Inductor", _extra("torch") + " and a C++ compiler", "torch", default=False
    ),
    "torch-onnx-export": Entry("torch_export:Exporter", _extra("export"), "torch", default=False),
    "libtorch": Entry(
        "libtorch:Libtorch", _extra("libtorch") + " and a C++ compiler", "torch", default=False
    ),
    "torch-mlir": Entry("mlir:TorchMlir", _extra("mlir"), "torch-mlir", default=False),
    "iree": Entry("mlir:Iree", _extra("mlir"), "iree-base-compiler", default=False),
    "wonnx": Entry(
        "wonnx_:Wonnx",
        _extra("wonnx") + " and a Vulkan, Metal or D3D12 driver",
        "wonnx",
        default=False,
    ),
    "onnxruntime-webgpu": Entry(
        "onnxruntime_webgpu:WebGpu",
        _extra("webgpu") + " and a Vulkan, Metal or D3D12 driver",
        "onnxruntime-ep-webgpu",
        default=False,
    ),
}


def load(target: str) -> Adapter:
    """`target` is a built-in name, a shader's path, `file.py:name` or `module:name`."""
    adapter: Adapter
    if target in BUILTIN:
        module, name = BUILTIN[target].adapter.split(":")
        adapter = getattr(importlib.import_module(f"{__package__}.adapters.{module}"), name)()
    elif target.lower().endswith(".wgsl"):
        from .adapters.shader import Shader

        adapter = Shader(target)
    else:
        from .adapters.function import load_user_code

        adapter = load_user_code(target)
    return adapter
