"""A runtime with forty faults at once, a third of them in chains."""

import pytest

from padfuzz.store import corpus
from tests.planted import crowd, operators
from tests.planted.search import search

CASES, LATER = 70_000, 30_000
LEFT_OUT = crowd.FAULTS[1::4]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    label = crowd.write(tmp_path_factory.mktemp("crowd"))
    return label, search(label, CASES, seed=1, timeout=30)


def shows(run, fault):
    news = [finding for finding in run.findings if finding.status == "new"]
    return [fault] in crowd.shown(news, [fault]).values()


@pytest.mark.xdist_group("accepted")
def test_nearly_every_fault_gets_a_finding_of_its_own(first):
    chains = [name for name in crowd.FAULTS if operators.FAULTS[name]["ops"][1:]]
    assert (len(crowd.FAULTS), len(chains), len(LEFT_OUT)) == (40, 13, 10)
    score = crowd.score(first[1].findings)
    assert len(score.own) >= 36, set(crowd.FAULTS) - score.own
    assert score.findings <= 2 and score.groups <= 1.4


@pytest.mark.xdist_group("accepted")
@pytest.mark.parametrize("fault", LEFT_OUT)
def test_the_one_fault_that_is_not_accepted_fails_the_run(first, tmp_path, fault):
    label, run = first
    others = [name for name, faults in crowd.shown(run.findings, [fault]).items() if not faults]
    corpus.accept(run, others, tmp_path)
    later = search(label, LATER, seed=2, timeout=30, corpus=corpus.read([tmp_path]).entries)
    assert later.exit_status == 1 and shows(later, fault)


@pytest.mark.parametrize("fault", LEFT_OUT)
def test_the_one_fault_that_a_baseline_lacks_fails_the_run(tmp_path, fault):
    old = crowd.write(tmp_path / "old", [name for name in crowd.FAULTS if name != fault])
    run = search(crowd.write(tmp_path / "new"), LATER, seed=2, timeout=30, baseline=old)
    assert run.exit_status == 1 and shows(run, fault)


def test_equal_builds_are_green(tmp_path):
    new, old = (crowd.write(tmp_path / name) for name in ("new", "old"))
    run = search(new, LATER, seed=2, timeout=30, baseline=old)
    counts = run.backends[new].discrepancies
    assert run.exit_status == 0 and counts.baseline == counts.seen > 500
