"""The argument checks that both kernels share."""

from __future__ import annotations

from typing import Sequence

from ..contract import MODES


def output_shape(shape: Sequence[int], pads: Sequence[Sequence[int]], mode: str) -> tuple[int, ...]:
    """Raises ValueError where no padding exists."""
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    if len(pads) != len(shape):
        raise ValueError(f"need one (before, after) pair per axis: {len(shape)}, not {len(pads)}")
    out = tuple(n + before + after for n, (before, after) in zip(shape, pads))
    if any(n < 0 for n in out):
        raise ValueError(f"the pads crop more than there is: the output would have shape {out}")
    if mode != "constant" and 0 in shape and 0 not in out:
        raise ValueError(f"{mode} padding cannot copy from an empty axis")
    return out
