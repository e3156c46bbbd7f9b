"""Repros share their imports with one another, and nothing else."""

import contextlib
import sys

import pytest

from padfuzz.execute.budget import Budget
from padfuzz.execute.repros import RUNAWAY, Repros, leading_imports
from padfuzz.execute.worker import Limits
from padfuzz.model.effort import MIB

LIMITS = Limits(120, 1024 * MIB)


@pytest.fixture
def run(tmp_path, monkeypatch):
    counted = f"open({str(tmp_path / 'imports')!r}, 'a').write('.')\ncalls = []\n"
    (tmp_path / "library.py").write_text(counted)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with contextlib.closing(Repros(sys.executable)) as repros:
        yield lambda body: repros.run(f"import library, os\n{body}", LIMITS, Budget())


def test_no_repro_sees_what_an_earlier_one_did(run, tmp_path):
    first_call = "library.calls.append(1); assert library.calls == [1]"
    assert [run(first_call).status for _ in range(3)] == [0, 0, 0]
    if sys.platform == "linux":
        assert (tmp_path / "imports").read_text() == "."


def test_each_ending_is_told_and_spoils_no_later_repro(run):
    assert run("raise ValueError('no')")[:2] == (1, "ValueError: no")
    status, error, log = run("os.write(2, b'last words'); os._exit(7)")
    assert (status, error, log) == (7, "", "last words")
    assert run("held = []\nwhile True: held.append(b'.' * 2**24)").status == RUNAWAY
    assert run("pass") == (0, "", "")


def test_a_library_that_comes_after_a_setting_is_not_imported_early():
    source = "import ctypes, os; os.environ['OMP_NUM_THREADS'] = '2'\nimport torch"
    assert leading_imports(source) == "import os"
    loading = "import os\nos.environ.update(KERAS_BACKEND='jax')\nimport keras"
    assert leading_imports(f"{loading}\nkeras.ops.pad()") == loading
    assert leading_imports("import numpy as np\nfrom a import b\nb()") == (
        "import numpy\nfrom a import b"
    )
