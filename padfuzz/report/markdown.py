"""issue.md in the shape of each project's bug template, and the summary for a CI job."""

from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Backend, Run
from padfuzz.report import facts
from padfuzz.report.forms import form
from padfuzz.report.text import describe, fenced, plain


def issue(finding: Finding, backend: Backend) -> str:
    near = describe(finding.nearest_pass) if finding.nearest_pass else ""
    notes = {
        "Already reported": finding.link and f"{finding.link} (do not file it again)",
        "Trigger": finding.trigger and f"{finding.trigger}. {facts.tested(finding)}",
        "Nearest case that passes": near,
        "Releases": finding.history,
    }
    what = "\n\n".join(
        [
            plain(finding.summary),
            *(f"**{name}:** {plain(text)}" for name, text in notes.items() if text),
            *map(plain, facts.caveats(finding, backend)),
        ]
    )
    repro = fenced(finding.repro, "python") + (
        (
            "\n\nThe script was run in a fresh process, and failed in this way."
            if finding.repro_status == "verified"
            else f"\n\nThe script is {plain(finding.repro_status)}."
        )
        + (" The script holds the model, as bytes." if finding.model else "")
    )
    sections = form(backend, what, repro, _expected(finding), finding.message)
    body = "\n\n".join(f"### {heading}\n\n{text}" for heading, text in sections)
    title = plain(finding.summary.rstrip("."))
    return f"# {title}\n\n{body}\n\nFound with padfuzz as `{finding.id}`.\n"


def _expected(finding: Finding) -> str:
    grids = "\n\n".join(
        f"{g.title}: {g.caption}\n{facts.grid_text(g)}".rstrip() for g in finding.grids
    )
    marked = any(cell.wrong for grid in finding.grids for row in grid.rows for cell in row)
    heading = "**Expected and actual**" + ", with wrong cells in brackets" * marked + ":"
    parts = [heading, fenced(grids)] * (len(finding.grids) > 1)
    parts += map(
        fenced, filter(None, [finding.message * (finding.message not in finding.log), finding.log])
    )
    parts.append(f"**Why the expected result is right.** {plain(finding.why)}")
    opinions = facts.opinions(finding).items()
    if opinions:
        rows = [f"- {plain(said)}: {plain(', '.join(who))}" for said, who in opinions]
        parts += ["Other implementations, held against that result:", "\n".join(rows)]
    return "\n\n".join(parts)


def summary(run: Run) -> str:
    """What a nightly run tells its owner: the news first, and known faults only as a count."""
    lines = [f"## padfuzz {plain(run.command)}", "", plain(facts.headline(run)), ""]
    lines += [f"- **Error:** {plain(problem.text)}" for problem in run.problems]
    lines += [
        f"- **{finding.status}** `{finding.id}`: {plain(finding.summary)}"
        for finding in facts.ranked(run)
        if finding.status is not Status.KNOWN
    ]
    lines += [
        "",
        "| Backend | Version | Compared | Refused | Unsupported | Findings |",
        "|---" * 6 + "|",
    ]
    lines += [
        f"| {plain(label)} | {plain(b.version)} | {b.compared:,} | {b.refused:,} "
        f"| {b.unsupported:,} | {facts.found_by(run, label)} |"
        for label, b in run.backends.items()
    ]
    notes = [*facts.warnings(run), *filter(None, map(_reach, run.backends, run.backends.values()))]
    return "\n".join([*lines, "", *(f"- {plain(line)}" for line in notes)]) + "\n"


def _reach(label: str, backend: Backend) -> str:
    if not (reach := facts.reach(backend)):
        return ""
    shares = ", ".join(f"{op} {one.share}" for op, one in reach.items())
    op, least = min(reach.items(), key=lambda item: item[1].compared / item[1].possible)
    line = f"Pairs of traits compared on {label}: {shares}."
    if not least.never:
        return line
    return f"{line} Never reached in {op}: {'; '.join(least.never[:3])}. report.html lists all."
