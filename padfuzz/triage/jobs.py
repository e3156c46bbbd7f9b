"""Share the runs out among the work that is due, fairly across operators and modes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from padfuzz.model.judge import Trial
from padfuzz.triage.bench import Ask, Steps

_TURN = 400  # runs that a job may go on for, before the next is chosen
# What a run that ends its worker counts for, where a new one is forked and where it is started.
_FORK, _RESTART = 40, 400


class Stage(IntEnum):
    """The most urgent first."""

    RECALL = 0  # the cases that a record holds
    CRASH = 1  # its region, which the search needs in order to skip
    NEW_SYMPTOM = 2
    SHRINK = 3
    REOPEN = 4  # failures that were counted with a finding, but lie outside its trigger
    LEADER = 5  # the example, trigger and repro of the first finding of a group
    FOLLOWER = 6  # and of the others
    AUDIT = 7  # failures that are explained


COMPLETING = (Stage.LEADER, Stage.FOLLOWER)
_SHRINKING = (Stage.NEW_SYMPTOM, Stage.SHRINK, Stage.REOPEN)


class Due(NamedTuple):
    stage: Stage
    share: Hashable  # jobs with the same one share their runs
    subject: Hashable
    steps: Callable[[], Steps[None]]


class _Rank(NamedTuple):
    """The least goes first."""

    stage: Stage
    completing_stage: int  # or 0, so that a job which has overtaken comes last in its new stage
    runs_of_share: int
    runs_of_subject: int


@dataclass
class _Running:
    due: Due
    steps: Steps[None]
    ask: Ask | None = None
    trials: list[Trial] = field(default_factory=list)  # those of `ask` so far


class Jobs:
    """Everything is counted in runs, so the order is the same on any machine."""

    def __init__(self, due: Callable[[], Iterable[Due]], forks: bool) -> None:
        self._due, self._forks = due, forks
        self._begun: dict[Hashable, _Running] = {}
        self._runs: Counter[Hashable] = Counter()  # by stage, by share and by subject
        self._current: _Running | None = None
        self._left = 0  # of its turn
        self.runs = 0  # of all jobs
        self.completing_share = 0.25  # runs that complete findings, for each run that shrinks

    def stage(self) -> Stage | None:
        """Of the next step, or None if there is nothing to do."""
        job = self._next()
        return job.due.stage if job else None

    def step(self, run: Callable[[Ask], list[Trial]]) -> bool:
        """Whether a job has ended.

        `run` may answer only the first cases. If it raises, the step can be taken again.
        """
        if not (job := self._next()):
            return False
        if job is not self._current or self._left <= 0:
            self._begun[job.due.subject], self._current, self._left = job, job, _TURN
        if job.ask:
            rest = job.ask.cases[len(job.trials) :]
            trials = run(job.ask._replace(cases=rest, fresh=job.ask.fresh and not job.trials))
            job.trials += trials
            death = _FORK if self._forks else _RESTART
            cost = sum(death if trial.fatal else 1 for trial in trials)
            self._left -= cost
            self.runs += cost
            self._runs.update(dict.fromkeys(job.due[:3], cost))
        try:
            while job.ask is None or len(job.trials) == len(job.ask.cases):
                ask = job.steps.send(job.trials) if job.ask else next(job.steps)
                job.ask, job.trials = ask, []
        except StopIteration:
            del self._begun[job.due.subject]
            self._current = None
        return self._current is None

    def _next(self) -> _Running | None:
        if self._current and self._left > 0 and self._current.due.stage is not Stage.AUDIT:
            return self._current
        due = {one.subject: one for one in self._due()}
        due.update({subject: job.due for subject, job in self._begun.items()})
        if not (best := min(due.values(), key=self._rank, default=None)):
            return None
        return self._begun.get(best.subject) or _Running(best, best.steps())

    def _rank(self, due: Due) -> _Rank:
        """Completing overtakes shrinking until it has had its share, so that it never starves."""
        stage = due.stage
        if stage in COMPLETING and self._completing_is_owed():
            stage = Stage.NEW_SYMPTOM
        if stage is Stage.CRASH and not self._forks:  # its restarts would hold up all else
            stage = Stage.NEW_SYMPTOM
        completing_stage = due.stage if due.stage in COMPLETING else 0
        return _Rank(stage, completing_stage, self._runs[due.share], self._runs[due.subject])

    def _completing_is_owed(self) -> bool:
        completing = sum(self._runs[stage] for stage in COMPLETING)
        shrinking = sum(self._runs[stage] for stage in _SHRINKING)
        return completing < self.completing_share * shrinking
