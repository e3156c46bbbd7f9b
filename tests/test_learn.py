"""Fitting a clause to cases whose failures follow a known rule. No backend runs."""

import random

import pytest

from padfuzz import Case
from padfuzz.triage.learn import EVEN, OUTLINE, STRICT, Evidence, broken_conditions


def drawn(seed, count=200):
    rng = random.Random(seed)
    return [
        Case(
            [rng.randint(4, 40)],
            [(rng.randint(0, 3), rng.randint(0, 3))],
            rng.choice(["constant", "edge", "reflect", "wrap"]),
            rng.choice(["float32", "int32"]),
        )
        for _ in range(count)
    ]


def evidence_of(fails):
    evidence = Evidence(("pad",))
    for case in drawn(0):
        evidence.add(case, fails(case))
    return evidence


def bits(evidence, wanted):
    return sum(bit for case, bit in evidence.cases.items() if wanted(case))


@pytest.mark.parametrize(
    ("rule", "conditions"),
    [
        (lambda c: True, 0),
        (lambda c: c.mode == "wrap", 1),
        (lambda c: c.mode != "constant", 1),
        (lambda c: c.shape[0] >= 17, 1),
        (lambda c: c.shape[0] % 4 == 3, 1),
        (lambda c: c.mode == "edge" and c.dtype == "int32", 2),
    ],
)
def test_the_clause_is_short_and_holds_on_cases_that_it_has_not_seen(rule, conditions):
    evidence = evidence_of(rule)
    clause, inside = evidence.fit(evidence.failing, EVEN)
    assert inside == evidence.failing
    assert len(clause.conditions) == conditions
    assert [case for case in drawn(1) if clause.holds(case) != rule(case)] == []


def test_one_exception_buys_no_upper_limit():
    odd = Case([41], [(1, 1)], "wrap")
    evidence = evidence_of(lambda case: case.mode == "wrap")
    evidence.add(odd, False)
    clause, _ = evidence.fit(evidence.failing, EVEN)
    assert clause.conditions == (("pad.mode", "in", ("wrap",)),)


def test_of_two_faults_the_clause_is_that_of_the_case_that_must_be_inside():
    def first(case):
        return case.mode == "wrap" and case.dtype == "int32"

    def second(case):
        return case.mode == "edge" and case.dtype == "float32"

    evidence = evidence_of(lambda case: first(case) or second(case))
    for fault in (first, second):
        own = evidence.cases[next(filter(fault, evidence.cases))]
        assert evidence.fit(own, STRICT).cases == bits(evidence, fault)


def test_an_outline_takes_in_a_region_where_half_of_the_cases_pass():
    coin = random.Random(2)
    evidence = evidence_of(lambda case: case.mode == "wrap" and coin.random() < 0.5)
    own = evidence.cases[evidence.among(evidence.failing)[0]]
    inside = evidence.among(evidence.fit(own, OUTLINE).cases)
    assert {case.mode for case in inside} == {"wrap"}
    assert set(inside) >= set(evidence.among(evidence.failing))
    assert evidence.failing & ~evidence.fit(own, STRICT).cases


def test_cases_that_are_left_out_do_not_narrow_the_clause():
    evidence = evidence_of(lambda case: case.mode == "wrap" and case.dtype == "int32")
    floats = bits(evidence, lambda case: case.dtype == "float32")
    clause, _ = evidence.fit(evidence.failing, leave=floats)
    assert clause.conditions == (("pad.mode", "in", ("wrap",)),)


def test_the_conditions_that_a_case_breaks_are_named_by_position():
    evidence = evidence_of(lambda case: case.mode == "wrap" and case.dtype == "int32")
    broken = broken_conditions(evidence.fit(evidence.failing).clause)
    assert broken(Case([4], [(1, 1)], "wrap", "int32")) == ()
    assert broken(Case([4], [(1, 1)], "edge", "float32")) == (0, 1)
