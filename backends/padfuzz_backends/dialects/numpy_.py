"""How NumPy, and the libraries that follow it, spell pads and slices."""

from __future__ import annotations

from typing import Any, Mapping


def pad_width(pads: tuple[tuple[int, int], ...], options: Mapping[str, str]) -> Any:
    """The short forms are one pair for every axis, and one number for every side."""
    if options.get("sizes") == "short" and len(set(pads)) == 1:
        before, after = pads[0]
        return before if before == after else pads[0]
    return pads or 0


def sliced(tensor: str, step: Mapping[str, Any]) -> str:
    parts = (f"{before}:{n - after}" for n, (before, after) in zip(step["shape"], step["trim"]))
    return f"{tensor}[{', '.join(parts)}]"
