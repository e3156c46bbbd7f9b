"""The line of a repro that makes its input `x`."""

import math
import re

from padfuzz.model import sample, values
from padfuzz.model.case import Case, flat_input, ramp_period
from padfuzz.model.outcome import FilledScript
from padfuzz.report.repro_checks import MOST_LISTED
from padfuzz.report.repro_memory import carried
from padfuzz_backends.dialects import channels_last
from padfuzz_backends.source import dtype_source, literal

_MOST_LISTED_RAMP = 12  # elements; a longer ramp is given by its formula


def line(case: Case, source: FilledScript) -> str:
    """`x` has its axes in the order in which the library gets them."""
    bits = source.bits
    is_ramp = isinstance(values.listed(case.data, case.dtype), str) and not bits
    # A formula counts with the channels second, which is harder to read than the values.
    most = _MOST_LISTED_RAMP if is_ramp and not source.channels_last else MOST_LISTED
    if math.prod(case.shape) <= most:
        x = carried(flat_input(case).reshape(case.shape), bits)
        remark = f"  # {case.dtype} bits" if bits else ""
        return f"x = {literal(channels_last.moved(x) if source.channels_last else x)}{remark}"
    if case.observed.sampled:
        formula = _tiled(case, bits)
    else:
        formula = _ramp(case) if is_ramp else _resized(case, bits)
    if source.channels_last:
        shape = tuple(case.shape[axis] for axis in channels_last.order(len(case.shape)))
        return f"x = np.moveaxis({formula}, 1, -1)  # of shape {shape}"
    return f"x = {formula}"


def _ramp(case: Case) -> str:
    kind = str(values.listed(case.data, case.dtype))
    ramp = values.ramp_source(math.prod(case.shape), case.dtype, kind, ramp_period(case))
    if not re.fullmatch(r"\(np\.arange\(\d+\)[ %+\d]*\)", ramp):
        ramp = f"({ramp})"
    return f"{ramp}.astype({dtype_source(case.dtype)}).reshape({case.shape})"


def _resized(case: Case, bits: bool) -> str:
    data = values.listed(case.data, case.dtype)
    period = values.ramp_period(case.dtype) if isinstance(data, str) else len(data)
    return f"np.resize({literal(carried(flat_input(case)[:period], bits))}, {case.shape})"


def _tiled(case: Case, bits: bool) -> str:
    """For an input so large that only one period of it may be computed."""
    cycle = sample.cycle(case)
    size = math.prod(case.shape)
    if isinstance(case.data, str) and case.data != "mixed" and not bits:
        ramp = values.ramp_source(len(cycle), case.dtype, case.data, ramp_period(case))
        once = f"({ramp}).astype({dtype_source(case.dtype)})"
    else:
        once = literal(carried(cycle, bits))
    return f"np.tile({once}, {size // len(cycle) + 1})[:{size}].reshape({case.shape})"
