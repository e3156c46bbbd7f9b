"""One backend's triage: what work is due, and at which stage. `jobs.py` chooses among that work."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops.base import Class
from padfuzz.triage.bucket import Bucket
from padfuzz.triage.complete import Completer
from padfuzz.triage.fault import Fault
from padfuzz.triage.filing import Filing
from padfuzz.triage.jobs import Due, Jobs, Stage
from padfuzz.triage.naming import Namer, links
from padfuzz.triage.resolve import Resolver
from padfuzz.triage.review import Review
from padfuzz.triage.steps import BackendInfo, Request, Steps
from padfuzz.triage.whole import WholeRefusals

T = TypeVar("T")


class Triage(Filing):
    """Without `shrink`, a case is reported as it is. With `explore`, so are faults found nearby."""

    def __init__(
        self, backend_info: BackendInfo, namer: Namer, shrink: bool = True, explore: bool = True
    ) -> None:
        super().__init__(explore)
        self.jobs = Jobs(self._due, backend_info.forks, backend_info.pace == "fast")
        self.whole = WholeRefusals(backend_info.contract, backend_info.pins)
        self.unchecked: list[Review] = []  # their passing cases are still to be run
        self.unreadable: list[str] = []  # a line for each entry that did not load
        self._backend_info = backend_info
        self._shrink = shrink
        self._resolver = Resolver(self, backend_info, namer, self.whole, shrink)
        self._completer = Completer(self, backend_info)
        self._links = functools.cache(links)  # as first seen, which will do for an order

    @contextlib.contextmanager
    def cases_as_given(self) -> Iterator[None]:
        """The jobs that run inside the block neither shrink nor explore."""
        explore = self.explore
        self.explore = self._resolver.shrink = False
        try:
            yield
        finally:
            self.explore = explore
            self._resolver.shrink = self._shrink

    def hurry(self, is_new: Callable[[Trial], bool]) -> None:
        """When time is up, a failure that came twice and that no record shows is a finding.

        `is_new` says whether the baseline is free of it.
        """
        self._resolver.hurry(is_new)

    def _due(self) -> Iterator[Due]:
        """Of two jobs with equal claims, the earlier one here goes first."""
        yield from self._due_for_records()
        if self.inherited:
            suspect = self.inherited[0]
            yield Due(Stage.NEW_SYMPTOM, _share(suspect.case), id(suspect), self._resolver.retry)
        yield from self._due_for_buckets()
        yield from self._due_for_faults()

    def _due_for_records(self) -> Iterator[Due]:
        for review in self.unrecalled:
            yield _job(Stage.RECALL, review.entry.case, review, self._recall)
        if self.unchecked and not self.unrecalled:
            review = self.unchecked[0]
            yield _job(Stage.RECALL, review.entry.case, review, self._check)

    def _due_for_buckets(self) -> Iterator[Due]:
        for bucket in sorted(self.buckets.values(), key=_plainest_first):
            if bucket.waiting and bucket.traceable:
                case = bucket.waiting[0].trial.case
                yield _job(self._stage_of(bucket), case, bucket, self._resolver.follow)
            elif bucket.reopens and self.explore:
                yield _job(Stage.REOPEN, bucket.spare[0], bucket, self._resolver.reopen)

    def _due_for_faults(self) -> Iterator[Due]:
        completer = self._completer
        linked: set[str] = set()
        for fault in self.faults:
            unmapped = fault.region is None
            stage = Stage.LEADER if linked.isdisjoint(self._links(fault)) else Stage.FOLLOWER
            linked.update(self._links(fault))
            if unmapped and fault.record and self.explore:
                # Without its region, other failures would shrink to a record and be excused.
                yield _job(Stage.RECALL, fault.case, fault, completer.map)
            elif unmapped and fault.fatal and self.explore:
                yield _job(Stage.CRASH, fault.case, fault, completer.map)
            elif fault.assessment is None and not (fault.record and self.explore):
                # A record has its own assessment, unless it was asked about.
                yield _job(stage, fault.case, fault, completer.assess)
            elif unmapped:
                yield _job(stage, fault.case, fault, completer.map)
            elif not (fault.complete or fault.record):
                yield _job(stage, fault.case, fault, completer.finish)
            elif self._audit_is_due(fault):
                yield _job(Stage.AUDIT, fault.case, fault, self._resolver.audit)

    def _stage_of(self, bucket: Bucket) -> Stage:
        key = bucket.signature
        alike = [f for f in self.faults if f.case.names == key.ops and key.symptom in f.symptoms]
        new_mode = all(fault.case.mode != key.mode for fault in alike)
        if new_mode and any(_is_ordinary_call(one.trial.case) for one in bucket.first_waiting()):
            return Stage.ORDINARY_CALL
        return Stage.SHRINK if alike else Stage.NEW_SYMPTOM

    def _audit_is_due(self, fault: Fault) -> bool:
        # An error's text and place say more of what failed than a smaller case could.
        if fault.kind is Kind.REFUSED:
            return False
        return self.explore and self._shrink and self.audits[fault].is_due

    def _recall(self, review: Review) -> Steps[None]:
        try:
            review.load()
        except BadInput as error:
            self.unreadable.append(str(error))
        else:
            yield from review.recall(self._backend_info, self.faults)
            yield from _clean_up_after(review)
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
            self.refile()

    def _check(self, review: Review) -> Steps[None]:
        yield from review.check_passes(self._backend_info, self.file)
        yield from _clean_up_after(review)
        self.unchecked.remove(review)


def _clean_up_after(review: Review) -> Steps[None]:
    """Cases near a crash may damage the heap and live, and then an innocent case would die."""
    if review.record.kind in (Kind.CRASH, Kind.OUT_OF_BOUNDS):
        yield Request((), fresh=True)


class _Share(NamedTuple):
    """Runs are shared evenly among chains of operators, and among the modes of a single pad."""

    ops: tuple[str, ...]
    mode: str


def _share(case: Case) -> _Share:
    return _Share(case.names, case.mode if case.is_single_pad else "")


def _job(stage: Stage, case: Case, subject: T, steps: Callable[[T], Steps[None]]) -> Due:
    return Due(stage, _share(case), subject, functools.partial(steps, subject))


def _plainest_first(bucket: Bucket) -> tuple[int, bool, int, bool]:
    """Among buckets with equal claims. A slow backend may have time for only the first few."""
    key = bucket.signature
    return len(key.openings), key.observe != "values", len(key.ops), key.ops != ("pad",)


def _is_ordinary_call(case: Case) -> bool:
    if len(case.chain) > 1 or case.observe != "values" or case.dtype != "float32":
        return False
    return case.category is Class.ORDINARY and 0 not in case.shape
