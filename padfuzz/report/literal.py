"""How one call differs from another in the library's own source."""

import difflib
import re
import textwrap
from typing import NamedTuple

from padfuzz.model.outcome import FilledScript
from padfuzz_backends.contract import DTYPES

_NAME = re.compile(
    r"""['"]([A-Za-z][\w-]*)['"]|\.([A-Z][A-Z_\d]+)\b|\b([A-Z][a-z]+)Pad\dd|::(k[A-Z]\w+)"""
)
_QUOTED = 30  # characters, by which a line is found
_NEGATIVE = re.compile(r"(?<![\w)\]])-\d+")


class Changes(NamedTuple):
    lines: list[str]  # that replace lines of the script, or are added to it
    without: list[str]  # that are taken out, with none in their place


def changes(script: str, other: str) -> Changes:
    old = _statements(script)
    new = _statements(other)
    found = Changes([], [])
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "delete":
            found.without.extend(old[old_start:old_end])
        elif tag != "equal":
            found.lines.extend(new[new_start:new_end])
            found.lines.extend(_place(old, old_start, old_end, new_end - new_start))
    return found


def _place(old: list[str], start: int, end: int, new_lines: int) -> list[str]:
    """Where new lines go, unless each takes the place of one that it resembles."""
    if new_lines == end - start or start == len(old):
        return []
    first = textwrap.shorten(old[start], _QUOTED, placeholder=" ...")
    if start == end:
        return [f"# goes just before: {first}"]
    if end - start == 1:
        return [f"# in place of: {first}"]
    return [f"# in place of the {end - start} lines from: {first}"]


def _statements(script: str) -> list[str]:
    return [line.strip() for line in script.splitlines() if line.strip()]


def own_name(source: FilledScript, *unlike: FilledScript) -> str:
    """The first string or constant that only this script has, such as its name for a mode."""
    theirs = {name for other in unlike for name in _names(other)}
    theirs.update(DTYPES)  # a script names its dtype in many places
    return next((name for name in _names(source) if name not in theirs), "")


def has_own_negative(source: FilledScript, unlike: FilledScript) -> bool:
    return len(_NEGATIVE.findall(_text(source))) > len(_NEGATIVE.findall(_text(unlike)))


def _names(source: FilledScript) -> list[str]:
    return ["".join(groups) for groups in _NAME.findall(_text(source))]


def _text(source: FilledScript) -> str:
    return f"{source.build}\n{source.setup}\n{source.call}"
