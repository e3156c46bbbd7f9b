"""What became of each site of one model on one backend."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence

from padfuzz.execute.models import Runtime
from padfuzz.gate import results, strikes
from padfuzz.gate.blame import Blame, SiteFailure, WholeFailure
from padfuzz.gate.judging import Judged
from padfuzz.gate.panel import Panel, Rows
from padfuzz.gate.whole import Whole, Wholes
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind
from padfuzz.model.result import Problem, Result, Run, Site, Suspect, Verdict, pooled
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.probe import Probe
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan, Sized

Tested = list[tuple[Sized, Rows]]  # of one site
_WORST = (
    Verdict.NEW,
    Verdict.CHANGED,
    Verdict.NOT_RUN,
    Verdict.FLAKY,
    Verdict.KNOWN,
    Verdict.PASSING,
)


class Verdicts:
    def __init__(
        self,
        run: Run,
        survey: SitePlan,
        runtime: Runtime,
        panel: Panel,
        blame: Blame,
        wholes: Wholes,
    ) -> None:
        self._run, self._survey, self._runtime = run, survey, runtime
        self._panel, self._blame, self._wholes = panel, blame, wholes
        self._ends: dict[Point, str] = {}  # what follows from each whole run
        self._struck: dict[str, tuple[Finding, list[tuple[int, SiteFailure]]]] = {}

    def settle(self, tested: Sequence[Tested], several: bool) -> list[Result]:
        """A result for each site. With `several` models, findings say which is meant."""
        rows: list[list[Result]] = [[] for _ in tested]
        failures = [one for at, own in enumerate(tested) for one in self._sort(at, own, rows[at])]
        failures.sort(key=lambda one: math.prod(one[1].shape))
        # Each finding's status is final only once all are blamed.
        for at, (result, finding) in [(at, self._blamed(at, one)) for at, one in failures]:
            if finding:
                flaky = finding.flaky and finding.status is Status.KNOWN
                result.verdict = Verdict.FLAKY if flaky else Verdict(finding.status)
            rows[at].append(result)
        model = str(self._survey.source.path) if several else ""
        for finding, struck in self._struck.values():
            self._describe(finding, struck, tested, model)
        with contextlib.suppress(OutOfTime):
            self._whole()
        self._note_wholes()
        return [
            min(own, key=lambda result: _WORST.index(result.verdict))
            if own
            else Result("", self._runtime.label, Verdict.NOT_RUN, planned.site.why)
            for own, planned in zip(rows, self._survey.planned)
        ]

    def _sort(
        self, at: int, tested: Tested, rows: list[Result]
    ) -> Iterator[tuple[int, SiteFailure]]:
        """Gives a site's failures, and adds all else to `rows`."""
        site, label = self._survey.planned[at].site, self._runtime.label
        if len(tested) < len(self._survey.planned[at].tests):
            rows.append(Result("", label, Verdict.NOT_RUN, "interrupted"))
        for sized, found in tested:
            for row, (subject, judged) in enumerate(found):
                if isinstance(subject, Probe) and judged.kind is Kind.REFUSED and self._panel.named:
                    judged = self._in_whole(judged, sized.point)
                _note(site, judged.note)
                if judged.kind and subject is not None:
                    yield at, SiteFailure(site, sized, subject, judged)
                elif judged.ran or not row or isinstance(subject, Probe):
                    verdict = Verdict.PASSING if judged.ran else Verdict.NOT_RUN
                    rows.append(Result("", label, verdict, judged.detail, "", judged.ran))
                else:
                    _note(site, f"{label} ran it without its neighbours")

    def _in_whole(self, judged: Judged, point: Point) -> Judged:
        """A runtime that runs the whole model can load the site, whatever it says of the cut."""
        done = self._wholes.done
        if point not in done and not all(one.ran for one in done.values()):
            return judged
        whole = self._wholes.at(point)
        if not whole.ran or whole.kind:
            return judged
        note = f"{self._runtime.label} runs it only as part of the whole model"
        detail = "the whole model agrees" if whole.agrees else f"cut out, it {judged.detail}"
        return Judged(None, detail, whole.agrees, note=note)

    def _blamed(self, at: int, failure: SiteFailure) -> tuple[Result, Finding | None]:
        judged, label = failure.judged, self._runtime.label
        finding, counts = self._blame.finding(failure), self._panel.backends[label].discrepancies
        result = Result("", label, Verdict.NOT_RUN, judged.detail, compared=bool(judged.right))
        if finding:
            result.finding = finding.id
            self._struck.setdefault(finding.id, (finding, []))[1].append((at, failure))
            if finding.status is Status.KNOWN:
                counts.known += 1
            else:
                counts.findings += 1
        elif judged.trial:
            self._run.suspects = pooled([*self._run.suspects, Suspect.of(label, judged.trial)])
            counts.suspects += 1
        counts.seen = counts.known + counts.findings + counts.suspects
        return result, finding

    def _describe(
        self,
        finding: Finding,
        struck: list[tuple[int, SiteFailure]],
        tested: Sequence[Tested],
        model: str,
    ) -> None:
        survey, sites = self._survey, sorted({at for at, _ in struck})
        failing = {failure.sized.point for _, failure in struck}
        tried = {sized.point: sized.point in failing for at in sites for sized, _ in tested[at]}
        nodes = strikes.nodes([survey.planned[at].site.node for at in sites], model)
        struck.sort(key=lambda one: survey.points.index(one[1].sized.point))
        at, first = min(struck, key=lambda one: bool(one[1].sized.grown))
        self._add(finding)
        if first.sized.grown:  # no input that padfuzz tried led to this size
            finding.add_context(
                f"{nodes}, if the data gives its input a shape such as {list(first.shape)}."
            )
        else:
            finding.add_context(f"{nodes}{strikes.sizes(survey, tried)}.")
        if finding.status is Status.KNOWN:
            return
        with contextlib.suppress(OutOfTime):
            self._explore(finding, at, first, tried)

    def _explore(
        self, finding: Finding, at: int, first: SiteFailure, tried: Mapping[Point, bool]
    ) -> None:
        """Say which other sizes fail, and whether the fault reaches the model's outputs."""
        self._panel.reference.budget.check()  # after an interrupt, shrinking needs the time left
        survey = self._survey
        start = next((point for point, failed in tried.items() if not failed), None)
        quick = not (survey.source.costly or self._runtime.runner.contract.pace == "slow")
        if start and quick and not first.sized.grown:
            rules = "; ".join(strikes.rules(survey, start, functools.partial(self._fails, at)))
            along = f"Along one axis from {survey.sizes.words(start)}, {first.site.node!r} fails"
            if rules:
                finding.add_context(f"{along} at these sizes: {rules}.")
        finding.remarks.append(self._reach(first))

    def _fails(self, site: int, point: Point) -> bool:
        with contextlib.suppress(BadInput):
            rows = self._panel.test(self._survey.test(site, point))[self._runtime.label]
            return any(judged.kind for _, judged in rows)
        return True

    def _reach(self, failure: SiteFailure) -> str:
        whole = self._wholes.at(failure.sized.point)
        if not whole.ran:
            end = ""
        elif not whole.agrees:
            end = " So a difference reaches the outputs."
        elif failure.sized.grown:
            end = " These made-up inputs do not lead to the size that fails."
        elif isinstance(failure.subject, Probe) and not self._panel.reference_is_right(
            failure.subject
        ):
            end = " That proves nothing, since both get this site wrong."
        else:
            end = " On these made-up inputs, the difference does not reach the outputs."
        self._ends[failure.sized.point] = end
        return whole.sentence + end

    def _whole(self) -> None:
        """A named runtime must run the model too, as a fault may take more nodes than a probe."""
        survey, source = self._survey, self._survey.source
        if not (
            self._panel.named and isinstance(source, OnnxSource) and self._runtime.takes_models
        ):
            return
        whole = self._wholes.at(survey.base)
        if whole.agrees or self._explained_by_sites(whole):
            return
        tests = (one.test for planned in survey.planned for one in planned.tests[:1])
        probes = dict.fromkeys(probe for test in tests for probe in test.probes)
        if whole.kind is Kind.HANG:  # or it is only slow
            self._run.problems.append(Problem(3, f"{whole.sentence} --timeout gives it longer."))
        elif not whole.kind:
            if whole.ran:
                end = " Its sites pass, and rounding may do as much, so that is no finding."
                self._ends[survey.base] = end
        elif whole.ran and not all(self._panel.reference_is_right(one, True) for one in probes):
            self._ends[survey.base] = (
                " That fails nothing, since the latter's is not the one right result."
            )
        else:
            failure = WholeFailure(source, survey.sizes.shapes(survey.base), whole)
            again = functools.partial(self._wholes.again, survey.base)
            finding = self._blame.of_whole(failure, survey.planned[0].site, again)
            finding.add_context(f"It affects the model's file {str(source.path)!r}{whole.where}.")
            self._add(finding)

    def _explained_by_sites(self, whole: Whole) -> bool:
        failures = [one for _, struck in self._struck.values() for _, one in struck]
        here = [one.judged for one in failures if one.sized.point == self._survey.base]
        if not whole.ran:  # wrong values at a site cannot keep a model from running
            return any(judged.kind is not Kind.WRONG_VALUES for judged in here)
        if results.not_finite(whole.results):  # or a known small error would excuse any NaN
            return any(results.not_finite(judged.results) for judged in here)
        return bool(here)

    def _note_wholes(self) -> None:
        for point, whole in self._wholes.done.items():
            if (note := whole.sentence + self._ends.get(point, "")) not in self._run.notes:
                self._run.notes.append(note)

    def _add(self, finding: Finding) -> None:
        if not any(finding is other for other in self._run.findings):
            self._run.findings.append(finding)


def _note(site: Site, note: str) -> None:
    if note not in site.why:
        site.why = "; ".join(filter(None, [site.why, note]))
