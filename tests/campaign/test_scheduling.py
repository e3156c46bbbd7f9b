import math
import os
import shutil
from collections import Counter

import pytest

from padfuzz import Run, load_run
from padfuzz.campaign.messages import Task, TaskResult
from padfuzz.campaign.places import ThisMachine
from padfuzz.campaign.seen import SeenKeys
from padfuzz.campaign.slots import Slots
from padfuzz.campaign.state import BackendState
from padfuzz.campaign.timeshare import Account
from padfuzz.execute import spec
from padfuzz.model.result import Backend, Tally
from padfuzz_backends.contract import Contract

from .live import REPORTS, Fuzz, eventually, processes_in


@pytest.mark.slow
def test_a_seed_and_a_count_repeat_a_run_whatever_the_jobs(cli, tmp_path):
    def fuzz(jobs):
        backends = "k.py:two_faults,k.py:logged"
        done = cli(
            "fuzz", "-b", backends, "--seed", 7, "--cases", 1200, "--jobs", jobs, "--out", jobs
        )
        assert done.returncode == 1, done.stderr
        run, calls = load_run(tmp_path / str(jobs)), (tmp_path / "calls.log").read_text()
        (tmp_path / "calls.log").unlink()
        findings = [(f.id, f.case, f.sightings, f.trigger, f.agreement) for f in run.findings]
        # The other backend's findings are put to this one whenever they arrive.
        return list(run.backends.items()), findings, set(calls.splitlines())

    first = fuzz(1)
    assert len(first[1]) == 2
    assert fuzz(4) == first


def test_time_ends_a_run_whose_kernel_or_import_never_returns(cli, tmp_path):
    (tmp_path / "stuck.py").write_text("import time\ntime.sleep(3600)\n")
    done = cli(
        "fuzz", "-b", "k.py:hangs,stuck.py:pad", "--time", 2, "--timeout", "1h", "--out", "o"
    )
    assert done.returncode == 3
    assert "k.py:hangs compared nothing" in done.stderr
    assert "stuck.py:pad compared nothing: it did not start in the time given" in done.stderr
    assert all((tmp_path / "o" / name).exists() for name in REPORTS)
    eventually(lambda: not processes_in(tmp_path))


@pytest.mark.slow
def test_slow_and_hanging_backends_do_not_starve_a_fast_one(tmp_path):
    backends = "k.py:hangs,k.py:slow,numpy"
    fuzz = Fuzz(tmp_path, "-b", backends, "--jobs", 1, "--time", "1h", "--timeout", "1h")
    fuzz.until((tmp_path / "hanging").exists)
    before = fuzz.compared("numpy")
    fuzz.until(lambda: fuzz.compared("numpy") > before + 2000)


def test_a_backend_that_compares_nothing_is_status_3(cli):
    done = cli("fuzz", "-b", "k.py:unsupported,k.py:good", "--cases", 200)
    assert done.returncode == 3
    assert done.stderr.splitlines() == [
        "padfuzz: k.py:unsupported compared nothing: every case was refused, unsupported or skipped"
    ]


def test_an_unavailable_backend_ends_the_run_at_once(cli):
    absent = "torch-mps" if os.name == "nt" else "onnxruntime-directml"
    done = cli("fuzz", "-b", f"k.py:good,{absent}", "--time", "1h")
    assert done.returncode == 3
    assert done.stderr.startswith(f"padfuzz: {absent} is unavailable")
    assert len(done.stderr.splitlines()) == 1


def test_the_default_set_skips_what_is_absent(tmp_path, monkeypatch):
    import padfuzz

    absent = "torch-mps" if os.name == "nt" else "onnxruntime-directml"
    monkeypatch.setattr(spec, "defaults", lambda: spec.parse_all([absent, "numpy"]))
    run = padfuzz.fuzz(cases=100, out=tmp_path / "out", corpus=None)
    assert (run.exit_status, list(run.backends), list(run.unavailable)) == (0, ["numpy"], [absent])


@pytest.mark.slow
def test_two_runs_share_a_corpus(cli, tmp_path):
    args = ("-b", "k.py:no_fill", "--cases", 600)
    assert cli("fuzz", *args, "--out", "first").returncode == 1
    assert cli("accept", "first").returncode == 0
    shutil.copytree(tmp_path / "corpus", tmp_path / "before")
    runs = [Fuzz(tmp_path, *args, "--seed", seed, out=f"out{seed}") for seed in (1, 2)]
    assert cli("accept", "first").returncode == 0
    assert [fuzz.wait() for fuzz in runs] == [0, 0]
    assert [[f["status"] for f in fuzz.saved()["findings"]] for fuzz in runs] == [["known"]] * 2
    after, before = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("corpus", "before")
    )
    assert after == before


def states(*charged):
    numpy, contract = spec.parse("numpy"), Contract("a test")
    return [
        BackendState(numpy, Run(), None, contract=contract, account=Account(seconds))
        for seconds in charged
    ]


def test_the_least_served_backend_gets_the_core():
    pool = Slots(all_states := states(5, 1, 3), room=3, seconds=60)
    for state in all_states:
        pool.add(None, state, "")
    chosen = []
    for slot in pool.due({"": 2}):
        slot.task, slot.since = Task(1), math.inf
        chosen.append(slot.state.account.charged)
    assert chosen == [1, 3]


def test_a_backend_whose_search_reaches_nothing_new_is_charged_more():
    (state,) = states(0)
    state.run.backends["numpy"] = Backend(version="1", device="cpu")
    charges = []
    for _ in range(2):
        tally = Tally(coverage=Counter({"pad/edge/float32/ordinary": 50}), refused=50)
        before = state.account.charged
        state.take(Task(1), TaskResult(tally, searched=1), SeenKeys(2**8))
        charges.append(state.account.charged - before)
    assert charges == [1, 10]


def test_failures_that_decide_the_status_are_triaged_out_of_turn():
    pool = Slots(all_states := states(5, 1), room=2, seconds=60)
    ahead, behind = (pool.add(None, state, "") for state in all_states)
    assert next(pool.due({"": 1})) is behind
    ahead.state.backlog = 1
    assert next(pool.due({"": 1})) is ahead and not pool.may_search(ahead)


def test_no_process_is_started_for_a_backend_that_is_plainly_absent(tmp_path, monkeypatch):
    import padfuzz

    absent = "torch-mps" if os.name == "nt" else "onnxruntime-directml"
    monkeypatch.setattr(spec, "defaults", lambda: spec.parse_all([absent, "numpy"]))
    opened, searcher = [], ThisMachine.searcher
    monkeypatch.setattr(ThisMachine, "searcher", lambda *a: opened.append(a) or searcher(*a))
    run = padfuzz.fuzz(cases=20, out=tmp_path / "out", corpus=None)
    assert (len(opened), list(run.unavailable)) == (1, [absent])


def test_a_late_backend_neither_waits_for_the_others_nor_shuts_them_out():
    late, *others = states(0, 100, 500)
    Slots([late, *others], room=3, seconds=60).join(late)
    assert 95 < late.account.charged <= 100


def test_the_record_of_cases_counts_each_once_and_stays_the_same_size():
    seen = SeenKeys(2**12)
    assert [seen.add(range(1, 501)), seen.add(range(250, 751)), seen.add([])] == [500, 250, 0]
    assert seen.add(range(1000, 101_000)) == 100_000
    assert seen._table.size == 2**12
    assert seen.add(range(1, 501)) == 500  # they have been pushed out


def test_one_searcher_triages_and_another_takes_over_from_it():
    (state,) = states(0)
    assert [state.task(1, searcher).past is not None for searcher in "abab"] == [1, 0, 0, 0]
    state.forwarded = ["a trial"]
    state.leave("a", state.task(1, "a"))
    heir = state.task(1, "b")
    assert heir.past is not None and heir.discrepancies == ["a trial"]
