"""padfuzz export: write the suite as ONNX backend tests."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import narrowed
from padfuzz_backends.contract import SUPPORT_KEYS


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    cases: Annotated[
        int | None, Option(metavar="N", help="Write only the first N tests. Default: all.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help=f"Narrow by {', '.join(SUPPORT_KEYS)}. Repeats."),
    ] = None,
) -> int:
    """Write the suite as ONNX backend tests."""
    from padfuzz import api
    from padfuzz.report.text import count, one_line

    written = api.export(folder, cases=cases, only=narrowed(only or []))
    print(one_line(f"Wrote {count(len(written), 'test')} to {folder}."))
    return 0
