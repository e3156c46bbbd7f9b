"""A searcher works on one backend, a task at a time. It alternates between search and triage."""

import math
import time
from collections import Counter
from dataclasses import replace

from padfuzz.campaign import timeshare
from padfuzz.campaign.batches import Batches
from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.losses import Losses
from padfuzz.campaign.messages import Past, Setup, Task, TaskResult
from padfuzz.campaign.opinions import opinion
from padfuzz.execute.budget import REPORTING
from padfuzz.execute.runner import Runner
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Status
from padfuzz.model.result import Discrepancies, pooled
from padfuzz.report import words
from padfuzz.triage.bucket import Failure
from padfuzz.triage.jobs import Stage


class Searcher:
    """In a counted run, what it does depends on the seed alone."""

    def __init__(self, runner: Runner, setup: Setup, baseline: Runner | None = None) -> None:
        self.runner = runner
        self._setup = setup
        self._baseline = baseline
        runner.timing.measures_pace = not setup.counted
        self._investigator = Investigator(runner, setup.salt, baseline, eager=False)
        other = self._investigator.baseline
        self._losses = Losses(other, setup.salt) if other else None
        self._triages = False  # for all of its backend's searchers
        self._batches = Batches(runner, setup, self._losses)
        self._batch_size = timeshare.FIRST_BATCH
        self._turns = timeshare.Turns(setup.counted)

    def work(self, task: Task) -> TaskResult:
        if task.past:
            self._take_over(task.past)
        done = TaskResult()
        triage = self._investigator.triage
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
                done.findings += self._losses.declared(self._setup.aim, budget)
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
        self._triages = True
        triage = self._investigator.triage
        reviews = [self._investigator.review(entry) for entry in past.entries]
        triage.unchecked += [review for review in reviews if not review.same_build]
        for finding in past.findings:
            self._investigator.resume(finding)
        triage.inherited += past.suspects

    def _turn(self, task: Task, done: TaskResult) -> bool:
        """Take one step of triage or search one batch. False if there is neither to do."""
        triage = self._investigator.triage
        closing = self._closing()
        if closing.search_is_over:
            done.exhausted = True
        count = 0
        if task.seconds and not done.exhausted:
            count = closing.batch(self._batch_size)
        if task.cases is not None:
            count = min(count, task.cases - done.tally.attempted)
        triage.jobs.completing_share = self._turns.completing_share
        triage.jobs.overtaking = self._turns.overtaking
        stage = triage.jobs.stage() if self._triages else None
        if stage is not None and not closing.allows(stage):
            stage = None
        if stage is not None and (self._turns.triage_is_next or count <= 0):
            self._triage(stage, done)
            return True
        if count > 0 and self.runner.budget.left() > 0:
            self._search(count, done)
            return self._triages or not timeshare.must_hand_in(triage.backlog)
        done.idle = stage is None
        return False

    def _closing(self) -> timeshare.Closing:
        triage = self._investigator.triage
        return timeshare.Closing(
            seconds=self._setup.seconds,
            left=self.runner.budget.left(),
            counted=self._setup.counted,
            has_new_fault=any(not fault.record for fault in triage.faults),
            knows_faults=bool(triage.faults or triage.dormant.reviews),
            backlog=triage.backlog,
        )

    def _triage(self, stage: Stage, done: TaskResult) -> None:
        triage = self._investigator.triage
        start = time.monotonic()
        runs_before = triage.jobs.runs
        done.findings += self._investigator.step()
        seconds = time.monotonic() - start
        self._turns.triaged(stage, seconds, triage.jobs.runs - runs_before, triage.backlog)

    def _search(self, count: int, done: TaskResult) -> None:
        start = time.monotonic()
        cases_before = done.tally.attempted
        self._batches.search(count, self._investigator, done)
        self._batch_size = timeshare.grown_batch(self._batch_size, self.runner.batch)
        seconds = time.monotonic() - start
        self._turns.searched(seconds, done.tally.attempted - cases_before)
        done.searched += seconds

    def _wind_up(self, done: TaskResult) -> None:
        if self._triages:
            done.findings += self._investigator.hurry()
        done.idle = True

    def _reported(self, done: TaskResult) -> TaskResult:
        """Move all that triage has counted since the last task into `done`."""
        triage = self._investigator.triage
        label = self.runner.spec.label
        done.tally.discrepancies, triage.counts = triage.counts, Discrepancies()
        done.failures, triage.sightings = triage.sightings, Counter()
        done.uncompared = pooled(replace(one, backend=label) for one in triage.uncompared)
        triage.uncompared = []
        done.unreadable, triage.unreadable = triage.unreadable, []
        symptoms, triage.new_symptoms = triage.new_symptoms, []
        if self._triages:
            done.symptoms = [f"{label}: {words.glimpse(trial)}" for trial in symptoms]
            done.suspects = triage.suspects(label)
            done.backlog = triage.backlog
            done.faults = list(triage.faults) if done.findings else None
            done.unchecked = len(triage.unchecked)
        else:
            done.discrepancies = triage.hand_over()
        self._batches.report(done)
        return done

    def _answer(self, questions: dict[str, Case], done: TaskResult) -> None:
        """Run the cases of other backends' findings."""
        faults = self._investigator.triage.faults
        budget = self.runner.budget.until(REPORTING)
        for name, case in questions.items():
            done.answers[name] = "not run"
            if not any(fault.ends_a_worker(case) for fault in faults):
                done.answers[name] = opinion(self.runner.trial(case, budget))
