"""Files that an earlier padfuzz wrote still open whole. Never regenerate the stored ones."""

import dataclasses
import json
import shutil
from pathlib import Path

import pydantic
import pytest

import padfuzz
from padfuzz.model.finding import BugFields, Finding, Status
from padfuzz.store import casefile, resultsfile, runfolder
from tests.user import command

FORMATS = Path(__file__).parent / "formats"
STORED = FORMATS / "1"


def holds(whole, part):
    """A later release may add fields, but it may not lose or change one."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    "name", sorted(f"{f.parent.name}/{f.name}" for f in FORMATS.glob("*/*.json"))
)
def test_a_stored_case_opens_whole(name):
    entry = casefile.read_entry(FORMATS / name)
    written = json.loads(casefile.dumps(entry.case, entry.known, entry.note, entry.callers))
    stored = json.loads((FORMATS / name).read_text())
    if name == "2/corpus.json":  # one neighbour has format 1's name for a pool, now written as one
        rows = [row for key in ("passes", "fits") for row in stored["known"][key]]
        (row,) = [row for row in rows if "route" in row]
        for key in ("pads", "mode", "value", "route"):
            del row[key]
        row["ops"] = [{"op": "max-pool", "kernel": row.pop("window")}]
    assert holds(written, stored)


@pytest.mark.parametrize(
    "version", ["1", "2", "2-additions", "2-results", "2-incomplete", "2-variations"]
)
def test_a_stored_run_opens_whole(version):
    run = padfuzz.load_run(FORMATS / version / "run")
    written = pydantic.TypeAdapter(padfuzz.Run).dump_python(run, mode="json")
    assert holds(written, json.loads((FORMATS / version / "run/run.json").read_text()))


def test_a_stored_run_can_be_shown_and_accepted(tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run")
    assert "never writes 2 of 10 cells" in command(tmp_path, "report", "run").out
    assert "never writes" in (tmp_path / "run/report.html").read_text("utf-8")
    assert command(tmp_path, "accept", "run").status == 0
    assert len(list(tmp_path.glob("corpus/*.json"))) == 2


def test_a_run_with_only_the_required_fields_opens(tmp_path):
    case = json.loads((STORED / "case.json").read_text())
    finding = {"id": "a", "backend": "b", "kind": "hang", "diagnosis": None, "status": "new"}
    backend = {"version": "1", "device": "cpu", "compared": 0, "refused": 0, "unsupported": 0}
    run = {"format": 1, "backends": {"b": backend}, "findings": [{**finding, "case": case}]}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert command(tmp_path, "report", ".").status == 0
    (tmp_path / "run.json").write_text(json.dumps({**run, "format": 3}))
    assert "newer" in command(tmp_path, "report", ".").err


@pytest.mark.parametrize("stored", ["2-additions", "2-results"])
def test_a_stored_entry_stays_known_and_its_run_can_be_accepted(tmp_path, stored):
    shutil.copy(FORMATS / "2-additions/kernel.py", tmp_path)
    shutil.copytree(FORMATS / stored / "run", tmp_path / "run")
    assert command(tmp_path, "accept", "run").status == 0
    for path in (FORMATS / stored / "corpus.json", tmp_path / "corpus"):
        run = padfuzz.replay(path, [f"{tmp_path}/kernel.py:pad"], out=tmp_path / "replayed")
        assert [(finding.id[-6:], finding.status) for finding in run.findings] == [
            ("fbce2d", "known")
        ]


def test_stored_results_of_the_suite_open_whole_and_still_hold(tmp_path):
    path = FORMATS / "2-results/kernel.results"
    assert resultsfile.dumps(resultsfile.read(path)) == path.read_text()
    kernel = f"{FORMATS}/2-additions/kernel.py:pad"
    run = padfuzz.conform([kernel], cases=30, corpus=path.parent, strict=True, out=tmp_path)
    assert (run.exit_status, run.results, run.notes) == (0, [], [])


def test_every_field_of_a_bug_goes_from_a_finding_to_a_corpus_file_and_back(tmp_path):
    entry = casefile.read_entry(FORMATS / "2-results/corpus.json")
    finding = Finding.of_entry(entry, "a backend", Status.KNOWN)
    other = padfuzz.Case([3], [(0, 2)], "wrap")
    for field in dataclasses.fields(BugFields):
        if field.name not in ("output", "outputs"):  # which have a syntax of their own
            samples = {"example": other, "passes": [other], "fits": [other], "links": ["a link"]}
            plain = True if field.type is bool else f"some {field.name}"
            setattr(finding, field.name, samples.get(field.name, plain))
    finding.outputs = [finding.output]
    (tmp_path / "a.json").write_text(casefile.dumps(finding.case, finding.record("b", "1")))
    back = casefile.read_entry(tmp_path / "a.json")
    assert Finding.of_entry(back, "a backend", Status.KNOWN) == finding


def test_a_record_is_written_again_byte_for_byte():
    path = FORMATS / "2-results/corpus.json"
    entry = casefile.read_entry(path)
    assert casefile.dumps(entry.case, entry.known, entry.note) == path.read_text()


def test_a_run_keeps_the_order_of_its_findings_keys_and_its_format(tmp_path):
    path = FORMATS / "2-incomplete/run/run.json"
    folder = runfolder.RunFolder(padfuzz.load_run(path), tmp_path)
    folder.checkpoint(0)
    folder.close()
    stored = json.loads(path.read_text())
    written = json.loads((tmp_path / "run.json").read_text())
    keys = list(stored["findings"][0])
    assert [key for key in written["findings"][0] if key in keys] == keys
    assert written["format"] == stored["format"]
