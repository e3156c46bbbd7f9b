"""A record excuses only what it has shown, and a backend is blamed only for what it did."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import padfuzz
from padfuzz import Case
from padfuzz.model.claim import Claim, Standing
from padfuzz.model.judge import Kind
from padfuzz.model.trigger import Clause, Trigger
from padfuzz.process.stopwatch import Stopwatch
from tests.needs import needs
from tests.planted import worsening
from tests.user import command, write_kernel

WRAP = Case([3], [(1, 2)], "wrap")
WRAP_IS_EDGE = "if mode == 'wrap' and x.size: y = pad(x, pads, 'edge', 0)"


@pytest.fixture
def project(tmp_path):
    shutil.copy(worsening.__file__, tmp_path / "k.py")
    return tmp_path


def record(folder, backend, case):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert padfuzz.minimise(case, backend, out="found").exit_status == 1
    assert command(folder, "accept", "found").status == 0
    (path,) = folder.glob("corpus/*.json")
    return path


def replayed(folder, backend):
    done = command(folder, "replay", "-b", backend, "--out", "replayed")
    statuses = [finding.status for finding in padfuzz.load_run(folder / "replayed").findings]
    return done.status, statuses


def test_a_known_fault_in_computed_values_that_gets_worse_has_changed(project, monkeypatch):
    padded = Case([1, 1, 3, 3], ops=[{"op": "conv", "kernel": [2, 2], "pads": [[1, 1], [0, 0]]}])
    record(project, "conv:k.py:conv", padded)
    assert replayed(project, "conv:k.py:conv") == (0, ["known"])
    monkeypatch.setenv("WORSE", "nan")
    assert replayed(project, "conv:k.py:conv") == (1, ["changed"])


def test_a_flaky_fault_that_fails_in_another_way_or_every_time_has_changed(project, monkeypatch):
    command(project, "fuzz", "-b", "k.py:flaky", "--cases", 100, "--seed", 1, "--out", "found")
    command(project, "accept", "found")
    assert replayed(project, "k.py:flaky")[0] == 0
    for worse in ("zeros", "always"):
        monkeypatch.setenv("WORSE", worse)
        status, statuses = replayed(project, "k.py:flaky")
        assert (status, set(statuses)) == (1, {"changed"}), worse


def test_a_fault_in_one_mode_is_not_put_down_to_one_in_another(project):
    run = padfuzz.fuzz([f"{project}/k.py:two_modes"], cases=3000, seed=1, out=project / "run")
    assert {finding.case.mode for finding in run.findings} == {"reflect", "maximum"}


def test_an_entry_with_no_result_gains_one_at_the_next_accept(tmp_path):
    kernel = write_kernel(tmp_path, "if mode == 'wrap' and y.size: y.reshape(-1)[-1:] = 99")
    path = record(tmp_path, kernel, WRAP)
    entry = json.loads(path.read_text())
    results = entry["known"].pop("output"), entry["known"].pop("outputs")
    path.write_text(json.dumps(entry))
    assert replayed(tmp_path, kernel) == (0, ["known"])
    assert "updated in" in command(tmp_path, "accept", "replayed").out
    known = json.loads(path.read_text())["known"]
    assert (known["output"], known["outputs"]) == results


def test_accepting_an_old_run_again_keeps_a_fix_and_a_return_undoes_it(tmp_path):
    kernel = write_kernel(tmp_path, WRAP_IS_EDGE)
    path = record(tmp_path, kernel, WRAP)
    assert replayed(tmp_path, write_kernel(tmp_path)) == (0, ["fixed"])
    command(tmp_path, "accept", "replayed")
    assert "left as fixed" in command(tmp_path, "accept", "found").out
    command(tmp_path, "accept", "found", "--link", "https://example.org/1")
    assert {"fixed_in", "link"} <= json.loads(path.read_text())["known"].keys()
    assert replayed(tmp_path, write_kernel(tmp_path, WRAP_IS_EDGE)) == (1, ["new"])
    command(tmp_path, "accept", "replayed")
    assert replayed(tmp_path, kernel) == (0, ["known"])


def test_an_entry_that_a_timed_search_could_not_check_is_status_3(tmp_path):
    record(tmp_path, write_kernel(tmp_path, WRAP_IS_EDGE), WRAP)
    slow = write_kernel(tmp_path, f"{WRAP_IS_EDGE}\ntime.sleep(0.3)")
    done = command(tmp_path, "fuzz", "-b", slow, "--time", "3s", "--jobs", 2)
    assert (done.status, "no time was left to check 1 corpus entry" in done.err) == (3, True)


def test_a_corpus_folder_may_be_a_symbolic_link(tmp_path):
    for name, mode in (("corpus", "edge"), ("shared", "wrap")):
        (tmp_path / name).mkdir()
        case = {"shape": [3], "pads": [[1, 1]], "mode": mode}
        (tmp_path / name / "case.json").write_text(json.dumps(case))
    (tmp_path / "corpus/shared").symlink_to("../shared")
    (tmp_path / "shared/back").symlink_to("../corpus")
    kernel = write_kernel(tmp_path, WRAP_IS_EDGE)
    assert replayed(tmp_path, kernel) == (1, ["new"])
    shutil.rmtree(tmp_path / "shared")
    assert replayed(tmp_path, kernel) == (2, [])


def test_a_replay_says_how_far_it_has_got(tmp_path):
    for size in range(1, 4):
        case = {"shape": [size], "pads": [[1, 1]], "mode": "edge"}
        (tmp_path / f"{size}.json").write_text(json.dumps(case))
    events = []
    padfuzz.replay(
        tmp_path, ["numpy"], out=tmp_path / "run", listener=lambda run, event: events.append(event)
    )
    assert {(e.doing, e.total) for e in events if e.total} == {
        ("reading the corpus", 3),
        ("replaying", 3),
    }


def test_a_case_that_padfuzz_no_longer_supports_is_no_change(tmp_path):
    needs("onnxruntime")
    op = {"op": "fold", "kernel": [2], "dilations": [2], "output_shape": [3]}
    known = {"id": "fold", "backend": "onnxruntime", "version": "1.0", "kind": "wrong-values"}
    entry = {"format": 2, "shape": [1, 4, 1], "ops": [op], "known": known}
    (tmp_path / "fold.json").write_text(json.dumps(entry))
    run = padfuzz.replay(tmp_path, ["onnxruntime"], out=tmp_path / "run")
    assert (run.findings, [result.verdict for result in run.results]) == ([], ["not run"])


def test_a_worker_that_is_killed_once_from_outside_is_no_crash(tmp_path):
    mark = ascii(str(tmp_path / "killed"))
    kill = "os.kill(os.getpid(), 9)"
    once = write_kernel(tmp_path, f"if not os.path.exists({mark}): open({mark}, 'w'); {kill}")
    assert padfuzz.check(WRAP, [once], out=tmp_path / "run").exit_status == 0
    (finding,) = padfuzz.check(WRAP, [write_kernel(tmp_path, kill)], out=tmp_path / "run").findings
    assert finding.kind == "crash"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says that a process is held up")
def test_time_without_the_cpu_does_not_count_towards_a_hang():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            process = psutil.Process(busy.pid)
            os.kill(busy.pid, signal.SIGSTOP)
            os.waitpid(busy.pid, os.WUNTRACED)
            held_up, sleeping = Stopwatch(), Stopwatch()
            while sleeping.read([]) < 0.2:
                held_up.read([process])
            assert held_up.read([process]) < sleeping.read([]) / 4
        finally:
            busy.kill()


class TestBaseline:
    def fuzz(self, folder, backend, baseline, cases=200):
        flags = "--baseline", baseline, "--cases", cases, "--seed", 1, "--out", "run"
        done = command(folder, "fuzz", "-b", backend, *flags)
        return done, done.status != 2 and padfuzz.load_run(folder / "run")

    def test_a_finding_says_what_the_baseline_did(self, project):
        _, run = self.fuzz(project, write_kernel(project, WRAP_IS_EDGE), "k.py:right")
        (finding,) = run.findings
        assert "passes this case" in finding.before

    @pytest.mark.parametrize("name", ["drops_wrap", "declares_no_wrap"])
    def test_lost_support_is_a_regression(self, project, name):
        done, run = self.fuzz(project, f"k.py:{name}", "k.py:right")
        (finding,) = run.findings
        assert (done.status, finding.supported, finding.case.mode) == (1, False, "wrap")
        assert finding.case.extent <= 2

    def test_a_failure_that_the_baseline_cannot_run_is_listed_apart(self, project):
        done, run = self.fuzz(project, write_kernel(project, WRAP_IS_EDGE), "k.py:drops_wrap")
        assert (done.status, {one.case.mode for one in run.uncompared}) == (0, {"wrap"})
        assert "the baseline cannot run" in done.out

    @pytest.mark.parametrize("name", ["flaky", "flaky_anywhere"])
    def test_a_flaky_build_passes_against_itself(self, project, name):
        done, run = self.fuzz(project, f"k.py:{name}", f"k.py:{name}", 150)
        (backend,) = run.backends.values()
        assert (done.status, backend.discrepancies.baseline > 5) == (0, True)

    @pytest.mark.parametrize(
        "wrapper",
        [
            "from mylib import pad",
            "def pad(x, pads, mode, value):\n    import mylib\n"
            "    return mylib.pad(x, pads, mode, value)",
        ],
        ids=["on loading", "when called"],
    )
    def test_two_wrappers_of_one_library_are_refused(self, tmp_path, monkeypatch, wrapper):
        for name in ("lib", "new", "old"):
            (tmp_path / name).mkdir()
            (tmp_path / name / "wrapper.py").write_text(wrapper)
        write_kernel(tmp_path / "lib", WRAP_IS_EDGE)
        Path(tmp_path / "lib/kernel.py").rename(tmp_path / "lib/mylib.py")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))
        done, _ = self.fuzz(tmp_path, "new/wrapper.py:pad", "old/wrapper.py:pad")
        assert (done.status, "mylib.py" in done.err) == (2, True)
        for name in ("new", "old"):  # builds that are merely equal
            shutil.copy(tmp_path / "lib/mylib.py", tmp_path / name)
        assert self.fuzz(tmp_path, "new/wrapper.py:pad", "old/wrapper.py:pad")[0].status == 0


class TestClaim:
    smallest = Case([2], [(0, 1)], "reflect")
    larger = Case([3], [(0, 1)], "reflect")
    integers = Case([2], [(0, 1)], "reflect", dtype="int8")

    def claim(self, passes=(), kind=Kind.WRONG_VALUES, **trigger):
        everywhere = Trigger((Clause(("pad",)),), **{"inside": (20, 20), **trigger})
        return Claim(everywhere, kind, "", self.smallest, [], passes, minimal=False)

    def test_one_that_is_borne_out_excuses_only_its_own_mode(self):
        edge = Case([2], [(0, 1)], "edge")
        assert (self.claim().standing, self.claim().excuses(self.larger)) == (
            Standing.BORNE_OUT,
            True,
        )
        assert not self.claim().excuses(edge)
        assert self.claim(any_mode=True).excuses(edge)
        assert self.claim(kind=Kind.REFUSED).excuses(edge)

    def test_a_passing_case_inside_it_refutes_the_part_that_is_like_that_case(self):
        claim = self.claim([self.integers])
        assert (claim.standing, claim.excuses(self.larger)) == (Standing.REFUTED, True)
        assert not claim.excuses(Case([3], [(0, 1)], "reflect", dtype="int8"))

    @pytest.mark.parametrize("trigger", [{"refuted": True}, {"inside": (19, 20)}, {"exact": False}])
    def test_one_that_is_false_somewhere_unknown_excuses_nothing(self, trigger):
        assert not self.claim(**trigger).excuses(self.larger)
