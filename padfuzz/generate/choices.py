"""The choices that every case makes beside its geometry: observation, dtype, layout, spelling."""

import random
from collections.abc import Sequence

from padfuzz.generate.steering import Steering
from padfuzz.model import format1
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.format1 import Options
from padfuzz_backends.contract import Contract

BLANK = Case((), ())
# Per thousand cases. On a fast backend the others cost several plain runs each.
_SHARES = {"values": 910, "gradient": 60, "shape": 30}
_SLOW_SHARES = {"values": 70, "gradient": 24, "shape": 6}
_TOGETHER_SHARES = {"values": 90, "gradient": 9, "shape": 1}  # there a gradient costs three pads
_CHEAP_OPENING = 60  # cases in the cheap spelling, so that a short run reaches every class


class Choices:
    def __init__(self, contract: Contract, steering: Steering, rng: random.Random) -> None:
        self.contract, self.steering, self.rng = contract, steering, rng
        self.fast = contract.pace == "fast"
        self.ops, observes = format1.supported(contract)
        shares = _TOGETHER_SHARES if contract.together else _SHARES if self.fast else _SLOW_SHARES
        self._observes = [name for name in observes for _ in range(shares[name])]
        self._options = format1.spellings(contract)
        # Each new combination of options defeats a library's caches, so more options get less.
        self.respell = 0.25 / max(len(self._options), 1) if self.fast else 0.5
        self._begun, self._thrifty = 0, False

    def begin(self) -> str:
        """What the next case observes. Its rivals share it, or novelty would favour slow cases."""
        if self.contract.cheap:
            self._begun += 1
            share = 0.965 if self.contract.together else 0.75
            self._thrifty = self._begun <= _CHEAP_OPENING or self.rng.random() < share
        return self.pick(self._observes)

    def pick(self, choices: Sequence[str]) -> str:
        """What has always been declined still gets the odd try."""
        for _ in range(12):
            choice = choices[int(self.rng.random() * len(choices))]
            if choice not in self.steering.futile:
                break
        return choice

    def layout(self, rank: int) -> str:
        layout = self.pick(self.contract.layouts) if self.rng.random() < 0.3 else "contiguous"
        return layout if rank >= LAYOUT_RANKS[layout] else "contiguous"

    def spelling(self, share: float, each: float = 1) -> Options:
        """In `share` of the cases, each option is drawn with a chance of `each`."""
        rng, chosen = self.rng, {}
        if rng.random() < share:
            for name, choices in self._options.items():
                if rng.random() < each and (choice := rng.choice(choices)) != choices[0]:
                    chosen[name] = choice
            chosen.pop("padding", None)  # the operator says whether it is "same"
        if self._thrifty:
            chosen.update(self.contract.cheap)
        return tuple(sorted(chosen.items())) if chosen else ()

    def priced(self, case: Case) -> Case:
        """A case from elsewhere, in the cheap spelling if the last one begun was."""
        cheap = self.contract.cheap if self._thrifty else {}
        return case._but(spelling=tuple(sorted({**dict(case.spelling), **cheap}.items())))
