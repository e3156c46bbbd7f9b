"""How a search shares out its time. Every such rule and number is here.

This module reads no clock and does no I/O. Its callers measure, and ask it what comes next.

1. Between backends, the scheduler gives a free core to the one that has been charged the fewest
   seconds (`Account`, `urgency`). Where memory cannot hold them all, they take turns in it.
2. Within a searcher, the search and triage alternate (`Turns`).
3. Near the end of a timed run, the search gives way to triage (`Closing`).

A timed run is measured in seconds. A counted run (`--cases`) is measured in cases and runs, and
has one searcher for each backend, so that a seed gives the same findings on any machine.
`triage/jobs.py` shares triage's own runs among its jobs.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from padfuzz.execute.budget import SHRINKING
from padfuzz.model.effort import EFFORT
from padfuzz.model.result import Tally
from padfuzz.triage.jobs import COMPLETING, Stage
from padfuzz_backends.contract import Contract

# Between backends

_TASK_SECONDS = 0.5  # of searching, before a searcher reports back
_LEASE_SECONDS = 2.0  # a task that takes longer gives up its core, so it cannot starve the others
_OVERTIME_DISCOUNT = 0.5  # past its lease, a task has only half of a core
_CATCH_UP_SECONDS = 2.0  # of the others' head start, that a late backend gets back
_LONGEST_TURN_SECONDS = 120.0  # in memory, while another backend waits for it
_CASES_PER_NEW_SORT = 100  # up to which a search gets its whole share
_LEAST_SHARE = 0.1  # for a search that reaches no new sort of case
_MOST_WAITING = 100  # discrepancies; with more, only the searcher that triages works
_MOST_HELD = 100  # discrepancies, after which a searcher that does not triage hands them in


@dataclass
class Account:
    """What one backend has had of the machine."""

    charged: float = 0  # seconds of search, and more for those that reached little that is new
    turns_in_memory: int = 0
    _sorts: set[tuple[str, str, str]] = field(default_factory=set)

    def charge(self, seconds: float, tally: Tally) -> None:
        """Charge for a task that searched for `seconds`, and ran the cases of `tally`."""
        before = len(self._sorts)
        for cell in tally.coverage:
            subject, mode, _dtype, boundary = cell.split("/")  # a dtype seldom runs other code
            self._sorts.add((subject, mode, boundary))
        new_sorts = len(self._sorts) - before
        share = _CASES_PER_NEW_SORT * new_sorts / max(tally.attempted, 1)
        share = min(max(share, _LEAST_SHARE), 1)
        overtime = max(seconds - _LEASE_SECONDS, 0)
        self.charged += (seconds - _OVERTIME_DISCOUNT * overtime) / share

    def join(self, running: Iterable["Account"]) -> None:
        """Start nearly level with the others, so that a late backend does not shut them out."""
        least = min((other.charged for other in running), default=0)
        self.charged = max(self.charged, least - _CATCH_UP_SECONDS)


class Priority(NamedTuple):
    """What decides a backend's place in the queue for a core."""

    charged: float
    undecided: bool = False  # its exit status depends on failures that wait for triage
    counted: bool = False


def urgency(backend: Priority) -> tuple[bool, float]:
    """A sort key: undecided backends first, and then the least charged."""
    return not backend.undecided, backend.charged


def may_search(backend: Priority, idle: Iterable[Priority]) -> bool:
    """False if it is ahead of a less charged backend only because it has failures to triage."""
    if backend.counted or not backend.undecided:
        return True
    return all(other.charged >= backend.charged for other in idle)


def task_seconds(left: float) -> float:
    return min(_TASK_SECONDS, left)


def holds_a_core(seconds_running: float) -> bool:
    return seconds_running < _LEASE_SECONDS


def others_may_search(waiting: int) -> bool:
    """Whether the searchers that do not triage get work while `waiting` discrepancies do."""
    return waiting <= _MOST_WAITING


def must_hand_in(held: int) -> bool:
    """Whether a searcher that does not triage should end its task, to pass its failures on."""
    return held >= _MOST_HELD


def most_searchers(contract: Contract | None) -> float:
    """One, until the backend has started and its pace is known."""
    return EFFORT[contract.pace].searchers if contract else 1


def searchers_wanted(limits: Sequence[float], cores: int) -> list[int]:
    """A searcher for each backend, then equal numbers, within limits, until each core has one."""
    each = 1
    while each < cores and sum(min(each, limit) for limit in limits) < cores:
        each += 1
    return [int(min(each, limit)) for limit in limits]


def needs_a_searcher(counted: bool, here: int, anywhere: int, wanted_here: int) -> bool:
    """Given how many searchers a backend has in one place, and in all."""
    if counted:
        return anywhere == 0
    return here < wanted_here


def memory_queue(account: Account) -> int:
    """A sort key: the backend that has had the fewest turns in memory is opened first."""
    return account.turns_in_memory


def turn_in_memory(seconds: float, backends: int, room: int, counted: bool) -> float:
    """How long a searcher stays open while another waits, in a run of `seconds`."""
    if counted:
        return math.inf
    rounds = math.ceil(backends / room)
    return min(seconds / rounds, _LONGEST_TURN_SECONDS)


# Within a searcher

FIRST_BATCH = 4  # cases; few, so that a slow kernel has results before its time is up
_BATCH_GROWTH = 4
# What triage may spend for each second of search, on work that can wait. The rest gets a second.
_SHARES = {Stage.REOPEN: 2, Stage.AUDIT: 0.1}
# Most findings come in the first seconds, which are for reporting them. Later failures are mostly
# repeats, and the triggers of complete findings spare those a shrink.
_EARLY_SECONDS = 40
_EARLY_COMPLETING = 0.25
_LATE_COMPLETING = 2
# A counted run has no end to race against, and mapped faults spare it many repeated shrinks.
_RUNS_PER_CASE = 4


def grown_batch(cases: int, most: int) -> int:
    return min(_BATCH_GROWTH * cases, most)


class Turns:
    """Whose turn it is. The search earns credit, which triage then spends."""

    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self._credit = 0.0  # triage's: in runs if the run is counted, and else in seconds
        self._seconds = 0.0  # of search and triage

    @property
    def triage_is_next(self) -> bool:
        return self._credit >= 0

    @property
    def completing_share(self) -> float:
        """What completing findings may spend, for each unit spent on finding them."""
        return _LATE_COMPLETING if self._is_late else _EARLY_COMPLETING

    @property
    def overtaking(self) -> tuple[Stage, ...]:
        """The stages that get that share. A large one would leave reopening none, so it joins."""
        return (Stage.REOPEN, *COMPLETING) if self._is_late else COMPLETING

    @property
    def _is_late(self) -> bool:
        return not self._counted and self._seconds >= _EARLY_SECONDS

    def searched(self, seconds: float, cases: int) -> None:
        self._seconds += seconds
        earned = _RUNS_PER_CASE * cases if self._counted else seconds
        self._credit = min(self._credit, 0) + earned  # triage saves nothing up while it is idle

    def triaged(self, stage: Stage, seconds: float, runs: int, backlog: int) -> None:
        self._seconds += seconds
        if self._counted:
            self._credit -= runs
        elif backlog:
            self._credit -= seconds
        elif stage in COMPLETING:
            self._credit -= seconds / self.completing_share
        else:
            self._credit -= seconds / _SHARES.get(stage, 1)


# Near the end of a run

_CLOSING_SECONDS = 15.0  # before the end, from which the search slows so as to leave no suspect
_SLOWDOWN_POWER = 3  # of the share of those seconds that is left
_LAST_SHARE = 0.05  # of a run, and at most SHRINKING, in which it then only shrinks
_LAST_LOOK_SECONDS = 2.0  # before the end, after which explained failures are left alone


class Closing(NamedTuple):
    """One searcher's situation, and what it may still do in the time that is left.

    A failure that is not triaged in time is a suspect, which gives status 3 to a run that has no
    finding. Such a run therefore leaves its end to triage.
    """

    seconds: float  # that the searcher was given
    left: float
    counted: bool = False
    has_new_fault: bool = False  # one that is in no record
    knows_faults: bool = False  # new or recorded, so further failures are to be expected
    backlog: int = 0  # failures that wait for triage

    @property
    def _avoids_suspects(self) -> bool:
        return not (self.counted or self.has_new_fault)

    @property
    def search_is_over(self) -> bool:
        margin = min(_LAST_SHARE * self.seconds, SHRINKING)
        return self._avoids_suspects and self.knows_faults and self.left < margin

    def batch(self, usual: int) -> int:
        """The number of cases to search next."""
        if self.left >= _CLOSING_SECONDS or not self._avoids_suspects:
            return usual
        if self.backlog:
            return 0
        if not self.knows_faults:
            return usual
        return math.ceil(usual * (self.left / _CLOSING_SECONDS) ** _SLOWDOWN_POWER)

    def allows(self, stage: Stage) -> bool:
        """Whether there is still time for a step of triage."""
        return stage not in (Stage.REOPEN, Stage.AUDIT) or self.left > _LAST_LOOK_SECONDS
