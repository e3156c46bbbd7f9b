"""How long a backend's honest answers take, and so how long to wait for one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from padfuzz.execute import demands
from padfuzz.execute.budget import SHORT_TIMEOUT, WARM_UP, Budget
from padfuzz.execute.worker import Limits
from padfuzz.model.case import Case
from padfuzz_backends.contract import Contract

_LARGE = 4096  # cells; a kernel in pure Python needs noticeably longer beyond this


@dataclass
class Timing:
    contract: Contract
    restart: float = 0  # seconds for a fresh worker
    cold: float | None = None  # the slowest first call, which may have had to compile
    slowest: float = 0
    slowest_large: float = 0
    measures_pace: bool = True  # not where a run must repeat
    measured: str = ""
    program: tuple[int, float] = (0, 0)  # the cases and seconds of the longest so far
    quickest: float = math.inf  # of the cases that gave an output
    answers: int = 0
    observed: set[str] = field(default_factory=set)  # a first gradient may load more code

    @property
    def pace(self) -> str:
        """A user's kernel has no contract to say that it is slow, so its first answers decide."""
        if not self.measured and self.measures_pace and self.answers >= 4:
            self.measured = (
                "slow" if self.quickest > 0.2 else "medium" if self.quickest > 0.02 else "fast"
            )
        return (
            self.measured if self.measured and self.contract.pace == "fast" else self.contract.pace
        )

    def note(self, case: Case, seconds: float, answers: int, warm: bool) -> None:
        if case.observed.expensive:
            return
        self.answers += answers
        self.observed = {case.observe, *(self.observed if warm else ())}
        self.quickest = min(self.quickest, seconds / answers)
        if not warm:
            self.cold = max(self.cold or 0, seconds)
        elif case.extent > _LARGE:
            self.slowest_large = max(self.slowest_large, seconds)
        else:
            self.slowest = max(self.slowest, seconds)

    def note_program(self, cases: int, seconds: float) -> None:
        count, longest = self.program
        if cases > count or seconds > longest:
            self.program = max(cases, count), seconds

    def for_program(self, cases: Sequence[Case], budget: Budget) -> Limits:
        """For many cases in one program. Giving up proves nothing, so it may be soon."""
        alone = max(self.slowest, self.slowest_large, self.cold or 0)
        count, seconds = self.program if self.program[0] else (8, alone)
        seconds = 2 * seconds * max(1, len(cases) / count) + 2 * alone + 1
        growth = budget.allocation(self.contract.pace, max(case.extent for case in cases))
        return Limits(seconds if alone else budget.timeout or self.contract.timeout, growth)

    def limits(self, case: Case, budget: Budget, warm: bool) -> Limits:
        contract, cold = self.contract, self.cold or 0
        growth = demands.growth(case, budget, contract.pace)
        if case.observed.expensive:
            seconds = (budget.timeout or contract.timeout) + 2 * cold + demands.huge_seconds(case)
            return Limits(seconds, growth, WARM_UP)
        seconds = (budget.timeout or contract.timeout) * max(1, case.extent / 100_000)
        # A slow backend's timeout allows for its compiler already.
        warm_up = 0 if budget.timeout else WARM_UP if contract.pace == "fast" else seconds
        # The usual times are those of the cheap spelling.
        if not budget.short or not set(contract.cheap.items()) <= set(case.options):
            first = not warm and not budget.short
            seconds = max(2 * seconds, warm_up) if first and cold < 1 else seconds + 2 * cold
            return Limits(seconds, growth, 2 * warm_up)
        if contract.pace == "fast":
            # Giving up sooner than a restart takes gains nothing, and heavy libraries load lazily.
            usual = max(SHORT_TIMEOUT, self.restart, 4 * self.slowest)
            usual += (case.extent > _LARGE) * (3 + 4 * self.slowest_large)
            usual += 3 * (case.observe not in ("values", *(self.observed if warm else ())))
        else:
            usual = max(2, self.restart, 4 * self.slowest, 4 * self.slowest_large) + cold / 4
        return Limits(min(seconds, usual) + (not warm) * 2 * cold, growth, 3)
