"""Whose turn it is within one searcher: the search's, or that of triage."""

from padfuzz.triage.jobs import COMPLETING, Stage

# What triage may spend for each second of search, on work that can wait. The rest gets a second.
_SHARES = {Stage.REOPEN: 2, Stage.AUDIT: 0.1}
# Most findings come in the first seconds, which are for reporting them. Later failures are mostly
# repeats, and the triggers of complete findings spare those a shrink.
_EARLY_SECONDS = 40
_EARLY_COMPLETING, _LATE_COMPLETING = 0.25, 2
# A counted run has no end to race against, and mapped faults spare it many repeated shrinks.
_RUNS_PER_CASE = 4


class Turns:
    """A timed run spends seconds. A counted one spends runs, so that a seed repeats."""

    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self._owed = 0.0  # to triage, or by it if negative
        self._seconds = 0.0  # of search and triage

    @property
    def triage_is_next(self) -> bool:
        return self._owed >= 0

    @property
    def completing_share(self) -> float:
        """What completing findings may spend, for each unit spent on finding them."""
        if self._counted or self._seconds < _EARLY_SECONDS:
            return _EARLY_COMPLETING
        return _LATE_COMPLETING

    def searched(self, seconds: float, cases: int) -> None:
        """Triage saves nothing up while it has no work."""
        self._seconds += seconds
        spent = _RUNS_PER_CASE * cases if self._counted else seconds
        self._owed = min(self._owed, 0) + spent

    def triaged(self, stage: Stage, seconds: float, runs: int, backlog: int) -> None:
        self._seconds += seconds
        if self._counted:
            self._owed -= runs
        elif backlog:
            self._owed -= seconds
        elif stage in COMPLETING:
            self._owed -= seconds / self.completing_share
        else:
            self._owed -= seconds / _SHARES.get(stage, 1)
