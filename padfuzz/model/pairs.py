"""Which pairs of an operator's traits a search has compared, in a form that runs can add up."""

import functools
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pydantic

from padfuzz.model.values import Array

_Hex = Annotated[str, pydantic.Field(pattern="^([0-9a-f]{2})*$")]
_triangle = functools.lru_cache(maxsize=64)(np.triu_indices)


@dataclass(frozen=True)
class Pairs:
    """Each mask is a triangle of the table of values by values, as hexadecimal bits.

    Masks only gain bits, so a sum is the same wherever a search was cut into parts.
    """

    values: list[str]
    drawn: _Hex
    built: _Hex  # into a case inside the contract
    compared: _Hex

    @classmethod
    def of(cls, values: list[str], *tables: Array) -> Self:
        rows = _triangle(len(values))
        return cls(values, *(np.packbits(table[rows]).tobytes().hex() for table in tables))

    def __or__(self, other: "Pairs") -> "Pairs":
        if self.values != other.values:  # of another release
            return other
        return self.of(self.values, *(self.masks() | other.masks()))

    def counts(self) -> tuple[int, int]:
        """How many pairs were compared, and how many are possible."""
        possible, compared = (np.triu(table, 1) for table in self._tables())
        return int((possible & compared).sum()), int(possible.sum())

    def never(self) -> list[str]:
        """The values that no compared case had, and then such pairs of the others."""
        possible, compared = self._tables()
        seen = compared.diagonal()
        alone = [self.values[at] for at in np.flatnonzero(possible.diagonal() & ~seen)]
        missed = np.argwhere(possible & ~compared & np.logical_and.outer(seen, seen))
        return alone + [f"{self.values[one]} with {self.values[other]}" for one, other in missed]

    def _tables(self) -> tuple[Array, Array]:
        """The pairs that count, which are all but those drawn in vain, and the compared ones."""
        drawn, built, compared = self.masks()
        possible = built | ~drawn
        return np.triu(possible & np.outer(possible.diagonal(), possible.diagonal())), compared

    def masks(self) -> Array:
        """The drawn, built and compared pairs, as three tables of booleans."""
        count = len(self.values)
        rows = _triangle(len(self.values))
        tables = np.zeros((3, count, count), bool)
        for table, mask in zip(tables, (self.drawn, self.built, self.compared)):
            bits = np.frombuffer(bytes.fromhex(mask), np.uint8)
            table[rows] = np.unpackbits(bits, count=len(rows[0]))
        return tables
