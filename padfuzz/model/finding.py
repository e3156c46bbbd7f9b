"""A finding: one fault of one backend, with all that a report says about it."""

from dataclasses import dataclass, field
from enum import StrEnum

from padfuzz.model.case import Case
from padfuzz.model.judge import Kind


class Status(StrEnum):
    NEW = "new"
    KNOWN = "known"  # the corpus records it
    FIXED = "fixed"  # the corpus records it, and it no longer happens
    CHANGED = "changed"  # the corpus records another symptom for this case


@dataclass(frozen=True)
class Cell:
    text: str
    origin: int | None = None  # the flat input index that it copies, -1 for the fill
    wrong: bool = False


@dataclass(frozen=True)
class Grid:
    """A tensor, or the part of it around the first wrong cell."""

    title: str
    caption: str
    rows: list[list[Cell]] = field(default_factory=list)


@dataclass(frozen=True)
class Record:
    """What the corpus knows of a fault. It is data: its backend is compared, never loaded."""

    id: str
    backend: str
    version: str  # on which it was seen
    kind: Kind
    diagnosis: str | None = None
    summary: str = ""
    link: str = ""
    fixed_in: str = ""  # from this release on, the case is expected to pass
    flaky: bool = False
    output: str = ""  # a digest of the wrong output, where that is repeatable
    passes: tuple[Case, ...] = ()  # neighbours that passed: a failure there is another fault
    fits: tuple[Case, ...] = ()  # failures that the diagnosis predicted, and must still predict


@dataclass(frozen=True)
class Entry:
    """One corpus file."""

    name: str
    case: Case
    known: Record | None = None


@dataclass
class Finding:
    id: str
    backend: str  # as given to -b
    kind: Kind
    diagnosis: str | None
    status: Status
    case: Case
    summary: str = ""  # one sentence on the fault
    why: str = ""  # why the expected result is right
    trigger: str = ""
    nearest_pass: Case | None = None
    passes: list[Case] = field(default_factory=list)
    fits: list[Case] = field(default_factory=list)
    output: str = ""  # these three as in Record
    message: str = ""  # the library's own words: outside text
    call: str = ""  # in the library's own spelling
    grids: list[Grid] = field(default_factory=list)
    agreement: dict[str, str] = field(default_factory=dict)  # backend: what it made of the case
    minimal: bool = True  # False if it was not shrunk to the end
    failed: int = 1  # of `runs`; fewer makes it flaky
    runs: int = 1
    sightings: int = 1
    repro: str = ""
    repro_status: str = ""  # "verified", or why not
    model: str = ""  # model.onnx, in hexadecimal
    link: str = ""
    history: str = ""  # what a bisect found

    @property
    def flaky(self) -> bool:
        return self.failed < self.runs
