"""The scoreboard: libraries by operator and mode, as Markdown and as one page of HTML."""

import re
from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from padfuzz.report import html, tables
from padfuzz.report.ledger import short_id
from padfuzz.report.markdown import table
from padfuzz.report.matching import Bug
from padfuzz.report.scores import (
    ALL,
    MODE_COLUMNS,
    OPERATOR_COLUMNS,
    Column,
    FailingCase,
    Library,
    ScoreCell,
    Scores,
)
from padfuzz.report.text import code, count, describe, plain, printable

_TITLES = {"ordinary": "Ordinary calls", "edge": "Edge cases", "models": "Calls of real models"}
_EXAMPLES = 3  # of a cell's failing cases that match no bug
_LEAD = (
    "A cell gives the share of a library's supported cases that pass, rounded down so that 100% "
    "means all, and the number of those cases. Libraries support different cases, so the shares "
    "are not a ranking."
)
_RULE = (
    "A cell lists a bug of the library as a likely cause, and not a proven one, if a failing case "
    "is the bug's own or lies inside its trigger, and has its kind of failure and any error that "
    "the bug records."
)
_NOTES = (
    _RULE,
    "A case may match several bugs. One that matches none may still be due to a known bug whose "
    "trigger is too narrow.",
    "A dash means that the library supports none of the cases that were recorded, and a question "
    "mark that no case was recorded. Neither counts as passed or failed. A case that fails on only "
    "some runs counts as failed.",
    "Edge cases are invalid, empty or left open by the specifications, or hold values such as NaN.",
    "A case with several operators counts under chains. It also counts under the mode of its "
    "first operator that has one; a pool has none. The other modes are NumPy's ramps and "
    "statistics.",
    "A library that ran only a part of the suite has the size of that part beside its version.",
)
_NO_RESULTS = "No library has recorded results."


class Section(NamedTuple):
    """One group of the suite, with the columns in which it has cases."""

    group: str
    title: str
    operators: list[str]
    modes: list[str]


def pages(scores: Scores) -> dict[str, str]:
    """The text of each page, by its path under docs/."""
    sections = _sections(scores)
    found = {"scoreboard.md": _index(scores, sections), "scoreboard.html": _html(scores, sections)}
    for library in scores.libraries:
        if failing := _failing_places(library, sections):
            found[_path(library)] = _library_page(library, failing)
    return found


def _sections(scores: Scores) -> list[Section]:
    sections = []
    for group, title in _TITLES.items():
        used = {place.column for place in scores.places if place.group == group}
        operators = [name for name in OPERATOR_COLUMNS if name in used]
        modes = [name for name in MODE_COLUMNS if name in used]
        if used and scores.libraries:
            sections.append(Section(group, title, operators, modes))
    return sections


def _failing_places(library: Library, sections: Sequence[Section]) -> list[Column]:
    places = []
    for section in sections:
        for column in (ALL, *section.operators, *section.modes):
            place = Column(section.group, column)
            if place in library.cells and library.cells[place].counts.failed:
                places.append(place)
    return places


def _slug(text: str) -> str:
    """For the headings here, it is also the anchor that GitHub gives them."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _heading(place: Column) -> str:
    return f"{_TITLES[place.group]}: {place.column}"


def _tally(cell: ScoreCell) -> str:
    passed, failed, unsupported = astuple(cell.counts)
    return f"{passed:,} passed and {failed:,} failed, with {unsupported:,} unsupported."


def _no_bug(cell: ScoreCell) -> str:
    sentence = f"No known bug matches {count(len(cell.unmatched), 'failing case')}"
    return f"{sentence}, such as these:" if len(cell.unmatched) > _EXAMPLES else f"{sentence}:"


def _examples(cell: ScoreCell) -> list[FailingCase]:
    return cell.unmatched[:_EXAMPLES]


def _upstream(bug: Bug) -> str:
    link = bug.finding.link
    return link if re.fullmatch(r"https://[\w./#%?=&-]+", link) else ""


def _html(scores: Scores, sections: Sequence[Section]) -> str:
    environment = html.environment()
    environment.filters.update(
        count=count,
        examples=_examples,
        failing_places=_failing_places,
        heading=_heading,
        no_bug=_no_bug,
        shade=_shade,
        share=tables.share,
        slug=_slug,
        tally=_tally,
        upstream=_upstream,
    )
    page = environment.get_template("scoreboard.html.jinja").render(
        scores=scores,
        sections=sections,
        lead=_LEAD,
        notes=_NOTES,
        no_results=_NO_RESULTS,
        ALL=ALL,
        Column=Column,
    )
    return printable(page) + "\n"


def _shade(cell: ScoreCell) -> str:
    """A class of the style sheet."""
    if not cell.counts.failed:
        return "full"
    percent = 100 * cell.counts.passed // cell.supported
    if percent >= 95:
        return "high"
    return "middle" if percent >= 75 else "low"


def _index(scores: Scores, sections: Sequence[Section]) -> str:
    blocks = [
        "# Scoreboard",
        f"These are the recorded results on the {scores.cases:,} cases of "
        f"[the conformance suite](conformance.md). {_LEAD} "
        "A cell with failures links to the bugs behind them.",
        "`make ledger` writes this page, and [the same as HTML](scoreboard.html), from "
        "[corpus/](../corpus).",
    ]
    for section in sections:
        blocks += [
            f"## {section.title}",
            "### By operator",
            _table(scores.libraries, section.group, [ALL, *section.operators]),
            "### By mode",
            _table(scores.libraries, section.group, section.modes),
        ]
    if not sections:
        blocks.append(_NO_RESULTS)
    blocks += ["## How to read it", "\n".join(f"- {note}" for note in _NOTES)]
    return "\n\n".join(blocks) + "\n"


def _table(libraries: Sequence[Library], group: str, columns: Sequence[str]) -> str:
    rows = []
    for library in libraries:
        cells = [_cell(library, Column(group, column)) for column in columns]
        rows.append([plain(library.name), _version(library), *cells])
    return table(["Library", "Version", *columns], rows)


def _version(library: Library) -> str:
    version = code(library.version, in_table=True) if library.version else "unknown"
    return f"{version}, {library.extent}" if library.extent else version


def _cell(library: Library, place: Column) -> str:
    cell = library.cells.get(place)
    if cell is None:
        return "?"
    if not cell.supported:
        return "-"
    share = tables.share(cell.counts)
    if cell.counts.failed:
        share = f"[{share}]({_path(library)}#{_slug(_heading(place))})"
    return f"{share} of {cell.supported:,}"


def _path(library: Library) -> str:
    return f"scoreboard/{_slug(library.name)}.md"


def _library_page(library: Library, failing: Sequence[Column]) -> str:
    device = f" The device was {code(library.device)}." if library.device else ""
    blocks = [
        f"# {plain(library.name)} on the conformance suite",
        "These are its cells of [the scoreboard](../scoreboard.md) that have failures, for "
        f"version {_version(library)}.{device}",
        _RULE,
    ]
    for place in failing:
        cell = library.cells[place]
        blocks += [f"## {_heading(place)}", _tally(cell)]
        if cell.bugs:
            rows = [_bug_row(bug, cases) for bug, cases in cell.bugs.most_common()]
            blocks.append(table(["Cases", "Bug", "Upstream", "Ledger"], rows))
        if cell.unmatched:
            blocks += [_no_bug(cell), "\n".join(map(_example, _examples(cell)))]
    return "\n\n".join(blocks) + "\n"


def _bug_row(bug: Bug, cases: int) -> list[str]:
    finding = bug.finding
    upstream = ""
    if link := _upstream(bug):
        upstream = f"[{plain(finding.link_state) or 'reported'}]({link})"
    if bug.fixed_in:  # the ledger lists only live bugs
        ledger = f"fixed in {plain(bug.fixed_in)}"
    else:
        ledger = f"[{short_id(finding)}](../ledger/{finding.backend}.md)"
    return [f"{cases:,}", plain(finding.title), upstream, ledger]


def _example(failure: FailingCase) -> str:
    return f"- Case {failure.id}, {code(describe(failure.case))}, gave {code(str(failure.result))}."
