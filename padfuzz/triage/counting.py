"""The counts. Each discrepancy is counted once as seen, and once more for what it ended as."""

from collections import Counter

from padfuzz.model.judge import Trial
from padfuzz.model.result import Discrepancies, Suspect
from padfuzz.triage.fault import Fault


class Accounts:
    """A searcher takes these fields and resets them, so they say what has changed since then.

    Suspects are not counted here: they are whatever is still waiting when a run ends.
    """

    def __init__(self) -> None:
        self.counts = Discrepancies()
        self.sightings: Counter[str] = Counter()  # by the id of a fault
        self.uncompared: list[Suspect] = []  # failures of cases that the baseline cannot run

    def count_seen(self, count: int) -> None:
        self.counts.seen += count

    def retract_seen(self, count: int) -> None:
        """They were no discrepancies after all, such as calls that were only slow."""
        self.counts.seen -= count

    def count_for(self, fault: Fault, count: int) -> None:
        self.sightings[fault.id] += count
        if fault.record:
            self.counts.known += count
        else:
            self.counts.findings += count

    def move_count(self, source: Fault, to: Fault) -> None:
        """One failure that was counted for `source` has turned out to be another fault's."""
        self.sightings[source.id] -= 1
        if source.record:
            self.counts.known -= 1
        else:
            self.counts.findings -= 1
        self.count_for(to, 1)

    def count_for_baseline(self, trial: Trial, count: int) -> None:
        self.counts.baseline += count
        if trial.uncompared and count:
            self.uncompared.append(Suspect.of("", trial, count))
