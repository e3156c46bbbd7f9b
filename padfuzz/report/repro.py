"""repro.py: the adapter's own script, with the input before it and the check after it."""

import ast
import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence

from padfuzz.model import values
from padfuzz.model.case import Case, threads
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import FilledScript
from padfuzz.model.values import Array
from padfuzz.report import repro_checks, repro_input
from padfuzz.report import repro_memory as memory
from padfuzz.report.text import one_line
from padfuzz_backends.adapter import ModelScript
from padfuzz_backends.dialects import onnx_source
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import (
    LAYOUT_SOURCE,
    NO_TELEMETRY_SOURCE,
    pool_settings,
)

_FLAKY_TRIES = 50
_RACE_TRIES = 3000  # for a bug that needs threads
_CELLS_PER_TIMEOUT = 100_000  # a larger case gets a multiple of the time limit
_WORDS_IN_TEST_NAME = 9
_MODULES = ("ctypes", "faulthandler", "hashlib", "ml_dtypes", "mmap")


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

    `source_of` gives the script of each earlier call that the case needs.
    """
    case = trial.case
    run = _run(source)
    if source.out:
        run = f"{memory.out_buffer(case, memory.sanitised(trial))}\n{run}"
    run = "\n".join([run, *_as_array(trial, source)])
    if may_refuse:
        run = f"try:\n{_indented(run)}\nexcept Exception:\n"
        run += "    raise SystemExit(0)  # an error is right too"
    checks = repro_checks.lines(trial, source)
    sources = [source]
    if control := _run_of_inferred_model(trial, source, source_of):
        run = f"{_run(control)}\noutput_shape = y.shape\n{run}"
        checks = repro_checks.of_inference()
        sources.append(control)
    body = [
        *_preparations(trial, source, timeout),
        "" if source.build else _comments(source.note),
        run,
        *memory.out_check(trial),
        *checks,
    ]
    count = threads(case)
    if flaky or (count > 1 and trial.kind and not case.observed.expensive):
        tries = _FLAKY_TRIES if count == 1 else _RACE_TRIES
        body = [f"for _ in range({tries}):  # it need not fail every time", *map(_indented, body)]
    earlier = list(map(source_of, case.after))
    lines = _imports([*sources, *earlier])
    for other, its in zip(case.after, earlier):
        call = f"try:  # an earlier call, without which the last one passes\n{_indented(_run(its))}"
        lines += [
            its.build,
            repro_input.line(other, its),
            LAYOUT_SOURCE[other.layout],
            memory.out_buffer(other, False) if its.out else "",
            f"{call}\nexcept Exception:\n    pass",
        ]
    lines += [
        source.build,
        repro_input.line(case, source),
        LAYOUT_SOURCE[case.layout],
        memory.guarded_input(trial),
        *body,
    ]
    if memory.sanitised(trial):
        title += "\nRun it with the sanitiser's runtime in LD_PRELOAD."
    return _program(title, lines, count)


def _run_of_inferred_model(
    trial: Trial, source: FilledScript, source_of: Callable[[Case], FilledScript]
) -> FilledScript | None:
    """If an inferred shape is wrong only beside the output's, the script has to show both."""
    if not (trial.rules.control and trial.case.observe == "shape" and source.build):
        return None
    control = source_of(trial.case.but(observe="values"))
    return control if control.build == source.build else None


def of_model(
    model: bytes, feeds: Mapping[str, Array], source: ModelScript, checks: Sequence[str], title: str
) -> str:
    """A script that builds an ONNX model, runs it as the worker did, and ends with `checks`."""
    import onnx

    arrays = [f"{name!r}: {onnx_source.array_source(x)}" for name, x in feeds.items()]
    lines = [
        NO_TELEMETRY_SOURCE,
        onnx_source.IMPORTS,
        source.imports,
        onnx_source.source(model, may_parse=source.onnx == onnx.__version__),
        f"model = {onnx_source.BYTES}",
        "feeds = {" + ",\n         ".join(arrays) + "}",
        source.call,
        *checks,
    ]
    return _program(one_line(title), lines, count=1)


def bare(case: Case, source_of: Callable[[Case], FilledScript]) -> str:
    """The case and its earlier calls with no checks, for a debugger."""
    calls = (*case.after, case)
    sources = list(map(source_of, calls))
    lines = _imports(sources)
    for each, source in zip(calls, sources):
        lines += [source.build, repro_input.line(each, source), LAYOUT_SOURCE[each.layout]]
        lines.append("" if source.build else _comments(source.note))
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
    words = re.findall("[a-z0-9]+", name.lower())[:_WORDS_IN_TEST_NAME]
    return f"{head}\n\n\ndef test_{'_'.join(words)}():\n{_indented(rest)}\n"


def _imports(sources: Sequence[FilledScript]) -> list[str]:
    lines = list(dict.fromkeys(source.imports for source in sources))
    if any(map(_may_load_onnxruntime, sources)):
        return [NO_TELEMETRY_SOURCE, *lines]
    return lines


def _may_load_onnxruntime(source: FilledScript) -> bool:
    """A rewriter may import it at any time, and so may a user's code that handles a model."""
    if "onnxruntime" in source.uses or "onnx" in source.show:
        return True
    return source.users_code and ("onnx" in source.imports or "onnx" in source.call)


def _program(title: str, lines: Sequence[str], count: int) -> str:
    text = "\n".join(filter(None, lines))
    modules = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", text)]
    head = [f"import {', '.join([*modules, 'numpy as np'])}"]
    if count > 1:
        head.insert(0, f"import os; os.environ.update({pool_settings(count)})")
    return "\n".join([_comments(title), *_with_short_head([*head, *text.split("\n")]), ""])


def _with_short_head(lines: Sequence[str]) -> list[str]:
    """The script with its leading settings first, and then its leading imports in one line."""
    settings = []
    modules = []
    rest = list(lines)
    while rest:
        if rest[0].startswith("import os; os.environ.update("):
            settings.append(rest.pop(0))
        elif re.fullmatch(r"import [\w., ]+", rest[0]):
            modules += rest.pop(0).removeprefix("import ").split(", ")
        else:
            break
    return [*settings, f"import {', '.join(dict.fromkeys(modules))}", *rest]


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
    case = trial.case
    outcome = trial.outcome
    if trial.kind is Kind.INPUT_MODIFIED:
        return ["original = x.tobytes()"]
    if trial.kind is Kind.HANG or outcome.runaway:
        seconds = timeout * (
            1 if case.observed.expensive else max(1, case.extent // _CELLS_PER_TIMEOUT)
        )
        why = "beware: it allocates without bound" if outcome.runaway else "ends the hang"
        return [f"faulthandler.dump_traceback_later({seconds:g}, exit=True)  # {why}"]
    itemsize = values.dtype_of(case.dtype).itemsize
    poison = bytes(PATTERNS[:1]) * itemsize
    poisoned = [extra.shape for extra in outcome.extras.values() if poison in extra.data]
    if (trial.kind is Kind.UNINITIALISED and not source.out) or poisoned:
        size = math.prod(poisoned[0] if poisoned else case.forms[-1].shape) * itemsize
        dirty = f"[np.full({size}, 0xA5, np.uint8) for _ in range(8)]  # leaves freed memory dirty"
        return [source.expose or dirty]
    return []


def _as_array(trial: Trial, source: FilledScript) -> list[str]:
    """A plain function may return any library's tensor, or something that is none."""
    y = trial.outcome.y
    lines = [source.read] if source.read else []
    if y and y.dtype == "object":
        return [*lines, 'y = np.asarray(y if hasattr(y, "__array__") else None)']
    if source.users_code:
        lines.append("y = np.asarray(y)")
        lines += [f"{name} = np.asarray({name})" for name in trial.outcome.extras]
        return lines
    return []
