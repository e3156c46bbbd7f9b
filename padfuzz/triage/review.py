"""Hold a recorded fault against what the backend does today."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from padfuzz.generate import near
from padfuzz.model import diagnosis
from padfuzz.model.case import Case, threads
from padfuzz.model.claim import Claim
from padfuzz.model.comparison import (
    Difference,
    compare,
    is_whole,
    observe,
    repeatable,
    shows_as,
    stored,
)
from padfuzz.model.effort import EFFORT
from padfuzz.model.finding import Entry, Finding, Record, Status, older
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.signature import symptom
from padfuzz.model.support import outside
from padfuzz.model.trigger import can_show
from padfuzz.triage.bucket import Failure
from padfuzz.triage.confirm import confirm
from padfuzz.triage.fault import Fault, Region, outline
from padfuzz.triage.history import hangs
from padfuzz.triage.results import results_of
from padfuzz.triage.steps import BackendInfo, Request, Steps, once

# A flaky fault has changed once it fails in all of these rounds, each in a fresh worker.
_ROUNDS = 6
_QUICK_ROUND = 50
_SLOW_ROUND = 10
# Runs of a record's own case. A flaky fault needs several to show at all.
_QUICK_FLAKY_RUNS = 30
_SLOW_FLAKY_RUNS = 4
_QUICK_RUNS = 6  # to see whether its result varies
_RACE_FACTOR = 5  # with several threads, since a race is rarer still
_DRAWS_PER_CASE = 20  # since many draws land outside the trigger
_SETTING_STEPS = 0.3  # the share of draws that change a setting as well as numbers


class ReviewResult(NamedTuple):
    status: Status | None  # None if there is nothing to report
    recorded: str = ""  # what the record says that no longer holds; {} stands for the case
    case: Case | None = None


@dataclass(eq=False)
class Review:
    entry: Entry
    record: Record
    version: str  # of the backend today
    accepted: bool = True  # False for a finding from earlier in the run
    builtin: bool = False  # so its contract is padfuzz's own
    same_build: bool = False  # as the one that was recorded
    earlier: Finding | None = None  # that it was made from, in a run that goes on
    trial: Trial | None = None  # of the recorded case
    fault: Fault | None = None
    fixed: bool = False
    lost: Case | None = None  # a recorded case that is no longer supported
    change: str = ""  # what the record says of its own case that no longer holds
    altered: list[Case] = field(default_factory=list)  # its other failures, with other results now
    regressed: list[Failure] = field(default_factory=list)  # of the cases that it has as passing
    build: str = ""  # of a wrapper that names its version
    sightings: list[Failure] = field(default_factory=list)  # among all the cases that it records

    @property
    def live(self) -> bool:
        """Whether this release should still have the fault. If not, the record guards the fix."""
        return not self.record.fixed_in or older(self.version, self.record.fixed_in)

    def verdict(self, faults: Sequence[Fault]) -> ReviewResult:
        """Any other result than the recorded one is a change, unless a new finding reports it."""
        if self.lost:
            return ReviewResult(Status.CHANGED, "{} as supported", self.lost)
        if self.change:
            return ReviewResult(Status.CHANGED, self.change)
        for one in self.regressed:
            if one.fault and (
                one.fault is self.fault or (one.fault.record and not one.fault.flaky)
            ):
                return ReviewResult(Status.CHANGED, "{} as passing", one.trial.case)
        new = [fault for fault in faults if fault is not self.fault and not fault.record]
        for case in self.altered:
            if not any(fault.covers(case) for fault in new):
                return ReviewResult(Status.CHANGED, "another output for {}", case)
        if self.fault:
            return ReviewResult(Status.KNOWN)
        return ReviewResult(Status.FIXED if self.fixed else None)

    def load(self) -> None:
        """Read the rest of its entry. Raises BadInput."""
        if self.entry.whole:
            self.entry = self.entry.whole()
            self.record = self.entry.known or self.record

    def recall(self, backend_info: BackendInfo, faults: Sequence[Fault]) -> Steps[None]:
        """Run its failing cases, and learn today's symptoms from them."""
        case, record = self.entry.case, self.record
        trials = yield from self._run_own_case(backend_info)
        failed = [trial for trial in trials if trial.kind]
        self.trial = trials[0]
        self._note_losses(backend_info, trials[:1])
        if not (failed or self.trial.passed):
            return
        others = () if self._short_timeout and failed else record.fits
        fits = yield Request(others, short_timeout=self._short_timeout, recorded=self.live)
        if not self.live:
            self.sightings = [Failure(t, given=True) for t in (*failed[:1], *fits) if t.kind]
            self.regressed = self.sightings[:1] if failed else []
            return
        if failed:
            self.trial = next(filter(self._difference, failed), failed[0])
        # Whether damaged memory ends a worker is up to its layout, so a fix takes a new build.
        unchanged = (self.version, self.build) == (record.version, record.build)
        by_chance = record.kind is Kind.CRASH and case.after and unchanged
        if self.change:
            assert self.trial.kind is not None
            self.fault = Fault(record.id, self.trial.kind, self.trial, "", len(failed), len(trials))
            self.fault.result = str(repeatable(list(map(observe, trials))))
        elif failed or record.flaky or by_chance:  # then its absence proves nothing
            # The run on which a flaky fault once passed still counts.
            runs = len(trials) + 1 if record.flaky and len(failed) == len(trials) else len(trials)
            self.fault = recorded(self.entry, self.trial, len(failed), runs)
            if failed and not is_whole(record.output):
                self.fault.result = str(repeatable(list(map(observe, trials))))
            yield from self._check_fits(backend_info, self.fault, fits)
        elif survivor := (yield from self._survivor(backend_info, fits, faults)):
            self.fault = replace(recorded(self.entry, survivor), region=None, minimal=False)
            self.fault.result = str(repeatable([observe(survivor)]))
        else:
            self.fixed = True
            self.sightings = [Failure(trial, given=True) for trial in fits if trial.kind]

    def check_passes(
        self, backend_info: BackendInfo, file: Callable[[Failure], object]
    ) -> Steps[None]:
        """What passed must still pass."""
        trials = yield Request(
            self.record.passes if self.live and (self.fault or self.fixed) else ()
        )
        self._note_losses(backend_info, trials if self.record.trigger else [])
        for trial in trials:
            if trial.kind:
                failure = Failure(trial, given=True, recorded_passing=self.fault)
                # Another fault may have damaged the worker, so a fresh one must agree.
                if (yield from once(trial.case, fresh=True, short_timeout=hangs(trial))).kind:
                    self.regressed.append(failure)
                self.sightings.append(failure)
                file(failure)
        if self.fault and self.fault.region:  # what is accepted next must hold today
            today = {trial.case for trial in trials if not trial.passed}
            self.fault.region.passes = [c for c in self.fault.region.passes if c not in today]

    @property
    def _short_timeout(self) -> bool:
        """A hang that is on record need not sit out its whole timeout again."""
        return self.record.kind is Kind.HANG and self.live

    def _run_own_case(self, backend_info: BackendInfo) -> Steps[list[Trial]]:
        """Sets `change` if another result comes, and comes again in a fresh worker."""
        case, record = self.entry.case, self.record
        quick = backend_info.pace == "fast" and record.kind not in FATAL and self.live
        quick &= not case.after and not case.observed.expensive
        if record.flaky:
            repeats = _QUICK_FLAKY_RUNS if quick else _SLOW_FLAKY_RUNS
        else:
            repeats = _QUICK_RUNS if quick else 1
        if threads(case) > 1:
            repeats *= _RACE_FACTOR
        cases = [case] * repeats
        trials = yield Request(cases, short_timeout=self._short_timeout, recorded=self.live)
        failed = [trial for trial in trials if trial.kind]
        if not (self.live and failed):
            return trials
        differs = any(map(self._difference, failed))
        if differs or any(trial.kind is not record.kind for trial in failed):
            # Another entry's case may have damaged the worker.
            trials = yield Request(
                cases, fresh=True, short_timeout=self._short_timeout, recorded=True
            )
            again = [self._difference(trial) for trial in trials if trial.kind]
            self.change = next(filter(None, again), "") if differs else ""
        elif failed[0].outcome.y and not is_whole(record.output) and not case.observed.expensive:
            # To see which parts of the output repeat, and so can be stored.
            trials += yield Request(cases, fresh=True, recorded=True)
        # How often a build fails is up to the machine too, and only another build can differ.
        if record.flaky and self.accepted and not (self.change or self.same_build):
            for _ in range(_ROUNDS):
                if not all(trial.kind for trial in trials):
                    return trials
                more = [case] * (_QUICK_ROUND if quick else _SLOW_ROUND)
                trials += yield Request(
                    more, fresh=True, short_timeout=self._short_timeout, recorded=True
                )
            if all(trial.kind for trial in trials):
                self.change = f"this as flaky, and it has failed all of {len(trials)} runs"
        return trials

    def _difference(self, trial: Trial) -> str:
        """What the record says of its own case that this failure goes against."""
        record = self.record
        if not is_whole(record.output) and not shows_as(trial, record.kind):
            return f"{record.kind} here"
        if not record.output:
            return "another output here" if not record.flaky and _contradicts(record, trial) else ""
        return {
            Difference.SAME: "",
            Difference.OUTPUT: "another output here",
            Difference.WORDS: "another error here",
            Difference.KIND: f"{record.kind} here",
        }[compare(stored(record.output), observe(trial))]

    def _note_losses(self, backend_info: BackendInfo, trials: Sequence[Trial]) -> None:
        if older(self.version, self.record.version):
            return
        for trial in trials:
            if trial.outcome.ending is not Ending.UNSUPPORTED or trial.case.observed.needs_memory:
                continue
            by_padfuzz = self.same_build or (
                self.builtin and outside(trial.case, backend_info.contract)
            )
            if not by_padfuzz:
                self.lost = self.lost or trial.case

    def _check_fits(
        self, backend_info: BackendInfo, fault: Fault, fits: Sequence[Trial]
    ) -> Steps[None]:
        """A second fault wholly inside this one shows only in outputs that were wrong already."""
        outputs = self.record.outputs or ("",) * len(fits)
        unstored = []  # what is accepted next must hold today
        for trial, output in zip(fits, outputs):
            # Another fault may have damaged the worker, so a fresh one must agree.
            if trial.kind and not _as_recorded(trial, output, fault):
                trial = yield from once(trial.case, fresh=True)
            if not trial.kind:
                continue
            if _as_recorded(trial, output, fault):
                fault.symptoms.add(symptom(trial))
                if not is_whole(output):
                    unstored.append(trial)
                continue
            self.sightings.append(Failure(trial, given=True))
            unstored.append(trial)
            if output and not fault.flaky:
                self.altered.append(trial.case)
        if fault.region and unstored:
            fault.region.fits |= yield from results_of(backend_info, unstored, fault.result)

    def _survivor(
        self, backend_info: BackendInfo, fits: Sequence[Trial], faults: Sequence[Fault]
    ) -> Steps[Trial | None]:
        """A case inside the trigger that still fails as the recorded one did."""
        record, ran = self.record, {trial.case: trial for trial in fits}
        for case in [*ran, *_inside(self.entry.case, record, backend_info)]:
            trial = ran.get(case) or (yield from once(case, short_timeout=record.kind is Kind.HANG))
            if not trial.kind or any(fault.explains(trial) for fault in faults):
                continue
            if shows_as(trial, record.kind) and not _contradicts(record, trial):
                confirmed = yield from confirm(backend_info, trial)
                if confirmed and confirmed.repeats:
                    return confirmed.trial
            if case not in ran:
                self.sightings.append(Failure(trial))
        return None


def recorded(entry: Entry, trial: Trial, failed: int = 1, runs: int = 1) -> Fault:
    """The fault of a record. It gets no region, and so is mapped again, if it has no trigger."""
    record = entry.known
    assert record is not None
    named = (one for one in diagnosis.candidates(trial.case.names) if one.name == record.diagnosis)
    mistake = record.mistake or next((one.id for one in named if one.fit(trial)), "")
    kind = trial.kind or record.kind
    fault = Fault(record.id, kind, trial, mistake, failed, runs, record=record)
    fault.result = record.output
    fault.claim = Claim.of(replace(record, mistake=mistake), entry.case)
    if record.trigger and not record.trigger.mixed:
        outputs = record.outputs or ("",) * len(record.fits)
        fault.region = Region(record.trigger, list(record.passes), dict(zip(record.fits, outputs)))
    elif not failed:
        fault.region = Region(outline(trial.case))
    return fault


def _inside(smallest: Case, record: Record, backend_info: BackendInfo) -> list[Case]:
    """Fresh cases inside a record's trigger, which must all pass before it counts as fixed."""
    if smallest.after or smallest.observed.expensive or not record.trigger or record.trigger.mixed:
        return []
    rng = random.Random(0)
    known = [smallest, *record.fits]
    most = EFFORT[backend_info.pace].runs_before_fixed
    cases: dict[Case, None] = {}
    for _ in range(_DRAWS_PER_CASE * most):
        case = near.wandered(rng.choice(known), rng)
        if rng.random() < _SETTING_STEPS and not case.validation_error():
            case = rng.choice(
                list(rng.choice(near.settings(case, backend_info.contract)[1:])) or [case]
            )
        usable = near.usable(case, backend_info.contract, smallest) and case not in known
        if usable and can_show(record.kind, case, smallest) and record.trigger.holds(case):
            cases[case] = None
            known.append(case)
        if len(cases) >= most:
            break
    return list(cases)


def _as_recorded(trial: Trial, output: str, fault: Fault) -> bool:
    if output and not fault.flaky:
        return compare(stored(output), observe(trial)) is Difference.SAME
    return fault.predicts(trial) if fault.diagnosis else shows_as(trial, fault.kind)


def _contradicts(record: Record, trial: Trial) -> bool:
    """Whether the record has a diagnosis, and that does not predict this trial."""
    named = [one for one in diagnosis.candidates(trial.case.names) if one.name == record.diagnosis]
    return bool(named) and not any(one.fit(trial) for one in named)
