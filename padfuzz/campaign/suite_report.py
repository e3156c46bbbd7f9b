"""Enter one backend's runs of the suite in the Run: counts, news and what `accept` records."""

from collections import Counter
from collections.abc import Collection, Sequence

from padfuzz import suite
from padfuzz.campaign.changes import CaseRuns, Chain
from padfuzz.campaign.explaining import Explained, News
from padfuzz.model.comparison import PASSED, UNSUPPORTED, repeatable
from padfuzz.model.finding import Status
from padfuzz.model.result import Conformance, Problem, Result, Run, Suspect, Verdict, pooled
from padfuzz.report.text import count, describe
from padfuzz.store import resultsfile
from padfuzz.store.resultsfile import Results

_FAILING = (Verdict.NEW, Verdict.CHANGED)


class SuiteReport:
    def __init__(
        self, run: Run, label: str, cases: Sequence[CaseRuns], varying: Collection[Chain]
    ) -> None:
        self._run = run
        self._label = label
        self._backend = run.backends[label]
        self._cases = sorted(cases, key=lambda one: one.id)
        self._varying = varying
        self._verdicts = {one.id: one.verdict(varying) for one in cases}
        self._news = [one for one in self._cases if self._verdicts[one.id] in _FAILING]
        self._rows: dict[int, Result] = {}

    def enter(self) -> None:
        """Enter the counts and the news, which hold even if the run was interrupted."""
        for one in self._cases:
            self._count(one)
            if one.differing or one.flaky_fails:
                self._rows[one.id] = self._row(one)
        self._run.results += self._rows.values()

    def conclude(self, recorded: Results, named: bool) -> None:
        """Enter the results that `accept` records. The run must not have been interrupted."""
        run, backend = self._run, self._backend
        results = {one.id: one.result() for one in self._cases}
        whole = Results(backend.name, backend.version, backend.device, run.started, results)
        backend.results = resultsfile.dumps(whole)
        if named and not (backend.compared or backend.errors or self._news):
            why = (
                "it supports no case" if self._cases else "the suite has no case that --only allows"
            )
            run.problems.append(Problem(3, f"{self._label} compared nothing: {why}"))
        unrecorded = len(results.keys() - recorded.cases.keys())
        advice = f"`padfuzz accept {run.folder}` records"
        if run.baseline or not unrecorded:
            return
        if recorded.cases:
            cases = count(unrecorded, "new case")
            run.notes.append(f"{self._label}: {cases} had no recorded result. {advice} it.")
        else:
            run.notes.append(
                f"{self._label} has no recorded results, so any failure counts. {advice} them."
            )

    def news(self) -> dict[int, News]:
        return {
            one.id: News(one.trial, self._sentence(one) if one.before else "")
            for one in self._news
            if one.trial
        }

    def attribute(self, explained: Explained) -> None:
        """Account for each failing case, given the findings that its news has led to."""
        run = self._run
        counts = self._backend.discrepancies
        suspects = []
        for finding in explained.findings.values():
            finding.sightings = Counter(explained.of_case.values())[finding.id]
            run.findings.append(finding)
        for one in self._cases:
            finding_id = explained.of_case.get(one.id, "")
            if one.id in self._rows:
                self._rows[one.id].finding = finding_id
            if not any(seen.failed for seen in one.runs):
                continue
            counts.seen += 1
            if one.excused:
                counts.baseline += 1
                if one.trial and one.trial.uncompared:
                    run.uncompared.append(Suspect.of(self._label, one.trial))
            elif finding_id and explained.findings[finding_id].status is not Status.KNOWN:
                counts.findings += 1
            elif not finding_id and one.trial and one.trial.kind and self._is_unexplained(one):
                suspects.append(Suspect.of(self._label, one.trial))
            else:
                counts.known += 1
        counts.suspects = len(suspects)
        run.suspects += pooled(suspects)
        run.uncompared = pooled(run.uncompared)

    def _is_unexplained(self, one: CaseRuns) -> bool:
        """News that has no finding, or a failure that came once where nothing is known to vary."""
        if self._verdicts[one.id] is Verdict.FLAKY:
            return not one.among(self._varying)
        return self._verdicts[one.id] in _FAILING

    def _count(self, one: CaseRuns) -> None:
        subject = one.chain[0] if len(one.chain) == 1 else "chains"
        counts = self._backend.conformance.setdefault(subject, Conformance())
        if any(seen.failed for seen in one.runs):
            counts.failed += 1
        elif one.runs[-1].kind == PASSED:
            counts.passed += 1
        elif one.runs[-1].kind == UNSUPPORTED:
            counts.unsupported += 1

    def _row(self, one: CaseRuns) -> Result:
        verdict, case = self._verdicts[one.id], suite.load()[one.id]
        row = Result(case.name, self._label, verdict, f"{describe(case.case)}: {self._change(one)}")
        row.compared = any(
            seen.output.shape is not None or seen.kind == PASSED for seen in one.runs
        )
        row.fails = verdict in _FAILING or (verdict is Verdict.FIXED and self._run.strict)
        return row

    def _change(self, one: CaseRuns) -> str:
        now = str(repeatable(one.differing or one.runs))
        if one.flaky_fails:
            now += f" in all of {len(one.runs)} runs"
        elif not one.steady:
            now += f" in {len(one.differing)} of {len(one.runs)} runs"
        if one.before is None:
            return now
        source = "the baseline gives" if self._run.baseline else "recorded as"
        return f"{source} `{one.before}`, now `{now}`"

    def _sentence(self, one: CaseRuns) -> str:
        case = suite.load()[one.id]
        return f"Case {one.id} of the suite, {describe(case.case)}: {self._change(one)}."
