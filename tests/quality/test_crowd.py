"""A runtime with forty faults at once, a third of them in chains."""

import pytest

from padfuzz.store import corpus
from tests.planted import crowd, operators
from tests.planted.search import search

CASES, LATER = 70_000, 30_000
LEFT_OUT = crowd.FAULTS[1::4]


def without(fault):
    return [name for name in crowd.FAULTS if name != fault]


def shows(run, fault):
    news = [finding for finding in run.findings if finding.status == "new"]
    return [fault] in crowd.shown(news, [fault]).values()


def test_nearly_every_fault_gets_a_finding_of_its_own(tmp_path):
    chains = [name for name in crowd.FAULTS if operators.FAULTS[name]["ops"][1:]]
    assert (len(crowd.FAULTS), len(chains), len(LEFT_OUT)) == (40, 13, 10)
    score = crowd.score(search(crowd.write(tmp_path), CASES, seed=1, timeout=30).findings)
    assert len(score.own) >= 36, set(crowd.FAULTS) - score.own
    assert score.findings <= 2 and score.groups <= 1.4


@pytest.mark.parametrize("fault", LEFT_OUT)
def test_the_one_fault_that_is_not_accepted_fails_the_run(tmp_path, fault):
    """The search keeps to its operators, where the other faults could hide it."""
    aim = {"ops": tuple(operators.FAULTS[fault]["ops"]), "timeout": 30}
    before = search(crowd.write(tmp_path, without(fault)), 3000, seed=1, **aim)
    corpus.accept(before, [], tmp_path / "corpus")
    accepted = corpus.read([tmp_path / "corpus"]).entries
    later = search(crowd.write(tmp_path), 5000, seed=2, corpus=accepted, **aim)
    assert later.exit_status == 1 and shows(later, fault)


@pytest.mark.parametrize("fault", LEFT_OUT)
def test_the_one_fault_that_a_baseline_lacks_fails_the_run(tmp_path, fault):
    old = crowd.write(tmp_path / "old", without(fault))
    run = search(crowd.write(tmp_path / "new"), LATER, seed=2, timeout=30, baseline=old, after=1000)
    assert run.exit_status == 1 and shows(run, fault)


def test_equal_builds_are_green(tmp_path):
    new, old = (crowd.write(tmp_path / name) for name in ("new", "old"))
    run = search(new, LATER, seed=2, timeout=30, baseline=old)
    counts = run.backends[new].discrepancies
    assert run.exit_status == 0 and counts.baseline == counts.seen > 500
