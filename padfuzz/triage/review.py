"""Hold a recorded fault against what the backend does today."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from padfuzz.generate import near
from padfuzz.model import diagnosis
from padfuzz.model.case import Case, threads
from padfuzz.model.finding import Entry, Record, Status, older
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.outputs import absurd, fingerprint, wrong_places
from padfuzz.model.signature import shows_as, symptom
from padfuzz.model.trigger import can_show
from padfuzz.triage.bench import Ask, Bench, Steps, once
from padfuzz.triage.confirm import confirm
from padfuzz.triage.fault import Fault, Region, outline
from padfuzz.triage.lead import Sighting

_SAMPLED = {"fast": 150, "medium": 12, "slow": 4}  # fresh cases, before a fault counts as fixed


@dataclass(eq=False)
class Review:
    entry: Entry
    record: Record
    version: str  # of the backend today
    accepted: bool = True  # False for a finding from earlier in the run
    trial: Trial | None = None  # of the recorded case
    fault: Fault | None = None
    fixed: bool = False
    lost: Case | None = None  # a recorded case that is no longer supported
    change: str = ""  # what the record says of its own case that no longer holds
    altered: list[Case] = field(default_factory=list)  # its other failures, with other outputs now
    sightings: list[Sighting] = field(default_factory=list)  # among the cases that it records

    @property
    def live(self) -> bool:
        """One whose fault is fixed in this release guards against its return."""
        return not self.record.fixed_in or older(self.version, self.record.fixed_in)

    def verdict(self, faults: Sequence[Fault]) -> tuple[Status | None, str, Case | None]:
        """Its status, and what the record says that no longer holds, of which case."""
        others = [fault for fault in faults if fault is not self.fault]
        spread = (
            one.trial.case
            for one in self.sightings
            if one.fault is one.recorded_passing is self.fault
        )
        altered = (case for case in self.altered if not any(f.covers(case) for f in others))
        if self.lost:
            return Status.CHANGED, "{} as supported", self.lost
        if self.change:
            return Status.CHANGED, self.change, None
        if self.fault and (case := next(spread, None)):
            return Status.CHANGED, "{} as passing", case
        if case := next(altered, None):
            return Status.CHANGED, "another output for {}", case
        return Status.KNOWN if self.fault else Status.FIXED if self.fixed else None, "", None

    def recall(self, bench: Bench, faults: Sequence[Fault]) -> Steps[None]:
        """Run its failing cases, and learn today's symptoms from them."""
        case, record = self.entry.case, self.record
        quick = bench.pace == "fast" and record.kind not in FATAL and self.live
        quick &= not case.after and case.observe != "sample"
        repeats = (30 if quick else 4) if record.flaky else (6 if quick else 1)
        # A hang that is on record need not sit out its whole timeout again.
        hasty = record.kind is Kind.HANG and self.live
        trials = yield Ask(
            [case] * repeats * (5 if threads(case) > 1 else 1), False, hasty, self.live
        )
        unlike = (t.kind is not record.kind or _change(t, record) for t in trials if t.kind)
        if self.live and any(unlike):
            # Another entry's case may have damaged the worker.
            trials = yield Ask([case] * len(trials), True, hasty, self.live)
        self.trial, failed = trials[0], [trial for trial in trials if trial.kind]
        self._note_losses(trials[:1])
        if not (failed or self.trial.passed):
            return
        fits = yield Ask(() if hasty and failed else record.fits, False, hasty, self.live)
        if not self.live:
            self.sightings = [Sighting(t, given=True) for t in (*failed[:1], *fits) if t.kind]
            return
        self.trial = failed[0] if failed else self.trial
        runs = len(trials) + (record.flaky and len(failed) == len(trials))
        # Whether damaged memory ends a worker is up to its layout, so a fix takes a new build.
        by_chance = record.kind is Kind.CRASH and case.after and self.version == record.version
        if failed and (change := _change(failed[0], record)):
            assert failed[0].kind is not None
            self.change = change
            self.fault = Fault(record.id, failed[0].kind, failed[0], "", len(failed), runs)
        elif failed or record.flaky or by_chance:  # then its absence proves nothing
            self.fault = recorded(record, self.trial, len(failed), runs)
            yield from self._check_fits(self.fault, fits)
        elif survivor := (yield from self._survivor(bench, fits, faults)):
            self.fault = replace(recorded(record, survivor), region=None, minimal=False)
        else:
            self.fixed = True
            self.sightings = [Sighting(trial, given=True) for trial in fits if trial.kind]

    def check_passes(self, file: Callable[[Sighting], object]) -> Steps[None]:
        """What passed must still pass, or be another fault's doing."""
        trials = yield Ask(self.record.passes if self.live and (self.fault or self.fixed) else ())
        self._note_losses(trials if self.record.trigger else [])
        for trial in trials:
            if trial.kind:
                self.sightings.append(Sighting(trial, given=True, recorded_passing=self.fault))
                file(self.sightings[-1])
        if self.fault and self.fault.region:  # what is accepted next must hold today
            today = {trial.case for trial in trials if not trial.passed}
            self.fault.region.passes = [c for c in self.fault.region.passes if c not in today]

    def _note_losses(self, trials: Sequence[Trial]) -> None:
        """Whether a huge case runs is up to the machine."""
        for trial in () if older(self.version, self.record.version) else trials:
            if trial.outcome.ending is Ending.UNSUPPORTED and trial.case.observe != "sample":
                self.lost = self.lost or trial.case

    def _check_fits(self, fault: Fault, fits: Sequence[Trial]) -> Steps[None]:
        """A second fault wholly inside this one shows only in outputs that were wrong already."""
        outputs = self.record.outputs or ("",) * len(fits)
        for trial, output in zip(fits, outputs):
            # Another fault may have damaged the worker, so a fresh one must agree.
            if trial.kind and not _as_recorded(trial, output, fault):
                trial = yield from once(trial.case, fresh=True)
            if not trial.kind:
                continue
            if _as_recorded(trial, output, fault):
                fault.symptoms.add(symptom(trial))
                continue
            self.sightings.append(Sighting(trial, given=True))
            if output and not fault.flaky:
                self.altered.append(trial.case)
            if fault.region:
                fault.region.fits[trial.case] = fingerprint(trial) or wrong_places(trial)

    def _survivor(
        self, bench: Bench, fits: Sequence[Trial], faults: Sequence[Fault]
    ) -> Steps[Trial | None]:
        """A case inside the trigger that still fails as the recorded one did."""
        record, ran = self.record, {trial.case: trial for trial in fits}
        for case in [*ran, *_inside(self.entry.case, record, bench)]:
            trial = ran.get(case) or (yield from once(case, hasty=record.kind is Kind.HANG))
            if not trial.kind or any(fault.explains(trial) for fault in faults):
                continue
            if shows_as(trial, record.kind) and not _defies(record, trial):
                confirmed = yield from confirm(bench, trial)
                if confirmed and confirmed.repeats:
                    return confirmed.trial
            if case not in ran:
                self.sightings.append(Sighting(trial))
        return None


def recorded(record: Record, trial: Trial, failed: int = 1, runs: int = 1) -> Fault:
    """It was shrunk and confirmed when it was found. Without a true trigger it is mapped again."""
    named = (one for one in diagnosis.candidates(trial.case.names) if one.name == record.diagnosis)
    mistake = record.mistake or next((one.id for one in named if one.fit(trial)), "")
    kind = trial.kind or record.kind
    fault = Fault(record.id, kind, trial, mistake, failed, runs, record=record)
    if record.trigger and not record.trigger.mixed:
        outputs = record.outputs or ("",) * len(record.fits)
        fault.region = Region(record.trigger, list(record.passes), dict(zip(record.fits, outputs)))
    elif not failed:
        fault.region = Region(outline(trial.case))
    return fault


def _inside(smallest: Case, record: Record, bench: Bench) -> list[Case]:
    if smallest.after or smallest.observe == "sample" or not record.trigger or record.trigger.mixed:
        return []
    rng, known, most = random.Random(0), [smallest, *record.fits], _SAMPLED[bench.pace]
    cases: dict[Case, None] = {}
    for _ in range(20 * most):
        case = near.wandered(rng.choice(known), rng)
        if rng.random() < 0.3 and not case.flaw():
            case = rng.choice(list(rng.choice(near.settings(case, bench.contract)[1:])) or [case])
        usable = near.usable(case, bench.contract, smallest) and case not in known
        if usable and can_show(record.kind, case, smallest) and record.trigger.holds(case):
            cases[case] = None
            known.append(case)
        if len(cases) >= most:
            break
    return list(cases)


def _as_recorded(trial: Trial, output: str, fault: Fault) -> bool:
    if output and not (fault.flaky or absurd(trial)):
        return output == (wrong_places(trial) if output.startswith("at ") else fingerprint(trial))
    return fault.predicts(trial) if fault.diagnosis else shows_as(trial, fault.kind)


def _defies(record: Record, trial: Trial) -> bool:
    named = [one for one in diagnosis.candidates(trial.case.names) if one.name == record.diagnosis]
    return bool(named) and not any(one.fit(trial) for one in named)


def _change(trial: Trial, record: Record) -> str:
    if not shows_as(trial, record.kind):
        return f"{record.kind} here"
    differs = fingerprint(trial) != record.output if record.output else _defies(record, trial)
    return "another output here" if differs and not record.flaky else ""
