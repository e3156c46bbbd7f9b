"""A finished run in the terminal. Every string goes in as Text, so none is read as markup."""

from rich import box
from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from padfuzz.model.finding import Finding, Grid, Status
from padfuzz.model.result import Run, Verdict
from padfuzz.report import facts
from padfuzz.report.text import describe, one_line, printable

_STYLES = {"new": "red", "changed": "red", "fixed": "green", "passing": "green", "flaky": "yellow"}
_LISTED = 20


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


def backends_table(run: Run, wide: bool) -> Table:
    """A narrow table does without the device, so that names are not broken."""
    about = ("backend", "version", "device")[: 2 + wide]
    counted = ("compared", "refused", "unsupported")
    grid = table(*about, *counted, "findings", numbers=range(len(about), len(about) + 3))
    for label, b in run.backends.items():
        found = facts.found_by(run, label)
        counts = (f"{number:,}" for number in (b.compared, b.refused, b.unsupported))
        names = (label, b.version, one_line(b.device, 30))[: len(about)]
        grid.add_row(*map(text, (*names, *counts)), text(found, "red" if "new" in found else ""))
    return grid


def show(console: Console, run: Run, every_card: bool = False) -> None:
    """Known faults get a line each, so that what is new stands out."""
    if run.results and run.command != "replay" and not run.sites:
        console.print(_side_by_side(run))
    for finding in facts.ranked(run)[::-1]:
        if finding.status is Status.FIXED or (finding.status is Status.KNOWN and not every_card):
            label = "flaky" if finding.flaky else finding.status
            parts = [text(label, _STYLES.get(label, "dim")), text(f"{finding.id}:", "bold")]
            console.print(*parts, text(finding.summary, "dim"), soft_wrap=True)
        else:
            console.print(card(finding, run))
    if run.command == "replay":
        console.print("", _verdicts_table(run, console.width >= 100))
        for line in _notable(run):
            console.print(line, soft_wrap=True)
    elif run.command == "fuzz":
        console.print("", backends_table(run, console.width >= 100))
    elif run.sites:
        console.print("", _sites_table(run))
    console.print()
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
    details = Table.grid(padding=(0, 2))
    details.add_column(style="dim", no_wrap=True)
    details.add_column(overflow="fold")
    for name, value in (
        ("case", describe(finding.case)),
        ("error", one_line(finding.message, 500)),
        ("output", "\n".join(finding.log.splitlines()[-8:])),
        ("trigger", finding.trigger),
        ("", facts.tested(finding)),
        ("nearest pass", finding.nearest_pass and describe(finding.nearest_pass)),
        *((opinion, ", ".join(labels)) for opinion, labels in facts.opinions(finding).items()),
        ("releases", finding.history),
        ("already reported", finding.link),
        *(("note", caveat) for caveat in facts.caveats(finding, backend)),
        ("repro.py", finding.repro_status),
        ("id", finding.id),
    ):
        if value:
            details.add_row(text(name), text(value))
    call = "\n".join(one_line(line, 240) for line in finding.call.splitlines())
    parts: list[RenderableType] = [text(finding.summary, "bold"), text(call, "cyan"), ""]
    parts += [Columns(map(_grid, finding.grids), padding=(1, 4)), "", details]
    kinds = ", ".join(filter(None, (finding.kind, finding.diagnosis)))
    title = text(
        f"{finding.status}: {kinds} in {backend.name or finding.backend} {backend.version}"
    )
    return Panel(
        Group(*parts),
        title=title,
        title_align="left",
        border_style=_STYLES.get(finding.status, "dim"),
    )


def _grid(grid: Grid) -> Text:
    cells = text(facts.grid_text(grid))
    cells.highlight_regex(r"\[[^\]]*\]", "bold white on red")
    parts = [text(grid.title, "bold"), text(grid.caption, "dim"), cells]
    return Text("\n").join(part for part in parts if part)


def _verdicts_table(run: Run, wide: bool) -> Table:
    about = ("backend", "version")[: 1 + wide]
    grid = table(*about, *Verdict, numbers=range(len(about), len(about) + len(Verdict)))
    for label, backend in run.backends.items():
        counts = facts.verdicts(run, label).items()
        cells = (
            text(number, _STYLES.get(verdict, "") if number else "dim")
            for verdict, number in counts
        )
        grid.add_row(*map(text, (label, backend.version)[: len(about)]), *cells)
    return grid


def _sites_table(run: Run) -> Table:
    noted = any(site.why for site in run.sites)
    grid = table("node", "op", *run.backends, *["note"] * noted)
    for column in grid.columns:
        column.header = text(column.header)
    for site in run.sites:
        verdicts = (site.verdicts.get(label, Verdict.NOT_RUN) for label in run.backends)
        cells = [text(verdict, _STYLES.get(verdict, "dim")) for verdict in verdicts]
        note = [text(one_line(site.why), "dim" if site.tested else "yellow")] * noted
        grid.add_row(text(one_line(site.node, 80)), text(site.op), *cells, *note)
    return grid


def _notable(run: Run) -> list[Text]:
    """The corpus files that someone has to look at."""
    calm = (Verdict.PASSING, Verdict.KNOWN, Verdict.NOT_RUN)
    results = [result for result in run.results if result.verdict not in calm]
    results.sort(key=lambda result: result.verdict not in (Verdict.NEW, Verdict.CHANGED))
    lines = [
        text(f"{r.verdict}: {r.name} on {r.backend}", _STYLES[r.verdict]) for r in results[:_LISTED]
    ]
    more = len(results) - _LISTED
    return lines + [text(f"and {more:,} more in the report", "dim")] * (more > 0)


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
