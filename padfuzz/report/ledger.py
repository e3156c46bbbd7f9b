"""The ledger: a corpus's live faults as Markdown, with a page for each library."""

from collections.abc import Sequence

from padfuzz.model.finding import Entry, Finding, Impact, Status
from padfuzz.model.group import groups, regroup
from padfuzz.report import details
from padfuzz.report.markdown import table
from padfuzz.report.text import code, count, describe, plain

_INDEX = """\
# Ledger of live padding faults

The worst fault of each library, by [impact](reports.md#impact). `padfuzz check ID -b LIBRARY`
writes its repro and a draft report. `make ledger` writes these pages from [corpus/](../corpus).

{worst}

## Libraries

Each count is of groups. [Backends](backends.md) says how far each library has been searched.

{libraries}
"""
_WORST = 12  # rows in the index page's first table
_HEADINGS = ("Impact", "Fault", "Everyday example", "Upstream", "Id")
Group = list[Finding]


def pages(entries: Sequence[Entry]) -> dict[str, str]:
    """The text of each page, by its path under docs/."""
    live = [(e, e.known) for e in entries if e.known and not e.known.fixed_in]
    findings = [Finding.of_entry(entry, record.backend, Status.KNOWN) for entry, record in live]
    versions = {record.id: record.version for _, record in live}
    regroup(findings)
    libraries: dict[str, list[Group]] = {}
    for group in groups(findings):
        libraries.setdefault(group[0].backend, []).append(group)
    worst_of_each = [held[0] for held in libraries.values()]
    worst = [group for group in worst_of_each if group[0].impact is Impact.HIGH][:_WORST]
    index = _INDEX.format(
        worst=table(["Library", *_HEADINGS], ([_linked(g[0].backend), *_row(g)] for g in worst)),
        libraries=table(
            ["Library", "Seen on", *(impact.title() for impact in Impact), "Not about padding"],
            (_counts(name, libraries[name], versions) for name in sorted(libraries)),
        ),
    )
    own = {f"ledger/{name}.md": _page(name, held, versions) for name, held in libraries.items()}
    return {"ledger.md": index, **own}


def _row(group: Group) -> list[str]:
    leader = group[0]
    linked = next((one for one in group if one.link.startswith("https://")), None)
    upstream = f"[{plain(linked.link_state) or 'reported'}]({linked.link})" if linked else ""
    example = code(describe(leader.example), in_table=True) if leader.example else ""
    return [details.impact(leader), plain(leader.title), example, upstream, short_id(leader)]


def _linked(name: str) -> str:
    return f"[{name}](ledger/{name}.md)"


def _seen_on(held: Sequence[Group], versions: dict[str, str]) -> str:
    return plain(", ".join(sorted({versions[one.id] for group in held for one in group})))


def _counts(name: str, held: Sequence[Group], versions: dict[str, str]) -> list[str]:
    sorts = [None if group[0].without_padding else group[0].impact for group in held]
    counts = (str(sorts.count(sort) or "") for sort in (*Impact, None))
    return [_linked(name), _seen_on(held, versions), *counts]


def _page(name: str, held: Sequence[Group], versions: dict[str, str]) -> str:
    lines = [
        f"# {name}",
        f"{count(len(held), 'group')} of findings, seen on {_seen_on(held, versions)}. "
        f"`padfuzz check ID -b {name}` writes the repro and the draft of each.",
        table(_HEADINGS, map(_row, held)),
    ]
    if notes := [f"- {note}" for note in map(_note, held) if note]:
        lines += ["## Notes", "\n".join(notes)]
    return "\n\n".join(lines) + "\n"


def _note(group: Group) -> str:
    """What the group's row leaves out, or "" if there is nothing."""
    leader, *others = group
    sentences = list(leader.notes)
    if leader.workaround:
        sentences.append(f"Workaround: {leader.workaround}")
    if leader.source:
        sentences.append(f"Inherited from {leader.source}.")
    sentences.append(details.releases(leader))
    notes = [plain(sentence) for sentence in sentences if sentence]
    if others:
        notes.append(f"With it: {', '.join(map(short_id, others))}.")
    return f"{short_id(leader)}: {' '.join(notes)}" if notes else ""


def short_id(finding: Finding) -> str:
    """The hash that ends the id, as Markdown. Commands take it in place of the whole id."""
    return code(finding.id[-6:])
