"""The guide's runtime in another language: onnxruntime-web, under Node."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import padfuzz

pytestmark = pytest.mark.slow
FILES = [Path(__file__).parents[2] / "docs/examples" / f"ort_web.{end}" for end in ("py", "js")]
MODULES = Path(sys.prefix, "node_modules")  # where `make test-full` installs it
CONFORM = ("conform", "-b", "onnx:ort_web.py:run", "--cases", 150, "--jobs", 1)


def test_the_wrapper_has_30_lines():
    assert len([line for file in FILES for line in file.read_text().splitlines() if line]) <= 30


def test_from_nothing_to_a_green_run_and_a_draft(cli, tmp_path, monkeypatch):
    if not (shutil.which("node") and (MODULES / "onnxruntime-web").exists()):
        pytest.skip("backend unavailable: onnxruntime-web under Node")
    monkeypatch.setenv("NODE_PATH", str(MODULES))
    for file in FILES:
        shutil.copy(file, tmp_path)
    assert cli(*CONFORM, "--out", "run").returncode == 1
    run = padfuzz.load_run(tmp_path / "run")
    assert run.backends["onnx:ort_web.py:run"].compared > 100
    assert cli("accept", "run").returncode == 0
    assert cli(*CONFORM).returncode == 0

    finding = next(one for one in run.findings if one.diagnosis == "same-forgets-dilation")
    folder = run.folder / "findings" / finding.id
    draft = (folder / "issue.md").read_text("utf-8")
    assert "- onnxruntime-web: 1.31.1" in draft and str(tmp_path) not in draft
    for file in FILES:
        assert file.read_text() in draft
        (tmp_path / file.name).unlink()
    done = subprocess.run([sys.executable, "repro.py"], cwd=folder, capture_output=True, text=True)
    assert "AssertionError: y has shape" in done.stderr
