"""How long a backend's answers usually take, and so how long to wait for one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from padfuzz.execute import demands
from padfuzz.execute.budget import SHORT_TIMEOUT, WARM_UP, Budget
from padfuzz.execute.worker import Limits
from padfuzz.model.case import Case
from padfuzz_backends.contract import Contract

_LARGE = 4096  # cells; a kernel in pure Python needs noticeably longer beyond this
_CELLS_PER_TIMEOUT = 100_000  # a larger case gets longer in proportion
_ANSWERS_FOR_PACE = 4
_SLOW_SECONDS = 0.2  # for the quickest answer, above which a kernel is slow
_MEDIUM_SECONDS = 0.02
_COMPILES_SECONDS = 1.0  # a first call that took this long shows how long compiling takes
_CASES_PER_CALL = 8  # until a program has been timed, so many are taken to cost as much as one call
# For a model:
_LEAST_MODEL_SECONDS = 30.0  # since a first call may compile
_WHOLE_MODEL_FACTOR = 10  # on the timeout, since a whole model has many more nodes than a probe
_MODEL_COPIES = 16  # of its bytes, that a runtime may allocate while it loads the model
# Under a short timeout:
_MARGIN = 4  # times the slowest answer so far
_LARGE_SECONDS = 3.0  # more for a large case
_LOADING_SECONDS = 3.0  # more for a kind of output that may have to load code
_GROWING_SECONDS = 3.0  # while the worker's memory grows
_LEAST_COMPILER_SECONDS = 2.0  # for a backend that is not fast


class _Program(NamedTuple):
    cases: int
    seconds: float


@dataclass
class Timing:
    contract: Contract
    restart: float = 0  # seconds for a fresh worker
    cold: float | None = None  # the slowest first call, which may have had to compile
    slowest: float = 0
    slowest_large: float = 0
    measures_pace: bool = True  # not where a run must repeat
    measured: str = ""  # the pace
    program: _Program | None = None  # the longest so far
    quickest: float = math.inf  # of the cases that gave an output
    answers: int = 0
    observed: set[str] = field(default_factory=set)  # a first gradient may load more code

    @property
    def pace(self) -> str:
        """The contract's pace. Where that is "fast", as by default, the first answers decide."""
        if not self.measured and self.measures_pace and self.answers >= _ANSWERS_FOR_PACE:
            self.measured = _pace_of(self.quickest)
        if self.measured and self.contract.pace == "fast":
            return self.measured
        return self.contract.pace

    def note(self, case: Case, seconds: float, answers: int, warm: bool) -> None:
        if case.observed.expensive:
            return
        self.answers += answers
        if not warm:
            self.observed.clear()
        self.observed.add(case.observe)
        self.quickest = min(self.quickest, seconds / answers)
        if not warm:
            self.cold = max(self.cold or 0, seconds)
        elif case.extent > _LARGE:
            self.slowest_large = max(self.slowest_large, seconds)
        else:
            self.slowest = max(self.slowest, seconds)

    def note_program(self, cases: int, seconds: float) -> None:
        longest = self.program or _Program(0, 0)
        if cases > longest.cases or seconds > longest.seconds:
            self.program = _Program(max(cases, longest.cases), seconds)

    def for_program(self, cases: Sequence[Case], budget: Budget) -> Limits:
        """Limits for many cases in one program. They are tight: its cases can still run alone."""
        growth = budget.allocation(self.contract.pace, max(case.extent for case in cases))
        alone = max(self.slowest, self.slowest_large, self.cold or 0)
        if not alone:
            return Limits(budget.timeout or self.contract.timeout, growth)
        known = self.program or _Program(_CASES_PER_CALL, alone)
        expected = known.seconds * max(1, len(cases) / known.cases) + alone
        return Limits(2 * expected + 1, growth)

    def for_model(self, model: bytes, cells: int, whole: bool, budget: Budget) -> Limits:
        """Limits for an ONNX model whose inputs have so many cells."""
        seconds = budget.timeout or max(self.contract.timeout, _LEAST_MODEL_SECONDS)
        seconds *= max(_WHOLE_MODEL_FACTOR if whole else 1, cells / _CELLS_PER_TIMEOUT)
        growth = budget.allocation("slow" if whole else self.contract.pace, cells)
        return Limits(seconds, growth + _MODEL_COPIES * len(model))

    def limits(self, case: Case, budget: Budget, warm: bool) -> Limits:
        """Limits for one case. A worker is `warm` once it has given an output."""
        contract = self.contract
        cold = self.cold or 0
        compiling = 2 * cold
        timeout = budget.timeout or contract.timeout
        growth = demands.growth(case, budget, contract.pace)
        if case.observed.expensive:
            return Limits(timeout + compiling + demands.huge_seconds(case), growth, WARM_UP)
        seconds = timeout * max(1, case.extent / _CELLS_PER_TIMEOUT)
        # The usual times are those of cases with the cheap options.
        if budget.short and set(contract.cheap.items()) <= set(case.options):
            short = self._short_timeout(case, warm) + (0 if warm else compiling)
            return Limits(min(short, seconds + compiling), growth, _GROWING_SECONDS)
        if budget.timeout:
            warm_up = 0.0
        elif contract.pace == "fast":
            warm_up = WARM_UP
        else:  # its timeout allows for its compiler already
            warm_up = seconds
        if not warm and not budget.short and cold < _COMPILES_SECONDS:
            return Limits(max(2 * seconds, warm_up), growth, 2 * warm_up)
        return Limits(seconds + compiling, growth, 2 * warm_up)

    def _short_timeout(self, case: Case, warm: bool) -> float:
        """Giving up sooner than a restart takes would gain nothing."""
        seconds = max(self.restart, _MARGIN * self.slowest)
        if self.contract.pace != "fast":
            seconds = max(seconds, _LEAST_COMPILER_SECONDS, _MARGIN * self.slowest_large)
            return seconds + (self.cold or 0) / 4
        seconds = max(seconds, SHORT_TIMEOUT)
        if case.extent > _LARGE:
            seconds += _LARGE_SECONDS + _MARGIN * self.slowest_large
        loaded = case.observe == "values" or (warm and case.observe in self.observed)
        if not loaded:  # heavy libraries load lazily
            seconds += _LOADING_SECONDS
        return seconds


def _pace_of(quickest: float) -> str:
    if quickest > _SLOW_SECONDS:
        return "slow"
    if quickest > _MEDIUM_SECONDS:
        return "medium"
    return "fast"
