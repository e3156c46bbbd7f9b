"""Run the conformance suite on each backend in turn, on every core.

For one backend there are three steps:

1. Each case runs once.
2. A case whose result is news runs again in a fresh worker, and more often where results vary.
   `changes` gives the verdicts from those runs and the recorded results alone.
3. `explaining` shrinks the news into findings, for as long as it is allowed.
"""

import math
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from padfuzz import suite
from padfuzz.campaign import asked
from padfuzz.campaign.changes import CaseRuns, Chain, chains_of
from padfuzz.campaign.conformer import Batch, Ran
from padfuzz.campaign.explaining import Explain, Explained
from padfuzz.campaign.messages import Event, Found, Progress, Setup
from padfuzz.campaign.pool import ConformerPool
from padfuzz.campaign.session import Plan, own_errors, salt, unavailable
from padfuzz.campaign.suite_report import SuiteReport
from padfuzz.execute.budget import Budget
from padfuzz.execute.spec import Spec
from padfuzz.generate.scope import Aim
from padfuzz.model.comparison import ERROR, UNSUPPORTED
from padfuzz.model.effort import EFFORT
from padfuzz.model.errors import BackendUnavailable, OutOfTime
from padfuzz.model.group import regroup
from padfuzz.model.judge import FATAL
from padfuzz.model.result import Backend, Problem, Run, Verdict
from padfuzz.model.support import outside
from padfuzz.report.text import either
from padfuzz.store.resultsfile import Results

Events = Generator[Event, None, None]
_AT_ONCE = 4  # cases that get the thorough runs together
_SAMPLE = 8  # new failures of each chain that get further runs, in case they are flaky
_MOST_DEATHS = 3  # of a new failure; each costs a worker, and has no output to compare
_USUAL_RUNS = 2  # that all news has had: the first, and one in a fresh worker


@dataclass(frozen=True)
class SuiteRequest:
    cases: int | None  # the first so many that a backend supports
    aim: Aim
    baseline: str
    jobs: int
    seconds: float  # for shrinking, on each backend
    recorded: Mapping[str, Results]  # by backend


def events(run: Run, plan: Plan, request: SuiteRequest, budget: Budget) -> Events:
    start = time.monotonic()
    untested = asked.names(Aim(pins=request.aim.pins))
    try:
        for spec in plan.specs:
            setup = Setup(
                spec.label,
                seed="",
                seconds=budget.left(),
                timeout=budget.timeout,
                memory=budget.memory,
                salt=salt(spec, plan.specs),
                aim=request.aim,
                baseline=request.baseline,
                conforms=True,
            )
            try:
                with ConformerPool(setup, request.jobs, budget.stop) as pool:
                    suite_run = SuiteRun(run, plan, spec, request, pool)
                    yield from suite_run.events()
                    if untested:
                        untested -= suite_run.spellings()
            except BackendUnavailable as why:
                unavailable(run, spec, str(why), plan.named)
    except OutOfTime:
        run.state = "interrupted"
    finally:
        run.seconds = round(time.monotonic() - start, 1)
    run.problems += own_errors(run)
    if not (run.exit_status or any(backend.compared for backend in run.backends.values())):
        run.problems.append(Problem(3, "no backend compared anything"))
    if untested and not run.exit_status:
        left = either(sorted(untested))
        run.problems.append(Problem(3, f"no backend compared a case of the suite with {left}"))


class SuiteRun:
    """One backend's run of the suite."""

    def __init__(
        self, run: Run, plan: Plan, spec: Spec, request: SuiteRequest, pool: ConformerPool
    ) -> None:
        self._run = run
        self._plan = plan
        self._spec = spec
        self._request = request
        self._pool = pool
        self._backend = Backend(name=spec.name, **asdict(pool.opened.environment))
        self._contract = pool.opened.contract
        results = None if request.baseline else request.recorded.get(spec.name)
        self._results = results or Results(spec.name)
        self._same_build = spec.is_same_build(self._backend.version, self._results.version)
        self._cases: dict[int, CaseRuns] = {}
        self._varying: set[Chain] = set()
        for number, result in self._results.cases.items():
            if result.varies and number < len(suite.load()):
                self._varying |= chains_of(result, suite.load()[number].case.names)

    def events(self) -> Events:
        run, label = self._run, self._spec.label
        run.backends[label] = self._backend
        try:
            yield from self._run_once()
            yield from self._confirm()
        finally:  # an interrupt keeps what is known
            report = SuiteReport(run, label, list(self._cases.values()), self._varying)
            report.enter()
        report.conclude(self._results, self._plan.named)
        explained = Explained()
        if news := report.news():
            name = self._spec.name
            entries = [e for e in self._plan.entries if e.known and e.known.backend == name]
            start = time.monotonic()
            seconds = self._request.seconds
            for reply in self._pool.results([Explain(news, entries, seconds)]):
                spent = min(time.monotonic() - start, seconds)
                yield Progress(f"{label}: shrinking, in seconds", int(spent), math.ceil(seconds))
                explained = reply or explained
        report.attribute(explained)
        regroup(run.findings)
        yield from (Found(finding) for finding in run.findings if finding.backend == label)

    def spellings(self) -> set[str]:
        """Those of the cases that were supported, in the words of `--only`."""
        supported = (one for one in self._cases.values() if one.runs[0].kind != UNSUPPORTED)
        cases = (suite.load()[one.id].case for one in supported)
        return {name for case in cases for name in asked.spelling(case, self._contract)}

    def _run_once(self) -> Events:
        start = 0
        wanted = self._request.cases
        while start < len(suite.load()) and (wanted is None or self._supported() < wanted):
            # A backend may decline a case that its contract has, and then more are needed.
            end = self._end(start, wanted - self._supported()) if wanted else len(suite.load())
            for done in self._take(self._batches(range(start, end))):
                yield Progress(self._spec.label, start + done, end)
            start = end

    def _supported(self) -> int:
        return len([one for one in self._cases.values() if one.runs[0].kind != UNSUPPORTED])

    def _end(self, start: int, count: int) -> int:
        """The end of the stretch of the suite with the next `count` cases inside the contract."""
        cases, aim = suite.load(), self._request.aim
        for number in range(start, len(cases)):
            case = cases[number].case
            if aim.allows(case, self._contract) and not outside(case, self._contract):
                count -= 1
            if not count:
                return number + 1
        return len(cases)

    def _confirm(self) -> Events:
        news = [one for one in self._cases.values() if one.differing]
        yield from self._rerun(news)
        for _ in range(EFFORT[self._contract.pace].suite_sample_runs):
            yield from self._rerun(_sample(news))
        varying = set(self._varying)
        for one in news:
            if not one.steady:
                varying |= chains_of(one.result(), one.chain)
        for _ in range(EFFORT[self._contract.pace].suite_varying_runs - _USUAL_RUNS):
            yield from self._rerun([one for one in news if self._needs_runs(one, varying)])
        # One certain change settles the status, so only then may the others go without.
        doubtful = [one for one in self._cases.values() if self._is_doubtful(one)]
        for start in range(0, len(doubtful), _AT_ONCE):
            some = doubtful[start : start + _AT_ONCE]
            yield from self._rerun_thoroughly(some)
            if any(one.verdict(self._varying) is Verdict.CHANGED for one in some):
                break

    def _needs_runs(self, one: CaseRuns, varying: set[Chain]) -> bool:
        if not (one.differing and one.among(varying)):
            return False
        if one.before is None:
            return len([run for run in one.runs if run.kind in FATAL]) < _MOST_DEATHS
        return one.steady or (len(one.differing) == 1 and not one.among(self._varying))

    def _is_doubtful(self, one: CaseRuns) -> bool:
        """Whether its verdict rests on something that it has not done, and may yet do."""
        if one.before is None or one.excused:
            return False
        if not one.differing:
            # How often one build fails is up to the machine.
            return one.never_passes and not self._same_build
        if one.among(self._varying):
            return one.verdict(self._varying) is Verdict.CHANGED
        came_once = len(one.differing) == 1 and one.differing[0].failed
        return came_once or bool(self._request.baseline)

    def _rerun_thoroughly(self, cases: Sequence[CaseRuns]) -> Events:
        def is_open(one: CaseRuns) -> bool:
            tried = self._request.baseline and len(one.differing) > news_before[one]
            return self._is_doubtful(one) and not tried

        news_before = {one: len(one.differing) for one in cases}
        for _ in range(EFFORT[self._contract.pace].suite_thorough_runs):
            yield from self._rerun(list(filter(is_open, cases)), thorough=True)
        for one in cases:
            one.flaky_fails = one.never_passes and not one.differing and self._is_doubtful(one)

    def _rerun(self, cases: Sequence[CaseRuns], thorough: bool = False) -> Events:
        numbers = [one.id for one in cases]
        for done in self._take(self._batches(numbers, again=True, thorough=thorough)):
            yield Progress(f"{self._spec.label}: confirming", done, len(numbers))

    def _batches(self, numbers: Sequence[int], **how: bool) -> list[Batch]:
        size = EFFORT[self._contract.pace].suite_batch
        recorded = self._results.cases
        parts = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        return [
            Batch(part, {n: recorded[n] for n in part if n in recorded}, **how) for part in parts
        ]

    def _take(self, batches: Sequence[Batch]) -> Iterator[int]:
        """Yields, now and then, how many of their cases are done."""
        done = 0
        for ran in self._pool.results(batches):
            if ran:
                self._note(ran, again=batches[0].again)
                done += ran.asked
            yield done

    def _note(self, ran: Ran, again: bool) -> None:
        if not again:
            self._backend.add(ran.tally)
        for seen in ran.seen:
            if seen.result.kind == ERROR:  # the run has that as a problem
                continue
            if not again:
                before = self._results.cases.get(seen.id)
                self._cases[seen.id] = CaseRuns(seen.id, seen.chain, before)
            one = self._cases[seen.id]
            one.runs.append(seen.result)
            one.trial = one.trial or seen.trial
            if seen.baseline:
                one.before = one.before or seen.baseline
            elif self._request.baseline and seen.result.failed:
                one.excused = True
                one.trial = seen.trial
            elif one.before and seen.trial and self._dropped_by_padfuzz(one):
                one.before, one.trial = None, None

    def _dropped_by_padfuzz(self, one: CaseRuns) -> bool:
        """Whether the build is unchanged, and only padfuzz's contract for it has lost the case."""
        assert one.trial is not None
        return self._same_build and bool(outside(one.trial.case, self._contract))


def _sample(news: Sequence[CaseRuns]) -> list[CaseRuns]:
    by_chain: dict[Chain, list[CaseRuns]] = {}
    for one in sorted(news, key=lambda one: one.id):
        if one.before is None and not any(run.kind in FATAL for run in one.runs):
            by_chain.setdefault(one.chain, []).append(one)
    return [one for alike in by_chain.values() for one in alike[:_SAMPLE]]
