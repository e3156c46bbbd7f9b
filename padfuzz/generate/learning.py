"""What a backend supports, learnt from which cases it declines."""

from collections import Counter
from typing import Any

import numpy as np

from padfuzz.model import support
from padfuzz.model.case import Case
from padfuzz.model.outcome import Ending
from padfuzz.model.support import Trait
from padfuzz_backends.contract import SUPPORT_KEYS, SWITCHES, Contract

_GIVE_UP = 10  # declined cases that had nothing else new about them
_STUDIED = 3000  # cases that ran; after these, only a sample can teach anything
_SAMPLED = 16  # one case in this many is looked at from then on
_NONFINITE = ("nonfinite", True)


class Learner:
    def __init__(self) -> None:
        self.futile: set[Trait] = set()
        self._taken: set[Trait] = set()
        self._blame: Counter[Trait] = Counter()
        self._ran = 0

    def note(self, case: Case, ending: Ending) -> None:
        declined = ending is Ending.UNSUPPORTED
        if not declined and ending is not Ending.OK:
            # A kernel may reject a bad call before it looks at whether it supports the rest.
            self._taken.add(("classes", str(case.category)))
            return
        if not declined:
            self._ran += 1
            if self._ran > _STUDIED and self._ran % _SAMPLED:
                return
        new = support.traits(case) - self._taken
        if not declined:
            if _NONFINITE in new and _is_finite(case):
                new.remove(_NONFINITE)
            self._taken |= new
            self.futile -= new
        elif len(new) == 1:
            self._blame.update(new)
            self.futile.update(trait for trait in new if self._blame[trait] >= _GIVE_UP)

    def declaration(self, contract: Contract) -> dict[str, Any]:
        """A `supports` that holds what ran, for each key of which something was declined."""
        doubted = {key for key, _ in self.futile}
        offered = support.offered(contract)
        found: dict[str, Any] = {
            key: [value for value in offered[key] if (key, value) in self._taken]
            for key in SUPPORT_KEYS
            if key in doubted
        }
        # Naming a layout that may be refused would oblige the function to accept it.
        optional = {one for limit in contract.may_refuse for one in limit.when.get("layout", ())}
        if optional.intersection(found.get("layouts", ())):
            del found["layouts"]
        # A key of which nothing ran cannot be declared, but for the axes.
        listed = {key: values for key, values in found.items() if values or key == "axes"}
        return listed | {key: False for key in SWITCHES if key in found}


def _is_finite(case: Case) -> bool:
    """A broadcast input holds only the first of its case's values, and so may lack the NaN."""
    return case.is_single_pad and bool(np.isfinite(case.input()).all() and np.isfinite(case.value))
