"""Another build of a backend. A failure that it has too is no finding."""

from collections.abc import Sequence
from dataclasses import replace

from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model.comparison import observe
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import symptom


def compare(baseline: Runner, trials: Sequence[Trial], budget: Budget) -> None:
    """Mark the failures that the baseline has in the same way, and with the same output."""
    failing = [trial for trial in trials if trial.kind]
    for hangs in (False, True):  # a hang that was sat out once need not be again
        ours = [trial for trial in failing if (symptom(trial).kind == Kind.HANG) == hangs]
        theirs = baseline.trials([trial.case for trial in ours], replace(budget, short=hangs))
        for trial, other in zip(ours, theirs):
            trial.inherited = _same(trial, other) or _same_by_chance(trial, other, baseline, budget)


def _same(trial: Trial, other: Trial) -> bool:
    outputs = [(one.outcome.y, one.outcome.second) for one in (trial, other)]
    return _alike(trial, other) and outputs[0] == outputs[1]


def _alike(trial: Trial, other: Trial) -> bool:
    return symptom(trial)[:2] == symptom(other)[:2]  # another build fails in another file


def _same_by_chance(trial: Trial, other: Trial, baseline: Runner, budget: Budget) -> bool:
    """Stray memory is no output to compare: the baseline does not even agree with itself."""
    if not _alike(trial, other):
        return False
    if observe(trial).stray and observe(other).stray:
        return True
    baseline.refresh()
    again = baseline.trial(trial.case, budget)
    return _same(trial, again) or not _same(other, again)
