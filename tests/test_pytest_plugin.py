"""The corpus as tests in a user's own project."""

import subprocess
import sys

import pytest

from padfuzz import Case
from padfuzz.model.finding import Record
from padfuzz.model.judge import Kind
from padfuzz.store import casefile
from tests.user import command, write_kernel

REFUSES_WRAP = "if mode == 'wrap': raise ValueError('no')"


@pytest.fixture
def project(pytester):
    write_kernel(pytester.path, REFUSES_WRAP)
    pytester.makepyprojecttoml("[tool.padfuzz]\nbackends = ['kernel.py:pad', 'numpy']")
    pytester.makepyfile(test_own="def test_own(): pass")
    corpus = pytester.mkdir("corpus")
    known = Record("no-wrap", "kernel.py:pad", "1", Kind.REFUSED, summary="Wrap is refused.")
    (corpus / "wrap.json").write_text(casefile.dumps(Case([2], [(0, 1)], "wrap"), known))
    (corpus / "edge.json").write_text(casefile.dumps(Case([2], [(0, 1)], "edge")))
    return pytester


def test_inert_unless_asked(project):
    (project.path / "pyproject.toml").write_text("[tool.padfuzz]\nnonsense = 1")
    project.runpytest().assert_outcomes(passed=1)


def test_loading_it_costs_other_projects_nothing():
    check = "import sys, padfuzz.pytest_plugin; assert not {'numpy', 'pydantic'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_one_test_per_case_and_backend(project):
    result = project.runpytest("--padfuzz", "-v", "-rx")
    result.assert_outcomes(passed=4, xfailed=1)
    result.stdout.fnmatch_lines(
        ["*edge[[]kernel.py:pad[]] PASSED*", "XFAIL*known: Wrap is refused.*"]
    )


def test_tests_can_be_selected(project):
    result = project.runpytest("--padfuzz", "-m", "padfuzz", "-k", "numpy", "--strict-markers")
    result.assert_outcomes(passed=2, deselected=3)


def test_a_new_fault_fails_with_its_repro(project):
    write_kernel(project.path, REFUSES_WRAP + "\nif mode == 'edge': y = y.astype('f8')")
    result = project.runpytest("--padfuzz-backend", "kernel.py:pad")
    result.assert_outcomes(passed=1, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(["new: *float64*", "y = pad(x, *"])


def test_a_fixed_fault_fails_only_when_strict(project):
    write_kernel(project.path)
    project.runpytest("--padfuzz", "-k", "kernel").assert_outcomes(passed=2, deselected=3)
    with (project.path / "pyproject.toml").open("a") as file:
        file.write("\nstrict = true")
    result = project.runpytest("--padfuzz", "-k", "kernel")
    result.assert_outcomes(passed=1, failed=1, deselected=3)
    result.stdout.fnmatch_lines(["fixed: *", "*padfuzz accept*"])


def test_a_bad_file_is_one_failure(project):
    (project.path / "corpus/cut.json").write_text("{")
    result = project.runpytest("--padfuzz-backend", "numpy")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*cut.json: not valid JSON*"])


def test_a_backend_that_does_not_load_fails(project):
    (project.path / "kernel.py").write_text("import no_such_module")
    project.runpytest("--padfuzz-backend", "kernel.py:pad").assert_outcomes(passed=1, failed=2)


def test_bad_settings_are_a_usage_error(project):
    result = project.runpytest("--padfuzz-backend", "nunpy")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*did you mean numpy*"])


def test_files_of_one_name_get_their_own_ids_and_no_failure_is_dropped(project):
    for folder, mode in (("a", "edge"), ("b", "reflect")):
        text = casefile.dumps(Case([2], [(0, 1)], mode))
        (project.mkdir(f"corpus/{folder}") / "case.json").write_text(text)
    write_kernel(project.path, REFUSES_WRAP + "\nif mode == 'reflect': y = y + 1")
    flags = ("--padfuzz-backend", "kernel.py:pad")
    result = project.runpytest_subprocess(*flags, "-n2", "--dist", "loadfile")
    result.assert_outcomes(passed=3, xfailed=1, failed=1)
    project.runpytest(*flags, "-k", "a/case").assert_outcomes(passed=1, deselected=4)
    project.runpytest("padfuzz::b/case[kernel.py:pad]").assert_outcomes(failed=1)


def test_a_selected_test_runs_only_its_own_case(project):
    write_kernel(project.path, "with open('calls', 'a') as file: print(mode, file=file)")
    project.runpytest("padfuzz::edge[kernel.py:pad]").assert_outcomes(passed=1)
    assert (project.path / "calls").read_text().split() == ["edge"]


def test_the_suite_is_one_test_for_each_backend(project):
    flags = "--padfuzz-conform", "--padfuzz-cases=40", "-m", "padfuzz"
    result = project.runpytest(*flags)
    result.assert_outcomes(passed=1, failed=1, deselected=1)
    result.stdout.fnmatch_lines(["new: *_pad: wrap *refused*", "*padfuzz accept*"])
    (run,) = [path for path in project.path.glob("reports/*") if any(path.glob("findings/*"))]
    assert command(project.path, "accept", run).status == 0
    project.runpytest(*flags, "-k", "kernel").assert_outcomes(passed=1, deselected=2)
