"""The jobs that complete a fault once it has a smallest case: its assessment and its region."""

from dataclasses import dataclass

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import stored
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind
from padfuzz.model.signature import CELLS, symptom
from padfuzz.triage import huge
from padfuzz.triage.assess import Assessor
from padfuzz.triage.audit import SYNTHETIC
from padfuzz.triage.confirm import Confirmation
from padfuzz.triage.fault import Assessment, Fault, Region, outline
from padfuzz.triage.filing import Filing
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.linking import links_by_step
from padfuzz.triage.mapping import Mapper
from padfuzz.triage.naming import links
from padfuzz.triage.steps import BackendInfo, Request, Steps


@dataclass
class Completer:
    filing: Filing
    backend_info: BackendInfo

    def assess(self, fault: Fault) -> Steps[None]:
        investigation = self._investigation(fault) if fault.trial.kind else None
        if investigation:
            fault.assessment = yield from Assessor(fault, investigation).assessment()
            fault.links_by_step = yield from links_by_step(investigation.unfiled())
        else:
            fault.assessment = Assessment()
        self.filing.revise(fault)
        if investigation and fault.region:
            fault.locate((yield from self._challenged(fault, fault.region, Mapper(investigation))))

    def map(self, fault: Fault) -> Steps[None]:
        """Give it a region, and then file again the failures that wait."""
        filing = self.filing
        if investigation := self._investigation(fault):
            yield from self._measure_region(fault, investigation)
        else:
            guess = huge.outline if fault.case.observed.expensive else outline
            fault.locate(Region(guess(fault.case)))
        if fault.kind is Kind.CRASH and filing.explore and not fault.record:
            yield from self._try_related(fault)
        if fault.case.is_single_pad and fault.trial.kind in CELLS and not fault.needs_history:
            # The other side of an axis often has code of its own.
            filing.audits[fault].candidates[SYNTHETIC] = edit.mirrored(fault.case)
        for bucket in filing.buckets.values():
            if bucket.signature.symptom in fault.symptoms:
                bucket.repeats = 0  # the region now tells which of its cases are worth a look
        for other in filing.faults:
            if other.case.names == fault.case.names:
                filing.revise(other)
        filing.refile()

    def finish(self, fault: Fault) -> Steps[None]:
        """It takes no runs here. Whoever publishes the fault next verifies its repro."""
        fault.complete = True
        self.filing.revise(fault)
        yield from ()

    def _investigation(self, fault: Fault) -> Investigation | None:
        """None if no experiment can be made."""
        confirmed = Confirmation(fault.trial, fault.failed, fault.runs)
        if fault.case.observed.expensive or fault.damages or not confirmed.repeats:
            return None
        # A fault that explains this one's own case would leave it no failures to learn from.
        others = [other for other in self.filing.faults if not other.explains(fault.trial)]
        investigation = Investigation(self.backend_info, confirmed, others, self.filing.file_nearby)
        investigation.diagnosis = fault.diagnosis
        return investigation

    def _measure_region(self, fault: Fault, investigation: Investigation) -> Steps[None]:
        mapper = Mapper(investigation)
        region = yield from mapper.region(fault.result, self._hints(fault))
        region = yield from self._challenged(fault, region, mapper)
        fault.mistake = investigation.diagnosis.id if investigation.diagnosis else ""
        fault.symptoms |= {symptom(investigation.seen[case]) for case in region.fits}
        dies_by_chance = fault.fatal and stored(fault.result).varies
        if fault.flaky or fault.needs_history or dies_by_chance:
            # What else fails or passes need not do so again.
            region.passes = []
            region.fits = {}
        fault.locate(region)
        if not fault.needs_history:
            for case in region.beyond:
                self.filing.file_nearby(investigation.seen[case])

    def _hints(self, fault: Fault) -> list[Case]:
        """Other failures of the fault for mapping to start from: its example, then the search's."""
        hints = []
        if fault.assessment and fault.assessment.example:
            hints.append(fault.assessment.example.alone)
        for bucket in self.filing.buckets.values():
            if bucket.finding is fault:
                hints += [case for case in bucket.spare if case.names == fault.case.names]
        return hints[: EFFORT[self.backend_info.pace].trigger_hints]

    def _challenged(self, fault: Fault, region: Region, mapper: Mapper) -> Steps[Region]:
        """A failure outside the trigger counts against it, unless another group's fault has it."""
        if not region.trigger.exact:
            return region
        own = set(links(fault))
        unrelated = [other for other in self.filing.faults if own.isdisjoint(links(other))]
        example = fault.assessment and fault.assessment.example
        others = [example.alone] if example and example != fault.case else []
        return (yield from mapper.challenge(region, fault.result, unrelated, *others))

    def _try_related(self, fault: Fault) -> Steps[None]:
        """A crash needs rare sizes, which a search may never draw for a related call."""
        if fault.needs_history:
            return
        contract = self.backend_info.contract
        related = [*near.other_pools(fault.case, contract), *near.opened(fault.case, contract)]
        for trial in (yield Request(related)):
            if trial.kind:
                self.filing.file_nearby(trial)
