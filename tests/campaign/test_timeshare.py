"""How a search shares out its time."""

import math
from collections import Counter

import pytest

from padfuzz.campaign import timeshare
from padfuzz.campaign.timeshare import Account, Closing, Priority, Turns
from padfuzz.model.result import Tally
from padfuzz.triage.jobs import Stage


@pytest.mark.parametrize(
    ("limits", "cores", "searchers"),
    [
        ([math.inf], 4, [4]),
        ([math.inf] * 3, 2, [1, 1, 1]),
        ([math.inf, 3, 1], 16, [12, 3, 1]),
        ([3], 16, [3]),
    ],
)
def test_cores_that_a_heavy_backend_cannot_use_go_to_the_others(limits, cores, searchers):
    assert timeshare.searchers_wanted(limits, cores) == searchers


def charge(account, seconds, cell):
    before = account.charged
    account.charge(seconds, Tally(coverage=Counter({cell: 50}), compared=50))
    return account.charged - before


def test_another_dtype_is_nothing_new_but_another_mode_is():
    account = Account()
    assert charge(account, 1, "pad/edge/float32/ordinary") == 1
    assert charge(account, 1, "pad/edge/int8/ordinary") == 10
    assert charge(account, 1, "pad/wrap/int8/ordinary") == 1


def test_a_long_task_gives_up_its_core_and_pays_half_from_then_on():
    assert timeshare.holds_a_core(1) and not timeshare.holds_a_core(3)
    assert charge(Account(), 12, "pad/edge/float32/ordinary") == 2 + 5


def test_an_undecided_backend_goes_first_but_only_to_triage():
    undecided, behind, ahead = Priority(5, undecided=True), Priority(1), Priority(9)
    assert sorted([ahead, behind, undecided], key=timeshare.urgency) == [undecided, behind, ahead]
    assert not timeshare.may_search(undecided, [behind])
    assert timeshare.may_search(undecided, [ahead])
    assert timeshare.may_search(undecided._replace(counted=True), [behind])


def test_every_backend_gets_a_turn_in_memory_before_the_end():
    assert timeshare.turn_in_memory(60, backends=5, room=2, counted=False) == 20
    assert timeshare.turn_in_memory(3600, backends=5, room=2, counted=False) == 120


def test_one_searcher_does_all_of_a_counted_run():
    assert timeshare.turn_in_memory(60, backends=5, room=2, counted=True) == math.inf
    assert not timeshare.needs_a_searcher(counted=True, here=0, anywhere=1, wanted_here=4)
    assert timeshare.needs_a_searcher(counted=False, here=0, anywhere=1, wanted_here=4)


def triage_per_second_of_search(turns, stage, backlog=0):
    """Over the next 30 seconds."""
    searched = triaged = 0
    while searched + triaged < 30:
        if turns.triage_is_next:
            turns.triaged(stage, 0.03, runs=1, backlog=backlog)
            triaged += 0.03
        else:
            turns.searched(0.01, cases=1)
            searched += 0.01
    return pytest.approx(triaged / searched, rel=0.01)


@pytest.mark.parametrize("stage", Stage)
def test_the_search_keeps_half_of_the_time_while_failures_wait(stage):
    assert triage_per_second_of_search(Turns(counted=False), stage, backlog=50) == 1


def test_completing_findings_gets_a_larger_share_late_in_a_timed_run():
    turns = Turns(counted=False)
    assert triage_per_second_of_search(turns, Stage.LEADER) == 0.25
    turns.searched(60, cases=1)
    turns.searched(0, cases=1)  # triage had no work, so it loses its credit
    assert triage_per_second_of_search(turns, Stage.LEADER) == 2


def test_the_turns_of_a_counted_run_never_depend_on_the_clock():
    def sequence(seconds):
        turns, taken = Turns(counted=True), []
        for _ in range(100):
            taken.append((turns.triage_is_next, turns.completing_share))
            if turns.triage_is_next:
                turns.triaged(Stage.LEADER, seconds, runs=7, backlog=0)
            else:
                turns.searched(seconds, cases=3)
        return taken

    assert sequence(0.001) == sequence(1000)
    assert set(sequence(1000)) == {(True, 0.25), (False, 0.25)}


def test_a_run_with_only_known_faults_slows_and_then_stops_before_its_end():
    moments = [Closing(60, left, knows_faults=True) for left in (30, 15, 7.5, 2)]
    assert [one.batch(256) for one in moments] == [256, 256, 32, 1]
    assert [one.search_is_over for one in moments] == [False, False, False, True]


def test_near_the_end_the_search_waits_for_triage():
    assert [Closing(60, left, backlog=1).batch(256) for left in (30, 10)] == [256, 0]


@pytest.mark.parametrize(
    "closing",
    [
        Closing(60, 1),
        Closing(60, 1, knows_faults=True, backlog=1, has_new_fault=True),
        Closing(60, 1, knows_faults=True, backlog=1, counted=True),
    ],
)
def test_other_runs_search_at_full_speed_to_the_end(closing):
    assert (closing.batch(256), closing.search_is_over) == (256, False)


def test_the_last_seconds_are_not_spent_on_explained_failures():
    assert all(map(Closing(60, 10).allows, Stage))
    assert {s for s in Stage if not Closing(60, 1).allows(s)} == {Stage.REOPEN, Stage.AUDIT}
