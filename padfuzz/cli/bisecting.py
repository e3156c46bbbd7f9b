"""padfuzz bisect."""

import functools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import MaxCells, MaxMemory, Out, Timeout, budget, settings, watched


def bisect(
    file: Annotated[Path, Argument(metavar="CASE.json|ID")],
    backend: Annotated[str, Option("-b", "--backend", metavar="BACKEND")],
    first: Annotated[str, Option("--from", metavar="VERSION")],
    last: Annotated[str, Option("--to", metavar="VERSION")],
    timeout: Timeout = None,
    out: Out = None,
    max_cells: MaxCells = None,
    max_memory: MaxMemory = None,
) -> int:
    """Find the first bad or the first fixed release."""
    from padfuzz.campaign.bisect import BisectJob
    from padfuzz.campaign.messages import Notice
    from padfuzz.campaign.session import Listener, drive
    from padfuzz.cli import lookup
    from padfuzz.model.result import Run
    from padfuzz.store import corpus
    from padfuzz.store.runfolder import RunFolder

    given = settings()
    entry = lookup.entry(file, given.corpus, max_cells or given.max_cells)
    limits = budget(given, timeout, max_memory)

    def job(listener: Listener) -> Run:
        run = Run(command="bisect")
        history = BisectJob(run, entry, backend, listener)
        folder = RunFolder(run, out)
        drive(folder, functools.partial(history.events, first, last), limits, listener)
        own = Path(entry.name).resolve().is_relative_to((given.corpus or Path("corpus")).resolve())
        if history.first_bad and own and entry.known and entry.known.backend == backend:
            corpus.record_first_bad(entry, history.first_bad)
            listener(run, Notice(f"{entry.name} now records the first bad release."))
        return run

    return watched(job)
