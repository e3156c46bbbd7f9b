"""A trigger: the claim, in a form that can be tested, that a fault shows under some conditions."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from padfuzz.model import diagnosis, features
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class

MOST_CONDITIONS = 4
SHOWS = "shows"  # in stored triggers: the case is one on which a diagnosis makes a difference
Relation = Literal["is", "in", "not in", ">=", "<=", "remainder", "other remainder"]
Value = bool | int | str | tuple[int, ...] | tuple[str, ...]
Condition = tuple[str, Relation, Value]  # a feature's key, and what its value must be


def satisfies(found: Any, relation: Relation, value: Any) -> Any:
    """Whether a value meets a condition. For a number, `found` may be an array."""
    match relation:
        case "is":
            return found == value
        case "in":
            return found in value
        case "not in":
            return found not in value
        case ">=":
            return found >= value
        case "<=":
            return found <= value
        case "remainder":
            return found % value[0] == value[1]
    return found % value[0] != value[1]


@dataclass(frozen=True)
class Clause:
    """It holds where these operators follow one another and meet every condition."""

    ops: tuple[str, ...]
    conditions: tuple[Condition, ...] = ()

    def __post_init__(self) -> None:
        if not self.ops or not set(self.ops) <= OPS.keys():
            raise ValueError(f"{self.ops!r:.60} are not operators that this padfuzz knows")
        object.__setattr__(self, "conditions", tuple(map(_with_names, self.conditions)))
        for key, relation, value in self.conditions:
            known = value in diagnosis.every() if key == SHOWS else _lookup(self.ops, key)
            if not known or not _suits(relation, value):
                raise ValueError(f"{[key, relation, value]!r:.80} is not a known condition")

    def holds(self, case: Case) -> bool:
        starts = self._starts(case.names) if self.ops[-1] in case.names else ()
        return any(self._holds_at(case, start) for start in starts)

    def _starts(self, names: tuple[str, ...]) -> Iterator[int]:
        length = len(self.ops)
        return (at for at in range(len(names)) if names[at : at + length] == self.ops)

    def _holds_at(self, case: Case, start: int) -> bool:
        for key, relation, value in self.conditions:
            if key == SHOWS:
                if not diagnosis.by_id(str(value)).shows(case):
                    return False
                continue
            at, feature = _lookup(self.ops, key)
            found = features.measure(case, None if at is None else start + at, feature)
            numeric = relation not in ("is", "in", "not in")
            if (numeric and isinstance(found, str)) or not satisfies(found, relation, value):
                return False
        return True


_lookup: Any = functools.cache(features.lookup)


def _with_names(condition: Condition) -> Condition:
    """A set holds names. A file, or its parser, may give one such as an opset's as a number."""
    key, relation, value = condition
    if relation in ("in", "not in") and isinstance(value, tuple):
        return key, relation, tuple(map(str, value))
    return condition


def _suits(relation: Relation, value: Value) -> bool:
    if relation.endswith("remainder"):
        return isinstance(value, tuple) and list(map(type, value)) == [int, int] and value[0] != 0
    if relation.endswith("in"):
        return isinstance(value, tuple)
    return relation == "is" or isinstance(value, int)


@dataclass(frozen=True)
class Trigger:
    clauses: tuple[Clause, ...]  # the fault shows where any one holds
    exact: bool = True  # False if no short trigger fits, and this only outlines where to look
    mixed: bool = False  # a stored one that stood for several faults, and so says nothing
    # Of cases that were drawn after it was made: (failed, run) inside it, and the same outside.
    inside: tuple[int, int] = (0, 0)
    outside: tuple[int, int] = (0, 0)
    refuted: bool = False  # a case is known that goes against it
    narrow: bool = False  # the fault has shown outside it too
    any_mode: bool = False  # the fault was seen not to depend on the mode

    def holds(self, case: Case) -> bool:
        return any(clause.holds(case) for clause in self.clauses)


def can_show(kind: Kind, case: Case, smallest: Case) -> bool:
    """What a kind of failure needs by its nature, so that no trigger has to say it."""
    if (case.observe == "shape") != (smallest.observe == "shape"):
        return False  # inference runs other code
    if kind is Kind.OUT_OF_BOUNDS:
        return True
    if kind is Kind.REFUSED and smallest.category is Class.ORDINARY:
        return case.category is Class.ORDINARY  # whether any other may be refused is the contract's
    if kind is Kind.ACCEPTED_INVALID:
        return case.category is Class.INVALID
    if kind in (Kind.CRASH, Kind.HANG):
        return True
    if kind is Kind.WRONG_GRADIENT:
        # An empty batch still has weights, whose gradient is 0.
        has_cells = case.observed.of_weights or 0 not in case.shape
        same_pass = case.observed.backward and case.observe == smallest.observe
        return same_pass and has_cells and case.category is not Class.INVALID
    if kind in (Kind.WRONG_VALUES, Kind.UNINITIALISED):
        return (
            case.observe != "shape"
            and case.category is not Class.INVALID
            and 0 not in case.forms[-1].shape
        )
    return case.category is not Class.INVALID
