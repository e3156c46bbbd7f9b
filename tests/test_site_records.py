"""A `.site` record excuses only what it has shown, and those of a released padfuzz still open."""

import json
import shutil

import pydantic
import pytest

import padfuzz
from padfuzz.store import siterecords
from tests.onnx_models import BORDER, Y, save
from tests.test_formats import FORMATS, holds
from tests.test_gate import check, onnxruntime, runtime  # noqa: F401
from tests.user import command

RELEASED = FORMATS / "2-additions/site"  # never regenerate these
BOTH = ("site.onnx", "whole.onnx", "-b", "onnx:runtime.py:run")


@pytest.fixture
def released(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    return tmp_path


def statuses(folder, *args):
    done, run = check(folder, *args)
    found = [str(finding.status) for finding in run.findings]
    assert done.status == (0 if set(found) <= {"known"} else 1)
    return found


def test_released_records_and_their_run_open_whole(released):
    records, errors = siterecords.read(released / "corpus")
    assert len(records) == 2 and not errors
    for name, record in records.items():
        stored = json.loads((released / f"corpus/{name}.site").read_text())
        assert holds(record.model_dump(mode="json"), stored)
    run = padfuzz.load_run(released / "run")
    written = pydantic.TypeAdapter(padfuzz.Run).dump_python(run, mode="json")
    assert holds(written, json.loads((released / "run/run.json").read_text()))
    assert command(released, "accept", "run", "--corpus", "other").status == 0
    assert siterecords.read(released / "other") == (records, [])


def test_released_records_excuse_their_faults_and_gain_results(released, monkeypatch):
    before = siterecords.read(released / "corpus")[0]
    assert statuses(released, *BOTH) == ["known", "known"]
    assert command(released, "accept", "run").out.count("updated in") == 2
    # Accepting the released run again loses nothing.
    assert command(released, "accept", RELEASED / "run").out.count("already in") == 2
    after = siterecords.read(released / "corpus")[0]
    assert after.keys() == before.keys() and all(record.results for record in after.values())
    assert statuses(released, *BOTH) == ["known", "known"]
    monkeypatch.setenv("WORSE", "1")
    assert statuses(released, *BOTH) == ["changed", "changed"]


def test_stored_records_with_results_open_whole_and_excuse_only_those(released, monkeypatch):
    stored = FORMATS / "2-site-results"
    records, errors = siterecords.read(stored)
    assert len(records) == 2 and not errors
    for name, record in records.items():
        assert record.model_dump(mode="json") == json.loads((stored / f"{name}.site").read_text())
    shutil.copytree(stored, released / "corpus", dirs_exist_ok=True)
    assert statuses(released, *BOTH) == ["known", "known"]
    assert command(released, "accept", "run").out.count("already in") == 2
    monkeypatch.setenv("WORSE", "1")
    assert statuses(released, *BOTH) == ["changed", "changed"]


def test_a_released_record_of_a_finite_error_excuses_no_nan(released, monkeypatch):
    monkeypatch.setenv("WORSE", "1")
    assert statuses(released, *BOTH[1:]) == ["changed"]


def test_a_released_record_of_an_infinite_error_still_excuses_nan(released, monkeypatch):
    (path,) = released.glob("corpus/*-model-*.site")
    path.write_text(path.read_text().replace("by up to 5 ", "by up to inf "))
    monkeypatch.setenv("WORSE", "1")
    assert statuses(released, *BOTH[1:]) == ["known"]


def test_a_record_keeps_the_sentence_on_the_bug_and_none_on_the_run(released):
    before = siterecords.read(released / "corpus")[0]
    _, run = check(released, *BOTH, "--corpus", "none")
    assert ["It affects the model's" in one.summary for one in run.findings] == [True, True]
    assert command(released, "accept", "run", "--corpus", "other").status == 0
    after = siterecords.read(released / "other")[0]
    assert {k: v.summary for k, v in after.items()} == {k: v.summary for k, v in before.items()}


def test_a_damaged_result_is_bad_input(released):
    path = next(released.glob("corpus/*.site"))
    path.write_text(json.dumps({**json.loads(path.read_text()), "results": {"a/b": ["nonsense"]}}))
    assert "results: 'nonsense' is not a result" in siterecords.read(released / "corpus")[1][0]


def scaled(folder, factor, name="model"):
    graph = f"""(float[1, 2, 6, 6] x) => {Y} <{BORDER}, float k = {{{factor}}}>
    {{ a = Pad (x, p)   y = Mul (a, k) }}"""
    return save(folder, graph, name=name)


def sampled(folder):
    graph = f"(float[1, 2, h, 6] x, float[1, 4, 4, 2] grid) => {Y} {{ y = GridSample (x, grid) }}"
    return save(folder, graph)


def wrong(folder, mistake):
    return runtime(folder, f"if ops[-1] in ('Mul', 'GridSample'): {mistake}")


def accepted(folder, mistake, *args):
    assert statuses(folder, *args, "-b", wrong(folder, mistake)) == ["new"]
    assert "added as" in command(folder, "accept", "run").out


@pytest.mark.parametrize("mistake", ["y[..., 0] += 5", "y[...] = np.nan"])
def test_a_whole_models_record_excuses_no_other_model(tmp_path, mistake):
    accepted(tmp_path, "y[..., 0] += 5", scaled(tmp_path, 2))
    other = scaled(tmp_path, 3, "other")
    assert statuses(tmp_path, other, "-b", wrong(tmp_path, mistake)) == ["changed"]
    remark = padfuzz.load_run(tmp_path / "run").findings[0].remarks[-1]
    assert "other.onnx" in remark and "only for another model" in remark


def test_another_result_is_a_change_and_rounding_is_none(tmp_path):
    accepted(tmp_path, "y[..., 0] += 5", scaled(tmp_path, 2))
    renamed = scaled(tmp_path, 2, "renamed")
    rounded = wrong(tmp_path, "y[..., 0] += 5; y *= 1 + 1e-5")
    assert statuses(tmp_path, renamed, "-b", rounded) == ["known"]
    assert "already in" in command(tmp_path, "accept", "run").out
    assert statuses(tmp_path, renamed, "-b", wrong(tmp_path, "y[..., 1] += 5")) == ["changed"]


def test_a_site_is_known_at_other_sizes_only_with_its_symptom(tmp_path):
    path = sampled(tmp_path)
    accepted(tmp_path, "y[..., 0] += 5", path, "--input", "x=1,2,5,6")
    backend = wrong(tmp_path, "y[..., 0] += 5 if x.shape[2] < 9 else np.nan")
    assert statuses(tmp_path, path, "--input", "x=1,2,7,6", "-b", backend) == ["known"]
    assert statuses(tmp_path, path, "--input", "x=1,2,9,6", "-b", backend) == ["changed"]


def test_values_that_vary_are_known_until_many_more_are_wrong(tmp_path):
    path, counter = scaled(tmp_path, 2), tmp_path / "calls"
    count = f"calls = open({str(counter)!a}, 'a'); calls.write('.'); calls.flush(); "
    varying = count + "y[..., %s] = 100.0 ** calls.tell()"
    accepted(tmp_path, varying % "0", path)
    assert statuses(tmp_path, path, "-b", wrong(tmp_path, varying % "0")) == ["known"]
    assert statuses(tmp_path, path, "-b", wrong(tmp_path, varying % ":")) == ["changed"]


def test_a_known_finite_error_at_a_site_excuses_no_nan(tmp_path):
    path, known = scaled(tmp_path, 2), "if 'Pad' in ops and x.ndim == 4: y += 1\n"
    assert statuses(tmp_path, path, "-b", runtime(tmp_path, known)) == ["new"]
    command(tmp_path, "accept", "run")
    in_the_model = runtime(tmp_path, known + "if 'Mul' in ops: y *= np.nan")
    assert statuses(tmp_path, path, "-b", in_the_model) == ["known", "new"]
    at_the_site = runtime(tmp_path, known + "if x.shape == (1, 2, 6, 6): y *= np.nan")
    assert statuses(tmp_path, path, "-b", at_the_site) == ["new"]
