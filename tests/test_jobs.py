"""The order in which triage's jobs get their runs. No backend runs."""

import itertools

import pytest

from padfuzz import Case
from padfuzz.campaign.timeshare import Turns
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.triage.bucket import Failure
from padfuzz.triage.jobs import Due, Jobs, Stage
from padfuzz.triage.naming import Namer
from padfuzz.triage.steps import BackendInfo, Request
from padfuzz.triage.triage import Triage
from padfuzz_backends.contract import Contract

CASE = Case([3], [(1, 1)])
BATCH = 100


def passing(request):
    return [Trial(case, Outcome(Ending.OK)) for case in request.cases]


class Work:
    """Jobs that each ask for some batches of runs. `log` has a job's name for each batch."""

    def __init__(self, forks=True):
        self.due = {}
        self.log = []
        self.jobs = Jobs(self.due.values, forks)

    def add(self, name, stage, batches=1, share=None):
        def steps():
            for _ in range(batches):
                yield Request([CASE] * BATCH)
                self.log.append(name)
            del self.due[name]

        self.due[name] = Due(stage, ("share", share or name), name, steps)

    def run(self, batches=None):
        while self.jobs.stage() is not None and len(self.log) != batches:
            self.jobs.step(passing)
        return self.log


def test_the_more_urgent_stage_goes_first():
    work = Work()
    work.jobs.completing_share = 0
    names = ["RECALL", "CRASH", "ORDINARY_CALL", "NEW_SYMPTOM", "SHRINK", "REOPEN"]
    names += ["LEADER", "FOLLOWER", "AUDIT"]
    for name in reversed(names):
        work.add(name, Stage[name])
    assert work.run() == names


def test_a_crash_waits_for_an_ordinary_call_where_workers_are_slow_to_start():
    work = Work(forks=False)
    work.add("crash", Stage.CRASH)
    work.add("ordinary", Stage.ORDINARY_CALL)
    assert work.run() == ["ordinary", "crash"]


def test_a_share_with_many_jobs_gets_no_more_runs_than_a_share_with_one():
    work = Work()
    for number in range(5):
        work.add(f"conv {number}", Stage.SHRINK, batches=100, share="conv")
    work.add("pad", Stage.SHRINK, batches=100)
    log = work.run(batches=80)
    assert log.count("pad") == 40
    assert {log.count(f"conv {number}") for number in range(5)} == {8}


def test_endless_shrinking_leaves_findings_their_share_of_the_runs():
    work = Work()
    work.add("shrink", Stage.SHRINK, batches=1000)
    work.add("complete", Stage.FOLLOWER, batches=1000)
    log = work.run(batches=200)
    assert log[0] == "shrink"
    assert log.count("complete") / log.count("shrink") == work.jobs.completing_share


def test_findings_are_completed_one_at_a_time_in_the_order_found():
    work = Work()
    work.add("shrink", Stage.SHRINK, batches=1000)
    for name in ("first", "second", "third"):
        work.add(name, Stage.LEADER, batches=10)
    completed = [name for name in work.run(batches=200) if name != "shrink"]
    assert [name for name, _ in itertools.groupby(completed)] == ["first", "second", "third"]


def test_an_audit_gives_way_at_once_to_other_work():
    work = Work()
    work.add("audit", Stage.AUDIT, batches=2)
    work.run(batches=1)
    work.add("shrink", Stage.SHRINK)
    assert work.run() == ["audit", "shrink", "audit"]


def test_a_step_that_is_cut_short_goes_on_with_the_cases_that_are_left():
    def out_of_time(request):
        raise OutOfTime

    work = Work()
    work.add("shrink", Stage.SHRINK)
    work.jobs.step(passing)  # the first step only starts the job
    assert not work.jobs.step(lambda request: passing(request)[:30])
    with pytest.raises(OutOfTime):
        work.jobs.step(out_of_time)
    assert work.jobs.step(passing)
    assert work.jobs.runs == BATCH


@pytest.mark.parametrize(
    "exotic",
    [
        Case([3], [(1, 1)], "wrap", "int8"),
        Case([0, 3], [(0, 0), (1, 1)], "wrap"),
        Case([3], [(1, 1)], "wrap", observe="gradient"),
    ],
)
def test_the_failure_of_an_ordinary_call_is_shrunk_before_an_exotic_one(exotic):
    backend_info = BackendInfo(Contract(source="a test"), "fast", forks=True)
    triage = Triage(backend_info, Namer("kernel"), explore=False)
    ordinary = Case([3], [(1, 1)], "edge")
    for case in (exotic, ordinary):
        triage.file(Failure(Trial(case, Outcome(Ending.REFUSED, "no"), Kind.REFUSED)))
    assert triage.jobs.stage() is Stage.ORDINARY_CALL
    asked = []
    while not asked:
        triage.jobs.step(lambda request: asked.extend(request.cases) or [])
    assert asked == [ordinary]


def test_late_in_a_timed_run_completing_does_not_starve_the_reopening_of_buckets():
    turns = Turns(counted=False)
    turns.searched(60, cases=1)
    work = Work()
    work.jobs.completing_share = turns.completing_share
    work.jobs.overtaking = turns.overtaking
    work.add("shrink", Stage.SHRINK, batches=1000)
    work.add("complete", Stage.LEADER, batches=1000)
    work.add("reopen", Stage.REOPEN, batches=10)
    log = work.run(batches=60)
    assert log.count("reopen") == 10
    assert log.count("complete") > log.count("shrink") > 10


def test_a_restart_counts_for_fewer_runs_where_each_run_is_slow():
    def crashing(request):
        return [Trial(case, Outcome(Ending.CRASH)) for case in request.cases]

    def charged(fast):
        work = Work()
        jobs = Jobs(work.due.values, forks=False, fast=fast)
        work.add("a crash", Stage.SHRINK)
        while not jobs.step(crashing):
            pass
        return jobs.runs

    assert BATCH < charged(fast=False) < charged(fast=True) / 10


@pytest.mark.parametrize(("forks", "before_the_other"), [(True, 100), (False, 5)])
def test_a_job_that_keeps_asking_for_slow_fresh_workers_gives_way(forks, before_the_other):
    work = Work(forks)

    def steps():
        for _ in range(100):
            yield Request([CASE], fresh=True)
            work.log.append("fresh")
        del work.due["fresh"]

    work.due["fresh"] = Due(Stage.SHRINK, ("share", "fresh"), "fresh", steps)
    work.add("other", Stage.SHRINK)
    assert work.run().index("other") == before_the_other
