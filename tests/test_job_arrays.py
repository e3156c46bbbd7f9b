"""The worker makes inputs and weights by short cuts, which must give what a repro's source does."""

import itertools
import math

import numpy as np
import pytest

from padfuzz import Case
from padfuzz.model.case import LAYOUT_RANKS, flat_input
from padfuzz_backends import inputs, source
from padfuzz_backends.adapter import Job
from padfuzz_backends.contract import LAYOUTS

SHAPES = [shape for rank in range(5) for shape in itertools.product((0, 1, 2, 3), repeat=rank)]
byte_bounds = getattr(np.lib, "array_utils", np).byte_bounds  # it moved in NumPy 2


class Memory:
    """Stands in for the arena, and keeps what was asked of it."""

    def place(self, data, skew):
        self.cells, self.skew = np.frombuffer(data, np.uint8).copy(), skew
        return self.cells


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_placed_input_has_the_layout_of_its_source_and_touches_both_guards(layout, dtype):
    for shape in SHAPES:
        if len(shape) < LAYOUT_RANKS[layout]:
            continue
        case = Case(shape, [(0, 0)] * len(shape), dtype=dtype, layout=layout)
        job = Job.plain(case.shape, dtype, case.pads)._replace(layout=layout)
        memory, expected = Memory(), case.input()
        x = inputs.placed(job, False, flat_input(case).tobytes(), memory.place)
        np.testing.assert_array_equal(x, expected, strict=True)
        assert x.flags.writeable == expected.flags.writeable
        if math.prod(shape):
            assert x.strides == expected.strides
            assert byte_bounds(x) == byte_bounds(memory.cells)
            assert memory.skew == (x.itemsize % 16 if layout == "unaligned" else 0)


@pytest.mark.parametrize(
    ("dtype", "fields"),
    [
        ("float32", {"op": "conv", "kernel": [1], "filters": 1}),
        ("float16", {"op": "conv", "kernel": [5], "filters": 8, "bias": True}),
        ("float32", {"op": "conv", "kernel": [3], "weights": [2, -1]}),
        ("float32", {"op": "conv", "kernel": [3], "weights": "diagonal"}),
        ("float64", {"op": "conv-transpose", "kernel": [7], "filters": 6, "groups": 2}),
        ("uint8", {"op": "conv-integer", "kernel": [5], "filters": 4}),
    ],
)
def test_weights_are_what_their_source_gives(dtype, fields):
    case = Case([1, 2, 6], dtype=dtype, ops=[fields])
    step = case.chain[0].step(*case.forms)
    for name in "wb":
        array = source.evaluated(step, name)
        np.testing.assert_array_equal(array, eval(step[name], {"np": np}), strict=True)
        assert source.literal(array) == step[name]
        assert array.flags.writeable
