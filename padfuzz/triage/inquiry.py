"""The runs behind one discrepancy: repeat it, diagnose it, shrink it, and probe around it."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from padfuzz.execute.clock import Clock, OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.model import edit
from padfuzz.model.case import Case, extent, operator_alone
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.triage import probes
from padfuzz.triage.cause import Cause, symptom
from padfuzz.triage.damage import same_damage
from padfuzz.triage.diagnose import diagnose
from padfuzz.triage.minimise import Minimiser, neighbours_below
from padfuzz.triage.models import Fit, Model
from padfuzz.triage.order import LADDERS, order, traits
from padfuzz.triage.trigger import Trigger

_SILENT = (Kind.WRONG_VALUES, Kind.WRONG_SHAPE, Kind.UNINITIALISED, Kind.WRONG_GRADIENT)


@dataclass
class Survey:
    trigger: Trigger
    passing: dict[Case, Trial]
    complete: bool = False


class Inquiry:
    """`trial` is always the simplest sighting so far. Other faults met on the way go to `met`."""

    def __init__(self, runner: Runner, lead: Trial, causes: Sequence[Cause]) -> None:
        self.runner, self._causes = runner, causes
        self.lead = self.trial = lead
        self.cheap = runner.contract.pace == "fast" and lead.kind not in FATAL
        self.models: list[Model] = []
        self.repeats = (1, 1)  # failed k times of n
        self.minimal = False
        self.met: list[Trial] = []
        self.blocked: dict[Case, Cause] = {}  # simpler cases that an earlier cause accounts for
        self._symptom = symptom(lead)
        self._seen = {lead.case: lead}
        self._tries = 1
        # Mere slowness would be bisected at the edge of the timeout, at that cost for each step.
        self._shrinking = Clock(max(90, 3 * runner.timeout) if lead.kind is Kind.HANG else math.inf)

    @property
    def flaky(self) -> bool:
        return self.repeats[0] < self.repeats[1]

    def repeat(self) -> None:
        """A fault that comes and goes needs several tries for each step from here on."""
        case = self.trial.case
        quick = self.cheap and extent(case) < 4096
        runs = self.runner.trials([case] * (7 if quick else self.trial.kind is not Kind.HANG))
        if any(not run.kind for run in runs):
            runs += self.runner.trials([case] * (22 if quick else 3))
        failed = 1 + sum(bool(run.kind) for run in runs)
        self.repeats = (failed, len(runs) + 1)
        if self.flaky and failed > 1:
            self._tries = math.ceil(6 * self.repeats[1] / failed) if self.cheap else 3

    def diagnose(self, move: bool = True) -> None:
        """With `move`, go on from a better sighting if one turns up."""
        case = self.trial.case
        count = 16 if self.cheap and extent(case) < 4096 else 5
        tried = [c for c in neighbours_below(case) if c in self._seen and c.mode == case.mode]
        cases = [*probes.refuters(case, self.runner.contract, count), *tried]
        models, shown, refuted = diagnose(self.trial, cases, self._unexplained)
        if models or refuted:
            self.models = models
        if models and move:
            self.trial, self._symptom = shown, symptom(shown)

    def settle(self) -> None:
        """Shrink a diagnosed case, and again if the smaller case overturns the diagnosis."""
        # Each step of a crash costs a worker, and another operator's minimal case may spare most.
        for cause in self._causes:
            case = self.trial.case
            sibling = cause.case._but(route=case.route)
            pooled = cause.fatal and cause.case.window and cause.case.route != case.route
            if pooled and not sibling.flaw() and order(sibling) < order(case):
                self._adopt(sibling)
        for _ in range(3):
            before = self.models[:1]
            self.shrink()
            self.diagnose()
            if self.models[:1] == before:
                break
            self.minimal = False

    def shrink(self) -> None:
        contract = self.runner.contract
        # If the fault needs the cheap spelling, the dear one is tried only at the start and end.
        cheap = set(contract.cheap.items()) & set(self.trial.case.options)
        kept = set() if not cheap or self._adopt(_without(self.trial.case, cheap)) else cheap
        minimiser = Minimiser(
            self.trial.case,
            lambda case: kept <= set(case.options) and self._adopt(case),
            thorough=contract.pace == "fast",
        )
        minimiser.run()
        if kept and minimiser.finished:
            self._adopt(_without(self.trial.case, kept))
        self.minimal = minimiser.finished
        case = self.trial.case
        if self.minimal and 0 in case.shape and case.mode in self.runner.contract.batched:
            # Where leading axes have names, only an empty batch is a call that people make.
            self._adopt(edit.with_axes(case, [(0, 0, 0), (1, 0, 0), (2, 0, 1)]))

    def flattens_into(self) -> Cause | None:
        """The cause, if any, that strikes when the other axes become one batch of the same size.

        That case is no smaller, so shrinking never tries it.
        """
        case = self.trial.case
        axes = edit.axes_of(case)
        if len(axes) < 3 or case.window or not self.cheap or min(case.padded_shape) < 1:
            return None
        rows = math.prod(case.padded_shape[:-1])
        with contextlib.suppress(OutOfTime):
            flat = self._run(edit.with_axes(case, [(rows, 0, 0), axes[-1]]))
            if symptom(flat) == self._symptom and any(axes[-1][1:]):
                return next((c for c in self._causes if not c.models and c.explains(flat)), None)
        return None

    def needs(self) -> frozenset[str]:
        """The traits that the fault is shown to need: every step that drops one passes."""
        has = traits(self.trial.case)
        passed: set[str] = set()
        failed: set[str] = set()
        for case in neighbours_below(self.trial.case):
            if case in self.blocked:
                failed |= has - traits(case)
                failed |= LADDERS[0] if len(case.shape) < len(self.trial.case.shape) else set()
            elif case in self._seen and self._seen[case].outcome.ending != "unsupported":
                dropped = has - traits(case)
                passed |= dropped if self._seen[case].passed or len(dropped) == 1 else set()
        # Ranks and sizes are ladders: if the top rung is not needed, the rest prove nothing.
        for ladder in LADDERS:
            failed |= ladder if failed & ladder else set()
        return frozenset(passed - failed)

    def survey(self, barred: Sequence[Case] = ()) -> Survey:
        """Probe the neighbours. Out of time, the survey holds what was seen so far."""
        case = self.trial.case
        below = (self._seen.get(other) for other in dict.fromkeys(neighbours_below(case)))
        survey = Survey(Trigger.of(case), {t.case: t for t in below if t and t.passed})
        for mode in self.runner.contract.modes if operator_alone(case) else ():
            survey.trigger = survey.trigger.widened(
                case._but(mode=mode, value=7.0, data="negative")
            )
        # Every probe that hangs or crashes costs a worker, and the search is waiting.
        allowance = max(2.5, min(self.runner.clock.left() / 50, 4 * self.runner.timeout))
        budget = Clock(math.inf if self.cheap else allowance)
        with contextlib.suppress(OutOfTime):
            silent = self.trial.kind in _SILENT
            thorough = self.cheap and extent(case) < 200_000
            for other in probes.neighbours(case, self.runner.contract, thorough, silent):
                budget.check()
                trial = self._unexplained(other)
                if trial and trial.passed:
                    survey.passing[other] = trial
                elif trial and other not in barred and self._same_fault(trial, Fit.ALLOWS):
                    survey.trigger = survey.trigger.widened(other)
            survey.complete = True
        if self.trial.kind in (*_SILENT, Kind.INPUT_MODIFIED):
            survey.passing = {c: t for c, t in survey.passing.items() if not _lucky(c, case)}
        survey.trigger = survey.trigger.without_rank_cap(len(case.shape))
        return survey

    def _run(self, case: Case) -> Trial:
        if case not in self._seen:
            for _ in range(self._tries):
                self._seen[case] = self.runner.trial(case)
                if not self._seen[case].passed:
                    break
        return self._seen[case]

    def _unexplained(self, case: Case) -> Trial | None:
        """Run a case, unless an earlier cause accounts for what it does."""
        cause = next((c for c in self._causes if c.fatal and c.covers(case)), None)
        if case == self.trial.case or not cause:
            trial = self._run(case)
            cause = next((c for c in self._causes if trial.kind and c.explains(trial)), None)
            if not cause:
                if trial.kind and symptom(trial) != self._symptom:
                    self.met.append(trial)
                return trial
        if order(case) < order(self.trial.case):
            self.blocked[case] = cause
        return None

    def _adopt(self, case: Case) -> bool:
        self._shrinking.check()
        trial = self._unexplained(case)
        if trial and self._same_fault(trial, Fit.SHAPE):
            self.trial, self._symptom = trial, symptom(trial)
            return True
        return False

    def _same_fault(self, trial: Trial, fit: Fit) -> bool:
        if not trial.kind:
            return False
        if self.models:
            return any(model.fit(trial) >= fit for model in self.models)
        if symptom(trial) != self._symptom:
            return False
        if trial.case.mode == self.trial.case.mode or trial.kind not in _SILENT:
            return True
        # Wrong cells in two modes are one fault only if they are wrong in the same way.
        rich = probes.enriched(self.trial.case)
        if rich.flaw():
            return True
        return same_damage(self._run(rich), self._run(edit.with_mode(rich, trial.case.mode)))


def _without(case: Case, options: set[tuple[str, str]]) -> Case:
    return case._but(options=tuple(pair for pair in case.options if pair not in options))


def _lucky(passing: Case, failing: Case) -> bool:
    """With two values to choose from, or no cells at all, passing says little."""
    emptied = 0 in passing.shape and 0 not in failing.shape
    return emptied or passing.dtype == "bool" != failing.dtype
