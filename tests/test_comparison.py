"""The one comparison of two results of a case."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from padfuzz.model.case import from_json
from padfuzz.model.comparison import Difference, Observation, compare, observe, repeatable, stored
from padfuzz.model.judge import judge
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.model.outputs import Output
from padfuzz_backends.contract import Contract

CASE = from_json({"shape": [4], "pads": [[2, 2]], "mode": "edge"})
RIGHT = [1, 1, 1, 2, 3, 4, 4, 4]


def seen(outcome):
    return observe(judge(CASE, outcome, Contract("the test")))


def giving(cells, **more):
    y = np.array(cells, np.float32)
    return seen(Outcome(Ending.OK, y=Tensor(y.shape, "float32", y.tobytes()), **more))


def refusing(message):
    return seen(Outcome(Ending.REFUSED, message))


ONE_WRONG = [9, *RIGHT[1:]]
RESULTS = {
    "passes": giving(RIGHT),
    "one wrong": giving(ONE_WRONG),
    "another value": giving([8, *RIGHT[1:]]),
    "all NaN": giving([np.nan] * 8),
    "too short": giving(RIGHT[1:]),
    "refused": refusing("ValueError: pads of 2 are too large"),
    "refused otherwise": refusing("ValueError: unknown\x1b[31m mode\nof: padding"),
    "segfault": seen(Outcome(Ending.CRASH, "killed by SIGSEGV")),
    "abort": seen(Outcome(Ending.CRASH, "killed by SIGABRT")),
    "hang": seen(Outcome(Ending.HANG, "gave no answer in 5 s")),
    "unsupported": seen(Outcome(Ending.UNSUPPORTED, "no edge mode")),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_stored_result_is_the_same_as_itself_and_as_no_other(name):
    line = str(repeatable([RESULTS[name]]))
    assert line.isprintable()
    same = [other for other, now in RESULTS.items() if not compare(stored(line), now)]
    assert same == [name]


@pytest.mark.parametrize(
    ("before", "now", "difference"),
    [
        ("one wrong", "another value", Difference.OUTPUT),
        ("refused", "refused otherwise", Difference.WORDS),
        ("segfault", "abort", Difference.WORDS),
        ("one wrong", "too short", Difference.KIND),
        ("passes", "unsupported", Difference.KIND),
    ],
)
def test_it_says_how_far_two_results_differ(before, now, difference):
    assert compare(RESULTS[before], RESULTS[now]) is difference


def test_how_a_worker_dies_of_a_damaged_heap_does_not_count():
    damaged = seen(Outcome(Ending.CRASH, "killed by SIGABRT\nmalloc(): memory corruption (fast)"))
    kept = stored(str(repeatable([RESULTS["abort"], damaged])))
    assert kept.varies and not compare(kept, RESULTS["segfault"])
    assert not compare(RESULTS["segfault"], damaged)
    assert compare(kept, RESULTS["hang"]) is Difference.KIND


def test_numbers_in_an_error_do_not_count():
    assert not compare(RESULTS["refused"], refusing("ValueError: pads of 17 are too large"))


def test_a_flaky_result_excuses_a_pass_and_its_own_failure():
    flaky = stored(str(repeatable([RESULTS["one wrong"], RESULTS["passes"]] * 3)))
    same = [name for name, now in RESULTS.items() if not compare(flaky, now)]
    assert same == ["passes", "one wrong"]


@pytest.mark.parametrize(
    "runs",
    [
        [RESULTS["one wrong"], RESULTS["another value"]],
        [giving(ONE_WRONG, unwritten=True)],
        [giving([1e-41, *RIGHT[1:]])],
    ],
    ids=["varies", "poison", "wild value"],
)
def test_values_that_are_chance_are_not_kept_but_their_number_is(runs):
    kept = stored(str(repeatable(runs)))
    assert not compare(kept, giving([77, *RIGHT[1:]]))
    assert compare(kept, RESULTS["all NaN"]) is Difference.OUTPUT


@pytest.mark.parametrize(
    ("text", "own", "other"),
    [
        ("[7]", RESULTS["too short"], giving(RIGHT[2:])),
        ("at 7c9fa136", RESULTS["another value"], RESULTS["all NaN"]),
        ("7398279d", giving([4, *RIGHT[1:]]), RESULTS["one wrong"]),
    ],
)
def test_what_an_earlier_release_stored_keeps_its_meaning(text, own, other):
    assert not compare(stored(text), own)
    assert compare(stored(text), other)


@pytest.mark.parametrize("text", ["", "wrong", "hang x", "hang size=3", "hang sum=1"])
def test_a_line_that_is_no_result_is_refused(text):
    with pytest.raises(ValueError):
        Observation.parse(text)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**31), st.integers(1, 3000), st.sampled_from(["float32", "float64"]))
def test_a_summary_survives_rounding_and_shows_one_changed_element(seed, size, dtype):
    rng = np.random.default_rng(seed)
    y = (rng.integers(1, 400, size) / 7).astype(dtype)
    kept = Output.parse(str(Output.of(y)))
    rounded = np.nextafter(y, rng.choice([-np.inf, np.inf], size).astype(dtype))
    assert kept.same_as(Output.of(rounded))
    y[rng.integers(size)] += 1 / 7
    assert not kept.same_as(Output.of(y))


def test_the_bits_of_a_nan_do_not_count():
    y = np.array([1, np.nan], np.float32)
    assert Output.of(y, None).same_as(Output.of(np.array([1, -np.nan], np.float32), None))
