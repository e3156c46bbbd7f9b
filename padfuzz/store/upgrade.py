"""Bring runs and `.site` records of earlier releases up to date, as they are loaded.

Those releases kept some facts only in a summary's words. The phrases below are the ones that they
wrote, so they never change, and no other code reads a summary. Cases of format 1 are upgraded in
`model/format1.py`.
"""

import re

from padfuzz.model.finding import Finding

_START_OF_CONTEXT = re.compile(" The corpus records| It strikes the model's")
_INFINITE_ERROR = "by up to inf "


def finding(loaded: Finding) -> None:
    """Set `bug_summary` on a finding whose run did not store it."""
    if not loaded.bug_summary and (context := _START_OF_CONTEXT.search(loaded.summary)):
        loaded.bug_summary = loaded.summary[: context.start()]


def had_infinite_error(summary: str) -> bool:
    """Whether a `.site` record without results is of a whole model that gave NaN or infinity."""
    return _INFINITE_ERROR in summary
