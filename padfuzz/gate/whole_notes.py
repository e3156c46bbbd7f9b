"""Put one model's whole runs into a few notes, however many sizes and backends there were."""

from collections.abc import Sequence

from padfuzz.model.result import WholeRun, WholeVerdict
from padfuzz.report.models import listed

_LIKEWISE = {
    WholeVerdict.AGREES: "It passes",
    WholeVerdict.FAILS: "It fails",
    WholeVerdict.UNDECIDED: "It could not be judged",
    WholeVerdict.NOT_RUN: "It could not be compared",
}


def sentence(row: WholeRun) -> str:
    start = "could not be compared whole" if row.verdict is WholeVerdict.NOT_RUN else "run whole"
    where = f" at {row.sizes}" if row.sizes else ""
    return f"{row.model} {start}{where}: {row.detail}."


def notes(rows: Sequence[WholeRun]) -> list[str]:
    """A note for each way in which a backend's runs ended. Those that all share come once."""
    groups: dict[object, list[WholeRun]] = {}
    for row in rows:
        groups.setdefault((row.backend, row.verdict, row.blame, row.finding), []).append(row)
    passing_first = sorted(groups.values(), key=lambda one: one[0].verdict != WholeVerdict.AGREES)
    return list(dict.fromkeys(map(_note, passing_first)))


def _note(rows: Sequence[WholeRun]) -> str:
    """It describes the first size, or the one that came nearest to failing."""
    shown = rows[0]
    if shown.verdict is WholeVerdict.AGREES:
        shown = max(rows, key=lambda row: row.difference or 0)
    others = [row.sizes for row in rows if row.sizes and row.sizes != shown.sizes]
    if not others:
        return sentence(shown)
    return f"{sentence(shown)} {_LIKEWISE[shown.verdict]} at {listed(others)} too."
