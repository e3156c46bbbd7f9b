"""Cases that an earlier build got right, and that this one no longer runs."""

import re
from collections.abc import Sequence

from padfuzz import suite
from padfuzz.campaign.baseline import Baseline
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.model import outcome
from padfuzz.model.case import Case
from padfuzz.model.comparison import UNSUPPORTED, observe
from padfuzz.model.effort import EFFORT
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.order import order
from padfuzz.model.support import outside
from padfuzz.report.text import describe, one_line
from padfuzz.triage.naming import Namer
from padfuzz.triage.shrink import shrink_now

_TRIED = 20  # cases for each thing that a contract lacks, since the baseline may fail on some
_SPARE_SECONDS = 1  # that shrinking leaves for writing the finding


def declined(trial: Trial) -> bool:
    """Whether the backend itself said that it does not support the case."""
    if trial.kind:
        return False
    # Whether a huge case runs is up to the machine, and whether a model is read is up to padfuzz.
    if trial.case.observed.needs_memory or trial.outcome.ending is outcome.Ending.UNREADABLE:
        return False
    return observe(trial).kind == UNSUPPORTED


def reason(trial: Trial) -> str:
    """Why a case was not run, without its numbers. There is one finding for each reason."""
    return re.sub(r"(?<!\w)-?\d+", "N", one_line(trial.outcome.message, 200))


def finding(runner: Runner, salt: str, trial: Trial, before: str) -> Finding:
    """`before` is a sentence on what the earlier build did."""
    name = Namer(runner.spec.name, salt).of_loss(reason(trial))
    lost = Finding(name, runner.spec.label, Kind.REFUSED, None, Status.NEW, trial.case)
    lost.summary = f"{runner.spec.name} no longer supports {describe(trial.case)}."
    lost.title = f"No longer supported: {one_line(outcome.reason(trial.outcome.message), 100)}"
    lost.supported, lost.message, lost.before = False, trial.outcome.message, before
    return lost


class Losses:
    """Finds them by running each case that the candidate declines on the baseline."""

    def __init__(self, baseline: Baseline, salt: str) -> None:
        self._baseline, self._salt = baseline, salt
        self._candidate = baseline.candidate
        self._reasons: set[str] = set()  # that have their finding

    def declared(self, aim: Aim, budget: Budget) -> list[Finding]:
        """A search draws nothing that the candidate's contract lacks, so the suite stands in."""
        ours, theirs = self._candidate.contract, self._baseline.runner.contract
        if ours == theirs:
            return []
        by_reason: dict[str, list[Case]] = {}
        for case in (one.case for one in suite.load()):
            if (
                (lack := outside(case, ours))
                and not outside(case, theirs)
                and aim.allows(case, theirs)
            ):
                by_reason.setdefault(lack, []).append(case)
        cases = [case for alike in by_reason.values() for case in alike[:_TRIED]]
        return self.among(self._candidate.trials(cases, budget), budget)

    def among(self, trials: Sequence[Trial], budget: Budget) -> list[Finding]:
        unrun = [t for t in trials if declined(t) and reason(t) not in self._reasons]
        theirs = self._baseline.runner.trials([trial.case for trial in unrun], budget)
        lost = [ours for ours, other in zip(unrun, theirs) if is_right(other)]
        found = []
        for trial in sorted(lost, key=lambda trial: order(trial.case)):
            why = reason(trial)
            if why in self._reasons:
                continue
            self._candidate.refresh()  # a worker that another case has damaged may refuse anything
            if self._lost(trial.case, why, budget):
                found.append(self._reported(trial, budget))
                self._reasons.add(why)
        return found

    def _lost(self, case: Case, why: str, budget: Budget) -> Trial | None:
        ours = self._candidate.trial(case, budget)
        if not declined(ours) or reason(ours) != why:
            return None
        return ours if is_right(self._baseline.runner.trial(case, budget)) else None

    def _reported(self, trial: Trial, budget: Budget) -> Finding:
        why = reason(trial)

        def is_lost(case: Case) -> bool:
            nonlocal trial
            smaller = self._lost(case, why, budget)
            trial = smaller or trial
            return smaller is not None

        shrunk = shrink_now(
            trial.case,
            is_lost,
            max_runs=EFFORT[self._candidate.timing.pace].lost_support_shrink_runs,
            stop=lambda: budget.left() <= _SPARE_SECONDS,
        )
        lost = finding(self._candidate, self._salt, trial, self._baseline.did(trial, budget))
        lost.minimal = shrunk.minimal
        return lost


def is_right(trial: Trial) -> bool:
    return trial.passed and trial.outcome.ending is outcome.Ending.OK
