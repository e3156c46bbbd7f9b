"""A mode or an operator that is refused whole has one fault, however its errors are worded."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from padfuzz.generate import near
from padfuzz.generate.patterns import BLANK, Pattern
from padfuzz.model import pins
from padfuzz.model.case import Case
from padfuzz.model.draw import Seeded
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.pins import Pins
from padfuzz.model.support import obligation, outside
from padfuzz.triage.passes import barely_padded
from padfuzz.triage.shrink import shrink
from padfuzz.triage.steps import Steps, once
from padfuzz_backends.contract import Contract

_PROBES = 8  # unlike calls that must all be refused
_DRAWS = 200  # to find those, since many drawn calls are ones that may be refused
_SHRINK_RUNS = 100


class _Subject(NamedTuple):
    op: str
    mode: str = ""  # empty for all of its modes

    def has_mode(self, mode: str) -> bool:
        return self.mode in ("", mode)


class WholeRefusals:
    """A subject counts as refused whole while none of its calls has given an output."""

    def __init__(self, contract: Contract, pinned: Pins) -> None:
        self._contract = contract
        self._pins = pinned
        self._ran: set[tuple[tuple[str, ...], str]] = set()
        self._refusals: dict[_Subject, Trial | None] = {}

    def note(self, trial: Trial) -> None:
        if trial.outcome.ending is Ending.OK:
            self._ran.add((trial.case.names, trial.case.mode))

    def behind(self, trial: Trial) -> Steps[Trial | None]:
        """The one refusal that stands for all of its operator's, or all of its mode's."""
        case = trial.case
        if trial.kind is not Kind.REFUSED or len(case.chain) > 1:  # a chain is taken apart first
            return None
        for subject in (_Subject(case.names[0]), _Subject(case.names[0], case.chain[0].pad_mode)):
            if self._has_run(subject):
                continue
            if subject not in self._refusals:
                self._refusals[subject] = yield from self._probe(subject)
            if first := self._refusals[subject]:
                return None if first.case == case else replace(first)
        return None

    def stands_for_all(self, trial: Trial) -> bool:
        return any(first and first.case == trial.case for first in self._refusals.values())

    def _has_run(self, subject: _Subject) -> bool:
        return any(names == (subject.op,) and subject.has_mode(mode) for names, mode in self._ran)

    def _probe(self, subject: _Subject) -> Steps[Trial | None]:
        """The smallest refusal, if each of several unlike calls is refused."""
        refused = []
        for case in itertools.islice(self._calls(*subject), _PROBES):
            trial = yield from once(case)
            if trial.kind is not Kind.REFUSED or trial.inherited:
                return None
            refused.append(trial)
        if len(refused) < _PROBES:
            return None
        return (yield from self._smallest(refused[0], subject))

    def _smallest(self, best: Trial, subject: _Subject) -> Steps[Trial]:
        """Any error counts, or one that lists the call's attributes would keep them all."""

        def is_refused(case: Case) -> Steps[bool | None]:
            nonlocal best
            if not subject.has_mode(case.mode) or outside(case, self._contract):
                return None
            trial = yield from once(case)
            if trial.kind is not Kind.REFUSED or trial.inherited:
                return False
            best = trial
            return True

        yield from shrink(best.case, is_refused, max_runs=_SHRINK_RUNS)
        for case in barely_padded(best.case):  # as its finding's case will be
            if (yield from is_refused(case)):
                break
        return best

    def _calls(self, name: str, mode: str) -> Iterator[Case]:
        """Calls that may not be refused. They follow from the contract alone."""
        contract, draw = self._contract, Seeded(random.Random(0))
        pattern = Pattern((name,), contract, ["values"])
        if mode:
            pattern.offers[2] = {**pattern.offers[2], "mode": [mode]}
        for _ in range(_DRAWS):
            drawn = pattern.case(draw, pattern.any_recipe(draw))
            case = drawn and drawn.but(options=(), layout=contract.for_chain([name]).layouts[0])
            case = case and pins.applied(case, contract, self._pins)
            if case and near.usable(case, contract, BLANK) and obligation(case, contract):
                yield case
