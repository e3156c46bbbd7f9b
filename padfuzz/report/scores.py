"""Count recorded results on the conformance suite, for the cells of the scoreboard."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from padfuzz.model.case import Case
from padfuzz.model.comparison import PASSED, UNSUPPORTED, Observation
from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry
from padfuzz.model.likeness import modes
from padfuzz.model.ops import OPS
from padfuzz.model.result import Conformance
from padfuzz.report.matching import Bug, bugs_of
from padfuzz_backends.contract import MODES

ALL = "all"
OPERATOR_COLUMNS = (*OPS, "chains")
MODE_COLUMNS = (*MODES, "other modes")


# Reports may import neither the suite nor the store, so these two say what is needed of them.
class ScoredCase(Protocol):
    @property
    def case(self) -> Case: ...
    @property
    def group(self) -> str: ...


class ScoredResults(Protocol):
    @property
    def backend(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def cases(self) -> Mapping[int, Observation]: ...


class Column(NamedTuple):
    """Where a cell lies in a library's row."""

    group: str
    column: str


class FailingCase(NamedTuple):
    id: int
    case: Case
    result: Observation


@dataclass
class ScoreCell:
    counts: Conformance = field(default_factory=Conformance)
    bugs: Counter[Bug] = field(default_factory=Counter)  # how many failing cases each matches
    unmatched: list[FailingCase] = field(default_factory=list)

    @property
    def supported(self) -> int:
        return self.counts.passed + self.counts.failed


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    device: str
    extent: str  # which cases have a result, or "" if all have
    cells: dict[Column, ScoreCell]  # only those that have a result


class Scores(NamedTuple):
    cases: int  # in the suite
    places: set[Column]  # that hold a case of the suite
    libraries: list[Library]  # by name


def count(
    suite: Sequence[ScoredCase], recorded: Sequence[ScoredResults], entries: Sequence[Entry]
) -> Scores:
    listed = list(suite)  # the suite parses a case each time that it is asked for one
    cases = [one.case for one in listed]
    places = [_places(one) for one in listed]
    by_name = sorted(recorded, key=lambda results: results.backend)
    libraries = [_library(results, cases, places, entries) for results in by_name]
    return Scores(len(cases), set().union(*places), libraries)


def _places(one: ScoredCase) -> list[Column]:
    """A case counts under `all`, under its operator, and under its first mode if it has one."""
    names = one.case.names
    columns = [ALL, names[0] if len(names) == 1 else "chains"]
    if mode := next(filter(None, modes(one.case)), ""):
        columns.append(mode if mode in MODES else "other modes")
    return [Column(one.group, column) for column in columns]


def _library(
    results: ScoredResults,
    cases: Sequence[Case],
    places: Sequence[Sequence[Column]],
    entries: Sequence[Entry],
) -> Library:
    if max(results.cases, default=-1) >= len(cases):
        raise BadInput(f"{results.backend} has results for cases that the suite does not have")
    bugs = bugs_of(results.backend, results.version, entries)
    cells: dict[Column, ScoreCell] = defaultdict(ScoreCell)
    for number, result in sorted(results.cases.items()):
        if result.kind == PASSED:
            for place in places[number]:
                cells[place].counts.passed += 1
        elif result.kind == UNSUPPORTED:
            for place in places[number]:
                cells[place].counts.unsupported += 1
        elif result.failed:
            matching = [bug for bug in bugs if bug.matches(cases[number], result)]
            for place in places[number]:
                _add_failure(cells[place], FailingCase(number, cases[number], result), matching)
    extent = _extent(results, len(cases))
    return Library(results.backend, results.version, results.device, extent, dict(cells))


def _add_failure(cell: ScoreCell, failure: FailingCase, matching: Sequence[Bug]) -> None:
    cell.counts.failed += 1
    cell.bugs.update(matching)
    if not matching:
        cell.unmatched.append(failure)


def _extent(results: ScoredResults, total: int) -> str:
    recorded = len(results.cases)
    if recorded == total:
        return ""
    if max(results.cases, default=-1) == recorded - 1:
        return f"first {recorded:,} cases"
    return f"{recorded:,} of the cases"
