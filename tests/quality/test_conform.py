"""The suite as a gate, on builds that have faults already."""

import pytest

import padfuzz
from padfuzz.store import resultsfile
from tests.planted import crowd, operators
from tests.test_conform import WRONG_WRAP, accept, conform

SAMPLE = ["pad_moved_past_a_relu", "transpose_same_odd_cell", "average_ignores_ceil_mode"]


@pytest.mark.parametrize("fault", SAMPLE)
def test_the_one_fault_that_is_not_recorded_fails_the_run(tmp_path, fault):
    run = crowd.with_one_more(tmp_path, fault)
    assert (run.exit_status, run.problems) == (1, [])
    assert "changed" in {result.verdict for result in run.results}


def test_an_unchanged_build_is_green_until_a_fault_inside_another_changes_an_output(tmp_path):
    ops = ["max-pool", "average-pool"]
    first = crowd.conform(tmp_path, crowd.FAULTS, ops)
    resultsfile.accept(first, tmp_path / "corpus")
    later = [crowd.conform(tmp_path, crowd.FAULTS, ops) for _ in range(3)]
    assert (first.exit_status, [run.exit_status for run in later]) == (1, [0, 0, 0])

    source = f"runpy.run_path({operators.__file__!a})['crowd_with_one_inside']"
    (tmp_path / "runtime.py").write_text(f"import runpy\nrun = {source}\n")
    options = {"corpus": tmp_path / "corpus", "out": tmp_path / "run", "only": {"ops": ops}}
    run = padfuzz.conform(list(first.backends), time=0.1, **options)
    assert run.exit_status == 1
    assert all("recorded as `wrong-values" in result.detail for result in run.results)


def test_a_flaky_fault_is_recorded_as_such_until_it_is_steady(tmp_path):
    flaky = WRONG_WRAP.replace("y.size", "y.size and os.urandom(1)[0] < 128")
    assert conform(tmp_path, flaky, cases=100, time=1).exit_status == 1
    accept(tmp_path)
    assert "flaky=yes" in next(tmp_path.glob("corpus/*/*.results")).read_text()
    assert conform(tmp_path, flaky, cases=100).exit_status == 0
    assert conform(tmp_path, WRONG_WRAP, cases=100, time=1).exit_status == 1
