"""The choices that every case makes beside its geometry: observation, dtype, layout, spelling."""

import random
from collections.abc import Sequence
from typing import TypeVar

from padfuzz.generate.scope import Scope
from padfuzz.generate.steering import Steering
from padfuzz.model.case import LAYOUT_RANKS, Case, Options

T = TypeVar("T")
BLANK = Case((), ())
# Per thousand cases. On a fast backend the others cost several plain runs each.
_SHARES = {"values": 910, "gradient": 60, "shape": 30}
_SLOW_SHARES = {"values": 70, "gradient": 24, "shape": 6}
_TOGETHER_SHARES = {"values": 90, "gradient": 9, "shape": 1}  # there a gradient costs three pads
_CHEAP_OPENING = 60  # cases in the cheap spelling, so that a short run reaches every class
_BEFORE = ("guard", "before")


class Choices:
    def __init__(
        self, scope: Scope, steering: Steering, rng: random.Random, threads: int = 1
    ) -> None:
        self.scope, self.steering, self.rng = scope, steering, rng
        self.contract = contract = scope.contract
        self.fast = contract.pace == "fast"
        shares = _TOGETHER_SHARES if contract.together else _SHARES if self.fast else _SLOW_SHARES
        self._observes: list[str] = [name for name in scope.observes for _ in range(shares[name])]
        self._options = dict(contract.options)
        self._guarded = bool(self._options.pop("guard", None))
        # One program has one opset, so where cases share programs it changes only now and then.
        self._opsets = self._options.pop("opset", ()) if contract.together else ()
        self._fixed = {"threads": str(threads)} if threads > 1 else {}
        # Each new combination of options defeats a library's caches, so more options get less.
        self.respell = 0.25 / max(len(self._options), 1) if self.fast else 0.5
        self._begun, self._thrifty = 0, False

    def begin(self) -> str:
        """What the next case observes. Its rivals share it, or novelty would favour slow cases."""
        self._begun += 1
        if self.contract.cheap:
            share = 0.965 if self.contract.together else 0.75
            self._thrifty = self._begun <= _CHEAP_OPENING or self.rng.random() < share
        if self._opsets and self._begun % (2 * self.contract.batch) == 0:
            self._fixed.pop("opset", None)
            if self.rng.random() < 0.6:  # libraries learn the newest rules last
                newest = max(self._opsets, key=int)
                self._fixed["opset"] = self.pick((newest, self.pick(self._opsets)))
        return self.pick(self._observes)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.random() * len(choices))]

    def layout(self, rank: int) -> str:
        layouts = self.contract.layouts
        plain = "contiguous" in layouts and self.rng.random() < 0.7
        layout = "contiguous" if plain else self.pick(layouts)
        return layout if rank >= LAYOUT_RANKS[layout] else "contiguous"

    def spelling(self, share: float, each: float = 1) -> Options:
        """In `share` of the cases, each option is drawn with a chance of `each`."""
        rng = self.rng
        guard = (_BEFORE,) if self._guarded and rng.random() < 0.3 else ()
        respelt = rng.random() < share
        if not (respelt or self._thrifty or self._fixed):
            return guard
        chosen = dict(guard, **self._fixed)
        for name, choices in self._options.items() if respelt else ():
            if rng.random() < each and (choice := rng.choice(choices)) != choices[0]:
                chosen[name] = choice
        if self._thrifty:
            chosen.update(self.contract.cheap)
        return tuple(sorted(chosen.items()))

    def priced(self, case: Case) -> Case:
        """A case from elsewhere, in the cheap spelling if the last one begun was."""
        cheap = self.contract.cheap if self._thrifty else {}
        own = {name: value for name, value in case.options if name != "threads"}
        return case._but(options=tuple(sorted({**own, **self._fixed, **cheap}.items())))
