"""Whose turn it is within one searcher: the search's, or that of triage."""

from padfuzz.triage.jobs import Stage

# What triage may spend for each second of search, on work that can wait. The rest gets a second.
_SHARES = {Stage.REOPEN: 2, Stage.LEADER: 0.25, Stage.FOLLOWER: 0.25, Stage.AUDIT: 0.1}
# A counted run has no end to race against, and mapped faults spare it many repeated shrinks.
_RUNS_PER_CASE = 4


class Turns:
    """A timed run spends seconds. A counted one spends runs, so that a seed repeats."""

    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self._owed = 0.0  # to triage, or by it if negative

    @property
    def triage_is_next(self) -> bool:
        return self._owed >= 0

    def searched(self, seconds: float, cases: int) -> None:
        """Triage saves nothing up while it has no work."""
        spent = _RUNS_PER_CASE * cases if self._counted else seconds
        self._owed = min(self._owed, 0) + spent

    def triaged(self, stage: Stage, seconds: float, runs: int, backlog: int) -> None:
        if self._counted:
            self._owed -= runs
        elif backlog:
            self._owed -= seconds
        else:
            self._owed -= seconds / _SHARES.get(stage, 1)
