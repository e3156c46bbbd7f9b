"""Say which line of a recorded program each failure of a replay affects."""

from collections.abc import Generator

from padfuzz.campaign import replay
from padfuzz.campaign.messages import Event, Found
from padfuzz.campaign.session import Plan
from padfuzz.execute.budget import Budget
from padfuzz.model.result import Run, Verdict
from padfuzz.report.models import listed
from padfuzz.sites.recorder import NOTE, SCALED


def events(run: Run, plan: Plan, budget: Budget) -> Generator[Event, None, None]:
    """Replay, and name the lines for the entries that `padfuzz record` wrote."""
    held = []  # the findings are saved with their callers
    for event in replay.events(run, plan, budget):
        if isinstance(event, Found):
            held.append(event)
        else:
            yield event
    places = {
        entry.name: entry.note.removeprefix(NOTE).partition(SCALED)[0]
        for entry in plan.entries
        if entry.note.startswith(NOTE)
    }
    affected: dict[tuple[str, str], list[str]] = {}  # places, by backend and finding
    for result in run.results:
        if result.name in places and result.finding and result.verdict is not Verdict.FIXED:
            affected.setdefault((result.backend, result.finding), []).append(places[result.name])
    for finding in run.findings:
        if lines := list(dict.fromkeys(affected.get((finding.backend, finding.id), ()))):
            finding.remarks.append(f"It affects the recorded call at {listed(lines)}.")
            run.notes += [
                f"{finding.backend} fails on the call at {at} ({finding.id})." for at in lines
            ]
    yield from held
