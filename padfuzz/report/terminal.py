"""A finished run in the terminal. Every string goes in as Text, so none is read as markup."""

from collections.abc import Sequence

from rich import box
from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from padfuzz.model.finding import Finding, Grid, Status
from padfuzz.model.result import Backend, Run, Verdict
from padfuzz.report import details, facts, models, sites, tables
from padfuzz.report.grids import grid_text
from padfuzz.report.text import describe, one_line, printable

_STYLES = {"new": "red", "changed": "red", "fixed": "green", "passing": "green", "flaky": "yellow"}
_STYLES |= {"high": "bold red", "medium": "yellow"}
_STYLES |= {"ships": "green", "does not ship": "bold red", "could not be judged": "yellow"}
_CARDS = 3  # report.html has the rest
_LISTED = 20  # cases
_RESULT_WIDTH = 16
_WIDE = 100  # columns; a narrower terminal gets tables with fewer of them


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style)


def table(*headings: str, numbers: range = range(0)) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        right = at in numbers
        grid.add_column(
            heading, justify="right" if right else "left", overflow="fold", no_wrap=right
        )
    return grid


def is_wide(console: Console) -> bool:
    return console.width >= _WIDE


def backends_table(run: Run, wide: bool) -> Table:
    """A narrow table does without the device, so that names are not broken."""
    about = ("backend", "version", "device") if wide else ("backend", "version")
    counted = ("compared", "refused", "unsupported")
    grid = table(*about, *counted, "findings", numbers=range(len(about), len(about) + 3))
    for label, b in run.backends.items():
        has_new = any(one.backend == label and one.status is Status.NEW for one in run.findings)
        found = text(tables.found_by(run, label), "red" if has_new else "")
        counts = (f"{number:,}" for number in (b.compared, b.refused, b.unsupported))
        names = (label, b.version, one_line(b.device, 30))[: len(about)]
        grid.add_row(*map(text, (*names, *counts)), found)
    return grid


def faults_table(shown: Sequence[Sequence[Finding]], wide: bool) -> Table:
    """A narrow table leaves the backend to the id, which starts with it."""
    about = ("impact", "status", "backend") if wide else ("impact", "status")
    grid = table(*about, "fault")
    for leader, *others in shown:
        fault = text(one_line(models.title(leader)))
        if diagnosis := details.diagnosis(leader):
            fault += text(f" ({diagnosis})", "dim")
        if leader.affects:
            fault += text(f"\n{one_line(leader.affects[0].call)}".rstrip(), "cyan")
        elif leader.example:
            fault += text(f"\ne.g. {one_line(details.example(leader))}", "cyan")
        like_it = f" and {len(others)} like it" if others else ""
        fault += text(f"\n{leader.id}{like_it}", "dim")
        if leader.without_padding:
            impact = text(f"{leader.impact},\nnot about\npadding", "dim")
        else:
            impact = text(leader.impact, _STYLES.get(leader.impact, ""))
        status = "flaky" if leader.flaky and leader.status is Status.KNOWN else leader.status
        cells = [impact, text(status, _STYLES.get(status, "dim"))]
        if wide:
            cells.append(text(leader.backend))
        grid.add_row(*cells, fault)
    return grid


def show(console: Console, run: Run, every_card: bool = False) -> None:
    """Known faults take one line, unless they were asked for."""
    given = bool(run.results) and run.command not in ("replay", "conform") and not run.sites
    asked = every_card or given or run.command == "bisect"
    if run.models:
        console.print(_models_table(run), "")
    shown = models.rows(one for one in run.findings if asked or one.status is not Status.KNOWN)
    if shown:
        console.print(faults_table(shown, is_wide(console)), "")
    if given:
        console.print(_side_by_side(run))
    live = [group for group in shown if group[0].status is not Status.FIXED]
    carded = [one for group in live for one in group]
    if len(carded) > _CARDS and not asked:
        carded = [group[0] for group in live[:_CARDS]]
    for finding in carded:
        console.print(card(finding, run))
    for fixed in (group[0] for group in shown if group not in live):
        console.print(text(f"fixed {fixed.id}: {fixed.summary}", "green"), soft_wrap=True)
    if not asked and (known := facts.known_line(run)):
        console.print(text(known, "dim"), soft_wrap=True)
    _show_counts(console, run)
    console.print()
    _show_ending(console, run)


def _show_counts(console: Console, run: Run) -> None:
    if run.command == "replay":
        console.print("", _verdicts_table(run, is_wide(console)))
        for line in _notable(run):
            console.print(line, soft_wrap=True)
    elif run.command == "conform":
        for label, backend in run.backends.items():
            console.print("", _conformance_table(label, backend))
        console.print()
        for line in _notable(run):
            console.print(line, soft_wrap=True)
    elif run.command == "fuzz":
        console.print("", backends_table(run, is_wide(console)))
    elif run.sites:
        console.print("", _sites_table(run))


def _show_ending(console: Console, run: Run) -> None:
    if run.unavailable:
        absent = f"Not available: {', '.join(run.unavailable)}. `padfuzz backends` says why."
        console.print(text(absent, "dim"), soft_wrap=True)
    for warning in facts.warnings(run):
        for part in warning.splitlines():
            console.print(text(one_line(part, 600), "yellow"), soft_wrap=True)
    console.print(
        text(facts.headline(run), "bold red" if run.exit_status else "bold green"), soft_wrap=True
    )
    if run.folder:
        console.print(text(f"Report: {run.folder / 'report.html'}"), soft_wrap=True)


def card(finding: Finding, run: Run) -> Panel:
    backend = run.backends[finding.backend]
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    for name, value in (
        ("case", describe(finding.case)),
        ("error", one_line(finding.message, 500)),
        ("output", "\n".join(finding.log.splitlines()[-8:])),
        ("native stack", "\n".join(finding.stack.splitlines()[:8])),
        ("impact", details.impact(finding)),
        ("example", details.example(finding)),
        ("workaround", finding.workaround),
        *((opinion, ", ".join(labels)) for opinion, labels in details.opinions(finding).items()),
        ("releases", details.releases(finding)),
        ("ledger", models.ledger_entry(finding)),
        ("already reported", details.report_link(finding)),
        ("in a group with", finding.group if finding.group != finding.id else ""),
        *(("note", caveat) for caveat in details.caveats(finding, backend)),
        ("repro.py", finding.repro_status),
        ("id", finding.id),
    ):
        if value:
            rows.add_row(text(name), text(value))
    call = "\n".join(one_line(line, 240) for line in finding.call.splitlines())
    parts: list[RenderableType] = [
        text(models.bug_summary(finding), "bold"),
        text(call, "cyan"),
        "",
    ]
    parts += [Columns(map(_grid, finding.grids), padding=(1, 4)), ""]
    if finding.variations:
        parts += [_variations(finding), ""]
    parts.append(rows)
    kinds = ", ".join(filter(None, (finding.kind, details.diagnosis(finding))))
    name = backend.wrapped or backend.name or finding.backend
    title = text(f"{finding.status}: {kinds} in {name} {backend.version}")
    return Panel(
        Group(*_affected(finding), *parts),
        title=title,
        title_align="left",
        border_style=_STYLES.get(finding.status, "dim"),
    )


def _variations(finding: Finding) -> Table:
    grid = table("with these lines of repro.py changed", "result")
    grid.columns[1].min_width = _RESULT_WIDTH
    for one in finding.variations:
        lines = [
            f"{' ' if at else '-'} {one_line(line, 240)}"
            for at, line in enumerate(details.change(one))
        ]
        grid.add_row(
            text("\n".join(lines), "cyan"), text(one.outcome, "red" if one.fails else "green")
        )
    return grid


def _grid(grid: Grid) -> Text:
    cells = text(grid_text(grid))
    cells.highlight_regex(r"\[[^\]]*\]", "bold white on red")
    parts = [text(grid.title, "bold"), text(grid.caption, "dim"), cells]
    return Text("\n").join(part for part in parts if part)


def _verdicts_table(run: Run, wide: bool) -> Table:
    about = ("backend", "version") if wide else ("backend",)
    grid = table(*about, *Verdict, numbers=range(len(about), len(about) + len(Verdict)))
    for label, backend in run.backends.items():
        counts = tables.verdicts(run, label).items()
        cells = (
            text(number, _STYLES.get(verdict, "") if number else "dim")
            for verdict, number in counts
        )
        grid.add_row(*map(text, (label, backend.version)[: len(about)]), *cells)
    return grid


def _conformance_table(label: str, backend: Backend) -> Table:
    grid = table("operator", "passed", "failed", "unsupported", "share", numbers=range(1, 5))
    library = backend.wrapped or label
    title = library if library.endswith(backend.version) else f"{library} {backend.version}"
    grid.title, grid.title_justify = text(title, "bold"), "left"
    for name, counts in tables.conformance(backend).items():
        grid.add_row(
            text(name),
            text(f"{counts.passed:,}"),
            text(f"{counts.failed:,}", "red" if counts.failed else "dim"),
            text(f"{counts.unsupported:,}", "dim"),
            text(tables.share(counts)),
        )
    return grid


def _models_table(run: Run) -> Table:
    verdicts = models.table(run)
    grid = table("model", *verdicts[run.models[0]])
    for column in grid.columns:
        column.header = text(column.header)
    for model, row in verdicts.items():
        cells = (text(cell.text, _STYLES.get(cell.verdict, "dim")) for cell in row.values())
        grid.add_row(text(one_line(model)), *cells)
    return grid


def _affected(finding: Finding) -> list[RenderableType]:
    """The start of a card, if the finding is about a model."""
    if not finding.affects:
        return []
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    for label, line in models.first_node(finding):
        rows.add_row(text(label), text(one_line(line, 600)))
    for at, line in enumerate(models.other_nodes(finding, models.MOST_NODES)):
        rows.add_row(text("" if at else "also at"), text(f"- {one_line(line, 600)}"))
    divider = Rule(text(models.after_nodes(finding), "dim"), style="dim", align="left")
    return [text(one_line(models.headline(finding)), "bold"), rows, "", divider]


def _sites_table(run: Run) -> Table:
    headings, rows, footnote = sites.table(run)
    grid = table(*headings)
    for column in grid.columns:
        column.header = text(column.header)
    for row in rows:
        grid.add_row(*(text(cell, _STYLES.get(cell, "")) for cell in row))
    grid.caption = footnote
    return grid


def _notable(run: Run) -> list[Text]:
    """The cases that someone has to look at."""
    as_expected = (Verdict.PASSING, Verdict.KNOWN, Verdict.NOT_RUN)
    results = [result for result in run.results if result.verdict not in as_expected]
    results.sort(key=lambda result: result.verdict not in (Verdict.NEW, Verdict.CHANGED))
    if run.command == "conform":  # a case's name says little, and a finding stands for many
        results = [r for r in results if not (r.verdict is Verdict.NEW and r.finding)]
    lines = []
    for result in results[:_LISTED]:
        detail = f": {one_line(result.detail, 400)}" if run.command == "conform" else ""
        line = f"{result.verdict}: {result.name} on {result.backend}{detail}"
        lines.append(text(line, _STYLES[result.verdict]))
    if len(results) > _LISTED:
        lines.append(text(f"and {len(results) - _LISTED:,} more in the report", "dim"))
    return lines


def _side_by_side(run: Run) -> Group:
    kinds = {finding.id: finding.kind for finding in run.findings}
    blocks: list[RenderableType] = []
    for name in dict.fromkeys(result.name for result in run.results):
        grid = table("backend", "verdict", "result")
        for result in run.results:
            if result.name == name:
                verdict = text(
                    kinds.get(result.finding, result.verdict), _STYLES.get(result.verdict, "dim")
                )
                grid.add_row(text(result.backend), verdict, text(result.detail))
        blocks += [text(name, "bold"), grid, ""]
    return Group(*blocks)
