"""Check models: run each site on each backend, and say what became of it."""

import contextlib
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from padfuzz.campaign.messages import Event, Found, Notice, Progress
from padfuzz.campaign.session import Plan, own_errors, unavailable
from padfuzz.execute.budget import SHRINKING, Budget
from padfuzz.execute.models import ReferenceRuntime, Runtime
from padfuzz.execute.runner import Runner
from padfuzz.gate.blame import Blame
from padfuzz.gate.panel import Panel
from padfuzz.gate.reference import ReferenceRun
from padfuzz.gate.verdicts import Tested, Verdicts
from padfuzz.gate.whole import Wholes
from padfuzz.model.errors import BackendUnavailable, OutOfTime
from padfuzz.model.group import regroup
from padfuzz.model.result import Problem, Result, Run, Verdict
from padfuzz.report.text import count, either
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan
from padfuzz.store.siterecords import SiteRecord

_QUIET = 10.0  # seconds between two lines of progress


def events(
    surveys: Sequence[SitePlan],
    records: Mapping[str, SiteRecord],
    reference: ReferenceRuntime,
    run: Run,
    plan: Plan,
    budget: Budget,
) -> Generator[Event, None, None]:
    """`plan.entries` is the corpus."""
    start, several = time.monotonic(), len(surveys) > 1
    run.sites = [one.site for survey in surveys for one in survey.planned]
    reference.stop_with(budget)
    with contextlib.ExitStack() as stack:
        try:
            panel = Panel(_opened(run, plan, budget, stack), plan.named, reference)
            stack.callback(panel.evaluator.close)
            run.backends = panel.backends
            blames = {one.label: Blame(one, panel, plan, records) for one in panel.runtimes}
            for survey in surveys:
                budget.check()
                yield from _model(run, survey, panel, blames, several, budget)
        except OutOfTime:
            run.state = "interrupted"
    run.problems += own_errors(run)
    regroup(run.findings)
    run.seconds += round(time.monotonic() - start, 1)
    yield from map(Found, run.findings)
    yield Progress()


def _opened(run: Run, plan: Plan, budget: Budget, stack: contextlib.ExitStack) -> list[Runtime]:
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(Runner, spec, budget) for spec in plan.specs]
    for future in (future for future in futures if not future.exception()):
        stack.enter_context(future.result())
    runtimes = []
    for spec, future in zip(plan.specs, futures):
        try:
            runtimes.append(Runtime(future.result()))
        except BackendUnavailable as why:
            unavailable(run, spec, str(why), plan.named)
    return runtimes


def _model(
    run: Run,
    survey: SitePlan,
    panel: Panel,
    blames: Mapping[str, Blame],
    several: bool,
    budget: Budget,
) -> Iterator[Event]:
    """After an interrupt, the sites that have been run still get their verdicts."""
    sites = [one.site for one in survey.planned]
    tested: dict[str, list[Tested]] = {label: [[] for _ in sites] for label in blames}
    panel.limit(budget)
    with contextlib.suppress(OutOfTime):
        yield from _run_sites(survey, panel, tested)
    panel.limit(budget.until(SHRINKING))
    right, results = dict[Point, ReferenceRun](), {}
    for runtime in panel.runtimes:
        wholes = Wholes(survey, runtime, panel.reference, right)
        verdicts = Verdicts(run, survey, runtime, panel, blames[runtime.label], wholes)
        results[runtime.label] = verdicts.settle(tested[runtime.label], several)
    prefix = f"{survey.source.path}: " if several else ""
    names: Counter[str] = Counter()
    for at, site in enumerate(sites):
        name = prefix + site.node
        names[name] += 1  # ONNX lets two nodes have one name
        for label, own in results.items():
            own[at].name = name if names[name] == 1 else f"{name} ({names[name]})"
            site.verdicts[label] = own[at].verdict
            run.results.append(own[at])
        site.tested = any(verdict != Verdict.NOT_RUN for verdict in site.verdicts.values())
    if not budget.stop.is_set():
        _account(run, survey, results, panel.named, prefix)


def _run_sites(
    survey: SitePlan, panel: Panel, tested: Mapping[str, list[Tested]]
) -> Iterator[Event]:
    """Adds to `tested`, which has a list for each backend and site. Raises OutOfTime."""
    said, total = time.monotonic(), count(len(survey.planned), "site")
    for runtime in panel.runtimes:
        runtime.refresh()  # shrinking an earlier model's fault may have damaged its worker
    for at, planned in enumerate(survey.planned):
        for sized in planned.tests:
            for label, rows in panel.test(sized.test).items():
                tested[label][at].append((sized, rows))
        if time.monotonic() - said > _QUIET:
            said = time.monotonic()
            yield Notice(f"{survey.source.path}: {at + 1:,} of {total} run")


def _account(
    run: Run, survey: SitePlan, results: Mapping[str, Sequence[Result]], named: bool, start: str
) -> None:
    """A backend that was named must run every site, and some backend must run each."""
    missed: dict[tuple[int, str], list[str]] = {}
    for at, planned in enumerate(survey.planned):
        site, unrun = planned.site, (own[at] for own in results.values())
        reasons = [f"{r.backend}: {r.detail}" for r in unrun if r.verdict is Verdict.NOT_RUN]
        if not planned.tests:
            missed.setdefault((2, site.why), []).append(site.node)
        elif not site.tested or (named and reasons):
            why = "; ".join(reasons) or "no backend ran"
            missed.setdefault((3, f"not run on {why}"), []).append(site.node)
            site.why = "; ".join(filter(None, [why, site.why]))
    for (status, why), (first, *rest) in missed.items():
        others = f" and {count(len(rest), 'other site')}" if rest else ""
        run.problems.append(Problem(status, f"{start}{first}{others}: {why}"))
    tested = [one.site for one in survey.planned if one.site.tested]
    ran = {k: sum(site.verdicts[k] != Verdict.NOT_RUN for site in tested) for k in results}
    if not named and (fewer := [f"{k} ran {n}" for k, n in ran.items() if n < len(tested)]):
        run.notes.append(f"{start}Of {count(len(tested), 'tested site')}, {either(fewer, 'and')}.")
