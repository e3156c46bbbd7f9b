"""What a search draws from: a contract, less what the user rules out."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from padfuzz.model import pins, spelling, support
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.likeness import modes
from padfuzz.model.ops import OPS, kind_of
from padfuzz.model.pins import Pins
from padfuzz_backends.contract import (
    OPTIONS,
    SUPPORT_KEYS,
    SWITCHES,
    BadContract,
    Contract,
    opset_numbers,
)

Only = Mapping[str, Sequence[Any]]
_SPELLINGS = [name for name in OPTIONS if name not in ("opset", "threads")]


@dataclass(frozen=True)
class Aim:
    """What the user asked of a search."""

    only: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a switch has [True] or []
    threads: int = 1
    huge: bool = False
    pins: Pins = field(default_factory=dict)

    def allows(self, case: Case, contract: Contract) -> bool:
        """Whether `--only` allows a case that was not drawn."""
        return asked_for(case, self.only) and pins.hold(case, contract, self.pins)


def aimed(given: Mapping[str, Any]) -> Aim:
    """The aim for `--only`, or for the API's `only`. Raises BadInput."""
    only: dict[str, list[Any]] = {}
    pinned: dict[str, list[str]] = {}
    for key, values in given.items():
        if key == "options" and isinstance(values, Mapping):
            pinned |= {name: _pinned(name, each) for name, each in values.items()}
        elif key in ("opsets", "opset"):
            pinned["opset"] = _opsets(values)
        elif key in SUPPORT_KEYS and not (key == "axes" and _spells_axes(values)):
            only[key] = narrowing(key, values)
        else:
            pinned[key] = _pinned(key, values)
    return Aim(only, pins=pinned)


def _words(given: Any) -> list[Any]:
    words = [part.strip() for part in given.split(",")] if isinstance(given, str) else given
    return [word for word in (words if isinstance(words, Iterable) else [words]) if word != ""]


def _spells_axes(given: Any) -> bool:
    """`axes` names both the axes that are padded, and the way in which ONNX's Pad lists them."""
    return any(str(word).strip().lower() in OPTIONS["axes"] for word in _words(given))


def _opsets(given: Any) -> list[str]:
    try:
        return [str(number) for number in opset_numbers([str(v).strip() for v in _words(given)])]
    except BadContract as why:
        raise BadInput(str(why)) from None


def _pinned(name: str, given: Any) -> list[str]:
    if name == "threads":
        raise BadInput("threads: use --threads")
    if name == "options":
        raise BadInput("options: name the spelling itself, as in pads=constant")
    if name not in _SPELLINGS:
        raise BadInput(
            f"the key: {name!r:.40} is not one of {', '.join(SUPPORT_KEYS)}, opsets, "
            f"or a spelling: {', '.join(_SPELLINGS)}"
        )
    values = list(dict.fromkeys(str(word).strip().lower() for word in _words(given)))
    known = ", ".join(OPTIONS[name])
    if not values:
        raise BadInput(f"{name}: name some of {known}")
    for value in values:
        if value not in OPTIONS[name]:
            raise BadInput(f"{name}: {value!r:.40} is not one of {known}")
    return values


def narrowing(key: str, given: Any) -> list[Any]:
    """One key of `Aim.only`, from a list or from text as it is typed. Raises BadInput."""
    words = _words(given)
    read = _READERS.get(key, str.lower)
    values = [read(word.strip()) if isinstance(word, str) else word for word in words]
    if key == "ops" and not values:
        raise BadInput(f"ops: name some of {', '.join(OPS)}")
    try:
        contract = Contract("").declaring(
            {key: values[0] if key in SWITCHES and values else values}
        )
    except BadContract as why:
        raise BadInput(str(why)) from None
    if key in SWITCHES:
        return [True] if getattr(contract, key) else []
    return list(getattr(contract, key))


def asked_for(case: Case, only: Mapping[str, Sequence[Any]]) -> bool:
    """Whether `--only` allows a case that was not drawn, whatever a backend supports."""
    if not only:
        return True
    if ops := only.get("ops"):
        single_pads = list(ops) == ["pad"]
        if not set(case.names) <= set(ops) or (single_pads and len(case.chain) > 1):
            return False
        if len(only) == 1:  # the other traits take far longer to work out
            return True
    traits = support.traits(case)
    traits.update(("modes", mode) for mode in modes(case) if mode)
    for key, value in traits:
        names = (value, value + len(case.shape)) if key == "axes" else (value,)
        if key in only and not any(name in only[key] for name in names):
            return False
    return True


def _number(word: str) -> int | str:
    return int(word) if re.fullmatch(r"[+-]?\d{1,3}", word) else word


def _truth(word: str) -> bool | str:
    return {"true": True, "false": False}.get(word.lower(), word)


_READERS: dict[str, Callable[[str], Any]] = {
    "modes": spelling.mode,
    "dtypes": spelling.dtype,
    "ranks": _number,
    "axes": _number,
    **dict.fromkeys(SWITCHES, _truth),
    "ops": lambda word: kind_of({"op": word}).name,
}


class Scope:
    """`contract` is the backend's whole contract, narrowed by `only`."""

    def __init__(self, whole: Contract, only: Mapping[str, Sequence[Any]]) -> None:
        self.ops = [
            op for op in _kept(whole, only)["ops"] if _has_cases(whole.for_chain([op]), only)
        ]
        self.is_empty = not self.ops
        self._whole = whole
        changes = _changes(whole, only)
        if whole.by_op and only:
            changes["by_op"] = {
                op: {**own, **_changes(whole.for_chain([op]), only)}
                for op, own in whole.by_op.items()
            }
        self.contract = replace(whole, **changes) if changes else whole

    def holds(self, case: Case) -> bool:
        if self.contract is not self._whole and support.outside(case, self.contract):
            return False
        return not support.outside(case, self._whole)

    def includes(self, case: Case) -> bool:
        """As `holds`, for a case that was not drawn here: its operators are checked too."""
        if list(self.ops) == ["pad"] and len(case.chain) > 1:  # `--only pad` means single pads
            return False
        return set(case.names) <= set(self.ops) and self.holds(case)


def _kept(contract: Contract, only: Only) -> dict[str, list[Any]]:
    offered = support.offered(contract)
    kept = {key: [v for v in values if v in only.get(key, (v,))] for key, values in offered.items()}
    # An axis has two names, so lists of axes cannot be intersected: `holds` asks both.
    kept["axes"] = list(only.get("axes", kept["axes"]))
    return kept


def _has_cases(contract: Contract, only: Only) -> bool:
    kept = _kept(contract, only)
    return all(kept[key] for key in kept.keys() - {"axes", *SWITCHES})


def _changes(contract: Contract, only: Only) -> dict[str, Any]:
    """The fields of a contract that `only` narrows, but for its operators."""
    offered = support.offered(contract)
    return {
        key: False if key in SWITCHES else values
        for key, values in _kept(contract, only).items()
        if key != "ops" and values != list(offered[key])
    }
