"""Turn one backend's discrepancies into causes: confirm, shrink, compare, and map."""

import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from padfuzz.generate import near
from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import MISSIZED, Kind, Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.support import outside
from padfuzz.model.trigger import Clause, Trigger, spelt_out
from padfuzz.triage import huge
from padfuzz.triage.bench import Bench
from padfuzz.triage.cause import Cause, owner
from padfuzz.triage.confirm import confirm, following, simplify_earlier
from padfuzz.triage.inquiry import Inquiry
from padfuzz.triage.sameness import Sameness, borders, same_cause
from padfuzz.triage.survey import Survey, survey
from padfuzz.triage.symptom import OUTPUTS, fingerprint, sort, symptom, wrong_places

_MOST_CLAUSES, _MOST_MIXED_CLAUSES = 3, 6
_PARTIAL = (Kind.ACCEPTED_INVALID, Kind.WRONG_GRADIENT)
_CROWD = 3  # findings on one chain in one mode, after which failures next to them are pooled


class Triage:
    """`name` and `salt` go into ids. `bench` is asked anew for each discrepancy."""

    def __init__(self, bench: Callable[[], Bench], name: str, salt: str = "") -> None:
        self.bench, self._name, self._salt = bench, name, salt
        self.causes: list[Cause] = []
        self.sightings: Counter[str] = Counter()
        self.queue: list[Trial] = []  # discrepancies that no cause accounts for
        # Leads that gave no new cause. One wide fault must not keep the others waiting.
        self._retold: Counter[tuple[object, ...]] = Counter()
        self._turns: Counter[str] = Counter()  # by mode, so that one mode's faults hide no other's
        self.revised: dict[str, Cause] = {}  # causes that are new, or whose trigger has grown

    def note(self, trial: Trial) -> None:
        """Count a discrepancy against its cause, or queue it."""
        if cause := owner(self.causes, trial):
            self.sightings[cause.id] += 1
        else:
            self.queue.append(trial)

    def next_discrepancy(self) -> Trial | None:
        """The most telling one. It stays in the queue until it has been dealt with."""

        def rank(trial: Trial) -> tuple[object, ...]:
            case = trial.case
            cost = len(case.chain), case.computes  # a lone pad is far quicker to look into
            return self._retold[_region(trial)], cost, self._turns[case.mode], _urgency(trial)

        return min(self.queue, key=rank, default=None)

    def investigate(self, lead: Trial, shrink: bool = True) -> Cause | None:
        """The cause behind a discrepancy, or None if it was no failure after all.

        Raises OutOfTime if that cannot be told in the time left.
        """
        count = len(self.causes)
        cause = owner(self.causes, lead) or self._investigate(self.bench(), lead, shrink)
        self._retold[_region(lead)] += len(self.causes) == count
        self._turns[lead.case.mode] += 1
        if cause:
            self.sightings[cause.id] += 1
        self.queue = [trial for trial in self.queue if trial is not lead]
        if self.revised:
            self.sweep()
        return cause

    def sweep(self) -> None:
        """Take what the causes now account for out of the queue."""
        waiting, self.queue = self.queue, []
        for trial in waiting:
            self.note(trial)

    def _investigate(self, bench: Bench, lead: Trial, shrink: bool) -> Cause | None:
        if lead.case.observe == "sample":
            return self._huge(bench, lead)
        if shrink and (part := self._shortest(bench, lead)) is not lead:
            return owner(self.causes, part) or self._investigate(bench, part, shrink)
        behind = self._output_behind(bench, lead) if shrink else None
        if behind and (cause := self._investigate(bench, behind, shrink)):
            self.queue.append(replace(lead))
            return cause
        earlier = [cause for cause in self.causes if cause.case.after]
        confirmed = confirm(bench, lead, [cause.case for cause in earlier])
        if confirmed is None:
            return None
        trial = confirmed.trial
        for cause in earlier:
            if trial.case == following(cause.case, lead.case) and cause.resembles(trial):
                return cause
        if known := owner(self.causes, trial):
            return known
        repeats = confirmed.failed > 1 or bool(trial.case.after)
        if trial.case.after and shrink:
            with contextlib.suppress(OutOfTime):
                confirmed = replace(confirmed, trial=simplify_earlier(bench, trial))
        inquiry = Inquiry(bench, confirmed, list(self.causes))
        with contextlib.suppress(OutOfTime):
            if repeats:
                inquiry.diagnose(move=shrink)
            if repeats and shrink:
                inquiry.settle()
        before = [cause.trigger for cause in self.causes]
        cause = self._place(inquiry, repeats)
        learnt = before != [cause.trigger for cause in self.causes]
        if shrink and learnt and not cause.explains(lead) and inquiry.trial.case != lead.case:
            self.queue.append(replace(lead))  # shrinking may have slid from it to another fault
        return cause

    def _huge(self, bench: Bench, lead: Trial) -> Cause | None:
        if small := huge.small_failure(bench, lead):
            return owner(self.causes, small) or self._investigate(bench, small, True)
        confirmed = huge.shrunk(bench, lead)
        inquiry = Inquiry(bench, confirmed, [])
        return owner(self.causes, confirmed.trial) or self.add(
            self._id(inquiry), inquiry, Survey(huge.outline(confirmed.trial.case))
        )

    def _shortest(self, bench: Bench, lead: Trial) -> Trial:
        """A part of a chain that fails by itself, in any way, is to blame before the whole."""
        case = lead.case
        parts = [
            *edit.shorter(case),
            *([case._but(observe="values")] * (case.observe == "gradient")),
        ]
        # An operator's own padding is the Pad's if it has a mode, or if one check refuses both.
        own = [edit.padding_alone(case)] * (len(case.chain) == 1 and case.computes)
        for part in [*parts, *own] if not case.after else ():
            if part.flaw() or outside(part, bench.contract):
                continue
            (trial,) = bench.run([part])
            one_check = trial.kind is Kind.REFUSED and symptom(trial) == symptom(lead)
            if (
                trial.kind
                and not trial.outcome.early
                and (part not in own or one_check or case.mode != "constant")
            ):
                return trial
        if lead.outcome.stray and case.layout != "contiguous" and case.shape and not case.after:
            return self._flush(bench, lead)
        return self._respelt(bench, lead) if lead.kind in (Kind.REFUSED, Kind.CRASH) else lead

    def _output_behind(self, bench: Bench, lead: Trial) -> Trial | None:
        """An invalid call may be accepted as a side effect of a wrong output, which comes first."""
        case = lead.case
        if lead.kind is not Kind.ACCEPTED_INVALID or any(c.kind in OUTPUTS for c in self.causes):
            return None
        steps = [one for one in near.steps(case) if near.usable(one, bench.contract, case)]
        valid = [one for one in steps if one.category is not Class.INVALID]
        return next((trial for trial in bench.run(valid[:6]) if trial.kind in OUTPUTS), None)

    def _flush(self, bench: Bench, lead: Trial) -> Trial:
        """An aligned input touches the page after it only if its size suits, and this one does."""
        case, first = lead.case, (edit.SIZE, ("size", -len(lead.case.shape), None))
        twin = edit.with_numbers(case, {first: 16 * case.shape[0]})._but(layout="contiguous")
        trials = bench.run([twin] if near.usable(twin, bench.contract, case) else [])
        return next((trial for trial in trials if sort(trial) == sort(lead)), lead)

    def _respelt(self, bench: Bench, lead: Trial) -> Trial:
        """One operator may fail in the same way alone, if it is spelt as it was in the chain."""
        case = lead.case
        parts = [edit.part(case, at, at + 1) for at in range(len(case.chain)) if case.chain[1:]]
        known = [
            dict(cause.case.options) for cause in self.causes if symptom(lead) in cause.symptoms
        ]
        others = [
            {name: one} for name, listed in bench.contract.options.items() for one in listed[1:3]
        ]
        for more in [*known, *(others if bench.pace == "fast" else [])]:
            spelt = [
                part._but(options=tuple(sorted({**more, **dict(case.options)}.items())))
                for part in parts
            ]
            for trial in bench.run([part for part in spelt if not part.flaw()]):
                if symptom(trial) == symptom(lead):
                    return trial
        return lead

    def _place(self, inquiry: Inquiry, repeats: bool) -> Cause:
        """The cause that a shrunk failure belongs to, which may be a new one."""
        trial = inquiry.trial
        if not repeats:
            return self._seen_once(inquiry)
        rivals = [
            cause
            for cause in self.causes
            if cause.case.names == trial.case.names
            and not cause.elusive
            and cause.case.observe != "sample"
        ]
        pooled = next(
            (cause for cause in rivals if cause.trigger.mixed and cause.resembles(trial)), None
        )
        rivals = [cause for cause in rivals if not cause.trigger.mixed]
        for cause in rivals:
            if same_cause(cause, inquiry) is Sameness.SAME:
                return self._widen(cause, inquiry)
        # Half shrunk, it cannot be told from a like fault that is already reported.
        if any(cause.resembles(trial) for cause in rivals):
            inquiry.bench.run([])  # which raises OutOfTime if the time is up
        crowd = [c for c in rivals if _area(c.case) == _area(trial.case) and not c.fatal]
        plain = (
            not trial.fatal
            and not inquiry.whole.case.after
            and trial.case.computes | bool(trial.case.chain[1:])
        )
        # A refusal in words of its own can be told apart, so it opens no pool.
        worded = trial.kind is Kind.REFUSED and all(symptom(trial) not in c.symptoms for c in crowd)
        if (
            plain
            and (pooled or not worded)
            and len(crowd) >= _CROWD
            and any(borders(c, inquiry) for c in [*crowd, *filter(None, [pooled])])
        ):
            return self._pool(pooled, inquiry)
        mapped = survey(inquiry, [trial.case])
        if inquiry.reconsider(mapped.trigger):
            mapped = survey(inquiry, [trial.case], brief=True)
        for cause in rivals:
            if same_cause(cause, inquiry, mapped.trigger) is Sameness.SAME:
                return self._widen(cause, inquiry, mapped)
        self.queue += [*inquiry.met.values(), *mapped.beyond]
        return self.add(self._id(inquiry), inquiry, mapped)

    def _pool(self, pooled: Cause | None, inquiry: Inquiry) -> Cause:
        """Where an operator is wrong in many ways at once, they cannot be told apart from outside.

        One finding then stands for the rest of that region, and says so.
        """
        inquiry.mixed, inquiry.diagnoses = True, []
        inquiry.causes = [cause for cause in self.causes if cause.fatal]
        mapped = survey(inquiry, [inquiry.trial.case], brief=True)
        if pooled is None:
            return self.add(self._id(inquiry), inquiry, mapped)
        self.revised[pooled.id] = pooled
        pooled.trigger = _joined(pooled, mapped.trigger, inquiry.trial)
        return pooled

    def _seen_once(self, inquiry: Inquiry) -> Cause:
        """No experiment can be made on a failure that does not come again, so each sort is one."""
        case = inquiry.trial.case
        shared = [
            (key, "in", (features.measure(case, at, f),))
            for key, at, f in features.every(case.names)
            if f.id == "mode"
        ]
        trigger = Trigger((Clause(case.names, tuple(shared)),), exact=False)  # type: ignore[arg-type]
        for cause in self.causes:
            if cause.elusive and cause.trigger.holds(case) and cause.resembles(inquiry.trial):
                return cause
        return self.add(self._id(inquiry), inquiry, Survey(trigger))

    def add(self, name: str, inquiry: Inquiry, mapped: Survey) -> Cause:
        trial, confirmed = inquiry.whole, inquiry.confirmed
        assert trial.kind is not None
        cause = Cause(
            name,
            trial,
            trial.kind,
            mapped.trigger,
            set(inquiry.symptoms),
            next((one.id for one in inquiry.diagnoses), ""),
            confirmed.failed,
            confirmed.runs,
            inquiry.minimal,
        )
        self._bound(cause, inquiry, mapped)
        self.causes.append(cause)
        self.mark_damaging()
        self.revised[name] = cause
        return cause

    def mark_damaging(self) -> None:
        """A fault damages a worker if a crash needs its cases first, or may have overrun it."""
        culprits = [case for one in self.causes if one.fatal for case in one.case.after]
        fragile = self.bench().fragile
        for one in self.causes:
            needed = not one.case.after and any(map(one.trigger.holds, culprits))
            one.damages = needed or (fragile and one.kind in MISSIZED)

    def _bound(self, cause: Cause, inquiry: Inquiry, mapped: Survey) -> None:
        if cause.flaky or cause.case.after:
            cause.passes = mapped.passes[:1] if not cause.case.after else []
            return
        cause.passes = mapped.passes
        cause.fits = [
            (trial.case, fingerprint(trial) or wrong_places(trial)) for trial in mapped.fits
        ]

    def _widen(self, cause: Cause, inquiry: Inquiry, mapped: Survey | None = None) -> Cause:
        """The failure shows that a cause's trigger was too narrow."""
        trial, old = inquiry.trial, cause.trigger
        if not cause.diagnosis:
            cause.symptoms.add(symptom(trial))
        self.revised[cause.id] = cause
        if len(cause.fits) < 60 and not (cause.flaky or cause.case.after):
            cause.fits.append((trial.case, fingerprint(trial)))
        if old.holds(trial.case, blind=True):
            return cause
        # From here on the cause's own failures are evidence too.
        inquiry.causes = [other for other in self.causes if other is not cause]
        inquiry.symptoms |= cause.symptoms
        inquiry.diagnoses = [cause.diagnosis] if cause.diagnosis else []
        # A trigger never gives up a known failure, or two could replace each other for ever.
        anchors = [trial.case, cause.case._but(after=()), *(case for case, _ in cause.fits)]
        anchors, known = list(dict.fromkeys(anchors)), cause.passes
        # A side effect is mapped only among the calls that can show it, and says nothing of others.
        aside = trial.kind is not cause.kind and trial.kind in _PARTIAL
        whole = mapped.trigger if mapped and mapped.trigger.exact and not aside else None
        if whole and all(map(whole.holds, anchors[1:])):
            cause.trigger = whole
            return cause
        if old.exact and len(old.clauses) == 1 and not aside:
            both = survey(inquiry, anchors, known)
            if both.trigger.exact and not both.beyond[3:]:
                cause.trigger = both.trigger
                return cause
        if len(old.clauses) < _MOST_CLAUSES:
            mapped = mapped or survey(inquiry, anchors[:1], [*known, *anchors[1:]], brief=True)
        cause.trigger = _joined(cause, mapped.trigger if mapped else old, trial)
        return cause

    def _id(self, inquiry: Inquiry) -> str:
        """From the nature of the fault, not its exact sizes, so that it holds across seeds."""
        trial = inquiry.whole
        case = trial.case
        what = next(
            (one.name for one in inquiry.diagnoses), "mixed" if inquiry.mixed else str(trial.kind)
        )
        nature = [
            *(feature.id for feature in features.marked(case, "notable")),
            case.category,
            case.observe,
            case.dtype,
            case.layout,
            case.options,
            len(case.shape),
            bool(case.after),
        ]
        subject = case.mode if case.names == ("pad",) else "-".join(case.names)
        stem = re.sub(r"[^a-z0-9.]+", "-", self._name.lower()).strip("-.")[:40].replace(".py-", "-")
        for more in ("", repr(case), len(self.causes)):
            key = (
                self._name.partition("==")[0],
                self._salt,
                subject,
                what,
                sort(trial),
                nature,
                more,
            )
            digest = hashlib.sha256(" ".join(map(str, key)).encode()).hexdigest()[:6]
            name = f"{stem or 'kernel'}-{subject[:44]}-{what}-{digest}"
            if all(cause.id != name for cause in self.causes):
                break
        return name


def _area(case: Case) -> tuple[str, bool]:
    """Shape inference is other code than the kernel."""
    return case.mode, case.observe == "shape"


def _joined(cause: Cause, own: Trigger, trial: Trial) -> Trigger:
    """The cause's trigger, made to hold also of a failure whose own trigger is `own`."""
    old, case = cause.trigger, trial.case
    if trial.kind and trial.kind is not cause.kind:
        own = spelt_out(own, trial.kind, case)
    if len(old.clauses) < (_MOST_MIXED_CLAUSES if old.mixed else _MOST_CLAUSES):
        wider = set(own.clauses[0].conditions)
        clauses = (*(c for c in old.clauses if not wider <= set(c.conditions)), *own.clauses)
        inside = (old.inside[0] + own.inside[0], old.inside[1] + own.inside[1])
        # What the old clauses missed may be inside the new one, so only its count holds.
        return Trigger(clauses, old.exact and own.exact, old.mixed, inside, own.outside)

    def kept(clause: Clause) -> Clause:
        met = (c for c in clause.conditions if Clause(clause.ops, (c,)).holds(case, blind=True))
        return Clause(clause.ops, tuple(met))

    # With no room for another, the nearest clause gives up the conditions that the case breaks.
    nearest = min(
        old.clauses, key=lambda clause: len(clause.conditions) - len(kept(clause).conditions)
    )
    return Trigger(tuple(kept(c) if c is nearest else c for c in old.clauses), False, old.mixed)


def _region(trial: Trial) -> tuple[object, ...]:
    return trial.case.names, trial.case.mode, sort(trial)


def _urgency(trial: Trial) -> tuple[object, ...]:
    """Wrong output says most about a cause, so it is looked at before its side effects."""
    case = trial.case
    narrow = case.dtype == "bool" or not isinstance(case.data, str)
    return (
        sort(trial) == Kind.HANG,
        trial.kind not in OUTPUTS,
        len(features.openings(case)),
        narrow,
        case.extent,
    )
