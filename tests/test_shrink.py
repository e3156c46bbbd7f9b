"""The shrinker alone, against predicates whose smallest case is known."""

import math

import pytest
from hypothesis import given, settings

from padfuzz import Case
from padfuzz.model import edit, features
from padfuzz.model.order import order
from padfuzz.strategies import cases
from padfuzz.triage.passes import passes_for
from padfuzz.triage.shrink import shrink, shrink_now
from padfuzz.triage.steps import Request
from tests.user import axes_of

BIG = Case([3, 40, 9], [(1, 2), (7, 39), (0, 3)], "reflect", "int16", 0, "negative", "transposed")


def shrunk(case, fails, thorough=True):
    return shrink_now(case, fails, passes_for(thorough, {})).case


def recording(answer):
    """A predicate, and the list of the cases that it is asked about."""
    asked = []

    def fails(case):
        asked.append(case)
        return answer(case)

    return fails, asked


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


@pytest.mark.parametrize("thorough", [False, True])
def test_numbers_that_are_tied_across_axes_shrink_together(thorough):
    def fails(case):
        """ONNX's begins and ends are read as pairs, which gives another shape that is not empty."""
        (pool,) = case.chain
        if len(pool.kernel) != 2 or pool.kernel[0] != pool.kernel[1]:
            return False
        misread = edit.with_op(case, 0, pool.but(pads=tuple(zip(*pool.pads))))
        shape = misread.forms[-1].shape
        return 0 not in shape and shape != case.forms[-1].shape

    pool = {"op": "max-pool", "kernel": [6, 6], "pads": [[1, 4], [5, 1]]}
    smallest = shrunk(Case([1, 1, 1, 1], ops=[pool]), fails, thorough)
    assert (smallest.shape, smallest.chain[0].kernel) == ((1, 1, 2, 2), (2, 2))
    assert sum(map(sum, smallest.pads)) == 1


@pytest.mark.parametrize("plane", [(16, 8), (7, 19), (5, 5, 6)])
def test_a_limit_on_the_cells_of_a_view_shrinks_to_one_case(plane):
    def fails(case):
        viewed = "transpose" in case.names or case.layout == "channels-last"
        pooled = case.forms[-2].shape
        return case.names[-1] == "max-pool" and viewed and math.prod(pooled[2:]) >= 128

    rank = len(plane) + 2
    view = {"op": "transpose", "perm": [0, rank - 1, *range(1, rank - 1)]}
    case = Case([1, *plane, 1], ops=[view, {"op": "max-pool", "kernel": [1] * len(plane)}])
    smallest = shrunk(case, fails)
    assert (smallest.names, smallest.layout) == (("max-pool",), "channels-last")
    assert smallest.shape == (1, 1, 128)


def test_a_fault_with_a_long_period_shrinks_to_its_first_size():
    assert shrunk(Case([123], [(0, 0)]), lambda case: sum(case.shape) % 50 == 23).shape == (23,)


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


def test_a_large_case_has_all_its_axes_cut_in_the_first_attempts():
    fails, asked = recording(lambda case: False)
    shrink_now(Case([3, 200, 301], [(0, 0), (1, 1), (2, 2)], "edge"), fails, max_runs=2)
    # Each size keeps its remainder by 6.
    assert [case.shape for case in asked] == [(3, 8, 7), (3, 20, 19)]


def test_no_case_is_tried_twice():
    fails, asked = recording(lambda case: math.prod(case.shape) > 700)
    assert shrink_now(BIG, fails).minimal
    assert len(set(asked)) == len(asked)


def test_the_limit_counts_only_the_cases_that_were_run():
    fails, asked = recording(lambda case: False if case.dtype == BIG.dtype else None)
    assert shrink_now(BIG, fails, max_runs=12) == (BIG, False)
    run = [case for case in asked if case.dtype == BIG.dtype]
    assert len(run) == 12 < len(asked)


def test_a_stop_keeps_the_best_case_so_far():
    fails, asked = recording(lambda case: True)
    result = shrink_now(BIG, fails, stop=lambda: len(asked) == 2)
    assert len(asked) == 2
    assert result.case == asked[-1] and not result.minimal


def test_the_requests_of_a_predicate_reach_the_caller_and_its_answers_come_back():
    def fails(case):
        (answer,) = yield Request([case])
        return answer

    steps = shrink(BIG, fails)
    request = next(steps)
    with pytest.raises(StopIteration) as end:
        while True:
            request = steps.send([any(after > 1 for _, after in request.cases[0].pads)])
    smallest, minimal = end.value.value
    assert minimal and (smallest.shape, smallest.pads) == ((1,), ((0, 2),))


def test_a_pad_of_an_empty_axis_may_shrink_to_an_oversize_pad():
    fails, asked = recording(lambda case: False)
    shrink_now(Case([0, 0], [(0, 0), (0, 2)], "reflect"), fails)
    assert any("oversize" in features.openings(case) for case in asked)
