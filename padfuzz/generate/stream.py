"""An endless, seeded stream of distinct cases for one backend."""

import bisect
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from padfuzz.generate import crops, huge, mutations, near, shapes, swarm
from padfuzz.generate.bulk import Bulk
from padfuzz.generate.patterns import (
    CASE,
    FIRST_OPERATOR,
    OPTIONS,
    SINGLE_PAD,
    Names,
    Pattern,
    patterns,
)
from padfuzz.generate.reach import Reach
from padfuzz.generate.scope import Aim, Scope
from padfuzz.generate.swarm import Answers, Choice, Swarm, TraitWeights
from padfuzz.model import edit, pins
from padfuzz.model.case import Case
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Trial
from padfuzz.model.pairs import Pairs
from padfuzz_backends.adapter import CHANGED
from padfuzz_backends.contract import Contract

_REMEMBERED = 150_000  # cases in each of the two sets that detect repeats, to bound their memory
_MOST_EMPTY_TURNS = 1000  # turns in a row with no new case, after which the stream ends
_TRIES = 12  # choices in one turn, so that a pattern keeps its share where many give no case
_PER_MODE = 8  # the share of a single pad, for each of its modes
_GRADIENT_OR_SHAPE = 0.2  # a single pad's share for each, relative to that of its values
_DENSE = 6  # times its usual share, for the windows of a dense contract
_RESOLUTION = 2**16  # of a choice by share
_TURNS_PER_MUTATION = 16  # of a known failure
_TURNS_PER_MODEL = 24  # for each mutation of a real model's call
_REWRITTEN = 200  # how many of the latest cases that a rewriter changed are mutated


@dataclass
class _Target:
    """A pattern, with what the stream has learnt about it."""

    pattern: Pattern
    share: float
    swarm: Swarm
    reach: Reach | None = None  # only where the report shows it
    answers: Answers = field(default_factory=Answers)


class _Origin(NamedTuple):
    target: _Target
    choice: Choice


class Stream:
    """Each case depends only on the seed and on what has been noted so far."""

    def __init__(
        self, contract: Contract, seed: str, position: int = 0, aim: Aim | None = None
    ) -> None:
        self.parents: Sequence[Case] = ()  # corpus cases and findings, to mutate
        self._aim = aim or Aim()
        self._contract = contract
        self._draw = Bulk(seed, position)
        # Mutations have choices of their own, so that a finding does not change all later cases.
        self._mutating = Bulk(f"{seed} mutations", position)
        self._scope = scope = Scope(contract, self._aim.only)
        shares = {} if scope.is_empty else patterns(scope.ops, contract.longest)
        self._targets = [one for names in shares for one in self._targets_of(names, shares[names])]
        self._reach: dict[str, Reach] = {}  # for each operator alone, as it is first observed
        for target in self._targets:
            name, *others = target.pattern.names
            if not others and name not in self._reach:
                target.reach = self._reach[name] = Reach(target.swarm.traits)
        self._origins: dict[Case, _Origin] = {}  # of the drawn cases that are yet to be noted
        self._rewritten = deque[Case](
            maxlen=_REWRITTEN
        )  # a fold's faults lie near where it is made
        self._recent: set[int] = set()
        self._older: set[int] = set()

    @property
    def position(self) -> int:
        return max(self._draw.position, self._mutating.position)

    def __iter__(self) -> Iterator[Case]:
        """It ends when the backend has nothing new of what was asked for."""
        targets = self._targets
        empty_turns = 0
        ends = list(itertools.accumulate(target.share for target in targets))
        wants_huge = self._aim.huge and any(target.pattern.is_single_pad for target in targets)
        of_pads = self._scope.contract.for_chain(SINGLE_PAD)
        huge_cases = huge.cases(self._draw, of_pads) if wants_huge else iter(())
        if self._contract.pace == "slow":  # its few cases might otherwise miss a mode's plain call
            yield from self._plain_pads()
        for turn in itertools.count(1):
            if not targets or empty_turns > _MOST_EMPTY_TURNS:
                return
            point = ends[-1] * self._draw.below(_RESOLUTION) / _RESOLUTION
            target = targets[bisect.bisect_right(ends, point)]
            if target.answers.avoided(self._draw):
                continue
            if case := self._drawn(target):
                empty_turns = 0
                yield case
                yield from filter(self._is_usable, self._followers(case))
            else:
                empty_turns += 1
            yield from filter(self._is_usable, map(self._as_asked, self._mutations(turn)))
            if turn % EFFORT[self._contract.pace].turns_per_huge == 0:
                yield from map(self._as_asked, next(huge_cases, ()))

    def note(self, case: Case, trial: Trial | None) -> None:
        """Learn from the result of a case. Without a trial, it was skipped."""
        if not (origin := self._origins.pop(case, None)):
            return
        target, choice = origin
        compared = trial is not None and trial.compared
        choice.note(compared)
        target.answers.note(compared)
        if compared and target.reach:
            target.reach.compared.add(choice)
        if trial is not None and trial.outcome.tag == CHANGED:
            self._rewritten.append(case)

    def is_safe(self, case: Case) -> bool:
        """Whether a case that is yet to be noted has no trait that was only ever refused."""
        origin = self._origins.get(case)
        if origin is None:  # a mutation lies beside a failure
            return False
        return not any(value.answers.always_refused for value in origin.choice.values)

    def pairs(self) -> dict[str, Pairs]:
        """The pairs of traits that have been reached, for each operator alone."""
        return {name: reach.pairs() for name, reach in self._reach.items()}

    def _targets_of(self, names: Names, share: float) -> Iterator[_Target]:
        contract = self._scope.contract
        observes = contract.for_chain(names).observes
        # A single pad is so common that its gradient and its shape get shares of their own.
        groups = [[one] for one in observes] if names == SINGLE_PAD else [observes]
        for observed in groups:
            pattern = Pattern(names, contract, observed, self._aim.pins)
            if not all(all(offer.values()) for offer in pattern.offers):
                continue
            if self._aim.threads > 1 and pattern.is_single_pad:
                # Libraries use their threads only on large tensors.
                sizes = (shapes.LARGE, *shapes.SIZES[:-1])
                pattern.offers[CASE] = {**pattern.offers[CASE], "sizes": sizes}
            own = _PER_MODE * len(pattern.modes) if pattern.only_pads else share
            if observed is not groups[0]:
                own *= _GRADIENT_OR_SHAPE
            if self._is_dense(pattern):
                own *= _DENSE
            weights = self._weights(pattern)
            yield _Target(pattern, own, Swarm(pattern.offers, weights))
            if other := crops.variant(pattern, weights, contract):
                cropping = Swarm(other.pattern.offers, other.weights)
                yield _Target(other.pattern, own * other.share, cropping)

    def _weights(self, pattern: Pattern) -> TraitWeights:
        even = [(CASE, "data")]  # which decides whether a fault shows, and not which code runs
        if pattern.only_pads:  # before a window, the plain pad is the one that gets fused
            even += [(FIRST_OPERATOR, name) for name in ("mode", "amounts", "fill")]
        densities = swarm.HIGH_DENSITIES if self._is_dense(pattern) else swarm.USUAL_DENSITIES
        return TraitWeights(densities, even, self._expensive(pattern))

    def _expensive(self, pattern: Pattern) -> dict[tuple[int, str], Sequence[Any]]:
        """The values of traits that take the backend long, and so are drawn seldom."""
        contract = self._contract
        expensive = dict[tuple[int, str], Sequence[Any]]()
        if self._aim.threads == 1:
            expensive[CASE, "sizes"] = [shapes.LARGE]
        if contract.together:  # a gradient needs a program of its own, as a shape mostly does
            expensive[CASE, "observe"] = [one for one in contract.observes if one != "values"]
        # Another spelling costs a plain pad its cached model, and others their place in a program.
        spelling_costs = pattern.is_single_pad if contract.pace == "fast" else contract.together
        for name, values in pattern.offers[OPTIONS].items():
            if name in contract.cheap:
                expensive[OPTIONS, name] = [one for one in values if one != contract.cheap[name]]
            elif name in contract.dear or (spelling_costs and name != "guard"):
                expensive[OPTIONS, name] = values[1:]
        return expensive

    def _is_dense(self, pattern: Pattern) -> bool:
        return self._contract.dense and any("kernel" in offer for offer in pattern.offers)

    def _drawn(self, target: _Target) -> Case | None:
        """A new case of the target's pattern, or None if a few tries give none."""
        pattern = target.pattern
        for _ in range(_TRIES):
            choice = target.swarm.choose(self._draw)
            if target.reach:
                target.reach.drawn.add(choice)
            case = pattern.case(self._draw, pattern.recipe(choice.traits))
            case = case and self._as_asked(case)
            if case and self._is_allowed(case) and self._is_new(case):
                if target.reach:
                    target.reach.built.add(choice)
                self._origins[case] = _Origin(target, choice)
                return case
        return None

    def _plain_pads(self) -> Iterator[Case]:
        """One single pad in each mode, with every other trait plain."""
        pattern = next((one.pattern for one in self._targets if one.pattern.is_single_pad), None)
        if pattern is None:
            return
        for mode in pattern.modes:
            case = pattern.case(self._draw, pattern.plain_recipe(mode))
            if case and self._is_usable(case := self._as_asked(case)):
                yield case

    def _followers(self, case: Case) -> Iterator[Case]:
        """Cases that follow from this one. Some show a fault only if run straight after it."""
        # Traits are drawn one by one, so an attribute that needs others mostly does nothing.
        if len(case.chain) == 1 and (op := case.chain[0].taking_effect(case.forms[0])):
            yield edit.with_op(case, 0, op)
        # A cache's key may leave a field out.
        if case.is_single_pad and self._draw.one_in(EFFORT[self._contract.pace].pads_per_sibling):
            yield near.sibling(case, self._draw, self._scope.contract)
        # A model with open sizes must not keep the pads of its first input.
        if self._contract.pace == "fast" and case.computes and ("shapes", "open") in case.options:
            for more in (1, 2):
                yield case.but(shape=(*case.shape[:-1], case.shape[-1] + more))

    def _mutations(self, turn: int) -> list[Case]:
        draw = self._mutating
        made = []
        if self.parents and turn % _TURNS_PER_MUTATION == 0:  # faults lie close together
            made.append(mutations.near_one_of(self.parents, draw))
        if self._rewritten:
            made.append(mutations.near_one_of(self._rewritten, draw))
        if turn % _TURNS_PER_MODEL == 0:  # libraries have fast paths for just those calls
            made.append(mutations.near_a_model(self._scope, self._draw))
        return [case for case in made if case and self._has_target(case)]

    def _has_target(self, case: Case) -> bool:
        return any(target.pattern.names == case.names for target in self._targets)

    def _as_asked(self, case: Case) -> Case:
        """The case with the spellings and the threads that the user asked for."""
        case = pins.applied(case, self._contract, self._aim.pins)
        count = self._aim.threads
        return case if count == 1 else edit.with_option(case, "threads", str(count))

    def _is_usable(self, edited: Case) -> bool:
        return not edited.validation_error() and self._is_allowed(edited) and self._is_new(edited)

    def _is_allowed(self, case: Case) -> bool:
        if not pins.hold(case, self._contract, self._aim.pins):
            return False
        return near.is_affordable(case, self._contract.pace) and self._scope.holds(case)

    def _is_new(self, case: Case) -> bool:
        key = hash(case)
        if key in self._recent or key in self._older:
            return False
        if len(self._recent) >= _REMEMBERED:
            self._older = self._recent
            self._recent = set()
        self._recent.add(key)
        return True
