"""What reports say about the earlier calls that a failure needs."""

from padfuzz.model.case import Case
from padfuzz.report.text import describe

_MOST_LISTED = 4


def suffix(case: Case) -> str:
    """The end of a title or a summary."""
    return " after an earlier call" if case.after else ""


def remarks(case: Case) -> list[str]:
    count = len(case.after)
    if count == 0:
        return []
    calls = "; ".join(map(describe, case.after[:_MOST_LISTED]))
    if count > _MOST_LISTED:
        calls += "; ..."
    which = "this call comes" if count == 1 else f"these {count} calls come"
    return [f"It passes in a fresh process, unless {which} first: {calls}."]
