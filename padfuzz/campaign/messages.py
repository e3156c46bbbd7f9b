"""What the scheduler and a searcher say to each other, and what a job tells its listeners."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from padfuzz.generate.scope import Aim
from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Finding
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Environment
from padfuzz.model.pairs import Pairs
from padfuzz.model.result import Suspect, Tally
from padfuzz.triage.fault import Fault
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
    counted: bool = False  # it must repeat, so nothing may depend on a clock
    baseline: str = ""
    conforms: bool = False  # it runs the suite, and does not search


@dataclass(frozen=True)
class Opened:
    environment: Environment
    contract: Contract


@dataclass(frozen=True)
class Past:
    """What a searcher needs to take over a backend's triage, at the start or from another."""

    entries: list[Entry]
    findings: list[Finding]
    suspects: list[Suspect]


@dataclass(frozen=True)
class Task:
    """A short piece of work. The scheduler keeps a copy, so a lost searcher loses nothing."""

    seconds: float  # of searching; 0 only finishes triage
    cases: int | None = None  # at most
    questions: dict[str, Case] = field(default_factory=dict)  # other backends' findings, by id
    # One searcher triages for all, so that no fault is found twice. These two are for that one.
    past: Past | None = None
    discrepancies: list[Trial] = field(default_factory=list)
    faults: list[Fault] | None = None  # for the others


@dataclass
class TaskResult:
    tally: Tally = field(default_factory=Tally)
    case_keys: list[int] = field(default_factory=list)  # of those compared
    geometry_keys: list[int] = field(default_factory=list)
    tested: set[str] = field(default_factory=set)  # of what was asked for
    failures: Counter[str] = field(default_factory=Counter)  # by their finding's id
    answers: dict[str, str] = field(default_factory=dict)  # to the task's questions
    searched: float = 0  # seconds, without those of triage and of the corpus
    position: int = 0
    pairs: dict[str, Pairs] = field(default_factory=dict)  # all that this searcher has reached
    supports: dict[str, Any] = field(default_factory=dict)  # as Backend has it
    uncompared: list[Suspect] = field(default_factory=list)  # as Run has them
    exhausted: bool = False  # there are no cases to draw, or no time to triage more
    discrepancies: list[Trial] = field(default_factory=list)  # for the searcher that triages
    # The rest come from that one.
    findings: list[Finding] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)  # seen for the first time
    faults: list[Fault] | None = None  # if they have changed
    suspects: list[Suspect] = field(default_factory=list)
    backlog: int = 0
    unchecked: int = 0  # corpus entries
    unreadable: list[str] = field(default_factory=list)  # why some of them did not load
    idle: bool = False  # it has no more to do, or no time


@dataclass(frozen=True)
class Progress:
    """The counts have moved on. A job whose length is known also says how far it has got."""

    doing: str = ""
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Found:
    finding: Finding
    news: bool = True  # False if it only says more of one that was reported before


@dataclass(frozen=True)
class Notice:
    text: str


Event = Progress | Found | Notice
