"""Swarm choice: a case varies some of its pattern's traits, and leaves the others plain.

One common fault then does not shadow the rest, since most cases lack what it needs.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from padfuzz.model.draw import Draw, Offer, Traits

# How many traits a case varies, on average. Few keep faults apart, and many reach the rare ones.
USUAL_DENSITIES = (4, 8, 16)
HIGH_DENSITIES = (8, 32, 32)
_PER_EXPENSIVE = 5  # cases, for each one that may have expensive values
_BY_CHANCE = 4  # refusals in a row that may all be due to a case's other traits
_RAREST = 20  # what has only been refused is still drawn one time in this many


@dataclass
class Answers:
    """Whether a backend has ever given an output for a pattern, or for one value of a trait."""

    answered: bool = False
    refusals: int = 0  # and cases that were unsupported or skipped, or ended the worker

    def note(self, output: bool) -> None:
        if output:
            self.answered = True
        else:
            self.refusals += 1

    @property
    def always_refused(self) -> bool:
        return not self.answered and self.refusals > _BY_CHANCE

    def avoided(self, draw: Draw) -> bool:
        """Whether to skip it this time. Each refusal makes that likelier, to save the time."""
        return self.always_refused and not draw.one_in(min(self.refusals, _RAREST))


class TraitValue(NamedTuple):
    position: int  # among the values of all of the pattern's traits
    value: Any
    answers: Answers


class Deck:
    """Each value comes once before any comes again, so a slow backend's few cases are varied."""

    def __init__(self, values: list[TraitValue]) -> None:
        self.values = values  # the plain one first
        self._left: list[TraitValue] = []

    def deal(self, draw: Draw) -> TraitValue:
        self._left = self._left or list(self.values)
        return self._left.pop(draw.below(len(self._left)))


class Trait(NamedTuple):
    offer: int  # the position of its offer
    name: str
    every: Deck
    inexpensive: Deck
    even: bool  # no value is the plain one

    @property
    def values(self) -> list[TraitValue]:
        return self.every.values


class Choice(NamedTuple):
    """One value for every trait."""

    values: list[TraitValue]
    traits: list[Traits]  # for each offer

    def note(self, output: bool) -> None:
        for value in self.values:
            if not value.answers.answered:
                value.answers.note(output)


class TraitWeights(NamedTuple):
    """How a swarm favours values. A trait is named by its offer's position and its name."""

    densities: Sequence[int]
    even: Collection[tuple[int, str]]
    expensive: Mapping[tuple[int, str], Collection[Any]]  # some of its values


class Swarm:
    """The choices for one pattern."""

    def __init__(self, offers: Sequence[Offer], weights: TraitWeights) -> None:
        self._offers = len(offers)
        self._densities = weights.densities
        self.traits: list[Trait] = []
        indices = itertools.count()
        for at, offer in enumerate(offers):
            for name, offered in offer.items():
                values = [TraitValue(next(indices), value, Answers()) for value in offered]
                expensive = weights.expensive.get((at, name), ())
                others = [one for one in values if one.value not in expensive] or values
                every = Deck(values)
                inexpensive = every if others == values else Deck(others)
                self.traits.append(Trait(at, name, every, inexpensive, (at, name) in weights.even))
        self._variable = len([trait for trait in self.traits if len(trait.values) > 1])

    def choose(self, draw: Draw) -> Choice:
        density = draw.pick(self._densities)
        at_any_cost = draw.one_in(_PER_EXPENSIVE)
        values: list[TraitValue] = []
        traits: list[dict[str, Any]] = [{} for _ in range(self._offers)]
        for trait in self.traits:
            deck = trait.every if at_any_cost else trait.inexpensive
            allowed = deck.values
            chosen = allowed[0]
            if len(allowed) > 1 and (trait.even or draw.below(self._variable) < density):
                chosen = deck.deal(draw)
            if not chosen.answers.answered and chosen.answers.avoided(draw):
                others = [one for one in allowed if not one.answers.always_refused]
                chosen = draw.pick(others or allowed)
            values.append(chosen)
            traits[trait.offer][trait.name] = chosen.value
        return Choice(values, list(traits))
