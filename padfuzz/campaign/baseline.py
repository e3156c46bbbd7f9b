"""Another build of a backend. A failure that it has too is no finding."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import PASSED, Difference, Observation, compare, observe, repeatable
from padfuzz.model.effort import EFFORT
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import Trial
from padfuzz.model.support import outside
from padfuzz.report.grids import brief
from padfuzz.report.text import changes, describe
from padfuzz.triage.history import hangs

# Among the baseline's runs of one case, since each costs a worker.
_MOST_DEATHS = 2
_MOST_THOROUGH_DEATHS = 4
_MOST_RESULTS = 3  # of one flaky case, that are each looked for on the baseline
_MOST_VARIANTS = 3  # that are tried, of a case that the baseline cannot run as it is


class Baseline:
    """Raises BadInput if it is not another build than the candidate."""

    def __init__(self, candidate: Runner, runner: Runner) -> None:
        self.candidate = candidate
        self.runner = runner
        self._checked_after_a_call = False
        self._refuse_shared_code(runner.budget)

    def mark(self, trials: Sequence[Trial], budget: Budget, thorough: bool = False) -> None:
        """Mark the failures that are no regressions."""
        failing = [trial for trial in trials if trial.kind]
        if thorough:  # they are runs of one case
            failing = list({observe(trial): trial for trial in failing}.values())[:_MOST_RESULTS]
        for hung in (False, True):  # a hang has had its whole timeout once already
            ours = [trial for trial in failing if hangs(trial) == hung]
            limits = replace(budget, short=hung)
            for trial, theirs in zip(ours, self.runner.trials([t.case for t in ours], limits)):
                self._mark(trial, theirs, limits, thorough)
        if not self._checked_after_a_call and any(trial.inherited for trial in failing):
            self._checked_after_a_call = True  # a function may import its library when it is called
            self._refuse_shared_code(budget)

    def did(self, trial: Trial, budget: Budget) -> str:
        """A sentence on what the baseline does with a finding's case."""
        theirs = self.runner.trial(trial.case, budget)
        case = "this case"
        if not _has_result(theirs) and (pair := self._shared_variant(trial, budget)):
            theirs = pair[1]
            case = f"the same call with {changes(trial.case, theirs.case) or describe(theirs.case)}"
        name = f"The baseline, {self.runner.environment.version},"
        if theirs.passed:
            return f"{name} passes {case}: {brief(theirs)}"
        if theirs.kind:
            return f"{name} fails {case} in another way ({theirs.kind}): {brief(theirs)}"
        return f"{name} gave no result for {case} this time: {brief(theirs)}"

    def _mark(self, trial: Trial, theirs: Trial, budget: Budget, thorough: bool) -> None:
        ours = trial
        if not _has_result(theirs):
            if (pair := self._shared_variant(trial, budget)) is None:
                trial.inherited = trial.uncompared = True
                return
            ours, theirs = pair
        trial.inherited = self._ever_gives(observe(ours), theirs, budget, thorough)

    def _ever_gives(self, ours: Observation, theirs: Trial, budget: Budget, thorough: bool) -> bool:
        """Whether `ours` matches a run of the baseline, or what its failures have in common."""
        effort = EFFORT[self.candidate.timing.pace]
        reruns = effort.thorough_baseline_runs if thorough else effort.baseline_runs
        most_deaths = _MOST_THOROUGH_DEATHS if thorough else _MOST_DEATHS
        failures: list[Observation] = []
        deaths = 0
        for left in range(reruns, -1, -1):
            if theirs.kind:
                failures.append(observe(theirs))
                for known in (repeatable(failures[-1:]), repeatable(failures)):
                    if compare(known, ours) is Difference.SAME:
                        return True
            if theirs.fatal:
                deaths += 1
            if not left or deaths >= most_deaths:
                break
            if left == reruns and thorough and failures:
                self.runner.close()  # stray memory may differ only from process to process
            elif left == reruns and failures and self.runner.forks:
                self.runner.refresh()
            theirs = self.runner.trial(theirs.case, budget)
        return False

    def _shared_variant(self, trial: Trial, budget: Budget) -> tuple[Trial, Trial] | None:
        """The candidate's failure and the baseline's trial, with options that both support."""
        for case in itertools.islice(self._variants(trial.case), _MOST_VARIANTS):
            ours = self.candidate.trial(case, budget)
            if ours.kind and _has_result(theirs := self.runner.trial(case, budget)):
                return ours, theirs
        return None

    def _variants(self, case: Case) -> Iterator[Case]:
        contracts = self.candidate.contract, self.runner.contract
        opsets = sorted(self.runner.contract.options.get("opset", ()), key=int, reverse=True)
        others = [edit.with_option(case, name, None) for name, _ in case.options]
        others += [edit.with_option(case, "opset", opset) for opset in opsets]
        others.append(case.but(options=(), layout="contiguous"))
        for other in dict.fromkeys(others):
            if other == case or other.validation_error():
                continue
            if not any(outside(other, contract) for contract in contracts):
                yield other

    def _refuse_shared_code(self, budget: Budget) -> None:
        """Raises BadInput if two copies of a wrapper import the same copy of the user's library."""
        ours, theirs = self.candidate.spec, self.runner.spec
        if ours.file is None or theirs.file is None:
            return
        if (ours.file, ours.python) == (theirs.file, theirs.python):
            return  # the user has asked for just that
        shared = self.candidate.own_files(budget) & self.runner.own_files(budget)
        if shared := shared - {str(Path(spec.file or "").resolve()) for spec in (ours, theirs)}:
            raise BadInput(
                f"--baseline: {ours.label} and {theirs.label} both load {min(shared)}, so that "
                "code would be compared with itself; install each build in an environment of "
                "its own and name it with @python"
            )


def _has_result(trial: Trial) -> bool:
    return bool(trial.kind) or observe(trial).kind == PASSED
