"""A lead: the failures of one signature."""

from collections import deque
from dataclasses import dataclass, field

from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.signature import Signature
from padfuzz.triage.fault import Fault


@dataclass(eq=False)
class Failure:
    """A discrepancy on its way to being accounted for."""

    trial: Trial
    count: int = 1  # that it stands for; 0 if it is counted already, and only gets a closer look
    given: bool = False  # the user gave its case, so it is never just counted with its like
    recorded_passing: Fault | None = None  # by this fault's record, which cannot excuse it
    fault: Fault | None = None  # that it ended as


@dataclass(eq=False)
class Bucket:
    signature: Signature
    waiting: deque[Failure] = field(default_factory=deque)  # not yet accounted for
    # Once it has given a new finding the run fails anyway, so its failures count as that one's.
    finding: Fault | None = None
    unexplained: int = 0  # of those, how many no trigger accounted for
    spare: list[Case] = field(default_factory=list)  # some of them, to reopen it with
    repeats: int = 0  # reopenings that gave a key that was already there
    awaits: Fault | None = None  # the last one ended there, and it had no region yet

    @property
    def reopens(self) -> bool:
        """It waits for twice as many failures after each repeat."""
        if self.awaits and self.awaits.region is None:
            return False
        return bool(self.spare) and 2**self.repeats <= 4 * self.unexplained
