"""How a repro ended, short enough to quote, and with nothing of the machine that ran it."""

import re
import tempfile
from pathlib import Path

from padfuzz.execute.crash import crash
from padfuzz.execute.repros import RUNAWAY, Ended

_MOST_LINES = 8
_WIDTH = 1200  # characters of a line; an assertion's message may list two arrays
_LEFT_OUT = "[...]"
# A stack that a library has put in its message, which names the files of whoever called it.
_STACK = re.compile(
    r'^(?P<indent> *)File "[^\n]*", line \d+[^\n]*\n(?:(?P=indent) +(?!File ")[^\n]*\n)*'
    r"|^(?:Detected at node .* defined at|Traceback) \(most recent call last\):\n"
    r"|^ +(?:\d+: +0x|at /).*\n|^[Ss]tack backtrace:\n",
    re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# What C libraries, glog, C++ and Rust print as they end a process. The rest of a log is chatter.
_LAST_WORDS = re.compile(
    r"Check failed|^F\d{4} |^[\d :.-]+ F |terminate called|^ +what\(\):|Assertion .* failed"
    r"|^\w+\(\): |^(double free|corrupted |Fatal glibc error)|panicked at|LLVM ERROR"
    r"|^memory allocation of|stack smashing|^Timeout \("
)
_PANIC = re.compile(r"(panicked at \S+:)\n")  # Rust gives the reason on the next line
_LOG_PREFIX = re.compile(r"^(F\d{4} [\d :.]+|[\d :.-]+ F )")  # a time, and the id of a thread
_PACKAGES = re.compile(r"""(?:[A-Za-z]:)?[/\\][^\s"'(<]*(?:site|dist)-packages[/\\]""")


def quoted(ended: Ended) -> str:
    if ended.status == RUNAWAY:
        return "(no answer: it was stopped as its memory kept growing)"
    if ended.error:
        text = _STACK.sub("", _COLOUR.sub("", ended.error) + "\n")
    else:
        log = _PANIC.sub(r"\1 ", ended.log)
        said = [line for line in log.splitlines() if _LAST_WORDS.search(line)]
        how = crash(ended.status, ended.log).message.partition("\n")[0]
        text = "\n".join([*(_LOG_PREFIX.sub("", line) for line in said[-_MOST_LINES + 1 :]), how])
    lines = [_cut(line) for line in _without_local_paths(text).splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:  # the reason is at one end or the other
        half = _MOST_LINES // 2
        lines = [*lines[:half], _LEFT_OUT, *lines[-half:]]
    return "\n".join(lines)


def _cut(line: str) -> str:
    line = line.rstrip()
    return line if len(line) <= _WIDTH else f"{line[:_WIDTH]} {_LEFT_OUT}"


def _without_local_paths(text: str) -> str:
    """A library's file keeps its path within the package, and any other local file its name."""
    text = _PACKAGES.sub("", text)
    for folder in (Path(tempfile.gettempdir()), Path.cwd(), Path.home()):
        if folder.name:  # which the root has not
            inside = rf"""(?<![\w/.]){re.escape(str(folder))}[/\\](?:[^\s"'/\\]+[/\\])*"""
            text = re.sub(inside, "", text)
    return text
