"""padfuzz record: run a script, and keep the padding calls that it makes through torch."""

import contextlib
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import complain

# What follows the script is the script's own.
SETTINGS = {"allow_interspersed_args": False}
_LISTED = 10


def record(
    script: Annotated[Path, Argument(metavar="SCRIPT")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the case files.")],
    args: Annotated[list[str] | None, Argument(metavar="[ARG]...")] = None,
) -> int:
    """Run a torch script, and save each distinct padding call as a case."""
    from padfuzz.model.errors import BadInput
    from padfuzz.report.text import count, one_line
    from padfuzz.sites import recorder

    if not script.is_file():
        raise BadInput(f"{script}: no such script")
    with recorder.record(out) as recording:
        failure = _run(script, args or [])
    unheld = sum(recording.unheld.values())
    lines = [
        f"Saw {count(recording.calls, 'padding call')}, "
        f"and saved {count(len(recording.files), 'distinct case')} in {out}.",
        *[f"{count(unheld, 'call')} could not be held, and will not be tested:"] * bool(unheld),
        *(f"  {times:,} at {why}" for why, times in recording.unheld.most_common(_LISTED)),
    ]
    print(
        "\n".join(
            line[:2] + one_line(line[2:]) if line[0] == " " else one_line(line) for line in lines
        )
    )
    if failure:
        complain(f"{script} {failure}, so later calls are missing")
    elif not recording.files:
        complain(f"{script} made no padding call that a case can hold")
    return 3 if failure or not recording.files else 0


def _run(script: Path, args: list[str]) -> str:
    """As `python SCRIPT` would. Says how it failed, if it did."""
    before = sys.argv, sys.path[:]
    sys.argv, sys.path[:1] = [str(script), *args], [str(script.resolve().parent)]
    try:
        with (
            contextlib.chdir(os.getcwd()),
            contextlib.redirect_stdout(sys.__stdout__),  # it may want a real stream
            contextlib.redirect_stderr(sys.__stderr__),
        ):
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as end:
        return "" if end.code in (None, 0) else f"exited with {end.code!r}"
    except Exception as error:
        traceback.print_exc()
        return f"raised {type(error).__name__}"
    finally:
        sys.argv, sys.path[:] = before
    return ""
