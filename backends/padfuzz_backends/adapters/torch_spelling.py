"""How torch spells a pad. Every backend built on torch shares this."""

from __future__ import annotations

import functools
import math
from typing import Any

from ..adapter import Job, Unsupported
from ..contract import ML_DTYPES, Binding, Contract

MODE_NAMES = {"constant": "constant", "edge": "replicate", "wrap": "circular", "reflect": "reflect"}
MODULE_NAMES = {
    "constant": "Constant",
    "reflect": "Reflection",
    "edge": "Replication",
    "wrap": "Circular",
}
_DOCS = "https://docs.pytorch.org/docs/stable/generated/torch.nn."
# The reflection and replication kernels are not dispatched for these.
_NO_KERNEL = ("bool", "uint16", "uint32", "uint64", *ML_DTYPES[1:])

CONTRACT = Contract(
    source=_DOCS + "functional.pad.html",
    modes=tuple(MODE_NAMES),
    gaps={"reflect": _NO_KERNEL, "edge": _NO_KERNEL},
    batched=("reflect", "edge", "wrap"),
    routes=("pad", "module", "gradient", "conv"),
    options={"span": ("least", "most"), "padding": ("explicit", "same")},
    binding=(
        Binding("crop", ("wrap",), _DOCS + "CircularPad1d.html"),
        # Not on the page, but torch fixed a refused constant crop as a bug.
        Binding("crop", ("constant",), "https://github.com/pytorch/pytorch/issues/71078"),
    ),
    timeout=10,
)


def pad_tuple(job: Job) -> tuple[int, ...]:
    """The `pad` argument: last axis first, over as few or as many axes as torch takes."""
    return _pad_tuple(job.pads, job.mode == "constant", job.options.get("span") == "most")


@functools.lru_cache(maxsize=16)  # a geometry comes many times running
def _pad_tuple(pads: tuple[tuple[int, int], ...], constant: bool, most: bool) -> tuple[int, ...]:
    rank = len(pads)
    span = rank - next((axis for axis, pair in enumerate(pads) if pair != (0, 0)), rank - 1)
    if constant:
        span = rank if most else min(span, rank)
    else:
        span = min(rank - 1, 3) if most else max(span, rank - 2)
    return sum(pads[::-1][:span], ())


def fill_value(job: Job) -> Any:
    if not isinstance(job.value, complex):
        return job.value
    if job.value.imag != 0 or math.copysign(1, job.value.imag) < 0:
        raise Unsupported("the fill value is documented as a float")
    return job.value.real


def conv_padding(job: Job) -> Any:
    """The `padding` argument of Conv1d, Conv2d and Conv3d."""
    if job.options.get("padding") == "same":
        return "same"
    if any(before != after or before < 0 for before, after in job.pads):
        raise Unsupported("a convolution pads both sides of an axis alike and never crops")
    return tuple(before for before, _ in job.pads[2:])
