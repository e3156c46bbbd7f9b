"""Make an outcome of a dead process's exit status and the end of its log."""

import re

from padfuzz.model.outcome import Ending, Outcome, Stray
from padfuzz.process.child import describe_exit

# The worker's own frames in a fault handler's trace, and the long stack of a Rust panic.
_NOISE = re.compile(r"padfuzz_backends|^ +(\d+: +0x|at )|^stack backtrace")
_SENT = tuple(f"killed by SIG{name}" for name in ("KILL", "TERM", "INT", "HUP", "QUIT"))
_ERROR = re.compile(r"ERROR: (\w+Sanitizer): ([\w-]+)")
_ACCESS = re.compile(r"\b(READ|WRITE)\b")
_FRAME = re.compile(r"^\s*#\d+ 0x\w+ in (\S+) (\S+?:\d+)", re.MULTILINE)
_REGION = re.compile(
    r"is located \d+ bytes (to the left of|before|to the right of|after) (\d+)-byte"
)
_RUNTIME = re.compile("sanitizer|compiler-rt|/usr/include/|/usr/lib/")  # its memcpy, or a header's
# Lines of the log that are kept.
_LIBRARY_LINES = 16
_PYTHON_STACK_LINES = 10
_SANITISER_LINES = 5
_WIDTH = 400


def crash(status: int | None, log: str, buffers: dict[str, int] | None = None) -> Outcome:
    """`buffers` has the size in bytes of the input, and of `out` if there was one."""
    if error := _ERROR.search(log):
        return _sanitised(error, log[error.start() :], buffers or {})
    log = log.split("\nExtension modules:")[0]
    # A deep Python stack must not push out what the library said before it.
    words, mark, stack = log.partition("Fatal Python error")
    lines = [*_lines(words)[-_LIBRARY_LINES:], *_lines(mark + stack)[:_PYTHON_STACK_LINES]]
    return Outcome(Ending.CRASH, "\n".join([describe_exit(status), *lines]))


def killed_from_outside(outcome: Outcome) -> bool:
    """Whether it died of a signal that a person or the system sends, and no bug raises."""
    return outcome.ending is Ending.CRASH and outcome.message.startswith(_SENT)


def _lines(log: str) -> list[str]:
    return [line[:_WIDTH] for line in log.splitlines() if line and not _NOISE.search(line)]


def _sanitised(error: re.Match[str], report: str, buffers: dict[str, int]) -> Outcome:
    access = _ACCESS.search(report)
    stack = report.split("\n\n")[0]
    how = f"{error[1]}: {error[2]}"
    if access:
        how += f", a {access[1].lower()}"
    for function, place in _FRAME.findall(stack):
        if not _RUNTIME.search(place):
            how += f" at {place.rpartition('/')[2]} in {function}"
            break
    below_heading = stack.splitlines()[1:]
    outcome = Outcome(Ending.CRASH, "\n".join([how, *below_heading[:_SANITISER_LINES]]))
    if access and (region := _REGION.search(report)):
        # Where both buffers have that size, a write is likelier to be meant for `out`.
        names = sorted(buffers, reverse=access[1] == "WRITE")
        end = "before" if region[1] in ("to the left of", "before") else "after"
        found = (Stray(access[1].lower(), n, end) for n in names if buffers[n] == int(region[2]))
        outcome.stray = next(found, None)
    return outcome
