"""Small pieces of wording, and the one filter that all outside text goes through."""

import re

from padfuzz.model.case import Case
from padfuzz.model.edit import has_plain_value

# Control codes drive a terminal, bidirectional marks reorder text, and XML forbids the rest.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int = 300) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= most else line[: most - 3] + "..."


def gist(message: str) -> str:
    """A crash's message without the stack of the worker that met it."""
    return re.split(r"\s*Fatal Python error", message)[0] or message


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(case: Case) -> str:
    """A case in one line, leaving out what is as usual."""
    pads = ",".join(f"{before}:{after}" for before, after in case.pads) or "none"
    parts = [f"{case.mode} {case.dtype} {list(case.shape)}", f"pads {pads}"]
    if case.mode == "constant" and not (case.window and has_plain_value(case)):
        parts.append(f"fill {case.value!r}")
    if case.data != "ramp":
        parts.append(f"data {case.data if isinstance(case.data, str) else list(case.data[:4])}")
    parts += [case.layout] * (case.layout != "contiguous") + [case.route] * (case.route != "pad")
    if case.window:
        parts.append(f"window {'x'.join(map(str, case.window))}")
    return ", ".join(parts + [f"{name} {value}" for name, value in case.options])
