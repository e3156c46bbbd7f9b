"""Say which lines and modules of a recorded program each failure of a replay affects."""

from collections import defaultdict
from collections.abc import Generator, Sequence

from padfuzz.campaign import replay
from padfuzz.campaign.messages import Event, Found
from padfuzz.campaign.session import Plan
from padfuzz.execute.budget import Budget
from padfuzz.model.caller import Caller
from padfuzz.model.result import Run, Verdict
from padfuzz.report.models import listed
from padfuzz.report.text import count

Callers = tuple[Caller, ...]  # of one case: one for each of its operators


def events(run: Run, plan: Plan, budget: Budget) -> Generator[Event, None, None]:
    """Replay, and name the callers of the entries that `padfuzz record` wrote."""
    held = []  # the findings are saved with their callers
    for event in replay.events(run, plan, budget):
        if isinstance(event, Found):
            held.append(event)
        else:
            yield event
    recorded = {entry.name: entry.callers for entry in plan.entries if entry.callers}
    affected: dict[tuple[str, str], list[Callers]] = defaultdict(list)  # by backend and finding
    for result in run.results:
        if result.name in recorded and result.finding and result.verdict is not Verdict.FIXED:
            affected[result.backend, result.finding].append(recorded[result.name])
    for finding in run.findings:
        failing = _to_blame(affected[finding.backend, finding.id])
        lines = [_described(calls) for calls in _by_line(failing)]
        run.notes += [f"{finding.backend} fails on the {line} ({finding.id})." for line in lines]
        if lines:
            more = f", and calls at {count(len(lines) - 1, 'other place')}" if lines[1:] else ""
            finding.remarks.append(f"It affects the recorded {lines[0]}{more}.")
    yield from held


def _to_blame(failing: Sequence[Callers]) -> list[Callers]:
    """Without the chains that have a call that fails alone, since they add nothing."""
    alone = {callers[0] for callers in failing if len(callers) == 1}
    return [callers for callers in failing if len(callers) == 1 or alone.isdisjoint(callers)]


def _by_line(failing: Sequence[Callers]) -> list[list[Callers]]:
    """One line of a model's source is often run by many of its modules."""
    groups = defaultdict(list)
    for callers in failing:
        groups[tuple(caller.place for caller in callers)].append(callers)
    return list(groups.values())


def _described(calls: Sequence[Callers]) -> str:
    """Such as "call at net.py:9 in forward, by Net.a (Conv2d) and Net.b (Conv2d)"."""
    parts = []
    for of_operator in zip(*calls):
        makers = sorted({caller.maker for caller in of_operator if caller.maker})
        place = of_operator[0].place
        parts.append(f"{place}, by {listed(makers)}" if makers else place)
    if len(parts) == 1:
        return f"call at {parts[0]}"
    if len(set(parts)) == 1:
        return f"chain of calls at {parts[0]}"
    return f"chain of calls at {', and then at '.join(parts)}"
