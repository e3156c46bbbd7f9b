"""repro.py: the adapter's own script, with the input before it and the check after it."""

import hashlib
import math
import re
import textwrap

import numpy as np

from padfuzz.execute.worker import Source
from padfuzz.model import oracle, values
from padfuzz.model.case import Case, extent, flat_input
from padfuzz.model.judge import Kind, Trial, wrong_cells
from padfuzz.model.values import Array
from padfuzz.report.grids import sound_results
from padfuzz.report.text import one_line
from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import LAYOUT_SOURCE, bits_dtype, dtype_source, literal

_SPELT_OUT = 64  # cells; larger tensors are given by a formula or a digest
_SPELT_RAMP = 12
_TRIES = 50  # of a flaky fault
# (mask without the sign, largest pattern that is not a NaN)
_NAN_BITS = {
    "bfloat16": (0x7FFF, 0x7F80),
    "float8_e4m3fn": (0x7F, 0x7E),
    "float8_e5m2": (0x7F, 0x7C),
}


def script(
    trial: Trial, source: Source, title: str, may_refuse: bool, timeout: float, flaky: bool = False
) -> str:
    """Exits non-zero while the fault exists, and 0 on any behaviour that the judge accepts."""
    case = trial.case
    run = "\n".join(filter(None, [source.setup, source.load, source.call]))
    if may_refuse:
        run = f"try:\n{_indented(run)}\nexcept Exception:\n"
        run += "    raise SystemExit(0)  # a refusal is right"
    body = [*_preparations(trial, source, timeout), source.note and _comment(source.note), run]
    if not (source.setup or source.load) and trial.kind is not Kind.INPUT_MODIFIED:
        body += _as_array(trial)
    body += _checks(trial, source.bits)
    if flaky:
        loop = f"for _ in range({_TRIES}):  # it does not fail every time"
        body = [loop, *map(_indented, body)]
    lines = [source.imports, _input(case, source.bits), LAYOUT_SOURCE[case.layout], *body]
    text = "\n".join(filter(None, lines))
    modules = [name for name in ("faulthandler", "hashlib", "ml_dtypes") if f"{name}." in text]
    return f"{_comment(title)}\nimport {', '.join([*modules, 'numpy as np'])}\n{text}\n"


def _indented(source: str) -> str:
    return textwrap.indent(source, "    ")


def _comment(text: str) -> str:
    """Python would take "coding:" in a first line for the name of the file's encoding."""
    return "# " + re.sub("coding(?=[:=])", "coding ", one_line(text, 400))


def _preparations(trial: Trial, source: Source, timeout: float) -> list[str]:
    """What a bare script needs to show a fault that the worker would have shown."""
    case, outcome = trial.case, trial.outcome
    if trial.kind is Kind.INPUT_MODIFIED:
        return ["original = x.tobytes()"]
    if trial.kind is Kind.HANG or outcome.runaway:
        seconds = timeout * max(1, extent(case) // 100_000)
        why = "beware: it allocates without bound" if outcome.runaway else "ends the hang"
        return [f"faulthandler.dump_traceback_later({seconds:g}, exit=True)  # {why}"]
    itemsize = flat_input(case).itemsize
    poisoned = outcome.grad and bytes(PATTERNS[:1]) * itemsize in outcome.grad.data
    if trial.kind is Kind.UNINITIALISED or poisoned:
        size = math.prod(case.shape if poisoned else case.padded_shape) * itemsize
        dirty = f"[np.full({size}, 0xA5, np.uint8) for _ in range(8)]  # leaves freed memory dirty"
        return [source.expose or dirty]
    return []


def _as_array(trial: Trial) -> list[str]:
    """A plain function may return any library's tensor, or something that is none."""
    y = trial.outcome.y
    none = ['assert hasattr(y, "__array__"), type(y)'] * bool(y and y.dtype == "object")
    return [*none, "y = np.asarray(y)"]


def _input(case: Case, bits: bool) -> str:
    x = flat_input(case).reshape(case.shape)
    formula = isinstance(case.data, str) and not bits
    if x.size <= (_SPELT_RAMP if formula else _SPELT_OUT):
        return f"x = {literal(_carried(x, bits))}" + (f"  # {case.dtype} bits" if bits else "")
    if formula:
        period = values.ARITHMETIC_PERIOD if case.window else None
        ramp = values.ramp_source(x.size, case.dtype, str(case.data), period)
        ramp = ramp if re.fullmatch(r"\(np\.arange\(\d+\)[ %+\d]*\)", ramp) else f"({ramp})"
        return f"x = {ramp}.astype({dtype_source(case.dtype)}).reshape({case.shape})"
    cycle = values.ramp_period(case.dtype) if isinstance(case.data, str) else len(case.data)
    return f"x = np.resize({literal(_carried(x.ravel()[:cycle], bits))}, {case.shape})"


def _carried(array: Array, bits: bool) -> Array:
    return array.view(bits_dtype(array.dtype.name)) if bits else array


def _checks(trial: Trial, bits: bool) -> list[str]:
    case, outcome, results = trial.case, trial.outcome, sound_results(trial)
    if trial.kind is Kind.INPUT_MODIFIED:
        return ['assert x.tobytes() == original, f"the input was changed to {x}"']
    if not results:
        return ['raise AssertionError(f"expected a refusal, got {y!r}")']
    if case.route == "shape-inference":
        return [f"assert y.tolist() == {list(case.padded_shape)}, y"]
    sound = [result for _, _, result in results]
    if trial.kind is not Kind.WRONG_GRADIENT:
        return _compared("y", sound, outcome.y and outcome.y.array(), bits, bool(case.window))
    gradients = [oracle.gradient(case, origin) for _, origin, _ in results]
    small = max(sound[0].size, gradients[0].size) <= _SPELT_OUT
    if len(results) > 1 and small and not any(np.isnan(y).any() for y in sound):
        # Any reading is sound, so long as the gradient follows the same one.
        pairs = literal([[y.tolist(), grad.tolist()] for y, grad in zip(sound, gradients)])
        return [f"sound = {pairs}  # output, gradient",
                "assert [y.tolist(), grad.tolist()] in sound, (y, grad)"]  # fmt: skip
    return _compared("grad", gradients, outcome.grad and outcome.grad.array(), bits, True)


def _compared(
    name: str, sound: list[Array], actual: Array | None, bits: bool, arithmetic: bool
) -> list[str]:
    """Assertions that the variable `name` is one of `sound`, as strictly as the judge holds it."""
    first = sound[0]
    dtype, form = first.dtype.name, f"({name}.shape, {name}.dtype)"
    carried = dtype_source(bits_dtype(dtype) if bits else dtype)
    lines = [f"assert {form} == ({first.shape}, {carried}), {form}"]
    if first.size == 0:
        return lines
    has_nan = any((result != result).any() for result in sound)
    sound = [_carried(result, bits) for result in sound]
    if arithmetic:
        lines.append(f"{name} = {name} + 0  # the sign of a zero sum does not count")
        sound = [result + 0 for result in sound]
    elif bits and has_nan:
        mask, top = _NAN_BITS[dtype]
        lines.append(f"y = np.where((y & {mask:#x}) > {top:#x}, {mask:#x}, y)  # one NaN for all")
        sound = [np.where((result & mask) > top, mask, result) for result in sound]
    elif dtype in ML_DTYPES and not bits:
        lines.append("y = y.astype(float)")
        sound = [result.astype(float) for result in sound]
    # As text, -0.0 differs from 0.0 and all NaNs are equal.
    got = f"str({name}.tolist())"
    if first.size <= _SPELT_OUT:
        options = list(dict.fromkeys(str(result.tolist()) for result in sound))
        message = f'f"expected {{expected}}, got {{{name}.tolist()}}"'
        if options[1:]:
            return [*lines, f"expected = {options}  # either reading is sound",
                    f"assert {got} in expected, {message}"]  # fmt: skip
        return [*lines, f"expected = {options[0]!r}", f"assert {got} == expected, {message}"]
    comparable = actual is not None and (actual.shape, actual.dtype) == (first.shape, first.dtype)
    if actual is not None and comparable and not sound[1:]:
        at = tuple(map(int, np.unravel_index(wrong_cells(actual, first).argmax(), first.shape)))
        cell, right = f"{name}{list(at)}", str(sound[0][at].item())
        lines.append(f"assert str({cell}.item()) == {right!r}, {cell}  # the first wrong cell")
    got = f"{got}.encode()" if has_nan else f"{name}.tobytes()"
    digests = {_digest(str(r.tolist()).encode() if has_nan else r.tobytes()) for r in sound}
    whole = f"hashlib.sha256({got}).hexdigest()[:16]"
    return [*lines, f"assert {whole} in {sorted(digests)}, 'some cell is wrong'"]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
