"""Run and judge cases on one backend, whatever becomes of its workers."""

import sys
import time
from collections.abc import Callable, Sequence
from types import TracebackType

from padfuzz.execute.budget import Budget
from padfuzz.execute.spec import Spec
from padfuzz.execute.timing import Timing
from padfuzz.execute.worker import Limits, Worker
from padfuzz.model.case import Case, flat_input
from padfuzz.model.judge import FATAL, Kind, Trial, judge
from padfuzz.model.outcome import Ending, Outcome, Source
from padfuzz.model.support import outside
from padfuzz.model.values import Array
from padfuzz.releases.environments import interpreter
from padfuzz_backends.adapter import TOGETHER
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import dtype_of

_BATCH = {"fast": 256, "medium": 8, "slow": 1}
_HISTORY = 4000  # of a worker's last cases, at least this many are remembered


class Runner:
    """Raises BackendUnavailable or BadInput if the backend does not open.

    Each method takes a budget in place of the runner's own.
    """

    def __init__(
        self,
        spec: Spec,
        budget: Budget | None = None,
        progress: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.spec, self.budget = spec, budget or Budget()
        self.python = spec.python or sys.executable
        if spec.release:
            self.python = str(interpreter(spec.name, spec.release, progress))
        start = time.monotonic()
        self._worker = Worker(spec, self.python, self.budget)
        self.environment, self.contract = self._worker.environment, self._worker.contract
        self.forks = self._worker.forks
        self.timing = Timing(self.contract, 0 if self.forks else time.monotonic() - start)
        self._history: list[Case] = []
        self._canary: Case | None = None  # a case that passed

    def __enter__(self) -> "Runner":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    @property
    def timeout(self) -> float:
        return self.budget.timeout or self.contract.timeout

    @property
    def batch(self) -> int:
        """The most cases that a search should send at once."""
        return max(_BATCH[self.timing.pace], self.contract.batch)

    @property
    def usual_memory(self) -> int:
        return self._worker.usual_memory

    def refresh(self) -> None:
        """The next case gets a worker that has run nothing."""
        if self._history:
            self._worker.end()

    def trial(self, case: Case, budget: Budget | None = None) -> Trial:
        return self.some([case], budget)[0]

    def trials(self, cases: Sequence[Case], budget: Budget | None = None) -> list[Trial]:
        done: list[Trial] = []
        while len(done) < len(cases):
            done += self.some(cases[len(done) :], budget)
        return done

    def some(
        self, cases: Sequence[Case], budget: Budget | None = None, bulk: bool = False
    ) -> list[Trial]:
        """Trials for the first of `cases`: one batch at most, ending where the worker broke.

        In `bulk`, as for a search, batches may be larger, and may run in one call.
        """
        budget = budget or self.budget
        if cases and cases[0].after:
            return [self._after_others(cases[0], budget)]
        cases = cases[: self.batch if bulk else _BATCH[self.timing.pace]]
        cases = cases[: next((at for at, case in enumerate(cases) if case.after), None)]
        trials = self._batch(cases, budget, bulk and self.contract.together)
        if self.environment.device.partition(" ")[0] == "cpu":  # details may follow
            return trials
        self._canary = self._canary or next((t.case for t in trials if _sound(t)), None)
        bad = next(
            (at for at, t in enumerate(trials) if t.kind or t.outcome.ending == "error"), None
        )
        if bad is None or not self._wedged(budget):
            return trials
        if bad:
            return trials[:bad]
        trials = self._batch(
            cases[:1], budget
        )  # it may have been only the victim of an earlier case
        self._wedged(budget)
        return trials

    def describe(self, case: Case, budget: Budget | None = None) -> Source:
        budget = budget or self.budget
        return self._live_worker(budget).describe(case._but(after=()), budget)

    def _after_others(self, case: Case, budget: Budget) -> Trial:
        self.refresh()
        cases = [other for other in case.after if not outside(other, self.contract)]
        earlier = self._run(cases, list(map(flat_input, cases)), budget)
        if earlier and earlier[-1].ending in (Ending.CRASH, Ending.HANG):
            return Trial(case, Outcome(Ending.UNSUPPORTED, "an earlier call ended the worker"))
        (trial,) = self._batch([case._but(after=())], budget)
        trial.case, trial.earlier = case, None
        self.refresh()
        return trial

    def _wedged(self, budget: Budget) -> bool:
        """After some errors a device fails every call. If this one does, end the worker."""
        if (
            not self._canary
            or not self._worker.alive
            or self._batch([self._canary], budget)[0].passed
        ):
            return False
        self._worker.end()
        return True

    def _batch(self, cases: Sequence[Case], budget: Budget, together: bool = False) -> list[Trial]:
        budget.check()
        contract = self.contract
        lacks = [outside(case, contract) for case in cases]
        inside = [case for case, lack in zip(cases, lacks) if not lack]
        inputs = [flat_input(case) for case in inside]
        outcomes = self._run(inside, inputs, budget, together=together)
        history = self._history
        results = zip(outcomes, inputs, range(len(history) - len(outcomes), len(history)))
        trials = []
        for case, lack in zip(cases, lacks):
            outcome, cells, at = (
                (Outcome(Ending.UNSUPPORTED, lack), None, 0) if lack else next(results)
            )
            trials.append(trial := judge(case, outcome, contract, cells))
            if trial.kind:
                trial.earlier = history, at
                if trial.kind in FATAL:
                    break
        for trial in trials:
            if trial.kind in (Kind.WRONG_VALUES, Kind.WRONG_GRADIENT):
                self._look_for_unwritten(trial, budget)
        return [
            self._alone(t, budget) if t.kind and t.outcome.tag == TOGETHER else t for t in trials
        ]

    def _alone(self, trial: Trial, budget: Budget) -> Trial:
        """What a repro would show. If the case passes alone, the wrong output still stands."""
        again = self._batch([trial.case], budget)[0]
        return again if again.kind else trial

    def _look_for_unwritten(self, trial: Trial, budget: Budget) -> None:
        """One poisoned cell could be chance. A cell that changes with the poison is proof."""
        forward = trial.kind is Kind.WRONG_VALUES
        first, dtype = (
            trial.outcome.y if forward else trial.outcome.second,
            trial.case.forms[-1].dtype,
        )
        # A copy of a bool keeps only whether it was zero, so there the other poison is zero.
        marks, other = ((PATTERNS[0], 1), 0) if dtype == "bool" else (PATTERNS[:1], PATTERNS[1])
        size = dtype_of(dtype).itemsize
        if not first or not any(bytes([mark]) * size in first.data for mark in marks):
            return
        again = self._run([trial.case], [flat_input(trial.case)], budget, other)[0]
        second = again.y if forward else again.second
        if not second or second.shape != first.shape:
            return
        if any((mark, other) in zip(first.data, second.data) for mark in marks):
            trial.outcome.unwritten = True
            trial.kind = Kind.UNINITIALISED if forward else trial.kind

    def _run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        budget: Budget,
        poison: int = PATTERNS[0],
        together: bool = False,
    ) -> list[Outcome]:
        if not cases:
            return []
        worker, timing = self._live_worker(budget), self.timing
        if together:
            growth = max(budget.allocation(self.contract.pace, case.extent) for case in cases)
            worker.prepare(cases, inputs, Limits(self.timeout, growth), budget)
        if not worker.alive:  # nobody can say which case broke it, so now they run one by one
            outcomes = self._run(cases, inputs, budget, poison)
            if outcomes[-1].ending not in (Ending.CRASH, Ending.HANG):
                for outcome in outcomes:
                    outcome.tag = "crashed or hung when run together, but not one by one"
            return outcomes
        if len(self._history) > 2 * _HISTORY:
            self._history = self._history[-_HISTORY:]  # a new list: trials refer to the old one
        outcomes = worker.run(
            cases,
            inputs,
            lambda case: timing.limits(case, budget, worker.used),
            lambda case, seconds, answers: timing.note(case, seconds, answers, worker.used),
            budget,
            poison,
        )
        self._history += cases[: len(outcomes)]
        return outcomes

    def _live_worker(self, budget: Budget) -> Worker:
        if not self._worker.alive or self._worker.bloated():
            self._history = []
            self._worker.start(budget)
        return self._worker


def _sound(trial: Trial) -> bool:
    return trial.passed and trial.outcome.ending is Ending.OK and 0 not in trial.case.shape
