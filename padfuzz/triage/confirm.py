"""Find out what it takes to see a failure again: nothing, several tries, or earlier calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from padfuzz.model.case import Case, threads
from padfuzz.model.comparison import Observation, observe
from padfuzz.model.judge import Trial
from padfuzz.model.signature import symptom
from padfuzz.triage import history
from padfuzz.triage.steps import BackendInfo, Request, Steps, once

_MOST_CELLS = 2**20  # of a case that is run many times; a search draws none larger
# This many failures are due before a flaky case counts as passing, which misses about 1 in 400.
_EXPECTED_FAILURES = 6
_MOST_TRIES = 60
_QUICK_RUNS = 7  # that follow the one in a fresh worker, where runs are cheap
# Further batches for a flaky case, while it has too few failures to tell its rate.
_QUICK_BATCHES = (22, 300)
_SLOW_BATCHES = (3,)
_ENOUGH_FAILURES = 6


@dataclass(frozen=True)
class Confirmation:
    trial: Trial  # with the earlier calls in its case, if it needs some
    failed: int = 1
    runs: int = 1
    observations: Sequence[Observation] = ()  # of those runs

    @property
    def needs_history(self) -> bool:
        return bool(self.trial.case.after)

    @property
    def tries(self) -> int:
        """The runs that it takes to be fairly sure that a case passes."""
        if self.failed == self.runs:
            return 1
        return min(math.ceil(_EXPECTED_FAILURES * self.runs / self.failed), _MOST_TRIES)

    @property
    def repeats(self) -> bool:
        return self.failed > 1 or self.runs == 1


def failures(trials: Sequence[Trial]) -> int:
    return len([trial for trial in trials if trial.kind])


def confirm(
    backend_info: BackendInfo, trial: Trial, hints: Sequence[Case] = ()
) -> Steps[Confirmation | None]:
    """None if it was only slow. `hints` are other cases that need earlier calls."""
    case, hangs = trial.case, history.hangs(trial)
    # A case that has sat out its whole limit once need not do so again.
    first = yield from once(case, fresh=True, short_timeout=hangs and not trial.outcome.early)
    again = symptom(first) == symptom(trial)
    if trial.outcome.early:
        return Confirmation(first, 2, 2) if first.kind else None
    stateful = not (again or case.after or threads(case) > 1)
    if stateful and (later := (yield from history.with_earlier(backend_info, trial, hints))):
        return Confirmation(later)
    cheap = case.extent < _MOST_CELLS or threads(case) > 1  # a race needs size, and many tries
    quick = backend_info.pace == "fast" and cheap and not (trial.fatal and again)
    trials = [first, *(yield Request([case] * (_QUICK_RUNS if quick else 0), short_timeout=hangs))]
    for more in _QUICK_BATCHES if quick else _SLOW_BATCHES:
        if failures(trials) < min(len(trials), _ENOUGH_FAILURES):
            trials += yield Request([case] * more, short_timeout=hangs)
    failed = [one for one in trials if one.kind]
    # What a repro will show, unless the baseline turns out to have it too.
    best = first if first.kind and not first.outcome.early else trial
    best = next((one for one in failed if one.inherited), best)
    return Confirmation(
        best, 1 + len(failed), 1 + len(trials), list(map(observe, [trial, *trials]))
    )
