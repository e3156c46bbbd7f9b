"""Hold a recorded fault against what the backend does today."""

import contextlib
import random
from dataclasses import dataclass, replace

from padfuzz.generate import near
from padfuzz.model import diagnosis
from padfuzz.model.case import Case, threads
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Entry, Record, Status, older
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.model.trigger import Clause, Trigger, can_show
from padfuzz.triage.bench import Bench
from padfuzz.triage.cause import Cause, owner
from padfuzz.triage.confirm import Confirmation, confirm
from padfuzz.triage.inquiry import Inquiry
from padfuzz.triage.survey import Survey, survey
from padfuzz.triage.symptom import CELLS, absurd, fingerprint, segfault, sort, symptom, wrong_places
from padfuzz.triage.triage import Triage

_SAMPLED = {"fast": 150, "medium": 12, "slow": 4}  # fresh cases, before a fault counts as fixed


@dataclass
class Review:
    trial: Trial  # of the recorded case
    status: Status | None  # None if the backend cannot run it here
    cause: Cause | None = None
    change: str = ""  # what the record says that no longer holds; "{}" stands for `about`
    about: Case | None = None
    lost: bool = False  # `about` is no longer supported


def on_record(entry: Entry, backend: str, version: str) -> bool:
    """Whether the entry says that this backend, at this version, has the fault."""
    record = entry.known
    if record is None or record.backend != backend:
        return False
    return not record.fixed_in or older(version, record.fixed_in)


def recall(triage: Triage, entry: Entry, version: str) -> Review:
    """Run a recorded case, and teach `triage` its cause if it still fails."""
    bench, record = triage.bench(), entry.known
    assert record is not None
    plain = not entry.case.after and entry.case.observe != "sample"
    quick = bench.pace == "fast" and record.kind not in FATAL and plain
    repeats = (30 if quick else 4) if record.flaky else (6 if quick else 1)
    repeats *= 5 if threads(entry.case) > 1 else 1
    # A hang that is on record need not sit out its whole timeout again.
    trials = bench.run([entry.case] * repeats, patient=record.kind is not Kind.HANG)
    first, failed = trials[0], [trial for trial in trials if trial.kind]
    if _lost(first) and not older(version, record.version):
        return Review(first, Status.CHANGED, None, "{} as supported", entry.case, lost=True)
    if not failed and not first.passed:
        return Review(first, None)
    if not failed and (survivor := _survivor(bench, triage, entry, record)):
        cause = _cause(triage, bench, replace(record, trigger=None, passes=()), [survivor], 1)
        return Review(first, Status.KNOWN, cause, about=entry.case)
    if not failed:
        if not record.flaky:
            return Review(first, Status.FIXED)
        trigger = record.trigger or Trigger((Clause(entry.case.names),), exact=False)
        cause = Cause(
            record.id, first, record.kind, trigger, {record.kind}, record.mistake, 0, repeats
        )
        triage.causes.append(
            cause := replace(cause, recorded=True, reported=True)
        )  # its absence proves nothing
        return Review(first, Status.KNOWN, cause)
    change = _change(failed[0], record)
    cause = _cause(
        triage,
        bench,
        replace(record, trigger=None, diagnosis="?") if change else record,
        failed,
        len(trials),
    )
    return Review(failed[0], Status.CHANGED if change else Status.KNOWN, cause, change)


def _lost(trial: Trial) -> bool:
    """Whether a huge case runs is up to the machine."""
    return trial.outcome.ending is Ending.UNSUPPORTED and trial.case.observe != "sample"


def guard(triage: Triage, entry: Entry) -> Review:
    """An entry whose fault is fixed: its cases must still be supported, and pass."""
    record = entry.known
    assert record is not None
    first, *others = triage.bench().run([entry.case, *record.fits], patient=True)
    if _lost(first):
        return Review(first, Status.CHANGED, None, "{} as supported", entry.case, lost=True)
    triage.queue += [trial for trial in (first, *others) if trial.kind]
    return Review(first, None)


def _cause(triage: Triage, bench: Bench, record: Record, failed: list[Trial], runs: int) -> Cause:
    """It was shrunk and confirmed when it was found. A trigger that is not on record is mapped."""
    runs += record.flaky and len(failed) == runs
    inquiry = Inquiry(bench, Confirmation(failed[0], len(failed), runs), [])
    inquiry.minimal = True
    if record.trigger:
        inquiry.diagnoses = (
            [diagnosis.by_id(record.mistake)] if record.mistake in diagnosis.every() else []
        )
        cause = triage.add(record.id, inquiry, Survey(record.trigger))
        cause.passes, cause.fits = list(record.passes), list(zip(record.fits, record.outputs))
    else:
        with contextlib.suppress(OutOfTime):
            if record.diagnosis:
                inquiry.diagnose(move=False)
        inquiry.causes = list(triage.causes)
        cause = triage.add(record.id, inquiry, survey(inquiry, [inquiry.trial.case], record.passes))
    cause.recorded = cause.reported = True
    del triage.revised[cause.id]
    return cause


def check_bounds(triage: Triage, entry: Entry, review: Review, version: str) -> None:
    """Once every recorded cause is known: what passed must pass, and what failed fail alike."""
    bench, record, cause = triage.bench(), entry.known, review.cause
    assert record is not None
    if review.status is None or review.lost:
        return
    others = [other for other in triage.causes if other is not cause]
    lost = not older(version, record.version)
    for trial in bench.run(record.passes, patient=True):
        if (
            trial.outcome.ending is Ending.UNSUPPORTED
            and lost
            and record.trigger
            and not review.change
        ):
            review.status, review.change, review.about = (
                Status.CHANGED,
                "{} as supported",
                trial.case,
            )
        elif trial.kind and not owner([other for other in others if other.recorded], trial):
            same_mode = cause is not None and trial.case.mode == cause.case.mode
            spread = cause and (
                cause.resembles(trial) or (same_mode and sort(trial) == sort(cause.trial))
            )
            if (
                spread
                and not review.change
                and (confirmed := confirm(bench, trial))
                and confirmed.failed > 1
            ):
                review.status, review.change, review.about = (
                    Status.CHANGED,
                    "{} as passing",
                    trial.case,
                )
            triage.note(trial)
    if cause and review.status is Status.KNOWN and not review.about and not record.flaky:
        _check_fits(bench, record, review, cause, others)
    if cause and review.status is Status.CHANGED:
        # What is accepted next must hold today.
        trials = bench.run([*cause.passes, *(case for case, _ in cause.fits)])
        cause.passes = [
            trial.case for trial in trials if trial.passed and trial.case in cause.passes
        ]
        alike = [trial for trial in trials if trial.kind and cause.explains(trial)]
        cause.fits = [(trial.case, fingerprint(trial) or wrong_places(trial)) for trial in alike]


def _check_fits(
    bench: Bench, record: Record, review: Review, cause: Cause, others: list[Cause]
) -> None:
    """A second fault wholly inside this one shows only in outputs that were wrong already."""
    if record.kind is Kind.HANG:
        return
    outputs = record.outputs or ("",) * len(record.fits)
    for trial, output in zip(bench.run(record.fits), outputs):
        if not trial.kind or trial.outcome.early or absurd(trial):
            continue
        if not cause.diagnosis and sort(trial) == sort(cause.trial):
            cause.symptoms.add(symptom(trial))
        excused = any(other.recorded and other.trigger.holds(trial.case) for other in others)
        # Another fault may have damaged the worker, so a fresh one must agree.
        if (
            _differs(trial, output, record)
            and not excused
            and _differs(bench.run([trial.case], fresh=True)[0], output, record)
        ):
            review.status, review.change, review.about = (
                Status.CHANGED,
                "another output for {}",
                trial.case,
            )


def _differs(trial: Trial, output: str, record: Record) -> bool:
    today = wrong_places(trial) if output.startswith("at ") else fingerprint(trial)
    return today != output if output else _defies(record, trial)


def _survivor(bench: Bench, triage: Triage, entry: Entry, record: Record) -> Trial | None:
    """A case inside the trigger that still fails as the recorded one did."""
    if entry.case.after or entry.case.observe == "sample":
        return None
    rng, known = random.Random(0), [entry.case, *record.fits]
    cases = dict.fromkeys(record.fits)
    for _ in range(20 * _SAMPLED[bench.pace]):
        case = near.wandered(rng.choice(known), rng)
        if rng.random() < 0.3 and not case.flaw():
            case = rng.choice(list(rng.choice(near.settings(case, bench.contract)[1:])) or [case])
        usable = near.usable(case, bench.contract, entry.case)
        if (
            usable
            and can_show(record.kind, case, entry.case)
            and record.trigger
            and record.trigger.holds(case)
        ):
            cases[case] = None
            known.append(case)
        if len(cases) >= _SAMPLED[bench.pace]:
            break
    for case in cases:
        (trial,) = bench.run([case])
        alike = (
            _same_kind(trial, record)
            and not _defies(record, trial)
            and not owner(triage.causes, trial)
        )
        if alike and (confirmed := confirm(bench, trial)) and confirmed.failed > 1:
            inquiry = Inquiry(bench, confirmed, list(triage.causes))
            with contextlib.suppress(OutOfTime):
                inquiry.settle()
            return (
                inquiry.trial
                if not record.trigger or record.trigger.holds(inquiry.trial.case)
                else trial
            )
    return None


def _same_kind(trial: Trial, record: Record) -> bool:
    # Which of each pair shows depends on the machine, not on the fault.
    kinds = {trial.kind, record.kind}
    if kinds <= set(CELLS) or (segfault(trial) and kinds <= {Kind.CRASH, Kind.OUT_OF_BOUNDS}):
        return True
    unsized = record.kind is Kind.WRONG_SHAPE and record.trigger and not record.output
    if absurd(trial) or (unsized and trial.kind in (Kind.REFUSED, Kind.CRASH)):
        return True
    return trial.kind is record.kind or (trial.outcome.runaway and record.kind is Kind.HANG)


def _defies(record: Record, trial: Trial) -> bool:
    named = [one for one in diagnosis.candidates(trial.case.names) if one.name == record.diagnosis]
    return bool(named) and not any(one.fit(trial) for one in named)


def _change(trial: Trial, record: Record) -> str:
    if not _same_kind(trial, record):
        return f"{record.kind} here"
    differs = fingerprint(trial) != record.output if record.output else _defies(record, trial)
    return "another output here" if differs and not record.flaky else ""
