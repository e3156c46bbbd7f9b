"""Bring runs, `.site` records and recorded calls of earlier releases up to date on loading.

Those releases kept some facts only in the words of a summary or a note. The phrases below are the
ones that they wrote, so they never change, and no other code looks for facts in such words. Cases
of format 1 are upgraded in `model/format1.py`.
"""

import re

from padfuzz.model.caller import Caller
from padfuzz.model.finding import Finding

_START_OF_CONTEXT = re.compile(" The corpus records| It strikes the model's")
_INFINITE_ERROR = "by up to inf "
_CALLED_AT = re.compile(r"Called at (?P<file>.+?):(?P<line>\d{1,9}) in (?P<function>[^\s;,]+)")


def finding(loaded: Finding) -> None:
    """Set `bug_summary` on a finding whose run did not store it."""
    if not loaded.bug_summary and (context := _START_OF_CONTEXT.search(loaded.summary)):
        loaded.bug_summary = loaded.summary[: context.start()]


def callers(note: str) -> tuple[Caller, ...]:
    """The caller of a recorded call whose file has no `callers`."""
    if found := _CALLED_AT.match(note):
        return (Caller(found["file"], int(found["line"]), found["function"]),)
    return ()


def had_infinite_error(summary: str) -> bool:
    """Whether a `.site` record without results is of a whole model that gave NaN or infinity."""
    return _INFINITE_ERROR in summary
