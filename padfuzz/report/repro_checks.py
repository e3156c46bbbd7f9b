"""The assertions that end a repro. Each message starts with the kind of failure."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.model.judge import Expected, Kind, Mismatch, Trial, mismatch, wrong_cells
from padfuzz.model.ops.base import Shape
from padfuzz.model.values import Array
from padfuzz.report import repro_huge
from padfuzz.report import repro_memory as memory
from padfuzz_backends.contract import DTYPES, ML_DTYPES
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


def lines(trial: Trial, bits: bool) -> list[str]:
    """With `bits`, the script holds its arrays as raw bits, since its library lacks the dtype."""
    if trial.kind is Kind.INPUT_MODIFIED:
        return ['assert x.tobytes() == original, f"input-modified: it is now {x}"']
    found = mismatch(trial)
    if found is None:
        return ['raise AssertionError(f"accepted-invalid: expected a refusal, got {y!r}")']
    first = found.expected[0]
    name = first.name
    kind = first.kind.value
    shapes = list(dict.fromkeys(each.cells.shape for each in found.expected))
    if trial.case.observed.sampled:
        return repro_huge.checks(trial.case, found, bits)
    if trial.case.observe == "shape":
        return [f'assert tuple(y.tolist()) {_among(shapes)}, f"wrong-shape: {{y}}"']
    dtype = first.cells.dtype.name
    dtype_kind = "wrong-dtype" if name == "y" else kind
    shape_kind = "wrong-shape" if name == "y" else kind
    form = [
        _dtype_check(name, bits_dtype(dtype) if bits else dtype, dtype_kind),
        _shape_check(name, shapes, shape_kind),
    ]
    if all(each.cells.size == 0 for each in found.expected):
        return form
    return form + (_same_bits(found, bits) if first.slack is None else _near(found, kind))


def of_model_form(index: int, cells: Array) -> list[str]:
    """Assertions on the shape and dtype of one of a model's `outputs`, which they name `y`."""
    return [
        f"y = np.asarray(outputs[{index}])",
        _shape_check("y", [cells.shape], Kind.WRONG_SHAPE),
        _dtype_check("y", cells.dtype.name, Kind.WRONG_DTYPE),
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
    return _near(Mismatch([], [expected._replace(free=free)], actual), Kind.WRONG_VALUES)


def _among(shapes: Sequence[Shape]) -> str:
    return f"in {shapes}" if len(shapes) > 1 else f"== {shapes[0]}"


def _shape_check(name: str, shapes: Sequence[Shape], kind: str) -> str:
    return f'assert {name}.shape {_among(shapes)}, f"{kind}: {{{name}.shape}}"'


def _dtype_check(name: str, dtype: str, kind: str) -> str:
    right = dtype_source(dtype) if dtype in DTYPES else repr(dtype)  # a model may have int4
    return f'assert {name}.dtype == {right}, f"{kind}: {{{name}.dtype}}"'


def _cell_check(at: Shape, right: object) -> str:
    cell = f"y{list(at)}" if at else "y"
    message = f'f"wrong-values: {{{cell}}}"  # the first wrong cell'
    return f"assert str({cell}.item()) == {str(right)!r}, {message}"


def _near(found: Mismatch, kind: str) -> list[str]:
    """Assertions on a computed result, in which a zero has no sign and a value may be rounded."""
    name = found.expected[0].name
    slack = found.expected[0].slack
    sound = [_with_gaps(each) for each in found.expected]
    outputs = [reading.y for reading in found.readings]
    small = max(array.size for array in (*sound, *outputs)) <= MOST_LISTED
    if (
        name == "grad"
        and small
        and len(sound) > 1
        and not slack
        and not any(np.isnan(y).any() for y in outputs)
    ):
        # Any reading is sound, so long as the gradient follows the same one.
        pairs = literal([[y.tolist(), grad.tolist()] for y, grad in zip(outputs, sound)])
        return [
            f"sound = {pairs}  # output, gradient",
            f'assert [y.tolist(), grad.tolist()] in sound, f"{kind}: {{y}}, {{grad}}"',
        ]
    got = name
    remark = ""
    if max(array.size for array in sound) > MOST_LISTED:
        first_wrong = 0 if found.wrong is None else found.wrong.argmax()
        at = np.unravel_index(first_wrong, np.maximum(sound[0].shape, 1))
        cells = [each[at] for each in sound if all(i < n for i, n in zip(at, each.shape))]
        sound = cells or [np.array(np.nan)]
        got = f"{name}{list(map(int, at))}"
        if found.wrong is not None:
            remark = "  # of the first wrong cell"
    elif any(np.isnan(each).any() for each in sound):
        remark = "  # NaN where any value will do"
    if len(sound) == 1 and not remark:
        same = (
            f"np.allclose({got}, expected, 0, {slack:.3g})"
            if slack
            else f"({got} == expected).all()"
        )
        message = f'f"{kind}: expected {{expected}}, got {{{got}.tolist()}}"'
        return [f"expected = {literal(sound[0].tolist())}", f"assert {same}, {message}"]
    close = f"abs({got} - np.array(e)) <= {slack:.3g}" if slack else f"{got} == np.array(e)"
    right = f"np.shape(e) == {got}.shape and (({close}) | np.isnan(e)).all()"
    listed = ", ".join(dict.fromkeys(literal(each.tolist()) for each in sound))
    message = f'f"{kind}: expected {{sound}}, got {{{got}.tolist()}}"'
    return [f"sound = [{listed}]{remark}", f"assert any({right} for e in sound), {message}"]


def _with_gaps(expected: Expected) -> Array:
    """The expected cells, with NaN where any value will do."""
    cells = expected.cells.astype(float)
    return cells if expected.free is None else np.where(expected.free, np.nan, cells)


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
        message = 'f"wrong-values: expected {expected}, got {y.tolist()}"'
        if len(options) > 1:
            return [
                *lines,
                f"expected = {options}  # either reading is sound",
                f"assert {got} in expected, {message}",
            ]
        return [*lines, f"expected = {options[0]!r}", f"assert {got} == expected, {message}"]
    comparable = actual is not None and (actual.shape, actual.dtype) == (first.shape, first.dtype)
    if actual is not None and comparable and len(sound) == 1:
        at = tuple(map(int, np.unravel_index(wrong_cells(actual, first).argmax(), first.shape)))
        lines.append(_cell_check(at, sound[0][at].item()))
    got = f"{got}.encode()" if has_nan else "y.tobytes()"
    digests = {_digest(str(r.tolist()).encode() if has_nan else r.tobytes()) for r in sound}
    whole = f"hashlib.sha256({got}).hexdigest()[:16]"
    return [*lines, f"assert {whole} in {sorted(digests)}, 'wrong-values: some cell is wrong'"]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
