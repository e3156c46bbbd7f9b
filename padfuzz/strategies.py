"""Hypothesis strategies for padding: the search's own generators, for your tests.

@given(cases(modes=["reflect"], classes=["ordinary"]))
def test_my_pad(case):
    actual = my_pad(case.input(), case.pads, case.mode, case.value)
    np.testing.assert_array_equal(actual, padfuzz.expected(case)[0])
"""

from collections.abc import Sequence

import hypothesis
from hypothesis import strategies as st

from padfuzz.generate import near
from padfuzz.generate.patterns import CASE, FIRST_OPERATOR, SINGLE_PAD, Pattern, patterns
from padfuzz.model.case import Case
from padfuzz.model.chain import MAX_OPS
from padfuzz.model.draw import Draw
from padfuzz.model.errors import BadInput
from padfuzz.model.ops import OPS, amounts
from padfuzz.model.ops.base import Class, Pads, Shape
from padfuzz_backends.contract import ALL_MODES, DTYPES, LAYOUTS, MODES, PLAIN_LAYOUTS, Contract

__all__ = ["cases", "geometries"]
_TRIES = 20  # recipes for one example, since many give no case of the classes asked for


class _FromHypothesis(Draw):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, count: int) -> int:
        return self._draw(st.integers(0, count - 1))


def geometries() -> st.SearchStrategy[tuple[Shape, Pads]]:
    """`(shape, pads)` pairs of rank 0 to 6: ordinary, oversize, cropped, empty, large, invalid."""
    plain = cases(modes=["reflect"], dtypes=["float32"], layouts=["contiguous"])
    return plain.map(lambda case: (case.shape, case.pads))


def cases(
    *,
    ops: Sequence[str] = SINGLE_PAD,
    modes: Sequence[str] = MODES,
    dtypes: Sequence[str] = DTYPES,
    layouts: Sequence[str] = PLAIN_LAYOUTS,
    classes: Sequence[str] = ("ordinary", "open", "invalid"),
) -> st.SearchStrategy[Case]:
    """Each of `ops` alone, and the chains that a search would make of them."""
    for name, given, known in (
        ("ops", ops, tuple(OPS)),
        ("modes", modes, ALL_MODES if "numpy-pad" in ops else MODES),
        ("dtypes", dtypes, DTYPES),
        ("layouts", layouts, LAYOUTS),
        ("classes", classes, tuple(Class)),
    ):
        if not given or not set(given) <= set(known):
            raise BadInput(f"{name} must be a list of some of: {', '.join(known)}")
    contract = Contract("", modes, dtypes, layouts=layouts)
    chains = dict.fromkeys([*((name,) for name in ops), *patterns(ops, MAX_OPS)])
    every = [Pattern(names, contract, ["values"]) for names in chains]
    if not (able := [one for one in every if one.offers[CASE]["dtype"]]):
        raise BadInput("dtypes: none of these ops takes any of them")
    if not (able := [one for one in able if all(one.offers[FIRST_OPERATOR].values())]):
        raise BadInput("modes: none of these ops has any of them")
    sorts = [sort for sort in amounts.SORTS if set(amounts.CLASSES[sort]) & set(classes)]
    for pattern in able:
        if pattern.is_single_pad:  # a function of pads, mode and value has no interior padding
            offer = pattern.offers[FIRST_OPERATOR]
            pattern.offers[FIRST_OPERATOR] = {**offer, "amounts": sorts, "interior": [False]}
    return of_patterns(able, classes)


def of_patterns(able: Sequence[Pattern], classes: Sequence[str]) -> st.SearchStrategy[Case]:
    """Internal. The scripts that draw the suite give patterns with spellings and gradients."""

    @st.composite
    def drawn(draw: st.DrawFn) -> Case:
        choices = _FromHypothesis(draw)
        pattern = choices.pick(able)
        for _ in range(_TRIES):
            case = pattern.case(choices, pattern.any_recipe(choices))
            if case and case.category in classes and near.is_affordable(case, "fast"):
                return case
        hypothesis.reject()

    return drawn()
