"""What the scheduler and a searcher say to each other, and what a job tells its listeners."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from padfuzz.generate.scope import Aim
from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Environment
from padfuzz.model.result import Tally
from padfuzz.triage.cause import Cause
from padfuzz.triage.review import Review
from padfuzz_backends.contract import Contract


@dataclass(frozen=True)
class Setup:
    label: str  # parsed where the searcher runs, since paths belong to that machine
    seed: str
    position: int = 0
    seconds: float = 0
    timeout: float | None = None
    memory: int | None = None
    parents: tuple[Case, ...] = ()
    salt: str = ""  # keeps ids apart when two backends of a run have one name
    aim: Aim = field(default_factory=Aim)


@dataclass(frozen=True)
class Opened:
    environment: Environment
    contract: Contract


@dataclass
class TriageQueue:
    """A backend's open business. One searcher at a time holds it, so no cause is found twice."""

    # To recall; a status is that of a resumed finding.
    entries: list[tuple[Entry, Status | None]] = field(default_factory=list)
    recalled: list[tuple[Entry, Review]] = field(default_factory=list)  # their bounds are next
    discrepancies: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    """The scheduler keeps a copy of each, so a lost searcher loses nothing."""

    seconds: float  # of searching; 0 only works through the queue
    cases: int | None  # at most
    causes: list[Cause]
    queue: TriageQueue | None
    questions: dict[str, Case]  # other backends' findings, by id


@dataclass
class TaskResult:
    tally: Tally = field(default_factory=Tally)
    case_keys: list[int] = field(default_factory=list)  # of those compared
    geometry_keys: list[int] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    sightings: Counter[str] = field(default_factory=Counter)
    answers: dict[str, str] = field(default_factory=dict)
    causes: list[Cause] = field(default_factory=list)
    queue: TriageQueue = field(default_factory=TriageQueue)
    position: int = 0
    supports: dict[str, Any] = field(default_factory=dict)  # as Backend has it
    exhausted: bool = False  # there are no cases to draw
    late: bool = False  # the time ran out


@dataclass(frozen=True)
class Progress:
    """The counts have moved on."""

    ahead: Counter[str] = field(default_factory=Counter)  # compared, but not yet in the run


@dataclass(frozen=True)
class Found:
    finding: Finding


@dataclass(frozen=True)
class Notice:
    text: str


Event = Progress | Found | Notice
