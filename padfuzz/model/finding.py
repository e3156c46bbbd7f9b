"""A finding: one fault of one backend, with all that a report says about it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from packaging.version import InvalidVersion, Version

from padfuzz.model import diagnosis
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind
from padfuzz.model.trigger import Trigger, can_show

_AS_IN_RECORD = ("id", "kind", "diagnosis", "summary", "link", "flaky", "output", "mistake")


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
    read: bool = False  # it lies under the window of the first wrong cell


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
    fits: tuple[Case, ...] = ()  # other failures inside the trigger
    outputs: tuple[str, ...] = ()  # as `output`, for each of `fits`
    mistake: str = ""  # the id of the diagnosis
    trigger: Trigger | None = None  # entries of format 1 may have none


@dataclass(frozen=True)
class Entry:
    """One corpus file."""

    name: str
    case: Case
    known: Record | None = None
    note: str = ""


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
    output: str = ""
    outputs: list[str] = field(default_factory=list)
    mistake: str = ""  # these five as in Record
    conditions: Trigger | None = None  # `trigger` as a test
    remarks: list[str] = field(default_factory=list)  # further sentences for a reader
    imports: list[str] = field(default_factory=list)  # libraries whose fault it may inherit
    supported: bool = True  # False if the backend no longer runs the recorded case
    message: str = ""  # the library's own words: outside text
    log: str = ""  # its traceback and the last that it printed: outside text too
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
    group: str = ""  # the id of the finding that leads its group
    links: list[str] = field(default_factory=list)  # digests; findings that share one are grouped

    def __post_init__(self) -> None:
        self.group = self.group or self.id

    def record(self, backend: str, version: str) -> Record:
        shared = {name: getattr(self, name) for name in _AS_IN_RECORD}
        lists: dict[str, Any] = {
            name: tuple(getattr(self, name)) for name in ("passes", "fits", "outputs")
        }
        return Record(backend=backend, version=version, trigger=self.conditions, **shared, **lists)

    def predicts(self, case: Case) -> bool:
        """Whether the trigger says that this fault shows on a case that the backend supports.

        A finding with no tested trigger, as from a run of format 1, predicts only its own case.
        """
        if self.conditions is None:
            return case == self.case
        if bool(case.after) < bool(self.case.after):
            return False
        named = diagnosis.every().get(self.mistake)
        inside = can_show(self.kind, case, self.case) and self.conditions.holds(case)
        return inside and (named is None or named.shows(case))

    @property
    def flaky(self) -> bool:
        return self.failed < self.runs


def older(version: str, than: str) -> bool:
    """A version of the user's own code is a digest, and so never older."""
    try:
        return Version(version) < Version(than)
    except InvalidVersion:
        return False
