"""What a backend has been tried on, and so what is worth trying next."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence

from padfuzz.generate.learning import Learner
from padfuzz.generate.odds import Odds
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
    _LEAST_ODDS = 0.05

    def __init__(self) -> None:
        self.tried: Counter[tuple[object, ...]] = Counter()
        self.learner = Learner()
        self.known: Sequence[Callable[[Case], bool]] = ()  # where the faults found so far strike
        self.rewritten: deque[Case] = deque(maxlen=200)  # cases whose graph a rewriter changed
        self._answers: Counter[tuple[str, str]] = Counter()
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._choosy = False  # only a backend whose cases are chosen pays for the rest
        self._odds = Odds()
        self._refunded: Counter[object] = Counter()

    def note(self, trial: Trial) -> None:
        case, ending = trial.case, trial.outcome.ending
        if case.observe == "sample":
            return
        self.learner.note(case, ending)
        if ending is Ending.UNSUPPORTED:
            return self._refund(case) if self._choosy else None
        if self._choosy:
            self._odds.note(case, ending is not Ending.OK or bool(trial.kind))
        if trial.outcome.tag == CHANGED:
            self.rewritten.append(case)
        if case.names != ("pad",):
            return
        sort = case.mode, features.cell(case)[3]
        self._answers[sort] += 1
        self._refusals[sort] += ending is Ending.REFUSED

    def worth(self, mode: str, edge: str) -> float:
        """The share of such cases to run: a sort that is nearly always refused shows little."""
        answers, enough = self._answers[mode, edge], 20 if self._choosy else 200
        if answers <= enough:
            return 1
        return max(0.04, 0.2 * enough / answers, 1 - self._refusals[mode, edge] / answers)

    def risk(self, case: Case) -> float:
        """The chance that a case will fail or be refused."""
        return 1 if any(strikes(case) for strikes in self.known) else self._odds.risk(case)

    def choose(self, rivals: Iterable[Case]) -> Case:
        """The case that would try most that is untried, and is likely to pass.

        A fault that strikes most cases would otherwise hide the faults behind it.
        """
        untried = {
            case: sum(weight / (1 + self.tried[key]) for key, weight in _aspects(case))
            * self.worth(case.mode, features.cell(case)[3])
            for case in rivals
        }
        scores: dict[Case, float] = {}
        for case in sorted(untried, key=untried.__getitem__, reverse=True):
            if untried[case] < max(scores.values(), default=0):
                break  # a risk is dear to work out
            scores[case] = untried[case] * max((1 - self.risk(case)) ** 2, self._LEAST_ODDS)
        best, self._choosy = max(scores, key=scores.__getitem__), True
        self.tried.update(key for key, _ in _aspects(best))
        return best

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
    spellings = case.options or [()]  # the default is a spelling too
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
    found: list[tuple[object, ...]] = [("opset", dict(case.options).get("opset"))]
    for op, x in zip(case.chain, case.forms):
        notable = (f for f in features.of_operator(op.name).values() if f.notable)
        found += [(op.name, feature.id) for feature in notable if feature.measure(op, x)]
        found += [(op.name, name, getattr(op, name)) for name in op.choices]
    return [(key, 1 / len(case.chain)) for key in found]
