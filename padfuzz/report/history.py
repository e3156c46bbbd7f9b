"""What reports say about the earlier calls that a failure needs."""

from padfuzz.model.case import Case


def suffix(case: Case) -> str:
    """The end of a title or a summary."""
    return " after an earlier call" if case.after else ""


def remarks(case: Case) -> list[str]:
    count = len(case.after)
    if count == 0:
        return []
    which = "the earlier call comes" if count == 1 else f"the {count} earlier calls come"
    return [f"It passes in a fresh process, unless {which} first, as in the script."]
