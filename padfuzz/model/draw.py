"""The one interface against which cases are drawn. The first option is always the simplest."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
# What a case is to be like, as a value for each trait. A search counts pairs of these.
Traits = Mapping[str, Any]
Offer = Mapping[str, Sequence[Any]]  # each trait's values, the plain one first


class Draw:
    def below(self, count: int) -> int:
        raise NotImplementedError

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def one_in(self, count: int) -> bool:
        return self.below(count) == count - 1

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in items]


class Seeded(Draw):
    """For triage, whose probes must follow from the case alone."""

    def __init__(self, rng: random.Random) -> None:
        self._random = rng.random

    def below(self, count: int) -> int:
        return int(self._random() * count)
