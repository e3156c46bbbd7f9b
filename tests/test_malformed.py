"""Calls whose arguments do not fit together must be refused, and never crash."""

import itertools

import pytest

from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind, judge
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.support import outside
from padfuzz.report import words
from padfuzz_backends.adapters import numpy_, torch_
from tests.needs import needs
from tests.user import command


def call(shape, wrong, pads=(), mode="constant", entry="public", **fields):
    op = {"op": "malformed", "wrong": wrong, "pads": pads, "mode": mode, **fields}
    return Case(shape, ops=[op], options={"entry": entry})


WRONG_RANK = call([9, 9, 0], "gradient", [(1, 1)], "edge", "raw", other=[9, 7, 10, 9, 9])


def test_a_backward_pass_of_the_wrong_rank_must_be_refused():
    contract = torch_.TorchCpu.contract
    assert judge(WRONG_RANK, Outcome(Ending.REFUSED), contract).passed
    crash = judge(WRONG_RANK, Outcome(Ending.CRASH, "killed by SIGSEGV"), contract)
    assert crash.kind is Kind.CRASH
    assert "is padded to [9, 7, 10, 9, 11]" in words.why(crash, contract)


@pytest.mark.parametrize(
    ("wrong", "fields", "cause"),
    [
        ("length", {"pads": [(1, 1)]}, "is the right number"),
        ("odd", {}, "needs a pair"),
        ("fill", {"pads": [(1, 1)], "other": [2]}, "a fill for each side"),
        ("gradient", {"pads": [(1, 1)], "other": [1]}, "has the right shape"),
        ("colour", {}, "is not one of length"),
    ],
)
def test_a_call_that_is_not_malformed_cannot_be_called_so(wrong, fields, cause):
    with pytest.raises(BadInput, match=cause):
        call([3], wrong, **fields)


def test_a_list_that_a_library_has_a_meaning_for_is_not_sent_to_it():
    one_pair, none = call([2, 3], "length", [(1, 1)]), call([2, 3], "length")
    assert outside(one_pair, numpy_.Numpy.contract) and not outside(none, numpy_.Numpy.contract)
    assert outside(one_pair, torch_.TorchCpu.contract) and outside(none, torch_.TorchCpu.contract)


@pytest.mark.parametrize(
    ("kind", "impact"),
    [(Kind.CRASH, "low"), (Kind.ACCEPTED_INVALID, "low"), (Kind.OUT_OF_BOUNDS, "medium")],
)
def test_its_impact_is_low_unless_memory_is_at_stake(kind, impact):
    assert Finding("a", "b", kind, None, Status.NEW, WRONG_RANK).impact == impact


def test_it_is_a_small_share_of_a_search():
    cases = list(itertools.islice(Stream(torch_.TorchCpu.contract, "0"), 3000))
    assert 0 < sum(case.malformed for case in cases) < len(cases) / 20


def test_numpy_refuses_them_all_and_that_is_a_whole_job(tmp_path):
    only = ("--only", "ops=malformed", "--cases", 200, "--jobs", 1, "--seed", 0)
    done = command(tmp_path, "fuzz", "-b", "numpy", *only)
    assert (done.status, "200 refused" in done.out) == (0, True)


def test_torch_refuses_them_at_its_public_entries_but_not_at_a_raw_one():
    needs("torch-cpu")
    with Runner(spec.parse("torch-cpu")) as runner:
        stream = Stream(runner.contract, "0", aim=Aim({"ops": ["malformed"]}))
        public = [c for c in itertools.islice(stream, 200) if ("entry", "raw") not in c.options]
        assert {trial.outcome.ending for trial in runner.trials(public)} == {Ending.REFUSED}
        assert {case.ops[0]["wrong"] for case in public} == {"length", "odd", "fill", "gradient"}
        assert runner.trial(WRONG_RANK).fatal
