"""Run one backend's triage, and publish what it finds. Every job shares this."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from padfuzz.campaign.baseline import Baseline
from padfuzz.campaign.writeup import Writer
from padfuzz.execute.budget import REPORTING, SHRINKING, Budget
from padfuzz.execute.runner import Runner, Unfinished
from padfuzz.model.case import Case
from padfuzz.model.comparison import is_whole
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import ASSESSED, UPSTREAM, Entry, Finding, Status
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.report.text import describe
from padfuzz.triage.bucket import Failure
from padfuzz.triage.fault import Fault
from padfuzz.triage.history import hangs
from padfuzz.triage.naming import Namer
from padfuzz.triage.review import Review
from padfuzz.triage.steps import BackendInfo, Request
from padfuzz.triage.triage import Triage


class Investigator:
    def __init__(
        self,
        runner: Runner,
        salt: str = "",
        baseline: Runner | None = None,
        shrink: bool = True,
        explore: bool = True,
        eager: bool = True,
    ) -> None:
        """Unless it is `eager`, it verifies a repro last, and recalls an entry only if needed."""
        self._eager = eager
        self.runner = runner
        spec = runner.spec
        self.baseline = Baseline(runner, baseline) if baseline else None
        self._backend_info = BackendInfo(
            runner.contract, runner.timing.pace, runner.forks, bool(baseline), runner.pins
        )
        namer = Namer(f"{spec.name}=={spec.release}" if spec.release else spec.name, salt)
        self.triage = Triage(self._backend_info, namer, shrink, explore)
        self._asked_about = not explore  # so a known fault gets a whole report too
        self._writer = Writer(runner)
        self._budget = runner.budget.until(SHRINKING)
        self._verdicts: dict[Review, object] = {}  # as last published
        self._on_baseline: dict[Case, str] = {}

    def review(self, entry: Entry) -> Review:
        """Queue the recall of one of this backend's entries, or leave it until it matters."""
        assert entry.known is not None
        spec = self.runner.spec
        version = self.runner.environment.version
        review = Review(entry, entry.known, version, entry.accepted, spec.builtin)
        review.build = self.runner.environment.build
        review.same_build = spec.is_same_build(version, entry.known.version)
        if review.same_build and not self._eager:
            self.triage.dormant.reviews.append(review)
        else:
            self.triage.unrecalled.append(review)
        self._verdicts[review] = None
        return review

    def resume(self, finding: Finding) -> None:
        """A finding from earlier in the run is recalled as an entry is, and keeps its status."""
        record = finding.record(self.runner.spec.name, self.runner.environment.version)
        entry = Entry(finding.id, finding.case, record)
        known = finding.status is Status.KNOWN
        review = Review(entry, record, record.version, accepted=known, earlier=finding)
        review.build = record.build
        self.triage.unrecalled.append(review)

    def compare(self, trials: Sequence[Trial], budget: Budget) -> None:
        if self.baseline:
            self.baseline.mark(trials, budget)

    def hurry(self) -> list[Finding]:
        """The time is up, so report what can be reported with hardly any more runs."""

        def is_new(trial: Trial) -> bool:
            if self.baseline is None:
                return True
            with contextlib.suppress(OutOfTime):
                self.baseline.mark([trial], self._budget.until(REPORTING), thorough=True)
                return not trial.inherited
            return False

        self.triage.hurry(is_new)
        return self.findings()

    def step(self) -> list[Finding]:
        """Make the next few runs. Returns the findings that are new or revised.

        Raises OutOfTime, and then nothing is lost.
        """
        self._backend_info.pace = self.runner.timing.pace
        return self.findings() if self.triage.jobs.step(self._run) else []

    def finish(self) -> list[Finding]:
        """Take every step that is due."""
        found = []
        while self.triage.jobs.stage() is not None:
            found += self.step()
        return found

    def findings(self) -> list[Finding]:
        """The findings that are new or revised since the last call."""
        triage = self.triage
        found = []
        revised, triage.revised = triage.revised, {}
        for review, published in self._verdicts.items():
            if review.trial and review not in triage.unrecalled:
                verdict = self._verdicts[review] = review.verdict(triage.faults)
                if verdict.status and (verdict != published or review.fault in revised):
                    found.append(self._reviewed(review))
        reviewed = {review.fault for review in self._verdicts}
        for fault in revised:
            if fault not in reviewed and not fault.record and fault.trial.kind:
                found.append(self._new(fault))
        return found

    def _new(self, fault: Fault) -> Finding:
        complete = self._eager or fault.complete
        finding = self._writer.finding(fault, self.triage.faults, probe=complete)
        finding.complete = complete
        for review in self._verdicts:
            if review.record.id == fault.id and not review.live:
                finding.was_fixed_in = review.record.fixed_in
        if self.baseline and fault.case not in self._on_baseline:
            budget = replace(self._budget.until(REPORTING), short=hangs(fault.trial))
            with contextlib.suppress(OutOfTime):
                self._on_baseline[fault.case] = self.baseline.did(fault.trial, budget)
        finding.before = self._on_baseline.get(fault.case, "")
        return finding

    def _run(self, request: Request) -> list[Trial]:
        budget = replace(self._budget, short=request.short_timeout)
        budget.check()
        if request.fresh:
            self.runner.refresh()
            if self.baseline:
                self.baseline.runner.refresh()
        if not request.cases:
            return []
        try:
            trials = self.runner.some(request.cases, budget)
        except Unfinished as end:
            if end.trials and end.trials[-1].outcome.early and not request.short_timeout:
                self.triage.file(Failure(end.trials[-1]))
            raise OutOfTime from None
        if self.baseline and not request.recorded:
            self.baseline.mark(trials, budget, request.thorough)
        return trials

    def _reviewed(self, review: Review) -> Finding:
        record, fault, trial = review.record, review.fault, review.trial
        status, change, about = review.verdict(self.triage.faults)
        assert status is not None and trial is not None
        if status is Status.KNOWN and not review.accepted:
            status = Status.NEW
        finding = recorded = Finding.of_entry(review.entry, self.runner.spec.label, status)
        if fault and fault.trial.kind:
            probe = status is Status.CHANGED or self._asked_about
            finding = self._writer.finding(fault, self.triage.faults, probe)
            finding.status = status
            _keep_recorded(finding, recorded, review, assessed=fault.assessment is not None)
        else:
            finding.failed, finding.runs = (0, fault.runs) if fault else (1, 1)
            regressed = {one.trial.case for one in review.regressed}
            finding.passes = [case for case in finding.passes if case not in regressed]
        if status is Status.FIXED:
            allowed = trial.outcome.ending is Ending.REFUSED and record.kind is Kind.REFUSED
            now = (
                "The contract now allows this"
                if allowed
                else f"No longer happens on {review.version}"
            )
            finding.summary = f"{now}: {record.summary}"
        elif status is Status.CHANGED:
            if review.lost == review.entry.case:
                finding.summary = f"{self.runner.spec.name} no longer supports a case."
                finding.title = finding.summary.rstrip(".")
                finding.message = trial.outcome.message
                finding.supported = False
            if not review.live:
                finding.was_fixed_in = record.fixed_in
            if review.change and is_whole(record.output):
                finding.before = f"The corpus has this result for its case: {record.output}"
            finding.add_context(f"The corpus records {change.format(about and describe(about))}.")
        elif fault and fault.case != review.entry.case:
            about = review.entry.case
            finding.notes.append(f"Partly fixed: the recorded case, {describe(about)}, now passes.")
        return finding


def _keep_recorded(finding: Finding, recorded: Finding, review: Review, assessed: bool) -> None:
    """Copy to a known fault's new finding what only its corpus entry knows."""
    title = finding.title
    # A title depends on the example, which only an assessment finds.
    if review.record.title and not (review.change or assessed):
        title = recorded.title
    for name in UPSTREAM if assessed else (*UPSTREAM, *ASSESSED):
        setattr(finding, name, getattr(recorded, name))
    finding.title = title
    if not review.change:
        finding.notes += recorded.notes
    if not (review.change or assessed) and recorded.summary:
        finding.summary = recorded.summary  # its conditions were tested when it was recorded
    finding.links = sorted({*recorded.links, *finding.links})
    finding.overwrites_memory |= recorded.overwrites_memory  # not every run is caught at it
