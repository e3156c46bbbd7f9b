"""A repro is short, and in the library's words and order of axes."""

import pytest

from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.execute.verify import PASSED, verify
from tests.repros import assert_short_and_in_the_librarys_words, written

pytestmark = pytest.mark.slow

BACKENDS = (
    *("torch-cpu", "jax", "openvino", "tract", "tvm", "opencv-dnn", "opencv", "tinygrad", "scipy"),
    *("dask-array", "tensorflow", "keras", "tf2onnx", "tflite-converter", "litert", "mlx"),
    *("onnxoptimizer", "onnxsim", "onnxslim", "onnxscript", "torch-mlir", "iree"),
    "torchvision==0.28.0",  # its wheel does not load beside the CPU build of torch
    *("torch-compile", "torch-onnx-export", "libtorch", "wonnx", "onnxruntime-webgpu"),
)


@pytest.mark.usefixtures("software_vulkan")
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_repros_of_the_corpus(backend):
    assert_short_and_in_the_librarys_words(backend)


@pytest.mark.parametrize(
    ("backend", "observe"),
    [
        ("litert", "values"),
        ("mlx", "gradient"),
        ("mlx", "weight-gradient"),
        ("tensorflow", "gradient"),
        ("tensorflow", "weight-gradient"),
        ("tensorflow", "shape"),
        ("keras", "values"),
        ("tflite-converter", "values"),
    ],
)
def test_a_repro_has_its_channels_where_the_library_does(backend, observe):
    conv = {"op": "conv", "kernel": [2, 1], "filters": 5}
    with Runner(spec.parse(backend)) as runner:
        for height in (3, 30):  # whose arrays are listed, and whose are not
            trial = runner.trial(Case([1, 2, height, 4], ops=[conv], observe=observe))
            assert trial.passed
            text = written(runner, trial)
            of_gradient = {"gradient": (1, height, 4, 2), "weight-gradient": (5, 2, 1, 2)}
            shape = of_gradient.get(observe, (1, height - 1, 4, 5))
            assert f"expected {shape}" in text
            assert height == 30 or observe in of_gradient or "moveaxis" not in text
            assert verify(runner, text, trial, Budget()).status == PASSED
