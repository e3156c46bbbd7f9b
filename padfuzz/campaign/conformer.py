"""Run cases of the suite on one backend. Like a searcher, it has a process of its own."""

import contextlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from padfuzz import suite
from padfuzz.campaign import losses
from padfuzz.campaign.baseline import Baseline
from padfuzz.campaign.explaining import Explain, Explained, explain
from padfuzz.campaign.messages import Setup
from padfuzz.campaign.packing import packs_in_suite
from padfuzz.execute.runner import Runner
from padfuzz.model.case import Case
from padfuzz.model.comparison import Difference, Observation, compare, observe, repeatable
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.result import Tally
from padfuzz.model.signature import Signature, signature

_PROVEN = 2  # hangs of one signature that get their whole timeout; the rest get a short one


@dataclass(frozen=True)
class Batch:
    ids: Sequence[int]
    recorded: dict[int, Observation] = field(default_factory=dict)
    again: bool = False  # they are run once more, each in a fresh worker where that is cheap
    thorough: bool = False  # the baseline is given many runs


class CaseRun(NamedTuple):
    id: int
    chain: tuple[str, ...]
    result: Observation
    trial: Trial | None = None  # if it is not as recorded
    baseline: Observation | None = None  # what the baseline gave, if this is a regression from it


@dataclass
class Ran:
    asked: int  # cases, before `--only`
    seen: list[CaseRun] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


class Conformer:
    def __init__(self, runner: Runner, setup: Setup, baseline: Runner | None = None) -> None:
        runner.timing.measures_pace = False
        self._runner = runner
        self._setup = setup
        self._baseline = Baseline(runner, baseline) if baseline else None
        self._hangs: Counter[Signature] = Counter()
        self._restarted = False

    def work(self, task: Batch | Explain) -> Ran | Explained:
        if isinstance(task, Explain):
            self._runner.timing.measures_pace = True  # no verdict depends on what follows
            return explain(task, self._runner, self._setup.salt, self._baseline)
        ran = Ran(len(task.ids))
        with contextlib.suppress(OutOfTime):  # it was interrupted
            self._run(task, ran)
        return ran

    def _run(self, batch: Batch, ran: Ran) -> None:
        cases = {number: suite.load()[number].case for number in batch.ids}
        contract = self._runner.contract
        numbers = [n for n in batch.ids if self._setup.aim.allows(cases[n], contract)]
        hangs = {cases[n] for n, result in batch.recorded.items() if result.kind == Kind.HANG}
        if batch.again:
            trials = self._again([cases[number] for number in numbers], hangs)
        else:
            packed = {n: packs_in_suite(cases[n], contract, batch.recorded.get(n)) for n in numbers}
            numbers.sort(key=lambda n: (self._runner.loading_of(cases[n]), not packed[n]))
            together = {cases[number] for number in numbers if packed[number]}
            trials = self._first([cases[number] for number in numbers], together, hangs)
        regressions = self._regressions(trials, batch.thorough)
        for number, trial in zip(numbers, trials):
            result = observe(trial)
            recorded = batch.recorded.get(number)
            if recorded is None:
                news = result.failed or trial.case in regressions
            else:
                news = compare(recorded, result) is not Difference.SAME
            kept = trial if news else None
            theirs = regressions.get(trial.case) if regressions else None
            ran.seen.append(CaseRun(number, trial.case.names, result, kept, theirs))
            ran.tally.count(trial)

    def _first(
        self, cases: Sequence[Case], together: Collection[Case], hangs: Collection[Case]
    ) -> list[Trial]:
        """Run each case once, in bulk. Those of `together` may share a program."""
        trials: list[Trial] = []
        while rest := cases[len(trials) :]:
            packed = next((at for at, case in enumerate(rest) if case not in together), len(rest))
            budget = replace(self._runner.budget, short=bool(hangs or self._hangs))
            some = self._runner.some(rest, budget, bulk=True, packed=packed)
            trials += [self._waited_for(trial, hangs) for trial in some]
            if self._runner.forks and any(trial.outcome.stray for trial in some):
                self._runner.refresh()  # so that damaged memory has few victims
        return trials

    def _again(self, cases: Sequence[Case], hangs: Collection[Case]) -> list[Trial]:
        if not self._restarted:  # a copy of a worker has the same stray memory
            self._restarted = True
            self._runner.close()
        trials: list[Trial] = []
        for case in cases:
            if self._runner.forks or not trials:
                self._runner.refresh()
            budget = replace(self._runner.budget, short=bool(hangs or self._hangs))
            trials.append(self._waited_for(self._runner.trial(case, budget), hangs))
        return trials

    def _waited_for(self, trial: Trial, hangs: Collection[Case]) -> Trial:
        """A case that met a short limit gets the whole one, unless a hang is to be expected."""
        if not trial.fatal or trial.case in hangs:
            return trial
        if trial.outcome.early and self._hangs[signature(trial)] < _PROVEN:
            trial = self._runner.trial(trial.case)
        if observe(trial).kind == Kind.HANG:
            self._hangs[signature(trial)] += 1
        return trial

    def _regressions(self, trials: Sequence[Trial], thorough: bool) -> dict[Case, Observation]:
        """What the baseline gives for each case on which the candidate is worse."""
        if self._baseline is None:
            return {}
        budget = self._runner.budget
        if thorough:
            for trial in trials:
                self._baseline.mark([trial], budget, thorough=True)
        else:
            self._baseline.mark(trials, budget)
        failures = {trial.case for trial in trials if trial.kind and not trial.inherited}
        declined = [trial.case for trial in trials if losses.declined(trial)]
        theirs = self._baseline.runner.trials(list(failures), replace(budget, short=True))
        theirs += filter(losses.is_right, self._baseline.runner.trials(declined))
        return {trial.case: repeatable([observe(trial)]) for trial in theirs}
