"""issue.md: one draft for each group, in the shape of its project's bug template."""

from collections.abc import Iterator, Sequence

from padfuzz.model.finding import Finding
from padfuzz.model.result import Backend
from padfuzz.report import details
from padfuzz.report.forms import form
from padfuzz.report.grids import grid_text
from padfuzz.report.text import changes, code, describe, either, fenced, plain
from padfuzz.report.triggers import NONE_FITS

_RELATED = 8  # findings of the group that a draft lists


def issue(finding: Finding, backend: Backend, others: Sequence[Finding] = ()) -> str:
    """The draft for a group's first finding. `others` are the rest of the group."""
    what = "\n\n".join([*_description(finding, backend), *_related(others)])
    repro = fenced(finding.repro, "python") + (
        "\n\nThe script was run in a fresh process, and failed in this way."
        if finding.repro_status == "verified"
        else f"\n\nThe script is {plain(finding.repro_status)}."
    )
    sections = form(backend, what, repro, "\n\n".join(_expected(finding)), finding.message)
    body = "\n\n".join(f"### {heading}\n\n{text}" for heading, text in sections)
    return f"# {plain(finding.title)}\n\n{body}\n\nFound with padfuzz as `{finding.id}`.\n"


def pointer(finding: Finding) -> str:
    """The issue.md of a later finding in a group, which only points to the group's draft."""
    return (
        f"# {plain(finding.title)}\n\nThis is likely to have the cause of `{finding.group}`. "
        f"File [that draft](../{finding.group}/issue.md), which covers the group.\n"
    )


def _description(finding: Finding, backend: Backend) -> Iterator[str]:
    yield plain(
        finding.summary.replace(f", {backend.name} ", f", {backend.library or backend.name} ")
    )
    if finding.example and finding.example != finding.case:
        example = code(describe(finding.example, finding.operators))
        yield f"**At an everyday size:** on {example} it {plain(finding.example_result)}."
    stated = finding.trigger not in ("", NONE_FITS)
    notes = {
        "Already reported": details.report_link(finding),
        "Workaround": finding.workaround,
        "Trigger": f"{finding.trigger}. {details.tested(finding)}" if stated else "",
        "Nearest pass": finding.nearest_pass and f"{changes(finding.case, finding.nearest_pass)}.",
        "Releases": details.releases(finding),
    }
    yield from (f"**{name}:** {plain(text)}" for name, text in notes.items() if text)
    yield from map(plain, details.caveats(finding, backend))


def _related(others: Sequence[Finding]) -> Iterator[str]:
    cases = {one.title: describe(one.case, one.operators) for one in others[::-1]}
    rows = [f"- {plain(title)}: {code(case)}" for title, case in list(cases.items())[::-1]]
    if rows:
        yield "These fail too, and may have the same cause:"
        listed = rows[:_RELATED]
        if len(rows) > _RELATED:
            listed.append(f"- and {len(rows) - _RELATED} more")
        yield "\n".join(listed)


def _expected(finding: Finding) -> Iterator[str]:
    if len(finding.grids) > 1:
        marked = any(cell.wrong for grid in finding.grids for row in grid.rows for cell in row)
        legend = ", with wrong cells in brackets" if marked else ""
        yield f"**Expected and actual**{legend}:"
        grids = (f"{g.title}: {g.caption}\n{grid_text(g)}".rstrip() for g in finding.grids)
        yield fenced("\n\n".join(grids))
    if error := finding.message or finding.log:
        yield fenced(error)
    yield f"**Why the expected result is right.** {plain(finding.why)}"
    if finding.working:
        yield fenced("\n".join(finding.working))
    if finding.confirmed_by:
        verb = "give" if len(finding.confirmed_by) > 1 else "gives"
        yield f"{plain(either(finding.confirmed_by, 'and'))} {verb} the expected result."
