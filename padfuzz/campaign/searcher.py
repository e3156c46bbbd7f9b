"""A searcher draws, runs and triages cases for one backend, a task at a time, at its own pace."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.messages import Setup, Task, TaskResult, TriageQueue
from padfuzz.campaign.witnesses import opinion
from padfuzz.execute.budget import REPORTING, SHRINKING, Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.steering import Steering
from padfuzz.generate.stream import Stream
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.support import obligation
from padfuzz.triage.cause import Cause
from padfuzz.triage.symptom import sort
from padfuzz_backends.contract import Contract

_SEARCH_BATCHES = {"fast": 2, "medium": 10, "slow": 15}  # at least, between investigations
_HEAD_START = 4.0  # seconds of triage before it shares, so that a first finding comes soon
_SHARE = 0.8  # of the search's time, so that some is left for a last discrepancy
_PACKED_RISK = 0.3  # above this, a case is likelier to spoil a program than to gain from it
_MOST_QUEUED = 3000  # discrepancies; with more, searching would tell nothing new
_FORWARDED = 100  # discrepancies, after which a searcher without the queue hands them in
# Behind a crash or hang, the cases that are skipped between two that are run. It doubles each time.
_FIRST_GAP, _WIDEST_GAP, _WIDEST_DEAR_GAP = 8, 256, 4096


def packs(case: Case, contract: Contract, steering: Steering) -> bool:
    """Whether a case should share a program with others, which its failure would spoil."""
    safe = case.observe != "sample" and bool(obligation(case, contract))
    return safe and steering.risk(case) < _PACKED_RISK


class Searcher:
    """What it does depends on the seed and on counts, never on where a task happens to end."""

    def __init__(
        self, runner: Runner, setup: Setup, tell: Callable[[int], None] = lambda compared: None
    ) -> None:
        """A task can be long, so `tell` is given its count while a discrepancy is looked into."""
        self._tell = tell
        self.runner, self._parents = runner, setup.parents
        self._investigator = Investigator(runner, setup.salt)
        self._triage = self._investigator.triage
        self._budget = runner.budget.until(SHRINKING / 2)
        self._stream = Stream(runner.contract, setup.seed, setup.position, setup.aim)
        self._cases = iter(self._stream)
        self._waiting: list[Case] = []
        self._batch = 4  # it grows, so that a slow kernel has results before its time is up
        self._calm = 0  # batches since the last investigation
        self._dearest = 0.0  # seconds of the longest investigation
        self.searched = self.triaged = 0.0  # seconds
        self._gaps: dict[str, int] = {}  # by cause
        self._to_skip: Counter[str] = Counter()

    def work(self, task: Task) -> TaskResult:
        done, triage = TaskResult(), self._triage
        queue = task.queue or TriageQueue()
        triage.causes, triage.queue = task.causes, queue.discrepancies
        triage.sightings = done.sightings
        triage.sweep()
        if not triage.queue:
            self.runner.repros.close_if_idle()
        until = time.monotonic() + task.seconds
        try:
            self._answer(task.questions, done)
            while not (done.findings or done.exhausted):
                if task.queue and self._settle(queue, done, task):
                    if task.seconds and time.monotonic() >= until:
                        break
                    continue
                left = self._batch
                if task.cases is not None:
                    left = min(left, task.cases - done.tally.attempted)
                if not left or time.monotonic() >= until:
                    break
                self._search(left, done)
                fatal = any(trial.fatal for trial in triage.queue)
                if not task.queue and (fatal or len(triage.queue) > _FORWARDED):
                    break  # it would only hit the same fault again
        except OutOfTime:
            done.late = True
        done.causes, done.queue = triage.causes, replace(queue, discrepancies=triage.queue)
        done.position = self._stream.position
        if self.runner.contract.learns:
            done.supports = self._stream.steering.learner.declaration(self.runner.contract)
        return done

    def _answer(self, questions: dict[str, Case], done: TaskResult) -> None:
        for name, case in questions.items():
            done.answers[name] = "not run"
            if not self._ender(case):
                done.answers[name] = opinion(self.runner.trial(case, self._budget.until(REPORTING)))

    def _settle(self, queue: TriageQueue, done: TaskResult, task: Task) -> bool:
        """Deal with one item of the queue, if one is due."""
        investigator, triage = self._investigator, self._triage
        if queue.entries:
            entry, resumed = queue.entries[0]
            recalled = investigator.recall(entry)
            queue.recalled += [] if resumed else [(entry, recalled)]
            del queue.entries[0]
            return True
        shared = task.cases is None and bool(task.seconds)
        if queue.recalled:
            if shared and self.triaged > self._allowance(0):
                return False  # a large corpus would take all of a short run
            start = time.monotonic()
            finding = investigator.conclude(*queue.recalled[0])
            self.triaged += time.monotonic() - start
            done.findings += [finding] if finding else []
            del queue.recalled[0]
            return True
        # On a slow backend, triage could take all the time. It waits unless it cannot afford to.
        pressing = not task.seconds or self._budget.left() < 4 * self._dearest * min(
            len(triage.queue), 3
        )
        pressing |= len(triage.queue) > _FORWARDED or any(t.fatal for t in triage.queue)
        rested = not self._dearest or self._calm >= _SEARCH_BATCHES[self.runner.timing.pace]
        if not (rested or pressing) or (lead := triage.next_discrepancy()) is None:
            return False
        self._investigate(lead, done, shared)
        self._calm *= not done.findings
        return True

    def _investigate(self, lead: Trial, done: TaskResult, shared: bool) -> None:
        """If the time is `shared`, the search goes on between the runs, to keep half of it.

        A counted run does not share, as it would then not repeat.
        """
        start, searched = time.monotonic(), self.searched

        def spent() -> float:
            return time.monotonic() - start - (self.searched - searched)

        def catch_up() -> None:
            while (
                self.triaged + spent() > self._allowance(max(self._dearest, spent()))
                and len(self._triage.queue) < _MOST_QUEUED
                and not done.exhausted
            ):
                self._search(self._batch, done, lead)
                self._tell(done.tally.compared)

        try:
            done.findings += self._investigator.investigate(
                lead, pause=catch_up if shared else None
            )[1]
        finally:
            self._dearest = max(self._dearest, spent())
            self.triaged += spent()

    def _allowance(self, needed: float) -> float:
        """Seconds for all triage so far. A discrepancy that is left over leaves the job undone."""
        left = self.runner.budget.left()
        if left < _HEAD_START:
            return math.inf
        return max(self.searched * (1 if left < needed else _SHARE), _HEAD_START)

    def _search(self, count: int, done: TaskResult, lead: Trial | None = None) -> None:
        """`lead` is the discrepancy whose triage is waiting."""
        start = time.monotonic()
        triage, steering = self._triage, self._stream.steering
        self._stream.parents = [*self._parents, *(cause.case for cause in triage.causes)]
        steering.known = [c.trigger for c in triage.causes if c.trigger.exact or c.fatal]
        drawn = self._waiting + list(
            itertools.islice(self._cases, max(count - len(self._waiting), 0))
        )
        done.exhausted = not drawn
        cases, sampled = self._affordable(drawn[:count], done)
        if lead:  # until a crash or hang has a trigger, its whole mode is kept clear of
            fatal = {(t.case.names, t.case.mode) for t in (lead, *triage.queue) if t.fatal}
            cases = [case for case in cases if (case.names, case.mode) not in fatal]
        # The packed ones go first, since a crash would lose the joint results that follow it.
        contract = self.runner.contract
        alone = {case: not packs(case, contract, steering) for case in cases if contract.together}
        cases = sorted(cases, key=alone.__getitem__) if alone else cases
        packed = len(alone) - sum(alone.values())
        trials = self.runner.some(cases, self._patience(lead), bulk=True, packed=packed)
        self._waiting = cases[len(trials) :] + drawn[count:]
        self._calm += 1
        self._batch = min(4 * self._batch, self.runner.batch)
        geometry = None
        for trial in (*sampled, *trials):
            case = trial.case
            done.tally.count(trial)
            steering.note(trial)
            if trial.outcome.ending is Ending.OK:
                done.case_keys.append(hash(case))
                if (case.shape, case.pads) != geometry:  # the same one comes many times running
                    geometry = case.shape, case.pads
                    done.geometry_keys.append(hash(repr(geometry)))
            if trial.kind:
                triage.note(trial)
        self.searched += time.monotonic() - start

    def _patience(self, lead: Trial | None) -> Budget:
        """A known hang may strike outside its trigger, and must not cost a whole wait each time."""
        seen = [*(cause.trial for cause in self._triage.causes), *filter(None, [lead])]
        hangs = any(sort(trial) == Kind.HANG for trial in seen)
        return replace(self._budget, short=hangs)

    def _ender(self, case: Case) -> Cause | None:
        return next(
            (cause for cause in self._triage.causes if cause.would_end_a_worker(case)), None
        )

    def _affordable(self, cases: list[Case], done: TaskResult) -> tuple[list[Case], list[Trial]]:
        """The cases that no crash or hang is known to strike, and trials of a sample of the rest.

        Only a case that really ends its worker makes others be skipped.
        """
        self._triage.mark_damaging()
        fatal = [cause for cause in self._triage.causes if cause.fatal or cause.damages]
        if not fatal:
            return cases, []
        kept, sampled = [], []
        for case in cases:
            cause = next((cause for cause in fatal if cause.would_end_a_worker(case)), None)
            if cause is None:
                kept.append(case)
            elif self._to_skip[cause.id]:
                self._to_skip[cause.id] -= 1
                done.tally.skipped += 1
            else:
                sampled.append(self.runner.trial(case, replace(self._budget, short=True)))
                if cause.damages:
                    self.runner.refresh()
                if sampled[-1].fatal or (cause.damages and sampled[-1].kind):
                    cheap = self.runner.timing.restarts_quickly and not sampled[-1].outcome.early
                    gap = 2 * self._gaps.get(cause.id, _FIRST_GAP // 2)
                    gap = min(gap, _WIDEST_GAP if cheap else _WIDEST_DEAR_GAP)
                    self._gaps[cause.id] = self._to_skip[cause.id] = gap
        return kept, sampled
