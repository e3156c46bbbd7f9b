"""A finding's title, in the library's own names, so that a search of its tracker would find it."""

import re
import textwrap
from collections.abc import Sequence

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial, mismatch, wrong_gradient
from padfuzz.model.observed import GRADIENTS
from padfuzz.model.ops.base import Op
from padfuzz.model.outcome import FilledScript, reason
from padfuzz.report import history
from padfuzz.report.attributes import ASYMMETRIC, END, START
from padfuzz.report.conditions import NEGATIVE_PADDING, Condition, SourceOf
from padfuzz.report.text import either, one_line
from padfuzz.report.words import what_it_does
from padfuzz_backends.dialects.onnx_ import NAMES

# Every call of its backend goes through it, so no variation can show that it is needed.
_TOOL = re.compile(r"[\w.]+\.(compile|export)(?=\()")
_SYMPTOMS = {
    Kind.WRONG_VALUES: "gives wrong values",
    Kind.WRONG_SHAPE: "gives the wrong output shape",
    Kind.WRONG_DTYPE: "gives the wrong dtype",
    Kind.UNINITIALISED: "returns uninitialised memory",
    Kind.INPUT_MODIFIED: "changes its input",
    Kind.ACCEPTED_INVALID: "returns a result where none exists",
    Kind.HANG: "hangs",
}


def operators(case: Case, source: FilledScript) -> list[str]:
    """What the library calls each operator of the chain."""
    if source.model:
        # A wrapper may have made qdq its default, and then the case does not name it.
        form = "operator" if b"QLinearConv" in source.model else "qdq"
        written = [op.unquantised([("quantised", form)]) or op for op in case.chain]
        return [NAMES.get(op.name, op.name) for op in written]
    text = f"{source.note}\n{source.call}\n{source.setup}"
    called = re.findall(r"([A-Za-z_][\w.:]*)\(", text)
    constants = re.findall(r"\.([A-Z][A-Z_\d]+)\b", text)  # such as an operator's code in a model
    return [_function(op, [*called, *constants]) for op in case.chain]


def _function(op: Op, called: Sequence[str]) -> str:
    for pattern in op.function_names:
        for name in called:
            if re.search(pattern, name, re.I):
                return name
    return op.name


def title(trial: Trial, source: FilledScript, conditions: Sequence[str] = ()) -> str:
    """`conditions` are those that the failure was seen to need."""
    case = trial.case
    subject = " -> ".join(operators(case, source))
    if not source.model and (tool := _TOOL.search(source.call)):
        subject = f"{subject} under {tool[0]}"
    if conditions:
        subject += f" with {either(conditions, 'and')}"
    subject = case.observed.wording.title.format(subject)
    return f"{subject} {_symptom(trial)}{history.suffix(case)}"


def named(conditions: Sequence[Condition], case: Case, source_of: SourceOf) -> list[str]:
    """The words of the conditions, less those that a function's name such as conv2d implies."""
    own = operators(case, source_of(case))
    words = []
    if case.malformed:  # what is wrong with the call is its subject
        words += [
            feature.words for feature in features.marked(case, "notable") if feature.id != "empty"
        ]
    for condition in conditions:
        other = condition.without.case
        if condition.wider or operators(other, source_of(other)) == own:
            words.append(condition.words)
    if NEGATIVE_PADDING in words:  # the library's pads are not the case's, nor on the same side
        words = [one for one in words if one not in (START, END, ASYMMETRIC)]
    if START in words and END in words:
        words[words.index(START)] = "pads on both sides"
        words.remove(END)
    if size := case.observed.wording.title_size:
        words.append(size)
    # "a negative pad" adds nothing to "a negative pad longer than the axis".
    implied = [one for one in words if any(other.startswith(f"{one} ") for other in words)]
    return [one for one in dict.fromkeys(words) if one not in implied]


def _symptom(trial: Trial) -> str:
    outcome = trial.outcome
    if outcome.stray:
        return f"{outcome.stray.access}s out of bounds"
    if trial.kind is Kind.DIVERGENT:
        return what_it_does(trial)
    if trial.rules.control and trial.case.observe == "shape":
        return "disagrees with the shape of the output"
    if trial.rules.control:
        return f"gives another result than it does {trial.rules.control}"
    if trial.kind is Kind.REFUSED:
        if outcome.chain:
            return "is rewritten into an invalid model"
        fails = "is converted to a model that fails" if outcome.runtime else "fails"
        return f'{fails} with "{_shortened(reason(outcome.message))}"'
    if trial.kind is Kind.CRASH:
        if outcome.runaway:
            return "runs out of memory"
        signal = re.search(r"\bSIG[A-Z]+\b", outcome.message.partition("\n")[0])
        return f"crashes with {signal[0]}" if signal else "crashes"
    if trial.kind is Kind.WRONG_GRADIENT:
        return f"gives a wrong {GRADIENTS[wrong_gradient(trial)].noun}"
    found = mismatch(trial) if trial.kind is Kind.WRONG_VALUES else None
    if found and found.expected[0].name == "indices":
        return "gives wrong indices"
    return _SYMPTOMS.get(trial.kind or Kind.HANG, "fails")


def _shortened(words: str) -> str:
    return textwrap.shorten(re.sub('["`]', "'", one_line(words)), 80, placeholder=" ...")
