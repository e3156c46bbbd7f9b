"""One bug of one backend: the `Finding` that a run reports, and the `Record` that a corpus keeps.

Both inherit from `BugFields`. A field that is added there is copied between the two,
written to run.json and to corpus files, and read back, with no other change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

import pydantic
from packaging.version import InvalidVersion, Version

from padfuzz.model import diagnosis
from padfuzz.model.affected import Affected
from padfuzz.model.caller import Caller
from padfuzz.model.case import Case
from padfuzz.model.judge import WRONG_RESULTS, Kind
from padfuzz.model.trigger import Trigger, can_show

# A wrong dtype is in plain sight, and is as a rule a conversion that the library intends.
_SEVERE = {*WRONG_RESULTS, Kind.CRASH, Kind.OUT_OF_BOUNDS} - {Kind.WRONG_DTYPE}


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
class LedgerEntry:
    """A record of the corpus that ships with padfuzz."""

    id: str
    backend: str
    title: str


@dataclass(frozen=True)
class Variation:
    """A call that was run, as its difference from a finding's repro."""

    lines: tuple[str, ...]  # that replace lines of the repro, or are added to it
    without: tuple[str, ...]  # that are taken out, with none in their place
    outcome: str  # it may quote the library: outside text
    fails: bool


@dataclass(kw_only=True)
class _Assessed:
    """What triage found out for a reader. No verdict depends on it."""

    title: str = ""
    example: Case | None = None  # an everyday case with the same failure
    example_result: str = ""  # completes "<backend> ..."
    workaround: str | None = None  # one that was run and passed
    without_padding: bool = False  # the bug stays when all padding is gone
    source: str = ""  # the library from which it is inherited


@dataclass(kw_only=True)
class _Upstream:
    """What is known of the bug's report and history in its library."""

    link: str = ""
    link_state: str = ""  # such as "open" or "fixed"
    first_bad: str = ""  # release


@dataclass(kw_only=True)
class BugFields(_Assessed, _Upstream):
    """The fields that a finding and its record share."""

    output: str = ""  # its case's result, as `comparison.stored` reads it
    passes: Sequence[Case] = field(default_factory=list)  # neighbours; failing there is a new bug
    fits: Sequence[Case] = field(default_factory=list)  # other failures inside the trigger
    outputs: Sequence[str] = field(default_factory=list)  # as `output`, for each of `fits`
    mistake: str = ""  # the id of the diagnosis
    links: Sequence[str] = field(default_factory=list)  # findings that share one are grouped
    overwrites_memory: bool = False  # it was seen to write outside its buffers
    build: str = ""  # as in `Environment`

    def shared_fields(self) -> dict[str, Any]:
        """The values of the fields above, with each sequence as a new list."""
        shared = {one.name: getattr(self, one.name) for one in fields(BugFields)}
        return {k: list(v) if isinstance(v, list | tuple) else v for k, v in shared.items()}


ASSESSED = tuple(one.name for one in fields(_Assessed))
UPSTREAM = tuple(one.name for one in fields(_Upstream))


@dataclass(unsafe_hash=True)  # it cannot be frozen, as its base is not; change it with `replace`
class Record(BugFields):
    """What the corpus knows of a bug. It is data: its backend is compared, never loaded."""

    id: str
    backend: str
    version: str  # on which it was seen
    kind: Kind
    diagnosis: str | None = None
    summary: str = ""
    fixed_in: str = ""  # from this release on, the case is expected to pass
    flaky: bool = False
    trigger: Trigger | None = None  # None if none has been learnt

    def __post_init__(self) -> None:
        for one in fields(BugFields):  # as tuples, so that records can be compared and hashed
            if isinstance(value := getattr(self, one.name), list):
                setattr(self, one.name, tuple(value))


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
    callers: tuple[Caller, ...] = ()  # if `record` wrote it, one for each operator


@dataclass
class Finding(BugFields):
    """A bug as one run saw it, with all that a report says about it."""

    id: str
    backend: str  # as given to -b
    kind: Kind
    diagnosis: str | None
    status: Status
    case: Case
    summary: str = ""  # one sentence on the bug, and then any that `add_context` has added
    outcome: str = ""  # what its case gave, with no diagnosis; it completes "<backend> ..."
    why: str = ""  # why the expected result is right
    trigger: str = ""
    nearest_pass: Case | None = None
    conditions: Trigger | None = None  # `trigger` as a test
    remarks: list[str] = field(default_factory=list)  # further sentences on the library
    notes: list[str] = field(default_factory=list)  # and those that a draft leaves out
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
    repro_output: str = ""  # how the verified repro ended: outside text
    stack: str = ""  # the native stack of that repro's crash: outside text
    variations: list[Variation] = field(default_factory=list)  # the rows of its table
    members: list[str] = field(default_factory=list)  # its group's other entries in the corpus
    model: str = ""  # model.onnx, in hexadecimal
    history: str = ""  # what a bisect found
    group: str = ""  # the id of the finding that leads its group
    operators: list[str] = field(default_factory=list)  # as the library names them
    working: list[str] = field(default_factory=list)  # the definition, with the case's numbers
    test_data: dict[str, str] = field(default_factory=dict)  # by file name, in hexadecimal
    confirmed_by: list[str] = field(default_factory=list)  # libraries that give the expected
    source_draft: str = ""  # for that library's tracker
    before: str = ""  # a sentence on what the baseline or a recorded result had for its case
    was_fixed_in: str = ""  # by the corpus that the run had
    complete: bool = True  # False until its example, trigger and repro have been tried
    bug_summary: str = ""  # `summary` before any context was added; empty if none was
    affects: list[Affected] = field(default_factory=list)  # the nodes of the models in a check
    ledger: LedgerEntry | None = None  # the shipped record of this bug

    def __post_init__(self) -> None:
        self.group = self.group or self.id
        self.title = self.title or self.summary.rstrip(".")

    @classmethod
    def of_entry(cls, entry: Entry, backend: str, status: Status) -> "Finding":
        """The finding that a corpus entry describes, before anything is run."""
        record = entry.known
        assert record is not None
        finding = cls(
            id=record.id,
            backend=backend,
            kind=record.kind,
            diagnosis=record.diagnosis,
            status=status,
            case=entry.case,
            summary=record.summary,
            conditions=record.trigger,
            **record.shared_fields(),
        )
        if entry.note.strip():  # no run has tested it, so it stays out of the draft
            finding.notes.append(entry.note.strip())
        return finding

    def add_context(self, sentence: str) -> None:
        """Add to the summary a sentence that is true only of this run, which no corpus keeps."""
        self.bug_summary = self.without_context
        self.summary += f" {sentence}"

    @property
    def without_context(self) -> str:
        """The sentence on the bug itself."""
        return self.bug_summary or self.summary

    def record(self, backend: str, version: str) -> Record:
        """What a corpus keeps of it."""
        return Record(
            id=self.id,
            backend=backend,
            version=version,
            kind=self.kind,
            diagnosis=self.diagnosis,
            summary=self.summary,
            flaky=self.flaky,
            trigger=self.conditions,
            **self.shared_fields(),
        )

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def impact(self) -> Impact:
        if self.overwrites_memory:
            return Impact.HIGH
        if self.affects:  # a model's own node is its everyday example, whatever it shrinks to
            return Impact.MEDIUM if all(one.masked for one in self.affects) else Impact.HIGH
        severe = self.kind in _SEVERE
        if self.case.malformed:  # no working program makes the call, so only memory is at stake
            damage = self.kind in (Kind.OUT_OF_BOUNDS, Kind.INPUT_MODIFIED)
            severe = damage or (self.kind is Kind.CRASH and bool(self.case.after or self.flaky))
        if severe and self.example is not None:
            deliberate = self.link_state == "declined"
            rare = any(op.rare for op in self.example.chain)
            return Impact.MEDIUM if deliberate or rare else Impact.HIGH
        return Impact.MEDIUM if severe or self.example is not None else Impact.LOW

    def predicts(self, case: Case) -> bool:
        """Whether the trigger says that this fault shows on a case that the backend supports.

        A finding with no trigger predicts only its own case.
        """
        if self.conditions is None:
            return case == self.case
        if self.case.after and not case.after:
            return False
        named = diagnosis.every().get(self.mistake)
        inside = can_show(self.kind, case, self.case) and self.conditions.holds(case)
        return inside and (named is None or named.shows(case))

    @property
    def flaky(self) -> bool:
        return self.failed < self.runs


def older(version: str, than: str) -> bool:
    """Whether one version precedes another. A user's own code has a digest, which never does."""
    try:
        return Version(version) < Version(than)
    except InvalidVersion:
        return False
