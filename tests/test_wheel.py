"""A built wheel does the main job away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.user import write_kernel

ROOT = Path(__file__).parents[1]


def test_an_installed_wheel_fuzzes_and_replays_its_corpus(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # From a copy, since a build leaves files beside its source.
    source = tmp_path / "source"
    for name in ("padfuzz", "backends", "corpus"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
    shutil.rmtree(source)

    # The dependencies are borrowed, so no network is needed. A folder named in a .pth file does
    # not have its own .pth files read, which keeps the editable padfuzz out.
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    python, (wheel,) = Path(paths["scripts"], "python"), tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-deps", "-p", "env", wheel)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(tmp_path) in run(python, "-c", "import padfuzz; print(padfuzz.__file__)")

    padfuzz, kernel = python.with_name("padfuzz"), write_kernel(tmp_path)
    run(padfuzz, "fuzz", "-b", "kernel", "--cases", "200", "--out", "fuzzed")
    assert (tmp_path / "fuzzed/report.html").exists()
    run(python, "-c", "from padfuzz import suite; assert suite.load()[0].name")
    run(padfuzz, "replay", "--builtin", "-b", kernel, "--out", "replayed")
    results = json.loads((tmp_path / "replayed/run.json").read_text())["results"]
    assert len(results) == len(list(ROOT.glob("corpus/*.json"))) > 0
