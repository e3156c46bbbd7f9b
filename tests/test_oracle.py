"""The oracle and the judge, against answers worked out on paper."""

import enum
import math

import numpy as np
import pytest
from hypothesis import given

from padfuzz import Case, expected
from padfuzz.model.judge import Kind, judge
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.strategies import cases
from padfuzz_backends import Binding, Contract
from tests.user import windowed

ANY = Contract("a test")


@pytest.mark.parametrize(
    ("mode", "n", "pads", "sound"),
    [
        ("constant", 3, (1, 2), [[0, 1, 2, 3, 0, 0]]),
        ("constant", 2, (-3, 3), [[0, 0]]),
        ("constant", 0, (1, 1), [[0, 0]]),
        ("edge", 3, (2, 1), [[1, 1, 1, 2, 3, 3]]),
        ("edge", 2, (-2, 1), [[2]]),
        ("reflect", 3, (2, 2), [[3, 2, 1, 2, 3, 2, 1]]),
        ("reflect", 3, (0, 3), [[1, 2, 3, 2, 1, 2]]),
        ("reflect", 1, (1, 2), [[1, 1, 1, 1]]),
        ("reflect", 3, (-1, 2), [[2, 3, 2, 1], [2, 3, 2, 3]]),
        ("symmetric", 2, (3, 3), [[2, 2, 1, 1, 2, 2, 1, 1]]),
        ("wrap", 3, (1, 4), [[3, 1, 2, 3, 1, 2, 3, 1]]),
        ("wrap", 4, (-1, 2), [[2, 3, 4, 1, 2], [2, 3, 4, 2, 3]]),
        ("wrap", 2, (-1, -1), [[]]),
        ("wrap", 2, (-1, -2), []),
        ("edge", 0, (0, 1), []),
    ],
)
def test_one_axis(mode, n, pads, sound):
    assert [result.tolist() for result in expected(Case([n], [pads], mode))] == sound


@pytest.mark.parametrize(
    ("mode", "shape", "pads", "category"),
    [
        ("reflect", [3], [(2, 2)], "ordinary"),
        ("reflect", [3], [(0, 3)], "open"),
        ("wrap", [3], [(3, 3)], "ordinary"),
        ("symmetric", [3], [(4, 0)], "open"),
        ("edge", [1], [(500, 0)], "ordinary"),
        ("constant", [0], [(1, 1)], "ordinary"),
        ("constant", [3], [(0, -1)], "open"),
        ("reflect", [0, 3], [(0, 0), (1, 1)], "ordinary"),
        ("edge", [0, 0], [(0, 0), (1, 1)], "open"),
        ("edge", [2, 0], [(0, 0), (1, 1)], "invalid"),
        ("constant", [0, 3], [(0, 0), (-2, -2)], "invalid"),
        ("wrap", [], [], "ordinary"),
    ],
)
def test_classes(mode, shape, pads, category):
    assert Case(shape, pads, mode).category == category


@given(cases(classes=["ordinary"], dtypes=["int64", "float32"]))
def test_ordinary_cases_match_numpy(case):
    fill = {"constant_values": case.value} if case.mode == "constant" else {}
    (result,) = expected(case)
    np.testing.assert_array_equal(result, np.pad(case.input(), case.pads or 0, case.mode, **fill))


@pytest.mark.parametrize(
    ("route", "result"),
    [("pad-maxpool", [0, -1, -2]), ("pad-averagepool", [-0.5, -1.5, -2.5]), ("conv", [-2, -5, -8])],
)
def test_operators(route, result):
    case = windowed(route, [2], [1, 1, 3], [(0, 0), (0, 0), (1, 0)], data="negative")
    assert expected(case)[0].ravel().tolist() == result


def verdict(case, y, grad=None, contract=ANY):
    extras = {} if grad is None else {"grad": Tensor.of(grad)}
    return judge(case, Outcome(Ending.OK, y=Tensor.of(y), extras=extras), contract).kind


def test_bits_are_compared_with_all_nans_equal():
    other_nan = np.array([0xFFC00123], np.uint32).view(np.float32)
    assert verdict(Case([1], [(0, 0)], data=[np.nan]), other_nan) is None
    assert verdict(Case([1], [(0, 0)], data=[-0.0]), np.float32([0])) is Kind.WRONG_VALUES
    assert verdict(Case([1], [(0, 0)]), np.nextafter(np.float32([1]), 2)) is Kind.WRONG_VALUES
    half_nan = Case([1], [(0, 0)], dtype="complex64", data=[complex(np.nan, 1)])
    assert verdict(half_nan, np.complex64([complex(np.nan, 2)])) is Kind.WRONG_VALUES


def test_the_gradient_must_follow_the_reading_that_the_output_took():
    case = Case([3], [(-1, 1)], "wrap", observe="gradient")
    pads_first, crops_first = np.float32([2, 3, 1]), np.float32([2, 3, 2])
    assert verdict(case, pads_first, np.float32([3, 1, 2])) is None
    assert verdict(case, crops_first, np.float32([0, 4, 2])) is None
    assert verdict(case, crops_first, np.float32([3, 1, 2])) is Kind.WRONG_GRADIENT


@pytest.mark.parametrize(
    ("pads", "binds", "kind"),
    [
        ((0, 1), False, Kind.REFUSED),
        ((0, -1), False, None),
        ((0, -1), True, Kind.REFUSED),
        ((1, -1), True, None),
        ((0, 9), True, None),
        ((0, -9), True, None),
    ],
)
def test_when_a_refusal_is_a_fault(pads, binds, kind):
    contract = Contract("a test", binding=[Binding("crop", ["wrap"], "its docs")] * binds)
    assert judge(Case([3], [pads], "wrap"), Outcome(Ending.REFUSED), contract).kind is kind


@pytest.mark.parametrize(("pads", "kind"), [((1, -1), Kind.REFUSED), ((5, -4), None)])
def test_a_constant_pad_of_mixed_signs_is_owed_where_crops_are(pads, kind):
    contract = Contract("a test", binding=[Binding("crop", ["constant"], "its docs")])
    assert judge(Case([3], [pads]), Outcome(Ending.REFUSED), contract).kind is kind


def test_cases_are_equal_only_if_they_are_the_same_call():
    def case(mode="constant", pad=-1, value=0.0):
        return Case([3], [(pad, 0)], mode, value=value)

    class Mode(enum.StrEnum):
        CONSTANT = "constant"

    assert len({case(), case(Mode.CONSTANT), case(np.str_("constant")), case(value=0)}) == 1
    assert case(value=math.nan) == case(value=-math.nan)
    assert len({hash(case()), hash(case(pad=-2)), hash(case(value=-0.0))}) == 3
