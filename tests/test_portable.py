"""The whole job where platforms differ: paths, consoles, crashes. Also run under Windows Python."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.planted.search import KERNELS

READS_BEFORE = """\
import numpy as np

def pad(x, pads, mode, value):
    y = np.pad(x, pads, mode)
    y[0] = np.lib.stride_tricks.as_strided(x, [2], [-x.itemsize * {reach}])[1]
    return y
"""


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_a_narrow_console_and_a_wide_path(cli, tmp_path, encoding):
    folder = tmp_path / "résultats 雪"
    folder.mkdir()
    (folder / "k.py").write_text(
        "def pad(x, pads, mode, value):\n    raise RuntimeError('n\\u00f8 \\u96ea \\U0001f41b')\n"
    )
    done = cli(
        "check",
        "--shape",
        "2",
        "--pads",
        "0:1",
        "--mode",
        "edge",
        "-b",
        f"{folder / 'k.py'}:pad",
        "--out",
        folder / "run",
        env={**os.environ, "PYTHONIOENCODING": encoding},
    )
    assert (done.returncode, done.stderr) == (1, "")
    (issue,) = folder.glob("run/findings/*/issue.md")
    assert "nø 雪 🐛" in issue.read_text(encoding="utf-8")


def test_a_crash_is_found_shrunk_and_verified_under_a_named_interpreter(cli, tmp_path):
    shutil.copy(KERNELS, tmp_path)
    backend = f"kernels.py:aborts_on_a_crop@{sys.executable}"
    done = cli("fuzz", "-b", backend, "--cases", 600, "--seed", 1, "--out", "run")
    assert done.returncode == 1, done.stderr
    run = json.loads((tmp_path / "run/run.json").read_text())
    (finding,) = run["findings"]
    assert (finding["kind"], finding["repro_status"]) == ("crash", "verified")
    assert finding["case"]["pads"] == [[0, -1]]
    assert run["backends"][backend]["compared"] > 200


def test_an_out_of_bounds_repro_dies_on_its_page_until_the_read_is_fixed(cli, tmp_path):
    def status(reach):
        (tmp_path / "k.py").write_text(READS_BEFORE.format(reach=reach))
        line = [sys.executable, "-I", "-B", repro]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert "Error" not in done.stderr
        return done.returncode

    (tmp_path / "k.py").write_text(READS_BEFORE.format(reach=1))
    cli("check", "--shape=2", "--pads=1:0", "--mode=edge", "-b", "k.py:pad", "--out=run")
    (repro,) = tmp_path.glob("run/findings/*out-of-bounds*/repro.py")
    assert status(reach=1) == (0xC0000005 if sys.platform == "win32" else -signal.SIGSEGV)
    assert status(reach=0) == 0
