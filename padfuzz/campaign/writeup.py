"""Write a fault up as a finding: its sentences, its grids and a repro that has been run."""

import contextlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from padfuzz.campaign.varying import Varier
from padfuzz.execute.budget import REPORTING
from padfuzz.execute.debugger import native_stack
from padfuzz.execute.runner import Runner
from padfuzz.execute.verify import VERIFIED, verify
from padfuzz.model import edit, rewrites, values
from padfuzz.model.case import Case, threads
from padfuzz.model.comparison import observe, repeatable
from padfuzz.model.diagnosis import Diagnosis
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Finding, Status, Variation
from padfuzz.model.judge import Trial, mismatch
from padfuzz.model.order import order
from padfuzz.model.outcome import FilledScript
from padfuzz.model.signature import overwrote_memory
from padfuzz.model.support import obligation
from padfuzz.report import onnx_data, repro, spellings, titles, triggers, variations, words, working
from padfuzz.report.conditions import Experiments, Tried, fails_alike
from padfuzz.report.grids import grids
from padfuzz.report.text import gist
from padfuzz.triage.fault import Fault, Region
from padfuzz.triage.naming import links

_ON_ONE_THREAD = 50  # runs
_ON_RECORD = "not verified in this run: the fault was already on record"
_STOPPED = "padfuzz ended the call for its memory. If it needs that much, raise --max-memory."
_NOT_YET = "not verified yet"


class _Words(NamedTuple):
    title: str
    summary: str
    rows: list[Variation]


class Writer:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._budget = runner.budget.until(REPORTING)
        self._drafts: dict[tuple[Fault, bool], Finding] = {}
        self._worded: dict[Hashable, _Words] = {}
        self._variers: dict[tuple[Fault, Case], Varier] = {}
        self._sources: dict[tuple[Case, str], FilledScript] = {}

    def finding(self, fault: Fault, faults: Sequence[Fault], probe: bool = True) -> Finding:
        """The finding, with all that is known so far. With `probe` it makes further runs, once."""
        if (fault, probe) not in self._drafts:
            self._drafts[fault, probe] = self._draft(fault, fault.trial, probe)
        draft = self._drafts[fault, probe]
        if probe and self._runner.contract.rewrites and draft.repro_status != VERIFIED:
            draft = self._drafts[fault, probe] = self._showable(fault) or draft
        named = fault.diagnosis
        finding = replace(draft, diagnosis=named.name if named else None, mistake=fault.mistake)
        finding.output = fault.result
        finding.links = links(fault)
        finding.overwrites_memory = overwrote_memory(fault.trial.outcome)
        finding.remarks = list(draft.remarks)
        finding.notes = [_STOPPED] if fault.trial.outcome.runaway else []
        if assessment := fault.assessment:
            finding.example = assessment.example
            finding.example_result = assessment.example_result
            finding.workaround = assessment.workaround
            finding.without_padding = assessment.without_padding
        others = [other for other in faults if other is not fault]
        # A finding is revised many times, and mostly with nothing that could change its words.
        learnt = (finding.example, finding.workaround, bool(fault.region)) if probe else ()
        key = (fault, fault.case, fault.mistake, *learnt)
        if key not in self._worded:
            self._worded[key] = self._words(finding, fault, others, probe)
        finding.title, finding.summary, rows = self._worded[key]
        finding.variations = list(rows)
        if fault.region:
            self._add_trigger(finding, fault.region, fault.escapes, others)
        return finding

    def _words(
        self, finding: Finding, fault: Fault, others: Sequence[Fault], probe: bool
    ) -> _Words:
        """The title and the summary by what the variations show, and with `probe` the table.

        A search runs none for a fault that is on record, since its entry has a title.
        """
        runner = self._runner
        own = words.without_short_limits(fault.trial)
        varier = self._varier(fault)
        tried = varier.tried(finding.example, others) if probe or not fault.record else []
        nearest = [one for one in tried if one.origin == fault.case]
        conditions = Experiments(fault.trial, tried, runner.contract).conditions(self._source)
        if not conditions:  # failures that share nothing with its case are other bugs'
            conditions = Experiments(fault.trial, nearest, runner.contract).conditions(self._source)
        source = self._source(fault.case)
        needs = titles.named(conditions, fault.case, self._source)
        diagnosis = ""
        if fault.diagnosis and _predicts_all(fault.diagnosis, tried, fault.trial):
            diagnosis = fault.diagnosis.words
        name = runner.environment.wrapped or runner.spec.name
        summary = words.summary(name, own, source, diagnosis, needs)
        rows = []
        if probe:
            example = varier.trials([finding.example] if finding.example else [], others)
            workaround = varier.trials(self._workaround(finding), others)
            trials = [one.trial for one in nearest if not one.is_anothers]
            rows = variations.table(
                fault.trial, conditions, example, workaround, trials, self._source
            )
        return _Words(titles.title(own, source, needs), summary, rows)

    def _varier(self, fault: Fault) -> Varier:
        if (fault, fault.case) not in self._variers:
            self._variers[fault, fault.case] = Varier(fault, self._runner, self._run, self._source)
        return self._variers[fault, fault.case]

    def _workaround(self, finding: Finding) -> list[Case]:
        """Its case as its workaround has it, or else its example, if the case is too small."""
        for case in filter(None, (finding.case, finding.example) if finding.workaround else ()):
            for rewrite in rewrites.equivalents(case, self._runner.contract):
                if spellings.advice(rewrite, case) == finding.workaround:
                    return [rewrite.case]
        return []

    def _add_trigger(
        self, finding: Finding, region: Region, escapes: bool, others: Sequence[Fault]
    ) -> None:
        unclaimed = (c for c in region.beyond if not any(other.covers(c) for other in others))
        missed = finding.example is not None and not region.trigger.holds(finding.example)
        narrow = region.trigger.narrow or escapes or missed or any(unclaimed)
        finding.conditions = replace(region.trigger, narrow=narrow)
        finding.passes = list(region.passes)
        finding.nearest_pass = next(iter(region.passes), None)
        finding.fits = list(region.fits)
        finding.outputs = list(region.fits.values())
        finding.trigger = triggers.sentence(finding, self._runner.contract)

    def repro(self, trial: Trial, flaky: bool = False, remarks: Sequence[str] = ()) -> str:
        runner, case = self._runner, trial.case
        about = runner.environment
        may_refuse = not obligation(case, runner.contract)
        source = self._source(case, trial.outcome.runtime)
        title = (
            f"{about.library or runner.spec.name} {about.version}: {titles.title(trial, source)}"
        )
        heading = "\n".join([title, *remarks])
        return repro.script(trial, source, heading, may_refuse, runner.timeout, flaky, self._source)

    def _draft(self, fault: Fault, trial: Trial, probe: bool) -> Finding:
        label = self._runner.spec.label
        trial = words.without_short_limits(trial)
        finding = Finding(fault.id, label, fault.kind, None, Status.NEW, trial.case)
        finding.failed, finding.runs = fault.failed, fault.runs
        finding.minimal = fault.minimal
        finding.build = self._runner.environment.build
        source = self._source(trial.case)
        message = trial.outcome.message
        threading = self._threads(trial.case) if probe else []
        finding.outcome = words.what_it_does(trial, source)
        finding.why = words.why(trial, self._runner.contract)
        finding.call = words.call(source)
        finding.remarks = [*words.remarks(trial), *threading]
        if probe:
            finding.remarks += self._worst(fault)
        finding.operators = titles.operators(trial.case, source)
        finding.working = working.lines(trial, finding.operators)
        finding.test_data = onnx_data.files(trial, source)
        finding.grids = grids(trial)
        finding.message = gist(message) if trial.fatal else message
        if trial.fatal:
            finding.log = message
        elif probe:
            finding.log = self._log(trial)
        if finding.log == finding.message:
            finding.log = ""
        finding.repro = self.repro(trial, fault.flaky, threading)
        finding.model = source.model.hex()
        finding.imports = list(source.uses)
        if probe:
            verification = verify(self._runner, finding.repro, trial, self._budget)
            finding.repro_status, finding.repro_output = verification
            finding.stack = native_stack(self._runner, finding.repro, verification, self._budget)
        else:
            finding.repro_status = _ON_RECORD if fault.record else _NOT_YET
        return finding

    def _showable(self, fault: Fault) -> Finding | None:
        """A draft of another failing case, since a runtime may refuse the smallest one's model."""
        for trial in self._run(sorted(fault.region.fits if fault.region else (), key=order)):
            draft = self._draft(fault, trial, True) if trial.kind is fault.kind else None
            if draft and draft.repro_status == VERIFIED:
                fault.trial = trial
                fault.minimal = draft.minimal = False
                fault.result = str(repeatable([observe(trial)]))
                return draft
        return None

    def _run(self, cases: Sequence[Case]) -> list[Trial]:
        """Trials with a short timeout, since they only add a remark. Empty if the time is up."""
        with contextlib.suppress(OutOfTime):
            return self._runner.trials(cases, replace(self._budget, short=True))
        return []

    def _source(self, case: Case, runtime: str = "") -> FilledScript:
        with contextlib.suppress(OutOfTime):
            if (case, runtime) not in self._sources:
                self._sources[case, runtime] = self._runner.describe(case, self._budget, runtime)
        return self._sources.get((case, runtime), FilledScript())

    def _log(self, trial: Trial) -> str:
        with contextlib.suppress(OutOfTime):
            return self._runner.transcript(trial.case, self._budget)
        return ""

    def _threads(self, case: Case) -> list[str]:
        if (count := threads(case)) == 1:
            return []
        runs = 1 if case.observed.expensive else _ON_ONE_THREAD
        trials = self._run([edit.with_option(case, "threads", None)] * runs)
        if not trials or not all(trial.passed for trial in trials):
            return []
        return [f"It needs threads: it fails on {count}, and passed {runs} times on one."]

    def _worst(self, fault: Fault) -> list[str]:
        """A remark on the largest rounding error, which the smallest case may understate."""
        case, named = fault.case, fault.diagnosis
        if not (named and named.name == "precision-lost" and "int" in case.dtype):
            return []
        specials = values.specials(case.dtype)
        errors: list[tuple[int, int]] = []
        cases = [edit.with_fill(case, at, value) for at in edit.fills(case) for value in specials]
        for trial in self._run([*cases, *(case.but(data=(value,)) for value in specials)]):
            found = mismatch(trial) if trial.kind and fault.predicts(trial) else None
            if found and found.actual is not None and (wrong := found.wrong) is not None:
                errors += zip(found.expected[0].cells[wrong].tolist(), found.actual[wrong].tolist())
        if not errors:
            return []
        right, given = max(errors, key=lambda pair: abs(pair[0] - pair[1]))
        return [f"The largest error seen: {right} becomes {given}."]


def _predicts_all(diagnosis: Diagnosis, tried: Sequence[Tried], own: Trial) -> bool:
    """Otherwise it may fit the smallest case only by chance."""
    own_bugs = [one.trial for one in tried if one.origin and not one.is_anothers]
    failing = [trial for trial in own_bugs if fails_alike(trial, own)]
    return all(diagnosis.fit(trial) for trial in failing)
