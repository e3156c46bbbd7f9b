"""The ledger: a corpus's live faults as one page of Markdown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from padfuzz.model.case import Case
from padfuzz.model.finding import Entry
from padfuzz.report import triggers
from padfuzz.report.text import describe, plain
from padfuzz_backends.contract import Contract
from padfuzz_backends.registry import BUILTIN

_INTRODUCTION = """\
# Ledger of live padding faults

Each fault is a file in [corpus/](../corpus), and `make ledger` writes this page from them.
`padfuzz check ID -b BACKEND` writes a fault's repro and a draft report. One with no link has not
been filed by this project. A blank cell means that no fault is on record, not that there is none:
[backends](backends.md) says what each library has, and how far it has been searched.
"""
_KINDS = {
    "pad": "Pad",
    "conv": "Convolution",
    "conv-transpose": "Transposed",
    "max-pool": "Max-pool",
    "average-pool": "Average-pool",
    "fold": "Fold",
    "unfold": "Fold",
    "conv-integer": "Quantised",
    "conv-quantised": "Quantised",
}
_CHAIN = "Between operators"


def page(entries: Sequence[Entry]) -> str:
    live: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.known and not entry.known.fixed_in:
            live[entry.known.backend].append(entry)
    backends = [*(name for name in BUILTIN if name in live), *sorted(live.keys() - BUILTIN.keys())]
    kinds = [*dict.fromkeys(_KINDS.values()), _CHAIN]
    lines = [_INTRODUCTION, _row("Library", *kinds), "|---" * (1 + len(kinds)) + "|"]
    for name in backends:
        found = [_kind(entry.case) for entry in live[name]]
        lines.append(_row(f"[{name}](#{name})", *(str(found.count(k) or "") for k in kinds)))
    for name in backends:
        lines += ["", f"## {name}"]
        for entry in sorted(live[name], key=lambda e: (kinds.index(_kind(e.case)), e.name)):
            lines += ["", *_fault(entry)]
    return "\n".join(lines) + "\n"


def _kind(case: Case) -> str:
    return _CHAIN if case.chain[1:] else _KINDS.get(case.names[0], _CHAIN)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _fault(entry: Entry) -> Iterator[str]:
    record = entry.known
    assert record is not None
    yield f"**{plain(entry.note or record.summary)}**"
    yield ""
    yield f"- Case: `{describe(entry.case)}`"
    if record.trigger and (stated := triggers.sentence(record.trigger, record.kind, Contract(""))):
        yield f"- Trigger: {plain(stated)}"
    link = f"; [reported]({record.link})" * record.link.startswith("https://")
    yield f"- `{record.id}`, seen on {plain(record.version)}{link}"
