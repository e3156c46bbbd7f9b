"""TensorFlow, Keras and the converters, on the real packages."""

import contextlib
import functools
import itertools
import subprocess
import sys

import pytest

from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.model.support import obligation, outside
from padfuzz.store import corpus
from tests.test_tensorflow_readings import FAULTS, KEEP, SAME, window

pytestmark = pytest.mark.slow

BACKENDS = ["tensorflow", "keras", "tf2onnx", "tflite-converter"]
PAD = {"op": "pad", "pads": [KEEP, KEEP, (1, 2), (2, 0)], "value": 7}
CONV = {"op": "conv", "kernel": [2, 3], "filters": 3, "bias": True}
# Unequal sizes, pads and kernels, so that an adapter that mixes up axes or sides is caught.
CHAINS = [
    [PAD],
    [{**PAD, "value": 0}, {"op": "max-pool", "kernel": [2, 3], **SAME}],
    [{**PAD, "mode": "reflect", "value": 0}, {**CONV, "strides": [1, 2], **SAME}, {"op": "relu"}],
    [{**PAD, "mode": "symmetric", "value": 0}, {"op": "average-pool", "kernel": [3, 2], **SAME}],
    [{**CONV, "groups": 2, "filters": 4, **SAME}],
    [{**CONV, "pads": [(1, 0), (0, 2)]}],
    [{**CONV, "op": "conv-transpose", "strides": [2, 2], **SAME}],
    [{"op": "transpose", "perm": [0, 2, 3, 1]}, {**CONV, **SAME}, {"op": "sum", "axis": 1}],
    [{"op": "slice", "trim": [KEEP, (1, 0), (0, 1), KEEP]}, CONV],
    [PAD, {"op": "cast", "to": "int32"}],
    [{"op": "reshape", "shape": [1, 4, 10]}, {"op": "conv", "kernel": [3], **SAME}],
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder := tmp_path_factory.mktemp("home")))
        yield folder


@pytest.fixture(scope="module")
def runner(home):
    """One for each backend, since importing TensorFlow takes longer than any test."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(Runner(spec.parse(name))))


def wrong(trials):
    return [(t.case, t.kind, t.outcome.message) for t in trials if t.kind or not t.outcome.y]


@pytest.mark.parametrize("name", BACKENDS)
def test_each_operator_is_right_in_each_spelling_and_leaves_the_home_alone(name, runner, home):
    contract = runner(name).contract
    plain = [Case([1, 2, 4, 5], data="mixed", ops=ops) for ops in CHAINS]
    spelt = [((k, v),) for k, listed in contract.options.items() for v in listed[1:]]
    cases = [case.but(options=options) for options in [(), *spelt] for case in plain]
    cases += [c.but(observe=seen) for seen in contract.observes[1:] for c in plain[:8]]
    cases = [case for case in cases if not (case.validation_error() or outside(case, contract))]
    assert {op for case in cases for op in case.names} == set(contract.ops) - {"malformed"}
    assert wrong(runner(name).trials(cases)) == []
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(("entry", "name"), [("public", "tf.pad("), ("raw", "tf.raw_ops.")])
def test_a_malformed_call_reaches_a_kernel_and_is_refused(entry, name, runner):
    calls = [
        {"wrong": "length", "pads": [[1, 1]], "mode": "reflect"},
        {"wrong": "odd", "pads": [[1, 1], [0, 1]]},
        {"wrong": "fill", "pads": [[1, 1], [0, 1]], "other": [3]},
    ]
    for call in calls:
        case = Case([2, 3], ops=[{"op": "malformed", **call}], options={"entry": entry})
        trial = runner("tensorflow").trial(case)
        assert trial.passed and trial.outcome.message.startswith("InvalidArgumentError")
        assert name in runner("tensorflow").describe(case).call


@pytest.mark.parametrize("engine", ["tensorflow", "jax", "torch"])
def test_keras_runs_a_causal_layer_in_float64_on_the_engine_that_is_named(engine, runner):
    causal = window("conv", [5], [3], weights=[1, 2, 3], dilations=[2], pads=[(4, 0)])
    case = causal.but(dtype="float64", options=(("engine", engine),))
    source = runner("keras").describe(case)
    assert "'causal'" in source.call and f"KERAS_BACKEND={engine!r}" in source.imports
    assert engine in source.uses
    assert wrong([runner("keras").trial(case)]) == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_shipped_fault_shows(name, runner):
    backend, case, _, kind = FAULTS[name]
    assert runner(backend).trial(case).kind == kind


@pytest.mark.parametrize("name", BACKENDS)
def test_its_recorded_cases_still_fail(name, runner):
    shipped = corpus.read([corpus.builtin()]).entries
    entries = [entry for entry in shipped if entry.known and entry.known.backend == name]
    trials = runner(name).trials([entry.case for entry in entries])
    assert [trial.kind for trial in trials] == [entry.known.kind for entry in entries] != []


def test_a_search_of_convolutions_reaches_the_three_dimensional_kernel_without_onednn(runner):
    """The rediscovery benchmark measures a search of all operators."""
    stream = Stream(runner("tensorflow").contract, "0", aim=Aim({"ops": ["conv"]}))
    cases = (case for case in itertools.islice(stream, 5000) if ("onednn", "off") in case.options)
    trials = (runner("tensorflow").trial(case) for case in cases if len(case.shape) == 5)
    assert any(trial.kind == "wrong-values" for trial in trials)


def test_a_converter_is_not_blamed_for_tensorflow(runner):
    """tf2onnx folds this pad wrongly, but on an empty batch TensorFlow is wrong already."""
    pad = {"op": "pad", "pads": [KEEP, KEEP, KEEP, (0, 1)]}
    ops = [pad, {"op": "conv", "kernel": [1, 1], "pads": [KEEP, (0, 1)]}]
    own, inherited = runner("tf2onnx").trials([Case([n, 2, 1, 1], ops=ops) for n in (1, 0)])
    assert own.kind == runner("tensorflow").trial(inherited.case).kind == "wrong-shape"
    assert inherited.kind is None and "TensorFlow itself" in inherited.outcome.message


# TensorFlow reads the variable once, so a worker that asks for oneDNN later does not get it.
WITHOUT_ONEDNN = """\
import os
os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", KERAS_HOME=os.devnull)
import tensorflow
from padfuzz_backends.dialects.tensorflow_ import has_onednn
assert not has_onednn()
from padfuzz_backends.adapters.keras_ import Keras
from padfuzz_backends.adapters.tensorflow_ import TensorFlow
"""


@pytest.mark.parametrize(("name", "adapter"), [("tensorflow", "TensorFlow"), ("keras", "Keras")])
def test_only_a_build_without_onednn_may_refuse_a_dilated_transpose(
    name, adapter, runner, tmp_path
):
    case = window("conv-transpose", [4, 4], [2, 2], dilations=[2, 2])
    assert wrong([runner(name).trial(case)]) == [] and obligation(case, runner(name).contract)
    (tmp_path / "mac.py").write_text(WITHOUT_ONEDNN)
    with Runner(spec.parse(f"{tmp_path / 'mac.py'}:{adapter}")) as mac:
        trial = mac.trial(case)
    assert trial.outcome.y is None and "dilation" in trial.outcome.message
    assert trial.kind is None


@pytest.mark.parametrize("name", BACKENDS)
def test_a_gpu_is_hidden_from_tensorflow(name, runner):
    """TensorFlow is made to believe that it has found one."""
    script = [
        "import os; os.environ['KERAS_HOME'] = os.devnull",
        "from tensorflow.python.eager import context",
        "state = context.context(); state._initialize_physical_devices()",
        "gpu = context.PhysicalDevice('/physical_device:GPU:0', 'GPU')",
        "state._physical_devices.append(gpu); state._visible_device_list.append(gpu)",
        "assert state.get_visible_devices('GPU')",
        runner(name).describe(Case([1, 2, 4, 5], ops=[PAD])).imports,
        "assert not state.get_visible_devices('GPU')",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(script)], check=True)
