"""Where a fault shows, in words: a trigger if one is short and true, and else its neighbours."""

from collections.abc import Sequence
from typing import Any

from padfuzz.model import features
from padfuzz.model.claim import Claim, Standing
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind
from padfuzz.model.trigger import MOST_CONDITIONS, SHOWS, Clause, Relation
from padfuzz.report.text import FEW_CHANGES, differences, either
from padfuzz_backends.contract import Contract

NONE_FITS = "no short trigger fits"
_MOST_WORDS = 30
_SHOWN = 3  # cases


def sentence(finding: Finding, contract: Contract) -> str:
    """ "" unless its trigger is short, plain, and was borne out."""
    claim = Claim.of_finding(finding)
    if claim is None or claim.standing is not Standing.BORNE_OUT:
        return ""
    trigger, kind = claim.trigger, finding.kind
    keys = [key for clause in trigger.clauses for key, _, _ in clause.conditions]
    if len(keys) > MOST_CONDITIONS or any(key == SHOWS or key.endswith(".class") for key in keys):
        return ""
    failed, run = trigger.inside
    if failed < run and not keys:  # "every such call" would be false
        return ""
    clauses = [_clause(clause, contract) for clause in trigger.clauses]
    text = clauses[0] if len(clauses) == 1 else " or ".join(f"({clause})" for clause in clauses)
    if kind is Kind.ACCEPTED_INVALID:
        text = f"a call that has no result; {text}".removesuffix("; every such call")
    return text if len(text.split()) <= _MOST_WORDS else ""


def neighbours(finding: Finding, indifferent: Sequence[str]) -> list[str]:
    """Only those that differ in little, and in no spelling that may not apply to the call."""
    own, lines = finding.case, []
    for verb, cases in (("passes", finding.passes[1:]), ("fails", finding.fits)):
        plain = (differences(own, case) for case in cases if set(case.options) <= set(own.options))
        near = sorted((one for one in plain if 0 < len(one) < FEW_CHANGES), key=len)[:_SHOWN]
        if near:
            lines.append(f"It also {verb} with: {'; or '.join(map(', '.join, near))}.")
    if fields := [name for name in indifferent if not name.startswith("option ")]:
        lines.append(f"No change that was tried made a difference to: {either(fields, 'and')}.")
    return lines


def _clause(clause: Clause, contract: Contract) -> str:
    parts = []
    for key, relation, value in clause.conditions:
        found = features.lookup(clause.ops, key)
        assert found is not None
        at, feature = found
        if key.startswith("option_") and isinstance(value, tuple):
            usual = contract.options.get(key.removeprefix("option_"), ["as usual"])[0]
            value = tuple(dict.fromkeys(str(name) or usual for name in value))
        condition = _condition(feature.words, relation, value)
        if at is not None and len(clause.ops) > 1:
            condition = f"{features.prefixes(clause.ops)[at]}: {condition}"
        parts.append(condition)
    return "; ".join(parts) or "every such call"


def _condition(words: str, relation: Relation, value: Any) -> str:
    if relation == "in":
        return words.format(either(value))
    if relation == "not in":
        return "not " + words.replace(" only", "").format(either(value))
    if isinstance(value, bool):
        return words if value else f"without {words}".replace("without some", "without any")
    if relation.endswith("remainder"):
        more = f"{value[1]} more than " if value[1] else ""
        verb = "is" if relation == "remainder" else "is not"
        return f"{words} {verb} {more}a multiple of {value[0]}"
    return f"{words} is {value}" + {"is": "", ">=": " or more", "<=": " or less"}[relation]
