"""What older releases of torch did not offer yet."""

from __future__ import annotations

import functools
from dataclasses import replace

from ..adapter import Job, Unsupported
from ..contract import Contract
from .history import release
from .torch_spelling import pad_tuple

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

    options, binding = dict(contract.options), contract.binding
    if installed() < (1, 9) and "padding" in options:
        options["padding"] = ("explicit",)
    if installed() < (2, 1):  # CircularPad1d, whose page allows crops, came with 2.1
        binding = [each for each in binding if "wrap" not in each.modes]
    dtypes = tuple(dtype for dtype in contract.dtypes if hasattr(torch, dtype))
    return replace(contract, dtypes=dtypes, options=options, binding=binding)


def require(job: Job) -> None:
    """Raise Unsupported if the job's mode came to this kind of call in a later release."""
    if job.mode == "constant" or installed() >= (2, 1):
        return
    batch_axes = 2 if job.route == "conv" else len(job.shape) - len(pad_tuple(job)) // 2
    if batch_axes == 1:
        _since(_UNBATCHED[job.mode], f"{job.mode} without a batch axis")
    if job.mode == "reflect" and len(job.shape) == 5:
        _since((1, 10), "reflect over three axes")
    if job.route == "conv" and job.mode != "wrap":
        _since((1, 5), f"{job.mode} in a convolution")
    if job.mode == "wrap" and any(min(pair) < 0 for pair in job.pads):
        _since((1, 7), "wrap with negative pads")


def _since(first: tuple[int, int], feature: str) -> None:
    if installed() < first:
        raise Unsupported(f"{feature} came with torch {first[0]}.{first[1]}")
