"""File each discrepancy: under a fault that explains it, or in a bucket to wait."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.result import Suspect, pooled
from padfuzz.model.signature import Signature, Symptom, signature
from padfuzz.triage.audit import Audit
from padfuzz.triage.bucket import Bucket, Failure
from padfuzz.triage.counting import Accounts
from padfuzz.triage.dormant import Dormant
from padfuzz.triage.fault import Fault
from padfuzz.triage.review import Review
from padfuzz.triage.trace import Trace


class Filing(Accounts):
    """All that triage knows of one backend. Its jobs share this, and keep no state of their own."""

    def __init__(self, explore: bool) -> None:
        super().__init__()
        self.explore = explore  # whether faults near the ones that were asked about are wanted too
        self.faults: list[Fault] = []
        self.buckets: dict[Signature, Bucket] = {}
        self.traces: dict[Failure, Trace] = {}  # under way
        self.audits: defaultdict[Fault, Audit] = defaultdict(Audit)
        self.dormant = Dormant()
        self.unrecalled: list[Review] = []  # their failing cases are still to be run
        self.inherited: list[Suspect] = []  # from earlier in the run, and to be run again
        self.unrepeated: list[Suspect] = []  # failures that did not come again
        # What has happened since these were last taken.
        self.revised: dict[Fault, None] = {}
        self.new_symptoms: list[Trial] = []
        self._announced: set[Symptom] = set()

    def file(self, failure: Failure) -> Failure:
        """Every discrepancy comes through here, from the search and from each job."""
        self.count_seen(failure.count)
        self.place(failure)
        return failure

    def file_nearby(self, trial: Trial) -> None:
        """File a failure that turned up while another one was investigated."""
        if self.explore:
            self.file(Failure(trial))

    def place(self, failure: Failure) -> None:
        """File a failure that has been counted as seen already."""
        trial = failure.trial
        if trial.inherited:
            self.count_for_baseline(trial, failure.count)
            return
        key = signature(trial)
        for fault in self.faults:
            if fault is not failure.recorded_passing and fault.explains(trial):
                self.audits[fault].note(key, trial.case)
                self._assign(failure, fault)
                return
        self.unrecalled += self.dormant.claiming(trial.case)
        bucket = self.buckets.get(key)
        if bucket is None:
            bucket = self.buckets[key] = Bucket(key)
        if bucket.finding and not failure.given:
            if not any(fault.explains_unmapped(trial) for fault in self.faults):
                bucket.keep(trial.case, self.faults)
            self._assign(failure, bucket.finding)
        elif trial.kind is Kind.UNREADABLE and bucket.waiting:  # no run could say more of it
            bucket.waiting[0].count += failure.count
        else:
            bucket.waiting.append(failure)
            self._announce(trial, key.symptom)

    def refile(self, buckets: Sequence[Bucket] | None = None) -> None:
        """File again what is waiting, since more is known now."""
        if buckets is None:
            buckets = list(self.buckets.values())
        for bucket in buckets:
            for _ in range(len(bucket.waiting)):
                failure = bucket.waiting.popleft()
                if failure in self.traces:
                    bucket.waiting.append(failure)
                else:
                    self.place(failure)

    def settle(self, failure: Failure, fault: Fault) -> None:
        """Count a failure for the fault that it was traced to. A new fault takes its bucket."""
        bucket = self.buckets.get(signature(failure.trial))
        self.remove(failure)
        self._assign(failure, fault)
        if bucket and not fault.record and not bucket.finding:
            bucket.finding = fault
            self.refile([bucket])

    def remove(self, failure: Failure) -> None:
        """It no longer waits and is no longer traced. The caller accounts for it."""
        self.traces.pop(failure, None)
        bucket = self.buckets.get(signature(failure.trial))
        if bucket and failure in bucket.waiting:
            bucket.waiting.remove(failure)

    def revise(self, fault: Fault) -> None:
        """Have its finding published, or published again."""
        self.revised[fault] = None

    def wake_records(self, case: Case) -> bool:
        """Queue the dormant records that this case could shrink to. True if there were any."""
        woken = self.dormant.reachable_from(case)
        self.unrecalled += woken
        return bool(woken)

    @property
    def backlog(self) -> int:
        """The discrepancies that would be suspects if the run ended now."""
        return sum(len(bucket.waiting) for bucket in self.buckets.values() if bucket.traceable)

    def suspects(self, backend: str) -> list[Suspect]:
        own = []
        for bucket in self.buckets.values():
            if waiting := [one for one in bucket.waiting if one.count]:
                smallest = min(waiting, key=lambda one: one.trial.case.extent)
                own.append(Suspect.of(backend, smallest.trial, sum(one.count for one in waiting)))
        unrepeated = (replace(one, backend=backend) for one in self.unrepeated)
        return pooled([*own, *self.inherited, *unrepeated])

    def hand_over(self) -> list[Trial]:
        """Take out what is waiting, for another triage to deal with."""
        trials = []
        for bucket in self.buckets.values():
            for failure in bucket.waiting:
                trials += [failure.trial] * failure.count
        self.buckets = {}
        return trials

    def _assign(self, failure: Failure, fault: Fault) -> None:
        failure.fault = fault
        self.count_for(fault, failure.count)

    def _announce(self, trial: Trial, symptom: Symptom) -> None:
        """The user hears of a new symptom at once, before it is shrunk."""
        may_be_known = self.unrecalled or self.dormant.reviews
        if may_be_known or trial.outcome.early or symptom in self._announced:
            return
        self._announced.add(symptom)
        if not any(fault.shows(trial) for fault in self.faults):
            self.new_symptoms.append(trial)
