"""A real Dask scheduler and workers, each a process of its own, on loopback."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from padfuzz.campaign import remote

from .live import REPORTS, Fuzz, assert_whole, eventually, processes_in, searchers_under

distributed = pytest.importorskip("distributed")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Dask:
    def __init__(self, folder):
        self._folder, file = folder, folder / "scheduler.json"
        self.scheduler = self._start(folder, "scheduler", "--port", "0", "--scheduler-file", file)

        def address():
            with contextlib.suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = eventually(address)

    def workers(self, *names):
        """Each works in the folder of its name, and so has the kernel files that are there."""
        started = []
        for name in names:
            (folder := self._folder / name).mkdir(exist_ok=True)
            shutil.copy(self._folder / "k.py", folder)
            options = ("--no-nanny", "--nthreads", "1", "--name", name, "--local-directory", folder)
            started.append(self._start(folder, "worker", self.address, *options))
        with distributed.Client(self.address, set_as_default=False) as client:
            eventually(
                lambda: (
                    set(names)
                    <= set(
                        client.run(lambda dask_worker: dask_worker.name, on_error="ignore").values()
                    )
                )
            )
        return started

    def _start(self, folder, role, *args):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *args, *LOOPBACK]
        with (folder / f"{role}.log").open("wb") as log:
            return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)


@pytest.fixture
def dask(tmp_path):
    return Dask(tmp_path)


def only(tmp_path, *processes):
    return {p.pid for p in processes_in(tmp_path)} <= {p.pid for p in processes}


@pytest.mark.slow
def test_a_worker_killed_in_mid_task_loses_nothing(dask, tmp_path):
    workers = dict(zip("ab", dask.workers("a", "b")))
    for name in workers:
        (tmp_path / name / "gate").touch()
    fuzz = Fuzz(
        tmp_path, "-b", "k.py:gated", "--cases", 600, "--timeout", "1h", "--scheduler", dask.address
    )
    victim = fuzz.until(lambda: next(tmp_path.glob("*/waiting"), None)).parent.name
    workers.pop(victim).kill()
    for name in workers:
        (tmp_path / name / "gate").unlink()
    assert fuzz.wait() == 1, fuzz.log
    run = assert_whole(fuzz.out)
    assert (len(run.findings), run.backends["k.py:gated"].attempted) == (1, 600)
    eventually(lambda: only(tmp_path, dask.scheduler, *workers.values()))


@pytest.mark.slow
def test_a_backend_goes_to_the_worker_that_has_it(dask, tmp_path):
    workers = dask.workers("a", "b")
    for folder in (tmp_path, tmp_path / "b"):
        shutil.copy(tmp_path / "k.py", folder / "rare.py")
    shutil.copy(tmp_path / "k.py", tmp_path / "local.py")
    on_dask = ("--scheduler", dask.address)

    nowhere = Fuzz(tmp_path, "-b", "local.py:good", *on_dask, out="nowhere")
    assert nowhere.wait() == 3
    assert "local.py:good is unavailable" in nowhere.log

    fuzz = Fuzz(tmp_path, "-b", "rare.py:logged,k.py:no_fill", "--time", "1h", *on_dask)
    fuzz.until(lambda: fuzz.saved()["findings"] and fuzz.compared("rare.py:logged"))
    assert [path.parent.name for path in tmp_path.glob("**/calls.log")] == ["b"]
    if sys.platform != "win32":
        fuzz.process.terminate()
        assert fuzz.wait() == 130
        assert all((fuzz.out / name).exists() for name in REPORTS)
        assert len(assert_whole(fuzz.out).findings) == 1
        eventually(lambda: only(tmp_path, dask.scheduler, *workers))


@pytest.mark.slow
def test_a_run_waits_for_its_only_worker_to_be_replaced(dask, tmp_path):
    (first,) = dask.workers("a")
    (tmp_path / "a" / "gate").touch()
    fuzz = Fuzz(
        tmp_path, "-b", "k.py:gated", "--cases", 400, "--timeout", "1h", "--scheduler", dask.address
    )
    fuzz.until((tmp_path / "a" / "waiting").exists)
    first.kill()
    dask.workers("b")
    assert fuzz.wait() == 1, fuzz.log
    assert assert_whole(fuzz.out).backends["k.py:gated"].attempted == 400


def test_a_worker_ends_the_searchers_of_a_campaign_that_has_gone_quiet(monkeypatch):
    me = psutil.Process().pid
    remote._start("searcher")
    eventually(lambda: searchers_under(me))
    monkeypatch.setattr(remote, "LEASE", 0)
    eventually(lambda: not searchers_under(me))


def test_an_address_where_no_scheduler_answers_is_one_line(tmp_path, monkeypatch):
    import padfuzz
    from padfuzz.campaign import cluster

    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(padfuzz.PadfuzzError, match="no Dask scheduler answers"):
            padfuzz.fuzz(["numpy"], scheduler=address, out=tmp_path / "out", corpus=None)
    assert not (tmp_path / "out").exists()
