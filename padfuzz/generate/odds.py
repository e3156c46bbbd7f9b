"""The chance that a case will fail or be refused, learnt from the cases that a backend has run."""

import math
from collections import deque
from collections.abc import Hashable

import numpy as np

from padfuzz.model import features
from padfuzz.model.case import Case

_REMEMBERED = 400  # cases
_UNTRIED = 0.06  # the risk of a new trait, by which a new operator or mode is first run alone
_ROUNDS = 12


class Odds:
    """Each trait spoils a case with a chance of its own, whatever the other traits do."""

    def __init__(self) -> None:
        self._seen: deque[tuple[list[Hashable], bool]] = deque(maxlen=_REMEMBERED)
        self._chances: dict[Hashable, float] | None = {}

    def note(self, case: Case, spoilt: bool) -> None:
        self._seen.append((_traits(case), spoilt))
        self._chances = None

    def risk(self, case: Case) -> float:
        chances = self._chances = self._fitted() if self._chances is None else self._chances
        return 1 - math.prod([1 - chances.get(trait, _UNTRIED) for trait in _traits(case)])

    def _fitted(self) -> dict[Hashable, float]:
        """A failure's blame is shared among its traits by their chances, until those settle."""
        places: dict[Hashable, int] = {}
        cells = [
            (row, places.setdefault(trait, len(places)))
            for row, (traits, _) in enumerate(self._seen)
            for trait in traits
        ]
        rows, columns = np.array(cells).T
        spoilt = np.array([spoilt for _, spoilt in self._seen])
        tried, chances = np.bincount(columns), np.full(len(places), _UNTRIED)
        for _ in range(_ROUNDS):
            risks = -np.expm1(np.bincount(rows, np.log1p(-chances[columns])))
            blame = np.bincount(columns, chances[columns] * (spoilt / risks)[rows])
            chances = (blame + _UNTRIED) / (tried + 1)
        return dict(zip(places, chances.tolist()))


def _traits(case: Case) -> list[Hashable]:
    """Libraries have separate code for each operator and mode, so each trait is of one of those."""
    found: list[Hashable] = [case.names]
    for op, x in zip(case.chain, case.forms):
        pads, mode, _ = op.padding(x) or ((), "", 0)
        marked = (f for f in features.of_operator(op.name).values() if f.notable or f.opens)
        own = [
            case.observe,
            x.dtype,
            (len(x.shape), next((at for at, pair in enumerate(pads) if any(pair)), None)),
            any(before != after for before, after in pads),
            *case.options,
            *((name, getattr(op, name)) for name in op.choices if name != "mode"),
            *(feature.id for feature in marked if feature.measure(op, x)),
        ]
        found += [(op.name, mode, trait) for trait in own]
    return found
