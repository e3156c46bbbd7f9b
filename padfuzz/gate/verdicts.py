"""What became of each site of one model on one backend."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.gate import affected
from padfuzz.gate.attribution import Attributor
from padfuzz.gate.failures import SiteFailure
from padfuzz.gate.judging import Judgement
from padfuzz.gate.site_runner import Attempt, SiteRunner
from padfuzz.gate.whole import WholeRuns
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind
from padfuzz.model.result import Result, Run, Site, Suspect, Verdict, pooled
from padfuzz.sites.probe import Probe
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan, Sized

_WORST_FIRST = (
    Verdict.NEW,
    Verdict.CHANGED,
    Verdict.NOT_RUN,
    Verdict.FLAKY,
    Verdict.KNOWN,
    Verdict.PASSING,
)


class SizeTested(NamedTuple):
    """One site at one size, on one backend."""

    sized: Sized
    attempts: list[Attempt]


Tested = Sequence[Sequence[SizeTested]]  # for each site


class Attributed(NamedTuple):
    finding: Finding
    failures: list[SiteFailure]


class Verdicts:
    def __init__(
        self,
        run: Run,
        survey: SitePlan,
        label: str,
        sites: SiteRunner,
        attributor: Attributor,
        whole_runs: WholeRuns,
    ) -> None:
        self._run = run
        self._survey = survey
        self._label = label
        self._sites = sites
        self._runner = sites.runners[label]
        self._attributor = attributor
        self._whole_runs = whole_runs
        self.attributed: dict[str, Attributed] = {}  # by the finding's id

    def settle(self, tested: Tested) -> list[Result]:
        """A result for each site."""
        rows: list[list[Result]] = [[] for _ in tested]
        failures = []
        for position, sizes in enumerate(tested):
            failures += self._failures(position, sizes, rows[position])
        failures.sort(key=lambda failure: math.prod(failure.shape))
        # A finding's status is final only once all the failures have been attributed.
        findings = [self._attribute(failure) for failure in failures]
        for failure, finding in zip(failures, findings):
            rows[failure.position].append(self._result(failure, finding))
        for attributed in self.attributed.values():
            self._describe(attributed.finding, attributed.failures, tested)
        return [self._worst(own, planned.site) for own, planned in zip(rows, self._survey.planned)]

    def _worst(self, rows: Sequence[Result], site: Site) -> Result:
        if not rows:
            return Result("", self._label, Verdict.NOT_RUN, site.why)
        return min(rows, key=lambda result: _WORST_FIRST.index(result.verdict))

    def _failures(
        self, position: int, sizes: Sequence[SizeTested], rows: list[Result]
    ) -> list[SiteFailure]:
        """A site's failures. The results of its other attempts are added to `rows`."""
        planned = self._survey.planned[position]
        site = planned.site
        label = self._label
        if len(sizes) < len(planned.tests):
            rows.append(Result("", label, Verdict.NOT_RUN, "interrupted"))
        failures = []
        for sized, attempts in sizes:
            for number, (subject, judgement) in enumerate(attempts):
                is_probe = isinstance(subject, Probe)
                if is_probe and judgement.kind is Kind.REFUSED and self._sites.named:
                    judgement = self._refusal_in_whole(judgement, sized.point)
                _add_note(site, judgement.note)
                if judgement.kind and subject is not None:
                    failures.append(SiteFailure(position, site, sized, subject, judgement))
                elif judgement.ran:
                    rows.append(Result("", label, Verdict.PASSING, judgement.detail, compared=True))
                elif is_probe or number == 0:
                    rows.append(Result("", label, Verdict.NOT_RUN, judgement.detail))
                else:  # the later cases only add neighbours to the first
                    _add_note(site, f"{label} ran it without its neighbours")
        return failures

    def _refusal_in_whole(self, refusal: Judgement, point: Point) -> Judgement:
        """Judge a refused probe again: a runtime that runs the whole model can run its nodes."""
        done = self._whole_runs.done
        if point not in done and not all(one.ran for one in done.values()):
            return refusal
        whole = self._whole_runs.at(point)
        if not whole.ran or whole.kind:
            return refusal
        note = f"{self._label} runs it only as part of the whole model"
        detail = "the whole model agrees" if whole.agrees else f"cut out, it {refusal.detail}"
        return Judgement(detail=detail, ran=whole.agrees, note=note)

    def _attribute(self, failure: SiteFailure) -> Finding | None:
        """Find a failure's finding, and count it."""
        finding = self._attributor.of_site(failure)
        counts = self._sites.backends[self._label].discrepancies
        if finding:
            attributed = self.attributed.setdefault(finding.id, Attributed(finding, []))
            attributed.failures.append(failure)
            if finding.status is Status.KNOWN:
                counts.known += 1
            else:
                counts.findings += 1
        elif trial := failure.judgement.trial:
            self._run.suspects = pooled([*self._run.suspects, Suspect.of(self._label, trial)])
            counts.suspects += 1
        counts.seen = counts.known + counts.findings + counts.suspects
        return finding

    def _result(self, failure: SiteFailure, finding: Finding | None) -> Result:
        judgement = failure.judgement
        result = Result("", self._label, Verdict.NOT_RUN, judgement.detail)
        result.compared = bool(judgement.checks)
        if finding:
            result.finding = finding.id
            flaky = finding.flaky and finding.status is Status.KNOWN
            result.verdict = Verdict.FLAKY if flaky else Verdict(finding.status)
        return result

    def _describe(self, finding: Finding, failures: Sequence[SiteFailure], tested: Tested) -> None:
        """Add a finding to the run, with the nodes and sizes that it affects."""
        by_site: dict[int, list[SiteFailure]] = {}
        for failure in sorted(failures, key=self._order):
            by_site.setdefault(failure.position, []).append(failure)
        passing = {position: _passing(tested[position]) for position in by_site}
        nodes = [
            affected.node(self._survey, self._label, by_site[at], passing[at]) for at in by_site
        ]
        finding.affects += nodes
        self._add(finding)
        first = min(failures, key=self._order)
        with contextlib.suppress(OutOfTime):
            self._sites.reference.budget.check()  # after an interrupt, shrinking needs the time
            nodes[0].whole = self._effect_on_outputs(first)
            if all(map(self._is_masked, failures)):
                for node in nodes:
                    node.masked = True
            if finding.status is not Status.KNOWN:
                nodes[0].pattern = self._size_pattern(first, passing[first.position])

    def _order(self, failure: SiteFailure) -> tuple[bool, int, int]:
        """The model's first node comes first, at the first size that an input led to."""
        sized = failure.sized
        return bool(sized.grown), failure.position, self._survey.points.index(sized.point)

    def _size_pattern(self, first: SiteFailure, passing: Sequence[Point]) -> str:
        slow = self._survey.source.costly or self._runner.contract.pace == "slow"
        if slow or first.sized.grown or not passing:
            return ""
        fails = functools.partial(self._fails, first.position)
        return affected.size_pattern(self._survey, passing[0], fails)

    def _is_masked(self, failure: SiteFailure) -> bool:
        """Whether the whole model was seen to be right, at the size at which a site is not."""
        if failure.sized.grown or not self._whole_runs.at(failure.sized.point).agrees:
            return False
        subject = failure.subject
        return not isinstance(subject, Probe) or self._sites.reference_is_right(subject)

    def _fails(self, position: int, point: Point) -> bool:
        try:
            attempts = self._sites.test(self._survey.test(position, point))[self._label]
        except BadInput:
            return True
        return any(attempt.judgement.kind for attempt in attempts)

    def _effect_on_outputs(self, failure: SiteFailure) -> str:
        whole = self._whole_runs.at(failure.sized.point)
        subject = failure.subject
        if not whole.ran:
            conclusion = ""
        elif not whole.agrees:
            conclusion = " So a difference reaches the outputs."
        elif failure.sized.grown:
            conclusion = " These made-up inputs do not lead to the size that fails."
        elif isinstance(subject, Probe) and not self._sites.reference_is_right(subject):
            conclusion = " That proves nothing, since both get this site wrong."
        else:
            conclusion = " On these made-up inputs, the difference does not reach the outputs."
        return whole.sentence + conclusion

    def _add(self, finding: Finding) -> None:
        if not any(finding is other for other in self._run.findings):
            self._run.findings.append(finding)


def _passing(sizes: Sequence[SizeTested]) -> list[Point]:
    """The points at which a site ran, and showed no bug at all."""
    failing = set()
    for sized, attempts in sizes:
        judgements = [attempt.judgement for attempt in attempts]
        if any(one.kind for one in judgements) or not any(one.ran for one in judgements):
            failing.add(sized.point)
    points = dict.fromkeys(one.sized.point for one in sizes)
    return [point for point in points if point not in failing]


def _add_note(site: Site, note: str) -> None:
    if note not in site.why:
        site.why = f"{site.why}; {note}" if site.why else note
