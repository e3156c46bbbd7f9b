"""The definition's formulas with a case's own numbers, so that a reader can check them by eye."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from padfuzz.model.case import flat_input
from padfuzz.model.judge import Trial, mismatch
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Class, Form, Op, Shape
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.unfold import Fold
from padfuzz.model.ops.window import Window, gather
from padfuzz.model.values import Array, written

_MOST_TERMS = 12


def lines(trial: Trial, names: Sequence[str]) -> list[str]:
    """`names` are the library's for the operators."""
    case, found = trial.case, []
    wrong = trial.outcome.y.shape if trial.outcome.y else ()
    for name, op, x in zip(names, case.chain, case.forms):
        if x.shape and isinstance(op, Pad | Window) and not isinstance(op, Fold):
            axis = _revealing_axis(op, x, wrong if op is case.chain[-1] else ())
            found += [f"{name}, axis {axis}:", *(f"  {line}" for line in _sizes(op, x, axis))]
            if isinstance(op, Window) and not op.spans(x)[axis - 2].size:
                found.append("  nothing is left, so the axis is empty if the call is not refused")
    if case.category is not Class.INVALID and not case.observed.sampled:
        found += filter(None, [_first_wrong_cell(trial)])
    return found


def _revealing_axis(op: Pad | Window, x: Form, wrong: Shape) -> int:
    right, numbers = op.output(x).shape, op.numbers()

    def interest(axis: int) -> tuple[bool, int]:
        own = (abs(n) for (_, at, _), n in numbers.items() if at == axis - len(x.shape))
        return len(wrong) == len(right) == len(x.shape) and wrong[axis] != right[axis], sum(own)

    return max(range(len(x.shape) - 1, op.lead - 1, -1), key=interest)


def _sizes(op: Pad | Window, x: Form, axis: int) -> Iterator[str]:
    if isinstance(op, Pad):
        n, before, after = op.axes(x)[axis]
        yield f"output = size + before + after = {n} + {before} + {after} = {n + before + after}"
        return
    at, n = axis - 2, x.shape[axis]
    stride, reach, span = op.strides[at], op.reach[at], op.spans(x)[at]
    kernel, dilation = op.kernel[at], op.dilations[at]
    yield f"window = (kernel - 1) * dilation + 1 = ({kernel} - 1) * {dilation} + 1 = {reach}"
    split = f"so the pads are {span.before} before and {span.after} after"
    if isinstance(op, ConvTranspose):
        full = op.full(x.shape[2:])[at]
        yield (
            "full = stride * (size - 1) + output_padding + window = "
            f"{stride} * ({n} - 1) + {op.output_padding[at]} + {reach} = {full}"
        )
        if not (op.same or op.output_shape):
            pads, size = f"{span.before} - {span.after}", full - span.before - span.after
            yield f"output = full - before - after = {full} - {pads} = {size}"
            return
        goal = "output_shape" if op.output_shape else f"size * stride = {n} * {stride}"
        yield f"output = {goal} = {span.size}"
        total = full - span.size
        yield f"total pad = full - output = {total}" + f", {split}" * (total >= 0)
    elif op.same:
        total = (span.size - 1) * stride + reach - n
        yield f"output = ceil(size / stride) = ceil({n} / {stride}) = {span.size}"
        yield (
            "total pad = (output - 1) * stride + window - size = "
            f"({span.size} - 1) * {stride} + {reach} - {n} = {total}" + f", {split}" * (total >= 0)
        )
    elif op.auto_pad == "VALID":
        yield (
            "output = ceil((size - window + 1) / stride) = "
            f"ceil(({n} - {reach} + 1) / {stride}) = {math.ceil((n - reach + 1) / stride)}"
        )
    else:
        rounded = math.ceil if op.rounds_up else math.floor
        count, how = rounded((n + span.before + span.after - reach) / stride) + 1, rounded.__name__
        yield (
            f"output = {how}((size + before + after - window) / stride) + 1 = "
            f"{how}(({n} + {span.before} + {span.after} - {reach}) / {stride}) + 1 = {count}"
        )
        if count > span.size:
            yield f"the last window would start past the input; without it there are {span.size}"


def _first_wrong_cell(trial: Trial) -> str:
    case, found = trial.case, mismatch(trial)
    wrong = found.wrong if found and found.expected[0].name == "y" else None
    if found is None or wrong is None or not wrong.any() or found.readings[0].interpretations:
        return ""
    x = flat_input(case).reshape(case.shape)
    for op in case.chain[:-1]:
        x = next(op.readings(x)).y
    cell = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    formula = _cell(case.chain[-1], x, cell)
    return formula and f"y{list(cell)} = {formula} = {written(found.expected[0].cells[cell])}"


def _cell(op: Op, x: Array, cell: Shape) -> str:
    reading = next(op.readings(x))
    if x.dtype.kind == "c":
        return ""
    if own := op.formula(x, cell):
        return own
    if reading.origin is not None:
        origin = int(reading.origin[cell])
        return "the fill" if origin < 0 else f"x{list(map(int, np.unravel_index(origin, x.shape)))}"
    if op.name == "max-pool" and isinstance(op, Window):
        sizes = x.shape[2:]
        _, origins = next(op.origins(sizes, op.placements(sizes)[0].spans))
        at = np.ravel_multi_index(cell[2:], reading.y.shape[2:])
        taps = gather(x, origins)[cell[0], cell[1], :, at][origins[:, at] >= 0]
        return f"max({', '.join(map(written, taps))})" * (len(taps) <= _MOST_TERMS)
    # The adjoint of a linear operator gives the weight of each input cell.
    unit = np.zeros(reading.y.shape)
    unit[cell] = 1
    weights = reading.back(unit) if op.name != "lp-pool" else None
    if weights is None or not 0 < np.count_nonzero(weights) <= _MOST_TERMS:
        return ""
    pairs = list(zip(weights[weights != 0].tolist(), x[weights != 0]))
    bias = round(float(reading.y[cell]) - sum(w * float(value) for w, value in pairs))
    terms = [f"{w:.4g} * {written(value)}" for w, value in pairs]
    return " + ".join(terms + [str(bias)] * bool(bias))
