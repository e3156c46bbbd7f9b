"""repro.py fails while the fault exists, passes once it is fixed, and stays short."""

import ctypes
import json
import math
import mmap
import subprocess
import sys

import numpy as np
import pytest

import padfuzz
from padfuzz import Case
from padfuzz.campaign.writeup import Writer
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.execute.verify import VERIFIED, verify
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome, Stray
from padfuzz.report import repro_memory
from padfuzz_backends.source import LAYOUT_SOURCE
from tests.needs import needs
from tests.planted import native
from tests.planted.search import KERNELS
from tests.repros import assert_short_and_in_the_librarys_words
from tests.user import windowed, write_kernel

BIG = ((3, 70, 70), [(0, 0), (1, 2), (3, 1)])
WRONG = "y.reshape(-1)[-1] = 3"
FAULTS = {
    "values": ("wrong-values", WRONG, Case([2], [(0, 1)], "wrap")),
    "shape": ("wrong-shape", "y = y[:-1]", Case([2], [(0, 1)], "edge")),
    "dtype": ("wrong-dtype", "y = y.astype('f8')", Case([2], [(0, 1)], "edge", "float16")),
    "a list": ("wrong-dtype", "y = y.tolist()", Case([2], [(0, 1)], "edge", "int64")),
    "unwritten": (
        "uninitialised",
        "out = np.empty_like(y); out[:-1] = y[:-1]; y = out",
        Case([2], [(0, 1)], value=7),
    ),
    "modified": ("input-modified", "x[...] = 0", Case([2], [(0, 1)], layout="strided")),
    "refused": ("refused", "raise ValueError('no')", Case([0, 2], [(0, 0), (1, 1)], "reflect")),
    "crash": ("crash", "os.abort()", Case([2], [(0, 5)], "reflect")),
    "hang": ("hang", "time.sleep(600)", Case([2], [(0, 1)], "reflect")),
    "scalar": ("wrong-values", "y = y + 1", Case([], [])),
    "two readings": ("wrong-values", "y[0] = 9", Case([4], [(-1, 2)], "wrap")),
    "negative zero": ("wrong-values", "y = y + 0", Case([1], [(0, 1)], value=-0.0)),
    "nan": ("wrong-values", WRONG, Case([1], [(0, 1)], dtype="complex64", value=math.nan)),
    "bfloat16": ("wrong-values", WRONG, Case([2], [(1, 1)], "reflect", "bfloat16")),
    "large": ("wrong-values", WRONG, Case(*BIG, "reflect", layout="channels-last")),
    "large bfloat16": ("wrong-values", WRONG, Case(*BIG, "wrap", "bfloat16", data="negative")),
    "large bool": ("wrong-values", "y = ~y", Case(*BIG, "edge", "bool")),
    "large nan": ("wrong-values", WRONG, Case(*BIG, value=math.nan, data=[1, -0.0, math.inf])),
    "large shape": ("wrong-shape", "y = y[1:]", Case(*BIG, "edge", "complex128")),
}


def run_script(tmp_path, text):
    (tmp_path / "repro.py").write_text(text, encoding="utf-8")
    command = [sys.executable, "-I", "-B", tmp_path / "repro.py"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def script_for(backend, case, **options):
    with Runner(spec.parse(backend), Budget(timeout=0.5)) as runner:
        trial = runner.trial(case)
        return trial.kind, Writer(runner).repro(trial, **options)


def assert_tells_broken_from_fixed(tmp_path, text, fix):
    assert len(text.splitlines()) <= 20 and len(text) < 2000
    assert "padfuzz" not in text.replace(str(tmp_path), "")
    broken = run_script(tmp_path, text)
    assert broken.returncode and "NameError" not in broken.stderr, text
    fix()
    fixed = run_script(tmp_path, text)
    assert fixed.returncode == 0, text + fixed.stderr


@pytest.mark.parametrize("name", FAULTS)
def test_repro_follows_the_kernel(tmp_path, name):
    kind, mistake, case = FAULTS[name]
    found, text = script_for(write_kernel(tmp_path, mistake), case)
    assert found == kind
    # Once fixed, a slow machine must not look like the hang.
    text = text.replace("later(0.5,", "later(2,")
    assert_tells_broken_from_fixed(tmp_path, text, lambda: write_kernel(tmp_path))


@pytest.mark.parametrize("backend", ["onnxruntime", "onnx-reference", "numpy"])
def test_the_repros_of_the_corpus(backend):
    needs(backend)
    assert_short_and_in_the_librarys_words(backend)


def test_every_kind_has_a_repro_test():
    tested = {kind for kind, _, _ in FAULTS.values()} | {"accepted-invalid", "wrong-gradient"}
    tested |= {"divergent"}  # in test_readings.py
    assert tested | {fault.kind for fault in native.FAULTS.values()} == set(Kind) - {
        Kind.UNREADABLE
    }


@pytest.mark.parametrize(
    ("broken", "right", "case"),
    [
        ("clamps_negative_sizes", "pads_first", Case([1], [(0, -2)])),
        ("wrap_goes_round_once", "refuses_all_that_is_open", Case([2], [(0, 3)], "wrap")),
        ("crops_the_wrong_end", "crops_first", Case([4], [(-1, 0)], "wrap")),
        ("gradient_overwrites", "with_a_gradient", Case([2], [(1, 1)], "edge", observe="gradient")),
        (
            "gradient_overwrites",
            "with_a_gradient",
            Case([4], [(-1, 2)], "wrap", observe="gradient"),
        ),
        ("gradient_overwrites", "with_a_gradient", Case(*BIG, "reflect", observe="gradient")),
    ],
)
def test_any_sound_behaviour_counts_as_fixed(tmp_path, broken, right, case):
    kernel = tmp_path / "kernel.py"
    kernel.write_text(f"{KERNELS.read_text()}\npad = {broken}\n")
    kind, text = script_for(f"{kernel}:pad", case)
    assert kind
    assert_tells_broken_from_fixed(
        tmp_path, text, lambda: kernel.write_text(f"{KERNELS.read_text()}\npad = {right}\n")
    )


def test_a_flaky_fault_is_tried_many_times(tmp_path):
    backend = write_kernel(tmp_path, f"if calls in (1, 30): {WRONG}")
    _, text = script_for(backend, Case([2], [(0, 1)], "wrap"), flaky=True)
    write_kernel(tmp_path, f"if calls == 30: {WRONG}")
    assert_tells_broken_from_fixed(tmp_path, text, lambda: write_kernel(tmp_path))


def test_a_kernel_may_return_another_librarys_tensor(tmp_path):
    wrap = "y = type('Tensor', (), {'__array__': lambda *_, y=y, **__: y})()"
    _, text = script_for(write_kernel(tmp_path, f"{WRONG}; {wrap}"), Case([2], [(0, 1)], "wrap"))
    assert_tells_broken_from_fixed(tmp_path, text, lambda: write_kernel(tmp_path, wrap))


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("values", "AssertionError: y is [1.0, 2.0, 3.0], expected [1.0, 2.0, 1.0]"),
        ("shape", "AssertionError: y has shape (2,), expected (3,)"),
        ("dtype", "AssertionError: y has dtype float64, expected float16"),
        ("modified", "AssertionError: the call changed x to [0.0, 0.0]"),
        ("refused", "ValueError: no"),
    ],
)
def test_a_repro_is_verified_only_by_its_own_failure(tmp_path, name, output):
    _, mistake, case = FAULTS[name]
    with Runner(spec.parse(write_kernel(tmp_path, mistake))) as runner:
        trial = runner.trial(case)
        text = Writer(runner).repro(trial)
        assert verify(runner, text, trial, Budget()) == (VERIFIED, output)
        another_kind = "y = y[:-1]" if name == "dtype" else "y = y.astype('f8')"
        same_words = f"assert False, {output.partition(': ')[2]!r}"
        for other in (another_kind, same_words):
            write_kernel(tmp_path, other)
            assert verify(runner, text, trial, Budget()).status.startswith("not verified")


def test_an_invalid_model_is_not_shown_by_a_rewriter_that_raises():
    outcome = Outcome(Ending.REFUSED, "invalid", chain=[{"op": "relu"}])
    trial = Trial(Case([2], [(0, 1)]), outcome, Kind.REFUSED)
    with Runner(spec.parse("numpy")) as runner:
        assert verify(runner, "rewritten = 'a'\nint(rewritten)", trial, Budget()).status == VERIFIED
        assert verify(runner, "rewritten = int('a')", trial, Budget()).status != VERIFIED


@pytest.mark.parametrize("layout", [name for name in LAYOUT_SOURCE if name != "broadcast"])
@pytest.mark.parametrize("end", ["before", "after"])
def test_a_guarded_input_touches_its_page(layout, end):
    case = Case([2, 3, 5], [(0, 0)] * 3, layout=layout)
    trial = Trial(case, Outcome(Ending.OK, stray=Stray("read", "input", end)), Kind.OUT_OF_BOUNDS)
    scope = {"np": np, "ctypes": ctypes, "mmap": mmap, "x": case.input().copy()}
    exec(f"{LAYOUT_SOURCE[layout]}\n{repro_memory.guarded_input(trial)}", scope)
    first, last = np.lib.array_utils.byte_bounds(scope["x"])
    low, high = np.lib.array_utils.byte_bounds(scope["room"][mmap.PAGESIZE : -mmap.PAGESIZE])
    assert first == low if end == "before" else last == high
    assert scope["x"].tolist() == case.input().tolist()


def test_a_repro_that_does_not_fail_is_not_called_verified(tmp_path):
    backend = write_kernel(tmp_path, f"if 'padfuzz_backends' in sys.modules: {WRONG}")
    run = padfuzz.check(Case([2], [(0, 1)], "wrap"), [backend], out=tmp_path / "run")
    assert run.findings[0].repro_status.startswith("not verified")
    assert "not verified" in next(tmp_path.glob("run/findings/*/issue.md")).read_text("utf-8")


def test_torch_repros_pass_where_torch_is_right(tmp_path):
    """bfloat16 and float8 travel as bits, and torch need not keep a NaN's."""
    needs("torch-cpu")
    cases = [
        Case([1, 3], [(0, 0), (1, 1)], "reflect", "bfloat16"),
        Case([2], [(1, 1)], dtype="bfloat16", value=-math.nan),
        Case([2], [(1, 1)], dtype="float8_e5m2", value=math.nan),
        Case(*BIG, "edge", "bfloat16"),
        Case([1, 3], [(0, 0), (1, 1)], "reflect", observe="gradient"),
        windowed("conv", [3], [1, 2, 9], [(0, 0), (0, 0), (1, 1)], "wrap"),
    ]
    with Runner(spec.parse("torch-cpu")) as runner:
        trials = runner.trials(cases)
        assert all(trial.passed for trial in trials)
        for trial in trials:
            trial.kind = Kind.WRONG_GRADIENT if trial.outcome.extras else Kind.WRONG_VALUES
        scripts = [Writer(runner).repro(t) for t in trials]
    assert not any("ml_dtypes" in text for text in scripts)
    done = run_script(tmp_path, "\n".join(scripts))
    assert done.returncode == 0, done.stderr


def test_an_onnx_finding_has_a_model_and_the_trackers_headings(tmp_path):
    needs("onnxruntime")
    import onnx

    case = Case([0, 3], [(0, 0), (1, 1)], "wrap")
    run = padfuzz.check(case, ["onnxruntime"], out=tmp_path)
    if not run.findings:
        pytest.skip("this onnxruntime accepts a zero batch")
    folder = tmp_path / "findings" / run.findings[0].id
    assert run.findings[0].repro_status == "verified"
    assert onnx.load(folder / "model.onnx").graph.node[0].op_type == "Pad"
    assert "### Execution Provider" in (folder / "issue.md").read_text("utf-8")
    assert json.loads((folder / "case.json").read_text())["shape"] == [0, 3]
