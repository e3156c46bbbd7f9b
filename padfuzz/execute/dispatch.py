"""Send batches of cases, or a model, to a worker, and replace the worker when it has ended."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from padfuzz.execute.budget import Budget
from padfuzz.execute.crash import killed_from_outside
from padfuzz.execute.timing import Timing
from padfuzz.execute.worker import Memory, Worker
from padfuzz.model.case import Case
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array
from padfuzz_backends.adapter import TOGETHER

LOST = "gave no result when run together, but did one by one"
_USUAL = Memory()
_HISTORY = 4000  # of a worker's last cases, at least this many are remembered
_SMALLEST_HALF = 3  # cases; a program that crashes is halved down to this, and then run one by one


class Dispatcher:
    def __init__(self, worker: Worker, timing: Timing) -> None:
        self._worker = worker
        self._timing = timing
        self._contract = worker.contract
        # What the worker has run, as identities, which are light to keep and to send.
        self.history: list[bytes] = []
        self._ran_model = False

    @property
    def has_run_anything(self) -> bool:
        return self._ran_model or bool(self.history)

    def live_worker(self, budget: Budget) -> Worker:
        if not self._worker.alive or self._worker.bloated():
            self.history = []
            self._ran_model = False
            self._worker.start(budget)
        return self._worker

    def run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        budget: Budget,
        memory: Memory = _USUAL,
        packed: int = 0,
        **extras: Any,
    ) -> list[Outcome]:
        """Outcomes in order, up to a crash or a hang. The first `packed` cases share a program."""
        if not cases:
            return []
        usual = (self._contract.runtimes[0], "rewritten") if self._contract.converts else ()
        extras.setdefault("evaluate", usual)
        worker = self.live_worker(budget)
        timing = self._timing
        if packed > 1 and (retried := self._prepare(cases, inputs, packed, budget)):
            return retried
        if len(self.history) > 2 * _HISTORY:
            self.history = self.history[-_HISTORY:]  # a new list: trials refer to the old one
        outcomes = worker.run(
            cases,
            inputs,
            lambda case: timing.limits(case, budget, worker.used),
            lambda case, seconds, answers: timing.note(case, seconds, answers, worker.used),
            budget,
            memory,
            **extras,
        )
        self.history += [case.identity for case in cases[: len(outcomes)]]
        return outcomes

    def run_model(
        self, model: bytes, feeds: Mapping[str, Array], whole: bool, optimiser: str, budget: Budget
    ) -> Outcome:
        budget.check()
        worker = self.live_worker(budget)
        self._ran_model = True
        cells = sum(x.size for x in feeds.values())
        limits = self._timing.for_model(model, cells, whole, budget)
        return worker.run_model(model, feeds, optimiser, limits, budget)

    def _prepare(
        self, cases: Sequence[Case], inputs: Sequence[Array], packed: int, budget: Budget
    ) -> list[Outcome]:
        """Run the packed cases as one program. If that ends the worker, the outcomes of a retry."""
        start = time.monotonic()
        limits = self._timing.for_program(cases[:packed], budget)
        end = self._worker.prepare(cases, inputs, packed, limits, budget)
        seconds = time.monotonic() - start
        if end is None:
            self._timing.note_program(packed, seconds)
            return []
        half = packed // 2
        # A hang is not halved, since it would cost its wait in each half.
        if end.ending is Ending.CRASH and half >= _SMALLEST_HALF:
            outcomes = self.run(cases[:half], inputs[:half], budget, packed=half)
            if self._worker.alive:
                outcomes += self.run(cases[half:], inputs[half:], budget, packed=packed - half)
        else:
            outcomes = self.run(cases, inputs, budget)
            if self._worker.alive:
                self._timing.note_program(packed, seconds)  # it may have been only slow
                for outcome in outcomes[:packed]:
                    outcome.tag = LOST
        crashed = end.ending is Ending.CRASH and not (end.runaway or killed_from_outside(end))
        if crashed and not any(outcome.ending is Ending.CRASH for outcome in outcomes):
            outcomes[0] = replace(end, tag=TOGETHER)  # a crash that does not repeat still counts
        return outcomes
