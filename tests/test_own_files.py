"""A run never overwrites or deletes a file that padfuzz did not write."""

import pytest

import padfuzz
from padfuzz.store.runfolder import RunFolder
from tests.user import command

REPORTS = ("summary.md", "junit.xml", "report.html")


def mine(folder):
    """The names of the user's files, wherever in the folder they now lie."""
    held = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.name for path in held if path.read_bytes() == b"MINE")


def write_mine(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"MINE")


@pytest.mark.parametrize(
    "line",
    [
        "replay case.json -b numpy",
        "fuzz -b numpy --cases=20 --only=modes=edge --resume",
        "merge old",
    ],
)
def test_files_with_the_names_of_a_runs_own_are_moved_aside(tmp_path, line):
    (tmp_path / "case.json").write_text('{"shape": [3], "pads": [[1, 1]], "mode": "edge"}')
    RunFolder(padfuzz.Run(state="finished"), tmp_path / "old").finish()
    out = tmp_path / "out"
    write_mine(out, *REPORTS, ".lock", "findings/notes.txt")
    done = command(tmp_path, *line.split(), "--out=out")
    assert mine(out) == sorted([*REPORTS, ".lock", "notes.txt"])
    assert "Moved to out" in done.out and "padfuzz" in (out / "summary.md").read_text()


def test_a_resumed_run_replaces_only_its_own_reports(tmp_path):
    RunFolder(padfuzz.Run(), tmp_path).finish()
    RunFolder(padfuzz.Run(), tmp_path, keep=True).finish()
    assert not list(tmp_path.glob("earlier-*"))
    write_mine(tmp_path, "junit.xml")
    RunFolder(padfuzz.Run(), tmp_path, keep=True).finish()
    assert [path.read_bytes() for path in tmp_path.glob("earlier-*/*")] == [b"MINE"]


def test_a_report_that_another_tool_writes_during_the_run_is_kept(tmp_path):
    folder = RunFolder(padfuzz.Run(), tmp_path)
    folder.checkpoint(0)
    write_mine(tmp_path, "junit.xml")
    folder.finish()
    assert mine(tmp_path) == ["junit.xml"]
