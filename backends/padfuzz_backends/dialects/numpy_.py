"""How NumPy, and the libraries that follow it, spell pads and slices."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

from ..adapter import Step
from ..contract import ALL_MODES, OPTIONS, Contract, limit

KEYWORDS = ("constant_values", "end_values", "stat_length", "reflect_type")
_FORMS = {
    "pairs": "{pairs}",
    "pair": "{pair}",
    "nested": "({pair},)",
    "number": "{number}",
    "single": "({number},)",
    "0-d": "np.array({number})",
    "int32": "np.array({pairs}, np.int32)",
    "int64": "np.array({pairs}, np.int64)",
}
# The forms that are too short for an argument, by what it has.
_TOO_SHORT = {
    "one pair": ("number", "single", "0-d"),
    "several pairs": ("number", "single", "0-d", "pair", "nested"),
}


def pad_width(pads: tuple[tuple[int, int], ...], options: Mapping[str, str]) -> Any:
    """The short forms are one pair for every axis, and one number for every side."""
    if options.get("sizes") == "short" and len(set(pads)) == 1:
        before, after = pads[0]
        return before if before == after else pads[0]
    return pads or 0


def sliced(tensor: str, step: Mapping[str, Any]) -> str:
    parts = (f"{before}:{n - after}" for n, (before, after) in zip(step["shape"], step["trim"]))
    return f"{tensor}[{', '.join(parts)}]"


def with_all_modes(contract: Contract) -> Contract:
    """For a library that has all of numpy.pad, in all of its forms."""
    forms = {name: OPTIONS[name] for name in ("pad_width", "keyword")}
    wider = beside_pads(contract, "numpy-pad")
    unspelt = [
        limit(["numpy-pad"], contract.source, **{name: short, f"{name}_has": has})
        for name in forms
        for has, short in _TOO_SHORT.items()
    ]
    return replace(
        wider,
        lacks=(*wider.lacks, *unspelt),
        modes=ALL_MODES,
        fields=(*contract.fields, *KEYWORDS),
        options={**contract.options, **forms},
        pages={**contract.pages, "numpy-pad": contract.source},
    )


def beside_pads(contract: Contract, op: str) -> Contract:
    """With one more operator. A contract of lone pads gains no chain and no interior padding."""
    if contract.ops:
        return replace(contract, ops=(*contract.ops, op))
    lacks = (*contract.lacks, limit(["pad"], contract.source, interior=True))
    return replace(contract, ops=("pad", op), longest=1, lacks=lacks)


def arguments(step: Step, options: Mapping[str, str]) -> str:
    """The source of a numpy-pad's arguments after the array."""
    given = [_form(step["pads"], options["pad_width"]), f"mode={step['mode']!r}"]
    for name in KEYWORDS:
        if value := step[name]:
            text = repr(value) if isinstance(value, str) else _form(value, options["keyword"])
            given.append(f"{name}={text}")
    return ", ".join(given)


def _form(pairs: tuple[tuple[int, int], ...], form: str) -> str:
    return _FORMS[form].format(pairs=pairs, pair=pairs[0], number=pairs[0][0])
