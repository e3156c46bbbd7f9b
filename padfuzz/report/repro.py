"""repro.py: the adapter's own script, with the input before it and the check after it."""

import hashlib
import math
import textwrap

import numpy as np

from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.source import LAYOUT_SOURCE, bits_dtype, dtype_source, literal

from .. import oracle, values
from ..case import Case, flat_input
from ..judge import Kind, Trial, wrong_cells
from ..run.worker import Source
from ..values import Array
from .grids import sound_results
from .text import one_line

_SPELT_OUT = 64  # cells; larger tensors are given by a formula or a digest


def script(trial: Trial, source: Source, title: str, may_refuse: bool, timeout: float) -> str:
    """Exits non-zero while the fault exists, and 0 on any behaviour that the judge accepts."""
    case, kind = trial.case, trial.kind
    run = [*source.setup.splitlines(), *source.load.splitlines(), *source.call.splitlines()]
    if may_refuse:
        body = textwrap.indent("\n".join(run), "    ")
        run = ["try:", body, "except Exception:", "    raise SystemExit(0)  # a refusal is right"]
    lines = [f"# {one_line(title)}", "import numpy as np", source.imports]
    lines += [_input(case, source.bits), LAYOUT_SOURCE[case.layout]]
    if kind is Kind.INPUT_MODIFIED:
        lines.append("original = x.tobytes()")
    if kind is Kind.HANG:
        lines.append(
            f"import faulthandler; faulthandler.dump_traceback_later({timeout:g}, exit=True)"
        )
    if kind is Kind.UNINITIALISED:
        size = math.prod(case.padded_shape) * flat_input(case).itemsize
        dirty = f"[np.full({size}, 0xA5, np.uint8) for _ in range(8)]  # leaves freed memory dirty"
        lines.append(source.expose or dirty)
    lines += [f"# {one_line(source.note, 400)}" if source.note else "", *run]
    lines += _checks(trial, source.bits)
    if any("ml_dtypes." in line for line in lines):
        lines.insert(1, "import ml_dtypes")
    return "\n".join(line for line in lines if line) + "\n"


def _input(case: Case, bits: bool) -> str:
    x = flat_input(case).reshape(case.shape)
    if x.size <= _SPELT_OUT:
        return f"x = {literal(_carried(x, bits))}" + (f"  # {case.dtype} bits" if bits else "")
    if isinstance(case.data, str) and not bits:
        period = values.ARITHMETIC_PERIOD if case.window else None
        ramp = values.ramp_source(x.size, case.dtype, case.data, period)
        return f"x = ({ramp}).astype({dtype_source(case.dtype)}).reshape({case.shape})"
    cycle = values.ramp_period(case.dtype) if isinstance(case.data, str) else len(case.data)
    return f"x = np.resize({literal(_carried(x.ravel()[:cycle], bits))}, {case.shape})"


def _carried(array: Array, bits: bool) -> Array:
    return array.view(bits_dtype(array.dtype.name)) if bits else array


def _checks(trial: Trial, bits: bool) -> list[str]:
    case, results = trial.case, sound_results(trial)
    if trial.kind is Kind.INPUT_MODIFIED:
        return ['assert x.tobytes() == original, f"the input was changed to {x}"']
    if not results:
        return ['raise AssertionError(f"expected a refusal, got {y!r}")']
    if case.route == "shape-inference":
        return [f"assert y.tolist() == {list(case.padded_shape)}, y"]
    first = _carried(results[0][2], bits)
    name = "y"
    sound = [_carried(result, bits) for _, _, result in results]
    actual = trial.outcome.y
    if trial.kind is Kind.WRONG_GRADIENT:
        # Any reading is sound, so long as the gradient follows the same one.
        gradients = [oracle.gradient(case, origin) for _, origin, _ in results]
        if len(results) > 1 and max(first.size, gradients[0].size) <= _SPELT_OUT:
            pairs = ", ".join(literal([y.tolist(), g.tolist()]) for y, g in zip(sound, gradients))
            return [f"sound = [{pairs}]  # output, gradient",
                    "assert [y.tolist(), grad.tolist()] in sound, (y, grad)"]  # fmt: skip
        name, sound, first, actual = "grad", gradients, gradients[0], trial.outcome.grad
    dtype = dtype_source(first.dtype.name)
    form = f"({name}.shape, {name}.dtype)"
    lines = [f"assert {form} == ({first.shape}, {dtype}), {form}"]
    if first.size == 0:
        return lines
    # Text tells -0.0 from 0.0 and finds all NaNs equal. After arithmetic, + 0 drops a zero's sign.
    arithmetic = bool(case.window) or name == "grad"
    got = f"({name} + 0)" if arithmetic else name
    sound = [result + 0 if arithmetic else result for result in sound]
    if case.dtype in ML_DTYPES and not bits:
        got, sound = f"{got}.astype(float)", [result.astype(float) for result in sound]
    if first.size <= _SPELT_OUT:
        options = dict.fromkeys(str(result.tolist()) for result in sound)
        message = f'f"expected {{expected}}, got {{{name}.tolist()}}"'
        if len(options) > 1:
            return [*lines, f"expected = {list(options)}  # either reading is sound",
                    f"assert str({got}.tolist()) in expected, {message}"]  # fmt: skip
        return [*lines, f"expected = {next(iter(options))!r}",
                f"assert str({got}.tolist()) == expected, {message}"]  # fmt: skip
    array = actual.array() if actual else None
    if array is not None and array.shape == first.shape and len(sound) == 1 and not bits:
        wrong = wrong_cells(array, first) if array.dtype == first.dtype else np.zeros(1)
        at = tuple(map(int, np.unravel_index(wrong.argmax(), first.shape)))
        right = str(sound[0][at].item())
        lines.append(
            f"assert str({got}[{at}].item()) == {right!r}, {name}[{at}]  # first wrong cell"
        )
    digests = sorted({hashlib.md5(str(r.tolist()).encode()).hexdigest() for r in sound})
    digest = f"hashlib.md5(str({got}.tolist()).encode()).hexdigest()"
    return [*lines, f"import hashlib; assert {digest} in {digests}, 'some cell is wrong'"]
