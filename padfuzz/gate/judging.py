"""Hold what a runtime gave for a probe against the probe's sound readings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from padfuzz.gate import results
from padfuzz.gate.results import Results
from padfuzz.model.judge import KIND_OF_ENDING, Expected, Kind, Trial
from padfuzz.model.ops import interpretations
from padfuzz.model.ops.interpretations import Rules
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array, written
from padfuzz.report import repro_checks
from padfuzz.report.text import count, one_line
from padfuzz.sites import semantics
from padfuzz.sites.probe import ExpectedTensor

ProbeReading = Sequence[ExpectedTensor]  # one sound result, with an entry for each output
_CAUSE_WIDTH = 200


@dataclass
class Judgement:
    """What one backend made of a probe or a case. `kind` is None unless it failed."""

    kind: Kind | None = None
    detail: str = ""  # completes "<backend> ..."
    ran: bool = True  # False if nothing could be said of it
    error: Outcome | None = None  # how a model's run ended, if it gave no outputs
    checks: Sequence[str] = ()  # a repro's assertions, if a probe gave a wrong output
    trial: Trial | None = None  # of a case
    note: str = ""  # on how it was judged
    results: Results = ()  # of a failure that has no trial

    @property
    def message(self) -> str:
        """The library's own words."""
        return self.error.message if self.error else ""


def not_run(why: str) -> Judgement:
    return Judgement(detail=why, ran=False)


def cause(message: str) -> str:
    """The last line of an error, since libraries wrap its cause in their own frames."""
    lines = [line for line in message.splitlines() if line.strip()]
    return one_line(lines[-1].strip(" -") if lines else "", _CAUSE_WIDTH)


def without_outputs(outcome: Outcome) -> Judgement:
    """Judge a run that gave no outputs. Every refusal fails, whatever the contract allows."""
    if kind := KIND_OF_ENDING.get(outcome.ending):
        how = one_line(outcome.message.partition("\n")[0])
        detail = f"crashes ({how})" if kind is Kind.CRASH else f"hangs ({how})"
        return Judgement(kind, detail, error=outcome, results=results.of_error(kind, how))
    why = cause(outcome.message)
    detail = f"cannot run it: {why}"
    if outcome.ending is Ending.REFUSED:
        kind = Kind.REFUSED
        return Judgement(kind, detail, error=outcome, results=results.of_error(kind, why))
    return Judgement(detail=detail, ran=False, error=outcome)


def against_readings(
    outputs: Sequence[Array], readings: Sequence[ProbeReading], rules: Rules
) -> Judgement:
    """Judge outputs by the first reading that they match, among those that `rules` allow."""
    allowed = [one for one in readings if rules.allow(one[-1].interpretations)] or readings
    failures: list[Judgement] = []
    for reading in allowed:
        judgement = difference(outputs, reading)
        if judgement.kind:
            failures.append(judgement)
            continue
        taken = reading[-1].interpretations
        if rules.diverges(taken):
            usual = failures[0] if failures else judgement
            detail = f"{interpretations.words(taken)}, and so {usual.detail}"
            return Judgement(Kind.DIVERGENT, detail, checks=usual.checks)
        if taken:
            judgement.detail += f" ({interpretations.words(taken)})"
        return judgement
    of_right_shape = (one for one in failures if one.kind is not Kind.WRONG_SHAPE)
    return next(of_right_shape, failures[0])


def as_reading(outputs: Sequence[Array]) -> ProbeReading:
    """A runtime's outputs as expected ones, with the slack by which sound runtimes may differ."""
    return [ExpectedTensor(y, rounding_slack(y)) for y in outputs]


def rounding_slack(y: Array) -> float:
    if "float" not in y.dtype.name:
        return 0
    return semantics.rounding(y.dtype, summed=True) * semantics.largest(y)


def matches(outputs: Sequence[Array], reading: ProbeReading) -> bool:
    return difference(outputs, reading).kind is None


def difference(outputs: Sequence[Array], reading: ProbeReading) -> Judgement:
    """Judge outputs by one reading. The first output that differs decides."""
    for index, expected in enumerate(reading):
        if index < len(outputs):
            failure = _of_output(outputs[index], expected, index)
        else:
            failure = Judgement(Kind.WRONG_SHAPE, f"gives only {count(index, 'output')}")
        if failure:
            failure.checks = [*repro_checks.of_model_form(index, expected.cells), *failure.checks]
            return failure
    return Judgement(detail=str(list(outputs[0].shape)))


def _of_output(y: Array, expected: ExpectedTensor, index: int) -> Judgement | None:
    """What is wrong with one output, if anything."""
    cells = expected.cells
    where = f" as output {index}" if index else ""
    if y.shape != cells.shape:
        detail = f"gives the shape {list(y.shape)}{where}, not {list(cells.shape)}"
        return Judgement(Kind.WRONG_SHAPE, detail)
    if y.dtype != cells.dtype:
        return Judgement(Kind.WRONG_DTYPE, f"gives {y.dtype}{where}, not {cells.dtype}")
    wrong = expected.wrong(y)
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    detail = (
        f"gets {int(wrong.sum()):,} of {count(y.size, 'cell')} wrong{where}, such as "
        f"{written(y[first])} for {written(cells[first])} at {list(first)}"
    )
    right = Expected("y", cells, expected.slack, expected.free)
    return Judgement(
        Kind.WRONG_VALUES, detail, checks=repro_checks.of_model_values(right, y, first)
    )
