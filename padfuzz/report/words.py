"""The sentences of a finding. Each says only what was seen."""

import re
from collections.abc import Sequence
from dataclasses import replace

from padfuzz.model import rewritten
from padfuzz.model.judge import Kind, Mismatch, Trial, mismatch, wrong_gradient
from padfuzz.model.observed import GRADIENTS
from padfuzz.model.ops import interpretations
from padfuzz.model.ops.base import Class, Op
from padfuzz.model.ops.window import Window
from padfuzz.model.outcome import FilledScript
from padfuzz.model.support import category, obligation
from padfuzz.report import history
from padfuzz.report.text import count, either, gist, one_line
from padfuzz_backends.adapter import TOGETHER
from padfuzz_backends.contract import Contract
from padfuzz_backends.dialects import channels_last
from padfuzz_backends.dialects.onnx_ import NAMES
from padfuzz_backends.dialects.onnx_source import BYTES
from padfuzz_backends.source import UPSTREAM

_PLUMBING = ("y = out", "grad = t.grad", "assert ", "indices = at", "memory[...]", "x[...] = t")
_NO_SCRIPT = FilledScript()


def summary(
    backend: str, trial: Trial, source: FilledScript, diagnosis: str, conditions: Sequence[str]
) -> str:
    """One sentence on the fault. `conditions` are those that it was seen to need."""
    case = trial.case
    invalid = trial.kind is Kind.REFUSED and trial.outcome.chain  # which no diagnosis would say
    what = diagnosis if diagnosis and not invalid else what_it_does(trial, source)
    if diagnosis and trial.kind is Kind.WRONG_GRADIENT:
        noun = GRADIENTS[wrong_gradient(trial)].noun
        what = f"gives a wrong {noun}: its backward pass {diagnosis}"
    where = case.observed.wording.summary.format(
        " followed by ".join(op.title for op in case.chain)
    )
    if conditions:
        where += f" with {either(conditions, 'and')}"
    return f"In {where}, {backend} {what}{history.suffix(case)}."


def glimpse(trial: Trial) -> str:
    """A few words on a failure that has not been triaged."""
    said = one_line(gist(trial.outcome.message), 2000)
    said = said if len(said) < 70 else f"...{said[-67:]}"  # libraries end with the reason
    failure = f"{trial.kind} in {' | '.join(trial.case.names)}"
    return f"{failure} ({said})" if said else failure


def what_it_does(trial: Trial, source: FilledScript = _NO_SCRIPT) -> str:
    """Completes "<backend> ...". Shapes have their axes in the order of `source`."""
    y = trial.outcome.y
    stray = trial.outcome.stray
    if stray:
        buffer = "its input" if stray.buffer == "input" else "`out`"
        where = "before the start" if stray.end == "before" else "past the end"
        return f"{stray.access}s {where} of {buffer}"
    if trial.kind is Kind.DIVERGENT:
        return interpretations.words(
            interpretation for interpretation in trial.interpretations if interpretation.unusual
        )
    found = mismatch(trial)
    if trial.rules.control:
        return _beside_control(trial, found, source)
    observed = trial.case.observed
    if trial.kind is Kind.REFUSED and trial.outcome.chain:
        return "writes a model that ONNX does not allow"
    if trial.kind is Kind.REFUSED and trial.outcome.runtime:
        return f"writes a model that {trial.outcome.runtime} refuses"
    if trial.kind in (Kind.WRONG_VALUES, Kind.UNINITIALISED) and found:
        noun = "elements" if found.expected[0].name == "y" else "indices"
        if (wrong := found.wrong) is None:
            return f"gives {noun} {_form(found, source)}"
        whole = (
            count(wrong.size, observed.wording.cell)
            if noun == "elements"
            else f"{wrong.size:,} indices"
        )
        cells = f"{int(wrong.sum()):,} of {whole}"
        if trial.kind is Kind.WRONG_VALUES:
            return f"gets {cells} wrong"
        if trial.outcome.leftover:
            return f"lets what `out` held before the call into {cells}"
        return f"reads stray memory for {cells}" if trial.case.computes else f"never writes {cells}"
    if trial.kind is Kind.WRONG_SHAPE and y and found:
        right = trial.case.forms[-1].shape if observed.sampled else found.readings[0].y.shape
        return f"gives shape {_sizes(y.shape, source)} instead of {_sizes(right, source)}"
    if trial.kind is Kind.WRONG_DTYPE and y:
        return "returns no array" if y.dtype == "object" else f"returns {one_line(y.dtype, 30)}"
    how = one_line(trial.outcome.message.partition("\n")[0], 120)
    if trial.kind is Kind.WRONG_GRADIENT and trial.outcome.unwritten:
        return "leaves elements of the gradient unwritten"
    return {
        Kind.WRONG_GRADIENT: "gives a gradient that does not match its own output",
        Kind.INPUT_MODIFIED: "changes its input",
        Kind.REFUSED: "refuses a valid call",
        Kind.ACCEPTED_INVALID: "returns a result where none exists",
        Kind.CRASH: f"crashes ({how})",
        Kind.HANG: "hangs",
        Kind.UNREADABLE: "writes a model whose result cannot be told",
    }[trial.kind or Kind.HANG]


def _form(found: Mismatch, source: FilledScript) -> str:
    """What is wrong with an output whose elements cannot be compared."""
    actual = found.actual
    right = found.expected[0].cells
    if actual is None or actual.shape == right.shape:
        return "of the wrong type"
    return f"of shape {_sizes(actual.shape, source)} instead of {_sizes(right.shape, source)}"


def _sizes(shape: Sequence[int], source: FilledScript) -> list[int]:
    if source.channels_last:
        return [shape[axis] for axis in channels_last.order(len(shape))]
    return list(shape)


def _beside_control(trial: Trial, found: Mismatch | None, source: FilledScript) -> str:
    """The result that the control gave is the expected one."""
    y = trial.outcome.y
    if not (trial.kind is Kind.WRONG_SHAPE and y and found):
        return f"gives other values than it does {trial.rules.control}"
    verb = "infers" if trial.case.observe == "shape" else "gives"
    other = _sizes(found.readings[0].y.shape, source)
    return f"{verb} shape {_sizes(y.shape, source)}, but gives {other} {trial.rules.control}"


def why(trial: Trial, contract: Contract) -> str:
    """Why the expected result is the right one, with the source that says so."""
    case = trial.case
    pages = dict.fromkeys(_page(op, contract) for op in case.chain if op.name in contract.pages)
    source = either(list(pages), "and") or contract.source
    if trial.kind is Kind.INPUT_MODIFIED:
        return f"The call returns a new tensor and only reads its input. See {source}"
    if trial.kind is Kind.OUT_OF_BOUNDS and not case.malformed:
        return (
            "Memory outside a call's buffers is not its own, even if what it reads is thrown away."
        )
    if trial.kind is Kind.WRONG_GRADIENT:
        return f"{GRADIENTS[wrong_gradient(trial)].definition} The operation is defined by {source}"
    if case.category is Class.INVALID:
        problem = case.observed.wording.why_invalid or case.chain[-1].why_invalid(case.forms[-2])
        return f"{problem}, so the only right answer is an error."
    if trial.kind is Kind.DIVERGENT:
        return (
            "The expected result follows the usual reading of the specification, and this result "
            f"follows another. See {source}"
        )
    if trial.rules.control:
        return f"The two results should be the same. The operation is defined by {source}"
    bound = obligation(case, contract)
    if bound and category(case, contract) is Class.ORDINARY:
        asked = {q for op, x in zip(case.chain, case.forms) for q in op.questions(x)}
        cited = [
            page
            for interpretation, page in contract.readings.items()
            if interpretations.BY_ID[interpretation].question in asked
        ]
        source = either(
            [source, *(page for page in dict.fromkeys(cited) if page not in source)], "and"
        )
        if len(case.chain) > 1:
            return (
                "The call is valid, and its one right result is what the operators give one after "
                f"another. They are defined by {source}"
            )
        return f"The call is valid, and has one right result. It is defined by {source}"
    if bound:
        return f"The library is bound to accept these pads by {bound}"
    if trial.fatal:
        return (
            "A library may refuse this call with an error, but never crash or hang on it. "
            f"The operation is defined by {source}"
        )
    return (
        "An error would be acceptable for this call, and so would the result that the script "
        f"expects. The operation is defined by {source}"
    )


def _page(op: Op, contract: Contract) -> str:
    """A library that names its page Conv2d has one for each number of axes."""
    page = contract.pages[op.name]
    if isinstance(op, Window):
        return re.sub(r"(?<=[a-z])[123]d", f"{len(op.kernel)}d", page)
    return page


def call(source: FilledScript) -> str:
    """The call without the lines that only move data in and out."""
    text = source.call.replace(f"np.array({UPSTREAM})", "upstream")
    for dtype in ("y.dtype", "x.dtype"):
        text = text.replace(UPSTREAM.replace("y.dtype", dtype), "upstream")
    text = text.replace(BYTES, "model")
    lines = [line for line in text.splitlines() if not line.startswith(_PLUMBING)]
    return "\n".join([*(f"# {line}" for line in source.note.splitlines()), *lines])


def remarks(trial: Trial) -> list[str]:
    case = trial.case
    outcome = trial.outcome
    lines = history.remarks(case)
    if outcome.chain and outcome.y:
        nodes = [NAMES.get(name, name) for name in rewritten.rewritten(case, outcome).names]
        lines.append(
            f"The rewritten model is {' -> '.join(nodes)}. "
            "The results in the table were worked out from its nodes. Only the script runs it."
        )
    if outcome.runtime and trial.kind is not Kind.REFUSED:
        lines.append(
            f"The results here are what {outcome.runtime} gives for the model that is written."
        )
    if outcome.tag == TOGETHER:
        lines.append("It failed in a program that held other calls too, and passed alone.")
    if outcome.stray and outcome.stray.buffer == "input" and "Sanitizer" not in outcome.message:
        lines.append(
            f"The script puts an unreadable page {outcome.stray.end} the input, so that the "
            "access ends the process."
        )
    if outcome.runaway:
        lines.append("The call was stopped because it kept allocating memory.")
    return lines


def without_short_limits(trial: Trial) -> Trial:
    """The trial, without the figures of a short timeout, which are not the backend's limits."""
    if not trial.outcome.early:
        return trial
    message = "kept allocating memory" if trial.outcome.runaway else "gave no answer"
    return replace(trial, outcome=replace(trial.outcome, message=message))
