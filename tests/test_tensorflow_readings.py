"""What TensorFlow's and Keras's contracts hold them to, which needs neither library."""

import itertools

import numpy as np
import pytest

from padfuzz import Case
from padfuzz.generate.stream import Stream
from padfuzz.model import diagnosis, oracle, support
from padfuzz.model.judge import judge
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz_backends.adapters.keras_ import Keras
from padfuzz_backends.adapters.tensorflow_ import TensorFlow
from padfuzz_backends.adapters.tensorflow_converters import Tf2Onnx

KEEP = (0, 0)
SAME = {"auto_pad": "SAME_UPPER"}
CONTRACTS = {
    "tensorflow": TensorFlow.contract,
    "tf2onnx": Tf2Onnx.contract,
    "keras": Keras.contract,
}


def window(op, shape, kernel, weights=(1,), options=(), observe="values", **fields):
    ops = [{"op": op, "kernel": kernel, "weights": list(weights), **fields}]
    return Case([1, 1, *shape], ops=ops, options=options, observe=observe)


# Faults that were shipped: the backend, the case, its right shape and values, and the failure.
FAULTS = {
    "same crops": (
        "tensorflow",
        window("conv", [3, 1, 1], [1, 1, 1], options={"onednn": "off"}, strides=[3, 1, 1], **SAME),
        ((1, 1, 1, 1, 1), [1]),
        "wrong-values",
    ),
    "wrong dilation": (
        "tensorflow",
        window(
            "conv", [1, 3, 1], [1, 2, 1], observe="shape", dilations=[1, 2, 1], auto_pad="VALID"
        ),
        ((1, 1, 1, 1, 1), [4]),
        "wrong-shape",
    ),
    "wrong end": (
        "tf2onnx",
        window("conv-transpose", [1, 1], [1, 2], weights=[1, 2], pads=[KEEP, (1, 0)]),
        ((1, 1, 1, 1), [2]),
        "wrong-values",
    ),
    "negative pad": (
        "tf2onnx",
        window("conv-transpose", [1, 1], [1, 1], strides=[1, 2], **SAME),
        ((1, 1, 1, 2), [1, 0]),
        "refused",
    ),
    "four axes": (
        "keras",
        Case([2, 1, 1, 2], [(0, 1), KEEP, KEEP, (1, 0)], "reflect", options={"engine": "torch"}),
        ((3, 1, 1, 3), [2, 1, 2, 4, 3, 4, 2, 1, 2]),
        "refused",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_shipped_fault_has_one_right_result_and_may_not_be_refused(name):
    backend, case, right, _ = FAULTS[name]
    contract = CONTRACTS[backend]
    (reading,) = oracle.readings(case, rules=support.rules(case, contract))
    assert (reading.y.shape, reading.y.ravel().tolist()) == right
    assert not support.outside(case, contract) and support.obligation(case, contract)


def test_a_dear_spelling_gets_few_cases():
    cases = list(itertools.islice(Stream(TensorFlow.contract, "0"), 400))
    traced, plain = (sum(k in dict(c.options) for c in cases) for k in ("execution", "onednn"))
    assert 0 < traced < plain / 2


def test_a_gradient_by_another_reading_is_not_put_down_to_a_field_that_the_case_lacks():
    case = window("conv-transpose", [1], [1], observe="gradient", strides=[3], **SAME)
    y, gradient = (
        Tensor((1, 1, len(cells)), "float32", np.float32(cells).tobytes())
        for cells in ([1, 0, 0], [2])
    )
    trial = judge(case, Outcome(Ending.OK, y=y, extras={"grad": gradient}), TensorFlow.contract)
    assert trial.kind == "wrong-gradient"
    assert not diagnosis.by_id("conv-transpose/dilations-ignored").fit(trial)
