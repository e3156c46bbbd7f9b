"""The assertions that end a repro.

Each message says what the library gave and what was expected, in words that need no knowledge of
padfuzz. `execute/verify.py` tells by their first words which one failed.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.model import sample
from padfuzz.model.case import Case
from padfuzz.model.judge import Expected, Kind, Mismatch, Trial, mismatch, wrong_cells
from padfuzz.model.ops.base import Shape
from padfuzz.model.outcome import FilledScript
from padfuzz.model.values import Array
from padfuzz.report import repro_memory as memory
from padfuzz_backends.contract import DTYPES, ML_DTYPES
from padfuzz_backends.dialects import channels_last
from padfuzz_backends.source import bits_dtype, dtype_source, literal

MOST_LISTED = 64  # cells; larger tensors are given by a formula or a digest
_EXACT_IN_A_FLOAT = 2**53  # a float64 holds every whole number below this


class _NanBits(NamedTuple):
    mask: int  # all but the sign
    largest_number: int  # any larger pattern is a NaN


_NAN_BITS = {
    "bfloat16": _NanBits(0x7FFF, 0x7F80),
    "float8_e4m3fn": _NanBits(0x7F, 0x7E),
    "float8_e5m2": _NanBits(0x7F, 0x7C),
}


def lines(trial: Trial, source: FilledScript) -> list[str]:
    if trial.kind is Kind.INPUT_MODIFIED:
        return ['assert x.tobytes() == original, f"the call changed x to {x.tolist()}"']
    found = mismatch(trial)
    if found is None:
        return ['raise AssertionError(f"expected an error, but got {y!r}")']
    if trial.case.observed.sampled:
        return _of_sample(trial.case, found, source)
    outputs = [reading.y for reading in found.readings]
    if source.channels_last:
        found = _with_channels_last(found)
        outputs = list(map(channels_last.moved, outputs))
    first = found.expected[0]
    shapes = list(dict.fromkeys(each.cells.shape for each in found.expected))
    if trial.case.observe == "shape":
        message = f"the inferred shape is {{tuple(y.tolist())}}, expected {_either(shapes)}"
        return [f'assert tuple(y.tolist()) {_among(shapes)}, f"{message}"']
    dtype = first.cells.dtype.name
    form = [
        _dtype_check(first.name, bits_dtype(dtype) if source.bits else dtype),
        _shape_check(first.name, shapes),
    ]
    if all(each.cells.size == 0 for each in found.expected):
        return form
    return form + (_same_bits(found, source.bits) if first.slack is None else _near(found, outputs))


def of_inference() -> list[str]:
    """The assertion that the inferred shape `y` is the `output_shape` of a run."""
    message = "the inferred shape is {tuple(y.tolist())}, and the output has shape {output_shape}"
    return [f'assert tuple(y.tolist()) == output_shape, f"{message}"']


def of_model_form(index: int, cells: Array) -> list[str]:
    """Assertions on the shape and dtype of one of a model's `outputs`, which they name `y`."""
    return [
        f"y = np.asarray(outputs[{index}])",
        _shape_check("y", [cells.shape]),
        _dtype_check("y", cells.dtype.name),
    ]


def of_model_values(expected: Expected, actual: Array, first_wrong: Shape) -> list[str]:
    """Assertions on the values of a model's output `y`.

    Unlike a case, a model may compute with any values, even those that a float cannot compare.
    """
    right = expected.cells[first_wrong].item()
    if isinstance(right, complex) or not math.isfinite(right):
        return [_cell_check(first_wrong, right)]
    if isinstance(right, int) and abs(right) >= _EXACT_IN_A_FLOAT and not expected.slack:
        return [_cell_check(first_wrong, right)]
    free = ~np.isfinite(expected.cells.astype(float))
    if expected.free is not None:
        free |= expected.free
    return _near(Mismatch([], [expected._replace(free=free)], actual))


def _with_channels_last(found: Mismatch) -> Mismatch:
    expected = []
    for each in found.expected:
        cells = channels_last.moved(each.cells)
        free = None if each.free is None else channels_last.moved(each.free)
        expected.append(each._replace(cells=cells, free=free))
    actual = None if found.actual is None else channels_last.moved(found.actual)
    return found._replace(expected=expected, actual=actual)


def _of_sample(case: Case, found: Mismatch, source: FilledScript) -> list[str]:
    """Assertions on a huge output's form, and on the first sampled element that is wrong."""
    shape = case.forms[-1].shape
    first = 0 if found.wrong is None else found.wrong.argmax()
    at = tuple(map(int, np.unravel_index(sample.probes(case)[first], shape)))
    if source.channels_last:
        axes = channels_last.order(len(shape))
        shape = tuple(shape[axis] for axis in axes)
        at = tuple(at[axis] for axis in axes)
    right = memory.carried(found.expected[0].cells, source.bits)[first]
    return [
        _dtype_check("y", right.dtype.name),
        _shape_check("y", [shape]),
        _cell_check(at, right.item()),
    ]


def _among(shapes: Sequence[Shape]) -> str:
    return f"in {shapes}" if len(shapes) > 1 else f"== {shapes[0]}"


def _either(choices: Sequence[object]) -> str:
    return " or ".join(map(str, choices))


def _shape_check(name: str, shapes: Sequence[Shape]) -> str:
    message = f"{name} has shape {{{name}.shape}}, expected {_either(shapes)}"
    return f'assert {name}.shape {_among(shapes)}, f"{message}"'


def _dtype_check(name: str, dtype: str) -> str:
    right = dtype_source(dtype) if dtype in DTYPES else repr(dtype)  # a model may have int4
    return f'assert {name}.dtype == {right}, f"{name} has dtype {{{name}.dtype}}, expected {dtype}"'


def _cell_check(at: Shape, right: object) -> str:
    element = f"y{list(at)}" if at else "y"
    message = f"{element} is {{{element}.item()}}, expected {right}"
    return f'assert str({element}.item()) == {str(right)!r}, f"{message}"'


def _message(got: str, choice: bool = False) -> str:
    """Source for a message that shows `got` and the variable `expected`, which may be a choice."""
    expected = "one of {expected}" if choice else "{expected}"
    return f'f"{got} is {{{got}.tolist()}}, expected {expected}"'


def _near(found: Mismatch, outputs: Sequence[Array] = ()) -> list[str]:
    """Assertions on a computed result, in which a zero has no sign and a value may be rounded.

    `outputs` has the `y` of each reading, to which its gradient belongs.
    """
    name = found.expected[0].name
    slack = found.expected[0].slack
    sound = [_with_gaps(each) for each in found.expected]
    small = max(array.size for array in (*sound, *outputs)) <= MOST_LISTED
    if (
        found.expected[0].kind is Kind.WRONG_GRADIENT
        and small
        and len(sound) > 1
        and not slack
        and not any(np.isnan(y).any() for y in outputs)
    ):
        # Any reading is sound, so long as the gradient follows the same one.
        pairs = literal([[y.tolist(), grad.tolist()] for y, grad in zip(outputs, sound)])
        message = f"{name} is {{{name}.tolist()}} for y = {{y.tolist()}}, "
        message += "expected one of {expected}"
        return [
            f"expected = {pairs}  # pairs of y and {name}",
            f'assert [y.tolist(), {name}.tolist()] in expected, f"{message}"',
        ]
    got = name
    if max(array.size for array in sound) > MOST_LISTED:
        first_wrong = 0 if found.wrong is None else found.wrong.argmax()
        at = np.unravel_index(first_wrong, np.maximum(sound[0].shape, 1))
        cells = [each[at] for each in sound if all(i < n for i, n in zip(at, each.shape))]
        sound = cells or [np.array(np.nan)]
        got = f"{name}{list(map(int, at))}"
    listed = list(dict.fromkeys(literal(each.tolist()) for each in sound))
    has_gaps = any(np.isnan(each).any() for each in sound)
    if len(listed) == 1 and not has_gaps:
        same = f"({got} == expected).all()"
        if slack:
            same = f"np.allclose({got}, expected, rtol=0, atol={slack:.3g})"
        return [f"expected = {listed[0]}", f"assert {same}, {_message(got)}"]
    remark = "  # NaN where any value will do" if has_gaps else "  # each of these is right"
    e = "e" if len(listed) > 1 else "expected"
    close = f"abs({got} - np.array({e})) <= {slack:.3g}" if slack else f"{got} == np.array({e})"
    right = f"(({close}) | np.isnan({e})).all()"
    if len(listed) == 1:
        return [f"expected = {listed[0]}{remark}", f"assert {right}, {_message(got)}"]
    return [
        f"expected = [{', '.join(listed)}]{remark}",
        f"assert any(np.shape(e) == {got}.shape and {right} for e in expected), "
        + _message(got, choice=True),
    ]


def _with_gaps(expected: Expected) -> Array:
    """The expected cells, with NaN where any value will do."""
    cells = expected.cells
    if expected.free is not None and expected.free.any():
        return np.where(expected.free, np.nan, cells.astype(float))
    # The difference of two narrow integers could wrap round, so only exact ones stay integers.
    return cells if cells.dtype.kind in "iu" and not expected.slack else cells.astype(float)


def _same_bits(found: Mismatch, bits: bool) -> list[str]:
    """Assertions that `y` is one of the sound results, as strictly as the judge holds it."""
    sound = [each.cells for each in found.expected]
    actual = found.actual
    first = sound[0]
    lines = []
    dtype = first.dtype.name
    has_nan = any((result != result).any() for result in sound)
    sound = [memory.carried(result, bits) for result in sound]
    if bits and has_nan:
        mask, top = _NAN_BITS[dtype]
        lines.append(f"y = np.where((y & {mask:#x}) > {top:#x}, {mask:#x}, y)  # one NaN for all")
        sound = [np.where((result & mask) > top, mask, result) for result in sound]
    elif dtype in ML_DTYPES and not bits:
        lines.append("y = y.astype(float)")
        sound = [result.astype(float) for result in sound]
    # As text, -0.0 differs from 0.0 and all NaNs are equal.
    got = "str(y.tolist())"
    if first.size <= MOST_LISTED:
        options = list(dict.fromkeys(str(result.tolist()) for result in sound))
        if len(options) > 1:
            return [
                *lines,
                f"expected = {options}  # each of these is right",
                f"assert {got} in expected, {_message('y', choice=True)}",
            ]
        check = f"assert {got} == expected, {_message('y')}"
        return [*lines, f"expected = {options[0]!r}", check]
    comparable = actual is not None and (actual.shape, actual.dtype) == (first.shape, first.dtype)
    if actual is not None and comparable and len(sound) == 1:
        at = tuple(map(int, np.unravel_index(wrong_cells(actual, first).argmax(), first.shape)))
        lines.append(_cell_check(at, sound[0][at].item()))
    got = f"{got}.encode()" if has_nan else "y.tobytes()"
    digests = {_digest(str(r.tolist()).encode() if has_nan else r.tobytes()) for r in sound}
    whole = f"hashlib.sha256({got}).hexdigest()[:16]"
    message = "y is wrong: its SHA-256 is not the expected one"
    return [*lines, f'assert {whole} in {sorted(digests)}, "{message}"']


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
