"""Run one model whole at each of its sizes, and say who is to blame for each failure.

It has two steps, with the sites' verdicts between them. `run` makes the runs and returns the sizes
that went wrong, so that every site can be tested there too. `settle` then puts each failure down to
the export or the model (model_file.py), to a site's finding, or to a finding on the whole model.
"""

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence

from padfuzz.execute.source_function import SourceFunction
from padfuzz.gate import affected, judging, results, whole_notes
from padfuzz.gate.attribution import Attributor
from padfuzz.gate.comparing import WholeResult
from padfuzz.gate.failures import WholeFailure
from padfuzz.gate.model_file import ModelFileJudge, WholeOutcome, assess
from padfuzz.gate.site_runner import SiteRunner
from padfuzz.gate.verdicts import Attributed
from padfuzz.gate.whole import References, WholeRuns
from padfuzz.model.affected import Affected
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending
from padfuzz.model.result import Blame, Problem, Run, WholeRun, WholeVerdict
from padfuzz.sites import whole_sizes
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan

_LONGEST_PERIOD = 8  # of a model's strides; a longer pattern of sizes takes too many runs to show


def backends(sites: SiteRunner) -> list[str]:
    """Those that run models whole. Unless they were named, only ONNX Runtime on the CPU does."""
    runners = sites.runners.items()
    wanted = {label: one for label, one in runners if sites.named or label == "onnxruntime"}
    return [label for label, runner in wanted.items() if runner.takes_models]


class WholeCheck:
    def __init__(
        self,
        run: Run,
        survey: SitePlan,
        sites: SiteRunner,
        tolerance: float | None,
        function: SourceFunction | None,
    ) -> None:
        self._run = run
        self._survey = survey
        self._sites = sites
        self._tolerance = tolerance
        self._function = function
        self._references = References(survey, sites.reference, tolerance, function)
        self._without_source = References(survey, sites.reference, tolerance)
        self._file = ModelFileJudge(self._references, sites)
        self._runs = {
            label: WholeRuns.of_backend(self._references, sites.runners[label])
            for label in backends(sites)
        }
        self._points: list[Point] = []  # those that have been run
        self._no_inputs = ""  # why none could be made up
        self._wrongly_exported: list[Point] = []
        self._rows: list[WholeRun] = []

    def against_reference(self, label: str) -> WholeRuns:
        """Runs that show what a site's bug does to the outputs, with no export's bug in the way."""
        if self._function:
            return WholeRuns.of_backend(self._without_source, self._sites.runners[label])
        return self._runs.get(label) or WholeRuns.of_backend(
            self._references, self._sites.runners[label]
        )

    def run(self) -> list[Point]:
        """Returns the sizes at which something differs. Raises OutOfTime."""
        for point in self._planned_points():
            try:
                right = self._references.at(point)
            except (BadInput, LookupError, TypeError, ValueError) as why:
                self._no_inputs = str(why)
                continue
            wholes = [runs.at(point) for runs in self._runs.values()]
            self._sites.reference.budget.check()
            self._points.append(point)
            if right.outcome.ending is Ending.HANG or any(one.kind is Kind.HANG for one in wholes):
                break  # each further size would wait as long, and the run is not green anyway
        return [point for point in self._points if self._differs(point)]

    def settle(
        self, attributed: Mapping[str, Sequence[Attributed]], attributors: Mapping[str, Attributor]
    ) -> None:
        """Enter the results in the run. `attributed` has each backend's findings on sites."""
        if self._source_never_runs():
            return
        with contextlib.suppress(OutOfTime):
            for point in self._points:
                if self._references.at(point).outcome.ending is Ending.OK:
                    self._settle_point(point, attributed, attributors)
                elif found := self._file.without_right_outputs(point):
                    self._add_for_file(point, found)
        if self._no_inputs:
            self._add_for_file(None, WholeOutcome(WholeVerdict.NOT_RUN, self._no_inputs))
        self._describe_findings()
        self._run.whole += self._rows
        self._run.notes += whole_notes.notes(self._rows)
        if self._wrongly_exported:
            with contextlib.suppress(OutOfTime):
                self._note_export()
        interrupted = self._sites.reference.budget.stop.is_set()
        if self._function and self._points and not (self._runs or self._rows or interrupted):
            path = self._survey.source.path
            self._run.notes.append(f"{path} matches its source on {self._sites.reference.title}.")

    def _planned_points(self) -> list[Point]:
        survey = self._survey
        if not isinstance(survey.source, OnnxSource):
            return []
        asked = self._function is not None or survey.sizes.given
        if not self._runs and not (asked and survey.planned):
            return []
        if survey.source.costly and not asked:
            return [survey.base]
        return whole_sizes.points(survey)

    def _differs(self, point: Point) -> bool:
        if self._references.at(point).outcome.ending is not Ending.OK:
            return self._survey.sizes.given
        compared = list(self._runs.values())
        if self._function:
            compared.append(self._file.export)
        return any(runs.at(point).verdict is not WholeVerdict.AGREES for runs in compared)

    def _source_never_runs(self) -> bool:
        """Then the function is taken to be wrong, and not the model."""
        outcomes = [self._references.at(point).outcome for point in self._points]
        if not (self._function and outcomes) or any(one.ending is Ending.OK for one in outcomes):
            return False
        model = str(self._survey.source.path)
        why = judging.without_outputs(outcomes[0]).detail
        text = (
            f"--source {self._function.label}: at every size tried of {model}, the function {why}"
        )
        self._run.problems.append(Problem(BadInput.status, text, model))
        return True

    def _settle_point(
        self,
        point: Point,
        attributed: Mapping[str, Sequence[Attributed]],
        attributors: Mapping[str, Attributor],
    ) -> None:
        wholes = {label: runs.at(point) for label, runs in self._runs.items()}
        export = self._doubt_on_export(point, wholes.values())
        if export:
            self._add_for_file(point, export)
            if export.blame is Blame.EXPORT:
                self._wrongly_exported.append(point)
        for label, whole in wholes.items():
            finding = _site_finding(attributed[label], point, whole)
            if whole.verdict in (WholeVerdict.AGREES, WholeVerdict.NOT_RUN):
                self._add(label, point, assess(whole, self._tolerance, None))
            elif export and self._is_the_exports(point, whole, export):
                continue
            elif finding:
                found = assess(whole._replace(verdict=WholeVerdict.FAILS), self._tolerance, None)
                detail = f"{found.detail}. A padding site fails at this size"
                found = found._replace(detail=detail, blame=Blame.RUNTIME)
                self._add(label, point, found).finding = finding.id
            elif export and whole.ran:  # the runtime or the export: nothing tells which
                if whole.verdict is WholeVerdict.FAILS:
                    self._add(label, point, assess(whole, self._tolerance, None))
            else:
                self._settle_runtime(label, point, whole, attributors[label])

    def _doubt_on_export(self, point: Point, wholes: Iterable[WholeResult]) -> WholeOutcome | None:
        # One runtime that gives what the source does shows that the file can.
        if not self._function or any(one.verdict is WholeVerdict.AGREES for one in wholes):
            return None
        found = self._file.against_source(point)
        return None if found.verdict is WholeVerdict.AGREES else found

    def _is_the_exports(self, point: Point, whole: WholeResult, export: WholeOutcome) -> bool:
        """Whether a wrong export accounts for a runtime's failure. It explains no crash."""
        if export.verdict is WholeVerdict.FAILS:
            return whole.ran or (whole.kind is Kind.REFUSED and not self._file.export.at(point).ran)
        return whole.ran and self._file.source_varies(point)

    def _settle_runtime(
        self, label: str, point: Point, whole: WholeResult, attributor: Attributor
    ) -> None:
        """A runtime differs from right outputs, and none of its sites fails."""
        text = whole.text.rstrip(".")
        if whole.kind is Kind.HANG:  # or it is only slow
            detail = f"{text}. --timeout gives it longer"
            self._add(label, point, WholeOutcome(WholeVerdict.UNDECIDED, detail))
        elif whole.ran and not self._function and self._reads_a_site_otherwise(label, point):
            detail = (
                f"{text}. The two differ at a site, where {label} is right, so that shows nothing"
            )
            self._add(label, point, WholeOutcome(WholeVerdict.NOT_RUN, detail))
        else:
            row = self._add(label, point, assess(whole, self._tolerance, Blame.RUNTIME))
            if whole.kind:
                self._add_finding(row, point, whole, attributor)

    def _reads_a_site_otherwise(self, label: str, point: Point) -> bool:
        """Whether the reference gets a site wrong, or takes another sound reading of it."""
        probes = self._survey.probes(point)
        return any(self._sites.differs_from_reference(label, probe) for probe in probes)

    def _add_finding(
        self, row: WholeRun, point: Point, whole: WholeResult, attributor: Attributor
    ) -> None:
        right = self._references.at(point)
        failure = WholeFailure(right.model, right.shapes, whole)
        again = functools.partial(self._runs[row.backend].again, point)
        finding = attributor.of_whole(failure, row, again)
        if self._function:
            finding.why = "The model's source gives the expected outputs."
            row.detail += ". The runtime is to blame"
        row.finding = finding.id
        if not any(finding is other for other in self._run.findings):
            self._run.findings.append(finding)

    def _describe_findings(self) -> None:
        """List on each finding of the whole model the sizes that fail and those that pass."""
        for finding in self._run.findings:
            own = [row for row in self._rows if finding.id in row.shown]
            if not own:
                continue
            rows = [row for row in self._rows if row.backend == finding.backend and row.sizes]
            model = Affected(own[0].model, whole=whole_notes.sentence(own[0]))
            model.failing = [row.sizes for row in own if row.sizes]
            model.passing = [row.sizes for row in rows if row.verdict is WholeVerdict.AGREES]
            finding.affects.append(model)

    def _note_export(self) -> None:
        """Say what the sizes at which the export is wrong have in common."""
        survey = self._survey
        start = f"{survey.source.path} differs from its source"
        export = self._file.export
        right = [p for p in self._points if export.at(p).verdict is WholeVerdict.AGREES]
        if self._wrongly_exported == self._points:
            advice = "Check that the function has the file's weights, and its outputs in order."
            self._run.notes.append(f"{start} at every size tried. {advice}")
        elif right and not survey.source.costly and survey.period <= _LONGEST_PERIOD:

            def fails(point: Point) -> bool:
                self._sites.reference.budget.check()
                return export.at(point).verdict is WholeVerdict.FAILS

            if pattern := affected.size_pattern(survey, right[0], fails):
                self._run.notes.append(f"{start} only at some sizes. {pattern}")

    def _add_for_file(self, point: Point | None, found: WholeOutcome) -> None:
        """What is wrong with the file is wrong on every backend, even one that takes no model."""
        everywhere = self._function is not None or found.verdict is not WholeVerdict.NOT_RUN
        for label in self._sites.runners if everywhere else self._runs:
            self._add(label, point, found)

    def _add(self, label: str, point: Point | None, found: WholeOutcome) -> WholeRun:
        survey = self._survey
        sizes = "" if point is None else survey.sizes.words(point)
        row = WholeRun(str(survey.source.path), label, sizes, **found._asdict())
        # The sites alone may speak for a model, unless it has none or the user asked for more.
        asked = self._function is not None or self._tolerance is not None or not survey.planned
        if row.verdict is WholeVerdict.NOT_RUN and asked:
            row.verdict = WholeVerdict.UNDECIDED
        self._rows.append(row)
        return row


def _site_finding(
    attributed: Sequence[Attributed], point: Point, whole: WholeResult
) -> Finding | None:
    """A finding on a site that fails at this size, in a way that can account for `whole`."""
    found = []
    for finding, failures in attributed:
        here = [one.judgement for one in failures if one.sized.point == point]
        if not whole.ran:  # wrong values at a site cannot keep a model from running
            here = [one for one in here if one.kind is not Kind.WRONG_VALUES]
        elif results.not_finite(whole.results):  # or a known small error would excuse any NaN
            here = [one for one in here if results.not_finite(one.results)]
        if here:
            found.append(finding)
    return min(found, key=lambda finding: finding.status is Status.KNOWN, default=None)
