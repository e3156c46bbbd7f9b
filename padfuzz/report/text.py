"""Small pieces of wording, and the one filter that all outside text goes through."""

import re
from collections.abc import Sequence
from typing import Any

from padfuzz.model import features
from padfuzz.model.case import Case

# Control codes drive a terminal, bidirectional marks reorder text, and XML forbids the rest.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
FEW_CHANGES = 3  # that a reader takes in at a glance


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


def either(words: Sequence[str], last: str = "or") -> str:
    """The words as a list in prose: a, b or c."""
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def describe(case: Case, names: Sequence[str] = ()) -> str:
    """A case in one line, leaving out what is as usual.

    Operators are written as --op takes them, or with the `names` that a library has for them.
    """
    tensor = f"{case.dtype} {list(case.shape)}"
    if case.names == ("pad",) and "interior" not in case.ops[0]:
        parts = [f"{case.mode} {tensor}", f"pads {_field(case.pads) or 'none'}"]
        if case.mode == "constant":
            parts.append(f"fill {case.value!r}")
    else:
        parts = [f"{tensor} | {chain_text(case, names)}"]
    if case.data != "ramp":
        parts.append(f"data {case.data if isinstance(case.data, str) else list(case.data[:4])}")
    if case.layout != "contiguous":
        parts.append(case.layout)
    if label := case.observed.wording.label:
        parts.append(label)
    parts += [f"{name} {value}" for name, value in case.options]
    if case.after:
        parts.append(f"after {count(len(case.after), 'earlier call')}")
    return ", ".join(parts)


def changes(case: Case, other: Case) -> str:
    """What another case has in place of this one's, or all of it if that is shorter to read."""
    differing = differences(case, other)
    return ", ".join(differing) if 0 < len(differing) <= FEW_CHANGES else describe(other)


def differences(case: Case, other: Case) -> list[str]:
    if case.names != other.names:
        return []
    ours = _fields(case)
    theirs = _fields(other)
    found = []
    for name in ours | theirs:
        if name not in ours:
            found.append(f"{name} {theirs[name]}")
        elif ours[name] != theirs.get(name):
            found.append(f"{name} {theirs.get(name, 'left out')} (not {ours[name]})")
    return found


def _fields(case: Case) -> dict[str, str]:
    found = {"shape": str(list(case.shape)), "dtype": case.dtype, "layout": case.layout}
    found |= {"data": case.data if isinstance(case.data, str) else _field(case.data[:4])}
    found |= {"observing": case.observe}
    for prefix, op, given in zip(features.prefixes(case.names), case.chain, case.ops):
        for name, value in op.fields().items():
            if name in given or name == "mode":
                found[f"{prefix} {name}" if len(case.chain) > 1 else name] = _field(value)
    return found | {f"spelling {name}": value for name, value in case.options}


def chain_text(case: Case, names: Sequence[str] = ()) -> str:
    return " | ".join(_operator({**op, "op": n}) for op, n in zip(case.ops, names or case.names))


def _operator(fields: dict[str, Any]) -> str:
    words = [
        name if v is True else f"{name}={_field(v)}" for name, v in fields.items() if name != "op"
    ]
    return " ".join([fields["op"], *words])


def _field(value: Any) -> str:
    if not isinstance(value, list | tuple):
        return str(value)
    return ",".join(":".join(map(str, v)) if isinstance(v, list | tuple) else str(v) for v in value)


# Only what would act is escaped, since a title is pasted where no Markdown is read. An underscore
# before a letter ends no emphasis, and brackets alone make no link.
_MARKUP = re.compile(r"[\\`*|#@~$!]|<(?=[^=])|&(?=[#\w])|^>(?=[^=])|](?=[(\[:])|_(?![a-zA-Z0-9])")


def plain(text: str) -> str:
    """One line that Markdown will not act on. Links to the web are left as they are."""
    words = one_line(text, 2000).split(" ")
    url = re.compile(r"https://[\w./#%?=-]+")
    return " ".join(w if url.fullmatch(w) else _MARKUP.sub(r"\\\g<0>", w) for w in words)


def code(text: str, in_table: bool = False) -> str:
    line = one_line(text, 2000).replace("`", "'")
    return "`{}`".format(line.replace("|", "\\|") if in_table else line)


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"
