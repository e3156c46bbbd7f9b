"""The job of `check MODEL`: run each site on each backend, and enter the results in the run."""

import contextlib
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from padfuzz.campaign.messages import Event, Found, Notice, Progress
from padfuzz.campaign.session import Plan, own_errors, unavailable
from padfuzz.execute.budget import SHRINKING, Budget
from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.execute.runner import Runner
from padfuzz.execute.source_function import SourceFunction
from padfuzz.gate import whole_check
from padfuzz.gate.attribution import Attributor
from padfuzz.gate.opening import NO_SITE
from padfuzz.gate.site_runner import SiteRunner
from padfuzz.gate.standard import Standard
from padfuzz.gate.verdicts import SizeTested, Verdicts
from padfuzz.gate.whole_check import WholeCheck
from padfuzz.model.errors import BackendUnavailable, BadInput, OutOfTime, PadfuzzError
from padfuzz.model.group import regroup
from padfuzz.model.result import Problem, Result, Run, Site, Verdict
from padfuzz.report import models
from padfuzz.report.text import count, either
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from padfuzz.store.siterecords import SiteRecord

ByBackend = Mapping[str, Sequence[Result]]  # a result for each site
_QUIET = 10.0  # seconds between two lines of progress


def events(
    surveys: Sequence[SitePlan],
    records: Mapping[str, SiteRecord],
    reference: ReferenceRuntime,
    standard: Standard,
    run: Run,
    plan: Plan,
    budget: Budget,
) -> Generator[Event, None, None]:
    """Check the models. `plan.entries` and `records` are the corpus."""
    start = time.monotonic()
    several = len(surveys) > 1
    run.sites = [one.site for survey in surveys for one in survey.planned]
    reference.stop_with(budget)
    with contextlib.ExitStack() as stack:
        try:
            function = None
            if standard.source is not None:
                _require_onnx(surveys)
                function = SourceFunction(standard.source, budget)
                stack.callback(function.close)
            sites = SiteRunner(open_backends(run, plan, budget, stack), plan.named, reference)
            stack.callback(sites.evaluator.close)
            run.backends = sites.backends
            if not whole_check.backends(sites):
                _note_models_without_sites(run, surveys)
            attributors = {one: Attributor(one, sites, plan, records) for one in sites.runners}
            for survey in surveys:
                budget.check()
                whole = WholeCheck(run, survey, sites, standard.tolerance, function)
                yield from _check_model(run, survey, sites, whole, attributors, several, budget)
        except OutOfTime:
            run.state = "interrupted"
    run.problems += own_errors(run)
    for finding in run.findings:
        if finding.affects:
            finding.add_context(models.context(finding))
    regroup(run.findings)
    run.seconds += round(time.monotonic() - start, 1)
    yield from map(Found, run.findings)
    yield Progress()


def open_backends(
    run: Run, plan: Plan, budget: Budget, stack: contextlib.ExitStack
) -> list[Runner]:
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(Runner, spec, budget) for spec in plan.specs]
    for future in futures:  # first, so that all are closed if another's error is raised below
        if not future.exception():
            stack.enter_context(future.result())
    runners = []
    for spec, future in zip(plan.specs, futures):
        try:
            runners.append(future.result())
        except BackendUnavailable as why:
            unavailable(run, spec, str(why), plan.named)
    return runners


def _require_onnx(surveys: Sequence[SitePlan]) -> None:
    for survey in surveys:
        if not isinstance(survey.source, OnnxSource):
            raise BadInput(f"--source: {survey.source.path} is not run whole; only ONNX files are")


def _note_models_without_sites(run: Run, surveys: Sequence[SitePlan]) -> None:
    """For a check in which no backend runs models whole. Raises BadInput if nothing is left."""
    why = f"{NO_SITE}, and no backend of this run takes a whole model"
    bare = [f"{survey.source.path}: {why}" for survey in surveys if not survey.planned]
    if len(bare) == len(surveys):
        raise BadInput("; ".join(bare))
    run.notes += [f"{line}, so it was not checked." for line in bare]


def _check_model(
    run: Run,
    survey: SitePlan,
    sites: SiteRunner,
    whole: WholeCheck,
    attributors: Mapping[str, Attributor],
    several: bool,
    budget: Budget,
) -> Iterator[Event]:
    """After an interrupt, the sites that have been run still get their verdicts."""
    tested: dict[str, list[list[SizeTested]]] = {
        label: [[] for _ in survey.planned] for label in sites.runners
    }
    sites.limit(budget)
    with contextlib.suppress(OutOfTime):
        yield from _run_sites(survey, sites, tested)
        for point in whole.run():
            survey.add_point(point)
        yield from _run_sites(survey, sites, tested)
    sites.limit(budget.until(SHRINKING))
    results = {}
    attributed = {}
    for label in sites.runners:
        whole_runs = whole.against_reference(label)
        verdicts = Verdicts(run, survey, label, sites, attributors[label], whole_runs)
        results[label] = verdicts.settle(tested[label])
        attributed[label] = list(verdicts.attributed.values())
    whole.settle(attributed, attributors)
    prefix = f"{survey.source.path}: " if several else ""
    _enter_results(run, survey, results, prefix)
    if not budget.stop.is_set():
        _report_sites_not_run(run, survey, results, sites.named, prefix)
        if not sites.named:
            _note_partial_backends(run, [one.site for one in survey.planned], list(results), prefix)


def _run_sites(
    survey: SitePlan, sites: SiteRunner, tested: Mapping[str, list[list[SizeTested]]]
) -> Iterator[Event]:
    """Run the tests that are not yet in `tested`, by backend and site. Raises OutOfTime."""
    last_notice = time.monotonic()
    total = count(len(survey.planned), "site")
    for runner in sites.runners.values():
        runner.refresh()  # shrinking an earlier model's bug may have damaged its worker
    for at, planned in enumerate(survey.planned):
        done = min((len(own[at]) for own in tested.values()), default=0)
        for sized in planned.tests[done:]:
            for label, attempts in sites.test(sized.test).items():
                tested[label][at].append(SizeTested(sized, attempts))
        if time.monotonic() - last_notice > _QUIET:
            last_notice = time.monotonic()
            yield Notice(f"{survey.source.path}: {at + 1:,} of {total} run")


def _enter_results(run: Run, survey: SitePlan, results: ByBackend, prefix: str) -> None:
    names: Counter[str] = Counter()
    for at, planned in enumerate(survey.planned):
        site = planned.site
        name = prefix + site.node
        names[name] += 1  # ONNX lets two nodes have one name
        for label, own in results.items():
            own[at].name = name if names[name] == 1 else f"{name} ({names[name]})"
            site.verdicts[label] = own[at].verdict
            run.results.append(own[at])
        site.tested = any(verdict != Verdict.NOT_RUN for verdict in site.verdicts.values())


def _report_sites_not_run(
    run: Run, survey: SitePlan, results: ByBackend, named: bool, prefix: str
) -> None:
    """A backend that was named must run every site, and some backend must run each."""
    # Nodes, by the status, the reason and the backends that did not run them.
    missed: dict[tuple[int, str, tuple[str, ...]], list[str]] = {}
    for at, planned in enumerate(survey.planned):
        site = planned.site
        not_run = [own[at] for own in results.values() if own[at].verdict is Verdict.NOT_RUN]
        labels = tuple(result.backend for result in not_run)
        if not planned.tests:
            missed.setdefault((BadInput.status, site.why, labels), []).append(site.node)
        elif not site.tested or (named and not_run):
            why = "; ".join(f"{r.backend}: {r.detail}" for r in not_run) or "no backend ran"
            key = PadfuzzError.status, f"not run on {why}", labels
            missed.setdefault(key, []).append(site.node)
            site.why = f"{why}; {site.why}" if site.why else why
    for (status, why, labels), (first, *rest) in missed.items():
        others = f" and {count(len(rest), 'other site')}" if rest else ""
        text = f"{prefix}{first}{others}: {why}"
        run.problems.append(Problem(status, text, str(survey.source.path), list(labels)))


def _note_partial_backends(
    run: Run, sites: Sequence[Site], labels: Sequence[str], prefix: str
) -> None:
    """Say which backends ran only some of the sites that were tested."""
    tested = [site for site in sites if site.tested]
    fewer = []
    for label in labels:
        ran = [site for site in tested if site.verdicts[label] != Verdict.NOT_RUN]
        if len(ran) < len(tested):
            fewer.append(f"{label} ran {len(ran)}")
    if fewer:
        run.notes.append(f"{prefix}Of {count(len(tested), 'tested site')}, {either(fewer, 'and')}.")
