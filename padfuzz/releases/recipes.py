"""What each backend needs beside its own library. Versions are left to the planner."""

from dataclasses import dataclass, replace

from packaging.version import Version

from padfuzz.model.errors import BadInput
from padfuzz_backends.registry import BUILTIN

# Distributions that changed their name, and at the same time dropped dates as version numbers.
_FORMER_NAMES = {"iree-base-compiler": "iree-compiler"}


@dataclass(frozen=True)
class Recipe:
    probe: str  # source that fails where the packages do not work together; it needs no device
    companions: tuple[str, ...] = ()  # "{}" stands for the release; NumPy goes without saying
    optional: tuple[str, ...] = ()  # left out where they do not fit
    cpu_torch: bool = False  # torch is used, but none of its CUDA


# Many releases of torch use setuptools without requiring it.
_TORCH = Recipe("import torch; torch.zeros(1).numpy()", ("setuptools",), cpu_torch=True)
_ONNXRUNTIME = Recipe("import onnx, onnxruntime", ("onnx",))
_JAX = Recipe("import jax.numpy", ("jaxlib<={}",))
_RECIPES = {
    "numpy": Recipe("", optional=("ml-dtypes",)),
    "wgpu": Recipe("import wgpu", optional=("ml-dtypes",)),
    "torch-cpu": _TORCH,
    "torch-mps": _TORCH,
    "torch-directml": _TORCH,
    "torch-cuda": replace(_TORCH, companions=("setuptools", "torch!={}+cpu"), cpu_torch=False),
    "torch-compile": _TORCH,
    "libtorch": replace(_TORCH, companions=("setuptools", "ninja")),
    "torch-onnx-export": Recipe(
        f"{_TORCH.probe}; {_ONNXRUNTIME.probe}",
        ("setuptools", "onnx", "onnxruntime"),
        ("onnxscript",),
        cpu_torch=True,
    ),
    "onnxruntime": _ONNXRUNTIME,
    "onnxruntime-cuda": Recipe("import onnx", ("onnx",)),  # its own import may need the driver
    "onnxruntime-directml": _ONNXRUNTIME,
    "onnxruntime-webgpu": replace(_ONNXRUNTIME, companions=("onnx", "onnxruntime")),
    "onnx-reference": Recipe("import onnx"),
    "wonnx": Recipe("import onnx, wonnx", ("onnx",)),
    "jax": _JAX,
    "jax-cuda": replace(_JAX, companions=("jax[cuda12]",)),
    "torch-mlir": Recipe("import onnx, torch_mlir", ("onnx",), ("ml-dtypes",), cpu_torch=True),
    "iree": Recipe("import onnx, iree.compiler, iree.runtime", ("onnx", "iree-base-runtime=={}")),
}
_DATED_IREE = replace(_RECIPES["iree"], companions=("onnx==1.16.2", "numpy<2", "iree-runtime=={}"))


def distributions(name: str) -> list[str]:
    """The names that a backend's library has been published under, oldest first."""
    if name not in BUILTIN or not BUILTIN[name].distribution:
        raise BadInput(f"backend {name!r} has no published releases")
    current = BUILTIN[name].distribution
    return [_FORMER_NAMES[current], current] if current in _FORMER_NAMES else [current]


def distribution(name: str, release: str) -> str:
    return distributions(name)[0 if _dated(release) else -1]


def order(name: str, release: str) -> tuple[int, Version]:
    """Sorts a backend's releases from oldest to newest."""
    return distributions(name).index(distribution(name, release)), Version(release)


def recipe(name: str, release: str) -> Recipe:
    found = _DATED_IREE if name == "iree" and _dated(release) else _RECIPES.get(name, Recipe(""))
    public = Version(release).public
    return replace(found, companions=tuple(each.format(public) for each in found.companions))


def _dated(release: str) -> bool:
    return Version(release).major > 20_000_000
