"""The one place that shares out runs among triage's jobs.

The most urgent stage goes first. Within a stage, the job whose share has had the fewest runs goes
first, so that no operator or mode holds up the others. Completing a finding is less urgent than
shrinking, but gets a fixed part of the runs.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from padfuzz.model.judge import Trial
from padfuzz.triage.steps import Request, Steps

_TURN = 400  # runs that a job may go on for, before the next is chosen
# What a run that ends its worker counts for, where a new one is forked and where it is started.
_FORK = 40
_RESTART = 400
_SLOW_RESTART = 20  # on a backend that is not fast, whose other runs take far longer too
# A fresh worker that cannot be forked counts for less, so that a confirmation fits in one turn.
_FRESH_PER_RESTART = 5


class Stage(IntEnum):
    """The most urgent first."""

    RECALL = 0  # the cases that a record holds
    CRASH = 1  # its region, which the search needs in order to skip
    ORDINARY_CALL = 2  # a new symptom of one operator in float32, which affects the most users
    NEW_SYMPTOM = 3
    SHRINK = 4
    REOPEN = 5  # failures that were counted with a finding, but lie outside its trigger
    LEADER = 6  # the example, trigger and repro of the first finding of a group
    FOLLOWER = 7  # and of the others
    AUDIT = 8  # failures that are explained


COMPLETING = (Stage.LEADER, Stage.FOLLOWER)
_SHRINKING = (Stage.ORDINARY_CALL, Stage.NEW_SYMPTOM, Stage.SHRINK, Stage.REOPEN)


class Due(NamedTuple):
    stage: Stage
    share: Hashable  # jobs with the same one share their runs
    subject: Hashable  # what it works on; a subject has one job at a time
    steps: Callable[[], Steps[None]]


class _Rank(NamedTuple):
    """The least goes first."""

    stage: Stage
    runs_of_share: int
    runs_of_subject: int


@dataclass
class _Running:
    due: Due
    steps: Steps[None]
    request: Request | None = None
    trials: list[Trial] = field(default_factory=list)  # those of `request` so far


class Jobs:
    """Everything is counted in runs, so the order is the same on any machine."""

    def __init__(self, due: Callable[[], Iterable[Due]], forks: bool, fast: bool = True) -> None:
        self._due = due
        self._forks = forks
        self._restart = _RESTART if fast else _SLOW_RESTART
        self._begun: dict[Hashable, _Running] = {}
        self._runs: Counter[Hashable] = Counter()  # by stage, by share and by subject
        self._current: _Running | None = None
        self._left = 0  # of its turn
        self.runs = 0  # of all jobs
        self.completing_share = 0.25  # runs that complete findings, for each run that shrinks
        self.overtaking: tuple[Stage, ...] = COMPLETING  # the stages that those runs go to

    def stage(self) -> Stage | None:
        """Of the next step, or None if there is nothing to do."""
        job = self._next()
        return job.due.stage if job else None

    def step(self, run: Callable[[Request], list[Trial]]) -> bool:
        """Whether a job has ended.

        `run` may answer only the first cases. If it raises, the step can be taken again.
        """
        if not (job := self._next()):
            return False
        if job is not self._current or self._left <= 0:
            self._begun[job.due.subject] = job
            self._current = job
            self._left = _TURN
        if job.request:
            rest = job.request.cases[len(job.trials) :]
            fresh = job.request.fresh and not job.trials
            trials = run(job.request._replace(cases=rest, fresh=fresh))
            job.trials += trials
            self._charge(job.due, trials, fresh)
        try:
            while job.request is None or len(job.trials) == len(job.request.cases):
                request = job.steps.send(job.trials) if job.request else next(job.steps)
                job.request = request
                job.trials = []
                if request.fresh:  # it is due even if it has no cases
                    break
        except StopIteration:
            del self._begun[job.due.subject]
            self._current = None
        return self._current is None

    def _charge(self, due: Due, trials: list[Trial], fresh: bool) -> None:
        death = _FORK if self._forks else self._restart
        cost = sum(death if trial.fatal else 1 for trial in trials)
        if fresh and not self._forks:
            cost += self._restart // _FRESH_PER_RESTART
        self._left -= cost
        self.runs += cost
        for account in (due.stage, due.share, due.subject):
            self._runs[account] += cost

    def _next(self) -> _Running | None:
        if self._current and self._left > 0 and self._current.due.stage is not Stage.AUDIT:
            return self._current
        due = {one.subject: one for one in self._due()}
        due.update({subject: job.due for subject, job in self._begun.items()})
        if not due:
            return None
        best = min(due.values(), key=self._rank)
        overtaking = [one for one in due.values() if one.stage in self.overtaking]
        if overtaking and self._rank(best).stage in _SHRINKING and self._completing_is_owed():
            best = min(overtaking, key=self._rank)
        return self._begun.get(best.subject) or _Running(best, best.steps())

    def _rank(self, due: Due) -> _Rank:
        stage = due.stage
        if stage in COMPLETING:  # in the order in which they were found, and each to its end
            return _Rank(stage, 0, 0)
        if stage is Stage.CRASH and not self._forks:  # its restarts would hold up all else
            stage = Stage.NEW_SYMPTOM
        return _Rank(stage, self._runs[due.share], self._runs[due.subject])

    def _completing_is_owed(self) -> bool:
        """A buggy backend always has failures to shrink, which would leave it no runs."""
        completing = sum(self._runs[stage] for stage in self.overtaking)
        shrinking = sum(self._runs[stage] for stage in _SHRINKING if stage not in self.overtaking)
        return completing < self.completing_share * shrinking
