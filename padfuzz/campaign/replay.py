"""Run given cases on every backend: the job behind replay, check and minimise."""

import contextlib
import queue
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

from padfuzz.campaign.agreement import opinion
from padfuzz.campaign.events import Event, Found, Progress
from padfuzz.campaign.opening import salt, unavailable
from padfuzz.execute.clock import Clock, OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.execute.spec import Spec
from padfuzz.model.case import extent
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.result import Backend, Problem, Result, Run, Verdict
from padfuzz.report.grids import brief
from padfuzz.triage.review import on_record, review
from padfuzz.triage.triage import Triage

_PROBED_CELLS = 2**17


@dataclass(frozen=True)
class Plan:
    specs: Sequence[Spec]
    named: bool
    entries: Sequence[Entry]
    timeout: float | None = None
    shrink: bool = True


class Replayer:
    """One backend's pass over the entries."""

    def __init__(self, runner: Runner, plan: Plan) -> None:
        self.runner, self._plan = runner, plan
        self.backend = Backend(name=runner.spec.name, **asdict(runner.environment))
        self.findings: dict[str, Finding] = {}
        self._results: dict[str, Result] = {}
        self._triage = Triage(runner, salt(runner.spec, plan.specs))

    def result(self, entry: Entry) -> Result:
        unreached = Result(entry.name, self.runner.spec.label, Verdict.NOT_RUN, "interrupted")
        return self._results.get(entry.name, unreached)

    def run(self) -> None:
        entries = self._plan.entries
        recorded = [entry for entry in entries if on_record(entry, self.runner)]
        others = [entry for entry in entries if not on_record(entry, self.runner)]
        trials = {}
        with contextlib.suppress(OutOfTime):
            for entry in recorded:
                trials[entry.case], finding = review(self._triage, entry)
                self._record(entry, trials[entry.case], finding)
            cases = list(dict.fromkeys(entry.case for entry in others if entry.case not in trials))
            trials.update(zip(cases, self.runner.trials(cases)))
            for entry in others:
                self._record(entry, trials[entry.case], self._attribute(trials[entry.case]))
            for entry in recorded:
                self._check_neighbours(entry)
            # Other faults that shrinking came across are findings of their own.
            while self._plan.shrink and (lead := self._triage.next_lead(overlapping=False)):
                self._attribute(lead)
        for trial in trials.values():
            self.backend.count(trial)
        compared = [case for case, trial in trials.items() if trial.outcome.ending is Ending.OK]
        self.backend.geometries = len({(case.shape, case.pads) for case in compared})

    def _attribute(self, trial: Trial) -> Finding | None:
        if not trial.kind:
            return None
        if cause := self._triage.owner(trial):
            return self.findings[cause.id]
        # Measuring a trigger takes hundreds of runs, too many for a tensor from a real model.
        shrink = self._plan.shrink or extent(trial.case) > _PROBED_CELLS
        name, finding = self._triage.investigate(trial, shrink)
        if not name and shrink and trial.kind is not Kind.HANG:
            # Shrinking gave up, but a case that fails must never read as "not run".
            name, finding = self._triage.investigate(trial, shrink=False)
        if finding:
            self.findings[name] = finding
        return self.findings.get(name)

    def _check_neighbours(self, entry: Entry) -> None:
        """A known fault that has spread to cases which used to pass is news."""
        result = self._results[entry.name]
        if entry.known and result.verdict is Verdict.KNOWN:
            for trial in self.runner.trials(entry.known.passes):
                finding = self._attribute(trial)
                if finding and finding.status is Status.NEW and not finding.flaky:
                    result.verdict, result.finding = Verdict.NEW, finding.id
                    result.detail = f"a case next to the known one now fails: {finding.summary}"

    def _record(self, entry: Entry, trial: Trial, finding: Finding | None) -> None:
        verdict, detail = Verdict.PASSING, brief(trial)
        if finding:
            self.findings[finding.id] = finding
            verdict = Verdict(finding.status)
            if finding.flaky and verdict is not Verdict.CHANGED:
                verdict = Verdict.FLAKY
        elif trial.kind is Kind.HANG:
            verdict, detail = Verdict.FLAKY, "stalled once, then answered"
        elif not trial.passed:
            verdict = Verdict.NOT_RUN
        name = finding.id if finding else ""
        self._results[entry.name] = Result(
            entry.name, self.runner.spec.label, verdict, detail, name
        )


def events(run: Run, plan: Plan, stop: threading.Event) -> Generator[Event, None, None]:
    clock, start = Clock(), time.monotonic()
    runners: queue.SimpleQueue[Runner] = queue.SimpleQueue()

    def replay(spec: Spec) -> Replayer | None:
        try:
            runner = Runner(spec, clock, plan.timeout)
        except BackendUnavailable as why:
            unavailable(run, spec, str(why), plan.named)
            return None
        except OutOfTime:
            return None
        runners.put(runner)
        replayer = Replayer(runner, plan)
        replayer.run()
        return replayer

    with ThreadPoolExecutor(len(plan.specs)) as pool:
        futures = [pool.submit(replay, spec) for spec in plan.specs]
        try:
            while not all(future.done() for future in futures):
                for future in futures:
                    if future.done():
                        future.result()  # a backend that cannot open ends the job at once
                if stop.wait(0.03):
                    run.state = "interrupted"
                    clock.stop()
                    break
            replayers = [replayer for future in futures if (replayer := future.result())]
            yield from _collect(run, plan, replayers)
        finally:
            clock.stop()
            pool.shutdown()
            while not runners.empty():
                runners.get().close()
    run.seconds = round(time.monotonic() - start, 1)
    yield Progress()


def _collect(run: Run, plan: Plan, replayers: Sequence[Replayer]) -> Iterator[Event]:
    for replayer in replayers:
        label, backend = replayer.runner.spec.label, replayer.backend
        run.backends[label] = backend
        results = [replayer.result(entry) for entry in plan.entries]
        run.results += results
        run.findings += replayer.findings.values()
        if backend.errors:
            why = backend.first_error.strip().splitlines()[-1]
            run.problems.append(Problem(3, f"{label}: an error in padfuzz or its adapter: {why}"))
        elif plan.named and not backend.judged:
            why = next((result.detail for result in results), "there are no cases")
            run.problems.append(Problem(3, f"{label} compared nothing: {why}"))
    if not run.problems and not any(backend.judged for backend in run.backends.values()):
        run.problems.append(Problem(3, "no backend ran any case"))
    for finding in run.findings:
        for replayer in replayers:
            runner = replayer.runner
            if runner.spec.label != finding.backend and finding.status is not Status.FIXED:
                with contextlib.suppress(OutOfTime):
                    finding.agreement[runner.spec.label] = opinion(runner.trial(finding.case))
        yield Found(finding)
