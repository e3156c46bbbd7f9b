"""Put a finding into words and pictures."""

import contextlib
import re
from collections.abc import Sequence

from padfuzz.execute.clock import OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import Source
from padfuzz.model import oracle
from padfuzz.model.case import Case, operator_alone
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import FATAL, Kind, Trial, obligation, wrong_cells
from padfuzz.model.oracle import Class
from padfuzz.model.outcome import Ending
from padfuzz.report.grids import grids, sound_results
from padfuzz.report.repro import script
from padfuzz.report.text import count, gist, one_line
from padfuzz.triage import probes
from padfuzz.triage.cause import Cause
from padfuzz.triage.damage import digest
from padfuzz.triage.inquiry import Survey
from padfuzz.triage.models import BY_TEXT, Model
from padfuzz.triage.order import order, traits
from padfuzz_backends.contract import Contract
from padfuzz_backends.source import UPSTREAM

_OPERATORS = {
    "conv": "the convolution",
    "pad-conv": "Conv",
    "pad-maxpool": "MaxPool",
    "pad-averagepool": "AveragePool",
}
_KEPT_PASSES, _KEPT_FITS = 16, 6
_PLUMBING = ("y = out", "grad = t.grad", "assert ")
_BYTES = re.compile(r"""\bb('(\\.|[^'\\])*'|"(\\.|[^"\\])*")""")


def finding(
    runner: Runner,
    cause: Cause,
    trial: Trial,
    survey: Survey,
    source: Source,
    model: bytes,
) -> Finding:
    case, contract = trial.case, runner.contract
    diagnosis = BY_TEXT[cause.models[0]] if cause.models else None
    name = diagnosis.name if diagnosis else None
    answered = [c for c, other in survey.passing.items() if other.outcome.ending is Ending.OK]
    near = sorted(answered, key=lambda other: (_distance(case, other), order(other)))
    dtypes = [dtype for dtype in contract.dtypes if dtype not in contract.gaps.get(case.mode, ())]
    # Only claim "any dtype" where another dtype was seen to fail.
    probed = len(cause.trigger.facets["dtype"]) > 1 or "dtype" in cause.outline.facets
    trigger = cause.outline.text(contract.modes, dtypes if probed else ())
    return Finding(
        cause.id, runner.spec.label, cause.kind, name, Status.NEW, case,
        summary=summary(runner.spec.name, trial, diagnosis.text if diagnosis else ""),
        why=_why(trial, contract),
        trigger=trigger + ("" if survey.complete else " (not every neighbour was tried)"),
        nearest_pass=near[0] if near else None,
        passes=[] if cause.flaky else _varied(case, near),
        fits=_fitting(runner, case, diagnosis) if diagnosis and not cause.flaky else [],
        output=fingerprint(trial),
        message=gist(trial.outcome.message) if trial.kind in FATAL else trial.outcome.message,
        call="\n".join(filter(None, [source.note and f"# {source.note}", _call(source)])),
        grids=grids(trial),
        repro=repro(runner, trial, source, cause.flaky),
        model=model.hex(),
    )  # fmt: skip


def fingerprint(trial: Trial) -> str:
    """What is repeatable about a wrong output, so that a replay can tell that it has changed."""
    y = trial.outcome.y
    if y and trial.kind is Kind.WRONG_SHAPE:
        return str(list(y.shape))
    return one_line(y.dtype, 30) if y and trial.kind is Kind.WRONG_DTYPE else digest(trial)


def repro(runner: Runner, trial: Trial, source: Source, flaky: bool = False) -> str:
    category = oracle.classify(trial.case)
    may_refuse = category is Class.INVALID or (
        category is Class.OPEN and not obligation(trial.case, runner.contract)
    )
    about = runner.environment
    title = summary(f"{about.library or runner.spec.name} {about.version}", trial, "")
    return script(trial, source, title, may_refuse, runner.timeout, flaky)


def summary(backend: str, trial: Trial, diagnosis: str) -> str:
    """One sentence on the fault."""
    case = trial.case
    what = diagnosis or _symptom(trial)
    if operator_alone(case):
        return f"{backend} {what} in {_OPERATORS[case.route]} itself, with no padding at all."
    where = f"{case.mode} padding"
    if case.route == "conv":
        where = f"a convolution's {where}"
    elif case.window:
        where += f" followed by {_OPERATORS[case.route]}"
    elif case.route == "shape-inference":
        where = f"shape inference for {where}"
    has = traits(case)
    notable = {
        "empty": "of an empty tensor",
        "crop": "with a negative pad",
        "oversize": "with an oversize pad",
        "layout": f"of {case.layout} input",
        "dtype": f"in {case.dtype}",
    }
    where = " ".join([where, *(words for trait, words in notable.items() if trait in has)])
    return f"In {where}, {backend} {what}."


def _symptom(trial: Trial) -> str:
    y, results = trial.outcome.y, sound_results(trial)
    if trial.kind in (Kind.WRONG_VALUES, Kind.UNINITIALISED):
        actual = y.array() if y else None
        assert actual is not None
        cells = f"{int(wrong_cells(actual, results[0][2]).sum()):,} of {count(actual.size, 'cell')}"
        return f"gets {cells} wrong" if trial.kind is Kind.WRONG_VALUES else f"never writes {cells}"
    if trial.kind is Kind.WRONG_SHAPE and y:
        return f"gives shape {list(y.shape)} instead of {list(results[0][2].shape)}"
    if trial.kind is Kind.WRONG_DTYPE and y:
        return "returns no array" if y.dtype == "object" else f"returns {one_line(y.dtype, 30)}"
    how = one_line(trial.outcome.message.partition("\n")[0], 60)
    return {
        Kind.WRONG_GRADIENT: "gives a gradient that does not match its own output",
        Kind.INPUT_MODIFIED: "changes its input",
        Kind.REFUSED: "refuses a valid call",
        Kind.ACCEPTED_INVALID: "returns a result where none exists",
        Kind.CRASH: f"crashes ({how})",
        Kind.HANG: "hangs",
    }[trial.kind or Kind.HANG]


def _why(trial: Trial, contract: Contract) -> str:
    case, category = trial.case, oracle.classify(trial.case)
    if trial.kind is Kind.INPUT_MODIFIED:
        return f"Padding returns a new tensor and only reads its input. See {contract.source}"
    if trial.kind is Kind.WRONG_GRADIENT:
        return (
            "Each input cell's gradient is the sum of the upstream gradient over the output cells "
            f"that copy it. The operation is defined by {contract.source}"
        )
    if category is Class.INVALID:
        negative = min(case.padded_shape, default=0) < 0
        flaw = "The output size would be negative" if negative else "There is no cell to copy"
        return f"{flaw}, so the only right answer is an error."
    if category is Class.ORDINARY:
        return f"This call has exactly one right result, and is supported by {contract.source}"
    if source := obligation(case, contract):
        return f"The library is bound to accept these pads by {source}"
    if trial.kind in FATAL:
        return (
            "A library may refuse this call with an error, but never crash or hang on it. "
            f"The operation is defined by {contract.source}"
        )
    return (
        "A library may refuse this call, or repeat oversize pads and crop either before or after "
        f"padding. This is none of those. The operation is defined by {contract.source}"
    )


def _call(source: Source) -> str:
    """The call without the lines that only move data in and out."""
    call = source.call.replace(f"np.array({UPSTREAM})", "upstream").replace(UPSTREAM, "upstream")
    lines = _BYTES.sub("model", call).splitlines()
    return "\n".join(line for line in lines if not line.startswith(_PLUMBING))


def _distance(case: Case, other: Case) -> tuple[bool, bool, int, int]:
    """A call on another route, or one that pads nothing, passes for a dull reason."""
    fields = sum(repr(vars(case)[name]) != repr(vars(other)[name]) for name in Case.__annotations__)
    numbers = [[*c.shape, *(side for pair in c.pads for side in pair)] for c in (case, other)]
    steps = sum(abs(p - q) for p, q in zip(*numbers)) if len(case.shape) == len(other.shape) else 9
    # That another mode passes says less than where this one starts to.
    steps += 3 * (case.mode != other.mode)
    dull = any(map(any, case.pads)) > any(map(any, other.pads))
    return case.route != other.route, dull, max(steps, 2), fields


def _fitting(runner: Runner, case: Case, model: Model) -> list[Case]:
    """Richer cases that the diagnosis predicts. A later fault on top of this one spoils them."""
    with contextlib.suppress(OutOfTime):
        if runner.contract.pace == "fast":
            trials = runner.some(probes.refuters(case, runner.contract, 2 * _KEPT_FITS))
            return [trial.case for trial in trials if trial.kind and model.fit(trial)][:_KEPT_FITS]
    return []


def _varied(case: Case, passing: Sequence[Case]) -> list[Case]:
    """A few passing neighbours, one of each sort before a second of any."""
    sorts: dict[tuple[str, str, frozenset[str]], list[Case]] = {}
    for other in passing:
        sort = (other.mode, other.dtype, traits(other) ^ traits(case))
        sorts.setdefault(sort, []).append(other)
    ranked = [
        (place, sort[1] != case.dtype, other)
        for sort, cases in sorts.items()
        for place, other in enumerate(cases)
    ]
    return [other for _, _, other in sorted(ranked, key=lambda row: row[:2])][:_KEPT_PASSES]
