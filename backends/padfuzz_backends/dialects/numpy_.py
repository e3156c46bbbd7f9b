"""How NumPy, and the libraries that follow it, write pads and slices."""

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
    """Return `pad_width`, as one pair or one number if the options ask for that and it fits."""
    if options.get("sizes") == "short" and len(set(pads)) == 1:
        before, after = pads[0]
        return before if before == after else pads[0]
    return pads or 0


def sliced(tensor: str, step: Mapping[str, Any]) -> str:
    parts = (f"{before}:{n - after}" for n, (before, after) in zip(step["shape"], step["trim"]))
    return f"{tensor}[{', '.join(parts)}]"


def with_all_modes(contract: Contract) -> Contract:
    """Return the contract widened to all of numpy.pad's modes, keywords and forms."""
    forms = {name: OPTIONS[name] for name in ("pad_width", "keyword")}
    wider = beside_pads(contract, "numpy-pad")
    too_short = [
        limit(["numpy-pad"], contract.source, **{name: short, f"{name}_has": has})
        for name in forms
        for has, short in _TOO_SHORT.items()
    ]
    return replace(
        wider,
        lacks=(*wider.lacks, *too_short),
        modes=ALL_MODES,
        fields=(*contract.fields, *KEYWORDS),
        options={**contract.options, **forms},
        pages={**contract.pages, "numpy-pad": contract.source},
    )


def beside_pads(contract: Contract, op: str) -> Contract:
    """Add an operator to a contract. One of single pads gains no chains or interior padding."""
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
