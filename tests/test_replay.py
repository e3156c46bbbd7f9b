"""accept and replay, and what a corpus does to fuzz."""

import json
import os
from xml.etree import ElementTree

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.store import casefile
from tests.user import command, write_kernel

WRAP_AS_ZEROS = "if mode == 'wrap' and x.size: y = pad(x, pads, 'constant', 0)"
WRAP_AS_EDGE = "if mode == 'wrap' and x.size: y = pad(x, pads, 'edge', 0)"
TWO_FAULTS = """
if mode == 'wrap' and y.size and x.ndim and pads[-1][1] > x.shape[-1]:
    y[..., -1] = 0
if mode == 'edge' and x.size:
    y = pad(x, pads, 'constant', 0)
"""
MORE_FAULTS = """
if mode == '{mode}' and not x.size:
    raise RuntimeError('empty')
if mode == '{mode}' and y.size and x.ndim and pads[0][0] > 1:
    y[0] = 3
"""


def verdicts(folder):
    return [str(result.verdict) for result in padfuzz.load_run(folder).results]


def replay(folder, *args):
    done = command(folder, "replay", "-b", "kernel.py:pad", "--out", "replayed", *args)
    junit = ElementTree.parse(folder / "replayed/junit.xml").getroot()
    assert bool(int(junit.get("failures")) + int(junit.get("errors"))) == bool(done.status)
    return done.status, verdicts(folder / "replayed")


def add(folder, name, case):
    (folder / "corpus").mkdir(exist_ok=True)
    (folder / "corpus" / f"{name}.json").write_text(casefile.dumps(case))


def accept_from(folder, mistake, verb="minimise"):
    write_kernel(folder, mistake)
    flags = ("--shape", "3", "--pads", "1:2", "--mode", "wrap", "-b", "kernel.py:pad")
    found = command(folder, verb, *flags, "--out", "run")
    assert found.status == 1, found.err
    assert command(folder, "accept", "run").status == 0
    (file,) = (folder / "corpus").iterdir()
    return file


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    return accept_from(tmp_path_factory.mktemp("accepted"), WRAP_AS_ZEROS)


@pytest.fixture
def project(tmp_path, accepted):
    """A kernel with one fault, and a corpus that records it."""
    write_kernel(tmp_path, WRAP_AS_ZEROS)
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / accepted.name).write_bytes(accepted.read_bytes())
    return tmp_path


def test_accept_records_the_fault_once(accepted):
    home, before = accepted.parents[1], accepted.read_text()
    known = json.loads(before)["known"]
    assert (known["backend"], known["kind"]) == ("kernel.py:pad", "wrong-values")
    assert known["version"] and accepted.stem == known["id"]
    assert len(before.splitlines()) < 90 and str(home) not in before
    assert "already in" in command(home, "accept", "run").out
    assert [file.read_text() for file in accepted.parent.iterdir()] == [before]


def test_accept_adds_a_link_later(project, accepted):
    link = "https://example.org/issues/1"
    done = command(
        project, "accept", accepted.parents[1] / "run", accepted.stem[-6:], "--link", link
    )
    assert done.status == 0
    assert casefile.read_entry(project / "corpus" / accepted.name).known.link == link


def test_accept_never_overwrites_or_half_writes(project, accepted, monkeypatch):
    run, file = accepted.parents[1] / "run", project / "corpus" / accepted.name

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert command(project, "accept", run, "--link", "https://example.org/1").status == 3
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == accepted.read_bytes()
    monkeypatch.undo()
    file.write_text("<<<<<<< ours")
    assert command(project, "accept", run).status == 2
    assert file.read_text() == "<<<<<<< ours"


def test_passing_known_and_not_run(project):
    add(project, "a", Case([2], [(1, 1)], "edge"))
    add(project, "b", Case([2], [(1, 1)], "edge", observe="gradient"))
    add(project, "c", Case([2, 3], [(1, 1), (0, 2)], "wrap", "int8"))
    assert replay(project, "--strict") == (0, ["passing", "not run", "known", "known"])


def test_fixed_fails_only_when_strict(project):
    write_kernel(project)
    assert replay(project) == (0, ["fixed"])
    assert replay(project, "--strict") == (1, ["fixed"])


@pytest.mark.parametrize("mistake", [WRAP_AS_EDGE + "; y[...] = 5", "if mode == 'wrap': 1 / 0"])
def test_changed_fails_until_it_is_accepted(project, mistake):
    write_kernel(project, mistake)
    assert replay(project) == (1, ["changed"])
    changed = [f for f in padfuzz.load_run(project / "replayed").findings if f.status == "changed"]
    assert changed[0].repro_status == "verified"
    assert "updated in" in command(project, "accept", "replayed").out
    assert replay(project)[0] == 0


def test_another_wrong_shape_is_a_change(tmp_path):
    accept_from(tmp_path, "if mode == 'wrap' and y.ndim: y = np.concatenate([y] * 3)", "check")
    write_kernel(tmp_path, "if mode == 'wrap' and y.ndim: y = np.concatenate([y] * 4)")
    assert replay(tmp_path) == (1, ["changed"])


def test_a_known_fault_that_turns_flaky_does_not_fail(project):
    write_kernel(project, f"if calls % 2:\n    {WRAP_AS_ZEROS}\n    calls |= 1")
    assert replay(project, "--strict") == (0, ["flaky"])


def test_new_fails(project):
    add(project, "a", Case([2], [(1, 1)], "edge", "int16"))
    only_there = (
        "mode == 'edge' and x.dtype == 'i2' and y.shape == (4,)"  # in no recorded neighbour
    )
    write_kernel(project, f"{WRAP_AS_ZEROS}\nif {only_there}: y = 1.0 * y")
    assert replay(project) == (1, ["new", "known"])


def test_a_fault_on_record_for_another_backend_is_new(project):
    (project / "kernel.py").rename(project / "other.py")
    assert command(project, "replay", "-b", "other.py:pad,numpy", "--out", "run").status == 1
    assert verdicts(project / "run") == ["new", "passing"]


def test_a_bad_file_fails_the_replay_and_the_others_run(project):
    (project / "corpus/cut.json").write_text('{"format": 1, "sha')
    assert replay(project) == (2, ["known"])
    assert "cut.json" in command(project, "replay", "-b", "kernel.py:pad").err


def test_a_corpus_never_names_code_to_run(project, accepted):
    (project / "evil.py").write_text("open('ran', 'w')")
    file = project / "corpus" / accepted.name
    file.write_text(file.read_text().replace("kernel.py:pad", "evil.py:pad"))
    assert command(project, "replay", "-b", "numpy").status == 0
    assert not (project / "ran").exists()


def test_the_builtin_corpus_is_a_conformance_suite(tmp_path):
    write_kernel(tmp_path)
    status, seen = replay(tmp_path, "--builtin")
    assert (status, set(seen)) == (0, {"passing", "not run"})


def test_a_backend_that_runs_no_case_is_not_green(tmp_path):
    add(tmp_path, "a", Case([2], [(1, 1)], "edge"))
    write_kernel(tmp_path, "raise NotImplementedError")
    assert replay(tmp_path) == (3, ["not run"])


def test_lost_support_fails_until_it_is_accepted(project):
    add(project, "a", Case([2], [(1, 1)], "edge"))
    write_kernel(project, "if mode == 'wrap': raise NotImplementedError")
    assert replay(project) == (1, ["passing", "changed"])
    assert "recorded as unsupported" in command(project, "accept", "replayed").out
    assert replay(project) == (0, ["passing", "not run"])


def test_half_a_fix_is_not_fixed(project):
    write_kernel(project, f"if x.ndim > 1:\n    {WRAP_AS_ZEROS}")
    assert replay(project, "--strict") == (0, ["known"])
    assert "Partly fixed" in padfuzz.load_run(project / "replayed").findings[0].notes[-1]


@pytest.mark.parametrize("relapse", [WRAP_AS_ZEROS, f"if x.ndim > 1:\n    {WRAP_AS_ZEROS}"])
def test_accept_records_a_fix_and_the_faults_return_then_fails(project, relapse):
    write_kernel(project)
    assert replay(project) == (0, ["fixed"])
    assert "recorded as fixed" in command(project, "accept", "replayed").out
    assert replay(project, "--strict") == (0, ["passing"])
    write_kernel(project, relapse)
    assert replay(project) == (1, ["new"])


def test_a_new_flaky_failure_fails(tmp_path):
    add(tmp_path, "a", Case([2], [(1, 1)], "edge"))
    write_kernel(tmp_path, "if calls % 2: y[0] = 9")
    assert replay(tmp_path) == (1, ["new"])


@pytest.fixture(scope="module")
def two_known(tmp_path_factory):
    """One fault that is known again by its diagnosis, and one that only has its trigger."""
    folder = tmp_path_factory.mktemp("two-known")
    write_kernel(folder, TWO_FAULTS)
    assert len(fuzz(folder, 0).findings) == 2
    assert command(folder, "accept", "fuzzed").status == 0
    return folder


def fuzz(folder, seed):
    return padfuzz.fuzz(
        [f"{folder}/kernel.py:pad"],
        cases=1200,
        seed=seed,
        jobs=1,
        out=folder / "fuzzed",
        corpus=folder / "corpus",
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_known_faults_do_not_fail_fuzz(two_known, seed):
    write_kernel(two_known, TWO_FAULTS)
    run = fuzz(two_known, seed)
    assert [f.status for f in run.findings] == ["known"] * 2, [f.summary for f in run.findings]
    assert run.exit_status == 0


def test_a_known_fault_hides_no_others_in_its_mode(two_known):
    write_kernel(two_known, TWO_FAULTS + MORE_FAULTS.format(mode="wrap"))
    run = fuzz(two_known, 1)
    new = {(f.case.mode, f.kind) for f in run.findings if f.status == "new"}
    assert new == {("wrap", "refused"), ("wrap", "wrong-values")} and run.exit_status == 1


@pytest.mark.slow
def test_a_second_fault_wholly_inside_a_known_one_gets_a_finding_of_its_own(two_known):
    write_kernel(two_known, TWO_FAULTS + MORE_FAULTS.format(mode="edge"))
    news = {(f.kind, f.case.pads) for f in fuzz(two_known, 1).findings if f.status == "new"}
    assert news == {("refused", ((0, 0), (0, 1))), ("wrong-values", ((2, 0),))}
    assert replay(two_known) == (1, ["new", "known"])


CRASHES_OR_DAMAGES = """\
if mode == 'wrap' and x.ndim and pads[-1][0] > 0:
    os.abort()
if mode == 'wrap':
    os.environ['DAMAGED'] = 'yes'
if x.shape == (77, 5) and 'DAMAGED' in os.environ:
    os.abort()
"""


def test_the_cases_of_a_known_crash_leave_no_damage_for_another_case(tmp_path):
    record = casefile.read_entry(accept_from(tmp_path, CRASHES_OR_DAMAGES)).known
    assert any(case.mode == "wrap" for case in record.passes)
    add(tmp_path, "other", Case([77, 5], [(0, 0), (1, 1)]))
    assert replay(tmp_path) == (0, ["known", "passing"])
