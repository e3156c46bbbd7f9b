"""padfuzz record: run a script, and keep the padding calls that it makes through torch."""

import contextlib
import importlib.util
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
    program: Annotated[str, Argument(metavar="SCRIPT")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the case files.")],
    args: Annotated[list[str] | None, Argument(metavar="[ARG]...")] = None,
    module: Annotated[bool, Option("-m", help="SCRIPT is a module, as in python -m.")] = False,
) -> int:
    """Run a torch script, and save each distinct padding call as a case."""
    from padfuzz.model.errors import BadInput
    from padfuzz.report.text import count, one_line
    from padfuzz.sites import recorder

    if not module and not Path(program).is_file():
        raise BadInput(f"{program}: no such script")
    with recorder.record(out) as recording:
        failure = _run(program, args or [], module)
    calls = count(recording.calls, "padding call")
    cases = len(recording.files)
    print(one_line(f"Saw {calls}, and saved {count(cases, 'case')} in {out}."))
    if unheld := recording.unheld.total():
        print(f"{count(unheld, 'call')} could not be held, and will not be tested:")
    for why, times in recording.unheld.most_common(_LISTED):
        print(f"  {times:,} at {one_line(why)}")
    if failure:
        complain(f"{program} {failure}, so later calls are missing")
    elif not recording.files:
        complain(f"{program} made no padding call that a case can hold")
    return 3 if failure or not recording.files else 0


def _run(program: str, args: list[str], module: bool) -> str:
    """As `python SCRIPT` or `python -m MODULE` would. Says how it failed, if it did."""
    from padfuzz.model.errors import BadInput

    argv, path = sys.argv, sys.path[:]
    sys.argv = [program, *args]
    if not sys.flags.safe_path:  # or else Python puts no folder first, for padfuzz or the program
        sys.path[0] = os.getcwd() if module else str(Path(program).resolve().parent)
    try:
        with (
            contextlib.chdir(os.getcwd()),
            contextlib.redirect_stdout(sys.__stdout__),  # it may want a real stream
            contextlib.redirect_stderr(sys.__stderr__),
        ):
            if not module:
                runpy.run_path(program, run_name="__main__")
                return ""
            missing = _missing_module(program)
            if not missing:
                runpy.run_module(program, run_name="__main__", alter_sys=True)
                return ""
    except SystemExit as end:
        return "" if end.code in (None, 0) else f"exited with {end.code!r}"
    except Exception as error:
        traceback.print_exc()
        return f"raised {type(error).__name__}"
    finally:
        sys.argv, sys.path[:] = argv, path
    raise BadInput(f"{missing}: no such module")


def _missing_module(name: str) -> str:
    """What `python -m` would not find, or "". This imports packages, so call it while recording."""
    parts = name.split(".")
    if not all(parts):
        return name
    is_package = True
    for length in range(1, len(parts) + 1):
        spec = importlib.util.find_spec(".".join(parts[:length])) if is_package else None
        if spec is None:
            return name
        is_package = spec.submodule_search_locations is not None
    return _missing_module(f"{name}.__main__") if is_package else ""
