"""Cases that are made from other cases: known failures, and the calls of real models."""

from collections.abc import Sequence

from padfuzz import suite
from padfuzz.generate import near
from padfuzz.generate.scope import Scope
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.draw import Draw

_LOOKS = 8  # cases of the suite that are read in search of a call that the backend takes
# The suite's cases that hold all of its models' calls. Appending others must not change a search.
WITH_MODELS = 20_441


def near_one_of(parents: Sequence[Case], draw: Draw) -> Case | None:
    parent = draw.pick(parents)
    if parent.observed.expensive:
        return None
    plain = edit.with_option(parent.alone, "threads", None)
    return near.mutated(plain, draw, stretch=draw.one_in(3))


def near_a_model(scope: Scope, draw: Draw) -> Case | None:
    """A real model's call with other sizes, or with another setting."""
    case = _call_of_a_model(scope, draw)
    if case is None:
        return None
    if draw.one_in(2):
        others = list(draw.pick(near.settings(case, scope.contract)))
        return draw.pick(others) if others else case
    return near.mutated(case, draw)


def _call_of_a_model(scope: Scope, draw: Draw) -> Case | None:
    for _ in range(_LOOKS):
        one = suite.load()[draw.below(WITH_MODELS)]
        if not (one.architecture and scope.includes(one.case)):
            continue
        if near.is_affordable(one.case, scope.contract.pace):
            return one.case
    return None
