"""Account for one backend's discrepancies. Each is filed under its lead, and ends in one count."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import observe, repeatable, stored
from padfuzz.model.effort import EFFORT
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.likeness import coarse_features
from padfuzz.model.ops.base import Class
from padfuzz.model.order import order
from padfuzz.model.result import UNFINISHED, Discrepancies, Suspect, pooled
from padfuzz.model.signature import CELLS, Signature, Symptom, signature, symptom
from padfuzz.triage import huge
from padfuzz.triage.assess import Assessor
from padfuzz.triage.bucket import Bucket, Failure
from padfuzz.triage.confirm import Confirmation
from padfuzz.triage.dormant import Dormant
from padfuzz.triage.fault import Assessment, Fault, Region, outline
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.jobs import Due, Jobs, Stage
from padfuzz.triage.mapping import Mapper
from padfuzz.triage.naming import Namer, links
from padfuzz.triage.review import Review
from padfuzz.triage.steps import BackendInfo, Request, Steps, once
from padfuzz.triage.trace import Trace
from padfuzz.triage.whole import WholeRefusals

T = TypeVar("T")
_SPARE = 32  # cases that a lead or a fault keeps for a closer look
_PROBED_CELLS = 2**17  # mapping takes hundreds of runs, too many for a tensor from a real model


class Triage:
    """Without `shrink`, a case is reported as it is. With `explore`, so are faults met nearby."""

    def __init__(
        self, backend_info: BackendInfo, namer: Namer, shrink: bool = True, explore: bool = True
    ) -> None:
        self._backend_info, self._namer, self._shrink, self._explore = (
            backend_info,
            namer,
            shrink,
            explore,
        )
        self.faults: list[Fault] = []
        self.buckets: dict[Signature, Bucket] = {}
        self.jobs = Jobs(self._due, backend_info.forks)
        self.whole = WholeRefusals(backend_info.contract)
        self.dormant = Dormant()
        self.unrecalled: list[Review] = []
        self.unchecked: list[Review] = []  # their passing cases are next
        self.inherited: list[Suspect] = []  # from earlier in the run, and to be run again
        self._unrepeated: list[Suspect] = []
        # What has happened since these were last taken.
        self.counts = Discrepancies()
        self.sightings: Counter[str] = Counter()
        self.uncompared: list[Suspect] = []  # failures of cases that the baseline cannot run
        self.revised: dict[Fault, None] = {}
        self.new_symptoms: list[Trial] = []
        self.unreadable: list[str] = []  # a line for each entry that did not load
        self._shown: set[Symptom] = set()
        self._traces: dict[Failure, Trace] = {}
        self._explained: Counter[Fault] = Counter()
        self._excused: dict[Fault, dict[object, Case]] = {}  # some of those
        self._audited: dict[Fault, list[Case]] = {}
        self._links = functools.cache(links)  # as first seen, which will do for an order

    def file(self, failure: Failure) -> Failure:
        """Every discrepancy comes through here, from the search and from each stage."""
        self.counts.seen += failure.count
        self.place(failure)
        return failure

    def place(self, failure: Failure) -> None:
        """Of one that has been counted as seen."""
        trial = failure.trial
        if trial.inherited:
            return self._count_for_baseline(trial, failure.count)
        mark = signature(trial)
        others = (fault for fault in self.faults if fault is not failure.recorded_passing)
        if fault := next((fault for fault in others if fault.explains(trial)), None):
            self._explained[fault] += 1
            self._excused.setdefault(fault, {})[mark, self._explained[fault] % 4] = trial.case
            return self._count(failure, fault)
        self.unrecalled += self.dormant.claiming(trial.case)
        bucket = self.buckets.get(mark) or self.buckets.setdefault(mark, Bucket(mark))
        if bucket.finding and not failure.given:
            if not any(fault.foretells(trial) for fault in self.faults):
                self._keep(bucket, trial.case)
            return self._count(failure, bucket.finding)
        if trial.kind is Kind.UNREADABLE and bucket.waiting:  # no run could say more of it
            bucket.waiting[0].count += failure.count
            return
        bucket.waiting.append(failure)
        may_be_known = self.unrecalled or self.dormant.reviews
        if not (may_be_known or trial.outcome.early or mark.symptom in self._shown):
            self._shown.add(mark.symptom)
            if not any(fault.shows(trial) for fault in self.faults):
                self.new_symptoms.append(trial)

    @property
    def backlog(self) -> int:
        """The discrepancies that would be suspects if the run ended now."""
        return sum(len(bucket.waiting) for bucket in self.buckets.values() if _workable(bucket))

    def suspects(self, backend: str) -> list[Suspect]:
        own = []
        for bucket in self.buckets.values():
            if waiting := [one for one in bucket.waiting if one.count]:
                smallest = min(waiting, key=lambda one: one.trial.case.extent)
                own.append(Suspect.of(backend, smallest.trial, sum(one.count for one in waiting)))
        unrepeated = (replace(one, backend=backend) for one in self._unrepeated)
        return pooled([*own, *self.inherited, *unrepeated])

    def hand_over(self) -> list[Trial]:
        """What is waiting, for another triage to deal with."""
        buckets, self.buckets = self.buckets, {}
        return [
            one.trial
            for bucket in buckets.values()
            for one in bucket.waiting
            for _ in range(one.count)
        ]

    def hurry(self, is_new: Callable[[Trial], bool]) -> None:
        """When time is up, a failure that came twice and that no record shows is a finding.

        `is_new` says whether the baseline is free of it.
        """
        for failure, trace in list(self._traces.items()):
            investigation = trace.investigation
            if (
                investigation
                and failure.count
                and not any(f.shows(investigation.trial) for f in self.faults)
            ):
                if (
                    investigation.trial.outcome.early
                ):  # it may have slid to a case that is only slow
                    investigation.trial, investigation.minimal = (
                        investigation.confirmed.trial,
                        False,
                    )
                if not self._wakes_records(investigation.trial.case) and is_new(
                    investigation.whole
                ):
                    self._settle(failure, self._add(investigation))

    def _due(self) -> Iterator[Due]:
        def due(stage: Stage, case: Case, subject: T, steps: Callable[[T], Steps[None]]) -> Due:
            share = case.names, case.mode if case.is_single_pad else ""
            return Due(stage, share, subject, functools.partial(steps, subject))

        for review in self.unrecalled:
            yield due(Stage.RECALL, review.entry.case, review, self._recall)
        if self.unchecked and not self.unrecalled:
            review = self.unchecked[0]
            yield due(Stage.RECALL, review.entry.case, review, self._check)
        for suspect in self.inherited[:1]:
            yield due(Stage.NEW_SYMPTOM, suspect.case, id(suspect), self._retry)
        for bucket in sorted(self.buckets.values(), key=_plainest_first):
            if bucket.waiting and _workable(bucket):
                yield due(
                    self._stage_of(bucket), bucket.waiting[0].trial.case, bucket, self._follow
                )
            elif bucket.reopens and self._explore:
                yield due(Stage.REOPEN, bucket.spare[0], bucket, self._reopen)
        awaited = {bucket.awaits for bucket in self.buckets.values()}
        linked: set[str] = set()
        for fault in self.faults:
            stage = Stage.LEADER if linked.isdisjoint(self._links(fault)) else Stage.FOLLOWER
            linked.update(self._links(fault))
            if fault in awaited and fault.region is None:
                stage = Stage.REOPEN
            if fault.region is None and fault.record and self._explore:
                # Without its region, failures would slide to a record and be excused.
                yield due(Stage.RECALL, fault.case, fault, self._map)
            elif fault.region is None and fault.fatal and self._explore:
                yield due(Stage.CRASH, fault.case, fault, self._map)
            elif fault.assessment is None and not (fault.record and self._explore):
                # A record has its own assessment, unless it was asked about.
                yield due(stage, fault.case, fault, self._assess)
            elif fault.region is None:
                yield due(stage, fault.case, fault, self._map)
            elif not (fault.complete or fault.record):
                yield due(stage, fault.case, fault, self._complete)
            elif self._excused.get(fault) and self._audit_due(fault):
                yield due(Stage.AUDIT, fault.case, fault, self._audit)

    def _stage_of(self, bucket: Bucket) -> Stage:
        mark = bucket.signature
        alike = [f for f in self.faults if f.case.names == mark.ops and mark.symptom in f.symptoms]
        if all(fault.case.mode != mark.mode for fault in alike):
            waiting = itertools.islice(bucket.waiting, _SPARE)
            if any(_is_ordinary_call(one.trial.case) for one in waiting):
                return Stage.ORDINARY_CALL
        return Stage.SHRINK if alike else Stage.NEW_SYMPTOM

    def _audit_due(self, fault: Fault) -> bool:
        waited = 4 ** len(self._audited.get(fault, ())) <= 1 + self._explained[fault] // 2
        # An error's text and place say more of what failed than a smaller case could.
        return waited and self._explore and self._shrink and fault.kind is not Kind.REFUSED

    def _recall(self, review: Review) -> Steps[None]:
        try:
            review.load()
        except BadInput as error:
            self.unreadable.append(str(error))
        else:
            yield from review.recall(self._backend_info, self.faults)
        self.unrecalled.remove(review)
        if review.fault:
            if review.earlier:
                review.fault.resume(review.earlier)
            if not review.accepted:
                review.fault.record = None
            self.faults.append(review.fault)
        for failure in review.sightings:
            self.file(failure)
        if not self.unrecalled:
            self._sweep()

    def _wakes_records(self, case: Case) -> bool:
        """Whether records must be recalled before a failure of this case is shrunk or named."""
        woken = self.dormant.reachable_from(case)
        self.unrecalled += woken
        return bool(woken)

    def _check(self, review: Review) -> Steps[None]:
        yield from review.check_passes(self._backend_info, self.file)
        self.unchecked.remove(review)

    def _retry(self, _: object) -> Steps[None]:
        suspect = self.inherited[0]
        trial = yield from once(suspect.case)
        del self.inherited[0]
        if trial.kind:
            self.place(Failure(trial, suspect.count))
        elif suspect.kind == UNFINISHED:  # it was only slow
            self.counts.seen -= suspect.count
        else:
            self._unrepeated.append(suspect)

    def _follow(self, bucket: Bucket) -> Steps[None]:
        failure = min(
            itertools.islice(bucket.waiting, _SPARE), key=lambda one: order(one.trial.case)
        )
        if not self._wakes_records(failure.trial.case):
            yield from self._trace(failure, bucket)

    def _reopen(self, bucket: Bucket) -> Steps[None]:
        assert bucket.finding is not None
        self._rank(bucket)
        if not self._wakes_records(bucket.spare[0]):
            yield from self._look_again(bucket.spare.pop(0), bucket.finding, bucket)

    def _audit(self, fault: Fault) -> Steps[None]:
        """The least like the fault first, since that is where a second one would be."""
        audited, excused = self._audited.setdefault(fault, []), self._excused[fault]
        known = coarse_features(fault.case).union(*map(coarse_features, audited))
        lone = [at for at, case in excused.items() if case.names == fault.case.names] or excused
        chosen = max(lone, key=lambda at: (at is None, len(coarse_features(excused[at]) - known)))
        if self._wakes_records(excused[chosen]):
            return
        audited.append(excused.pop(chosen))
        yield from self._look_again(audited[-1], fault, None, made_up=chosen is None)

    def _look_again(
        self, case: Case, counted: Fault, bucket: Bucket | None, made_up: bool = False
    ) -> Steps[None]:
        """At a failure, counted unless `made_up`. If it is another fault, its count moves."""
        trial = yield from once(case, short_timeout=Symptom(Kind.HANG) in counted.symptoms)
        if not trial.kind or trial.inherited or trial.kind is Kind.UNREADABLE:
            return
        if bucket and any(fault.explains(trial) for fault in self.faults):
            return
        before, failure = len(self.faults), Failure(trial, count=0)
        yield from self._trace(failure, None)
        if failure.fault not in (None, counted):
            self.counts.seen += made_up
            self._count(Failure(trial, made_up - 1), counted)
            self._count(Failure(trial), failure.fault or counted)
        if bucket and len(self.faults) > before:
            bucket.repeats = 0
        elif bucket and failure.fault and failure.fault.region is None:
            bucket.awaits = failure.fault
        elif bucket:
            bucket.repeats += 1

    def _trace(self, failure: Failure, bucket: Bucket | None) -> Steps[None]:
        """`lead` is the one in which it waits."""
        trial, mapped = failure.trial, [fault for fault in self.faults if fault.region]
        shrink = self._shrink or trial.case.extent > _PROBED_CELLS
        trace = self._traces[failure] = Trace(self._backend_info, self.faults, self._meet, shrink)
        while part := (yield from self._to_blame(trial, trace, failure)):
            trial = part
            if bucket:
                self._leave(failure)
                failure.trial = part
                return self.place(failure)
        found = yield from trace.fault(trial)
        if isinstance(found, Investigation) and not found.trial.inherited:
            yield from trace.examine(found)
        if failure not in self._traces:  # it has been accounted for meanwhile
            return None
        if found is None or (isinstance(found, Investigation) and found.trial.inherited):
            if found is None:
                self.counts.seen -= failure.count
            else:
                self._count_for_baseline(found.trial, failure.count)
            return self._leave(failure)
        if isinstance(found, Investigation) and self._is_unproven(found):
            if failure.count:
                self._unrepeated.append(Suspect.of("", failure.trial, failure.count))
            return self._leave(failure)
        if isinstance(found, Investigation) and self._wakes_records(found.trial.case):
            del self._traces[failure]  # it has shrunk to another operator, and is traced again
            return None
        fault = found if isinstance(found, Fault) else self._add(found)
        if fault not in mapped and bucket and not fault.record:
            self._keep(bucket, trial.case)  # it may have slid there from a second fault
        elif trial.case.names == fault.case.names and not fault.escapes:
            fault.escapes = fault.region is not None and not fault.region.trigger.holds(trial.case)
            self.revised.update({fault: None} if fault.escapes else {})
        return self._settle(failure, fault)

    def _is_unproven(self, investigation: Investigation) -> bool:
        """A failure that came once: a baseline may fail as seldom, and a wait has many causes."""
        if investigation.confirmed.repeats:
            return False
        return self._backend_info.has_baseline or investigation.trial.outcome.asleep

    def _to_blame(self, trial: Trial, trace: Trace, failure: Failure) -> Steps[Trial | None]:
        """Another failure that accounts for this one. A user's own case is reported as its own."""
        searching = self._explore and self._shrink and not failure.given
        if searching and (first := (yield from self.whole.behind(trial))):
            return first
        return None if self.whole.stands_for_all(trial) else (yield from trace.simpler(trial))

    def _settle(self, failure: Failure, fault: Fault) -> None:
        bucket = self.buckets.get(signature(failure.trial))
        self._leave(failure)
        self._count(failure, fault)
        if bucket and not fault.record and not bucket.finding:
            bucket.finding = fault
            self._sweep([bucket])

    def _leave(self, failure: Failure) -> None:
        self._traces.pop(failure, None)
        bucket = self.buckets.get(signature(failure.trial))
        if bucket and failure in bucket.waiting:
            bucket.waiting.remove(failure)

    def _add(self, investigation: Investigation) -> Fault:
        trial, confirmed = investigation.whole, investigation.confirmed
        assert trial.kind is not None
        trial.earlier, mistake = None, investigation.diagnosis.id if investigation.diagnosis else ""
        name = self._namer.name(trial, mistake, {fault.id for fault in self.faults})
        fault = Fault(name, trial.kind, trial, mistake, confirmed.failed, confirmed.runs)
        fault.minimal = investigation.minimal
        fault.result = str(repeatable([observe(trial), *investigation.runs]))
        self.faults.append(fault)
        self.revised[fault] = None
        return fault

    def _investigation(self, fault: Fault) -> Investigation | None:
        """None if no experiment can be made."""
        confirmed = Confirmation(fault.trial, fault.failed, fault.runs)
        if fault.case.observed.expensive or fault.damages or not confirmed.repeats:
            return None
        # One that explains its very case would leave it no failures to go by.
        others = [other for other in self.faults if not other.explains(fault.trial)]
        investigation = Investigation(self._backend_info, confirmed, others, self._meet)
        investigation.diagnosis = fault.diagnosis
        return investigation

    def _assess(self, fault: Fault) -> Steps[None]:
        investigation = self._investigation(fault) if fault.trial.kind else None
        found = (
            (yield from Assessor(fault, investigation).assessment())
            if investigation
            else Assessment()
        )
        fault.assessment, self.revised[fault] = found, None
        if investigation and fault.region:
            fault.locate((yield from self._challenged(fault, fault.region, Mapper(investigation))))

    def _complete(self, fault: Fault) -> Steps[None]:
        """It takes no runs here. Whoever publishes the fault next verifies its repro."""
        fault.complete, self.revised[fault] = True, None
        yield from ()

    def _challenged(self, fault: Fault, region: Region, survey: Mapper) -> Steps[Region]:
        """A failure that a fault of its own group explains is still outside its trigger."""
        if not region.trigger.exact:
            return region
        own = set(links(fault))
        unrelated = [other for other in self.faults if own.isdisjoint(links(other))]
        example = fault.assessment and fault.assessment.example
        others = [example.alone] if example and example != fault.case else []
        return (yield from survey.challenge(region, fault.result, unrelated, *others))

    def _map(self, fault: Fault) -> Steps[None]:
        if not (investigation := self._investigation(fault)):
            guess = huge.outline if fault.case.observed.expensive else outline
            fault.locate(Region(guess(fault.case)))
        else:
            own = (bucket for bucket in self.buckets.values() if bucket.finding is fault)
            seen = [
                case for bucket in own for case in bucket.spare if case.names == fault.case.names
            ]
            example = fault.assessment and fault.assessment.example
            seen = [example.alone, *seen] if example else seen
            survey = Mapper(investigation)
            seen = seen[: EFFORT[self._backend_info.pace].trigger_hints]
            region = yield from survey.region(fault.result, seen)
            region = yield from self._challenged(fault, region, survey)
            fault.mistake = investigation.diagnosis.id if investigation.diagnosis else ""
            fault.symptoms |= {symptom(investigation.seen[case]) for case in region.fits}
            damages = fault.fatal and stored(fault.result).varies
            if fault.flaky or fault.needs_history or damages:
                # What else fails or passes need not do so again.
                region.passes, region.fits = [], {}
            fault.locate(region)
            if not fault.needs_history:
                for case in region.beyond:
                    self._meet(investigation.seen[case])
        if fault.kind is Kind.CRASH and self._explore and not fault.record:
            # A crash needs rare sizes, which a search may never draw for the other pools.
            contract = self._backend_info.contract
            pools = [] if fault.needs_history else near.other_pools(fault.case, contract)
            for trial in (yield Request(pools)):
                if trial.kind:
                    self._meet(trial)
        if fault.case.is_single_pad and fault.trial.kind in CELLS and not fault.needs_history:
            self._excused.setdefault(fault, {})[None] = edit.mirrored(fault.case)
        self.revised.update(
            {other: None for other in self.faults if other.case.names == fault.case.names}
        )
        self._sweep()

    def _meet(self, trial: Trial) -> None:
        if self._explore:
            self.file(Failure(trial))

    def _sweep(self, buckets: Sequence[Bucket] | None = None) -> None:
        """File again what is waiting, since more is known now."""
        for bucket in list(self.buckets.values()) if buckets is None else buckets:
            for _ in range(len(bucket.waiting)):
                failure = bucket.waiting.popleft()
                if failure in self._traces:
                    bucket.waiting.append(failure)
                else:
                    self.place(failure)

    def _count(self, failure: Failure, fault: Fault) -> None:
        failure.fault = fault
        self.sightings[fault.id] += failure.count
        if fault.record:
            self.counts.known += failure.count
        else:
            self.counts.findings += failure.count

    def _count_for_baseline(self, trial: Trial, count: int) -> None:
        self.counts.baseline += count
        if trial.uncompared and count:
            self.uncompared.append(Suspect.of("", trial, count))

    def _keep(self, bucket: Bucket, case: Case) -> None:
        bucket.unexplained += 1
        bucket.spare.append(case)
        if len(bucket.spare) > 2 * _SPARE:
            self._rank(bucket)
            del bucket.spare[_SPARE:]

    def _rank(self, bucket: Bucket) -> None:
        """The furthest first: outside every region, and then the least like any fault."""
        like = [fault for fault in self.faults if bucket.signature.symptom in fault.symptoms]
        known = set().union(*(coarse_features(fault.case) for fault in like))
        bucket.spare.sort(
            key=lambda case: (
                any(f.covers(case) for f in like),
                -len(coarse_features(case) - known),
            )
        )


def _plainest_first(bucket: Bucket) -> tuple[int, bool, int, bool]:
    """Among leads with equal claims. A slow backend may have time for only the first few."""
    mark = bucket.signature
    return len(mark.openings), mark.observe != "values", len(mark.ops), mark.ops != ("pad",)


def _is_ordinary_call(case: Case) -> bool:
    if len(case.chain) > 1 or case.observe != "values" or case.dtype != "float32":
        return False
    return case.category is Class.ORDINARY and 0 not in case.shape


def _workable(bucket: Bucket) -> bool:
    return bucket.signature.symptom.kind != Kind.UNREADABLE
