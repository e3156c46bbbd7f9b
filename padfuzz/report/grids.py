"""Input, expected and actual as small grids, cut down to the part that matters."""

from dataclasses import replace

import numpy as np

from padfuzz.model import oracle
from padfuzz.model.case import Case, flat_input
from padfuzz.model.finding import Cell, Grid
from padfuzz.model.judge import Kind, Mismatch, Trial, mismatch, wrong_cells
from padfuzz.model.ops.base import Picture
from padfuzz.model.ops.interpretations import words
from padfuzz.model.ops.sides import FILL
from padfuzz.model.outcome import Tensor
from padfuzz.model.values import Array, written
from padfuzz.report.text import gist, one_line
from padfuzz.report.working import last_input

_ROWS = 8  # the most that a grid shows, around the first wrong cell
_COLUMNS = 12
_CHARACTERS = 72  # in a row, which then fits a card on a terminal of 80 columns
_FOREIGN = -2  # the origin of a value that neither the input nor the fill has


def grids(trial: Trial) -> list[Grid]:
    if trial.case.observed.sampled:
        return []
    case = trial.case
    outcome = trial.outcome
    found = mismatch(trial)
    if case.observe == "shape" and found:  # only shapes were compared
        sizes = " or ".join(dict.fromkeys(str(list(one.y.shape)) for one in found.readings))
        inferred = str(list(outcome.y.shape) if outcome.y else outcome.ending)
        return [
            Grid("input", str(list(case.shape))),
            Grid("expected", sizes),
            Grid("actual", inferred),
        ]
    x = flat_input(case).reshape(case.shape)
    shown = [_grid("input", x, np.arange(x.size).reshape(x.shape))]
    y = outcome.y
    if outcome.stray:
        return shown
    nothing = Grid("actual", _form(y) if y else str(outcome.ending))
    if found is None:
        actual = y.array() if y and case.observe != "shape" else None
        given = nothing
        if actual is not None:
            given = _grid("actual", actual, wrong=np.ones(actual.shape, bool))
        return [*shown, Grid("expected", "a refusal"), given]
    reading = found.readings[0]
    expected = found.expected[0]
    if expected.name != "y":
        shown.append(_grid("output (right)", reading.y, reading.origin))
        if expected.kind is Kind.WRONG_GRADIENT:
            shown.append(
                _grid("upstream gradient", oracle.upstream(reading.y.shape).astype(reading.y.dtype))
            )
        return shown + _pair(f"expected {expected.noun}", f"actual {expected.noun}", found)
    title = (
        f"expected ({words(reading.interpretations)})" if reading.interpretations else "expected"
    )
    right, *actual_grid = _pair(title, "actual", found, case, outcome.unwritten)
    others = [
        _grid(f"or ({words(other.interpretations) or 'usual'})", other.y, other.origin)
        for other in found.readings[1:2]
    ]
    return [*shown, *_window(case, found), right, *others, *(actual_grid or [nothing])]


def _wrong(found: Mismatch) -> Array | None:
    """The wrong cells of the actual output, those that should not be there among them."""
    actual = found.actual
    expected = found.expected[0].cells
    if actual is None or found.wrong is not None:
        return found.wrong
    wrong = np.ones(actual.shape, bool)
    if actual.ndim == expected.ndim and actual.dtype == expected.dtype:
        shared = tuple(slice(min(n, m)) for n, m in zip(actual.shape, expected.shape))
        wrong[shared] = wrong_cells(actual[shared], expected[shared])
    return wrong


def _window(case: Case, found: Mismatch) -> list[Grid]:
    """The last operator's padded input, with the window of the first wrong cell."""
    shape = found.expected[0].cells.shape
    wrong = _wrong(found)
    if not case.computes or 0 in shape:
        return []
    x = last_input(case)
    cell = (0,) * len(shape)
    if wrong is not None and wrong.ndim == len(shape) and wrong.any():
        cell = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    usual = case.forms[-1].shape
    if x.shape != case.forms[-2].shape or 0 in usual:
        return []
    at = [min(index, size - 1) for index, size in zip(cell, usual)]
    picture = case.chain[-1].picture(x, tuple(at))
    if picture is None:
        return []
    grid = _grid("padded input", picture.cells, focus=int(picture.read.argmax()), picture=picture)
    return [replace(grid, caption=f"{grid.caption}; the window of cell {at} in ()")]


def _form(y: Tensor) -> str:
    return "not an array" if y.dtype == "object" else one_line(f"{y.dtype} {list(y.shape)}", 80)


def _pair(
    expected_title: str,
    actual_title: str,
    found: Mismatch,
    case: Case | None = None,
    unwritten: bool = False,
) -> list[Grid]:
    """The expected grid, and the actual one if the backend gave an array."""
    expected = found.expected[0]
    actual = found.actual
    wrong = _wrong(found)
    origin = found.readings[0].origin if case else None
    focus = int(found.wrong.argmax()) if found.wrong is not None and found.wrong.size else 0
    right = _grid(expected_title, expected.cells, origin, focus=focus, free=expected.free)
    if actual is None:
        return [right]
    traced = _traced(actual, case) if case and origin is not None else None
    if traced is not None and origin is not None and found.wrong is not None:
        traced = np.where(found.wrong, traced, origin)
    return [right, _grid(actual_title, actual, traced, wrong, focus, unwritten)]


def _traced(actual: Array, case: Case) -> Array:
    """Which input cell each value must have come from, going by its bits."""
    x = flat_input(case)
    if actual.dtype != x.dtype:
        return np.full(actual.shape, _FOREIGN)
    raw = f"u{x.itemsize}" if x.itemsize <= 8 else f"V{x.itemsize}"
    held, first = np.unique(np.append(x, np.array(case.value, x.dtype)).view(raw), True)
    first[first == x.size] = FILL if case.mode == "constant" else _FOREIGN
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
    free: Array | None = None,
    picture: Picture | None = None,
) -> Grid:
    caption = f"{array.dtype} {list(array.shape)}"
    if array.size == 0:
        return Grid(title, caption + ", empty")
    # Channels of single cells read better as a row.
    width = array.size if array.shape[-2:] in ((), (1, 1)) else array.shape[-1]
    height = array.size // width
    rows = _span(focus // width, height, _ROWS)
    columns = _span(focus % width, width, _COLUMNS)

    def cell(at: int) -> Cell:
        bad = wrong is not None and bool(wrong.flat[at])
        source = None if origin is None or origin.flat[at] == _FOREIGN else int(origin.flat[at])
        if picture:
            blank = bool(picture.blank.flat[at])
            text = "." if blank else written(array.flat[at])
            return Cell(text, FILL if blank else None, read=bool(picture.read.flat[at]))
        if free is not None and free.flat[at]:
            return Cell("any")
        garbage = unwritten and bad and source is None
        return Cell("?" if garbage else written(array.flat[at]), source, bad)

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


def grid_text(grid: Grid) -> str:
    """Wrong cells are in brackets, so the marks survive without colour."""
    rows = [list(map(_marked, row)) for row in grid.rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def _marked(cell: Cell) -> str:
    if cell.wrong:
        return f"[{cell.text}]"
    return f"({cell.text})" if cell.read else f" {cell.text} "


def brief(trial: Trial) -> str:
    """What a backend gave, in one line."""
    outcome = trial.outcome
    y = outcome.y
    if outcome.stray:
        return f"a {outcome.stray.access} {outcome.stray.end} {outcome.stray.buffer}"
    if y is None:
        return one_line(f"{outcome.ending}: {gist(outcome.message)}", 160)
    array = y.array() if trial.case.observe != "shape" else None
    if y.dtype != trial.case.forms[-1].dtype:
        return _form(y)
    cells = [] if array is None else [written(cell) for cell in array.flat[:_COLUMNS]]
    if outcome.unwritten:
        cells = [cell.text for row in grids(trial)[-1].rows for cell in row][:_COLUMNS]
    more = " ..." if array is not None and array.size > _COLUMNS else ""
    reading = f" ({trial.reading})" if trial.reading else ""
    return f"{list(y.shape)} {' '.join(cells)}{more}{reading}".strip()
