"""The minimiser alone, against predicates whose smallest case is known."""

import math

import pytest
from hypothesis import given, settings

from padfuzz import Case
from padfuzz.model.order import order
from padfuzz.strategies import cases
from padfuzz.triage.minimise import Minimiser, reply
from tests.user import axes_of

BIG = Case([3, 40, 9], [(1, 2), (7, 39), (0, 3)], "reflect", "int16", 0, "negative", "transposed")


def shrunk(case, fails, thorough=True):
    minimiser = Minimiser(case, thorough)
    attempts = minimiser.attempts()
    attempt = next(attempts, None)
    while attempt:
        attempt = reply(attempts, fails(attempt))
    return minimiser.best


@pytest.mark.parametrize(
    ("fails", "shape", "pads"),
    [
        (lambda c: True, (1,), ((0, 0),)),
        (lambda c: any(n > 2 and a == n - 1 for n, _, a in axes_of(c)), (3,), ((0, 2),)),
        (lambda c: math.prod(c.shape) > 700, (701,), ((0, 0),)),
        (lambda c: any(b >= 5 for b, _ in c.pads), (1,), ((5, 0),)),
        (lambda c: c.mode == "reflect" and any(a > 20 for _, a in c.pads), (22,), ((0, 21),)),
        (lambda c: sum(map(any, c.pads)) > 1, (1, 1), ((0, 1), (0, 1))),
    ],
)
def test_it_reaches_the_minimum(fails, shape, pads):
    smallest = shrunk(BIG, fails)
    assert (smallest.shape, smallest.pads) == (shape, pads)
    assert (smallest.dtype, smallest.data, smallest.layout) == ("float32", "ramp", "contiguous")


def test_a_crop_moves_to_the_axis_that_a_pad_only_kept_in_the_call():
    def fails(case):
        emptied = 0 in case.padded_shape and 0 not in case.shape
        return len(case.shape) == 3 and any(case.pads[0]) and emptied

    smallest = shrunk(Case([2, 1, 2], [(1, 1), (0, 0), (-1, -1)]), fails)
    assert (smallest.shape, smallest.pads) == ((1, 1, 1), ((0, -1), (0, 0), (0, 0)))


@settings(max_examples=40)
@given(cases())
def test_it_only_descends_and_never_makes_an_ordinary_case_open(case):
    def fails(other):
        assert not other.validation_error()
        assert order(other) < order(case)
        if case.category == "ordinary":
            assert other.category == "ordinary"
        return sum(other.padded_shape) % 3 == sum(case.padded_shape) % 3

    smallest = shrunk(case, fails, thorough=False)
    assert smallest == case or fails(smallest)
