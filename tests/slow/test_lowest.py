"""The oldest release of each dependency that pyproject.toml allows really works."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.user import write_kernel

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_lowest_versions_fuzz_accept_and_replay(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    left_out = shutil.ignore_patterns(".*", "tests", "reports", "build", "*.egg-info")
    shutil.copytree(ROOT, tmp_path / "source", ignore=left_out)
    uv = (sys.executable, "-m", "uv")
    assert run(*uv, "venv", "--python", sys.executable, "env")[0] == 0
    status, log = run(*uv, "pip", "install", "-p", "env", "--resolution=lowest-direct", "./source")
    assert status == 0, log
    padfuzz = (shutil.which("python", path=tmp_path / "env/bin"), "-I", "-m", "padfuzz")
    kernel = write_kernel(tmp_path, "if mode == 'wrap': return pad(x, pads, 'edge', 0)")
    for expected, arguments in (
        (0, ("fuzz", "-b", "kernel", "--cases=3000", "--seed=1")),
        (1, ("fuzz", "-b", kernel, "--cases=1000", "--seed=1", "--out=run")),
        (0, ("accept", "run")),
        (0, ("replay", "-b", kernel)),
        (0, ("replay", "--builtin", "-b", "kernel")),
        (0, ("cache", "list")),
        (2, ("fuzz", "--no-such-flag")),
    ):
        status, log = run(*padfuzz, *arguments)
        assert status == expected and "Traceback" not in log, log
