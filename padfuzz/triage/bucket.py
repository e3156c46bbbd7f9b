"""A bucket holds the failures of one signature."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.likeness import coarse_features
from padfuzz.model.signature import Signature
from padfuzz.triage.fault import Fault

_SAMPLE = 32  # cases of a bucket that are compared or kept, since it may get thousands
_FREE_REPEATS = 2  # of a reopening, before the wait for more failures begins


@dataclass(eq=False)
class Failure:
    """A discrepancy on its way to being accounted for."""

    trial: Trial
    count: int = 1  # that it stands for; 0 if it is counted already, and only gets a closer look
    given: bool = False  # the user gave its case, so it is traced even if its bucket has a finding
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
    repeats: int = 0  # reopenings that ended at a fault that was already there

    @property
    def traceable(self) -> bool:
        """No further run could say more about an output that cannot be read."""
        return self.signature.symptom.kind != Kind.UNREADABLE

    @property
    def reopens(self) -> bool:
        """Whether to trace a spare case. It waits for twice as many failures after each repeat."""
        return bool(self.spare) and 2**self.repeats <= 2**_FREE_REPEATS * self.unexplained

    def first_waiting(self) -> Iterator[Failure]:
        return itertools.islice(self.waiting, _SAMPLE)

    def keep(self, case: Case, faults: Sequence[Fault]) -> None:
        """Keep a failure that was counted with a finding, though no trigger explains it."""
        self.unexplained += 1
        self.spare.append(case)
        if len(self.spare) > 2 * _SAMPLE:
            self.sort_spare(faults)
            del self.spare[_SAMPLE:]

    def sort_spare(self, faults: Sequence[Fault]) -> None:
        """The likeliest to be a new fault first: outside every region, and unlike any fault."""
        alike = [fault for fault in faults if self.signature.symptom in fault.symptoms]
        known = set().union(*(coarse_features(fault.case) for fault in alike))

        def familiarity(case: Case) -> tuple[bool, int]:
            # A case tends to shrink to a fault that lies in it, and mapping that one takes long.
            inside = any(f.covers(case) if f.region else f.lies_in(case) for f in alike)
            return inside, -len(coarse_features(case) - known)

        self.spare.sort(key=familiarity)
