"""Run given cases on every backend: the job behind replay, check and minimise."""

import contextlib
import queue
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

from padfuzz.campaign import recorded
from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.messages import Event, Found, Progress
from padfuzz.campaign.opinions import opinion, worth_asking
from padfuzz.campaign.session import Plan, own_errors, salt, unavailable
from padfuzz.execute.budget import Budget, Stop, most_resident
from padfuzz.execute.runner import Runner
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case
from padfuzz.model.errors import BackendUnavailable, OutOfTime
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.group import regroup
from padfuzz.model.judge import Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.result import Backend, Problem, Result, Run, Suspect, Verdict
from padfuzz.report.grids import brief
from padfuzz.triage.bucket import Failure
from padfuzz.triage.review import Review

_BATCH = 500  # entries
_POLL = 0.03  # seconds
_FAILING = (Verdict.NEW, Verdict.CHANGED)


class Replayer:
    """One backend's pass over the entries."""

    def __init__(
        self, runner: Runner, plan: Plan, shrink: bool = True, explore: bool = True
    ) -> None:
        """With `explore`, other faults that shrinking comes across are findings too."""
        self.runner = runner
        self._entries = plan.entries
        self._shrink = shrink
        self.backend = Backend(name=runner.spec.name, **asdict(runner.environment))
        self.findings: dict[str, Finding] = {}
        self.suspects: list[Suspect] = []
        self._results: dict[str, Result] = {}
        self._investigator = Investigator(
            runner, salt(runner.spec, plan.specs), None, shrink, explore
        )
        self._triage = self._investigator.triage
        self._trials: dict[Case, Trial] = {}
        self._reviews: dict[str, Review] = {}
        self._failures: dict[Case, Failure] = {}
        self._own = [e for e in plan.entries if e.known and e.known.backend == runner.spec.name]

    def result(self, entry: Entry) -> Result:
        unreached = Result(entry.name, self.runner.spec.label, Verdict.NOT_RUN, "interrupted")
        return self._results.get(entry.name, unreached)

    @property
    def done(self) -> int:
        """How many entries are done. A recorded one counts half once its fault is recalled."""
        recalled = len(self._reviews) - len(self._triage.unrecalled)
        own = min(len(self._results), len(self._own))
        return len(self._results) + (recalled - own) // 2

    def run(self) -> None:
        with contextlib.suppress(OutOfTime):
            for entry in self._own:
                self.replay(entry)
            others = [entry for entry in self._entries if entry.name not in self._results]
            # Recorded calls go last, so that no other entry's work explores from their findings.
            others.sort(key=lambda entry: bool(entry.callers))
            for start in range(0, len(others), _BATCH):  # far quicker than one by one
                batch = others[start : start + _BATCH]
                self._try([entry.case for entry in batch])
                for entry in batch:
                    self.replay(entry)
        self.suspects = self._triage.suspects(self.runner.spec.label)
        self.backend.discrepancies = self._triage.counts
        self.backend.discrepancies.suspects = sum(suspect.count for suspect in self.suspects)
        for finding in self.findings.values():
            finding.sightings = self._triage.sightings[finding.id]
        compared = [c for c, trial in self._trials.items() if trial.outcome.ending is Ending.OK]
        self.backend.geometries = len({(case.shape, case.pads) for case in compared})

    def replay(self, entry: Entry) -> Result:
        """One entry. The backend's recorded faults are recalled only once one of them matters."""
        if entry.name in self._results:
            return self._results[entry.name]
        if entry.known and entry.known.backend == self.runner.spec.name:
            review = self._recalled()[entry.name]
            assert review.trial is not None
            self._keep(review.trial)
            self._triage.unchecked.append(review)
            self._finish()
            own = None
            if review.verdict(self._triage.faults).status:
                own = self.findings.get(entry.known.id)
            self._record(entry, review.trial, own or self._attribute(review.trial))
            self._blame_neighbours(entry, review)
        else:
            self._try([entry.case])
            trial = self._trials[entry.case]
            is_call = bool(entry.callers) and self._shrink  # `check` takes any case as it is
            self._record(entry, trial, self._attribute(trial, is_call))
        return self._results[entry.name]

    def _recalled(self) -> dict[str, Review]:
        if unreviewed := self._own[len(self._reviews) :]:
            for entry in unreviewed:
                self._reviews[entry.name] = self._investigator.review(entry)
            self._finish()
        return self._reviews

    def _finish(self) -> None:
        while self._triage.jobs.stage() is not None:
            self.findings.update((finding.id, finding) for finding in self._investigator.step())

    def _try(self, cases: Sequence[Case]) -> None:
        for trial in self.runner.trials([c for c in dict.fromkeys(cases) if c not in self._trials]):
            self._keep(trial)

    def _keep(self, trial: Trial) -> None:
        if trial.case not in self._trials:
            self._trials[trial.case] = trial
            self.backend.count(trial)

    def _attribute(self, trial: Trial, is_call: bool = False) -> Finding | None:
        """`is_call` says that a recorded program made the call, so no other bug is wanted."""
        if not trial.kind:
            return None
        if trial.case not in self._failures:
            sighted = (one for review in self._recalled().values() for one in review.sightings)
            failure = next((one for one in sighted if one.trial is trial), None)
            if failure is None and is_call:
                with self._triage.cases_as_given():
                    failure = self._file(
                        recorded.to_report(trial, self.runner, self._triage.faults)
                    )
            self._failures[trial.case] = failure or self._file(trial)
        return self._finding(self._failures[trial.case])

    def _file(self, trial: Trial) -> Failure:
        failure = self._triage.file(Failure(trial, given=True))
        self._finish()
        return failure

    def _finding(self, failure: Failure) -> Finding | None:
        return self.findings.get(failure.fault.id) if failure.fault else None

    def _blame_neighbours(self, entry: Entry, review: Review) -> None:
        """A failure among the cases that an entry records is that entry's news."""
        result = self._results[entry.name]
        for finding in map(self._finding, review.sightings):
            if finding and finding.status is Status.NEW and result.verdict not in _FAILING:
                result.verdict = Verdict.NEW
                result.finding = finding.id
                result.detail = f"a case next to the recorded one now fails: {finding.summary}"

    def _record(self, entry: Entry, trial: Trial, finding: Finding | None) -> None:
        verdict = Verdict.PASSING if trial.passed else Verdict.NOT_RUN
        if finding:
            verdict = Verdict(finding.status)
            if finding.flaky and verdict is Verdict.KNOWN:
                verdict = Verdict.FLAKY
        name = finding.id if finding else ""
        self._results[entry.name] = Result(
            entry.name,
            self.runner.spec.label,
            verdict,
            brief(trial),
            name,
            trial.outcome.y is not None,
        )


def events(run: Run, plan: Plan, budget: Budget) -> Generator[Event, None, None]:
    own = replace(budget, stop=Stop())
    start = time.monotonic()
    runners: queue.SimpleQueue[Runner] = queue.SimpleQueue()
    started: list[Replayer] = []

    def replay(spec: Spec) -> Replayer | None:
        try:
            runner = Runner(spec, own)
        except BackendUnavailable as why:
            unavailable(run, spec, str(why), plan.named)
            return None
        except OutOfTime:
            return None
        runners.put(runner)
        whole = run.command != "check"
        replayer = Replayer(runner, plan, shrink=whole, explore=whole)
        started.append(replayer)
        replayer.run()
        if len(plan.specs) > room:
            runner.close()
        return replayer

    room = most_resident()
    with ThreadPoolExecutor(min(len(plan.specs), room)) as pool:
        futures = [pool.submit(replay, spec) for spec in plan.specs]
        try:
            while not all(future.done() for future in futures):
                for future in futures:
                    if future.done():
                        future.result()  # a backend that cannot open ends the job at once
                if budget.stop.is_set():
                    run.state = "interrupted"
                    own.stop.set()
                    break
                if run.command == "replay":
                    available = [one for one in plan.specs if one.label not in run.unavailable]
                    total = len(plan.entries) * len(available)
                    yield Progress("replaying", sum(one.done for one in started), total)
                time.sleep(_POLL)
            replayers = [replayer for future in futures if (replayer := future.result())]
            yield from _collect(run, plan, replayers, keep=len(plan.specs) <= room)
        finally:
            own.stop.set()
            pool.shutdown()
            while not runners.empty():
                runners.get().close()
    run.seconds = round(time.monotonic() - start, 1)
    yield Progress()


def _collect(run: Run, plan: Plan, replayers: Sequence[Replayer], keep: bool) -> Iterator[Event]:
    for replayer in replayers:
        label, backend = replayer.runner.spec.label, replayer.backend
        run.backends[label] = backend
        results = [replayer.result(entry) for entry in plan.entries]
        run.results += results
        run.findings += replayer.findings.values()
        run.suspects += replayer.suspects
        if plan.named and not (backend.judged or backend.errors or replayer.findings):
            why = next((result.detail for result in results), "there are no cases")
            run.problems.append(Problem(3, f"{label} compared nothing: {why}"))
    regroup(run.findings)
    run.problems += own_errors(run)
    if not (run.problems or run.findings) and not any(
        backend.judged for backend in run.backends.values()
    ):
        run.problems.append(Problem(3, "no backend ran any case"))
    for runner in (replayer.runner for replayer in replayers):
        for finding in filter(worth_asking, run.findings):
            if runner.spec.label != finding.backend:
                with contextlib.suppress(OutOfTime):
                    finding.agreement[runner.spec.label] = opinion(runner.trial(finding.case))
        if not keep:
            runner.close()
    yield from map(Found, run.findings)
