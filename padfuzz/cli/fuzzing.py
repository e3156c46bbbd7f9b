"""padfuzz fuzz and padfuzz replay."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import (
    Backends,
    Baseline,
    CorpusFolder,
    Jobs,
    MaxCells,
    MaxMemory,
    Only,
    Out,
    PaddingOnly,
    Timeout,
    narrowed,
    settings,
    watched,
)


def fuzz(
    backend: Backends = None,
    time: Annotated[str | None, Option(metavar="90s|10m|8h", help="Default: 60s.")] = None,
    cases: Annotated[int | None, Option(metavar="N", help="Stop after N per backend.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="With --cases, repeats a run.")] = None,
    jobs: Jobs = None,
    only: Only = None,
    threads: Annotated[int, Option(metavar="N", help="For libraries and OpenMP.")] = 1,
    huge: Annotated[
        bool,
        Option("--huge", help="Add tensors past 2^24 and 2^31 cells, and sizes that overflow."),
    ] = False,
    baseline: Baseline = None,
    padding_only: PaddingOnly = False,
    timeout: Timeout = None,
    out: Out = None,
    corpus: CorpusFolder = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in --out, or else the latest.")
    ] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    max_cells: MaxCells = None,
    max_memory: MaxMemory = None,
) -> int:
    """Search for padding bugs, shrink them and save them."""
    from padfuzz import api

    given = settings()
    return watched(
        lambda listener: api.fuzz(
            backend or given.backends,
            time=given.time if time is None and cases is None else time,
            cases=cases,
            seed=seed,
            jobs=given.jobs if jobs is None else jobs,
            timeout=given.timeout if timeout is None else timeout,
            out=out,
            corpus=corpus or given.corpus or "corpus",
            only=narrowed(only or []),
            threads=threads,
            huge=huge,
            baseline=given.baseline if baseline is None else baseline or None,
            padding_only=padding_only or given.padding_only,
            resume=resume,
            scheduler=scheduler,
            max_cells=max_cells or given.max_cells,
            max_memory=max_memory or given.max_memory,
            listener=listener,
        )
    )


def replay(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="Files or folders. Default: ./corpus."),
    ] = None,
    builtin: Annotated[
        bool, Option("--builtin", help="Run the corpus that padfuzz ships.")
    ] = False,
    backend: Backends = None,
    strict: Annotated[bool, Option("--strict", help="Fail on fixed faults too.")] = False,
    padding_only: PaddingOnly = False,
    timeout: Timeout = None,
    out: Out = None,
    max_cells: MaxCells = None,
    max_memory: MaxMemory = None,
) -> int:
    """Run a corpus; only a new or changed fault fails."""
    from padfuzz import api

    given = settings()
    chosen = bool(paths or builtin)
    return watched(
        lambda listener: api.replay(
            (paths or []) if chosen else given.replay_paths(),
            backend or given.backends,
            builtin=builtin if chosen else given.builtin,
            strict=strict or given.strict,
            padding_only=padding_only or given.padding_only,
            timeout=given.timeout if timeout is None else timeout,
            out=out,
            max_cells=max_cells or given.max_cells,
            max_memory=max_memory or given.max_memory,
            listener=listener,
        )
    )
