"""Each layout, observation and spelling alone, on a call that is otherwise as simple as can be.

The cases that complete the pairs have many settings at once, so a narrow backend runs few of them.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from padfuzz.model import support
from padfuzz.model.case import Case
from padfuzz.model.ops import OPS
from padfuzz.suite import Group
from padfuzz_backends.contract import Contract
from tools.suite import draw, edits, libraries, traits
from tools.suite.traits import Trait

_PLAIN = {"layout": "contiguous", "observe": "values"}
_CANDIDATES = 300
_PADS_FOR_EACH = 2  # mode and setting; another operator gets one case for each setting


def one_at_a_time(op: str, present: Sequence[Case], seed: str) -> Iterator[Case]:
    rng = random.Random(f"{seed} {op}")
    wanted = _PADS_FOR_EACH if op == "pad" else 1
    calls = [case for case in draw.simple_calls(op, _CANDIDATES, seed) if _is_simple(case, op)]
    counts = Counter(_key(case) for case in present if _is_simple(case, op))
    for contract in libraries.CONTRACTS.values():
        if op not in support.offered(contract)["ops"]:
            continue
        for name, value in _settings(contract, op):
            for call in rng.sample(calls, len(calls)):
                if counts[call.mode, (Trait(name, value),)] >= wanted:
                    continue
                case = edits.with_settings(call, {**_PLAIN, "dtype": call.dtype, name: value})
                if case and libraries.runs(contract, case):
                    counts[_key(case)] += 1
                    yield case


def _settings(contract: Contract, op: str) -> Iterator[Trait]:
    """All but the defaults."""
    offered = {"layout": contract.layouts, "observe": contract.observes}
    for name, values in {**offered, **support.spellings(contract, [op])}.items():
        for value in values[1:]:
            yield Trait(name, value)


def _key(case: Case) -> tuple[str, tuple[Trait, ...]]:
    given = [("layout", case.layout), ("observe", case.observe), *case.options]
    return case.mode, tuple(Trait(name, v) for name, v in given if _PLAIN.get(name) != v)


def _is_simple(case: Case, op: str) -> bool:
    if case.names != (op,) or case.dtype != OPS[op].dtypes[0]:
        return False
    if op == "pad":
        on_an_image = len(case.shape) == 4 and not any(map(any, case.pads[:2]))
        if not (on_an_image and case.is_single_pad and any(map(any, case.pads))):
            return False
    return case.malformed or traits.group(case) is Group.ORDINARY
