"""Input, expected and actual as small grids, cut down to the part that matters."""

import numpy as np

from padfuzz.model import oracle
from padfuzz.model.case import Case, flat_input
from padfuzz.model.finding import Cell, Grid
from padfuzz.model.judge import Kind, Trial, wrong_cells
from padfuzz.model.outcome import Tensor
from padfuzz.model.values import Array, family
from padfuzz.report.text import gist, one_line

_ROWS, _COLUMNS = 8, 12
_CHARACTERS = 72  # in a row, which then fits a card on a terminal of 80 columns
_FOREIGN = -2  # the origin of a value that neither the input nor the fill has


def sound_results(trial: Trial) -> list[tuple[str, Array, Array]]:
    """(reading, origins, result) for each sound reading, the nearest to the actual first."""
    case, y = trial.case, trial.outcome.y
    if oracle.classify(case) is oracle.Class.INVALID:
        return []
    readings = oracle.origins(case.shape, case.pads, case.mode)
    results = [(name, origin, oracle.output(case, origin)) for name, origin in readings]
    actual = y.array() if y else None
    if actual is not None and (actual.shape, actual.dtype) == (results[0][2].shape, case.dtype):
        results.sort(key=lambda result: int(wrong_cells(actual, result[2]).sum()))
    return results


def grids(trial: Trial) -> list[Grid]:
    case, outcome = trial.case, trial.outcome
    x = flat_input(case).reshape(case.shape)
    shown = [_grid("input", x, np.arange(x.size).reshape(x.shape))]
    results = sound_results(trial)
    if not results:
        shown.append(Grid("expected", "a refusal"))
    elif trial.kind is Kind.WRONG_GRADIENT and outcome.grad:
        _, origin, result = results[0]
        upstream = (np.arange(result.size) % 7 + 1).reshape(result.shape).astype(case.dtype)
        shown += [_grid("output (right)", result, origin), _grid("upstream gradient", upstream)]
        expected = oracle.gradient(case, origin)
        return shown + _pair("expected gradient", "actual gradient", expected, outcome.grad.array())
    actual = outcome.y.array() if outcome.y and case.route != "shape-inference" else None
    if results:
        reading, origin, expected = results[0]
        title = f"expected ({reading})" if reading else "expected"
        traced = None if case.window else origin
        shown += _pair(title, "actual", expected, actual, traced, case, outcome.unwritten)
        shown[2:2] = [_grid(f"or ({name})", other, o) for name, o, other in results[1:2]]
    elif actual is not None:
        shown.append(_grid("actual", actual, wrong=np.ones(actual.shape, bool)))
    if actual is None:
        y = outcome.y
        shown.append(Grid("actual", _form(y) if y else str(outcome.ending)))
    return shown


def _form(y: Tensor) -> str:
    return "not an array" if y.dtype == "object" else one_line(f"{y.dtype} {list(y.shape)}", 80)


def _pair(
    expected_title: str,
    actual_title: str,
    expected: Array,
    actual: Array | None,
    origin: Array | None = None,
    case: Case | None = None,
    unwritten: bool = False,
) -> list[Grid]:
    if actual is None:
        return [_grid(expected_title, expected, origin)]
    comparable = actual.shape == expected.shape and actual.dtype == expected.dtype
    wrong = wrong_cells(actual, expected) if comparable else np.ones(actual.shape, bool)
    if not comparable and actual.ndim == expected.ndim and actual.dtype == expected.dtype:
        shared = tuple(slice(min(n, m)) for n, m in zip(actual.shape, expected.shape))
        wrong[shared] = wrong_cells(actual[shared], expected[shared])
    focus = int(wrong.argmax()) if comparable and wrong.size else 0
    traced = _traced(actual, case) if case and origin is not None else None
    if traced is not None and origin is not None and comparable:
        traced = np.where(wrong, traced, origin)
    return [
        _grid(expected_title, expected, origin, focus=focus),
        _grid(actual_title, actual, traced, wrong, focus, unwritten),
    ]


def _traced(actual: Array, case: Case) -> Array:
    """Which input cell each value must have come from, going by its bits."""
    x = flat_input(case)
    if actual.dtype != x.dtype:
        return np.full(actual.shape, _FOREIGN)
    raw = f"u{x.itemsize}" if x.itemsize <= 8 else f"V{x.itemsize}"
    held, first = np.unique(np.append(x, np.array(case.value, x.dtype)).view(raw), True)
    first[first == x.size] = oracle.FILL if case.mode == "constant" else _FOREIGN
    cells = actual.ravel().view(raw)
    at = np.searchsorted(held, cells).clip(max=len(held) - 1)
    return np.where(held[at] == cells, first[at], _FOREIGN).reshape(actual.shape)


def _grid(
    title: str,
    array: Array,
    origin: Array | None = None,
    wrong: Array | None = None,
    focus: int = 0,
    unwritten: bool = False,
) -> Grid:
    caption = f"{array.dtype} {list(array.shape)}"
    if array.size == 0:
        return Grid(title, caption + ", empty")
    # Channels of single cells read better as a row.
    width = array.size if array.shape[-2:] in ((), (1, 1)) else array.shape[-1]
    height = array.size // width
    rows, columns = _span(focus // width, height, _ROWS), _span(focus % width, width, _COLUMNS)

    def cell(at: int) -> Cell:
        bad = wrong is not None and bool(wrong.flat[at])
        source = None if origin is None or origin.flat[at] == _FOREIGN else int(origin.flat[at])
        garbage = unwritten and bad and source is None
        return Cell("?" if garbage else _number(array.flat[at]), source, bad)

    widest = max(len(cell(r * width + c).text) for r in rows for c in columns) + 2
    columns = _span(focus % width, width, min(_COLUMNS, max(2, _CHARACTERS // widest)))
    if len(rows) < height:
        caption += f", rows {rows[0]}-{rows[-1]}"
    if len(columns) < width:
        caption += f", columns {columns[0]}-{columns[-1]}"
    return Grid(title, caption, [[cell(r * width + c) for c in columns] for r in rows])


def _span(focus: int, size: int, most: int) -> range:
    start = max(0, min(focus - most // 2, size - most))
    return range(start, min(size, start + most))


def _number(value: np.generic) -> str:
    kind = family(str(value.dtype))
    if kind == "bool":
        return "T" if value else "F"
    return str(value).strip("()").removesuffix(".0")


def brief(trial: Trial) -> str:
    """What a backend gave, in one line."""
    outcome = trial.outcome
    y = outcome.y
    if y is None:
        return one_line(f"{outcome.ending}: {gist(outcome.message)}", 160)
    array = y.array() if trial.case.route != "shape-inference" else None
    if y.dtype != trial.case.dtype:
        return _form(y)
    cells = [] if array is None else [_number(cell) for cell in array.flat[:_COLUMNS]]
    if outcome.unwritten:
        cells = [cell.text for row in grids(trial)[-1].rows for cell in row][:_COLUMNS]
    more = " ..." if array is not None and array.size > _COLUMNS else ""
    reading = f" ({trial.reading})" if trial.reading else ""
    return f"{list(y.shape)} {' '.join(cells)}{more}{reading}".strip()
