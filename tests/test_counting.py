"""Every discrepancy that is seen ends in exactly one count. No backend runs."""

from dataclasses import replace

from padfuzz import Case
from padfuzz.model.finding import Record
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.result import Discrepancies
from padfuzz.triage.bucket import Failure
from padfuzz.triage.counting import Accounts
from padfuzz.triage.fault import Fault
from padfuzz.triage.filing import Filing


def refusal(size, mode="edge"):
    return Trial(Case([size], [(1, 1)], mode), Outcome(Ending.REFUSED, "no"), Kind.REFUSED)


def new_fault(trial):
    return Fault("new", Kind.REFUSED, trial)


def known_fault(trial):
    record = Record("known", "kernel", "1", Kind.REFUSED, None)
    return Fault("known", Kind.REFUSED, trial, record=record)


def waiting(filing):
    return sum(suspect.count for suspect in filing.suspects("kernel"))


def test_each_failure_is_known_or_the_baselines_or_waits_as_a_suspect():
    filing = Filing(explore=True)
    filing.faults.append(known_fault(refusal(3)))
    filing.file(Failure(refusal(3), count=2))
    filing.file(Failure(replace(refusal(4), inherited=True), count=3))
    filing.file(Failure(refusal(5, "wrap"), count=4))
    assert filing.counts == Discrepancies(seen=9, known=2, baseline=3)
    assert waiting(filing) == 4
    assert filing.sightings == {"known": 2}


def test_a_new_fault_takes_its_buckets_failures_and_no_others():
    filing = Filing(explore=True)
    first = filing.file(Failure(refusal(3)))
    filing.file(Failure(refusal(4)))
    filing.file(Failure(refusal(4, "wrap")))
    filing.settle(first, new_fault(first.trial))
    filing.file(Failure(refusal(5)))
    assert filing.counts == Discrepancies(seen=4, findings=3)
    assert waiting(filing) == 1


def test_a_known_fault_takes_only_the_failure_that_was_traced_to_it():
    filing = Filing(explore=True)
    first = filing.file(Failure(refusal(3)))
    filing.file(Failure(refusal(4)))
    filing.settle(first, known_fault(first.trial))
    assert filing.counts == Discrepancies(seen=2, known=1)
    assert waiting(filing) == 1


def test_a_count_moves_between_faults_and_keeps_the_total():
    accounts = Accounts()
    known, new = known_fault(refusal(3)), new_fault(refusal(4))
    accounts.count_seen(3)
    accounts.count_for(known, 3)
    accounts.move_count(known, to=new)
    assert accounts.counts == Discrepancies(seen=3, findings=1, known=2)
    assert accounts.sightings == {"known": 2, "new": 1}
    accounts.move_count(new, to=known)
    assert accounts.counts == Discrepancies(seen=3, known=3)


def test_failures_that_are_handed_over_keep_their_number():
    filing = Filing(explore=True)
    filing.file(Failure(refusal(3), count=3))
    assert filing.hand_over() == [refusal(3)] * 3
    assert waiting(filing) == 0
