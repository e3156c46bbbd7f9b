"""A finding's title, in the library's own names, so that a search of its tracker would find it."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from padfuzz.model import edit, features, values
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial, mismatch
from padfuzz.model.ops.base import Op
from padfuzz.model.ops.window import Window
from padfuzz.model.outcome import FilledScript, reason
from padfuzz.report import history, spellings
from padfuzz.report.text import either, one_line
from padfuzz_backends.dialects.onnx_ import NAMES

_SYMPTOMS = {
    Kind.WRONG_VALUES: "gives wrong values",
    Kind.WRONG_SHAPE: "gives the wrong output shape",
    Kind.WRONG_DTYPE: "gives the wrong dtype",
    Kind.WRONG_GRADIENT: "gives a wrong gradient",
    Kind.UNINITIALISED: "returns uninitialised memory",
    Kind.INPUT_MODIFIED: "changes its input",
    Kind.ACCEPTED_INVALID: "returns a result where none exists",
    Kind.HANG: "hangs",
    Kind.DIVERGENT: "gives a result that is allowed but unusual",
}
_MOST_ATTRIBUTES = 4
_UNSAID = ("guard", "entry")  # one is padfuzz's own, and the function's name gives the other


def operators(case: Case, source: FilledScript) -> list[str]:
    """What the library calls each operator of the chain."""
    if source.model:
        written = [op.unquantised(case.options) or op for op in case.chain]
        return [NAMES.get(op.name, op.name) for op in written]
    called = re.findall(r"([A-Za-z_][\w.:]*)\(", f"{source.call}\n{source.setup}\n{source.note}")
    return [_function(op, called) for op in case.chain]


def _function(op: Op, called: Sequence[str]) -> str:
    for pattern in op.function_names:
        for name in called:
            if re.search(pattern, name, re.I):
                return name
    return op.name


def title(trial: Trial, source: FilledScript, example: Case | None = None) -> str:
    """The title names only the attributes that the everyday `example`, if any, has too."""
    case = trial.case
    shown = example or case
    subject = " -> ".join(operators(case, source))
    axes = {len(op.kernel) for op in shown.chain if isinstance(op, Window)}
    if source.model and (axes == {3} or (example and axes == {1})):  # growing prefers two
        subject = f"{axes.pop()}-D {subject}"
    still = set(_attributes(shown, source))
    has = [one for one in dict.fromkeys(_attributes(case, source)) if one in still]
    if "asymmetric pads" in has:  # the smallest case has them by chance
        has.remove("pads" if example else "asymmetric pads")
    if "pads" in has and any(re.search(r"\bpads?\b", one) for one in has if one != "pads"):
        has.remove("pads")
    if has:
        subject += f" with {either(has[:_MOST_ATTRIBUTES], 'and')}"
    subject = case.observed.wording.title.format(subject)
    return f"{subject} {_symptom(trial)}{history.suffix(case)}"


def _attributes(case: Case, source: FilledScript) -> Iterator[str]:
    """All that sets the case apart from the plainest, which after shrinking is what matters."""
    onnx = bool(source.model)
    mode_in_call = re.search(r"mode=['\"]([\w-]+)", source.call)
    for op in case.chain:
        if (mode := op.pad_mode) and (mode != "constant" or _plainest(case)):
            yield f"mode={mode_in_call[1] if mode_in_call and not onnx else mode}"
        if isinstance(op, Window) and op.auto_pad != "NOTSET":
            yield f"auto_pad={op.auto_pad}" if onnx else f"{op.auto_pad.partition('_')[0]} padding"
    for name, value in case.options:
        if name not in _UNSAID:
            yield spellings.phrase(name, value, case)
    if case.dtype != edit.plainest_dtype(case):
        yield case.dtype
    for at, fill in edit.fills(case).items():
        dtype = case.forms[at].dtype
        if repr(fill) not in map(repr, (values.plain_fill(dtype), values.zero(dtype))):
            yield f"a fill of {fill!r}"
        elif fill and isinstance(case.chain[-1], Window) and any(map(any, case.pads)):
            yield "a nonzero fill"
    marked = sorted(features.marked(case, "notable"), key=lambda feature: feature.id == "strided")
    if any(feature.id == "overhangs" for feature in marked):  # which says why no window fits
        marked = [feature for feature in marked if feature.id != "no_window"]
    for feature in marked:
        if onnx and feature.onnx_attribute:
            yield feature.onnx_attribute
        else:
            yield feature.attribute or feature.words
    if any(op.quantised_zero for op in case.chain):
        yield "a nonzero zero point"
    pairs = [pair for op in case.chain if isinstance(op, Window) for pair in op.pads if any(pair)]
    if any(before != after for before, after in pairs):
        yield "asymmetric pads"
    if pairs:
        yield "pads"
    if len(case.shape) > 4 and not case.computes:
        yield f"rank {len(case.shape)}"
    if case.layout != "contiguous":
        yield spellings.phrase("layout", case.layout, case)
    if size := case.observed.wording.title_size:
        yield size


def _plainest(case: Case) -> bool:
    return case.names == ("pad",) and not case.options


def _symptom(trial: Trial) -> str:
    outcome = trial.outcome
    if outcome.stray:
        return f"{outcome.stray.access}s out of bounds"
    if trial.rules.control:
        return f"gives a different result than it does {trial.rules.control}"
    if trial.kind is Kind.REFUSED:
        if outcome.chain:
            return "is rewritten into an invalid model"
        return f'fails with "{_shortened(reason(outcome.message))}"'
    if trial.kind is Kind.CRASH:
        if outcome.runaway:
            return "runs out of memory"
        signal = re.search(r"\bSIG[A-Z]+\b", outcome.message.partition("\n")[0])
        return f"crashes with {signal[0]}" if signal else "crashes"
    found = mismatch(trial) if trial.kind is Kind.WRONG_VALUES else None
    if found and found.expected[0].name == "indices":
        return "gives wrong indices"
    return _SYMPTOMS.get(trial.kind or Kind.HANG, "fails")


def _shortened(words: str) -> str:
    return textwrap.shorten(one_line(words).replace('"', "'"), 80, placeholder=" ...")
