"""Pins are the values to which `--only` holds a spelling, as in {"opset": ["13", "17"]}.

Unlike `supports`, they do not change a backend's defaults. A pinned value is written into the
case, so a finding means the same in a run that pins nothing.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from padfuzz.model import edit, support
from padfuzz.model.case import Case
from padfuzz_backends.contract import Contract

Pins = Mapping[str, Sequence[str]]
NO_PINS: Pins = MappingProxyType({})
# The spellings that matter to only one operator. A chain without it need not carry their pins.
_OPERATOR_OF = {"pads": "pad", "axes": "pad", "fill": "pad", "quantised": "conv-quantised"}


def matters(option: str, names: Sequence[str]) -> bool:
    return option not in _OPERATOR_OF or _OPERATOR_OF[option] in names


def in_effect(case: Case, contract: Contract) -> dict[str, str]:
    """The value of each spelling that matters to the case, with the defaults filled in."""
    given = dict(case.options)
    return {
        option: given.get(option, listed[0])
        for option, listed in support.spellings(contract, case.names).items()
        if listed and matters(option, case.names)
    }


def offers(names: Sequence[str], contract: Contract, pins: Pins) -> dict[str, Sequence[str]]:
    """The values to draw for each spelling of a chain. A list is empty if no pin is supported."""
    own = contract.for_chain(names)
    offered = dict(support.spellings(contract, names))
    for option, values in pins.items():
        if option in offered and matters(option, names):
            offered[option] = [value for value in values if own.has_option(option, value)]
    return offered


def hold(case: Case, contract: Contract, pins: Pins) -> bool:
    """Whether the case keeps to the pins. A backend ignores a spelling that it lacks."""
    return not _broken(case, contract, pins)


def left(origin: Case, case: Case, contract: Contract, pins: Pins) -> bool:
    """Whether an edit has left the pins. A corpus entry may lie outside them from the start."""
    return not hold(case, contract, pins) and hold(origin, contract, pins)


def applied(case: Case, contract: Contract, pins: Pins) -> Case:
    """The case with a pinned value in place of each other one, as far as the backend has one."""
    for option in _broken(case, contract, pins):
        if values := offers(case.names, contract, pins)[option]:
            is_default = values[0] == contract.for_chain(case.names).options[option][0]
            case = edit.with_option(case, option, None if is_default else values[0])
    return case


def _broken(case: Case, contract: Contract, pins: Pins) -> list[str]:
    if not pins:
        return []
    spelling = in_effect(case, contract)
    return [name for name, value in spelling.items() if name in pins and value not in pins[name]]
