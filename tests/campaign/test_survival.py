import errno
import os
import signal
from pathlib import Path

import pytest

import padfuzz
from padfuzz import load_run
from padfuzz.campaign.session import Interrupts, drive
from padfuzz.execute.budget import Budget
from padfuzz.store.runfolder import RunFolder

from .live import REPORTS, Fuzz, assert_whole, eventually, posix, processes_in, searchers_under

NIGHT = ("--time", "1h", "--timeout", "1h")


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_with_full_reports(tmp_path, name):
    fuzz = Fuzz(tmp_path, "-b", "k.py:no_fill", "--jobs", 1, *NIGHT)
    fuzz.until(lambda: fuzz.saved()["findings"])
    os.killpg(fuzz.process.pid, getattr(signal, name))
    assert fuzz.wait() == 130
    assert all((fuzz.out / name).exists() for name in REPORTS)
    run = assert_whole(fuzz.out)
    assert (run.state, len(run.findings), run.problems) == ("interrupted", 1, [])
    eventually(lambda: not processes_in(tmp_path))


@posix
def test_a_hail_of_signals_still_leaves_reports(tmp_path):
    fuzz = Fuzz(tmp_path, "-b", "k.py:hangs_with_a_child", "--jobs", 1, *NIGHT)
    fuzz.until((tmp_path / "hanging").exists)
    eventually(lambda: fuzz.process.terminate() or (fuzz.out / "summary.md").exists())
    assert load_run(fuzz.out).exit_status == 130
    eventually(lambda: not processes_in(tmp_path))


def test_a_signal_that_is_passed_on_twice_counts_once():
    with Interrupts().caught() as interrupts, interrupts.raising(at_signal=2):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert interrupts.stop.is_set() and not interrupts.forced


def test_a_signal_does_not_cut_the_reports_short(tmp_path):
    class Signalled(RunFolder):
        def finish(self):
            signal.raise_signal(signal.SIGINT)
            super().finish()

    drive(
        Signalled(padfuzz.Run(), tmp_path / "out"), lambda budget: (e for e in ()), Budget(), print
    )
    assert sorted(os.listdir(tmp_path / "out")) == sorted(REPORTS)


@pytest.mark.parametrize("group", [False, pytest.param(True, marks=posix)])
def test_kill_9_leaves_no_hung_worker_or_grandchild(tmp_path, group):
    fuzz = Fuzz(tmp_path, "-b", "k.py:hangs_with_a_child", "--jobs", 1, *NIGHT)
    fuzz.until((tmp_path / "hanging").exists)
    os.killpg(fuzz.process.pid, signal.SIGKILL) if group else fuzz.process.kill()
    fuzz.wait()
    eventually(lambda: not processes_in(tmp_path))


@pytest.mark.slow
def test_a_killed_searcher_is_replaced_and_takes_its_workers_with_it(tmp_path):
    (tmp_path / "gate").touch()
    fuzz = Fuzz(tmp_path, "-b", "k.py:gated", "--cases", 600, "--timeout", "1h")
    fuzz.until((tmp_path / "waiting").exists)
    (searcher,) = searchers_under(fuzz.process.pid)
    family = searcher.children(recursive=True)
    searcher.kill()
    eventually(lambda: not set(family) & set(processes_in(tmp_path)))
    (tmp_path / "gate").unlink()
    assert fuzz.wait() == 1
    run = assert_whole(fuzz.out)
    assert (len(run.findings), run.backends["k.py:gated"].attempted) == (1, 600)


@pytest.mark.slow
def test_a_backend_whose_searchers_keep_dying_does_not_end_the_others(cli, tmp_path):
    (tmp_path / "rogue.py").write_text(
        "import psutil\n"
        "def pad(*args):\n"
        "    parents = psutil.Process().parents()\n"
        "    next(p for p in parents if 'campaign.places' in p.cmdline()[-1]).kill()\n"
    )
    done = cli("fuzz", "-b", "rogue.py:pad,k.py:good", "--cases", 400, "--out", "out")
    assert done.returncode == 3
    assert done.stderr.startswith("padfuzz: rogue.py:pad stopped early")
    assert load_run(tmp_path / "out").backends["k.py:good"].attempted == 400


@pytest.mark.slow
def test_resume_goes_on_after_kill_9(cli, tmp_path):
    args = ("-b", "k.py:two_faults,k.py:logged", "--jobs", 1)
    calls = tmp_path / "calls.log"
    fuzz = Fuzz(tmp_path, *args, "--time", "1h")
    fuzz.until(lambda: len(fuzz.saved()["findings"]) == 2 and fuzz.compared("k.py:logged"))

    rival = cli("fuzz", *args, "--resume", "--out", "out")
    assert (rival.returncode, rival.stderr) == (2, "padfuzz: another padfuzz is writing to out\n")

    fuzz.process.kill()
    eventually(lambda: not processes_in(tmp_path))
    before, opening = assert_whole(fuzz.out), calls.read_text().splitlines()[:200]
    calls.unlink()
    (fuzz.out / f".{'0' * 32}.tmp").write_text("half a file")

    assert cli("fuzz", *args, "--cases", 1500, "--resume", "--out", "out").returncode == 1
    after = assert_whole(fuzz.out)
    assert (after.state, after.seed) == ("finished", before.seed)
    assert [f.id for f in after.findings] == [f.id for f in before.findings]
    for label, backend in after.backends.items():
        assert backend.compared > before.backends[label].compared
        assert backend.rounds > before.backends[label].rounds
    assert len(set(opening) & set(calls.read_text().splitlines())) < len(set(opening)) / 2
    assert sorted(os.listdir(fuzz.out)) == sorted([*REPORTS, "findings"])


@pytest.mark.slow
def test_a_finding_accepted_before_the_resume_becomes_known(cli, tmp_path):
    args = ("fuzz", "-b", "k.py:no_fill", "--cases", 400)
    assert cli(*args).returncode == 1
    (folder,) = (tmp_path / "reports").iterdir()
    cli("accept", folder)
    assert cli(*args, "--resume").returncode == 0
    assert [finding.status for finding in load_run(folder).findings] == ["known"]


def test_a_full_disk_is_one_clear_error_and_corrupts_nothing(tmp_path, monkeypatch):
    out, sync = tmp_path / "out", os.fsync

    def fills_up(descriptor):
        if (out / "run.json").exists() and load_run(out).findings:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    backends = [f"{tmp_path / 'k.py'}:two_faults"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fills_up)
        with pytest.raises(padfuzz.PadfuzzError, match=r"cannot write .*No space left") as caught:
            padfuzz.fuzz(backends, time="1h", jobs=1, out=out, corpus=None)
    assert caught.value.status == 3 and ".tmp" not in str(caught.value)
    assert len(assert_whole(out).findings) == 1
    assert sorted(os.listdir(out)) == ["findings", "run.json"]
    assert not searchers_under(os.getpid())
    assert len(padfuzz.fuzz(backends, cases=1500, out=out, corpus=None, resume=True).findings) == 2


def test_a_disk_that_is_full_from_the_start_is_not_bad_usage(tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "mkdir", full)
    with pytest.raises(padfuzz.PadfuzzError, match="No space left") as caught:
        padfuzz.fuzz(["numpy"], out=tmp_path / "out", corpus=None)
    assert caught.value.status == 3


def test_an_earlier_run_in_the_folder_is_moved_aside(tmp_path):
    for seed in (1, 2, 3):
        RunFolder(padfuzz.Run(seed=seed), tmp_path / "out").finish()
    earlier = sorted((tmp_path / "out").glob("earlier-*"))
    assert [load_run(folder).seed for folder in (*earlier, tmp_path / "out")] == [1, 2, 3]
