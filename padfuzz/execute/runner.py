"""Run and judge cases on one backend, whatever becomes of its workers."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any

from packaging.version import InvalidVersion, Version

from padfuzz.execute import blame, demands, memory_faults
from padfuzz.execute.budget import Budget
from padfuzz.execute.crash import killed_from_outside
from padfuzz.execute.repros import Repros
from padfuzz.execute.spec import Spec
from padfuzz.execute.timing import Timing
from padfuzz.execute.worker import Memory, TimeUp, Worker
from padfuzz.model import controls, rewritten
from padfuzz.model.case import Case, Options, flat_input
from padfuzz.model.effort import EFFORT
from padfuzz.model.errors import BackendUnavailable, OutOfTime
from padfuzz.model.judge import Trial, judge
from padfuzz.model.outcome import Ending, FilledScript, Outcome, Stray
from padfuzz.model.support import outside
from padfuzz.model.values import Array
from padfuzz.releases.environments import interpreter
from padfuzz_backends.adapter import TOGETHER
from padfuzz_backends.contract import LOADING, OPTIONS

_USUAL = Memory()
LOST = "gave no result when run together, but did one by one"
_PRINTED_LINES = 40
_HISTORY = 4000  # of a worker's last cases, at least this many are remembered


class Unfinished(OutOfTime):
    """The time ran out in a batch. A call that had taken unusually long is the last trial."""

    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials


class Runner:
    """Raises BackendUnavailable or BadInput if the backend does not open.

    Each method takes a budget in place of the runner's own.
    """

    def __init__(
        self,
        spec: Spec,
        budget: Budget | None = None,
        progress: Callable[[str], None] = lambda message: None,
        loading: Options = (),
    ) -> None:
        self.spec, self.budget, self._loading = spec, budget or Budget(), loading
        self._others: dict[Options, Runner] = {}  # of the library, loaded in other ways
        self.python = spec.python or sys.executable
        if spec.release:
            self.python = str(interpreter(spec.name, spec.release, progress))
        start = time.monotonic()
        self._worker = Worker(spec, self.python, self.budget, loading)
        self.environment, self.contract = self._worker.environment, self._worker.contract
        offered = {"threads": OPTIONS["threads"], **self.contract.options}
        self._at_load = {(name, value) for name in LOADING for value in offered.get(name, ())[1:]}
        self.forks = self._worker.forks  # so a fresh worker is cheap
        self.repros = Repros(self.python)
        if why := _wrong_release(spec, self.environment.version):
            self.close()
            raise BackendUnavailable(why)
        self.timing = Timing(self.contract, 0 if self._worker.forks else time.monotonic() - start)
        self._history: list[bytes] = []  # identities, which are light to keep and to send
        self._strays: set[Stray] = set()
        self._canary: Case | None = None  # a case that passed

    def __enter__(self) -> "Runner":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        """It may be used again, and then starts a new worker."""
        for runner in self._others.values():
            runner.close()
        self.repros.close()
        self._worker.close()

    @property
    def timeout(self) -> float:
        return self.budget.timeout or self.contract.timeout

    @property
    def batch(self) -> int:
        """The most cases that a search should send at once."""
        return max(EFFORT[self.timing.pace].batch, self.contract.batch)

    @property
    def usual_memory(self) -> int:
        return self._worker.usual_memory

    def refresh(self) -> None:
        """The next case gets a worker that has run nothing."""
        for runner in self._others.values():
            runner.refresh()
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
        self,
        cases: Sequence[Case],
        budget: Budget | None = None,
        bulk: bool = False,
        packed: int = 0,
    ) -> list[Trial]:
        """Trials for the first of `cases`: one batch at most, ending where the worker broke.

        In `bulk`, as for a search, batches may be larger. The first `packed` cases may share
        a program, so none of them should be likely to be refused.
        """
        budget = budget or self.budget
        first = self.loading_of(cases[0]) if cases else self._loading
        if first != self._loading:
            return self._on(first, budget).some(cases, budget, bulk, packed)
        if cases and cases[0].after:
            return [self._after_others(cases[0], budget)]
        cases = cases[: self.batch if bulk else EFFORT[self.timing.pace].batch]
        odd = (at for at, case in enumerate(cases) if case.after or self.loading_of(case) != first)
        cases = cases[: next(odd, None)]
        trials = self._batch(cases, budget, packed)
        if self.environment.device.partition(" ")[0] == "cpu":  # details may follow
            return trials
        self._canary = self._canary or next((t.case for t in trials if _sound(t)), None)
        bad = (at for at, t in enumerate(trials) if t.kind or t.outcome.ending is Ending.ERROR)
        with contextlib.suppress(OutOfTime):
            if (first_bad := next(bad, None)) is not None and self._wedged(budget):
                return trials[: first_bad + 1]
        return trials

    def describe(self, case: Case, budget: Budget | None = None, runtime: str = "") -> FilledScript:
        """`runtime` is the one that shows a rewritten or converted model."""
        budget = budget or self.budget
        worker = self._on(self.loading_of(case), budget)._live_worker(budget)
        runtime = runtime or "".join(self.contract.runtimes[:1])
        return worker.describe(case, budget, runtime)

    def own_files(self, budget: Budget) -> set[str]:
        return self._live_worker(budget).own_files(budget)

    def transcript(self, case: Case, budget: Budget) -> str:
        """What a case prints, with the traceback of a refusal. It must not end its worker."""
        if case.after or case.observed.expensive:
            return ""
        runner = self._on(self.loading_of(case), budget)
        for _ in range(2):  # the first run takes what was printed before
            runner._run([case], [demands.input_cells(case)], budget, trace=True)
            printed = runner._worker.printed() if runner._worker.alive else ""
        return "\n".join(line[:400] for line in printed.splitlines()[-_PRINTED_LINES:])

    def loading_of(self, case: Case) -> Options:
        """Those of its options that the library has to be loaded with."""
        return case.options and tuple([pair for pair in case.options if pair in self._at_load])

    def _on(self, loading: Options, budget: Budget) -> "Runner":
        if loading != self._loading and loading not in self._others:
            self._others[loading] = Runner(self.spec, budget, loading=loading)
        return self._others.get(loading, self)

    def _after_others(self, case: Case, budget: Budget) -> Trial:
        self.refresh()
        cases = [other for other in case.after if not outside(other, self.contract)]
        earlier = self._run(cases, list(map(flat_input, cases)), budget)
        if earlier and earlier[-1].ending in (Ending.CRASH, Ending.HANG):
            return Trial(case, Outcome(Ending.UNSUPPORTED, "an earlier call ended the worker"))
        (trial,) = self._batch([case.alone], budget)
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

    def _batch(self, cases: Sequence[Case], budget: Budget, packed: int = 0) -> list[Trial]:
        budget.check()
        contract = self.contract
        lacks = [outside(case, contract) or demands.shortage(case) for case in cases]
        inside = [case for case, lack in zip(cases, lacks) if not lack]
        inputs = list(map(demands.input_cells, inside))
        try:
            outcomes = self._run(inside, inputs, budget, packed=lacks[:packed].count(""))
        except TimeUp as end:
            raise Unfinished(self._so_far(inside, end, budget)) from None
        history = self._history
        results = zip(outcomes, inputs, range(len(history) - len(outcomes), len(history)))
        trials = []
        for case, lack in zip(cases, lacks):
            outcome, cells, at = (
                (Outcome(Ending.UNSUPPORTED, lack), None, 0) if lack else next(results)
            )
            trials.append(trial := self._judged(case, outcome, cells))
            if trial.kind or trial.interpretations:
                trial.earlier = history, max(at, 0)
            if not lack and at + 1 == len(history) and not self._worker.alive:
                break  # the worker ended here
        with contextlib.suppress(OutOfTime):  # a discrepancy stands as it is
            for at, trial in enumerate(trials):
                if trial.kind or trial.interpretations:
                    trials[at] = self._closer(trial, budget)
        return trials

    def _so_far(self, cases: Sequence[Case], end: TimeUp, budget: Budget) -> list[Trial]:
        outcomes, running = end.outcomes, cases[min(len(end.outcomes), len(cases) - 1)]
        usual = self.timing.limits(running, replace(budget, short=True), self._worker.used)
        if end.seconds > usual.seconds and self.timing.answers:
            why = f"had run for {end.seconds:.3g} s when the time was up"
            outcomes = [*outcomes, Outcome(Ending.HANG, why, early=True)]
        return [self._judged(case, outcome) for case, outcome in zip(cases, outcomes)]

    def _judged(self, case: Case, outcome: Outcome, cells: Array | None = None) -> Trial:
        if outcome.chain is not None:
            outcome = rewritten.evaluated(case, outcome, self.contract)
        else:
            outcome = demands.excused(case, outcome)
        return judge(case, outcome, self.contract, cells)

    def _closer(self, trial: Trial, budget: Budget) -> Trial:
        """A trial, after the further runs that it takes to say what it is."""
        if killed_from_outside(trial.outcome):  # it is the library's doing only if it comes again
            (outcome,) = self._run([trial.case], [demands.input_cells(trial.case)], budget)
            trial = self._judged(trial.case, outcome)
            if not (trial.kind or trial.interpretations):
                return trial
        evaluate = functools.partial(self._evaluated, trial.case, budget)
        if trial.kind and self.contract.converts:
            blamed = blame.of_converter(trial, self.contract, evaluate)
            if blamed is not trial:
                return blamed
        if trial.interpretations:
            return self._beside_control(trial, budget)
        if trial.outcome.tag == TOGETHER:  # if it passes alone, the failure still stands
            again = self._batch([trial.case], budget)[0]
            return again if again.kind else trial
        if trial.outcome.ending is Ending.UNREADABLE:
            return blame.of_rewriter(trial, self.contract, evaluate)
        if not self.contract.rewrites:
            rerun = functools.partial(self._again, trial.case, budget)
            memory_faults.look_into(trial, rerun, self.contract.fills_out, self._strays)
        return trial

    def _beside_control(self, trial: Trial, budget: Budget) -> Trial:
        if not (found := controls.control(trial, self.contract)):
            return trial
        (other,) = self._batch([found[0]], budget)
        trial.control = other if other.kind else None
        return controls.held_to(trial, other, found[1])

    def _evaluated(self, case: Case, budget: Budget, runtime: str, model: str) -> Trial:
        (outcome,) = self._run([case], [flat_input(case)], budget, evaluate=(runtime, model))
        outcome.runtime = runtime
        return judge(case, outcome, self.contract)

    def _again(self, case: Case, budget: Budget, memory: Memory) -> Outcome:
        return self._run([case], [flat_input(case)], budget, memory)[0]

    def _run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        budget: Budget,
        memory: Memory = _USUAL,
        packed: int = 0,
        **extras: Any,
    ) -> list[Outcome]:
        if not cases:
            return []
        usual = (self.contract.runtimes[0], "rewritten") if self.contract.converts else ()
        extras.setdefault("evaluate", usual)
        worker, timing = self._live_worker(budget), self.timing
        if packed > 1 and (spoilt := self._prepare(cases, inputs, packed, budget)):
            return spoilt
        if len(self._history) > 2 * _HISTORY:
            self._history = self._history[-_HISTORY:]  # a new list: trials refer to the old one
        outcomes = worker.run(
            cases,
            inputs,
            lambda case: timing.limits(case, budget, worker.used),
            lambda case, seconds, answers: timing.note(case, seconds, answers, worker.used),
            budget,
            memory,
            **extras,
        )
        self._history += [case.identity for case in cases[: len(outcomes)]]
        return outcomes

    def _prepare(
        self, cases: Sequence[Case], inputs: Sequence[Array], packed: int, budget: Budget
    ) -> list[Outcome]:
        """Run the packed cases as one program. If that ends the worker, the outcomes of a retry."""
        start, half = time.monotonic(), packed // 2
        limits = self.timing.for_program(cases[:packed], budget)
        end = self._worker.prepare(cases, inputs, packed, limits, budget)
        seconds = time.monotonic() - start
        if end is None:
            self.timing.note_program(packed, seconds)
            return []
        if end.ending is Ending.CRASH and half > 2:  # a hang would cost its wait in each half
            outcomes = self._run(cases[:half], inputs[:half], budget, packed=half)
            if self._worker.alive:
                outcomes += self._run(cases[half:], inputs[half:], budget, packed=packed - half)
        else:
            outcomes = self._run(cases, inputs, budget)
            if self._worker.alive:
                self.timing.note_program(packed, seconds)  # it may have been only slow
                for outcome in outcomes[:packed]:
                    outcome.tag = LOST
        crashed = end.ending is Ending.CRASH and not (end.runaway or killed_from_outside(end))
        if crashed and not any(outcome.ending is Ending.CRASH for outcome in outcomes):
            outcomes[0] = replace(end, tag=TOGETHER)  # it did not come again, but it came
        return outcomes

    def _live_worker(self, budget: Budget) -> Worker:
        if not self._worker.alive or self._worker.bloated():
            self._history = []
            self._worker.start(budget)
        return self._worker


def _sound(trial: Trial) -> bool:
    return trial.passed and trial.outcome.ending is Ending.OK and 0 not in trial.case.shape


def _wrong_release(spec: Spec, found: str) -> str:
    """An installer's settings can swap one version for another, and the cache would keep it."""
    try:
        versions = [Version(Version(each).public) for each in (spec.release, found)]
    except InvalidVersion:
        return ""
    # Some libraries leave out the last part of their wheel's version.
    asked, got = (version.release for version in versions)
    if versions[0] == versions[1] or asked[: len(got)] == got:
        return ""
    label = f"{spec.name}=={spec.release}"
    return f"its environment holds {found}; run `padfuzz cache clear {label}` and try again"
