"""What a backend has been tried on, and so what is worth trying next."""

from collections import Counter, deque

from padfuzz.generate.learning import Learner
from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Pads
from padfuzz.model.outcome import Ending
from padfuzz_backends.adapter import CHANGED

Aspects = list[tuple[tuple[object, ...], float]]  # what a case would try, and what that is worth


class Steering:
    """The counts that the generator steers by."""

    _REFUNDS = 6

    def __init__(self) -> None:
        self.tried: Counter[tuple[object, ...]] = Counter()
        self.learner = Learner()
        self.rewritten: deque[Case] = deque(maxlen=200)  # cases whose graph a rewriter changed
        self._answers: Counter[tuple[str, str]] = Counter()
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._choosy = False  # only a backend whose cases are chosen pays for the rest
        self._asked: Counter[object] = Counter()  # ordinary cases, by feature
        self._answered: Counter[object] = Counter()  # those that gave an output
        self._refunded: Counter[object] = Counter()

    def note(self, trial: Trial) -> None:
        case, ending = trial.case, trial.outcome.ending
        if case.observe == "sample":
            return
        self.learner.note(case, ending)
        if ending is Ending.UNSUPPORTED:
            return self._refund(case) if self._choosy else None
        if trial.outcome.tag == CHANGED:
            self.rewritten.append(case)
        if case.names != ("pad",):
            return
        sort = case.mode, features.boundary(case.shape, case.pads, case.mode)
        self._answers[sort] += 1
        self._refusals[sort] += ending is Ending.REFUSED
        if self._choosy and sort[1] == "ordinary":
            self._asked.update(_traits(case))
            if ending is Ending.OK:
                self._answered.update(_traits(case))

    def worth(self, mode: str, edge: str) -> float:
        """The share of such cases to run: a sort that is nearly always refused shows little."""
        answers, enough = self._answers[mode, edge], 20 if self._choosy else 200
        if answers <= enough:
            return 1
        return max(0.04, 0.2 * enough / answers, 1 - self._refusals[mode, edge] / answers)

    def novelty(self, case: Case) -> float:
        """Higher for a case that would try more that is untried, and is likely to give an output.

        A fault that refuses most cases would otherwise hide the faults behind it.
        """
        odds = min((1 + self._answered[key]) / (1 + self._asked[key]) for key in _traits(case))
        untried = sum(weight / (1 + self.tried[key]) for key, weight in _aspects(case))
        return untried * max(odds, 0.2) * self.worth(case.mode, features.cell(case)[3])

    def choose(self, case: Case) -> None:
        self._choosy = True
        self.tried.update(key for key, _ in _aspects(case))

    def _refund(self, case: Case) -> None:
        """Perhaps only its spelling was declined, so its sort of case is still untried."""
        for key, _ in _sorts(case):
            self._refunded[key] += 1
            if self.tried[key] and self._refunded[key] <= self._REFUNDS:
                self.tried[key] -= 1


def _form(pads: Pads) -> str:
    sides = {side for pair in pads for side in pair}
    if len(sides) < 2:
        return "uniform" if any(sides) else "unpadded"
    return "centred" if all(before == after for before, after in pads) else "lopsided"


def _traits(case: Case) -> list[object]:
    return [case.names, case.observe, case.dtype, _form(case.pads), *case.spelling]


def _weight(edge: str) -> int:
    return 6 if edge == "ordinary" else 2 if edge in ("crop", "mixed signs", "oversize") else 1


def _sorts(case: Case) -> Aspects:
    subject, mode, _, edge = features.cell(case)
    form = _form(case.pads)
    return [
        ((subject, mode, edge), 3 * _weight(edge)),
        ((mode, edge, form), _weight(edge) / 2 * (form != "unpadded")),
    ]


def _aspects(case: Case) -> Aspects:
    if case.names != ("pad",):
        return _settings(case)
    subject, mode, dtype, edge = features.cell(case)
    padded = tuple(any(pair) for pair in case.pads[-3:])
    spellings = case.spelling or [()]  # the default is a spelling too
    return [
        *_sorts(case),
        ((mode, padded, len(case.shape)), sum(padded) / 2),
        ((subject, mode, dtype, edge), 0.2),
        ((dtype,), 1),
        ((case.layout, mode), 0.3),
        *(((option, mode, edge), _weight(edge) / len(spellings)) for option in spellings),
    ]


def _settings(case: Case) -> Aspects:
    """What each operator is set to. A longer chain is worth no more."""
    found: list[tuple[object, ...]] = [("opset", dict(case.spelling).get("opset"))]
    for op, x in zip(case.chain, case.forms):
        notable = (f for f in features.of_operator(op.name).values() if f.notable)
        found += [(op.name, feature.id) for feature in notable if feature.measure(op, x)]
        found += [(op.name, name, getattr(op, name)) for name in op.choices]
    return [(key, 1 / len(case.chain)) for key in found]
