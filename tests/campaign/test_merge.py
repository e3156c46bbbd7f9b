import pytest

from padfuzz import Case, Finding, Run, load_run
from padfuzz.model.finding import Status
from padfuzz.model.judge import Kind
from padfuzz.model.result import Backend, Problem, Suspect
from padfuzz.store.merge import merged

from .live import REPORTS, assert_whole


def run(name="a", size=1, status=Status.NEW, version="1", **fields):
    finding = Finding(name, "b", Kind.CRASH, None, status, Case([size], [(0, 1)]))
    backend = Backend(compared=10, version=version, device="cpu", rounds=size)
    return Run(backends={"b": backend}, findings=[finding], **{"state": "finished", **fields})


@pytest.mark.slow
def test_runs_of_two_seeds_merge_into_one_folder(cli, tmp_path):
    for seed in (1, 2):
        cli("fuzz", "-b", "k.py:no_fill", "--cases", 400, "--seed", seed, "--out", seed)
    assert cli("merge", 1, 2, "./1", "--out", "all").returncode == 1
    whole, parts = assert_whole(tmp_path / "all"), [load_run(tmp_path / n) for n in "12"]
    assert len(whole.findings) == 1
    assert whole.backends["k.py:no_fill"].compared == sum(
        part.backends["k.py:no_fill"].compared for part in parts
    )
    assert all((tmp_path / "all" / name).exists() for name in REPORTS)


def test_a_folder_that_holds_no_run_is_bad_input(cli, tmp_path):
    done = cli("merge", "nothing", "--out", "all")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert not (tmp_path / "all").exists()


def test_a_finding_keeps_its_smallest_case_and_all_its_sightings():
    whole = merged([run(size=3), run(size=2), run(size=5)])
    assert [(f.case.shape, f.sightings) for f in whole.findings] == [((2,), 3)]
    assert (whole.backends["b"].compared, whole.backends["b"].rounds) == (30, 5)


def test_one_case_under_two_ids_is_one_finding():
    assert [f.id for f in merged([run("a"), run("z"), run("c", size=2)]).findings] == ["a", "c"]


def test_versions_keep_their_own_rows_and_a_fault_on_one_is_not_fixed():
    whole = merged([run(status=Status.FIXED, version="2"), run(status=Status.KNOWN)])
    assert list(whole.backends) == ["b", "b (1, cpu)"]
    assert [(f.backend, f.status) for f in whole.findings] == [("b (1, cpu)", Status.KNOWN)]


def test_what_went_wrong_in_a_part_survives_a_second_merge():
    broken = run(state="running", problems=[Problem(3, "b compared nothing")])
    whole = merged([merged([broken, broken]), run()])
    assert (whole.exit_status, len(whole.problems)) == (3, 2)
    assert "did not finish" in whole.problems[1].text
    assert sum("Merged from" in note for note in whole.notes) == 1


@pytest.mark.parametrize("state", ["running", "interrupted"])
def test_a_part_that_was_cut_short_is_not_green(state):
    assert (
        merged([run(status=Status.KNOWN), run(status=Status.KNOWN, state=state)]).exit_status == 3
    )


def test_suspects_of_one_signature_are_pooled():
    def doubting(size, signature):
        return run(
            status=Status.KNOWN,
            suspects=[Suspect("b", "hang", Case([size], [(0, 1)]), signature, 2)],
        )

    whole = merged([doubting(3, "x"), doubting(2, "x"), doubting(4, "y")])
    assert [(one.case.shape, one.count) for one in whole.suspects] == [((2,), 4), ((4,), 2)]
    assert whole.exit_status == 3
