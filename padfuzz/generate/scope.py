"""What a search draws from: a contract, less what the user rules out."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from padfuzz.model import spelling, support
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.likeness import modes
from padfuzz.model.ops import OPS, kind_of
from padfuzz_backends.contract import SWITCHES, BadContract, Contract


@dataclass(frozen=True)
class Aim:
    """What the user asked of a search."""

    only: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a switch has [True] or []
    threads: int = 1
    huge: bool = False


def narrowing(key: str, given: Any) -> list[Any]:
    """One key of `Aim.only`, from a list or from text as it is typed. Raises BadInput."""
    words = [part.strip() for part in given.split(",")] if isinstance(given, str) else given
    words = [word for word in (words if isinstance(words, Iterable) else [words]) if word != ""]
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
        offered = support.offered(whole)
        kept = {
            key: [v for v in values if v in only.get(key, (v,))] for key, values in offered.items()
        }
        # An axis has two names, so lists of axes cannot be intersected: `holds` asks both.
        kept["axes"] = list(only.get("axes", kept["axes"]))
        self.ops = kept.pop("ops")
        self.observes = kept.pop("observes")
        required = kept.keys() - {"axes", *SWITCHES}
        self.is_empty = not self.ops or not all(kept[key] for key in required)
        changes: dict[str, Any] = {k: v for k, v in kept.items() if v != list(offered[k])}
        changes.update({key: False for key in SWITCHES if key in changes})
        self._whole = whole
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
