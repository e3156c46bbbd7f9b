"""A finding: one fault of one backend, with all that a report says about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import pydantic
from packaging.version import InvalidVersion, Version

from padfuzz.model import diagnosis
from padfuzz.model.case import Case
from padfuzz.model.judge import WRONG_RESULTS, Kind
from padfuzz.model.trigger import Trigger, can_show

_OF_THE_FAULT = ("id", "kind", "diagnosis", "summary", "output", "mistake")
_LISTS = ("passes", "fits", "outputs", "links")
# What a record only tells a reader, and never judges by.
ASSESSED = ("title", "example", "example_result", "workaround", "without_padding", "source")
UPSTREAM = ("link", "link_state", "first_bad")


class Status(StrEnum):
    NEW = "new"
    KNOWN = "known"  # the corpus records it
    FIXED = "fixed"  # the corpus records it, and it no longer happens
    CHANGED = "changed"  # the corpus records another symptom for this case


class Impact(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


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
    output: str = ""  # its result, as `comparison.stored` reads it
    passes: tuple[Case, ...] = ()  # neighbours that passed: a failure there is another fault
    fits: tuple[Case, ...] = ()  # other failures inside the trigger
    outputs: tuple[str, ...] = ()  # as `output`, for each of `fits`
    mistake: str = ""  # the id of the diagnosis
    trigger: Trigger | None = None  # entries of format 1 may have none
    title: str = ""  # from here on as in Finding
    example: Case | None = None
    example_result: str = ""
    workaround: str | None = None
    without_padding: bool = False
    source: str = ""
    link_state: str = ""
    first_bad: str = ""
    links: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """One corpus file."""

    name: str
    case: Case
    known: Record | None = None
    note: str = ""
    accepted: bool = True  # False if the record is of a run's finding, and in no corpus
    # If its record was read without the other cases, this gives it whole, or raises BadInput.
    whole: "Callable[[], Entry] | None" = field(default=None, compare=False, repr=False)

    @property
    def headline(self) -> str:
        """The first sentence of its note."""
        return self.note.strip().partition(". ")[0].rstrip(".")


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
    links: list[str] = field(default_factory=list)  # findings that share one are grouped
    title: str = ""
    operators: list[str] = field(default_factory=list)  # as the library names them
    example: Case | None = None  # an everyday case that fails in the same way
    example_result: str = ""  # completes "<backend> ..."
    workaround: str | None = None  # one that was run and passed
    without_padding: bool = False  # it stays when all padding is gone
    working: list[str] = field(default_factory=list)  # the definition, with the case's numbers
    test_data: dict[str, str] = field(default_factory=dict)  # by file name, in hexadecimal
    confirmed_by: list[str] = field(default_factory=list)  # libraries that give the expected
    source: str = ""  # the library from which it is inherited
    source_draft: str = ""  # for that library's tracker
    link_state: str = ""  # of the upstream report, such as "open" or "fixed"
    first_bad: str = ""  # release
    before: str = ""  # a sentence on what the baseline or a recorded result had for its case
    was_fixed_in: str = ""  # by the corpus that the run had
    complete: bool = True  # False until its example, trigger and repro have been tried

    def __post_init__(self) -> None:
        self.group, self.title = self.group or self.id, self.title or self.summary.rstrip(".")

    @classmethod
    def of_entry(cls, entry: Entry, backend: str, status: Status) -> "Finding":
        """All that can be said of it without a run."""
        record = entry.known
        assert record is not None
        given = {name: getattr(record, name) for name in (*_OF_THE_FAULT, *ASSESSED, *UPSTREAM)}
        given["title"] = entry.headline or record.title or record.summary.rstrip(".")
        given["remarks"] = list(filter(None, entry.note.strip().partition(". ")[2:]))
        given |= {name: list(getattr(record, name)) for name in _LISTS}
        return cls(
            backend=backend, status=status, case=entry.case, conditions=record.trigger, **given
        )

    def record(self, backend: str, version: str) -> Record:
        names = (*_OF_THE_FAULT, *ASSESSED, *UPSTREAM, "flaky")
        given: dict[str, Any] = {name: getattr(self, name) for name in names}
        given |= {name: tuple(getattr(self, name)) for name in _LISTS}
        return Record(backend=backend, version=version, trigger=self.conditions, **given)

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def impact(self) -> Impact:
        grave = self.kind in (*WRONG_RESULTS, Kind.CRASH, Kind.OUT_OF_BOUNDS)
        if self.case.malformed:  # no working program makes the call, so only memory is at stake
            damage = self.kind in (Kind.OUT_OF_BOUNDS, Kind.INPUT_MODIFIED)
            grave = damage or (self.kind is Kind.CRASH and bool(self.case.after or self.flaky))
        if grave and self.example is not None:
            return Impact.HIGH
        return Impact.MEDIUM if grave or self.example is not None else Impact.LOW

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
