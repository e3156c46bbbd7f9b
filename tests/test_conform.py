"""`padfuzz conform`: its status comes from recorded results, and from nothing else."""

import json
from xml.etree import ElementTree

import pytest

import padfuzz
from padfuzz.campaign.changes import CaseRuns
from padfuzz.model.comparison import Observation
from padfuzz.store import resultsfile
from tests.user import command, write_kernel

WRONG_WRAP = "if mode == 'wrap' and y.size: y.reshape(-1)[-1:] = 0"
WRONG_EDGE = "if mode == 'edge' and y.size: y.reshape(-1)[:1] = 0"
NO_EDGE = "if mode == 'edge': raise NotImplementedError('no edge')"


def conform(folder, *mistakes, cases=60, **options):
    kernel = write_kernel(folder, "\n".join(mistakes) or "pass")
    options = {"corpus": folder / "corpus", "out": folder / "run", "jobs": 1, **options}
    return padfuzz.conform([kernel], cases=cases, **options)


def accept(folder):
    done = command(folder, "accept", "run")
    assert done.status == 0, done.err
    return done.out


def verdicts(run):
    return {result.verdict for result in run.results}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    run = conform(folder, WRONG_WRAP)
    accept(folder)
    return run, folder / "corpus"


@pytest.fixture
def recorded(first_run, tmp_path):
    """A project whose corpus has the results of a kernel with a fault in wrap mode."""
    for path in first_run[1].rglob("*.*"):
        copy = tmp_path / "corpus" / path.relative_to(first_run[1])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes())
    return tmp_path


def test_with_no_recorded_results_a_failure_is_shrunk_and_fails_the_run(first_run):
    run = first_run[0]
    (finding,) = run.findings
    assert (run.exit_status, finding.case.mode, finding.minimal) == (1, "wrap", True)
    (backend,) = json.loads((run.folder / "run.json").read_text())["backends"].values()
    pads = backend["conformance"]["pad"]
    assert (pads["passed"] + pads["failed"], pads["failed"]) == (60, len(run.results))
    assert backend["conformance"]["conv"]["unsupported"] > 0
    assert (
        backend["discrepancies"]["seen"] == backend["discrepancies"]["findings"] == pads["failed"]
    )


def test_an_unchanged_build_is_green_and_leaves_the_file_as_it_is(recorded):
    write_kernel(recorded, WRONG_WRAP)
    done = command(recorded, "conform", "-b", "kernel.py:pad", "--cases", 60, "--out", "run")
    assert (done.status, "unsupported" in done.out, "Nothing new" in done.out) == (0, True, True)
    assert "already in" in accept(recorded)


def test_a_case_that_passed_and_now_fails_is_shrunk_and_shows_both_results(recorded):
    run = conform(recorded, WRONG_WRAP, WRONG_EDGE)
    (finding,) = run.findings
    assert (run.exit_status, verdicts(run)) == (1, {"changed"})
    assert (finding.case.mode, finding.minimal) == ("edge", True)
    assert "recorded as `passed`, now `wrong-values" in finding.before
    junit = ElementTree.parse(run.folder / "junit.xml").getroot()
    assert int(junit.get("failures")) == len(run.results)


def test_another_wrong_output_inside_a_known_fault_fails(recorded):
    run = conform(recorded, WRONG_WRAP, "if mode == 'wrap' and y.size > 9: y.reshape(-1)[-1:] = 3")
    assert (run.exit_status, verdicts(run)) == (1, {"changed"})
    assert any("recorded as `wrong-values" in finding.before for finding in run.findings)
    assert all(map(run.fails, run.findings))


def test_lost_support_fails(recorded):
    run = conform(recorded, WRONG_WRAP, NO_EDGE)
    (finding,) = [finding for finding in run.findings if not finding.supported]
    assert (run.exit_status, finding.case.mode) == (1, "edge")
    assert "recorded as `passed`, now `unsupported`" in finding.before


def test_fixed_cases_are_listed_and_once_accepted_must_stay_fixed(recorded):
    run = conform(recorded, strict=True)
    assert (run.exit_status, verdicts(run)) == (1, {"fixed"})
    assert conform(recorded).exit_status == 0
    accept(recorded)
    assert conform(recorded, WRONG_WRAP, time=1).exit_status == 1


def test_an_older_run_does_not_replace_newer_results(recorded, first_run):
    path = resultsfile.find(recorded / "corpus")["kernel.py:pad"].path
    later = path.read_text().replace("recorded: 2", "recorded: 3")
    path.write_text(later)
    assert "left alone" in command(recorded, "accept", first_run[0].folder).out
    assert path.read_text() == later


def test_a_case_with_no_recorded_result_is_reported(recorded):
    run = conform(recorded, WRONG_WRAP, cases=100, only={"modes": ["edge"]})
    assert run.exit_status == 0
    assert any("new cases had no recorded result" in note for note in run.notes)
    accept(recorded)
    run = conform(recorded, WRONG_WRAP, cases=120, time=1)
    assert (run.exit_status, verdicts(run)) == (1, {"new"})
    (backend,) = run.backends.values()
    assert len(run.results) < backend.conformance["pad"].failed  # the first results are still there


@pytest.mark.parametrize(
    ("mistake", "status"),
    [("pass", 0), (WRONG_EDGE, 1), (NO_EDGE, 1)],
    ids=["same", "wrong", "lost"],
)
def test_against_a_baseline_only_a_regression_fails(tmp_path, mistake, status):
    (tmp_path / "old").mkdir()
    run = conform(
        tmp_path, WRONG_WRAP, mistake, baseline=write_kernel(tmp_path / "old", WRONG_WRAP)
    )
    (backend,) = run.backends.values()
    assert (run.exit_status, backend.discrepancies.baseline > 0) == (status, True)
    assert {finding.case.mode for finding in run.findings} == ({"edge"} if status else set())
    assert all("baseline" in finding.before for finding in run.findings)


def test_a_backend_that_supports_nothing_is_not_green(tmp_path):
    assert conform(tmp_path, only={"ops": ["fold"]}).exit_status == 3


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: "<<<<<<< HEAD\n" + text, "line 1"),
        (lambda text: text[: text.rindex("\n", 0, -1)], "cut short"),
        (lambda text: text.replace("format: 1", "format: 2"), "newer"),
    ],
)
def test_a_damaged_file_of_results_is_refused(recorded, edit, complaint):
    (path,) = recorded.glob("corpus/*/*.results")
    path.write_text(edit(path.read_text()))
    done = command(recorded, "conform", "-b", write_kernel(recorded))
    assert (done.status, path.name in done.err, complaint in done.err) == (2, True, True)


def test_a_file_saved_on_windows_reads_the_same(recorded):
    (path,) = recorded.glob("corpus/*/*.results")
    clean = resultsfile.read(path)
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert resultsfile.read(path) == clean


PASS, WRONG = Observation("passed"), Observation.parse("wrong-values wrong=1 digest=a")
OTHER = Observation.parse("wrong-values wrong=1 digest=b")


@pytest.mark.parametrize(
    ("before", "runs", "varies", "verdict"),
    [
        (PASS, [WRONG, WRONG], False, "changed"),
        (PASS, [WRONG, PASS, WRONG], False, "changed"),
        (PASS, [WRONG, PASS, PASS], False, "flaky"),
        (PASS, [WRONG, PASS, WRONG], True, "flaky"),
        (PASS, [WRONG, WRONG], True, "changed"),
        (WRONG, [OTHER, OTHER], True, "changed"),
        (WRONG, [PASS, PASS], False, "fixed"),
        (WRONG, [PASS, WRONG], False, "flaky"),
        (Observation("unsupported"), [WRONG, WRONG], False, "changed"),
    ],
)
def test_the_verdict_on_one_case(before, runs, varies, verdict):
    varying = [("pad",)] if varies else [("conv",)]
    assert CaseRuns(0, ("pad",), before, runs).verdict(varying) == verdict
