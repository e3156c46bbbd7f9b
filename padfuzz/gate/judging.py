"""Hold what a runtime gave for a probe against the probe's readings, or against other runtimes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from padfuzz.execute.models import Answer
from padfuzz.gate import results
from padfuzz.gate.results import Results
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops import interpretations
from padfuzz.model.ops.base import Shape
from padfuzz.model.ops.interpretations import BY_ID, Rules
from padfuzz.model.outcome import Ending
from padfuzz.model.values import Array, written
from padfuzz.report.text import count, one_line
from padfuzz.sites import semantics
from padfuzz.sites.probe import ExpectedTensor
from padfuzz_backends.contract import Contract

_ENDINGS = {Ending.REFUSED: Kind.REFUSED, Ending.CRASH: Kind.CRASH, Ending.HANG: Kind.HANG}
_SHOWN = 6  # wrong cells


@dataclass(frozen=True)
class Right:
    """What one output should have been, in as much detail as a repro needs."""

    output: int
    shape: Shape
    dtype: str
    cells: tuple[tuple[Shape, float], ...] = ()
    slack: float = 0


@dataclass
class Judged:
    """What one backend made of a probe or a case."""

    kind: Kind | None = None
    detail: str = ""  # completes "<backend> ..."
    ran: bool = True  # False if nothing could be said of it
    message: str = ""  # the library's own words
    right: Right | None = None
    trial: Trial | None = None  # of a case
    note: str = ""  # on how it was judged
    results: Results = ()  # of a failure that has no trial


def cause(message: str) -> str:
    """Libraries wrap an error in their own frames, and its cause comes last."""
    lines = [line for line in message.splitlines() if line.strip()]
    return one_line(lines[-1].strip(" -") if lines else "", 200)


def unanswered(answer: Answer) -> Judged:
    kind, message = _ENDINGS.get(answer.ending), answer.message
    if kind in (Kind.CRASH, Kind.HANG):
        how = one_line(message.partition("\n")[0])
        detail = f"crashes ({how})" if kind is Kind.CRASH else f"hangs ({how})"
        return Judged(kind, detail, message=message, results=results.of_error(kind, how))
    judged = Judged(kind, f"cannot run it: {cause(message)}", bool(kind), message)
    if kind:
        judged.results = results.of_error(kind, cause(message))
    return judged


def against_readings(
    outputs: Sequence[Array],
    readings: Sequence[Sequence[ExpectedTensor]],
    contract: Contract,
    opset: int,
) -> Judged:
    rules = Rules(
        opset, held=frozenset(BY_ID[interpretation] for interpretation in contract.readings)
    )
    allowed = [one for one in readings if rules.allow(one[-1].interpretations)] or readings
    found = [difference(outputs, reading) for reading in allowed]
    for reading, judged in zip(allowed, found):
        if not judged.kind:
            taken = reading[-1].interpretations
            if any(
                interpretation.unusual and interpretation not in rules.held
                for interpretation in taken
            ):
                detail = f"{interpretations.words(taken)}, and so {found[0].detail}"
                return Judged(Kind.DIVERGENT, detail, right=found[0].right)
            return Judged(
                detail=f"{judged.detail} ({interpretations.words(taken)})"
                if taken
                else judged.detail
            )
    return min(found, key=lambda judged: judged.kind is Kind.WRONG_SHAPE)


def as_reading(outputs: Sequence[Array]) -> list[ExpectedTensor]:
    """Another runtime's outputs, as near as two sound runtimes come to each other."""
    return [ExpectedTensor(y, _slack(y)) for y in outputs]


def _slack(y: Array) -> float:
    if "float" not in y.dtype.name:
        return 0
    return semantics.rounding(y.dtype, True) * semantics.largest(y)


def difference(outputs: Sequence[Array], reading: Sequence[ExpectedTensor]) -> Judged:
    for at, value in enumerate(reading):
        cells, where = value.cells, f" as output {at}" if at else ""
        right = Right(at, cells.shape, cells.dtype.name)
        if at >= len(outputs):
            return Judged(Kind.WRONG_SHAPE, f"gives only {count(at, 'output')}", right=right)
        y = outputs[at]
        if y.shape != cells.shape:
            detail = f"gives the shape {list(y.shape)}{where}, not {list(cells.shape)}"
            return Judged(Kind.WRONG_SHAPE, detail, right=right)
        if y.dtype != cells.dtype:
            return Judged(
                Kind.WRONG_DTYPE, f"gives {y.dtype}{where}, not {cells.dtype}", right=right
            )
        if (wrong := value.wrong(y)).any():
            places = [tuple(place) for place in np.argwhere(wrong)[:_SHOWN].tolist()]
            shown = tuple((place, cells[place].item()) for place in places)
            detail = (
                f"gets {int(wrong.sum()):,} of {count(y.size, 'cell')} wrong{where}, such as "
                f"{written(y[places[0]])} for {written(cells[places[0]])} at {list(places[0])}"
            )
            right = Right(at, cells.shape, cells.dtype.name, shown, value.slack)
            return Judged(Kind.WRONG_VALUES, detail, right=right)
    return Judged(detail=str(list(outputs[0].shape)))
