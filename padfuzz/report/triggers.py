"""A trigger in words, for run.json."""

from typing import Any

from padfuzz.model import features
from padfuzz.model.claim import Claim, Standing
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind
from padfuzz.model.ops.base import Feature
from padfuzz.model.trigger import MOST_CONDITIONS, SHOWS, Clause, Relation
from padfuzz.report.text import either
from padfuzz_backends.contract import Contract

_INVALID = "a call that has no result"
_MOST_WORDS = 30


def sentence(finding: Finding, contract: Contract) -> str:
    """The trigger in words. It is empty unless the trigger is short, plain and passed its test."""
    claim = Claim.of_finding(finding)
    if claim is None or claim.standing is not Standing.BORNE_OUT:
        return ""
    trigger = claim.trigger
    keys = [key for clause in trigger.clauses for key, _, _ in clause.conditions]
    if len(keys) > MOST_CONDITIONS or any(key == SHOWS or key.endswith(".class") for key in keys):
        return ""
    failed, run = trigger.inside
    if failed < run and not keys:  # "every such call" would be false
        return ""
    clauses = [_clause(clause, contract) for clause in trigger.clauses]
    text = clauses[0] if len(clauses) == 1 else " or ".join(f"({clause})" for clause in clauses)
    if finding.kind is Kind.ACCEPTED_INVALID:
        unconditional = len(clauses) == 1 and not keys
        text = _INVALID if unconditional else f"{_INVALID}; {text}"
    return text if len(text.split()) <= _MOST_WORDS else ""


def _clause(clause: Clause, contract: Contract) -> str:
    parts = []
    for key, relation, value in clause.conditions:
        found = features.lookup(clause.ops, key)
        assert found is not None
        at, feature = found
        if key.startswith("option_") and isinstance(value, tuple):
            options = contract.for_chain(clause.ops).options if clause.ops else contract.options
            usual = options.get(key.removeprefix("option_"), ["as usual"])[0]
            value = tuple(dict.fromkeys(str(name) or usual for name in value))
        condition = _condition(feature, relation, value)
        if at is not None and len(clause.ops) > 1:
            condition = f"{features.prefixes(clause.ops)[at]}: {condition}"
        parts.append(condition)
    return "; ".join(parts) or "every such call"


def _condition(feature: Feature, relation: Relation, value: Any) -> str:
    words = feature.words
    if relation == "in":
        return words.format(either(value))
    if relation == "not in":
        return (feature.negated or f"not {words}").format(either(value))
    if isinstance(value, bool):
        return words if value else (feature.negated or f"without {words}")
    if relation.endswith("remainder"):
        divisor, remainder = value
        more = f"{remainder} more than " if remainder else ""
        verb = "is" if relation == "remainder" else "is not"
        return f"{words} {verb} {more}a multiple of {divisor}"
    return f"{words} is {value}" + {"is": "", ">=": " or more", "<=": " or less"}[relation]
