"""Fuzz one bad release blind, and try the baselines on it."""

import contextlib
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from padfuzz import api
from padfuzz.campaign.messages import Event, Found
from padfuzz.model.case import Case
from padfuzz.model.finding import Finding
from padfuzz.model.result import Run

from .faults import Fault, opened
from .rule import NotReproduced, Target

_BASELINE_SECONDS = 15


@dataclass
class Row:
    fault: Fault
    not_run: str = ""  # why
    finding: Finding | None = None
    seconds: float = 0  # until the finding was reported
    cases: int = 0  # attempted by then
    others: list[Finding] = field(default_factory=list)  # reported by then, and not this fault
    baselines: dict[str, bool] = field(default_factory=dict)


class _AllFound(Exception):
    pass


def measure(
    faults: Sequence[Fault], baselines: Mapping[str, Sequence[Case]], seed: int
) -> list[Row]:
    """The faults share a bad release. The search is blind, so one run serves them all."""
    rows = [Row(fault) for fault in faults]
    hunted = []
    with contextlib.ExitStack() as stack:
        bad = stack.enter_context(opened(faults[0].bad_backend))
        labels = dict.fromkeys(fault.good_backend for fault in faults)
        good = {label: stack.enter_context(opened(label)) if label else None for label in labels}
        for row in rows:
            try:
                hunted.append((row, Target.of(row.fault, bad, good[row.fault.good_backend])))
            except NotReproduced as why:
                row.not_run = str(why)
        if hunted:
            _fuzz(hunted, seed)
        for row, target in hunted:
            row.baselines = {name: _exposes(target, cases) for name, cases in baselines.items()}
    return rows


def _fuzz(hunted: Sequence[tuple[Row, Target]], seed: int) -> None:
    fault = max((row.fault for row, _ in hunted), key=lambda fault: fault.seconds)
    start = time.monotonic()

    def listen(run: Run, event: Event) -> None:
        seconds = time.monotonic() - start
        if not isinstance(event, Found):
            return
        for row, target in hunted:
            if row.finding or seconds > row.fault.seconds:
                continue
            if target.is_reported_by(event.finding):
                row.finding = event.finding
                row.seconds = seconds
                row.cases = run.backends[fault.bad_backend].attempted
            elif event.news:
                row.others.append(event.finding)
        if run.state == "running" and all(row.finding for row, _ in hunted):
            raise _AllFound

    with tempfile.TemporaryDirectory() as out, contextlib.suppress(_AllFound):
        run = api.fuzz(
            [fault.bad_backend],
            time=fault.seconds,
            seed=seed,
            jobs=1,
            out=out,
            corpus=None,
            huge=any(row.fault.case.observed.sampled for row, _ in hunted),
            listener=listen,
        )
        if run.state == "interrupted":
            raise KeyboardInterrupt


def _exposes(target: Target, cases: Sequence[Case]) -> bool:
    """Only cases that the rule could accept are run, so none of the time is wasted."""
    deadline = time.monotonic() + _BASELINE_SECONDS
    for case in filter(target.could_show_in, cases):
        if target.is_exposed_by(case):
            return True
        if time.monotonic() > deadline:
            break
    return False
