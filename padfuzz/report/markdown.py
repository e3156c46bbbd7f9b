"""The summary for a CI job, and Markdown's tables."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple

from padfuzz.model.finding import Finding, Status
from padfuzz.model.group import groups
from padfuzz.model.result import Backend, Run
from padfuzz.report import details, facts, models, sites, tables
from padfuzz.report.text import code, describe, plain

_LISTED = 20  # cases of the suite


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Each cell is Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def _row(group: Sequence[Finding]) -> list[str]:
    leader = group[0]
    return [
        details.impact(leader),
        leader.status,
        plain(leader.backend),
        plain(leader.title),
        code(describe(leader.example, leader.operators), in_table=True) if leader.example else "",
        ", ".join(f"`{one.id}`" for one in group),
    ]


def summary(run: Run) -> str:
    """What a nightly run tells its owner: the news first, and known faults only as a count."""
    lines = [f"## padfuzz {plain(run.command)}", "", *_models_table(run)]
    lines += [plain(facts.headline(run)), ""]
    news = groups(one for one in run.findings if one.status is not Status.KNOWN)
    for finding in (one for group in news for one in group if one.affects):
        lines += _of_model(finding)
    if news := [group for group in news if not group[0].affects]:
        headings = ("Impact", "Status", "Backend", "Fault", "Everyday example", "Findings")
        lines += [table(headings, map(_row, news)), ""]
    lines += [f"- **Error:** {plain(problem.text)}" for problem in run.problems]
    lines += [
        "",
        "| Backend | Version | Compared | Refused | Unsupported | Findings |",
        "|---" * 6 + "|",
    ]
    lines += [
        f"| {plain(label)} | {plain(b.version)} | {b.compared:,} | {b.refused:,} "
        f"| {b.unsupported:,} | {tables.found_by(run, label)} |"
        for label, b in run.backends.items()
    ]
    lines += sites.markdown(run)
    if run.command == "conform":
        lines += _conformance(run)
    notes = facts.warnings(run)
    for label, backend in run.backends.items():
        if line := _reach(label, backend):
            notes.append(line)
    return "\n".join([*lines, "", *(f"- {plain(line)}" for line in notes)]) + "\n"


def _models_table(run: Run) -> list[str]:
    if not (verdicts := models.table(run)):
        return []
    headings = ["Model", *map(plain, verdicts[run.models[0]])]
    rows = [
        [plain(model), *(cell.text for cell in row.values())] for model, row in verdicts.items()
    ]
    lines = [table(headings, rows), ""]
    for reason in models.reasons(run):
        lines += [plain(reason), ""]
    return lines


def _of_model(finding: Finding) -> list[str]:
    """A finding of a check of models: the user's nodes, and then the bug."""
    lines = [f"### {plain(models.headline(finding))}", ""]
    lines += [
        f"- **{name.capitalize()}:** {plain(line)}" for name, line in models.first_node(finding)
    ]
    if others := models.other_nodes(finding, models.MOST_NODES):
        lines += ["- **Also at:**", *(f"  - {plain(line)}" for line in others)]
    about = {
        "The bug": plain(models.bug_summary(finding)),
        "Smallest case": code(describe(finding.case)) if finding.minimal else "",
        "Ledger": plain(models.ledger_entry(finding)),
        "Already reported": plain(details.report_link(finding)),
        "Finding": f"`{finding.id}`, {finding.status}, of {finding.impact} impact",
    }
    return [*lines, *(f"- **{name}:** {line}" for name, line in about.items() if line), ""]


def _conformance(run: Run) -> list[str]:
    lines = []
    for label, backend in run.backends.items():
        rows = [
            [name, *(f"{number:,}" for number in astuple(counts)), tables.share(counts)]
            for name, counts in tables.conformance(backend).items()
        ]
        lines += ["", table((plain(label), "Passed", "Failed", "Unsupported", "Share"), rows)]
    news = sorted(run.results, key=lambda result: not result.fails)
    if news:
        rows = [[r.verdict, r.name, plain(r.backend), plain(r.detail)] for r in news[:_LISTED]]
        lines += ["", table(("Verdict", "Case", "Backend", "Result"), rows)]
    if len(news) > _LISTED:
        lines += ["", f"report.html lists {len(news) - _LISTED:,} more."]
    return lines


def _reach(label: str, backend: Backend) -> str:
    if not (reach := tables.reach(backend)):
        return ""
    shares = ", ".join(f"{op} {one.share}" for op, one in reach.items())
    op, least = min(reach.items(), key=lambda item: item[1].compared / item[1].possible)
    line = f"Pairs of traits compared on {label}: {shares}."
    if not least.never:
        return line
    return f"{line} Never reached in {op}: {'; '.join(least.never[:3])}. report.html lists all."
