"""The project's own kernels, which must accept every case that has a result."""

from __future__ import annotations

from ..adapter import GUARD, About
from ..contract import LAYOUTS, MODES, Binding, Contract
from ..kernels import cpu, gpu
from .function import Function
from .user_version import digest

_SOURCE = "padfuzz's own kernels (docs/api.md)"
_EVERYTHING = (Binding("all", MODES, _SOURCE),)


class Kernel(Function):
    contract = Contract(
        _SOURCE,
        layouts=LAYOUTS,
        options=GUARD,
        binding=_EVERYTHING,
        observes=("values", "gradient"),
    )
    imports = "from padfuzz_backends.kernels.cpu import pad, pad_backward"
    backward = "pad_backward"

    def open(self) -> About:
        return About(digest(cpu.__file__), library="padfuzz")


class Wgpu(Function):
    contract = Contract(_SOURCE, layouts=LAYOUTS, binding=_EVERYTHING, timeout=10)
    imports = "from padfuzz_backends.kernels.gpu import pad"

    def open(self) -> About:
        import wgpu

        return About(wgpu.__version__, gpu.device_name(), "padfuzz on wgpu")
