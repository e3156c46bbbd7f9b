"""The commands. Whatever goes wrong on purpose ends as one line and an exit status.

Each imports what it needs when it runs, so that --help waits for none of it.
"""

import contextlib
import sys
import traceback

import typer

from padfuzz.cli import (
    bisecting,
    checking,
    conforming,
    exporting,
    fuzzing,
    recording,
    runs,
    setup,
    starting,
)
from padfuzz.cli.common import complain
from padfuzz.cli.streams import Forgiving

app = typer.Typer(
    help="Find, shrink and report bugs in tensor padding.",
    epilog="Exit status: 0 nothing new, 1 new findings, 2 bad usage or input, "
    "3 the job could not be done, 130 interrupted.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True)(setup.root)
for command in (setup.backends, fuzzing.fuzz, checking.check, checking.minimise, runs.accept):
    app.command()(command)
for later in (fuzzing.replay, runs.report, runs.merge, bisecting.bisect, starting.init):
    app.command()(later)
app.command()(conforming.conform)
app.command()(exporting.export)
app.command(context_settings=recording.SETTINGS)(recording.record)
app.command("minimize", hidden=True)(checking.minimise)
app.add_typer(setup.cache, name="cache")


def run() -> int:
    """The exit status. Output that cannot be written stops no job, as the run folder has it all."""
    out, err = Forgiving(sys.stdout), Forgiving(sys.stderr)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = _status()
        out.flush()
        if out.error and not isinstance(out.error, BrokenPipeError):
            complain(f"cannot write to standard output: {out.error.strerror}")
            status = status or 3
    return status


def _status() -> int:
    try:
        status: int = app(prog_name="padfuzz", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain(f"{error.format_message()} (see --help)")
        status = 2
    except (typer.Abort, KeyboardInterrupt):
        status = 130
    except Exception as error:
        from padfuzz.model.errors import PadfuzzError

        if isinstance(error, PadfuzzError):
            complain(error.why, error.listing)
            return error.status
        traceback.print_exc()
        complain("this is a bug in padfuzz, not in a backend")
        status = 3  # Python's own is 1, which would read as a finding
    return status
