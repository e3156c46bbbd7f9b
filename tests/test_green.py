"""Green means tested: a faulty kernel never exits 0, and a sound one is not accused."""

import subprocess
import sys

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.model.result import Suspect
from padfuzz.report import facts
from tests.needs import needs
from tests.planted import misleading
from tests.planted.search import backend, search
from tests.user import command, write_kernel

WRAP = Case([3], [(1, 2)], "wrap")


def use(folder, name):
    source = f"import runpy\npad = runpy.run_path({misleading.__file__!a})[{name!r}]\n"
    (folder / "kernel.py").write_text(source)
    return f"{folder / 'kernel.py'}:pad"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("forgets_the_fill_in_its_key", "wrong-values"),
        pytest.param("keeps_its_lock", "hang", marks=pytest.mark.slow),
        ("dies_one_call_later", "crash"),
    ],
)
def test_a_fault_that_needs_an_earlier_call_gets_it(name, kind):
    (finding,) = search(backend(name, misleading.__file__), 150, timeout=1).findings
    assert (finding.kind, len(finding.case.after), finding.flaky) == (kind, 1, False)
    assert finding.repro_status == "verified"
    assert any("when the earlier call came first" in remark for remark in finding.remarks)


def test_an_error_on_reading_the_result_is_the_kernels():
    (finding,) = search(backend("fails_when_read", misleading.__file__), 300).findings
    assert (finding.kind, finding.repro_status) == ("refused", "verified")
    assert "illegal memory access" in finding.message


def test_a_slow_kernel_is_reported_after_a_few_cases():
    (finding,) = search(backend("slow_and_wrong", misleading.__file__), 20).findings
    assert (finding.case.mode, finding.kind) == ("reflect", "wrong-values")


def hanging_once(folder, how):
    mark = ascii(str(folder / "hung"))
    kernel = write_kernel(
        folder, f"if not os.path.exists({mark}):\n    open({mark}, 'w')\n    {how}"
    )
    return padfuzz.check(WRAP, [kernel], timeout=0.5, out=folder / "run")


def test_a_loop_without_end_that_does_not_come_again_is_reported(tmp_path):
    run = hanging_once(tmp_path, "while True: pass")
    (finding,) = run.findings
    assert (finding.kind, finding.flaky, run.exit_status) == ("hang", True, 1)


def test_a_wait_that_does_not_come_again_is_a_suspect(tmp_path):
    run = hanging_once(tmp_path, "time.sleep(99)")
    assert (run.findings, [one.kind for one in run.suspects], run.exit_status) == ([], ["hang"], 3)


def test_what_stays_unconfirmed_is_status_3():
    run = padfuzz.Run(state="finished", suspects=[Suspect("kernel", "wrong-values", WRAP)])
    assert run.exit_status == 3 and "Nothing new" not in facts.headline(run)


def test_padfuzzs_own_failure_is_not_green(tmp_path):
    (tmp_path / "a.py").write_text(
        "from padfuzz_backends import *\n"
        "class A(Adapter):\n"
        "    contract = Contract('a test', modes=('edge', 'wrap'))\n"
        "    def open(self): return About('1')\n"
        "    def script(self, job):\n"
        "        call = 'y = np.pad(x, {p}, \"edge\")' if job.mode == 'edge' else 'z = 1'\n"
        "        return Script('', call, {'p': job.pads or 0})\n"
    )
    done = command(tmp_path, "fuzz", "-b", "a.py:A", "--cases", 100, "--seed", 1)
    assert done.status == 3 and "Nothing new" not in done.out
    assert "script sets no 'y'" in done.err


def test_a_backend_that_compares_few_of_its_cases_says_so(tmp_path):
    kernel = write_kernel(tmp_path, "if x.ndim != 4 or x.dtype != 'f4': raise NotImplementedError")
    assert (
        "compared only" in command(tmp_path, "fuzz", "-b", kernel, "--cases", 300, "--seed", 1).out
    )


def test_a_repro_that_dies_in_another_way_is_not_verified(tmp_path):
    mistake = "if 'padfuzz_backends' in sys.modules: os.abort()\nraise NotImplementedError"
    run = padfuzz.check(WRAP, [write_kernel(tmp_path, mistake)], out=tmp_path / "run")
    assert run.findings[0].repro_status.startswith("not verified: it failed in another way")
    assert (
        "failed in this way.\n"
        not in next(tmp_path.glob("run/findings/*/issue.md")).read_text("utf-8").partition("```")[2]
    )


def sound(folder, source, **options):
    (folder / "sound.py").write_text(source)
    run = padfuzz.check(WRAP, [f"{folder / 'sound.py'}:pad"], out=folder / "run", **options)
    return [result.verdict for result in run.results] == ["passing"]


def test_a_kernel_may_use_a_process_pool(tmp_path):
    assert sound(
        tmp_path,
        "import numpy as np\nfrom concurrent.futures import ProcessPoolExecutor\n"
        "def work(x, pads, mode): return np.pad(x, pads, mode)\n"
        "def pad(x, pads, mode, value):\n"
        "    with ProcessPoolExecutor(1) as pool:\n"
        "        return pool.submit(work, x, pads, mode).result()\n",
    )


@pytest.mark.slow
def test_a_first_call_may_take_longer_than_the_timeout(tmp_path):
    source = "import time, numpy as np\ndef pad(x, p, m, v): time.sleep(11); return np.pad(x, p, m)"
    assert sound(tmp_path, source)


def test_a_kernels_file_runs_once(tmp_path):
    source = "import sys, numpy as np\nassert not hasattr(sys, 'ran'); sys.ran = 1\n"
    assert sound(tmp_path, source + "def pad(x, p, m, v): return np.pad(x, p, m)")


@pytest.mark.slow
def test_a_workspace_is_no_crash_and_a_flag_sets_the_limit(tmp_path):
    kernel = use(tmp_path, "has_a_workspace")
    assert padfuzz.check(WRAP, [kernel], out=tmp_path / "a").exit_status == 0
    (finding,) = padfuzz.check(WRAP, [kernel], max_memory="200MiB", out=tmp_path / "b").findings
    assert finding.kind == "crash" and "--max-memory" in " ".join(finding.notes)


TORCH = """import numpy as np, torch
def pad(x, pads, mode, value):
    bits = x.dtype.name == "bfloat16"
    t = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if bits else torch.from_numpy(x)
    return torch.nn.functional.pad(t, [p for pair in pads[::-1] for p in pair], value=value)
"""


@pytest.mark.slow
def test_a_wrapper_around_torch_is_told_what_it_inherits(tmp_path):
    needs("torch-cpu")
    (tmp_path / "wrapper.py").write_text(TORCH)
    cases = [
        Case([2], [(1, 1)], dtype="bfloat16", value=7),
        Case([1], [(0, 1)], dtype="int64", value=2**53 + 1),
    ]
    run = padfuzz.check(cases, [f"{tmp_path / 'wrapper.py'}:pad"], out=tmp_path / "run")
    assert [result.verdict for result in run.results] == ["passing", "new"]
    (finding,) = run.findings
    draft = (run.folder / "findings" / finding.id / "issue.md").read_text("utf-8")
    assert finding.source == "torch" and "looks inherited" in " ".join(finding.remarks)
    assert finding.diagnosis == "precision-lost" and "passes the fill" not in draft
    assert "torch 2.13.0" in draft and "becomes -9223372036854775808" in draft
    assert "Already reported:** https://github.com/pytorch/pytorch/issues/170798" in draft
    done = subprocess.run([sys.executable, "-c", finding.repro], capture_output=True, text=True)
    assert "y is [1, 9007199254740992], expected [1, 9007199254740993]" in done.stderr
