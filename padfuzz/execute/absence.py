"""Tell that a default backend cannot run here, without starting a process for it.

Each check must be certain, since a backend that it names is not tested.
"""

import ctypes
import importlib.metadata
import importlib.util
import sys

from padfuzz.execute.spec import Spec

# The module that each imports. A distribution would not do: several provide onnxruntime.
_MODULES = {
    "wgpu": "wgpu",
    "torch-cpu": "torch",
    "torch-cuda": "torch",
    "torch-mps": "torch",
    "torch-directml": "torch_directml",
    "onnxruntime": "onnxruntime",
    "onnxruntime-cuda": "onnxruntime",
    "onnxruntime-directml": "onnxruntime",
    "onnx-reference": "onnx",
    "jax": "jax",
    "jax-cuda": "jax",
}


def why_absent(spec: Spec) -> str:
    """Why the backend cannot run here, or "" if only starting it can tell."""
    module = _MODULES.get(spec.name)
    if module and importlib.util.find_spec(module) is None:
        return f"{module} is not installed"
    if spec.name == "torch-mps" and sys.platform != "darwin":
        return "this is not macOS"
    if spec.name == "onnxruntime-directml" and sys.platform != "win32":
        return "this is not Windows"
    # torch calls AMD's GPUs "cuda" too, so it may need no NVIDIA driver.
    if spec.name == "torch-cuda" and _is_cpu_build("torch"):
        return "this torch is a CPU build"
    if spec.name in ("onnxruntime-cuda", "jax-cuda") and not _has_nvidia_driver():
        return "no NVIDIA driver is installed"
    return ""


def _is_cpu_build(distribution: str) -> bool:
    try:
        return importlib.metadata.version(distribution).endswith("+cpu")
    except importlib.metadata.PackageNotFoundError:
        return False


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
