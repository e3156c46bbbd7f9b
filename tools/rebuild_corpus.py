"""Bring corpus entries up to date with what padfuzz would write for them today.

    python tools/rebuild_corpus.py onnxruntime torch-cpu

Each entry's case is run, and must give its recorded result. It then goes through these steps:

    shrink   looks for a smaller case, unless "assess" is skipped
    assess   finds the example and the workaround, and writes the title and the summary
    verify   runs the repro, unless "assess" is skipped
    link     finds the other entries of its group

Ids, notes, upstream links and the recorded passing and failing cases are kept. No trigger is
mapped anew: one that leaves out the smaller case is kept, and is no longer stated.
"""

import argparse
import re
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from padfuzz.campaign.writeup import Writer
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.execute.verify import VERIFIED
from padfuzz.model.comparison import (
    Difference,
    compare,
    is_whole,
    observe,
    repeatable,
    shows_as,
    stored,
)
from padfuzz.model.errors import BackendUnavailable, BadInput, OutOfTime, PadfuzzError
from padfuzz.model.finding import ASSESSED, Entry, Finding, Record, Status
from padfuzz.model.group import groups, regroup
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import overwrote_memory, symptom
from padfuzz.report.text import describe, one_line
from padfuzz.store import casefile, corpus, files
from padfuzz.triage import naming
from padfuzz.triage.assess import Assessor
from padfuzz.triage.confirm import Confirmation, confirm
from padfuzz.triage.fault import Fault
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.linking import links_by_step
from padfuzz.triage.review import recorded
from padfuzz.triage.steps import BackendInfo, Request, Steps

T = TypeVar("T")

STEPS = ("shrink", "assess", "verify", "link")
_FLAKY_TRIES = 30
_DIGEST = re.compile(r"[0-9a-f]{6}")  # any other link is a word that a person has added
# An entry's source is found by running other libraries, which this does not do.
_REWRITTEN = [name for name in ASSESSED if name != "source"]


class Rebuilder:
    """The entries of one backend, which all run in one worker."""

    def __init__(self, runner: Runner, seconds: float) -> None:
        self._runner = runner
        self._seconds = seconds
        self._writer = Writer(runner)
        self._info = BackendInfo(runner.contract, runner.timing.pace, runner.forks)
        self._faults: dict[str, Fault] = {}

    def recall(self, entry: Entry) -> str:
        """Run an entry's own case. Returns why it cannot be rebuilt, or ""."""
        record = _record(entry)
        if entry.case.observed.expensive:
            return "its case is huge"
        request = Request([entry.case], short_timeout=record.kind is Kind.HANG)
        runs = 1
        (trial,) = self._run(request)
        while not _as_recorded(trial, record) and runs < (_FLAKY_TRIES if record.flaky else 2):
            (trial,) = self._run(request._replace(fresh=not record.flaky))
            runs += 1
        self._clean_up_after(record)
        if not _as_recorded(trial, record):
            return f"it now gives `{observe(trial)}`"
        # The run on which a flaky fault once passed still counts.
        self._faults[record.id] = recorded(entry, trial, 1, max(runs, 2) if record.flaky else 1)
        return ""

    def rebuild(self, entry: Entry, steps: Collection[str]) -> tuple[Entry, list[str]]:
        """The entry as it would be today, and remarks on what was done."""
        record = _record(entry)
        fault = self._faults[record.id]
        links = set(naming.links(fault))
        if "link" in steps and _repeats(fault):
            links |= self._drive(links_by_step(self._investigation(fault)))
        remarks = []
        if "assess" in steps and _repeats(fault):
            if "shrink" in steps:
                fault, joined = self._shrunk(fault)
                links |= joined
            assessor = Assessor(fault, self._investigation(fault))
            fault.assessment = self._drive(assessor.assessment())
        if fault.case != entry.case:
            remarks.append(f"shrunk to {describe(fault.case)}")
            if "link" in steps:
                fault.links_by_step = self._drive(links_by_step(self._investigation(fault)))
        if "assess" in steps:
            finding = self._written_up(fault, "verify" in steps)
            record = _updated(entry, finding, assessed=fault.assessment is not None)
            if "verify" in steps and finding.repro_status != VERIFIED:
                remarks.append(f"repro {finding.repro_status}")
        self._faults[record.id] = fault
        self._clean_up_after(record)
        kept = {one for one in record.links if "link" not in steps or not _DIGEST.fullmatch(one)}
        record = replace(record, links=sorted({*kept, *links, *naming.links(fault)}))
        record.overwrites_memory |= overwrote_memory(fault.trial.outcome)
        return replace(entry, case=fault.case, known=record), remarks

    def _clean_up_after(self, record: Record) -> None:
        """Cases near a crash may damage the heap and live, and then an innocent case would die."""
        if record.kind in (Kind.CRASH, Kind.OUT_OF_BOUNDS):
            self._runner.refresh()

    def _shrunk(self, fault: Fault) -> tuple[Fault, set[str]]:
        """The fault on its smallest case, and the links of any other entry that it shrinks to.

        It then keeps its own case, since two entries of one case would test nothing more.
        """
        investigation = self._investigation(fault)
        try:
            reached = self._drive(investigation.shrink())
            if not reached:
                self._drive(investigation.pad_something())
        except OutOfTime:  # the best case so far will do
            reached = None
        smallest = investigation.whole
        reached = reached or next((f for f in self._others(fault) if f.case == smallest.case), None)
        if reached:
            return fault, naming.links_of_failure(reached.trial)
        if smallest.case == fault.case or smallest.kind is not fault.kind:
            return fault, set()
        confirmed = self._drive(confirm(self._info, smallest))
        steady = confirmed is not None and confirmed.failed == confirmed.runs
        if not (confirmed and steady and symptom(confirmed.trial) == symptom(smallest)):
            return fault, set()
        result = str(repeatable(confirmed.observations or [observe(confirmed.trial)]))
        return replace(fault, trial=confirmed.trial, result=result), set()

    def _written_up(self, fault: Fault, verify: bool) -> Finding:
        record, fault.record = fault.record, None  # or the writer would not test its title
        try:
            return self._writer.finding(fault, self._others(fault), probe=verify)
        finally:
            fault.record = record

    def _others(self, fault: Fault) -> list[Fault]:
        return [other for other in self._faults.values() if other.id != fault.id]

    def _investigation(self, fault: Fault) -> Investigation:
        # A fault that explains this one's own case would leave it no failures to learn from.
        others = [other for other in self._others(fault) if not other.explains(fault.trial)]
        confirmed = Confirmation(fault.trial)
        investigation = Investigation(self._info, confirmed, others, lambda trial: None)
        investigation.diagnosis = fault.diagnosis
        return investigation

    def _drive(self, steps: Steps[T]) -> T:
        """Make the runs that a step of triage asks for. Raises OutOfTime."""
        deadline = time.monotonic() + self._seconds
        try:
            request = next(steps)
            while time.monotonic() < deadline:
                request = steps.send(self._run(request))
        except StopIteration as end:
            result: T = end.value
            return result
        raise OutOfTime

    def _run(self, request: Request) -> list[Trial]:
        runner = self._runner
        if request.fresh:
            runner.refresh()
        trials = runner.trials(request.cases, replace(runner.budget, short=request.short_timeout))
        self._info.pace = runner.timing.pace
        return trials


def _record(entry: Entry) -> Record:
    assert entry.known is not None
    return entry.known


def _as_recorded(trial: Trial, record: Record) -> bool:
    if not trial.kind:
        return False
    if record.flaky or not is_whole(record.output):
        return shows_as(trial, record.kind)
    return compare(stored(record.output), observe(trial)) is Difference.SAME


def _repeats(fault: Fault) -> bool:
    """Whether one run of a case tells if it has the fault, so that experiments can be made."""
    return not (fault.flaky or fault.needs_history)


def _updated(entry: Entry, finding: Finding, assessed: bool) -> Record:
    """The entry's record with what the finding says. Its old case becomes a further failure."""
    old = _record(entry)
    new = finding.record(old.backend, old.version)
    names = _REWRITTEN if assessed else ["title"]
    record = replace(old, summary=new.summary, **{name: getattr(new, name) for name in names})
    failures = dict(zip(old.fits, old.outputs or [""] * len(old.fits)))
    if finding.case != entry.case:
        if old.trigger and old.trigger.holds(entry.case):
            failures[entry.case] = old.output if is_whole(old.output) else ""
        failures.pop(finding.case, None)
        outputs = list(failures.values()) if all(failures.values()) else []
        record = replace(record, output=new.output, fits=list(failures), outputs=outputs)
    shown = [case for case in (finding.case, record.example) if case]
    if record.trigger and not all(map(record.trigger.holds, shown)):
        record = replace(record, trigger=replace(record.trigger, narrow=True))
    return record


def _leaders(entries: Sequence[Entry]) -> set[str]:
    findings = [Finding.of_entry(entry, _record(entry).backend, Status.KNOWN) for entry in entries]
    regroup(findings)
    return {group[0].id for group in groups(findings)}


def _rebuild(backend: str, options: argparse.Namespace) -> None:
    named = spec.parse(backend)
    read = corpus.read([options.corpus], backends=[named.name])
    if read.errors:
        raise BadInput(read.errors[0])
    live = [entry for entry in read.entries if entry.known and not entry.known.fixed_in]
    entries = {_record(entry).id: entry for entry in live}
    wanted = [name for name in entries if name.endswith(tuple(options.id or [""]))]
    if not wanted:
        print(f"{backend}: no entry to rebuild")
        return
    leaders = _leaders(live)
    steps = set(STEPS) - set(options.skip)
    with Runner(named) as runner:
        rebuilder = Rebuilder(runner, options.seconds)
        # All first, so that no case is shrunk or grown into the fault of another entry.
        obstacles = {name: rebuilder.recall(entry) for name, entry in entries.items()}
        for name in wanted:
            start = time.monotonic()
            own = steps & {"link"} if options.leaders and name not in leaders else steps
            if obstacles[name]:
                done = f"left alone, since {obstacles[name]}"
            else:
                entries[name], done = _write(rebuilder, entries[name], own)
            print(f"{name}: {one_line(done)} ({time.monotonic() - start:.1f} s)", flush=True)
    now = len(_leaders(list(entries.values())))
    print(f"{backend}: {len(entries)} entries in {now} groups, from {len(leaders)}", flush=True)


def _write(rebuilder: Rebuilder, entry: Entry, steps: Collection[str]) -> tuple[Entry, str]:
    """Rebuild an entry and its file. Returns what the file now holds, and what was done."""
    try:
        new, remarks = rebuilder.rebuild(entry, steps)
    except OutOfTime:
        return entry, "left alone, since a step took more than --seconds"
    if new == entry:
        return entry, "; ".join(["unchanged", *remarks])
    files.write(Path(new.name), casefile.dumps(new.case, new.known, new.note))
    return new, "; ".join(["rewritten", *remarks])


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("backends", nargs="+", metavar="BACKEND")
    add("--corpus", type=Path, default=corpus.builtin(), help="default: the shipped one")
    add("--skip", action="append", default=[], choices=STEPS, help="leave out a step; repeats")
    add("--id", action="append", help="only the entry whose id ends so; repeats")
    add("--leaders", action="store_true", help="only link the entries that lead no group")
    add("--seconds", type=float, default=20, help="for one step of one entry; default: 20")
    options = parser.parse_args(arguments)
    for backend in options.backends:
        try:
            _rebuild(backend, options)
        except BackendUnavailable as why:
            print(f"{backend}: left alone, since {one_line(str(why))}", flush=True)
        except PadfuzzError as error:
            print(f"{backend}: {error}", file=sys.stderr)
            return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
