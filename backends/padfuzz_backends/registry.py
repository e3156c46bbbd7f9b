"""The built-in backends, one record each, and how a worker turns a name into an adapter."""

from __future__ import annotations

import importlib
import platform
from dataclasses import dataclass, replace

from .adapter import Adapter


@dataclass(frozen=True)
class Companions:
    """What a release needs beside itself. Versions are left to the planner."""

    probe: str = ""  # source that fails where the packages do not work together; needs no device
    companions: tuple[str, ...] = ()  # "{}" stands for the release; NumPy goes without saying
    optional: tuple[str, ...] = ()  # left out where they do not fit
    cpu_torch: bool = False  # torch is used, but none of its CUDA
    python: int = 8  # the oldest minor version that it imports on, whatever its wheels say


@dataclass(frozen=True)
class Registration:
    adapter: str  # module:class under .adapters
    get: str = ""  # how to make it available
    distribution: str = ""  # the package whose version `name==version` picks
    recipe: Companions = Companions()
    tracker: str = "generic"  # whose bug form a draft follows
    default: bool = True  # runs when no backend is named
    former: tuple[str, Companions] | None = None  # its distribution while versions were dates


def _extra(name: str) -> str:
    return f'in a clone of padfuzz, run pip install ".[{name}]"'


def _named(
    adapter: str,
    extra: str,
    package: str,
    recipe: Companions,
    tracker: str = "generic",
    also: str = "",
) -> Registration:
    """Return the record of a backend that runs only when it is named."""
    get = _extra(extra)
    if also:
        get += f"; it needs {also} too"
    return Registration(adapter, get, package, recipe, tracker, default=False)


_DRIVER = ", and have a Vulkan, Metal or D3D12 driver"
_COMPILER = ", and have a C++ compiler"
# Many releases of torch use setuptools without requiring it.
_TORCH = Companions("import torch; torch.zeros(1).numpy()", ("setuptools",), cpu_torch=True)
_ORT = Companions("import onnx, onnxruntime", ("onnx",), ("ml-dtypes",))
_WRITES_ONNX = Companions("import onnx", ("onnx",))
_OPENCV = "opencv-python-headless"
_JAX = Companions("import jax.numpy", ("jaxlib<={}",))
# Importing TensorFlow imports Keras, which would write its settings to the user's home.
_TENSORFLOW = "import os; os.environ['KERAS_HOME'] = os.devnull; import tensorflow"
# tensorflow-cpu has wheels for x86-64 alone. pyproject.toml makes the same choice.
_TENSORFLOW_PACKAGE = (
    "tensorflow-cpu" if platform.machine() in ("x86_64", "AMD64") else "tensorflow"
)
_IREE = Companions("import onnx, iree.compiler, iree.runtime", ("onnx", "iree-base-runtime=={}"))

BUILTIN = {
    "kernel": Registration("own:Kernel"),
    "wgpu": Registration(
        "own:Wgpu", _extra("wgpu") + _DRIVER, "wgpu", Companions("import wgpu", (), ("ml-dtypes",))
    ),
    "numpy": Registration("numpy_:Numpy", "", "numpy", Companions(optional=("ml-dtypes",))),
    "torch-cpu": Registration("torch_:TorchCpu", _extra("torch"), "torch", _TORCH, "pytorch"),
    "torch-cuda": Registration(
        "torch_:TorchCuda",
        "needs an NVIDIA GPU and a CUDA build of torch",
        "torch",
        Companions(_TORCH.probe, ("setuptools", "torch!={}+cpu")),
        "pytorch",
    ),
    "torch-mps": Registration(
        "torch_:Mps", "needs a Mac with Metal; " + _extra("torch"), "torch", _TORCH, "pytorch"
    ),
    "torch-directml": Registration(
        "torch_:TorchDirectMl",
        "on Windows or WSL, use -b torch-directml==0.2.5.dev240914, or " + _extra("directml"),
        "torch-directml",
        replace(_TORCH, python=10),
        "directml",
    ),
    "onnxruntime": Registration(
        "onnxruntime_:OrtCpu", _extra("onnx"), "onnxruntime", _ORT, "onnxruntime"
    ),
    "onnxruntime-cuda": Registration(
        "onnxruntime_:OrtCuda",
        "needs an NVIDIA GPU, onnx and onnxruntime-gpu",
        "onnxruntime-gpu",
        replace(_ORT, probe="import onnx"),  # its own import may need the driver
        "onnxruntime",
    ),
    "onnxruntime-directml": Registration(
        "onnxruntime_:OrtDirectMl",
        "on Windows, " + _extra("directml"),
        "onnxruntime-directml",
        _ORT,
        "onnxruntime",
    ),
    "onnx-reference": Registration(
        "onnx_reference:Reference", _extra("onnx"), "onnx", Companions("import onnx"), "onnx"
    ),
    "jax": Registration("jax_:JaxCpu", _extra("jax"), "jax", _JAX, "jax"),
    "jax-cuda": Registration(
        "jax_:JaxCuda",
        "needs an NVIDIA GPU and jax[cuda12]",
        "jax",
        Companions(_JAX.probe, ("jax[cuda12]",)),
        "jax",
    ),
    "torch-compile": Registration(
        "torch_compile:Inductor",
        _extra("torch") + _COMPILER,
        "torch",
        _TORCH,
        "torch.compile",
        default=False,
    ),
    "torch-onnx-export": Registration(
        "torch_export:Exporter",
        _extra("export"),
        "torch",
        Companions(
            f"{_TORCH.probe}; {_ORT.probe}",
            ("setuptools", "onnx", "onnxruntime"),
            ("onnxscript",),
            cpu_torch=True,
        ),
        "pytorch",
        default=False,
    ),
    "libtorch": Registration(
        "libtorch:Libtorch",
        _extra("libtorch") + _COMPILER,
        "torch",
        replace(_TORCH, companions=("setuptools", "ninja")),
        "pytorch",
        default=False,
    ),
    "torch-mlir": Registration(
        "mlir:TorchMlir",
        _extra("mlir"),
        "torch-mlir",
        Companions("import onnx, torch_mlir", ("onnx",), ("ml-dtypes",), cpu_torch=True),
        default=False,
    ),
    "iree": Registration(
        "mlir:Iree",
        _extra("mlir"),
        "iree-base-compiler",
        _IREE,
        "iree",
        default=False,
        former=(
            "iree-compiler",
            Companions(_IREE.probe, ("onnx==1.16.2", "numpy<2", "iree-runtime=={}")),
        ),
    ),
    "wonnx": Registration(
        "wonnx_:Wonnx",
        _extra("wonnx") + _DRIVER,
        "wonnx",
        Companions("import onnx, wonnx", ("onnx",)),
        default=False,
    ),
    "onnxruntime-webgpu": Registration(
        "onnxruntime_webgpu:WebGpu",
        _extra("webgpu") + _DRIVER,
        "onnxruntime-ep-webgpu",
        Companions(_ORT.probe, ("onnx", "onnxruntime")),
        "onnxruntime",
        default=False,
    ),
    "openvino": _named("openvino_:OpenVino", "openvino", "openvino", _WRITES_ONNX, "openvino"),
    "opencv-dnn": _named("opencv_dnn:Dnn", "opencv", _OPENCV, _WRITES_ONNX, "opencv"),
    "tract": _named("tract_:Tract", "tract", "tract", _WRITES_ONNX),
    "tvm": _named("tvm_:Tvm", "tvm", "apache-tvm", _WRITES_ONNX, "tvm"),
    "tinygrad": _named("tinygrad_:Tinygrad", "tinygrad", "tinygrad", _WRITES_ONNX, also="clang"),
    "litert": _named(
        "litert:LiteRt", "litert", "ai-edge-litert", Companions("import ai_edge_litert")
    ),
    "mlx": _named("mlx_:Mlx", "mlx", "mlx", Companions("import mlx.core", ("mlx[cpu]",)), "mlx"),
    "onnxoptimizer": _named("rewriters:Optimizer", "rewriters", "onnxoptimizer", _ORT),
    "onnxsim": _named("rewriters:Simplifier", "rewriters", "onnxsim", _ORT, "onnxsim"),
    "onnxslim": _named("rewriters:Slim", "rewriters", "onnxslim", _ORT, "onnxslim"),
    "onnxscript": _named("rewriters:OnnxScript", "rewriters", "onnxscript", _ORT),
    "opencv": _named("opencv:Border", "opencv", _OPENCV, Companions("import cv2"), "opencv"),
    "scipy": _named(
        "scipy_:Ndimage", "scipy", "scipy", Companions("import scipy.ndimage"), "scipy"
    ),
    "torchvision": _named(
        "torchvision_:Transforms",
        "torchvision",
        "torchvision",
        # Its wheel needs the same build of torch, and PyPI's is for CUDA.
        Companions("import torchvision", ("setuptools",)),
        "torchvision",
    ),
    "dask-array": _named(
        "dask_array:DaskArray",
        "dask",
        "dask",
        Companions("import dask.array", ("dask[array]",)),
        "dask",
    ),
    "tensorflow": _named(
        "tensorflow_:TensorFlow",
        "tensorflow",
        _TENSORFLOW_PACKAGE,
        Companions(_TENSORFLOW),
        "tensorflow",
    ),
    "keras": _named(
        "keras_:Keras",
        "keras",
        "keras",
        Companions(
            f"{_TENSORFLOW}, keras.ops",
            (_TENSORFLOW_PACKAGE, "setuptools"),
            ("jax", "torch"),
            cpu_torch=True,
            python=9,
        ),
    ),
    "tf2onnx": _named(
        "tensorflow_converters:Tf2Onnx",
        "tf2onnx",
        "tf2onnx",
        Companions(f"{_TENSORFLOW}, tf2onnx, onnxruntime", (_TENSORFLOW_PACKAGE, "onnxruntime")),
        "tf2onnx",
    ),
    "tflite-converter": _named(
        "tensorflow_converters:TfLite",
        "tflite-converter",
        _TENSORFLOW_PACKAGE,
        Companions(f"{_TENSORFLOW}, ai_edge_litert.interpreter", ("ai-edge-litert",), python=9),
        "tflite-converter",
    ),
}
# Code that has imported one of these modules may merely inherit the fault of that backend.
WRAPPED = {
    "torch": "torch-cpu",
    "onnxruntime": "onnxruntime",
    "onnx.reference": "onnx-reference",
    "jax": "jax",
    "tensorflow": "tensorflow",
}
# The prefixes of `-b FORM:FILE:F`, with the adapter that calls F.
FORMS = {
    "onnx": "onnx_function:OnnxFunction",
    "rewrite": "rewriters:UserRewriter",
    "torch": "torch_function:TorchFunction",
    "conv": "operator_function:ConvFunction",
    "conv-transpose": "operator_function:ConvTransposeFunction",
    "max-pool": "operator_function:MaxPoolFunction",
    "average-pool": "operator_function:AveragePoolFunction",
}
SOURCE = "source"  # the form of `check MODEL --source FILE:F`, which -b does not take


def load(target: str, form: str = "") -> Adapter:
    """`target` is a built-in name, a shader's path, `file.py:name` or `module:name`."""
    if target in BUILTIN:
        return _make(BUILTIN[target].adapter)
    if form == SOURCE:
        return _make("source_function:SourceAdapter", target)
    if target.lower().endswith(".wgsl"):
        return _make("shader:Shader", target)
    return _make(FORMS[form] if form else "function:load", target)


def _make(name: str, *arguments: str) -> Adapter:
    module, maker = name.split(":")
    home = importlib.import_module(f"{__package__}.adapters.{module}")
    adapter: Adapter = getattr(home, maker)(*arguments)
    return adapter
