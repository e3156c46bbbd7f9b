"""repro.py: the adapter's own script, with the input before it and the check after it."""

import ast
import hashlib
import math
import re
import textwrap
from collections.abc import Callable, Sequence

import numpy as np

from padfuzz.model import values
from padfuzz.model.case import Case, flat_input, ramp_period, threads
from padfuzz.model.judge import Expected, Kind, Mismatch, Trial, mismatch, wrong_cells
from padfuzz.model.outcome import FilledScript
from padfuzz.model.values import Array
from padfuzz.report import repro_huge
from padfuzz.report import repro_memory as memory
from padfuzz.report.text import one_line
from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import (
    LAYOUT_SOURCE,
    NO_TELEMETRY_SOURCE,
    bits_dtype,
    dtype_source,
    literal,
    thread_settings,
)

_SPELT_OUT = 64  # cells; larger tensors are given by a formula or a digest
_SPELT_RAMP = 12
_TRIES, _RACES = 50, 3000  # of a flaky fault, and of one that needs threads
_MODULES = ("ctypes", "faulthandler", "hashlib", "ml_dtypes", "mmap")
# (mask without the sign, largest pattern that is not a NaN)
_NAN_BITS = {
    "bfloat16": (0x7FFF, 0x7F80),
    "float8_e4m3fn": (0x7F, 0x7E),
    "float8_e5m2": (0x7F, 0x7C),
}


def script(
    trial: Trial,
    source: FilledScript,
    title: str,
    may_refuse: bool,
    timeout: float,
    flaky: bool = False,
    source_of: Callable[[Case], FilledScript] = lambda case: FilledScript(),
) -> str:
    """Exits non-zero while the fault exists, and 0 on any behaviour that the judge accepts.

    Each assertion's message starts with the kind of failure that it stands for. `source_of` gives
    the script of each earlier call that the case needs.
    """
    case = trial.case
    run = _run(source)
    if source.out:
        run = f"{memory.out_buffer(case, memory.sanitised(trial))}\n{run}"
    if source.read or not (source.setup or source.load):
        run = "\n".join([run, *_as_array(trial, source)])
    if may_refuse:
        run = f"try:\n{_indented(run)}\nexcept Exception:\n"
        run += "    raise SystemExit(0)  # a refusal is right"
    body = [
        *_preparations(trial, source, timeout),
        "" if source.build else _comments(source.note),
        run,
        *memory.out_check(trial),
        *_checks(trial, source.bits),
    ]
    count = threads(case)
    if flaky or (count > 1 and trial.kind and not case.observed.expensive):
        tries = _TRIES if count == 1 else _RACES
        body = [f"for _ in range({tries}):  # it need not fail every time", *map(_indented, body)]
    earlier = list(map(source_of, case.after))
    lines = _imports([source, *earlier])
    for other, its in zip(case.after, earlier):
        call = f"try:  # an earlier call, without which the last one passes\n{_indented(_run(its))}"
        lines += [
            its.build,
            _input(other, its.bits),
            LAYOUT_SOURCE[other.layout],
            memory.out_buffer(other, False) if its.out else "",
            f"{call}\nexcept Exception:\n    pass",
        ]
    lines += [
        source.build,
        _input(case, source.bits),
        LAYOUT_SOURCE[case.layout],
        memory.guarded_input(trial),
        *body,
    ]
    if memory.sanitised(trial):
        title += "\nRun it with the sanitiser's runtime in LD_PRELOAD."
    return _program(title, lines, count)


def bare(case: Case, source_of: Callable[[Case], FilledScript]) -> str:
    """The case and its earlier calls with no checks, for a debugger."""
    calls = (*case.after, case)
    sources = list(map(source_of, calls))
    lines = _imports(sources)
    for each, source in zip(calls, sources):
        lines += [source.build, _input(each, source.bits), LAYOUT_SOURCE[each.layout]]
        lines += [memory.out_buffer(each, False) if source.out else "", _run(source)]
    return _program("One case, as padfuzz runs it.", [*lines, "print('y =', y)"], threads(case))


def as_test(script: str, name: str) -> str:
    """A repro as a function for a project's own suite."""
    lines = script.splitlines()
    body = ast.parse(script).body
    start = next(one.lineno for one in body if not isinstance(one, ast.Import | ast.ImportFrom))
    while lines[start - 2].startswith("#"):
        start -= 1
    rest = "\n".join(lines[start - 1 :]).replace("raise SystemExit(0)", "return")
    head = "\n".join(lines[: start - 1])
    words = re.findall("[a-z0-9]+", name.lower())[:9]
    return f"{head}\n\n\ndef test_{'_'.join(words)}():\n{_indented(rest)}\n"


def _imports(sources: Sequence[FilledScript]) -> list[str]:
    lines = list(dict.fromkeys(source.imports for source in sources))
    if any(map(_may_load_onnxruntime, sources)):
        return [NO_TELEMETRY_SOURCE, *lines]
    return lines


def _may_load_onnxruntime(source: FilledScript) -> bool:
    """Any code that handles an ONNX model may import it, as rewriters and users' wrappers do."""
    if source.model or "onnxruntime" in source.uses:
        return True
    return "onnx" in source.imports or "onnx" in source.call


def _program(title: str, lines: Sequence[str], count: int) -> str:
    text = "\n".join(filter(None, lines))
    modules = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", text)]
    pool = f"\nimport os; os.environ.update({thread_settings(count)})" if count > 1 else ""
    return f"{_comments(title)}{pool}\nimport {', '.join([*modules, 'numpy as np'])}\n{text}\n"


def _run(source: FilledScript) -> str:
    return "\n".join(filter(None, [source.setup, source.load, source.call, source.show]))


def _comments(text: str) -> str:
    return "\n".join(map(_comment, text.splitlines()))


def _indented(source: str) -> str:
    return textwrap.indent(source, "    ")


def _comment(text: str) -> str:
    """Python would take "coding:" in a first line for the name of the file's encoding."""
    return "# " + re.sub("coding(?=[:=])", "coding ", one_line(text, 400))


def _preparations(trial: Trial, source: FilledScript, timeout: float) -> list[str]:
    """What a bare script needs to show a fault that the worker would have shown."""
    case, outcome = trial.case, trial.outcome
    if trial.kind is Kind.INPUT_MODIFIED:
        return ["original = x.tobytes()"]
    if trial.kind is Kind.HANG or outcome.runaway:
        seconds = timeout * (1 if case.observed.expensive else max(1, case.extent // 100_000))
        why = "beware: it allocates without bound" if outcome.runaway else "ends the hang"
        return [f"faulthandler.dump_traceback_later({seconds:g}, exit=True)  # {why}"]
    itemsize = values.dtype_of(case.dtype).itemsize
    poison = bytes(PATTERNS[:1]) * itemsize
    poisoned = any(poison in extra.data for extra in outcome.extras.values())
    if (trial.kind is Kind.UNINITIALISED and not source.out) or poisoned:
        size = math.prod(case.shape if poisoned else case.forms[-1].shape) * itemsize
        dirty = f"[np.full({size}, 0xA5, np.uint8) for _ in range(8)]  # leaves freed memory dirty"
        return [source.expose or dirty]
    return []


def _as_array(trial: Trial, source: FilledScript) -> list[str]:
    """A plain function may return any library's tensor, or something that is none."""
    y = trial.outcome.y
    none = y and y.dtype == "object"
    array = (
        'y = np.asarray(y if hasattr(y, "__array__") else None)' if none else "y = np.asarray(y)"
    )
    return [*filter(None, [source.read]), array]


def _input(case: Case, bits: bool) -> str:
    if case.observed.sampled:
        return repro_huge.input_line(case, bits)
    x, data = flat_input(case).reshape(case.shape), values.listed(case.data, case.dtype)
    formula = isinstance(data, str) and not bits
    if x.size <= (_SPELT_RAMP if formula else _SPELT_OUT):
        return f"x = {literal(memory.carried(x, bits))}" + (
            f"  # {case.dtype} bits" if bits else ""
        )
    if formula:
        ramp = values.ramp_source(x.size, case.dtype, str(data), ramp_period(case))
        ramp = ramp if re.fullmatch(r"\(np\.arange\(\d+\)[ %+\d]*\)", ramp) else f"({ramp})"
        return f"x = {ramp}.astype({dtype_source(case.dtype)}).reshape({case.shape})"
    cycle = values.ramp_period(case.dtype) if isinstance(data, str) else len(data)
    return f"x = np.resize({literal(memory.carried(x.ravel()[:cycle], bits))}, {case.shape})"


def _checks(trial: Trial, bits: bool) -> list[str]:
    if trial.kind is Kind.INPUT_MODIFIED:
        return ['assert x.tobytes() == original, f"input-modified: it is now {x}"']
    found = mismatch(trial)
    if found is None:
        return ['raise AssertionError(f"accepted-invalid: expected a refusal, got {y!r}")']
    first = found.expected[0]
    name, kind = first.name, first.kind.value
    shapes = list(dict.fromkeys(each.cells.shape for each in found.expected))
    among = f"in {shapes}" if shapes[1:] else f"== {shapes[0]}"
    if trial.case.observed.sampled:
        return repro_huge.checks(trial.case, found, bits)
    if trial.case.observe == "shape":
        return [f'assert tuple(y.tolist()) {among}, f"wrong-shape: {{y}}"']
    dtype = first.cells.dtype.name
    carried = dtype_source(bits_dtype(dtype) if bits else dtype)
    forms = ("wrong-dtype", "wrong-shape") if name == "y" else (kind, kind)
    lines = [
        f'assert {name}.dtype == {carried}, f"{forms[0]}: {{{name}.dtype}}"',
        f'assert {name}.shape {among}, f"{forms[1]}: {{{name}.shape}}"',
    ]
    if all(each.cells.size == 0 for each in found.expected):
        return lines
    return lines + (_same_bits(found, bits) if first.slack is None else _near(found, kind))


def _near(found: Mismatch, kind: str) -> list[str]:
    """After arithmetic, where a zero has no sign and an average may be rounded."""
    name, slack = found.expected[0].name, found.expected[0].slack
    sound = [_with_gaps(each) for each in found.expected]
    outputs = [reading.y for reading in found.readings]
    small = max(array.size for array in (*sound, *outputs)) <= _SPELT_OUT
    if (
        name == "grad"
        and small
        and sound[1:]
        and not slack
        and not any(np.isnan(y).any() for y in outputs)
    ):
        # Any reading is sound, so long as the gradient follows the same one.
        pairs = literal([[y.tolist(), grad.tolist()] for y, grad in zip(outputs, sound)])
        return [
            f"sound = {pairs}  # output, gradient",
            f'assert [y.tolist(), grad.tolist()] in sound, f"{kind}: {{y}}, {{grad}}"',
        ]
    got, remark = name, "  # NaN where any value will do" * any(np.isnan(e).any() for e in sound)
    if max(array.size for array in sound) > _SPELT_OUT:
        wrong = found.wrong
        at = np.unravel_index(0 if wrong is None else wrong.argmax(), np.maximum(sound[0].shape, 1))
        sound = [each[at] for each in sound if all(i < n for i, n in zip(at, each.shape))] or [
            np.array(np.nan)
        ]
        got, remark = (
            f"{name}{list(map(int, at))}",
            "  # of the first wrong cell" * (wrong is not None),
        )
    if not (sound[1:] or remark):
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
    cells = expected.cells.astype(float)
    return cells if expected.free is None else np.where(expected.free, np.nan, cells)


def _same_bits(found: Mismatch, bits: bool) -> list[str]:
    """Assertions that `y` is one of the sound results, as strictly as the judge holds it."""
    sound, actual = [each.cells for each in found.expected], found.actual
    first, name, lines = sound[0], "y", []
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
    got = f"str({name}.tolist())"
    if first.size <= _SPELT_OUT:
        options = list(dict.fromkeys(str(result.tolist()) for result in sound))
        message = f'f"wrong-values: expected {{expected}}, got {{{name}.tolist()}}"'
        if options[1:]:
            return [
                *lines,
                f"expected = {options}  # either reading is sound",
                f"assert {got} in expected, {message}",
            ]
        return [*lines, f"expected = {options[0]!r}", f"assert {got} == expected, {message}"]
    comparable = actual is not None and (actual.shape, actual.dtype) == (first.shape, first.dtype)
    if actual is not None and comparable and not sound[1:]:
        at = tuple(map(int, np.unravel_index(wrong_cells(actual, first).argmax(), first.shape)))
        cell, right = f"{name}{list(at)}", str(sound[0][at].item())
        message = f'f"wrong-values: {{{cell}}}"  # the first wrong cell'
        lines.append(f"assert str({cell}.item()) == {right!r}, {message}")
    got = f"{got}.encode()" if has_nan else f"{name}.tobytes()"
    digests = {_digest(str(r.tolist()).encode() if has_nan else r.tobytes()) for r in sound}
    whole = f"hashlib.sha256({got}).hexdigest()[:16]"
    return [*lines, f"assert {whole} in {sorted(digests)}, 'wrong-values: some cell is wrong'"]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
