"""Workers survive whatever a library does. These also run under Windows Python."""

import sys
import textwrap
import time

import psutil
import pytest

from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending
from padfuzz.report.text import gist

GOOD, BAD = Case([3], [[1, 1]]), Case([3], [[1, 2]])


def kernel(folder, misdeed, name="kernel.py"):
    """A right constant pad that does `misdeed` on the case BAD."""
    path = folder / name
    path.write_text(
        "import faulthandler, os, subprocess, sys, time\nimport numpy as np\n"
        "def pad(x, pads, mode, value):\n"
        "    if pads == [(1, 2)]:\n"
        f"{textwrap.indent(textwrap.dedent(misdeed), ' ' * 8)}\n"
        "    return np.pad(x, pads, constant_values=value)\n",
        encoding="utf-8",
    )
    return spec.parse(f"{path}:pad")


def kinds(backend, **options):
    with Runner(backend, Budget(**options)) as runner:
        return [trial.kind for trial in runner.trials([GOOD, GOOD, BAD, GOOD])]


@pytest.mark.parametrize(
    ("misdeed", "kind"),
    [
        ("faulthandler._read_null()", Kind.CRASH),
        ("os.abort()", Kind.CRASH),
        ("os._exit(0)", Kind.CRASH),
        ("kept = [bytearray(b'x') * 2**24 for _ in range(400)]", Kind.CRASH),
        ("sys.exit(1)", Kind.REFUSED),
        ("raise KeyboardInterrupt", Kind.REFUSED),
        ("input()", Kind.REFUSED),
        ("return None", Kind.WRONG_DTYPE),
        ("return np.zeros(10**7, x.dtype)", Kind.WRONG_SHAPE),
        ("return np.empty(6, x.dtype)", Kind.UNINITIALISED),
        ("x[0] = 9; return np.float32([0, 1, 2, 3, 0, 0])", Kind.INPUT_MODIFIED),
        ("os.write(1, bytes(range(256)) * 9000); print('\\u2603', file=sys.stderr)", None),
    ],
)
def test_the_right_case_is_blamed_and_the_rest_still_run(tmp_path, misdeed, kind):
    assert kinds(kernel(tmp_path, misdeed), timeout=60, memory=2**29) == [None, None, kind, None]


def test_a_deep_stack_leaves_the_last_words_of_a_crash(tmp_path):
    misdeed = """
        deep = lambda n: deep(n - 1) if n else os.abort()
        os.write(2, b"check failed: pad < size\\n")
        deep(40)
    """
    with Runner(kernel(tmp_path, misdeed)) as runner:
        message = runner.trial(BAD).outcome.message
    aborted = "exited with status 3" if sys.platform == "win32" else "killed by SIGABRT"
    assert gist(message) == f"{aborted}\ncheck failed: pad < size"


@pytest.mark.parametrize("misdeed", ["time.sleep(1000)", "sum(range(10**13))"])
def test_a_hang_is_cut_off_even_if_it_holds_the_interpreter(tmp_path, misdeed):
    assert kinds(kernel(tmp_path, misdeed), timeout=2) == [None, None, Kind.HANG, None]


def test_a_hung_workers_children_end_with_it(tmp_path):
    note = tmp_path / "pid"
    misdeed = f"""
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
        with open({str(note)!r}, "w") as file: file.write(str(child.pid))
        child.wait()
    """
    assert Kind.HANG in kinds(kernel(tmp_path, misdeed), timeout=4)
    give_up = time.monotonic() + 30
    while running(int(note.read_text())) and time.monotonic() < give_up:
        time.sleep(0.1)
    assert not running(int(note.read_text()))


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_value_that_only_looks_like_poison_is_not_called_uninitialised(tmp_path):
    misdeed = "return np.frombuffer(b'\\xa5' * 24, x.dtype)"
    assert kinds(kernel(tmp_path, misdeed))[2] is Kind.WRONG_VALUES


def test_not_implemented_means_unsupported(tmp_path):
    with Runner(kernel(tmp_path, "raise NotImplementedError")) as runner:
        trial = runner.trial(BAD)
    assert (trial.kind, trial.outcome.ending) == (None, Ending.UNSUPPORTED)


def test_a_kernel_in_an_awkward_folder(tmp_path):
    folder = tmp_path / "données de l'été @ 雪"
    folder.mkdir()
    assert kinds(kernel(folder, "return x", "my kernel.py"))[2] is Kind.WRONG_SHAPE


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_module", "line 1: ModuleNotFoundError"),
        ("def pad(:", "SyntaxError"),
        ("def other(): pass", "defines no 'pad'"),
        ("def pad(x, pads): pass", r"pad\(x, pads, mode, value\)"),
    ],
)
def test_a_kernel_that_does_not_load_is_bad_input(tmp_path, source, words):
    (tmp_path / "k.py").write_text(source)
    with pytest.raises(BadInput, match=words):
        Runner(spec.parse(f"{tmp_path / 'k.py'}:pad"))


def test_a_library_that_crashes_on_import_is_unavailable(tmp_path):
    (tmp_path / "k.py").write_text("import os; os.abort()")
    with pytest.raises(BackendUnavailable, match="its worker"):
        Runner(spec.parse(f"{tmp_path / 'k.py'}:pad"))


@pytest.mark.parametrize(
    "script", ["1 / 0", "Script('', 'y = misspelt(x)')", "Script('', 'y = x', load='x.view(9)')"]
)
def test_an_adapters_mistake_is_never_the_librarys_fault(tmp_path, script):
    (tmp_path / "a.py").write_text(
        "from padfuzz_backends import *\n"
        "class A(Adapter):\n"
        "    contract = Contract('a test')\n"
        "    def open(self): return About('1')\n"
        f"    def script(self, job): return {script}\n"
    )
    with Runner(spec.parse(f"{tmp_path / 'a.py'}:A")) as runner:
        trial = runner.trial(GOOD)
    assert (trial.kind, trial.outcome.ending) == (None, Ending.ERROR)


def test_a_device_that_one_case_wedges_does_not_fail_the_next(tmp_path):
    (tmp_path / "a.py").write_text(
        textwrap.dedent("""
        from padfuzz_backends import *
        CALL = '''
        if state or {pads} == ((1, 2),):
            state.append("wedged")
            raise RuntimeError("device-side assert")
        y = np.pad(x, {pads})'''
        class A(Adapter):
            contract = Contract("a test")
            def open(self): return About("1", "gpu")
            def script(self, job): return Script("state = []", CALL, {"pads": job.pads})
        """)
    )
    with Runner(spec.parse(f"{tmp_path / 'a.py'}:A")) as runner:
        trials = runner.trials([GOOD, BAD, GOOD, GOOD])
    assert [trial.kind for trial in trials] == [None, Kind.REFUSED, None, None]
