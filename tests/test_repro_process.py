"""Repros share their imports with one another, and nothing else."""

import contextlib
import os
import sys

import pytest

from padfuzz.execute.budget import Budget
from padfuzz.execute.repro_output import quoted
from padfuzz.execute.repros import RUNAWAY, Ended, Repros, leading_imports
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
    assert run("os.write(2, b'last words'); os._exit(7)") == Ended(7, "", "last words")
    assert run("held = []\nwhile True: held.append(b'.' * 2**24)").status == RUNAWAY
    assert run("pass") == Ended(0)


def test_a_quoted_error_has_no_log_stack_or_local_path(run):
    ended = run(
        "import numpy, traceback\n"
        "os.write(2, b'I0000 00:00:1 port.cc:153] oneDNN custom operations are on.\\n')\n"
        "stack = 'Traceback (most recent call last):\\n' + ''.join(traceback.format_stack())\n"
        "raise ValueError(f'in {__file__}:\\n{stack}{numpy.__file__} says no')"
    )
    numpy = os.path.join("numpy", "__init__.py")
    assert quoted(ended) == f"ValueError: in repro.py:\n{numpy} says no"


def test_a_long_error_keeps_both_its_ends(run):
    lines = quoted(run("raise ValueError('\\n'.join(map(str, range(5000))))")).splitlines()
    assert (lines[0], lines[4], lines[-1], len(lines)) == ("ValueError: 0", "[...]", "4999", 9)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals")
def test_a_death_is_quoted_with_the_librarys_last_words(run):
    log = b"WARNING: All log messages\nF0000 00:00:17.5 42 pad.cc:9] Check failed: n > 0\n"
    ended = run(f"os.write(2, {log}); os.abort()")
    assert quoted(ended) == "pad.cc:9] Check failed: n > 0\nkilled by SIGABRT"


def test_a_panic_is_quoted_with_its_reason(run):
    log = b"thread 'a' panicked at pad.rs:4:1:\nout of range\nnote: chatter\n"
    ended = run(f"os.write(2, {log}); os.abort()")
    assert quoted(ended).splitlines()[:-1] == ["thread 'a' panicked at pad.rs:4:1: out of range"]


def test_a_library_that_comes_after_a_setting_is_not_imported_early():
    source = "import ctypes, os; os.environ['OMP_NUM_THREADS'] = '2'\nimport torch"
    assert leading_imports(source) == "import os"
    loading = "import os\nos.environ.update(KERAS_BACKEND='jax')\nimport keras"
    assert leading_imports(f"{loading}\nkeras.ops.pad()") == loading
    assert leading_imports("import numpy as np\nfrom a import b\nb()") == (
        "import numpy\nfrom a import b"
    )
