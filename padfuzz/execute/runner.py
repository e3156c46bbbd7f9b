"""Run and judge cases on one backend, whatever becomes of its workers."""

import sys
import time
from collections.abc import Callable, Sequence
from types import TracebackType

from padfuzz.execute.clock import Clock
from padfuzz.execute.spec import Spec
from padfuzz.execute.worker import Source, Worker
from padfuzz.model.case import Case, extent, flat_input
from padfuzz.model.judge import FATAL, Kind, Trial, judge, outside
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array
from padfuzz_backends.adapter import TOGETHER
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import dtype_of

_BATCH = {"fast": 256, "medium": 8, "slow": 1}
_LARGE = 4096  # cells; a kernel in pure Python needs noticeably longer beyond this


class Runner:
    """Raises BackendUnavailable or BadInput if the backend does not open.

    Waiting the whole timeout for every hanging case would leave no time to shrink it. So a
    hasty runner gives up after a multiple of the slowest case so far, and only a fresh worker
    that sits out the whole timeout confirms a hang.
    """

    def __init__(
        self,
        spec: Spec,
        clock: Clock | None = None,
        timeout: float | None = None,
        progress: Callable[[str], None] = lambda message: None,
        overtime: float = 0,
    ) -> None:
        self.spec, self.clock = spec, clock or Clock()
        self.overtime = overtime  # how long past the deadline a wait may last
        self.haste: float | None = None  # the least patience, in seconds; None for the timeout
        self.python = spec.python or sys.executable
        if spec.release:
            from padfuzz.releases.environments import interpreter

            self.python = str(interpreter(spec.name, spec.release, progress))
        start = time.monotonic()
        self._worker = Worker(spec, self.python, self._check)
        self.restart = time.monotonic() - start
        self.environment, self.contract = self._worker.environment, self._worker.contract
        self.timeout = timeout or self.contract.timeout
        self._slowest = {False: 0.0, True: 0.0}  # by whether the case is large
        self._canary: Trial | None = None  # a case that passed
        self._cold: float | None = None  # the slowest first call, which may have had to compile

    def __enter__(self) -> "Runner":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    def memory_limit(self, case: Case) -> int:
        return self._worker.memory_limit(case)

    def fresh(self) -> "Runner":
        """A new runner for the same backend, which may work into the grace period."""
        twin = Runner(self.spec, self.clock, self.timeout, overtime=Clock.GRACE)
        twin._cold = self._cold
        return twin

    def trial(self, case: Case) -> Trial:
        return self.some([case])[0]

    def trials(self, cases: Sequence[Case]) -> list[Trial]:
        done: list[Trial] = []
        while len(done) < len(cases):
            done += self.some(cases[len(done) :])
        return done

    def some(self, cases: Sequence[Case], bulk: bool = False) -> list[Trial]:
        """Trials for the first of `cases`: one batch at most, ending where the worker broke.

        In `bulk`, as for a search, batches may be larger, and may run in one call.
        """
        most = max(_BATCH[self.contract.pace], self.contract.batch if bulk else 0)
        trials = self._batch(cases[:most], bulk and self.contract.together)
        bad = next(
            (at for at, t in enumerate(trials) if t.kind or t.outcome.ending == "error"), None
        )
        self._canary = self._canary or next(filter(_sound, trials), None)
        if bad is None or not self._wedged():
            return trials
        if bad:
            return trials[:bad]
        trials = self._batch(cases[:1])  # it may have been only the victim of an earlier case
        self._wedged()
        return trials

    def _wedged(self) -> bool:
        """After some errors a device fails every call. If this one does, end the worker."""
        on_cpu = self.environment.device.partition(" ")[0] == "cpu"  # details may follow
        if on_cpu or not self._canary or not self._worker.alive:
            return False
        if self._batch([self._canary.case])[0].passed:
            return False
        self._worker.close()
        return True

    def _batch(self, cases: Sequence[Case], together: bool = False) -> list[Trial]:
        self._check()
        contract = self.contract
        lacks = [outside(case, contract) for case in cases]
        inside = [case for case, lack in zip(cases, lacks) if not lack]
        inputs = [flat_input(case) for case in inside]
        results = zip(self._run(inside, inputs, together=together), inputs)
        trials = []
        for case, lack in zip(cases, lacks):
            outcome, cells = (Outcome(Ending.UNSUPPORTED, lack), None) if lack else next(results)
            trials.append(judge(case, outcome, contract, cells))
            if trials[-1].kind in FATAL:
                break
        for trial in trials:
            if trial.kind in (Kind.WRONG_VALUES, Kind.WRONG_GRADIENT):
                self._look_for_unwritten(trial)
        return [self._alone(t) if t.kind and t.outcome.tag == TOGETHER else t for t in trials]

    def _alone(self, trial: Trial) -> Trial:
        """What a repro would show. If the case passes alone, the wrong output still stands."""
        again = self._batch([trial.case])[0]
        return again if again.kind else trial

    def describe(self, case: Case) -> tuple[Source, bytes]:
        return self._live_worker().describe(case)

    def was_slow(self, seconds: float) -> None:
        """A case that was taken for a hang has answered after all."""
        self._slowest[False] = max(self._slowest[False], seconds)

    def _saw(self, case: Case, seconds: float) -> None:
        """Learn how long an honest answer can take."""
        if not self._worker.used:
            self._cold = max(self._cold or 0, seconds)
        elif seconds > self._slowest[False]:
            large = extent(case) > _LARGE
            self._slowest[large] = max(self._slowest[large], seconds)

    def _look_for_unwritten(self, trial: Trial) -> None:
        """One poisoned cell could be chance. A cell that changes with the poison is proof."""
        forward = trial.kind is Kind.WRONG_VALUES
        first = trial.outcome.y if forward else trial.outcome.grad
        # A copy of a bool keeps only whether it was zero, so there the other poison is zero.
        boolean = trial.case.dtype == "bool"
        marks, other = ((PATTERNS[0], 1), 0) if boolean else (PATTERNS[:1], PATTERNS[1])
        size = dtype_of(trial.case.dtype).itemsize
        if not first or not any(bytes([mark]) * size in first.data for mark in marks):
            return
        again = self._run([trial.case], [flat_input(trial.case)], other)[0]
        second = again.y if forward else again.grad
        if not second or second.shape != first.shape:
            return
        if any((mark, other) in zip(first.data, second.data) for mark in marks):
            trial.outcome.unwritten = True
            trial.kind = Kind.UNINITIALISED if forward else trial.kind

    def _run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        poison: int = PATTERNS[0],
        together: bool = False,
    ) -> list[Outcome]:
        if not cases:
            return []
        worker = self._live_worker()
        if together:
            worker.prepare(cases, inputs, self.timeout)
        if worker.alive:
            return worker.run(cases, inputs, self._patience, self._saw, poison)
        # Nobody can say which case broke the worker, so now they run one by one.
        outcomes = self._run(cases, inputs, poison)
        if outcomes[-1].ending not in (Ending.CRASH, Ending.HANG):
            for outcome in outcomes:
                outcome.tag = "crashed or hung when run together, but not one by one"
        return outcomes

    def _live_worker(self) -> Worker:
        if not self._worker.alive or self._worker.bloated():
            self._worker.close()
            self._worker = Worker(self.spec, self.python, self._check)
        return self._worker

    def _patience(self, case: Case) -> float:
        cells = extent(case)
        seconds = self.timeout * max(1, cells / 100_000)
        if self._cold is None:
            return 2 * seconds
        if not set(self.contract.cheap.items()) <= set(case.options):
            return seconds  # the usual times are those of the cheap spelling
        if self.haste is not None and self.contract.pace == "fast":
            # Giving up sooner than a restart takes gains nothing, and heavy libraries load lazily.
            usual = max(self.haste, self.restart, 4 * self._slowest[False])
            seconds = min(seconds, usual + (cells > _LARGE) * (3 + 4 * self._slowest[True]))
        elif self.haste is not None:
            seconds = min(
                seconds, max(2, self.restart, 4 * max(self._slowest.values())) + self._cold / 4
            )
        return seconds if self._worker.used else seconds + 2 * self._cold

    def _check(self) -> None:
        self.clock.check(self.overtime)


def _sound(trial: Trial) -> bool:
    return trial.passed and trial.outcome.ending is Ending.OK and 0 not in trial.case.shape
