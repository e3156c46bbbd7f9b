"""Where the machine, the installer or a third party's adapter is not as padfuzz would like."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import PureWindowsPath

import pytest

import padfuzz
from padfuzz import BadInput, Case, PadfuzzError
from padfuzz.campaign import scheduler
from padfuzz.campaign.slots import Slots
from padfuzz.execute import runner, spec, worker
from padfuzz.model.support import outside
from padfuzz.process import child
from padfuzz.releases.cache import long_path
from padfuzz.store import corpus
from padfuzz_backends import Contract
from tests.needs import needs
from tests.user import command, write_kernel

ADAPTER = """
from padfuzz_backends import About, Adapter, Contract, Script
class Mine(Adapter):
    contract = Contract("a test", {})
    def open(self): return About("1")
    def script(self, job): return Script("", "z = x")
"""


@pytest.mark.parametrize(
    ("field", "status", "words"),
    [
        ("pace='quick'", 2, "pace: 'quick' is not one of fast, medium, slow"),
        ("modes=('replicate',)", 2, "modes: 'replicate' is not one of constant, edge"),
        ("ops=('pool',)", 2, "ops: 'pool' is not one of pad, conv"),
        ("", 3, "sets no 'y'"),
    ],
)
def test_a_mistake_in_an_adapter_is_named(tmp_path, field, status, words):
    (tmp_path / "mine.py").write_text(ADAPTER.format(field))
    done = command(
        tmp_path, "check", "--shape=1", "--pads=0:0", "--mode=edge", "-b", "mine.py:Mine"
    )
    assert done.status == status and words in done.err and "mine.py" in done.err


def test_neighbours_are_limited_and_share_long_data(tmp_path):
    known = {"id": "a", "backend": "numpy", "version": "1", "kind": "crash"}
    case = {"shape": [3], "pads": [[0, 1]], "mode": "edge", "data": list(range(40_000))}
    path = tmp_path / "big.json"
    path.write_text(json.dumps({**case, "known": {**known, "passes": [{}] * 100_000}}))
    with pytest.raises(BadInput, match="limit of 1,000 cases"):
        padfuzz.load_case(path)
    passes = [{"shape": [n]} for n in range(1, 1000)]
    path.write_text(json.dumps({**case, "known": {**known, "passes": passes}}))
    (entry,) = corpus.read([path]).entries
    assert entry.known.passes[2] == entry.case
    assert len({id(other.data) for other in entry.known.passes}) == 1


def test_accepts_at_once_agree(tmp_path):
    label = write_kernel(tmp_path, "raise ValueError")
    run = padfuzz.check(Case([1], [(0, 1)]), [label], out=tmp_path / "run")
    for turn in range(20):
        with ThreadPoolExecutor(4) as pool:
            steps = pool.map(corpus.accept, [run] * 4, [[]] * 4, [tmp_path / f"c{turn}"] * 4)
            assert sorted(done.split()[0] for ((_, done),) in steps) == ["added", *["already"] * 3]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_stdout_loses_no_run(tmp_path):
    label = write_kernel(tmp_path, "assert mode != 'wrap'")
    with open("/dev/full", "w") as full:
        arguments = [
            sys.executable,
            "-m",
            "padfuzz",
            "fuzz",
            "-b",
            label,
            "--cases=99",
            "--out=run",
        ]
        done = subprocess.run(
            arguments, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1 and done.stderr.startswith("padfuzz: cannot write to standard")
    assert len(done.stderr.splitlines()) == 1
    assert padfuzz.load_run(tmp_path / "run").state == "finished"


def test_ctrl_c_during_start_up_prints_nothing(cli, tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    done = cli("--version")
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sizes pipes")
def test_a_refused_pipe_size_is_no_matter(monkeypatch):
    monkeypatch.setattr(child, "_PIPE_BYTES", 2**31 - 1)  # over any system's limit
    monkeypatch.setattr(child, "_read", lambda stream: os.read(stream.fileno(), 4096))
    with runner.Runner(spec.parse("numpy")) as numpy:
        assert numpy.trial(Case([1], [(0, 1)])).passed


def test_the_users_tunables_are_kept(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX512F")
    assert worker.child_environment()["GLIBC_TUNABLES"].startswith("glibc.cpu.hwcaps=-AVX512F:")


def test_an_environment_that_holds_another_release_is_refused(monkeypatch):
    monkeypatch.setattr(runner, "interpreter", lambda *args: sys.executable)
    with pytest.raises(PadfuzzError, match=r"cache clear numpy==1\.24\.3"):
        runner.Runner(spec.parse("numpy==1.24.3"))


def test_windows_paths_are_removed_in_their_long_form():
    assert long_path(PureWindowsPath(r"C:\a\b")) == r"\\?\C:\a\b"
    assert long_path(PureWindowsPath(r"\\host\share\b")) == r"\\?\UNC\host\share\b"


def test_a_float_shader_is_asked_nothing_that_wgsl_leaves_open():
    contract = Contract("a test", plain_floats=True)
    odd = [-0.0, float("nan"), float("inf"), 1e-45]
    assert not outside(Case([1], [(0, 1)], value=0.5), contract)
    assert all(outside(Case([1], [(0, 1)], value=value), contract) for value in odd)
    assert all(outside(Case([1], [(0, 1)], data=[value]), contract) for value in odd)


def test_onnxruntime_pads_bfloat16_at_the_opsets_that_have_it():
    needs("onnxruntime")
    case = Case([3], [(1, 2)], dtype="bfloat16", value=0.5, options={"opset": "21"})
    with runner.Runner(spec.parse("onnxruntime")) as ort:
        trials = ort.trials([case, replace(case, mode="reflect")])
    assert [(trial.kind, trial.outcome.ending) for trial in trials] == [(None, "ok")] * 2


def test_backends_take_turns_where_memory_holds_only_one(monkeypatch, tmp_path):
    open_at_once, add = [], Slots.add
    monkeypatch.setattr(scheduler, "most_resident", lambda: 1)
    monkeypatch.setattr(
        Slots, "add", lambda self, *a: (open_at_once.append(len(self.slots) + 1), add(self, *a))[1]
    )
    run = padfuzz.fuzz(["numpy", "kernel"], cases=100, corpus=None, out=tmp_path / "run")
    assert (run.exit_status, open_at_once) == (0, [1, 1])
    assert [backend.attempted for backend in run.backends.values()] == [100, 100]
