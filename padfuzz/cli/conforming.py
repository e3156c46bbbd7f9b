"""padfuzz conform."""

from typing import Annotated

from typer import Option

from padfuzz.cli.common import (
    Backends,
    Baseline,
    CorpusFolder,
    Jobs,
    MaxCells,
    MaxMemory,
    Only,
    Out,
    Timeout,
    narrowed,
    settings,
    watched,
)


def conform(
    backend: Backends = None,
    cases: Annotated[
        int | None, Option(metavar="N", help="The first N that the backend supports.")
    ] = None,
    only: Only = None,
    corpus: CorpusFolder = None,
    baseline: Baseline = None,
    strict: Annotated[bool, Option("--strict", help="Fail on fixed cases too.")] = False,
    time: Annotated[
        str | None, Option(metavar="90s|10m", help="For shrinking failures. Default: 30s.")
    ] = None,
    jobs: Jobs = None,
    timeout: Timeout = None,
    out: Out = None,
    max_cells: MaxCells = None,
    max_memory: MaxMemory = None,
) -> int:
    """Run the conformance suite; a result that is worse than its record fails."""
    from padfuzz import api

    given = settings()
    return watched(
        lambda listener: api.conform(
            backend or given.backends,
            cases=cases,
            only=narrowed(only or []),
            corpus=corpus or given.corpus or "corpus",
            baseline=given.baseline if baseline is None else baseline or None,
            strict=strict or given.strict,
            time=time,
            jobs=given.jobs if jobs is None else jobs,
            timeout=given.timeout if timeout is None else timeout,
            out=out,
            max_cells=max_cells or given.max_cells,
            max_memory=max_memory or given.max_memory,
            listener=listener,
        )
    )
