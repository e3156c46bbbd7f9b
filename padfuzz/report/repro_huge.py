"""The input and the checks of a repro whose tensors are too large to list or to hash."""

import math

import numpy as np

from padfuzz.model import sample, values
from padfuzz.model.case import Case, ramp_period
from padfuzz.model.judge import Mismatch
from padfuzz.report.repro_memory import carried
from padfuzz_backends.source import dtype_source, literal


def input_line(case: Case, bits: bool) -> str:
    cycle = sample.cycle(case)
    size = math.prod(case.shape)
    if isinstance(case.data, str) and case.data != "mixed" and not bits:
        ramp = values.ramp_source(len(cycle), case.dtype, case.data, ramp_period(case))
        once = f"({ramp}).astype({dtype_source(case.dtype)})"
    else:
        once = literal(carried(cycle, bits))
    return f"x = np.tile({once}, {size // len(cycle) + 1})[:{size}].reshape({case.shape})"


def checks(case: Case, found: Mismatch, bits: bool) -> list[str]:
    """Assertions on the output's form, and on the first sampled cell that is wrong."""
    shape = case.forms[-1].shape
    first = 0 if found.wrong is None else found.wrong.argmax()
    at = list(map(int, np.unravel_index(sample.probes(case)[first], shape)))
    right = carried(found.expected[0].cells, bits)[first]
    return [
        'assert y.dtype == x.dtype, f"wrong-dtype: {y.dtype}"',
        f'assert y.shape == {shape}, f"wrong-shape: {{y.shape}}"',
        f'assert str(y{at}.item()) == {str(right.item())!r}, f"wrong-values: {{y{at}}}"',
    ]
