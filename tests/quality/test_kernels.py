"""What gets found, how small it ends and what it is called, on kernels with known faults."""

import pytest

from padfuzz import Case
from padfuzz.model.order import order
from tests.planted import kernels, measures, routes
from tests.planted.search import backend, search
from tests.user import write_kernel

PLANTED = {
    **{name: (backend(name), truth) for name, truth in kernels.FAULTS.items()},
    **{name: (backend(name, routes.__file__), truth) for name, truth in routes.FAULTS.items()},
}
# Faults that only a rare sort of case shows get a longer search.
RARE = {"batch_past_the_launch_limit": 60_000, "fill_through_a_double": 20_000}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_found_shrunk_and_named(name):
    label, truth = PLANTED[name]
    cases, timeout = RARE.get(name, 5000), 2 if truth["kind"] == "hang" else 30
    findings = search(label, cases, timeout=timeout, after=2500).findings
    assert 1 <= len(findings) <= measures.MOST_FINDINGS
    finding = min(findings, key=lambda f: (f.kind != truth["kind"], order(f.case)))
    assert (finding.kind, finding.diagnosis) == (truth["kind"], truth["diagnosis"])
    minimum = dict(truth["minimum"])
    smallest = Case(minimum.pop("shape"), minimum.pop("pads"))
    assert (finding.case.shape, finding.case.pads) == (smallest.shape, smallest.pads)
    assert repr({field: getattr(finding.case, field) for field in minimum}) == repr(minimum)
    assert finding.repro_status == "verified"
    assert not finding.flaky


@pytest.mark.parametrize(
    "label", [*map(backend, kernels.CORRECT), backend("Sound", routes.__file__)]
)
def test_a_correct_kernel_has_no_findings(label):
    run = search(label, 3000)
    assert run.findings == []
    assert run.backends[label].compared > 500
    assert run.backends[label].errors == 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "three_faults",
            {("constant", "fill-ignored"), ("wrap", "pads-halved"), ("reflect", "refused")},
        ),
        (
            "three_faults_in_one_mode",
            {("reflect", "axes-swapped"), ("reflect", "wrong-values"), ("reflect", "refused")},
        ),
        (
            "three_faults_without_a_name",
            {("edge", "wrong-values"), ("wrap", "wrong-values"), ("reflect", "wrong-values")},
        ),
    ],
)
def test_three_faults_each_get_a_finding(name, expected):
    findings = search(backend(name), 4000).findings
    assert {(f.case.mode, f.diagnosis or f.kind) for f in findings} >= expected
    assert len(findings) <= 3 * measures.MOST_FINDINGS


# Its luck is seeded by the number of calls in all workers so far, so that the search repeats.
SEEDED_RACE = """\
import random
if mode == 'edge' and y.size > x.size:
    with open({tally!r}, 'ab') as tally:
        tally.write(b'.')
        if random.Random(tally.tell()).random() < 0.4:
            y.flat[-1] = 0
"""


def test_a_race_is_one_flaky_finding(tmp_path):
    label = write_kernel(tmp_path, SEEDED_RACE.format(tally=str(tmp_path / "calls")))
    (finding,) = search(label, 3000).findings
    assert 0 < finding.failed < finding.runs
    assert finding.case.mode == "edge"


@pytest.mark.parametrize(
    "name", ["sides_swapped", "oversize_reflect_underflows", "corners_left_zero"]
)
def test_a_fault_has_the_same_id_and_case_under_any_seed(name):
    runs = [search(backend(name), 1500, seed) for seed in (1, 2, 3)]
    found = [{(finding.id, finding.case) for finding in run.findings} for run in runs]
    assert found[0] and found.count(found[0]) == 3


def test_the_trigger_and_the_nearest_pass_are_measured():
    findings = search(backend("reflect_swaps_height_and_width"), 1000).findings
    (finding,) = [one for one in findings if one.diagnosis]
    assert finding.trigger == "reflect only; the last two axes padded unequally"
    pads = [(0, 0), (1, 1), (1, 1)], [(0, 0), (1, 1), (1, 2)]
    assert [finding.predicts(Case([2, 5, 5], p, "reflect")) for p in pads] == [False, True]
    assert not finding.predicts(Case([2, 5, 5], pads[1], "edge"))
    near = finding.nearest_pass
    assert near.mode != "reflect" or near.pads[-1] == near.pads[-2]


def test_the_search_steers_clear_of_a_crash_once_it_is_found():
    label = backend("aborts_on_a_crop")
    tally = search(label, 4000).backends[label]
    assert tally.fatal < 10
    assert tally.skipped > 50
