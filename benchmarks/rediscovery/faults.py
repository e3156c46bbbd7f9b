"""The known faults, and the backends that have them."""

import contextlib
import importlib.metadata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pydantic

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.case import Case
from padfuzz.releases import cache
from padfuzz_backends.registry import BUILTIN

_ROOT = Path(__file__).resolve().parents[2]
_COMPILERS = ("iree", "jax", "tf2onnx", "torch-mlir", "torch-onnx-export")
_FOR_MODELS = (
    "keras",
    "onnxoptimizer",
    "opencv-dnn",
    "openvino",
    "tensorflow",
    "tinygrad",
    "tract",
    "tvm",
)


@dataclass(frozen=True)
class Fault:
    name: str
    fault: str
    backend: str  # a name, or a shader's path from the root of the repository
    bad: tuple[str, ...]  # releases known to have it; the benchmark takes the first of each list
    good: tuple[str, ...]
    case: Case
    needs: str = ""  # a device that this command does not provide
    link: str = ""
    operator: bool = False  # it needs more than a pad and a plain window

    @property
    def seconds(self) -> int:
        if self.backend in _COMPILERS:
            return 600
        if self.backend in _FOR_MODELS:
            return 300
        return 180 if self.operator else 60

    @property
    def bad_backend(self) -> str:
        return _label(self.backend, self.bad[0]) if self.bad else str(_ROOT / self.backend)

    @property
    def installed(self) -> bool:
        """Whether its bad release is the one beside padfuzz."""
        return not self.needs and "==" not in self.bad_backend

    @property
    def good_backend(self) -> str | None:
        return _label(self.backend, self.good[0]) if self.good else None


def load() -> list[Fault]:
    text = Path(__file__).with_name("faults.json").read_bytes()
    return pydantic.TypeAdapter(list[Fault]).validate_json(text)


@contextlib.contextmanager
def opened(label: str) -> Iterator[Runner]:
    """A runner. If an environment has to be built for it, that is removed afterwards."""
    backend = spec.parse(label)
    built = backend.release and not cache.EnvironmentFolder(backend.name, backend.release).ready
    try:
        with Runner(backend) as runner:
            yield runner
    finally:
        if built:
            cache.clear(backend.name, backend.release)


def _label(name: str, release: str) -> str:
    """A release that is installed beside padfuzz needs no environment of its own."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if importlib.metadata.version(BUILTIN[name].distribution).partition("+")[0] == release:
            return name
    return f"{name}=={release}"
