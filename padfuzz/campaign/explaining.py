"""Turn the news of a conformance run into findings. Its status is settled before this starts."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from padfuzz.campaign import losses
from padfuzz.campaign.baseline import Baseline
from padfuzz.campaign.investigator import Investigator
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import Trial
from padfuzz.model.order import order
from padfuzz.model.signature import signature
from padfuzz.triage.bucket import Failure
from padfuzz.triage.jobs import Stage

_UNSHRUNK = 5  # findings, for the changes that triage has not given one
_UNSHRUNK_SECONDS = 20


class News(NamedTuple):
    trial: Trial
    change: str  # a sentence with its earlier result and today's, or "" if it has no earlier one


@dataclass(frozen=True)
class Explain:
    news: Mapping[int, News]  # by the id of the case
    entries: Sequence[Entry]  # the backend's known faults
    seconds: float


@dataclass
class Explained:
    findings: dict[str, Finding] = field(default_factory=dict)
    of_case: dict[int, str] = field(default_factory=dict)  # the id of each case's finding


def explain(task: Explain, runner: Runner, salt: str, baseline: Baseline | None) -> Explained:
    done = Explained()
    smallest_first = sorted(task.news, key=lambda number: order(task.news[number].trial.case))
    news = {number: task.news[number] for number in smallest_first}
    failures = {number: one for number, one in news.items() if one.trial.kind}
    runner.budget = runner.budget.lasting(task.seconds)
    _lost_support(news, runner, salt, done)
    if failures:
        investigator = Investigator(runner, salt, baseline.runner if baseline else None)
        _triage(failures, task.entries, investigator, done)
    runner.budget = runner.budget.lasting(_UNSHRUNK_SECONDS)
    _as_they_are(failures, runner, salt, done)
    for name, finding in done.findings.items():
        own = [
            one for number, one in news.items() if one.change and done.of_case.get(number) == name
        ]
        alike = [one for one in own if one.trial.kind is finding.kind]
        if own:
            finding.before = (alike or own)[0].change
    return done


def _lost_support(news: Mapping[int, News], runner: Runner, salt: str, done: Explained) -> None:
    """Only the suite's own cases are known to have been supported, so the smallest is shown."""
    for number, one in news.items():
        if losses.declined(one.trial):
            finding = losses.finding(runner, salt, one.trial, one.change)
            finding.status = Status.CHANGED
            finding.minimal = False
            done.of_case[number] = done.findings.setdefault(finding.id, finding).id


def _triage(
    failures: Mapping[int, News],
    entries: Sequence[Entry],
    investigator: Investigator,
    done: Explained,
) -> None:
    """Known faults keep a shrink from sliding into one of them, but excuse no change."""
    triage = investigator.triage
    findings: dict[str, Finding] = {}
    for entry in entries:
        investigator.review(entry)
    filed = {number: triage.file(Failure(one.trial)) for number, one in failures.items()}
    only_changes = all(one.change for one in failures.values())
    try:
        while (stage := triage.jobs.stage()) is not None and stage < Stage.AUDIT:
            ended = investigator.step()
            findings.update((finding.id, finding) for finding in ended)
            if only_changes and ended and all(map(_is_mapped, filed.values())):
                break
    except OutOfTime:
        findings.update((finding.id, finding) for finding in investigator.hurry())
    for number, failure in filed.items():
        finding = findings.get(failure.fault.id) if failure.fault else None
        if finding and not (failures[number].change and finding.status is Status.KNOWN):
            done.findings[finding.id] = finding
            done.of_case[number] = finding.id
    if not only_changes:  # a second fault under one signature is found by looking again
        done.findings.update((k, f) for k, f in findings.items() if f.status is Status.NEW)


def _is_mapped(failure: Failure) -> bool:
    return failure.fault is not None and failure.fault.region is not None


def _as_they_are(failures: Mapping[int, News], runner: Runner, salt: str, done: Explained) -> None:
    """A change inside a known fault would shrink to that fault, so its case is reported whole."""
    alike: dict[object, list[int]] = {}
    for number, one in failures.items():
        if one.change and number not in done.of_case:
            alike.setdefault(signature(one.trial), []).append(number)
    for numbers in list(alike.values())[:_UNSHRUNK]:
        investigator = Investigator(runner, f"{salt} {numbers[0]}", shrink=False, explore=False)
        investigator.triage.file(Failure(failures[numbers[0]].trial, given=True))
        with contextlib.suppress(OutOfTime):
            while not (findings := investigator.step()):
                if investigator.triage.jobs.stage() is None:
                    break
            for finding in findings:
                finding.status = Status.CHANGED
                done.findings[finding.id] = finding
                done.of_case.update(dict.fromkeys(numbers, finding.id))
