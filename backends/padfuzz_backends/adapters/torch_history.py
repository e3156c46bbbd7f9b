"""What older releases of torch did not offer yet."""

from __future__ import annotations

import functools
from dataclasses import replace

from ..adapter import Job, Unsupported
from ..contract import Contract
from ..dialects.torch_ import pad_tuple
from .history import release

# The release that the contract describes. From it on, a missing kernel is a regression.
CONTRACT_RELEASE = (2, 13)
_UNBATCHED = {"reflect": (1, 10), "edge": (1, 10), "wrap": (2, 1)}


@functools.lru_cache(maxsize=None)
def installed() -> tuple[int, ...]:
    import torch

    return release(torch.__version__)


def narrow(contract: Contract) -> Contract:
    """The part of `contract` that the installed release claims."""
    import torch

    binding = contract.binding
    if installed() < (2, 1):  # CircularPad1d, whose page allows crops, came with 2.1
        binding = [each for each in binding if "wrap" not in each.modes]
    dtypes = tuple(dtype for dtype in contract.dtypes if hasattr(torch, dtype))
    return replace(contract, dtypes=dtypes, binding=binding)


def require(job: Job) -> None:
    """Raise Unsupported if a part of the job came with a later release."""
    if installed() >= (2, 2):
        return
    for step in job.ops:
        mode = step.get("mode", "constant")
        is_pad = step["op"] == "pad"
        if not is_pad and "kernel" in step and step["dtype"] == "float16":
            _since((2, 2), "a float16 window on the CPU")
        if step.get("auto_pad", "NOTSET") != "NOTSET":
            _since((1, 9), "padding by name")
        if mode == "constant":
            continue
        if is_pad and len(step["shape"]) - len(pad_tuple(job, step)) // 2 == 1:
            _since(_UNBATCHED[mode], f"{mode} without a batch axis")
        if mode == "reflect" and len(step["shape"]) == 5:
            _since((1, 10), "reflect over three axes")
        if not is_pad and mode != "wrap":
            _since((1, 5), f"{mode} in a convolution")
        if mode == "wrap" and any(min(pair) < 0 for pair in step["pads"]):
            _since((1, 7), "wrap with negative pads")


def _since(first: tuple[int, int], feature: str) -> None:
    if installed() < first:
        raise Unsupported(f"{feature} came with torch {first[0]}.{first[1]}")
