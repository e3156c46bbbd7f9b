"""Read the suite's data file, which holds one case on each line."""

import functools
import lzma
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, overload

import pydantic_core

from padfuzz.model.case import Case
from padfuzz.model.errors import PadfuzzError
from padfuzz.suite import encoding

DATA_FILE = Path(__file__).with_name("cases.jsonl.xz")


class Group(StrEnum):
    ORDINARY = "ordinary"
    EDGE = "edge"  # open, invalid or empty, or with values such as NaN
    MODELS = "models"  # a call of a real model


class SuiteCase(NamedTuple):
    id: int  # its position in the suite
    name: str  # fit for a folder, as in 00042_pad_max_pool
    case: Case
    group: Group
    architecture: str  # "" unless it is from a model


class Suite(Sequence[SuiteCase]):
    """A line is parsed each time that it is asked for, so a prefix costs only its own cases."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._lines = lines

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[SuiteCase]:
        return map(self._parse, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> SuiteCase: ...

    @overload
    def __getitem__(self, index: slice) -> list[SuiteCase]: ...

    def __getitem__(self, index: int | slice) -> SuiteCase | list[SuiteCase]:
        positions = range(len(self))
        if isinstance(index, slice):
            return [self._parse(position) for position in positions[index]]
        return self._parse(positions[index])

    def _parse(self, position: int) -> SuiteCase:
        fields = pydantic_core.from_json(self._lines[position])
        case = encoding.decode(fields["case"])
        name = f"{position:05}_{'_'.join(case.names)}".replace("-", "_")
        group = Group(fields["group"])
        return SuiteCase(position, name, case, group, fields.get("architecture", ""))


@functools.cache
def load() -> Sequence[SuiteCase]:
    """Every case, in the suite's order."""
    return Suite(read_lines(DATA_FILE))


def read_lines(path: Path) -> list[bytes]:
    try:
        return lzma.decompress(path.read_bytes()).splitlines()
    except (OSError, lzma.LZMAError) as error:
        raise PadfuzzError(
            f"cannot read the suite in {path} ({error}); reinstall padfuzz"
        ) from None
