"""What reports say about the earlier calls that a failure needs."""

from padfuzz.model.case import Case


def suffix(case: Case) -> str:
    """The end of a title or a summary."""
    return " after an earlier call" if case.after else ""


def remarks(case: Case) -> list[str]:
    count = len(case.after)
    if count == 0:
        return []
    which = "the earlier call" if count == 1 else f"the {count} earlier calls"
    return [f"It passed alone in a fresh process, and failed when {which} came first."]
