"""Run and judge cases on one backend, and run models on it, whatever becomes of its workers."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import TracebackType

from packaging.version import InvalidVersion, Version

from padfuzz.execute import blame, demands, memory_faults
from padfuzz.execute.budget import Budget
from padfuzz.execute.crash import killed_from_outside
from padfuzz.execute.dispatch import Dispatcher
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
from padfuzz.model.pins import NO_PINS, Pins
from padfuzz.model.support import outside
from padfuzz.model.values import Array
from padfuzz.releases.environments import interpreter
from padfuzz_backends.adapter import TOGETHER, ModelScript
from padfuzz_backends.contract import LOADING, OPTIONS

_PRINTED_LINES = 40
_PRINTED_WIDTH = 400


class Unfinished(OutOfTime):
    """The time ran out in a batch. A call that had taken unusually long is the last trial."""

    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials


class Runner:
    """Raises BackendUnavailable or BadInput if the backend does not open.

    Each method for cases takes a budget in place of the runner's own.
    """

    def __init__(
        self,
        spec: Spec,
        budget: Budget | None = None,
        progress: Callable[[str], None] = lambda message: None,
        loading: Options = (),
        pins: Pins = NO_PINS,
    ) -> None:
        self.spec = spec
        self.pins = pins  # for those who choose its cases; it runs any that it is given
        self.budget = budget or Budget()
        self._loading = loading
        self._others: dict[Options, Runner] = {}  # of the library, loaded in other ways
        self.python = spec.python or sys.executable
        if spec.release:
            self.python = str(interpreter(spec.name, spec.release, progress))
        start = time.monotonic()
        self._worker = Worker(spec, self.python, self.budget, loading)
        self.environment = self._worker.environment
        self.contract = self._worker.contract
        offered = {"threads": OPTIONS["threads"], **self.contract.options}
        self._at_load = {(name, value) for name in LOADING for value in offered.get(name, ())[1:]}
        self.forks = self._worker.forks  # so a fresh worker is cheap
        self.repros = Repros(self.python)
        if why := _wrong_release(spec, self.environment.version):
            self.close()
            raise BackendUnavailable(why)
        self.timing = Timing(self.contract, 0 if self._worker.forks else time.monotonic() - start)
        self._dispatcher = Dispatcher(self._worker, self.timing)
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
        if self._dispatcher.has_run_anything:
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
            return self._loaded_with(first, budget).some(cases, budget, bulk, packed)
        if cases and cases[0].after:
            return [self._after_others(cases[0], budget)]
        cases = cases[: self.batch if bulk else EFFORT[self.timing.pace].batch]
        for at, case in enumerate(cases):
            if case.after or self.loading_of(case) != first:  # it needs another worker
                cases = cases[:at]
                break
        trials = self._batch(cases, budget, packed)
        if self.environment.device.partition(" ")[0] == "cpu":  # details may follow
            return trials
        return self._until_wedged(trials, budget)

    def describe(self, case: Case, budget: Budget | None = None, runtime: str = "") -> FilledScript:
        """The case's source. `runtime` is the one that shows a rewritten or converted model."""
        budget = budget or self.budget
        if (loading := self.loading_of(case)) != self._loading:
            return self._loaded_with(loading, budget).describe(case, budget, runtime)
        if not runtime and self.contract.runtimes:
            runtime = self.contract.runtimes[0]
        return self.live_worker(budget).describe(case, budget, runtime)

    @functools.cached_property
    def model_script(self) -> ModelScript:
        """The source that runs any ONNX model. It is empty if the backend takes none."""
        if "opset" not in self.contract.options:  # which spares a question to the worker
            return ModelScript()
        self.budget.check()
        return self.live_worker(self.budget).model_script(self.budget)

    @property
    def takes_models(self) -> bool:
        return bool(self.model_script.call)

    @property
    def needs_static_shapes(self) -> bool:
        """Whether a model must declare every size of its inputs."""
        shapes = self.contract.options.get("shapes", ())
        return "dynamic" not in shapes and "open" not in shapes

    def run_model(
        self, model: bytes, feeds: Mapping[str, Array], whole: bool = False, optimiser: str = "on"
    ) -> Outcome:
        """Run an ONNX model as its user would: whatever the contract says, and with no guards.

        A `whole` one gets a new worker, which no earlier call can have damaged.
        """
        if whole:
            self.refresh()
        outcome = self._dispatcher.run_model(model, feeds, whole, optimiser, self.budget)
        # Another process may have caused these, so they count only if they come again.
        if killed_from_outside(outcome) or outcome.asleep:
            outcome = self._dispatcher.run_model(model, feeds, whole, optimiser, self.budget)
        return outcome

    def own_files(self, budget: Budget) -> set[str]:
        return self.live_worker(budget).own_files(budget)

    def transcript(self, case: Case, budget: Budget) -> str:
        """What a case prints, with the traceback of a refusal. It must not end its worker."""
        if case.after or case.observed.expensive:
            return ""
        if (loading := self.loading_of(case)) != self._loading:
            return self._loaded_with(loading, budget).transcript(case, budget)
        for _ in range(2):  # the first run takes what was printed before
            self._dispatcher.run([case], [demands.input_cells(case)], budget, trace=True)
            printed = self._worker.printed() if self._worker.alive else ""
        return "\n".join(line[:_PRINTED_WIDTH] for line in printed.splitlines()[-_PRINTED_LINES:])

    def loading_of(self, case: Case) -> Options:
        """Those of its options that the library has to be loaded with."""
        if not case.options:
            return ()
        return tuple([pair for pair in case.options if pair in self._at_load])

    def _loaded_with(self, loading: Options, budget: Budget) -> "Runner":
        if loading not in self._others:
            self._others[loading] = Runner(self.spec, budget, loading=loading)
        return self._others[loading]

    def _after_others(self, case: Case, budget: Budget) -> Trial:
        """Run a case after its earlier calls, in a worker that runs nothing else."""
        self.refresh()
        cases = [other for other in case.after if not outside(other, self.contract)]
        earlier = self._dispatcher.run(cases, list(map(flat_input, cases)), budget)
        if earlier and earlier[-1].ending in (Ending.CRASH, Ending.HANG):
            return Trial(case, Outcome(Ending.UNSUPPORTED, "an earlier call ended the worker"))
        (trial,) = self._batch([case.alone], budget)
        trial.case = case
        trial.earlier = None
        self.refresh()
        return trial

    def _until_wedged(self, trials: list[Trial], budget: Budget) -> list[Trial]:
        """After some errors a device fails every call, so the trials after the first are void."""
        self._canary = self._canary or next((t.case for t in trials if _is_canary(t)), None)
        bad = (at for at, t in enumerate(trials) if t.kind or t.outcome.ending is Ending.ERROR)
        first_bad = next(bad, None)
        if first_bad is None or not self._canary or not self._worker.alive:
            return trials
        with contextlib.suppress(OutOfTime):
            if not self._batch([self._canary], budget)[0].passed:
                self._worker.end()
                return trials[: first_bad + 1]
        return trials

    def _batch(self, cases: Sequence[Case], budget: Budget, packed: int = 0) -> list[Trial]:
        budget.check()
        contract = self.contract
        lacks = [outside(case, contract) or demands.shortage(case) for case in cases]
        inside = [case for case, lack in zip(cases, lacks) if not lack]
        inputs = list(map(demands.input_cells, inside))
        try:
            outcomes = self._dispatcher.run(inside, inputs, budget, packed=lacks[:packed].count(""))
        except TimeUp as end:
            raise Unfinished(self._so_far(inside, end, budget)) from None
        history = self._dispatcher.history
        results = zip(outcomes, inputs, range(len(history) - len(outcomes), len(history)))
        trials = []
        for case, lack in zip(cases, lacks):
            if lack:
                outcome, cells, at = Outcome(Ending.UNSUPPORTED, lack), None, 0
            else:
                outcome, cells, at = next(results)
            trial = self._judged(case, outcome, cells)
            trials.append(trial)
            if trial.kind or trial.interpretations:
                trial.earlier = history, max(at, 0)
            if not lack and at + 1 == len(history) and not self._worker.alive:
                break  # the worker ended here
        with contextlib.suppress(OutOfTime):  # a discrepancy stands as it is
            for at, trial in enumerate(trials):
                if trial.kind or trial.interpretations:
                    trials[at] = self._followed_up(trial, budget)
        return trials

    def _so_far(self, cases: Sequence[Case], end: TimeUp, budget: Budget) -> list[Trial]:
        """The trials of a batch in which the time ran out."""
        outcomes = end.outcomes
        running = cases[min(len(outcomes), len(cases) - 1)]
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

    def _followed_up(self, trial: Trial, budget: Budget) -> Trial:
        """A trial, after the further runs that it takes to say what it is."""
        if killed_from_outside(trial.outcome):  # it is the library's doing only if it comes again
            (outcome,) = self._dispatcher.run(
                [trial.case], [demands.input_cells(trial.case)], budget
            )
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
            memory_faults.look_into(trial, rerun, self.contract, self._strays)
        return trial

    def _beside_control(self, trial: Trial, budget: Budget) -> Trial:
        if not (found := controls.control(trial, self.contract)):
            return trial
        (other,) = self._batch([found[0]], budget)
        trial.control = other if other.kind else None
        return controls.held_to(trial, other, found[1])

    def _evaluated(self, case: Case, budget: Budget, runtime: str, model: str) -> Trial:
        (outcome,) = self._dispatcher.run(
            [case], [flat_input(case)], budget, evaluate=(runtime, model)
        )
        outcome.runtime = runtime
        return judge(case, outcome, self.contract)

    def _again(self, case: Case, budget: Budget, memory: Memory) -> Outcome:
        return self._dispatcher.run([case], [flat_input(case)], budget, memory)[0]

    def live_worker(self, budget: Budget) -> Worker:
        return self._dispatcher.live_worker(budget)


def _is_canary(trial: Trial) -> bool:
    """Whether its case would show that the device still works."""
    return trial.passed and trial.outcome.ending is Ending.OK and 0 not in trial.case.shape


def _wrong_release(spec: Spec, found: str) -> str:
    """Why `found` is not the release asked for, or "". An installer's settings can swap them."""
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
