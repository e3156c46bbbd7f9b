"""padfuzz export: write the suite as ONNX backend tests."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import Only, narrowed


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    cases: Annotated[
        int | None, Option(metavar="N", help="Write only the first N tests. Default: all.")
    ] = None,
    only: Only = None,
) -> int:
    """Write the suite as ONNX backend tests."""
    from padfuzz import api
    from padfuzz.report.text import count, one_line

    written = api.export(folder, cases=cases, only=narrowed(only or []))
    print(one_line(f"Wrote {count(len(written), 'test')} to {folder}."))
    return 0
