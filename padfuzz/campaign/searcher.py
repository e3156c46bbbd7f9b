"""A searcher draws, runs and triages cases for one backend, a task at a time, at its own pace."""

import contextlib
import itertools
import marshal
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from padfuzz.campaign import asked
from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.losses import Losses
from padfuzz.campaign.messages import Past, Setup, Task, TaskResult
from padfuzz.campaign.opinions import opinion
from padfuzz.campaign.skipping import Skipper
from padfuzz.campaign.turns import Turns
from padfuzz.execute.budget import REPORTING, SHRINKING, Budget
from padfuzz.execute.runner import Runner, Unfinished
from padfuzz.generate.learning import Learner
from padfuzz.generate.stream import Stream
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Status
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.result import Discrepancies, pooled
from padfuzz.model.support import obligation
from padfuzz.report import words
from padfuzz.triage.bucket import Failure
from padfuzz.triage.fault import Fault
from padfuzz.triage.jobs import Stage
from padfuzz_backends.contract import Contract

_FORWARDED = 100  # discrepancies, after which a searcher that does not triage hands them in
_LAST_LOOK = 2.0  # seconds before the end, after which no closer look is taken
_CLOSING = 15.0  # seconds before the end, from which the search slows so as to leave no suspect
_LAST_SHARE = 0.05  # of a run, and at most SHRINKING, in which it then only shrinks


def packs(case: Case, contract: Contract, faults: Sequence[Fault]) -> bool:
    """Whether a case should share a program with others, which its failure would spoil."""
    plain = case.observe == "values" and all(name == "guard" for name, _ in case.options)
    if case.is_single_pad and plain and contract.pace == "fast":  # its program is cached
        return False
    if not obligation(case, contract):
        return False
    return not any(fault.fails_a_batch(case) for fault in faults)


class Searcher:
    """In a counted run, what it does depends on the seed alone."""

    def __init__(self, runner: Runner, setup: Setup, baseline: Runner | None = None) -> None:
        self.runner, self._setup, self._baseline = runner, setup, baseline
        runner.timing.measures_pace = not setup.counted
        self._investigator = Investigator(runner, setup.salt, baseline, eager=False)
        other = self._investigator.baseline
        self._losses = Losses(other, setup.salt) if other else None
        self._triages = False  # for all of its backend's searchers
        self._stream = Stream(runner.contract, setup.seed, setup.position, setup.aim)
        self._cases, self._learner = iter(self._stream), Learner()
        self._skipper = Skipper(runner.forks)
        self._untested = asked.wanted(runner.contract, setup.aim.only)
        self._waiting: list[Case] = []
        self._batch = 4  # it grows, so that a slow kernel has results before its time is up
        self._turns = Turns(setup.counted)

    def work(self, task: Task) -> TaskResult:
        if task.past:
            self._take_over(task.past)
        done, triage = TaskResult(), self._investigator.triage
        if task.faults is not None:
            triage.faults[:] = task.faults
        for trial in task.discrepancies:
            triage.place(Failure(trial))
        if not triage.backlog:
            self.runner.repros.close_if_idle()
        until = time.monotonic() + (task.seconds or math.inf)
        try:
            if task.past and self._losses:
                budget = self.runner.budget.until(REPORTING)
                done.findings += self._losses.declared(self._setup.aim.only, budget)
            self._answer(task.questions, done)
            while self._turn(task, done):
                news = any(finding.status is not Status.KNOWN for finding in done.findings)
                if news or triage.new_symptoms or time.monotonic() >= until:
                    break
        except OutOfTime:
            self._wind_up(done)
        return self._reported(done)

    def _take_over(self, past: Past) -> None:
        self._investigator = Investigator(
            self.runner, self._setup.salt, self._baseline, eager=False
        )
        self._triages, triage = True, self._investigator.triage
        reviews = [self._investigator.review(entry) for entry in past.entries]
        triage.unchecked += [review for review in reviews if not review.same_build]
        for finding in past.findings:
            self._investigator.resume(finding)
        triage.inherited += past.suspects

    def _turn(self, task: Task, done: TaskResult) -> bool:
        """Take one step of triage or search one batch. False if there is neither to do."""
        done.exhausted |= self._must_stop()
        left = self._next_batch() if task.seconds and not done.exhausted else 0
        if task.cases is not None:
            left = min(left, task.cases - done.tally.attempted)
        triage = self._investigator.triage
        triage.jobs.completing_share = self._turns.completing_share
        stage, start = self._next_stage(), time.monotonic()
        if stage is not None and (self._turns.triage_is_next or left <= 0):
            runs = triage.jobs.runs
            done.findings += self._investigator.step()
            seconds = time.monotonic() - start
            self._turns.triaged(stage, seconds, triage.jobs.runs - runs, triage.backlog)
            return True
        if left > 0 and self.runner.budget.left() > 0:
            cases = done.tally.attempted
            self._search(left, done)
            seconds = time.monotonic() - start
            self._turns.searched(seconds, done.tally.attempted - cases)
            done.searched += seconds
            return self._triages or triage.backlog < _FORWARDED
        done.idle = stage is None
        return False

    @property
    def _failing(self) -> bool:
        return any(not fault.record for fault in self._investigator.triage.faults)

    @property
    def _races(self) -> bool:
        """Suspects would fail a timed run that has no finding, so its end is left to triage."""
        return not (self._setup.counted or self._failing)

    @property
    def _knows_faults(self) -> bool:
        triage = self._investigator.triage
        return bool(triage.faults or triage.dormant.reviews)

    def _must_stop(self) -> bool:
        margin = min(_LAST_SHARE * self._setup.seconds, SHRINKING)
        return self._races and self._knows_faults and self.runner.budget.left() < margin

    def _next_batch(self) -> int:
        left = self.runner.budget.left() / _CLOSING
        if left >= 1 or not self._races:
            return self._batch
        if self._investigator.triage.backlog:
            return 0
        return math.ceil(self._batch * left**3) if self._knows_faults else self._batch

    def _next_stage(self) -> Stage | None:
        stage = self._investigator.triage.jobs.stage() if self._triages else None
        if stage in (Stage.REOPEN, Stage.AUDIT) and self.runner.budget.left() <= _LAST_LOOK:
            return None
        return stage

    def _wind_up(self, done: TaskResult) -> None:
        if self._triages:
            done.findings += self._investigator.hurry()
        done.idle = True

    def _reported(self, done: TaskResult) -> TaskResult:
        triage, label = self._investigator.triage, self.runner.spec.label
        done.tally.discrepancies, triage.counts = triage.counts, Discrepancies()
        done.sightings, triage.sightings = triage.sightings, Counter()
        done.uncompared = pooled(replace(one, backend=label) for one in triage.uncompared)
        triage.uncompared = []
        done.unreadable, triage.unreadable = triage.unreadable, []
        symptoms, triage.new_symptoms = triage.new_symptoms, []
        if self._triages:
            done.symptoms = [f"{label}: {words.glimpse(trial)}" for trial in symptoms]
            done.suspects, done.backlog = triage.suspects(label), triage.backlog
            done.faults = list(triage.faults) if done.findings else None
            done.unchecked = len(triage.unchecked)
        else:
            done.discrepancies = triage.hand_over()
        done.position = self._stream.position
        done.pairs = self._stream.pairs() if done.tally.attempted else {}
        if self.runner.contract.learns:
            done.supports = self._learner.declaration(self.runner.contract)
        return done

    def _answer(self, questions: dict[str, Case], done: TaskResult) -> None:
        faults, budget = self._investigator.triage.faults, self.runner.budget.until(REPORTING)
        for name, case in questions.items():
            done.answers[name] = "not run"
            if not any(fault.ends_a_worker(case) for fault in faults):
                done.answers[name] = opinion(self.runner.trial(case, budget))

    def _search(self, count: int, done: TaskResult) -> None:
        faults, stream = self._investigator.triage.faults, self._stream
        unexplored = (fault.case for fault in faults if not self._is_explored(fault))
        stream.parents = [*self._setup.parents, *unexplored]
        drawn = self._waiting + list(
            itertools.islice(self._cases, max(count - len(self._waiting), 0))
        )
        done.exhausted = not drawn
        cases = self._skipper.kept(drawn[:count], faults)
        done.tally.skipped += len(drawn[:count]) - len(cases)
        if len(cases) < len(drawn[:count]):
            for case in set(drawn[:count]) - set(cases):
                stream.note(case, None)
        # The packed ones go first, since a crash would lose the joint results that follow it.
        contract = self.runner.contract
        alone = {
            case: not (stream.is_safe(case) and packs(case, contract, faults))
            for case in cases
            if contract.together
        }
        cases = sorted(cases, key=alone.__getitem__) if alone else cases
        if self.runner.forks and any(fault.damages for fault in faults):
            self.runner.refresh()  # damage then has few victims, and few calls to be traced to
        # A known hang may strike outside its region, and must not cost a whole wait each time.
        budget = replace(self.runner.budget, short=self._skipper.hangs)
        try:
            trials = self.runner.some(
                cases, budget, bulk=True, packed=len(alone) - sum(alone.values())
            )
        except OutOfTime as end:  # triage has a little longer
            trials = end.trials if isinstance(end, Unfinished) else []
        self._waiting = cases[len(trials) :] + drawn[count:]
        self._batch = min(4 * self._batch, self.runner.batch)
        self._count(trials, done, budget)

    def _is_explored(self, fault: Fault) -> bool:
        """Its neighbours were run on this very build, and more of them give only duplicates."""
        spec, version = self.runner.spec, self.runner.environment.version
        return fault.record is not None and spec.is_same_build(version, fault.record.version)

    def _count(self, trials: list[Trial], done: TaskResult, budget: Budget) -> None:
        triage, learns = self._investigator.triage, self.runner.contract.learns
        controls = [trial.control for trial in trials if trial.control]
        with contextlib.suppress(OutOfTime):
            self._investigator.compare(trials + controls, budget.until(REPORTING))
            if self._losses:
                done.findings += self._losses.among(trials, budget.until(REPORTING))
        for control in controls:
            triage.file(Failure(control))
        for trial in trials:
            case = trial.case
            done.tally.count(trial)
            self._stream.note(case, trial)
            if learns and not case.observed.needs_memory:
                self._learner.note(case, trial.outcome.ending)
            self._skipper.note(trial, triage.faults)
            triage.whole.note(trial)
            if self._untested:
                done.tested |= self._untested.intersection(
                    asked.tested(trial, self.runner.contract)
                )
                self._untested -= done.tested
            if trial.outcome.ending is Ending.OK:
                done.case_keys.append(hash(case))
                done.geometry_keys.append(hash(marshal.dumps((case.shape, case.pads), 2)))
            if trial.kind:
                triage.file(Failure(trial))
