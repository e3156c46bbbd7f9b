"""Differential testing for tensor padding.

The public interface is the names in `__all__`, `padfuzz.strategies`, the command line and the
file formats. Every other module is internal and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from padfuzz.api import check, conform, export, fuzz, minimise, replay
    from padfuzz.model.case import Case
    from padfuzz.model.errors import BadInput, PadfuzzError
    from padfuzz.model.finding import Finding
    from padfuzz.model.oracle import expected
    from padfuzz.model.result import Run
    from padfuzz.sites.recorder import record
    from padfuzz.store.casefile import load_case
    from padfuzz.store.runfolder import load_run
    from padfuzz_backends.kernels.cpu import pad, pad_backward

__all__ = [
    "BadInput",
    "Case",
    "Finding",
    "PadfuzzError",
    "Run",
    "check",
    "conform",
    "expected",
    "export",
    "fuzz",
    "load_case",
    "load_run",
    "minimise",
    "pad",
    "pad_backward",
    "record",
    "replay",
]

# Imported on first use, because pytest loads this package in every project that has it installed.
_HOMES = {
    "padfuzz_backends.kernels.cpu": ("pad", "pad_backward"),
    ".api": ("check", "conform", "export", "fuzz", "minimise", "replay"),
    ".model.case": ("Case",),
    ".model.errors": ("BadInput", "PadfuzzError"),
    ".model.finding": ("Finding",),
    ".model.oracle": ("expected",),
    ".model.result": ("Run",),
    ".sites.recorder": ("record",),
    ".store.casefile": ("load_case",),
    ".store.runfolder": ("load_run",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
