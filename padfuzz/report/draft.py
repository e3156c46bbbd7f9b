"""issue.md: one draft for each group, in the shape of its project's bug template."""

from collections.abc import Iterator, Sequence

from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind
from padfuzz.model.result import Backend
from padfuzz.report import details
from padfuzz.report.forms import form
from padfuzz.report.markdown import table
from padfuzz.report.text import code, either, fenced, plain

_RELATED = 5  # findings of the group that a draft lists


def issue(finding: Finding, backend: Backend, others: Sequence[Finding] = ()) -> str:
    """The draft for a group's first finding. `others` are the rest of the group."""
    what = "\n\n".join([*_description(finding, backend), *_related(finding, others)])
    expected = "\n\n".join(_expected(finding))
    sections = form(backend, what, fenced(finding.repro, "python"), expected, _output(finding))
    body = "\n\n".join(f"### {heading}\n\n{text}" for heading, text in sections)
    return f"# {plain(finding.title)}\n\n{body}\n\nFound with padfuzz as `{finding.id}`.\n"


def pointer(finding: Finding) -> str:
    """The issue.md of a later finding in a group, which only points to the group's draft."""
    return (
        f"# {plain(finding.title)}\n\nThis is likely to have the cause of `{finding.group}`. "
        f"File [that draft](../{finding.group}/issue.md), which covers the group.\n"
    )


def _description(finding: Finding, backend: Backend) -> Iterator[str]:
    library = f"{backend.library or backend.name} {backend.version}"
    if finding.repro_status != "verified":
        yield f"**Check before filing:** the script below is {plain(finding.repro_status)}."
    if finding.outcome:
        yield plain(f"For the call in the script below, {library} {finding.outcome}.")
    else:
        yield plain(finding.summary)
    if finding.variations:
        yield "Each row is another run of that call, with these lines changed."
        rows = (
            [
                "<br>".join(code(line, in_table=True) for line in details.change(one)),
                plain(one.outcome),
            ]
            for one in finding.variations
        )
        yield table(("Changed lines", "Result"), rows)
    notes = {
        "Releases": details.releases(finding),
        "Already reported": details.report_link(finding),
    }
    yield from (f"**{name}:** {plain(text)}" for name, text in notes.items() if text)
    yield from map(plain, details.observations(finding, backend))


def _related(finding: Finding, others: Sequence[Finding]) -> Iterator[str]:
    members = dict.fromkeys([*map(details.member, others), *finding.members])
    own = (finding.title, details.member(finding))
    rows = [f"- {plain(member)}" for member in members if member not in own]
    if rows:
        yield "These were seen too, and may have the same cause:"
        listed = rows[:_RELATED]
        if len(rows) > _RELATED:
            listed.append(f"- and {len(rows) - _RELATED} more")
        yield "\n".join(listed)


def _output(finding: Finding) -> str:
    if finding.repro_status != "verified":
        return f"The script is {plain(finding.repro_status)}."
    if not finding.repro_output:
        return "The script was run in a fresh process, and failed."
    ending = f"Run in a fresh process, the script ends with:\n\n{fenced(finding.repro_output)}"
    if finding.stack:
        ending += f"\n\ngdb gives this stack:\n\n{fenced(finding.stack)}"
    return ending


def _expected(finding: Finding) -> Iterator[str]:
    yield plain(finding.why)
    # The formulas are those of ONNX, in its axis order, and say nothing about an error or a crash.
    is_one_node = finding.model and len(finding.case.chain) == 1
    has_result = not finding.message and finding.kind is not Kind.ACCEPTED_INVALID
    if is_one_node and has_result and finding.working:
        yield fenced("\n".join(finding.working))
    if finding.confirmed_by:
        verb = "give" if len(finding.confirmed_by) > 1 else "gives"
        libraries = plain(either(finding.confirmed_by, "and"))
        yield f"For the same operation, {libraries} {verb} the expected result."
