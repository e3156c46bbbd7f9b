"""A mode or an operator that is refused whole has one fault, however its errors are worded."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace

from padfuzz.generate import near
from padfuzz.generate.patterns import BLANK, Pattern
from padfuzz.model.case import Case
from padfuzz.model.draw import Seeded
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.support import obligation, outside
from padfuzz.triage.minimise import Minimiser, reply
from padfuzz.triage.steps import Steps, once
from padfuzz_backends.contract import Contract

Subject = tuple[str, str]  # an operator, and one of its modes or "" for all
_PROBES, _DRAWS, _SHRINKS = 8, 200, 100


class WholeRefusals:
    """A subject counts as refused whole while none of its calls has given an output."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._ran: set[tuple[tuple[str, ...], str]] = set()
        self._refusals: dict[Subject, Trial | None] = {}

    def note(self, trial: Trial) -> None:
        if trial.outcome.ending is Ending.OK:
            self._ran.add((trial.case.names, trial.case.mode))

    def behind(self, trial: Trial) -> Steps[Trial | None]:
        """The one refusal that stands for all of its operator's, or all of its mode's."""
        case = trial.case
        if trial.kind is not Kind.REFUSED or case.chain[1:]:  # a chain is taken apart first
            return None
        for subject in ((case.names[0], ""), (case.names[0], case.chain[0].pad_mode)):
            if self._has_run(subject):
                continue
            if subject not in self._refusals:
                self._refusals[subject] = yield from self._probe(subject)
            if first := self._refusals[subject]:
                return None if first.case == case else replace(first)
        return None

    def stands_for_all(self, trial: Trial) -> bool:
        return any(first and first.case == trial.case for first in self._refusals.values())

    def _has_run(self, subject: Subject) -> bool:
        name, wanted = subject
        return any(names == (name,) and wanted in ("", mode) for names, mode in self._ran)

    def _probe(self, subject: Subject) -> Steps[Trial | None]:
        """The smallest refusal, if each of several unlike calls is refused."""
        refused = []
        for case in itertools.islice(self._calls(*subject), _PROBES):
            trial = yield from once(case)
            if trial.kind is not Kind.REFUSED or trial.inherited:
                return None
            refused.append(trial)
        return (yield from self._smallest(refused[0], subject)) if refused[_PROBES - 1 :] else None

    def _smallest(self, best: Trial, subject: Subject) -> Steps[Trial]:
        """Any words will do, or an error that lists the call's attributes would keep them all."""
        attempts, runs = Minimiser(best.case, thorough=False).attempts(), 0
        case = next(attempts, None)
        while case and runs < _SHRINKS:
            if subject[1] in ("", case.mode) and not outside(case, self._contract):
                trial, runs = (yield from once(case)), runs + 1
                best = trial if trial.kind is Kind.REFUSED and not trial.inherited else best
            case = reply(attempts, best.case == case)
        return best

    def _calls(self, name: str, mode: str) -> Iterator[Case]:
        """Calls that may not be refused. They follow from the contract alone."""
        contract, draw = self._contract, Seeded(random.Random(0))
        pattern = Pattern((name,), contract, ["values"])
        if mode:
            pattern.offers[2] = {**pattern.offers[2], "mode": [mode]}
        for _ in range(_DRAWS):
            drawn = pattern.case(draw, pattern.any_recipe(draw))
            case = drawn and drawn.but(options=(), layout=contract.layouts[0])
            if case and near.usable(case, contract, BLANK) and obligation(case, contract):
                yield case
