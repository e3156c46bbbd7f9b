"""The search itself: draw a batch of cases, run it, count it and pass its failures to triage."""

import contextlib
import itertools
import marshal
from collections.abc import Sequence
from dataclasses import replace

from padfuzz.campaign import asked
from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.losses import Losses
from padfuzz.campaign.messages import Setup, TaskResult
from padfuzz.campaign.packing import packs_in_search
from padfuzz.campaign.skipping import Skipper
from padfuzz.execute.budget import REPORTING, Budget
from padfuzz.execute.runner import Runner, Unfinished
from padfuzz.generate.learning import Learner
from padfuzz.generate.stream import Stream
from padfuzz.model import pins
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Ending
from padfuzz.triage.bucket import Failure
from padfuzz.triage.fault import Fault

_MARSHAL_VERSION = 2  # later ones give equal values other bytes, by which objects they share


class Batches:
    def __init__(self, runner: Runner, setup: Setup, losses: Losses | None) -> None:
        self._runner = runner
        self._parents = setup.parents
        self._losses = losses
        self._stream = Stream(runner.contract, setup.seed, setup.position, setup.aim)
        self._cases = iter(self._stream)
        self._learner = Learner()
        self._skipper = Skipper(runner.forks)
        self._untested = asked.wanted(runner.contract, setup.aim)
        self._waiting: list[Case] = []  # drawn, and not yet run

    def search(self, count: int, investigator: Investigator, done: TaskResult) -> None:
        """Run at most `count` cases, and add them to `done`."""
        runner = self._runner
        faults = investigator.triage.faults
        drawn = self._draw(count, faults)
        done.exhausted = not drawn
        batch = drawn[:count]
        cases = self._without_skipped(batch, faults)
        done.tally.skipped += len(batch) - len(cases)
        # The packed ones go first, since a crash would lose the joint results that follow it.
        packed = self._packed(cases, faults)
        if packed:
            cases = sorted(cases, key=lambda case: case not in packed)
        if runner.forks and any(fault.damages for fault in faults):
            runner.refresh()  # damage then has few victims, and few calls to be traced to
        # A known hang may occur outside its region, and must not cost a whole wait each time.
        budget = replace(runner.budget, short=self._skipper.hangs)
        try:
            trials = runner.some(cases, budget, bulk=True, packed=len(packed))
        except Unfinished as end:  # triage has a little longer
            trials = end.trials
        except OutOfTime:
            trials = []
        self._waiting = cases[len(trials) :] + drawn[count:]
        self._take(trials, investigator, done, budget)

    def report(self, done: TaskResult) -> None:
        """Say how far the search has got."""
        done.position = self._stream.position
        if done.tally.attempted:
            done.pairs = self._stream.pairs()
        if self._runner.contract.learns:
            done.supports = self._learner.declaration(self._runner.contract)

    def _draw(self, count: int, faults: Sequence[Fault]) -> list[Case]:
        """The waiting cases, and enough new ones to make `count`."""
        unexplored = (fault.case for fault in faults if not self._is_explored(fault))
        self._stream.parents = [*self._parents, *unexplored]
        missing = max(count - len(self._waiting), 0)
        return [*self._waiting, *itertools.islice(self._cases, missing)]

    def _is_explored(self, fault: Fault) -> bool:
        """Whether its neighbours were run on this very build, so that more give only duplicates."""
        if fault.record is None:
            return False
        version = self._runner.environment.version
        return self._runner.spec.is_same_build(version, fault.record.version)

    def _without_skipped(self, batch: list[Case], faults: Sequence[Fault]) -> list[Case]:
        cases = self._skipper.kept(batch, faults)
        if len(cases) < len(batch):
            for case in set(batch) - set(cases):
                self._stream.note(case, None)
        return cases

    def _packed(self, cases: Sequence[Case], faults: Sequence[Fault]) -> set[Case]:
        contract = self._runner.contract
        if not contract.together:
            return set()
        safe = filter(self._stream.is_safe, cases)
        return {case for case in safe if packs_in_search(case, contract, faults)}

    def _take(
        self, trials: list[Trial], investigator: Investigator, done: TaskResult, budget: Budget
    ) -> None:
        triage = investigator.triage
        contract = self._runner.contract
        controls = [trial.control for trial in trials if trial.control]
        controls = [one for one in controls if pins.hold(one.case, contract, self._runner.pins)]
        with contextlib.suppress(OutOfTime):
            investigator.compare(trials + controls, budget.until(REPORTING))
            if self._losses:
                done.findings += self._losses.among(trials, budget.until(REPORTING))
        for control in controls:
            triage.file(Failure(control))
        for trial in trials:
            case = trial.case
            done.tally.count(trial)
            self._stream.note(case, trial)
            if contract.learns and not case.observed.needs_memory:
                self._learner.note(case, trial.outcome.ending)
            self._skipper.note(trial, triage.faults)
            triage.whole.note(trial)
            if self._untested:
                done.tested |= self._untested.intersection(asked.tested(trial, contract))
                self._untested -= done.tested
            if trial.outcome.ending is Ending.OK:
                geometry = marshal.dumps((case.shape, case.pads), _MARSHAL_VERSION)
                done.case_keys.append(hash(case))
                done.geometry_keys.append(hash(geometry))
            if trial.kind:
                triage.file(Failure(trial))
