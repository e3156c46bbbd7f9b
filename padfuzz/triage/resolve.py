"""The jobs that trace a failure, and enter what it turned out to be."""

from collections.abc import Callable
from dataclasses import dataclass

from padfuzz.model.case import Case
from padfuzz.model.comparison import observe, repeatable
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.order import order
from padfuzz.model.result import UNFINISHED, Suspect
from padfuzz.model.signature import Symptom
from padfuzz.triage.audit import SYNTHETIC
from padfuzz.triage.bucket import Bucket, Failure
from padfuzz.triage.fault import Fault
from padfuzz.triage.filing import Filing
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.naming import Namer
from padfuzz.triage.steps import BackendInfo, Steps, once
from padfuzz.triage.trace import Trace
from padfuzz.triage.whole import WholeRefusals

# A larger case is always shrunk: mapping takes hundreds of runs, too many for a model's tensor.
_MOST_UNSHRUNK_CELLS = 2**17


@dataclass
class Resolver:
    filing: Filing
    backend_info: BackendInfo
    namer: Namer
    whole: WholeRefusals
    shrink: bool

    def follow(self, bucket: Bucket) -> Steps[None]:
        """Trace the simplest failure that waits in a bucket."""
        failure = min(bucket.first_waiting(), key=lambda one: order(one.trial.case))
        if not self.filing.wake_records(failure.trial.case):
            yield from self._trace(failure, bucket)

    def retry(self) -> Steps[None]:
        """Run the first suspect from earlier in the run again."""
        filing = self.filing
        suspect = filing.inherited[0]
        trial = yield from once(suspect.case)
        del filing.inherited[0]
        if trial.kind:
            filing.place(Failure(trial, suspect.count))
        elif suspect.kind == UNFINISHED:  # it was only slow
            filing.retract_seen(suspect.count)
        else:
            filing.unrepeated.append(suspect)

    def reopen(self, bucket: Bucket) -> Steps[None]:
        """Trace a failure that was counted with its bucket's finding, outside any trigger."""
        counted, faults = bucket.finding, self.filing.faults
        assert counted is not None
        bucket.sort_spare(faults)
        if self.filing.wake_records(bucket.spare[0]):
            return
        trial = yield from _failing_again(bucket.spare.pop(0), counted)
        if trial is None or any(fault.explains(trial) for fault in faults):
            return
        before = len(faults)
        fault = yield from self._fault_of(trial)
        if fault and fault is not counted:
            self.filing.move_count(counted, to=fault)
        if len(faults) > before:
            bucket.repeats = 0
        else:
            bucket.repeats += 1

    def audit(self, counted: Fault) -> Steps[None]:
        """Trace a failure that a fault explains, to see whether it does end at that fault."""
        audit = self.filing.audits[counted]
        slot = audit.choose(counted.case)
        if self.filing.wake_records(audit.candidates[slot]):
            return
        trial = yield from _failing_again(audit.take(slot), counted)
        if trial is None:
            return
        fault = yield from self._fault_of(trial)
        if fault is None or fault is counted:
            return
        if slot == SYNTHETIC:
            self.filing.count_seen(1)
            self.filing.count_for(fault, 1)
        else:
            self.filing.move_count(counted, to=fault)

    def hurry(self, is_new: Callable[[Trial], bool]) -> None:
        filing = self.filing
        for failure, trace in list(filing.traces.items()):
            investigation = trace.investigation
            if investigation is None or not failure.count:
                continue
            if any(fault.shows(investigation.trial) for fault in filing.faults):
                continue
            if investigation.trial.outcome.early:  # it may have shrunk to a case that is only slow
                investigation.trial = investigation.confirmed.trial
                investigation.minimal = False
            if not filing.wake_records(investigation.trial.case) and is_new(investigation.whole):
                filing.settle(failure, self._add(investigation))

    def _fault_of(self, trial: Trial) -> Steps[Fault | None]:
        """Trace a failure without counting it."""
        failure = Failure(trial, count=0)
        yield from self._trace(failure, None)
        return failure.fault

    def _trace(self, failure: Failure, bucket: Bucket | None) -> Steps[None]:
        """`bucket` is the one in which the failure waits, if any."""
        filing, trial = self.filing, failure.trial
        mapped = [fault for fault in filing.faults if fault.region]
        shrink = self.shrink or trial.case.extent > _MOST_UNSHRUNK_CELLS
        trace = Trace(self.backend_info, filing.faults, filing.file_nearby, shrink)
        filing.traces[failure] = trace
        while part := (yield from self._to_blame(trial, trace, failure)):
            trial = part
            if bucket:  # the part belongs in another bucket, or a fault explains it
                filing.remove(failure)
                failure.trial = part
                filing.place(failure)
                return
        found = yield from trace.fault(trial)
        if isinstance(found, Investigation) and not found.trial.inherited:
            reruns = yield from trace.observe_final_case(found)
            found.note_baseline(reruns)
        if failure not in filing.traces:  # it has been accounted for meanwhile
            return
        if found is None:  # it was only slow
            filing.retract_seen(failure.count)
            filing.remove(failure)
            return
        fault = found if isinstance(found, Fault) else self._conclude(failure, found)
        if fault is None:
            return
        if fault not in mapped and bucket and not fault.record:
            bucket.keep(trial.case, filing.faults)  # it may have shrunk there from a second fault
        elif not fault.escapes and _is_outside_trigger(trial.case, fault):
            fault.escapes = True
            filing.revise(fault)
        filing.settle(failure, fault)

    def _conclude(self, failure: Failure, investigation: Investigation) -> Fault | None:
        """The new fault, or None if the failure is the baseline's, a suspect or to be retraced."""
        filing = self.filing
        if investigation.trial.inherited:
            filing.count_for_baseline(investigation.trial, failure.count)
            filing.remove(failure)
        elif self._is_unproven(investigation):
            if failure.count:
                filing.unrepeated.append(Suspect.of("", failure.trial, failure.count))
            filing.remove(failure)
        elif filing.wake_records(investigation.trial.case):
            del filing.traces[failure]  # it has shrunk to another operator, and is traced again
        else:
            return self._add(investigation)
        return None

    def _is_unproven(self, investigation: Investigation) -> bool:
        """A failure that came once: a baseline may fail as seldom, and a wait has many causes."""
        if investigation.confirmed.repeats:
            return False
        return self.backend_info.has_baseline or investigation.trial.outcome.asleep

    def _to_blame(self, trial: Trial, trace: Trace, failure: Failure) -> Steps[Trial | None]:
        """Another failure that accounts for this one. A user's own case is reported as its own."""
        searching = self.filing.explore and self.shrink and not failure.given
        if searching and (first := (yield from self.whole.behind(trial))):
            return first
        if self.whole.stands_for_all(trial):
            return None
        return (yield from trace.simpler(trial))

    def _add(self, investigation: Investigation) -> Fault:
        trial, confirmed = investigation.whole, investigation.confirmed
        assert trial.kind is not None
        trial.earlier = None
        mistake = investigation.diagnosis.id if investigation.diagnosis else ""
        name = self.namer.name(trial, mistake, {fault.id for fault in self.filing.faults})
        fault = Fault(name, trial.kind, trial, mistake, confirmed.failed, confirmed.runs)
        fault.minimal = investigation.minimal
        fault.result = str(repeatable([observe(trial), *investigation.runs]))
        self.filing.faults.append(fault)
        self.filing.revise(fault)
        return fault


def _is_outside_trigger(case: Case, fault: Fault) -> bool:
    if fault.region is None or case.names != fault.case.names:
        return False
    return not fault.region.trigger.holds(case)


def _failing_again(case: Case, counted: Fault) -> Steps[Trial | None]:
    """Run a case that was put down to a fault. None if it gives nothing to trace."""
    trial = yield from once(case, short_timeout=Symptom(Kind.HANG) in counted.symptoms)
    if not trial.kind or trial.inherited or trial.kind is Kind.UNREADABLE:
        return None
    return trial
