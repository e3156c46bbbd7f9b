"""The ledger: a corpus's live faults as Markdown, with a page for each library."""

from collections.abc import Iterator, Sequence

from padfuzz.model.finding import Entry, Finding, Impact, Status
from padfuzz.model.group import groups, regroup
from padfuzz.report import facts, triggers
from padfuzz.report.markdown import table
from padfuzz.report.text import code, count, describe, plain
from padfuzz_backends.contract import Contract

_INDEX = """\
# Ledger of live padding faults

The worst fault of each library, by [impact](reports.md#impact). `padfuzz check ID -b LIBRARY`
writes its repro and a draft report. `make ledger` writes these pages from [corpus/](../corpus).

{worst}

## Libraries

Each count is of groups. [Backends](backends.md) says how far each library has been searched.

{libraries}
"""
_WORST = 12
Group = list[Finding]


def pages(entries: Sequence[Entry]) -> dict[str, str]:
    """By their paths under docs/."""
    live = [(e, e.known) for e in entries if e.known and not e.known.fixed_in]
    findings = [Finding.of_entry(entry, record.backend, Status.KNOWN) for entry, record in live]
    versions = {record.id: record.version for _, record in live}
    regroup(findings)
    libraries: dict[str, list[Group]] = {}
    for group in groups(findings):
        libraries.setdefault(group[0].backend, []).append(group)
    worst = [own[0] for own in libraries.values() if own[0][0].impact is Impact.HIGH][:_WORST]
    index = _INDEX.format(
        worst=table(["Library", *_HEADINGS], ([_linked(g[0].backend), *_row(g)] for g in worst)),
        libraries=table(
            ["Library", "Seen on", *(impact.title() for impact in Impact), "Not about padding"],
            (_counts(name, libraries[name], versions) for name in sorted(libraries)),
        ),
    )
    own = {f"ledger/{name}.md": _page(name, held, versions) for name, held in libraries.items()}
    return {"ledger.md": index, **own}


_HEADINGS = ("Impact", "Fault", "Everyday example", "Upstream", "Id")


def _row(group: Group) -> list[str]:
    leader = group[0]
    linked = next((one for one in group if one.link.startswith("https://")), None)
    upstream = f"[{plain(linked.link_state) or 'reported'}]({linked.link})" if linked else ""
    example = code(describe(leader.example), in_table=True) if leader.example else ""
    return [facts.impact(leader), plain(leader.title), example, upstream, code(leader.id[-6:])]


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
    if details := [f"- {line}" for line in map(" ".join, map(_details, held)) if line]:
        lines += ["## Notes", "\n".join(details)]
    return "\n\n".join(lines) + "\n"


def _details(group: Group) -> Iterator[str]:
    leader = group[0]
    stated = triggers.sentence(leader, Contract(""))
    notes = [
        plain(text)
        for text in (
            *leader.remarks,
            stated and f"Trigger: {stated}.",
            leader.workaround and f"Workaround: {leader.workaround}",
            leader.source and f"Inherited from {leader.source}.",
            facts.releases(leader),
        )
        if text
    ]
    notes += [f"With it: {', '.join(code(one.id[-6:]) for one in group[1:])}."] * bool(group[1:])
    yield from [f"{code(leader.id[-6:])}:", *notes] * bool(notes)
