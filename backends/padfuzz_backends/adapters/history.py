"""Release numbers as tuples, since a worker may not have the packaging library."""

from __future__ import annotations

import re


def release(version: str) -> tuple[int, ...]:
    """(2, 4) for 2.4.1+cpu: features arrive with minor releases."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])
