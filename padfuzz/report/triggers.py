"""Where a fault shows, in words: a trigger if one is short and true, and else its neighbours."""

from collections.abc import Sequence
from typing import Any

from padfuzz.model import edit, features
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind
from padfuzz.model.trigger import MOST_CONDITIONS, SHOWS, Clause, Relation
from padfuzz.report.text import FEW_CHANGES, differences, either
from padfuzz_backends.contract import Contract

NONE_FITS = "no short trigger fits"
_MOST_WORDS = 30
_PRECISION = 0.9  # of fresh cases inside it, the share that failed
_FEWEST = 15  # of those cases; a fit to fewer is mostly chance
_SHOWN = 3  # cases


def sentence(finding: Finding, contract: Contract) -> str:
    """ "" unless its trigger is short, plain, and was borne out."""
    claim, kind = finding.conditions, finding.kind
    if claim is None or not claim.exact or claim.mixed or claim.refuted or claim.outside[0]:
        return ""
    keys = [key for clause in claim.clauses for key, _, _ in clause.conditions]
    if len(keys) > MOST_CONDITIONS or any(key == SHOWS or key.endswith(".class") for key in keys):
        return ""
    failed, run = claim.inside
    if run < _FEWEST or failed < run * (_PRECISION if keys else 1):
        return ""
    # What shrinking could not take away matters, so a trigger that does without it is false.
    if finding.minimal and any(map(claim.holds, edit.plainer(finding.case))):
        return ""
    clauses = [_clause(clause, contract) for clause in claim.clauses]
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
        lines += [f"It also {verb} with: {'; or '.join(map(', '.join, near))}."] * bool(near)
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
        prefix = features.prefixes(clause.ops)[at] if at is not None and clause.ops[1:] else ""
        parts.append(f"{prefix}: " * bool(prefix) + _condition(feature.words, relation, value))
    return "; ".join(parts) or "every such call"


def _condition(words: str, relation: Relation, value: Any) -> str:
    if relation == "in":
        return words.format(either(value))
    if relation == "not in":
        return "not " + words.replace(" only", "").format(either(value))
    if isinstance(value, bool):
        return words if value else f"without {words}".replace("without some", "without any")
    if relation.endswith("remainder"):
        more = f"{value[1]} more than " * bool(value[1])
        return f"{words} is {'not ' * (relation != 'remainder')}{more}a multiple of {value[0]}"
    return f"{words} is {value}" + {"is": "", ">=": " or more", "<=": " or less"}[relation]
