"""An endless, seeded stream of distinct cases for one backend."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from padfuzz.generate import huge, near, shapes
from padfuzz.generate.bulk import Bulk
from padfuzz.generate.coverage import FULL, Choice, Coverage, weighted
from padfuzz.generate.patterns import BLANK, LONE, Names, Pattern, Recipe, patterns
from padfuzz.generate.scope import Aim, Scope
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.pairs import Pairs
from padfuzz_backends.adapter import CHANGED, UNCHANGED
from padfuzz_backends.contract import Contract

_REMEMBERED = 150_000  # cases in a generation, of which there are two
_BARREN = 1000  # turns in a row that give no new case, after which there are none left
_MISSES = 3  # cases of one choice, and choices of one turn, that may come to nothing
# What one choice may spend, in plain lone pads. It starts at one, so that a short run is varied.
_MOST_SPENT, _CHOICES_PER_STEP = 32, 25
_CHEAP = 8  # cases in a contract's cheap spelling that cost as much as one in the usual spelling
_PER_HUGE = {"fast": 100, "medium": 50, "slow": 20}  # choices
_SECOND_LOOK = 0.2  # the share of a lone pad's gradient or shape, beside that of its values
_DENSE = 6  # times its usual share, for the windows of a dense contract
_PER_OFFSPRING, _PER_SIBLING = 8, 4


@dataclass
class _Target:
    pattern: Pattern
    coverage: Coverage
    share: float
    choices: int = 0


class Stream:
    """Each case depends only on the seed and on what has been noted so far."""

    def __init__(
        self, contract: Contract, seed: str, position: int = 0, aim: Aim | None = None
    ) -> None:
        self.parents: Sequence[Case] = ()  # corpus cases and findings, to mutate
        self._aim, self._draw = aim or Aim(), Bulk(seed, position)
        self._scope = scope = Scope(contract, self._aim.only)
        self._contract, self._fast = contract, contract.pace == "fast"
        shares = {} if scope.barren else patterns(scope.ops, contract.longest)
        self._targets = [
            _Target(pattern, self._coverage(pattern), share * _DENSE ** self._dense(pattern))
            for names in shares
            for pattern, share in self._split(names, shares[names])
            if all(all(offer.values()) for offer in pattern.offers)
        ]
        self._rewritten = deque[Case](maxlen=200)  # a fold's faults lie near where it is made
        self._recent: set[int] = set()
        self._older: set[int] = set()

    @property
    def position(self) -> int:
        return self._draw.position

    def __iter__(self) -> Iterator[Case]:
        """It ends when the backend has nothing new of what was asked for."""
        draw, targets, barren = self._draw, self._targets, 0
        lone = self._aim.huge and any(target.pattern.lone for target in targets)
        vast = huge.cases(draw, self._scope.contract) if lone else iter(())
        for count in itertools.count(1):
            if not targets or barren > _BARREN:
                return
            target = targets[weighted(draw, [t.share * t.coverage.gain for t in targets])]
            cases = next(filter(None, map(self._cases, [target] * _MISSES)), [])
            barren = 0 if cases else barren + 1
            yield from cases
            if self.parents and count % _PER_OFFSPRING == 0:
                yield from self._offspring(self.parents)
            if self._rewritten:
                yield from self._offspring(self._rewritten)
            if count % _PER_HUGE[self._contract.pace] == 0:
                yield from map(self._threaded, next(vast, ()))

    def note(self, case: Case, trial: Trial | None) -> None:
        """What came of a case. Without a trial, it was skipped."""
        if made := vars(case).get("made"):
            coverage, choice = made
            coverage.note(choice, _worth(trial) if trial else 0)
            choice.compared |= trial is not None and trial.compared
            if trial and trial.outcome.tag == CHANGED:
                self._rewritten.append(case)

    def settle(self) -> None:
        """Steer by what has been noted."""
        for target in self._targets:
            target.coverage.settle()

    def pairs(self) -> dict[str, Pairs]:
        """For each operator on its own, as it is first observed."""
        alone = (t for t in self._targets if len(t.pattern.names) == 1)
        return {t.pattern.names[0]: t.coverage.pairs() for t in reversed(list(alone))}

    def _split(self, names: Names, share: float) -> Iterator[tuple[Pattern, float]]:
        """A lone pad's values are so cheap that they would crowd out all else that is observed."""
        contract, observes = self._scope.contract, self._scope.observes
        for at, seen in enumerate([[one] for one in observes] if names == LONE else [observes]):
            yield Pattern(names, contract, seen), share * (_SECOND_LOOK if at else 1)

    def _coverage(self, pattern: Pattern) -> Coverage:
        """Another spelling costs a plain pad its cached model, and others their place in a pack."""
        contract, case, options = self._contract, *pattern.offers[:2]
        if self._aim.threads > 1 and pattern.lone:  # threads share out only large tensors
            pattern.offers[0] = {**case, "sizes": (shapes.LARGE, *shapes.SIZES[:-1])}
        costly = pattern.lone if self._fast else contract.together
        dear = [(1, name) for name in options if name != "guard" and name not in contract.cheap]
        seen = [(0, "observe")] * contract.together
        dear = [*seen, *dear * costly, *[(1, name) for name in contract.dear]]
        return Coverage(pattern.offers, dear, pattern.lone, self._dense(pattern))

    def _dense(self, pattern: Pattern) -> bool:
        return self._contract.dense and any("kernel" in offer for offer in pattern.offers)

    def _cases(self, target: _Target) -> list[Case]:
        """Several of one choice, where a choice costs as much as a case."""
        pattern, coverage, contract = target.pattern, target.coverage, self._contract
        choice = coverage.choose(self._draw)
        recipe = pattern.recipe(choice.traits)
        target.choices += 1
        more = min(target.choices // _CHOICES_PER_STEP, _MOST_SPENT) * self._fast
        left = 1 + more * choice.odds**2
        cheap = contract.cheap and contract.cheap.items() <= set(recipe.options)
        each, misses = self._cost(pattern, recipe) / (_CHEAP if cheap else 1), 0
        cases: list[Case] = []
        while left > 0 and misses < _MISSES + len(cases):
            case = pattern.case(self._draw, recipe)
            size = near.dearness(case, contract.pace) if case else None
            if case is None or size is None or not self._wanted(case := self._threaded(case)):
                misses += 1
                continue
            for one in (case, *filter(self._wanted, self._wider(case))):
                one.__dict__["made"], choice.built = (coverage, choice), True
                cases.append(one)
            left -= each + size * self._fast
            if pattern.lone and self._draw.one_in(_PER_SIBLING):
                sibling = near.sibling(case, self._draw, self._scope.contract)
                cases += [sibling] * (not sibling.flaw() and self._suits(sibling))
        if not cases:
            coverage.note(choice, 0)
        return cases

    def _wider(self, case: Case) -> list[Case]:
        """A model with open sizes is run again, and must not keep the pads of its first input."""
        if not (self._fast and case.computes and ("shapes", "open") in case.options):
            return []
        wider = (case._but(shape=(*case.shape[:-1], case.shape[-1] + more)) for more in (1, 2))
        return [one for one in wider if near.usable(one, self._contract, case)]

    def _cost(self, pattern: Pattern, recipe: Recipe) -> int:
        if not self._fast:
            return 1
        plain = recipe.case["observe"] == "values" and not dict(recipe.options).keys() - {"guard"}
        return 4 if not pattern.lone else 1 if plain else 12

    def _offspring(self, parents: Sequence[Case]) -> Iterator[Case]:
        parent = self._draw.pick(parents)._but(after=())
        if parent.observe != "sample" and any(
            t.pattern.names == parent.names for t in self._targets
        ):
            plain = edit.with_option(parent, "threads", None)
            case = self._threaded(near.mutated(plain, self._draw, self._draw.one_in(3)))
            if near.usable(case, self._contract, BLANK) and self._suits(case):
                yield case

    def _suits(self, case: Case) -> bool:
        return near.dearness(case, self._contract.pace) is not None and self._wanted(case)

    def _threaded(self, case: Case) -> Case:
        count = self._aim.threads
        return case if count == 1 else edit.with_option(case, "threads", str(count))

    def _wanted(self, case: Case) -> bool:
        key = hash(case)
        if key in self._recent or key in self._older or not self._scope.holds(case):
            return False
        if len(self._recent) >= _REMEMBERED:
            self._older, self._recent = self._recent, set()
        self._recent.add(key)
        return True


def is_safe(case: Case) -> bool:
    """Whether cases like it have nearly always been compared."""
    made: tuple[Coverage, Choice] | None = vars(case).get("made")
    return bool(made and made[1].odds > 0.5)


def _worth(trial: Trial) -> int:
    """A failure is worth little, since the next one like it will say the same."""
    outcome = trial.outcome
    if trial.compared and not trial.kind and outcome.tag != UNCHANGED:
        return FULL // 2 if 0 in trial.case.forms[-1].shape else FULL
    return FULL // 5 if outcome.ending in (Ending.OK, Ending.REFUSED) else 0
