"""The messages between the scheduler and a lane."""

from collections import Counter
from dataclasses import dataclass, field

from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Environment
from padfuzz.model.result import Tally
from padfuzz.triage.cause import Cause
from padfuzz_backends.contract import Contract


@dataclass(frozen=True)
class Setup:
    label: str  # parsed where the lane runs, since paths belong to that machine
    seed: str
    position: int
    seconds: float
    timeout: float | None
    parents: list[Case]
    salt: str  # keeps ids apart when two backends of a run have one name


@dataclass(frozen=True)
class Opened:
    environment: Environment
    contract: Contract


@dataclass
class Docket:
    """A backend's open business. One lane at a time holds it, so no cause is found twice."""

    entries: list[tuple[Entry, Status | None]]  # to review; a status is that of a resumed finding
    leads: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class Shard:
    """A slice of work for one lane. The scheduler keeps a copy, so a lost lane loses nothing."""

    seconds: float  # of searching; 0 only settles the docket
    cases: int | None  # at most
    causes: list[Cause]
    docket: Docket | None
    questions: dict[str, Case]  # other backends' findings, by id


@dataclass
class Yield:
    tally: Tally = field(default_factory=Tally)
    case_keys: list[int] = field(default_factory=list)  # of those compared
    geometry_keys: list[int] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    sightings: Counter[str] = field(default_factory=Counter)
    answers: dict[str, str] = field(default_factory=dict)
    causes: list[Cause] = field(default_factory=list)
    docket: Docket = field(default_factory=lambda: Docket([]))
    unconfirmed: list[Trial] = field(default_factory=list)
    position: int = 0
