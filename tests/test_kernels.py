"""The project's own kernels, held against the oracle."""

import itertools

import numpy as np
import pytest
from hypothesis import given

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model import oracle
from padfuzz.strategies import cases
from padfuzz_backends.contract import DTYPES, MODES
from tests.needs import needs


def assert_right(case):
    if sound := padfuzz.expected(case):
        y = padfuzz.pad(case.input(), case.pads, case.mode, case.value)
        assert (y.shape, y.dtype, y.tobytes()) == (sound[0].shape, case.dtype, sound[0].tobytes())
    else:
        with pytest.raises(ValueError, match=r"crop more|empty axis"):
            padfuzz.pad(case.input(), case.pads, case.mode, case.value)


@given(cases())
def test_the_cpu_kernel_on_any_case(case):
    assert_right(case)


@pytest.mark.parametrize("mode", MODES)
def test_the_cpu_kernel_on_every_small_axis(mode):
    for n, before, after in itertools.product(range(5), range(-5, 10), range(-5, 10)):
        assert_right(Case([n], [(before, after)], mode, value=7 * (mode == "constant")))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(2, 80, 128, 128), (5000, 1, 16, 16)])
def test_the_cpu_kernel_in_blocks(mode, shape):
    assert_right(Case(shape, [(0, 0), (0, 0), (1, 2), (3, 0)], mode))


@given(cases(dtypes=["float64"], classes=["ordinary", "open"]))
def test_the_backward_pass_is_the_adjoint(case):
    reading = next(oracle.readings(case))
    upstream = oracle.upstream(reading.y.shape)
    grad = padfuzz.pad_backward(upstream, case.shape, case.pads, case.mode)
    np.testing.assert_array_equal(grad, oracle.gradient(case, reading), strict=True)


def test_the_shader_at_its_edges():
    needs("wgpu")
    past_one_row = Case([2100, 2000], [(1, 2), (3, 0)], "reflect")
    assert np.prod(past_one_row.padded_shape) > 65535 * 64
    edges = [
        past_one_row,
        *(Case([3, 3], [(1, 1), (-1, 5)], m, d, 1) for d in DTYPES for m in ("constant", "wrap")),
        Case([0, 3], [(0, 0), (1, 1)], "reflect", "int8"),
        Case([0], [(1, 2)], dtype="int16", value=-3),
        Case([], [], dtype="bool"),
        Case([2] * 8, [(1, 0)] * 8, "symmetric"),
    ]
    with Runner(spec.parse("wgpu"), Budget(timeout=120)) as runner:
        for trial in runner.trials(edges):
            assert (trial.outcome.ending, trial.kind) == ("ok", None), trial.case
