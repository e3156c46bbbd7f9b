"""Turn one backend's discrepancies into findings, one per cause."""

import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from padfuzz.execute.clock import Clock, OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import Source
from padfuzz.model.case import Case
from padfuzz.model.finding import Finding, Record, Status
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.report import compose
from padfuzz.triage.cause import Cause, is_slip, symptom, wording
from padfuzz.triage.confirm import confirm, verify
from padfuzz.triage.inquiry import Inquiry, Survey
from padfuzz.triage.kinship import kin, operator_kin
from padfuzz.triage.order import order, traits
from padfuzz.triage.trigger import Trigger
from padfuzz_backends.contract import MODES

_HASTE = 0.15  # seconds before a simpler case is taken to hang too
_WAITING = 60
# Wrong output says most about a cause, so it is looked at before its side effects.
_KINDS = (Kind.WRONG_SHAPE, Kind.WRONG_VALUES, Kind.UNINITIALISED)


class Triage:
    def __init__(self, runner: Runner, salt: str = "") -> None:
        self.runner = runner
        self.causes: list[Cause] = []
        self.sightings: Counter[str] = Counter()
        self.leads: list[Trial] = []
        self.unconfirmed: list[Trial] = []  # the time ran out before they could be reported
        self._salt = salt

    def owner(self, trial: Trial) -> Cause | None:
        return next((cause for cause in self.causes if cause.explains(trial)), None)

    def note(self, trial: Trial) -> None:
        """Count a discrepancy against its cause, or keep it as a lead."""
        if cause := self.owner(trial):
            self.sightings[cause.id] += 1
            return
        self.leads.append(trial)
        if len(self.leads) > 2 * _WAITING:
            # Dropping a crash would mean paying for it again.
            self.leads.sort(key=lambda lead: (lead.kind not in FATAL, self._urgency(lead)))
            del self.leads[_WAITING:]

    def overlaps(self, trial: Trial) -> bool:
        """A known fault strikes this case too, so a cleaner sighting is worth waiting for."""
        return is_slip(trial) and any(c.slip and c.outline.holds(trial.case) for c in self.causes)

    def next_lead(self, overlapping: bool = True, fatal: bool = True) -> Trial | None:
        waiting, self.leads = self.leads, []
        for trial in waiting:
            self.note(trial)
        due = (trial for trial in self.leads if fatal or trial.kind not in FATAL)
        lead = min(due, key=self._urgency, default=None)
        if lead is None or (self.overlaps(lead) and not overlapping):
            return None
        self.leads = [trial for trial in self.leads if trial is not lead]
        return lead

    def investigate(self, lead: Trial, shrink: bool = True) -> tuple[str, Finding | None]:
        """The id of the cause behind `lead` ("" if none is shown), and its finding if it is new."""
        inquiry = Inquiry(self.runner, lead, list(self.causes))
        eligible = [cause for cause in self.causes if lead.case not in cause.barred]
        with self._hasty(reserve=lead.kind is Kind.HANG), contextlib.suppress(OutOfTime):
            inquiry.repeat()
            if inquiry.repeats[0] > 1 or not inquiry.flaky:
                inquiry.diagnose(move=shrink)
                if shrink and (cause := operator_kin(inquiry, eligible)):
                    return self._absorb(cause, inquiry), None
                if shrink:
                    inquiry.settle()
        trial = inquiry.trial
        if shrink:
            self.leads += inquiry.met[:20]
        cause = kin(inquiry, eligible)
        # Half shrunk, it cannot be told from a similar fault that is already reported.
        similar = any(trial.case.mode in c.modes or c.symptom == symptom(trial) for c in eligible)
        if not cause and similar and shrink and not inquiry.minimal and not inquiry.flaky:
            self.unconfirmed.append(trial)
            return "", None
        if cause:
            return self._absorb(cause, inquiry), None
        salt = repr(lead.case) if len(eligible) < len(self.causes) else ""
        found = self._report(inquiry, salt)
        if found[1] and shrink and trial is not lead:
            self.leads.append(lead)  # shrinking may have slid from it to another fault
        return found

    def recall(self, trial: Trial, record: Record, status: Status) -> Finding:
        """Take a recorded fault as it stands. It was shrunk and confirmed when it was found."""
        inquiry = Inquiry(self.runner, trial, [])
        with self._hasty(), contextlib.suppress(OutOfTime):
            if record.flaky:
                inquiry.repeat()
            if record.diagnosis:
                inquiry.diagnose(move=False)
        with self._hasty():
            survey = inquiry.survey(record.passes)
        cause = self._cause(record.id, inquiry, survey)
        cause.barred, cause.flaky = list(record.passes), record.flaky
        finding = compose.finding(self.runner, cause, trial, survey, *self._source(trial.case))
        finding.failed, finding.runs = inquiry.repeats
        finding.status, finding.link = status, record.link
        finding.repro_status = "not verified in this run: the fault was already on record"
        return finding

    def _report(self, inquiry: Inquiry, salt: str) -> tuple[str, Finding | None]:
        trial = inquiry.trial
        source, model = self._source(trial.case)
        repro = compose.repro(self.runner, trial, source, inquiry.flaky)
        # Both start a process and may sit out a whole timeout, so they overlap the probing.
        with ThreadPoolExecutor() as pool, self._hasty():
            confirming = pool.submit(confirm, self.runner, trial)
            verifying = pool.submit(verify, self.runner, repro, trial)
            survey = inquiry.survey()
        fresh = confirming.result()
        if not fresh.runs:
            self.unconfirmed.append(trial)
            return "", None
        if trial.kind is Kind.HANG and not fresh.trial:
            return "", None  # only slow
        if trial.kind in FATAL and fresh.trial:
            trial = inquiry.trial = fresh.trial
        inquiry.repeats = (inquiry.repeats[0] + fresh.failed, inquiry.repeats[1] + fresh.runs)
        if inquiry.flaky and (cause := kin(inquiry, self.causes)):
            return self._absorb(cause, inquiry), None
        cause = self._cause(self._name(inquiry, survey.trigger, salt), inquiry, survey)
        finding = compose.finding(self.runner, cause, trial, survey, source, model)
        finding.failed, finding.runs = inquiry.repeats
        finding.minimal, finding.repro, finding.repro_status = (
            inquiry.minimal,
            repro,
            verifying.result(),
        )
        return cause.id, finding

    def _absorb(self, cause: Cause, inquiry: Inquiry) -> str:
        cause.absorb(inquiry.trial, [model.text for model in inquiry.models])
        cause.absorb(inquiry.lead, [m.text for m in inquiry.models if m.fit(inquiry.lead)])
        self.sightings[cause.id] += 1
        return cause.id

    def _cause(self, name: str, inquiry: Inquiry, survey: Survey) -> Cause:
        trial = inquiry.trial
        assert trial.kind is not None
        cause = Cause(
            name, trial.case, trial.kind, symptom(trial), is_slip(trial),
            [model.text for model in inquiry.models[:1]], survey.trigger, list(survey.passing),
            costly=not inquiry.cheap, flaky=inquiry.flaky, wording=wording(trial),
        )  # fmt: skip
        self.causes.append(cause)
        self.sightings[name] += 1
        return cause

    def _name(self, inquiry: Inquiry, trigger: Trigger, salt: str) -> str:
        """From the nature of the fault, not its exact sizes, so that it holds across seeds."""
        spec, trial = self.runner.spec, inquiry.trial
        mode = min(trigger.facets["mode"], key=MODES.index)
        what = inquiry.models[0].name if inquiry.models else str(trial.kind)
        nature = [] if inquiry.flaky else sorted(traits(trial.case))
        stem = re.sub(r"[^a-z0-9.]+", "-", f"{spec.name}-{spec.release}".lower()).strip("-.")[:40]
        for more in ("", repr(trial.case)):
            key = (spec.name, self._salt, what, symptom(trial), mode, nature, salt, more)
            digest = hashlib.sha256(" ".join(map(str, key)).encode()).hexdigest()[:6]
            name = f"{stem.replace('.py-', '-') or 'kernel'}-{mode}-{what}-{digest}"
            if all(cause.id != name for cause in self.causes):
                break
        return name

    def _source(self, case: Case) -> tuple[Source, bytes]:
        self.runner.overtime = Clock.GRACE
        try:
            return self.runner.describe(case)
        except OutOfTime:
            return Source(), b""
        finally:
            self.runner.overtime = 0

    @contextlib.contextmanager
    def _hasty(self, reserve: bool = False) -> Iterator[None]:
        """With `reserve`, stop early enough to sit out one whole timeout afterwards."""
        runner, before = self.runner, self.runner.haste
        runner.haste = _HASTE
        runner.overtime = min(0, Clock.GRACE - runner.timeout - 1) if reserve else 0
        try:
            yield
        finally:
            runner.haste, runner.overtime = before, 0

    def _urgency(self, trial: Trial) -> tuple[object, ...]:
        rank = order(trial.case)
        narrow = trial.case.dtype == "bool" or not isinstance(trial.case.data, str)
        return self.overlaps(trial), rank[0], trial.kind not in _KINDS, narrow, rank
