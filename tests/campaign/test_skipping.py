"""After a crash the search skips similar cases, and no others."""

from padfuzz import Case
from padfuzz.campaign.skipping import Skipper
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome, Tensor


def cases(batch, mode="edge", count=10):
    return [Case([batch, size], [(0, 0), (1, 1)], mode) for size in range(2, 2 + count)]


def crash(skipper, case):
    skipper.note(Trial(case, Outcome(Ending.CRASH, "killed by SIGABRT"), Kind.CRASH), [])


def survive(skipper, case):
    y = Tensor(case.forms[-1].shape, case.dtype, b"")
    skipper.note(Trial(case, Outcome(Ending.OK, y=y)), [])


def after_a_crash(case):
    skipper = Skipper(forks=True)
    crash(skipper, case)
    return skipper


def test_a_crash_with_an_empty_axis_skips_only_cases_that_have_one():
    skipper = after_a_crash(cases(batch=0)[0])
    assert skipper.kept(cases(batch=0) + cases(batch=2), []) == cases(batch=2)


def test_an_empty_axis_is_not_blamed_once_a_case_has_survived_one():
    skipper = after_a_crash(cases(batch=0)[0])
    survive(skipper, cases(batch=0)[1])
    assert skipper.kept(cases(batch=2), []) == []


def test_a_refusal_does_not_count_as_surviving():
    skipper = after_a_crash(cases(batch=0)[0])
    skipper.note(Trial(cases(batch=0)[1], Outcome(Ending.REFUSED, "no")), [])
    assert skipper.kept(cases(batch=2), []) == cases(batch=2)


def test_a_crash_of_a_plain_case_skips_its_mode_and_no_other():
    skipper = after_a_crash(cases(batch=2)[0])
    others = cases(batch=2, mode="wrap")
    assert skipper.kept(cases(batch=3) + others, []) == others


def test_some_cases_still_run_and_fewer_after_each_crash():
    many = cases(batch=2, count=200)
    skipper = after_a_crash(many[0])
    first = skipper.kept(many, [])
    crash(skipper, first[0])
    assert 0 < len(skipper.kept(many, [])) < len(first) < len(many)


def after_empty_inputs_crash_in_three_modes(forks):
    skipper = Skipper(forks)
    for mode in ("edge", "wrap", "reflect"):
        crash(skipper, cases(batch=0, mode=mode)[0])
    return skipper


def test_where_a_restart_is_slow_a_feature_that_crashes_in_several_sorts_is_skipped_in_all():
    skipper = after_empty_inputs_crash_in_three_modes(forks=False)
    empty = cases(batch=0, mode="constant", count=100)
    plain = cases(batch=2, mode="constant")
    assert 0 < len(skipper.kept(empty, [])) < 10
    assert skipper.kept(plain, []) == plain


def test_where_a_worker_is_forked_each_sort_is_tried_for_itself():
    skipper = after_empty_inputs_crash_in_three_modes(forks=True)
    empty = cases(batch=0, mode="constant")
    assert skipper.kept(empty, []) == empty


def test_a_feature_that_as_many_sorts_survive_is_not_skipped_in_others():
    skipper = after_empty_inputs_crash_in_three_modes(forks=False)
    for mode in ("edge", "wrap", "reflect"):
        survive(skipper, cases(batch=0, mode=mode)[1])
    empty = cases(batch=0, mode="constant")
    assert skipper.kept(empty, []) == empty
