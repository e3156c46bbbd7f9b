"""Further cases for a library whose windows may crop, as XLA's do.

Such a window can stand for any constant Pad, so an optimiser folds crops and interior padding
into it too. A case needs several traits at once to reach that code, and the usual choice, which
leaves most traits plain, seldom gives them. So each such pattern is drawn in a second way too.
"""

import copy
from typing import NamedTuple

from padfuzz.generate.patterns import FIRST_OPERATOR, NEUTRAL, SINGLE_PAD, Pattern
from padfuzz.generate.swarm import TraitWeights
from padfuzz.model.draw import Offer
from padfuzz.model.ops.pad import ON_ANY_AXIS
from padfuzz.model.ops.window import NEGATIVE, UNPADDED
from padfuzz_backends.contract import Contract

_ALONE = 0.25  # of the pattern's usual share, for a window that crops
_AFTER_A_PAD = 0.5  # and for one after a Pad, which has many more combinations
# The traits of a Pad that only such a window can take over.
_FOLDABLE: Offer = {
    "mode": ("constant",),
    "fill": (NEUTRAL,),
    "amounts": ("a few", "a crop", "a pad beside a crop"),
    "interior": (False, ON_ANY_AXIS),
}


class Variant(NamedTuple):
    pattern: Pattern
    weights: TraitWeights
    share: float  # relative to that of the usual pattern


def variant(usual: Pattern, weights: TraitWeights, contract: Contract) -> Variant | None:
    """The second way to draw a window that may crop, alone or after one Pad."""
    *before, name = usual.names
    if name not in contract.crops:
        return None
    pattern = copy.copy(usual)
    pattern.offers = list(usual.offers)
    window = len(pattern.offers) - 1
    if not before:
        pattern.offers[window] = {**usual.offers[window], "padding": (NEGATIVE,)}
        # An optimiser has rules for particular kernels, and any of them may forget the crop.
        return Variant(pattern, weights._replace(even=[*weights.even, (window, "kernel")]), _ALONE)
    if tuple(before) != SINGLE_PAD:
        return None
    if "constant" not in usual.modes:
        return None
    pattern.offers[FIRST_OPERATOR] = {**usual.offers[FIRST_OPERATOR], **_FOLDABLE}
    # A fold adds the Pad's amounts to the window's own, so the window should have some.
    styles = [one for one in usual.offers[window]["padding"] if one not in UNPADDED]
    pattern.offers[window] = {**usual.offers[window], "padding": styles}
    even = [(FIRST_OPERATOR, "amounts"), (FIRST_OPERATOR, "interior"), (window, "padding")]
    return Variant(pattern, weights._replace(even=[*weights.even, *even]), _AFTER_A_PAD)
