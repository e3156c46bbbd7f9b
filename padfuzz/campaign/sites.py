"""Check a model: run the cases of its padding sites, and say what became of each site."""

from collections import Counter
from collections.abc import Generator, Sequence

from padfuzz.campaign import replay
from padfuzz.campaign.messages import Event
from padfuzz.campaign.session import Plan
from padfuzz.execute.budget import Budget
from padfuzz.model.finding import Entry
from padfuzz.model.result import Problem, Result, Run, Verdict
from padfuzz.report.text import count, describe, either
from padfuzz.store.onnxsites import Planned

_NAMED = 5  # nodes in a finding


def entries(planned: Sequence[Planned]) -> list[Entry]:
    """Equal sites run once, under the first one's name."""
    found: dict[object, Entry] = {}
    for one in planned:
        for case in one.cases:
            name = f"{one.site.node}: {describe(case)}"
            repeats = sum(entry.name.startswith(name) for entry in found.values())
            found.setdefault(case, Entry(name + f" ({repeats + 1})" * bool(repeats), case))
    return list(found.values())


def events(
    planned: Sequence[Planned], run: Run, plan: Plan, budget: Budget
) -> Generator[Event, None, None]:
    run.sites = [one.site for one in planned]
    held = list(replay.events(run, plan, budget))
    names = {entry.case: entry.name for entry in plan.entries}
    results = {(result.name, result.backend): result for result in run.results}
    nodes: dict[tuple[str, str], list[str]] = {}
    for one in planned:
        rows = [results[names[case], label] for label in run.backends for case in one.cases]
        _judge(one, rows)
        for key in dict.fromkeys((row.finding, row.backend) for row in rows):
            nodes.setdefault(key, []).append(one.site.node)
    for finding in run.findings:
        if named := nodes.get((finding.id, finding.backend)):
            more = [f"{len(named) - _NAMED} more"] * (len(named) > _NAMED)
            listed = either([*map(repr, named[:_NAMED]), *more], "and")
            finding.summary += f" It strikes the model's node{'s' * bool(named[1:])} {listed}."
    _account(run, planned)
    yield from held


def _judge(one: Planned, rows: Sequence[Result]) -> None:
    site = one.site
    for row in rows:
        # A refusal that the rules allow tests nothing.
        verdict = row.verdict if row.compared or row.finding else Verdict.NOT_RUN
        earlier = site.verdicts.get(row.backend, Verdict.NOT_RUN)
        if earlier == Verdict.NOT_RUN or verdict not in (Verdict.PASSING, Verdict.NOT_RUN):
            site.verdicts[row.backend] = verdict
    site.tested = any(verdict != Verdict.NOT_RUN for verdict in site.verdicts.values())
    if one.cases and not site.tested:
        reasons = {row.backend: f"{row.backend}: {row.detail}" for row in rows[::-1]}
        site.why = "; ".join(list(reasons.values())[::-1]) or "no backend ran"


def _account(run: Run, planned: Sequence[Planned]) -> None:
    untested = [one for one in planned if not one.site.tested]
    for why, times in Counter(one.site.why for one in untested).items():
        first = next(one for one in untested if one.site.why == why)
        others = f" and {count(times - 1, 'other site')}" * (times > 1)
        run.problems.append(Problem(3 if first.cases else 2, f"{first.site.node}{others}: {why}"))
    tested = [site for site in run.sites if site.tested]
    for label in run.backends:
        ran = sum(site.verdicts[label] != Verdict.NOT_RUN for site in tested)
        if ran < len(tested):
            run.notes.append(f"{label} ran only {ran} of the {len(tested)} tested sites.")
