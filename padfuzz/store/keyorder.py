"""The order of a bug's keys in files, fixed so that a corpus's diffs show only what changed.

A new field need not be listed here: it is written after these.
"""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

RECORD = """
    id backend version kind diagnosis summary link fixed_in flaky output passes fits outputs mistake
    trigger title example example_result workaround without_padding source link_state first_bad
    links
"""
FINDING = """
    id backend kind diagnosis status case summary why trigger nearest_pass passes fits output
    outputs mistake conditions remarks imports supported message log call grids agreement minimal
    failed runs sightings repro repro_status model link history group links title operators example
    example_result workaround without_padding working test_data confirmed_by source source_draft
    link_state first_bad before was_fixed_in complete
"""


def ordered(data: Mapping[str, T], keys: str) -> dict[str, T]:
    """`data` with the listed keys first, in their order, and then any others."""
    listed = {key: data[key] for key in keys.split() if key in data}
    return {**listed, **data}
