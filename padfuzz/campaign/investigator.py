"""One backend's way from a discrepancy or a corpus entry to a finding. Every job shares it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from padfuzz.execute.budget import REPORTING, SHRINKING
from padfuzz.execute.runner import Runner
from padfuzz.execute.verify import VERIFIED, verify
from padfuzz.model import edit, values
from padfuzz.model.case import Case, threads
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import Kind, Trial, mismatch
from padfuzz.model.order import order
from padfuzz.model.outcome import Ending, Source
from padfuzz.model.support import obligation
from padfuzz.report import repro, words
from padfuzz.report.grids import grids
from padfuzz.report.text import describe, gist
from padfuzz.triage import review
from padfuzz.triage.bench import Bench
from padfuzz.triage.cause import Cause
from padfuzz.triage.review import Review
from padfuzz.triage.symptom import fingerprint, sort
from padfuzz.triage.triage import Triage


class Investigator:
    def __init__(self, runner: Runner, salt: str = "") -> None:
        self.runner, spec = runner, runner.spec
        self.triage = Triage(
            self._bench, spec.name + f"=={spec.release}" * bool(spec.release), salt
        )
        self._patient = runner.budget.until(SHRINKING)
        self._short = replace(self._patient, short=True)
        self._pause: Callable[[], None] | None = None
        self._reporting = runner.budget.until(REPORTING)

    def _bench(self) -> Bench:
        runner, timing = self.runner, self.runner.timing
        return Bench(
            self._run, runner.contract, timing.pace, timing.restarts_quickly, runner.fragile
        )

    def _run(
        self, cases: Sequence[Case], fresh: bool = False, patient: bool = False
    ) -> list[Trial]:
        self._patient.check()
        if self._pause and cases:
            self._pause()
        if fresh:
            self.runner.refresh()
        return self.runner.trials(cases, self._patient if patient else self._short)

    def investigate(
        self, lead: Trial, shrink: bool = True, pause: Callable[[], None] | None = None
    ) -> tuple[str, list[Finding]]:
        """The id of its cause ("" if it was none), and the findings that are new or revised.

        Raises OutOfTime, and then the discrepancy stays in the queue. `pause` comes between runs.
        """
        self._pause = pause
        try:
            cause = self.triage.investigate(lead, shrink)
        finally:
            self._pause = None
        revised, self.triage.revised = self.triage.revised, {}
        return cause.id if cause else "", [self._report(one, lead) for one in revised.values()]

    def _report(self, cause: Cause, lead: Trial) -> Finding:
        if cause.reported:
            return self._outline(cause)
        cause.reported = True
        finding = self._verified(cause)
        if (
            cause.kind is Kind.HANG
            and finding.repro_status != VERIFIED
            and not (cause.case.after or cause.flaky or cause.case == lead.case)
        ):
            # Shrinking, which does not wait long, may have slid to a case that is only slow.
            cause.trial, cause.minimal = replace(lead, earlier=None), False
            finding = self._verified(cause)
        if self.runner.contract.rewrites and finding.repro_status != VERIFIED:
            return self._showable(cause) or finding
        return finding

    def _showable(self, cause: Cause) -> Finding | None:
        """A repro shows a rewritten model on a runtime, which may refuse the smallest one."""
        with contextlib.suppress(OutOfTime):
            for trial in self._run(sorted((case for case, _ in cause.fits), key=order)[:4]):
                other = replace(cause, trial=trial, minimal=False)
                if (
                    trial.kind is cause.kind
                    and (found := self._verified(other)).repro_status == VERIFIED
                ):
                    cause.trial, cause.minimal = trial, False
                    return found
        return None

    def _verified(self, cause: Cause) -> Finding:
        finding = self._finding(cause, probe=True)
        finding.repro_status = verify(self.runner, finding.repro, cause.trial, self._reporting)
        return finding

    def _outline(self, cause: Cause) -> Finding:
        """What a finding says of where its fault shows."""
        named = cause.diagnosis
        return Finding(
            cause.id,
            self.runner.spec.label,
            cause.kind,
            named.name if named else None,
            Status.NEW,
            cause.case,
            trigger=words.trigger(cause.trigger, cause.kind, self.runner.contract),
            conditions=cause.trigger,
            mistake=cause.mistake,
            nearest_pass=next(iter(cause.passes), None),
            passes=[] if cause.flaky else list(cause.passes),
            fits=[case for case, _ in cause.fits],
            outputs=[output for _, output in cause.fits],
            failed=cause.failed,
            runs=cause.runs,
            minimal=cause.minimal,
        )

    def _finding(self, cause: Cause, probe: bool) -> Finding:
        finding, trial, named = self._outline(cause), cause.trial, cause.diagnosis
        if trial.outcome.early:  # the wait that it names was only that of shrinking
            trial = replace(
                trial, outcome=replace(trial.outcome, message=_ENDLESS[trial.outcome.runaway])
            )
        source, message = self._source(trial.case), trial.outcome.message
        levels = [*self._levels(cause), *self._threads(cause)] if probe else []
        finding.summary = words.summary(self.runner.spec.name, trial, named.words if named else "")
        finding.why, finding.call = words.why(trial, self.runner.contract), words.call(source)
        finding.remarks = [*words.remarks(trial), *levels, *(self._worst(cause) if probe else [])]
        finding.remarks += words.examples(cause.trigger, finding.fits, finding.passes)
        finding.output, finding.grids = fingerprint(trial), grids(trial)
        finding.message = gist(message) if trial.fatal else message
        finding.log = message if trial.fatal else self._log(trial) if probe else ""
        finding.log *= finding.log != finding.message
        finding.repro = self.repro(trial, cause.flaky, levels)
        finding.model, finding.imports = source.model.hex(), list(source.uses)
        return finding

    def _log(self, trial: Trial) -> str:
        with contextlib.suppress(OutOfTime):
            if not trial.case.after and trial.case.observe != "sample":
                return self.runner.transcript(trial.case, self._reporting)
        return ""

    def _threads(self, cause: Cause) -> list[str]:
        count = threads(cause.case)
        with contextlib.suppress(OutOfTime):
            alone = edit.with_option(cause.case, "threads", None)
            runs = 1 if cause.case.observe == "sample" else _ON_ONE_THREAD
            if count > 1 and all(trial.passed for trial in self._run([alone] * runs)):
                return [f"It needs threads: it fails on {count}, and passed {runs} times on one."]
        return []

    def repro(self, trial: Trial, flaky: bool = False, remarks: Sequence[str] = ()) -> str:
        runner, case = self.runner, trial.case
        about = runner.environment
        title = words.summary(f"{about.library or runner.spec.name} {about.version}", trial, "")
        may_refuse = not obligation(case, runner.contract)
        earlier = list(map(self._source, case.after))
        heading = "\n".join([title, *remarks])
        return repro.script(
            trial, self._source(case), heading, may_refuse, runner.timeout, flaky, earlier
        )

    def _source(self, case: Case) -> Source:
        try:
            return self.runner.describe(case, self._reporting)
        except OutOfTime:
            return Source()

    def _levels(self, cause: Cause) -> list[str]:
        levels = self.runner.contract.options.get("optimiser", ())
        with contextlib.suppress(OutOfTime):
            if levels and not cause.flaky and cause.case.observe != "sample":
                trials = self._run(
                    [edit.with_option(cause.case, "optimiser", one) for one in levels]
                )
                failing = [
                    one for one, trial in zip(levels, trials) if sort(trial) == sort(cause.trial)
                ]
                passing = [one for one, trial in zip(levels, trials) if trial.passed]
                if failing and len(failing) + len(passing) == len(levels):
                    return [words.levels(failing, passing)]
        return []

    def _worst(self, cause: Cause) -> list[str]:
        """The smallest value that is rounded may understate what rounding does to others."""
        case = cause.case
        errors: list[tuple[int, int]] = []
        if not (
            cause.diagnosis and cause.diagnosis.name == "precision-lost" and "int" in case.dtype
        ):
            return []
        specials = values.specials(case.dtype)
        cases = [edit.with_fill(case, at, value) for at in edit.fills(case) for value in specials]
        with contextlib.suppress(OutOfTime):
            for trial in self._run([*cases, *(case._but(data=(value,)) for value in specials)]):
                found = mismatch(trial) if trial.kind and cause.explains(trial) else None
                if found and found.actual is not None and found.wrong is not None:
                    errors += zip(
                        found.expected[0].cells[found.wrong].tolist(),
                        found.actual[found.wrong].tolist(),
                    )
        worst = sorted(errors, key=lambda pair: -abs(pair[0] - pair[1]))[:1]
        return [f"The largest error seen: {right} becomes {wrong}." for right, wrong in worst]

    # The corpus.

    def on_record(self, entry: Entry) -> bool:
        return review.on_record(entry, self.runner.spec.name, self.runner.environment.version)

    def recall(self, entry: Entry) -> Review:
        """Of an entry of this backend's. One whose fault is fixed now guards against its return."""
        version = self.runner.environment.version
        if self.on_record(entry):
            return review.recall(self.triage, entry, version)
        return review.guard(self.triage, entry)

    def conclude(self, entry: Entry, recalled: Review) -> Finding | None:
        """Call this once every entry has been recalled."""
        record, version = entry.known, self.runner.environment.version
        assert record is not None
        if self.on_record(entry):
            review.check_bounds(self.triage, entry, recalled, version)
        cause, status = recalled.cause, recalled.status
        if status is None:
            return None
        if cause and cause.trial.kind:
            finding = (
                self._verified(cause) if status is Status.CHANGED else self._finding(cause, False)
            )
            finding.repro_status = (
                finding.repro_status or "not verified in this run: the fault was already on record"
            )
        else:
            finding = Finding(
                record.id,
                self.runner.spec.label,
                record.kind,
                record.diagnosis,
                status,
                entry.case,
                record.summary,
                conditions=record.trigger,
                failed=0 if cause else 1,
                runs=cause.runs if cause else 1,
                supported=not recalled.lost,
            )
        finding.status, finding.link, finding.sightings = status, record.link, 0
        about = describe(recalled.about) if recalled.about else ""
        if status is Status.FIXED:
            refused = (
                recalled.trial.outcome.ending is Ending.REFUSED and record.kind is Kind.REFUSED
            )
            now = "The contract now allows this" if refused else f"No longer happens on {version}"
            finding.summary = f"{now}: {record.summary}"
        elif status is Status.CHANGED:
            if recalled.lost:
                finding.summary = f"{self.runner.spec.name} no longer supports a case."
                finding.message = recalled.trial.outcome.message
            finding.summary += f" The corpus records {recalled.change.format(about)}."
        elif about:
            finding.remarks.append(f"Partly fixed: the recorded case, {about}, now passes.")
        return finding


_ON_ONE_THREAD = 50  # runs
_ENDLESS = {False: "gave no answer", True: "kept allocating memory"}
