"""Differential testing for tensor padding.

The public interface is the names in `__all__`, `padfuzz.strategies`, the command line and the
file formats. Every other module is internal and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from padfuzz_backends.kernels.cpu import pad, pad_backward

    from .api import check, fuzz, minimise, replay
    from .case import Case
    from .errors import BadInput, PadfuzzError
    from .finding import Finding
    from .oracle import expected
    from .result import Run
    from .store.casefile import load_case
    from .store.runfolder import load_run

__all__ = [
    "BadInput", "Case", "Finding", "PadfuzzError", "Run", "check", "expected", "fuzz", "load_case",
    "load_run", "minimise", "pad", "pad_backward", "replay",
]  # fmt: skip

# Imported on first use, because pytest loads this package in every project that has it installed.
_HOMES = {
    "padfuzz_backends.kernels.cpu": ("pad", "pad_backward"),
    ".api": ("check", "fuzz", "minimise", "replay"),
    ".case": ("Case",),
    ".errors": ("BadInput", "PadfuzzError"),
    ".finding": ("Finding",),
    ".oracle": ("expected",),
    ".result": ("Run",),
    ".store.casefile": ("load_case",),
    ".store.runfolder": ("load_run",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
