"""The backends outside the default set, against the real packages. A missing one is a failure."""

import os
import subprocess
import sys

import pytest

from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model.case import Case
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending
from padfuzz.model.support import outside
from padfuzz.store import corpus
from padfuzz_backends.adapters import jax_, torch_
from padfuzz_backends.source import literal
from tests.user import plain_case, windowed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("software_vulkan", "no_avx512")]

KEEP = (0, 0)
WINDOWS = ("conv", "conv-transpose", "max-pool", "average-pool")
LEGACY = {"exporter": "legacy"}


def image(mode="constant", last=0, **fields):
    """Unequal sizes and pads, so that an adapter that mixes up axes or sides is caught."""
    return Case((1, 2, 3, 4), (KEEP, KEEP, (1, 2), (3, last)), mode, **fields)


def conv(mode, window, pads, **fields):
    shape = (1, 2, 3, 4, 5)[: 2 + len(window)]
    return windowed("conv", window, shape, (KEEP, KEEP, *pads), mode, **fields)


EVERY_MODE = [image(value=7), image("edge"), image("reflect"), image("wrap")]
MLIR = [
    *EVERY_MODE[:3],
    *(image(dtype=dtype, value=1) for dtype in ("float16", "int64", "uint8", "bool")),
    image(dtype="float64", value=0.1, data=(0.1, 1e300)),
    image(value=7, options={"opset": "10"}),
    image(value=7, options={"pads": "input"}),
]
SOUND = {
    "torch-compile": [
        # In constant and wrap mode, a last pad of 0 is in the ledger.
        image(value=7, last=1),
        image("wrap", last=1),
        *EVERY_MODE[1:3],
        image("reflect", observe="gradient"),
        image("edge", dtype="bfloat16", layout="channels-last"),
        image(value=float("nan"), options={"shapes": "dynamic"}, last=1),
    ],
    "torch-onnx-export": [
        *EVERY_MODE,
        image(dtype="int32", value=7, options=LEGACY),
        *(image(mode, options=LEGACY) for mode in ("edge", "reflect", "wrap")),
    ],
    "libtorch": [
        *EVERY_MODE,
        image("reflect", dtype="bfloat16", layout="transposed"),
        image(options={"call": "module"}, value=7),
        *(image(mode, options={"call": "module"}) for mode in ("constant", "edge", "reflect")),
        conv("constant", (2,), [(1, 1)]),
        conv("wrap", (2, 3), [(1, 1), (2, 2)]),
        conv("edge", (1, 2, 3), [(1, 1), KEEP, (2, 2)]),
        conv("reflect", (2, 2), [(0, 1), (0, 1)], options={"padding": "same"}),
    ],
    "torch-mlir": MLIR,
    "iree": MLIR,
    "wonnx": [
        Case((2, 3), [(1, 1), (2, 1)], options=options)
        for options in ({}, {"opset": "11"}, {"shapes": "dynamic"})
    ],
    "onnxruntime-webgpu": [*EVERY_MODE, image(dtype="int32", value=7)],
}
WRAP_HEIGHT = Case((1, 3, 3), [KEEP, (1, 1), KEEP], "wrap")


def trial(backend, case, timeout=None):
    with Runner(spec.parse(backend), Budget(timeout=timeout)) as runner:
        return runner.trial(case)


@pytest.mark.parametrize("backend", SOUND)
def test_sound_cases_match_the_oracle(backend):
    with Runner(spec.parse(backend)) as runner:
        for done in runner.trials(SOUND[backend]):
            assert (done.kind, done.outcome.ending) == (None, Ending.OK), done


@pytest.mark.parametrize("backend", SOUND)
def test_each_operator_runs_or_shows_a_recorded_fault(backend):
    shipped = corpus.read([corpus.builtin()]).entries
    known = [
        e.known.trigger
        for e in shipped
        if e.known and e.known.backend == backend and e.known.trigger
    ]
    with Runner(spec.parse(backend)) as runner:
        for done in runner.trials([plain_case(op) for op in runner.contract.ops if op != "pad"]):
            # A device need not have a kernel for any but the everyday windows.
            optional = backend == "onnxruntime-webgpu" and done.case.names[0] not in WINDOWS
            endings = (Ending.OK, Ending.UNSUPPORTED) if optional else (Ending.OK,)
            right = not done.kind and done.outcome.ending in endings
            assert right or (done.kind and any(trigger.holds(done.case) for trigger in known)), done


@pytest.mark.parametrize("backend", SOUND)
def test_script_runs_without_padfuzz(backend, tmp_path):
    case = SOUND[backend][0]
    with Runner(spec.parse(backend)) as runner:
        source = runner.describe(case)
    parts = (
        "import numpy as np",
        source.imports,
        source.build,
        f"x = {literal(case.input())}",
        source.setup,
        source.load,
        source.call,
        source.show,
        "print(y.shape)",
    )
    script = "\n".join(filter(None, parts))
    assert "padfuzz" not in script
    assert len(script.splitlines()) - len(source.build.splitlines()) <= 25  # beside its model
    path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    env = {**os.environ, "PATH": path, "TMPDIR": str(tmp_path)}
    env["ORT_DISABLE_TELEMETRY"] = "1"
    printed = subprocess.check_output([sys.executable, "-I", "-c", script], text=True, env=env)
    assert printed.splitlines()[-1] == str(case.padded_shape)


def test_legacy_exporter_turns_a_wrap_crop_into_an_empty_tensor():
    case = Case((1, 1, 3), [KEEP, KEEP, (-1, 0)], "wrap", options=LEGACY)
    done = trial("torch-onnx-export", case)
    assert done.kind is Kind.WRONG_SHAPE
    assert 0 in done.outcome.y.shape


def test_exporter_is_not_blamed_for_what_the_runtime_refuses():
    case = Case((0, 2, 3), [KEEP, KEEP, (1, 1)], "wrap")
    assert trial("onnxruntime", case).kind is Kind.REFUSED
    done = trial("torch-onnx-export", case)
    assert (done.passed, done.outcome.runtime) == (True, "onnx-reference")


@pytest.mark.parametrize("backend", ["torch-mlir", "iree"])
def test_wrap_never_compiles(backend):
    assert trial(backend, WRAP_HEIGHT, timeout=5).kind is Kind.HANG


def test_a_failed_check_in_torch_mlir_is_a_refusal():
    case = Case((3, 4, 2), [KEEP, (2, 0), (3, 0)], "reflect")
    done = trial("torch-mlir", case)
    assert (done.kind, done.outcome.ending) == (None, Ending.REFUSED)


def test_iree_of_2024_lowers_wrap_to_constant():
    done = trial("iree==20240621.931", Case((1, 3, 4, 5), [(1, 1)] * 4, "wrap"))
    assert done.kind is Kind.WRONG_VALUES
    assert not done.outcome.y.array()[0].any()


def test_wonnx_drops_data():
    done = trial("wonnx", Case((5,), [(0, 2)]))
    assert done.kind is Kind.WRONG_VALUES
    assert done.outcome.y.array().tolist() == [1, 2, 3, 4, 0, 0, 0]


def test_libtorch_swaps_the_axes_of_same_padding():
    case = conv("wrap", (1, 3), [KEEP, (1, 1)], options={"padding": "same"})
    assert trial("libtorch", case).kind is Kind.WRONG_SHAPE
    assert trial("torch-cpu", case).passed


def test_libtorch_without_a_compiler_is_unavailable_and_caches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(BackendUnavailable, match="does not build"):
        Runner(spec.parse("libtorch"))
    assert not list((tmp_path / "padfuzz" / "libtorch").iterdir())


def test_torch_compile_never_runs_eagerly(monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    with pytest.raises(BackendUnavailable, match="eagerly"):
        Runner(spec.parse("torch-compile"))


@pytest.mark.parametrize("backend", ["wonnx", "onnxruntime-webgpu"])
def test_no_driver_means_unavailable(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "absent.json"))
    monkeypatch.setenv("WGPU_BACKEND", "vulkan")
    with pytest.raises(BackendUnavailable):
        Runner(spec.parse(backend))


@pytest.mark.parametrize(
    ("adapter", "check"),
    [
        (
            torch_.TorchCuda,
            "not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)",
        ),
        (jax_.JaxCuda, "jax.config.jax_default_matmul_precision == 'highest'"),
    ],
    ids=["torch", "jax"],
)
def test_a_cuda_script_switches_tf32_off(adapter, check):
    subprocess.run([sys.executable, "-c", f"{adapter.imports}\nassert {check}"], check=True)


@pytest.mark.parametrize(("dtype", "axes"), [("float16", 3), ("float16", 2), ("float32", 3)])
def test_mps_declines_only_a_half_transposed_convolution_over_three_axes(dtype, axes):
    case = Case(
        [1, 1, *[2] * axes], dtype=dtype, ops=[{"op": "conv-transpose", "kernel": [1] * axes}]
    )
    assert bool(outside(case, torch_.Mps.contract)) == ((dtype, axes) == ("float16", 3))
