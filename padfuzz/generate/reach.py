"""Count which pairs of a pattern's traits a search has reached, for the report."""

from collections.abc import Sequence

import numpy as np

from padfuzz.generate.swarm import Choice, Trait
from padfuzz.model.pairs import Pairs
from padfuzz.model.values import Array

_WAITING = 256  # choices that are entered at once, which is far quicker than one by one


class PairTable:
    """The pairs of values that some choice had."""

    def __init__(self, values: int) -> None:
        self._table = np.zeros((values, values), bool)
        self._waiting: list[list[int]] = []

    def add(self, choice: Choice) -> None:
        self._waiting.append([value.position for value in choice.values])
        if len(self._waiting) >= _WAITING:
            self.table()

    def table(self) -> Array:
        if self._waiting:
            has = np.zeros((len(self._waiting), len(self._table)), np.float32)
            np.put_along_axis(has, np.array(self._waiting), 1, axis=1)
            self._table |= has.T @ has > 0
            self._waiting = []
        return self._table


class Reach:
    """The pairs of one pattern's trait values that were drawn, built and compared."""

    def __init__(self, traits: Sequence[Trait]) -> None:
        self._names = [f"{trait.name} {one.value}" for trait in traits for one in trait.values]
        owners = np.array([at for at, trait in enumerate(traits) for _ in trait.values])
        # No case has two values of one trait, so such a pair counts as drawn in vain.
        self._rivals = (owners[:, None] == owners) & ~np.eye(len(owners), dtype=bool)
        self.drawn = PairTable(len(owners))
        self.built = PairTable(len(owners))  # into a case inside the contract
        self.compared = PairTable(len(owners))

    def pairs(self) -> Pairs:
        drawn = self.drawn.table() | self._rivals
        return Pairs.of(self._names, drawn, self.built.table(), self.compared.table())
