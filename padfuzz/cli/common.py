"""The options and the output that the commands share."""

import contextlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from padfuzz_backends.contract import SUPPORT_KEYS

if TYPE_CHECKING:
    from rich.console import Console

    from padfuzz.campaign.session import Listener
    from padfuzz.execute.budget import Budget
    from padfuzz.model.result import Run
    from padfuzz.store.settings import Settings

Backends = Annotated[
    list[str] | None,
    typer.Option(
        "-b",
        "--backend",
        metavar="BACKEND",
        help="A name, file.py:pad, pkg.module:pad, pad.wgsl, onnx:file.py:run, "
        "conv:file.py:conv, NAME@python or NAME==version. "
        "Repeats, and takes commas. Default: all available.",
    ),
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder. Default: new, under reports/.")
]
Timeout = Annotated[
    str | None,
    typer.Option(metavar="10s", help="When one case counts as a hang. Default: per backend."),
]
MaxMemory = Annotated[
    str | None,
    typer.Option(metavar="4G", help="What one case may allocate. Default: 2 to 6 GiB, by backend."),
]
MaxCells = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Refuse larger cases. Default: 16777216.")
]
CorpusFolder = Annotated[
    Path | None, typer.Option("--corpus", metavar="DIR", help="Known faults. Default: ./corpus.")
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Cores to use. Default: all.")]
_NARROWS = f"Narrow by {', '.join(SUPPORT_KEYS)}, opsets or a spelling. Repeats."
Only = Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help=_NARROWS)]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="BACKEND", help="Another build. What fails there too is no finding."),
]
PaddingOnly = Annotated[
    bool,
    typer.Option("--padding-only", help="Do not fail on new findings that are not about padding."),
]


def narrowed(flags: list[str]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for flag in flags:
        key, _, names = flag.partition("=")
        only.setdefault(key.strip().lower(), []).extend(filter(str.strip, names.split(",")))
    return only


def settings() -> "Settings":
    from padfuzz.store.settings import load

    return load(Path.cwd())


def budget(given: "Settings", timeout: str | None, max_memory: str | None) -> "Budget":
    """The limits on one case. A flag overrides the project's setting."""
    from padfuzz import launch

    return launch.budget(
        given.timeout if timeout is None else timeout, max_memory or given.max_memory
    )


def console() -> "Console":
    from rich.console import Console

    return Console(
        width=None if sys.stdout.isatty() else shutil.get_terminal_size((120, 24)).columns
    )


def complain(message: str, listing: str = "") -> None:
    """Print an error on one line, and then a compiler's listing as it is."""
    from padfuzz.report.text import printable

    print(f"padfuzz: {' '.join(printable(message).splitlines())}", file=sys.stderr)
    if listing:
        print(printable(listing), file=sys.stderr)


def watched(job: Callable[["Listener"], "Run"]) -> int:
    """Run a job with its progress on the terminal, show the result, and return its status."""
    from padfuzz.cli.live import Watcher

    with contextlib.closing(Watcher(console())) as watcher:
        run = job(watcher)
    return shown(run)


def shown(run: "Run", every_card: bool = False) -> int:
    from padfuzz.report import terminal

    terminal.show(console(), run, every_card)
    for problem in run.problems:
        complain(problem.text)
    return run.exit_status
