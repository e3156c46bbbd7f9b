"""A finding's table: the few variations of its call that tell a maintainer most."""

from collections.abc import Sequence

from padfuzz.model.case import Case
from padfuzz.model.finding import Variation
from padfuzz.model.judge import Kind, Trial, mismatch
from padfuzz.model.outcome import Ending, FilledScript, reason
from padfuzz.report import literal, repro, words
from padfuzz.report.conditions import Condition, SourceOf, fails_alike, is_right
from padfuzz.report.text import one_line

_MOST_ROWS = 6
_USUAL_ROWS = 4  # beyond these, a row has to show a condition, the example or the workaround
_LONGEST = 450  # characters in a row, beyond which it is a second script
_MOST_NEEDED = 4  # rows that show a condition to be needed


def table(
    own: Trial,
    conditions: Sequence[Condition],
    example: Sequence[Trial],
    workaround: Sequence[Trial],
    others: Sequence[Trial],
    source_of: SourceOf,
) -> list[Variation]:
    """Rows that fail come first. `example` and `workaround` hold one trial, or none."""
    script = repro.bare(own.case, source_of)
    rows: dict[Case, Variation] = {}

    def add(trial: Trial, is_workaround: bool = False) -> None:
        if trial.case in rows or len(rows) == _MOST_ROWS:
            return
        changes = literal.changes(script, repro.bare(trial.case, source_of))
        result = outcome(trial, own, source_of(trial.case))
        if is_workaround:
            result += " (a workaround)"
        row = Variation(tuple(changes.lines), tuple(changes.without), result, bool(trial.kind))
        change = (row.lines, row.without)
        is_new = all(change != (other.lines, other.without) for other in rows.values())
        if any(change) and is_new and len("".join(row.lines)) <= _LONGEST:
            rows[trial.case] = row

    needed = [condition.without for condition in conditions[:_MOST_NEEDED]]
    wider = [condition.wider[0] for condition in conditions if condition.wider]
    for trial in workaround:
        if trial.passed:
            add(trial, is_workaround=True)
    for trial in (*example, *needed, *wider):
        add(trial)
    failing = [trial for trial in others if fails_alike(trial, own)]
    passing = [trial for trial in others if is_right(trial)]
    for trial in (*failing[:1], *passing[:1], *failing[1:], *passing[1:], *others):
        if len(rows) >= _USUAL_ROWS:
            break
        add(trial)
    return sorted(rows.values(), key=lambda row: not row.fails)


def _as_observed(own: Trial) -> str:
    """A pass, in words that claim no more than was looked at."""
    if own.kind in (Kind.CRASH, Kind.OUT_OF_BOUNDS):
        return "no crash, and the right result"
    return "infers the right shape" if own.case.observe == "shape" else "correct"


def outcome(trial: Trial, own: Trial, source: FilledScript) -> str:
    if trial.outcome.ending is Ending.REFUSED and not trial.outcome.chain:
        if fails_alike(trial, own):
            return "the same error"
        return f"error: {one_line(reason(trial.outcome.message), 100)}"
    if trial.kind is None:
        return _as_observed(own)
    found = mismatch(trial) if trial.kind in (Kind.WRONG_VALUES, Kind.UNINITIALISED) else None
    if found and found.wrong is not None and not trial.rules.control:
        noun = "elements" if found.expected[0].name == "y" else "indices"
        return f"{int(found.wrong.sum()):,} of {found.wrong.size:,} {noun} differ"
    return words.what_it_does(words.without_short_limits(trial), source)
