"""Map where a fault shows: fit a clause, test it on fresh cases, and fit again."""

import contextlib
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from padfuzz.generate import near
from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.order import order
from padfuzz.model.outcome import Ending
from padfuzz.model.trigger import Clause, Trigger, can_show
from padfuzz.triage.inquiry import Inquiry
from padfuzz.triage.learn import OUTLINE, Evidence
from padfuzz.triage.symptom import CELLS, symptom


class Effort(NamedTuple):
    rounds: int
    cases: int  # in a round
    failures: int  # in a round, after which it ends
    kept: int  # passing cases, for the corpus


_EFFORTS = {
    "fast": Effort(4, 130, 130, 40),
    "medium": Effort(2, 24, 24, 10),
    "slow": Effort(1, 10, 10, 5),
}
_PRECISION, _RECALL = 0.9, 0.95  # of a trigger that is called exact
_FEW = 6  # crashes in a round, of whatever fault, where each is slow
_OTHER_CLAUSES = 2  # that other faults nearby may take, before this one counts as having no trigger


@dataclass
class Survey:
    trigger: Trigger
    passes: list[Case] = field(default_factory=list)  # those that bound it, the nearest first
    fits: list[Trial] = field(default_factory=list)  # varied failures inside it
    beyond: list[Trial] = field(default_factory=list)  # like failures outside it


def survey(
    inquiry: Inquiry, anchors: Sequence[Case], known: Sequence[Case] = (), brief: bool = False
) -> Survey:
    """A trigger that holds of all `anchors`. Out of time, it rests on what was seen so far."""
    return _Surveyor(inquiry, anchors, brief).run(known)


class _Surveyor:
    def __init__(self, inquiry: Inquiry, anchors: Sequence[Case], brief: bool) -> None:
        self._inquiry, self._anchors, self._case = inquiry, anchors, anchors[0]
        self._contract, self._kind = inquiry.bench.contract, inquiry.trial.kind or Kind.HANG
        self._rng = random.Random(0)  # the same case always gets the same trigger
        self._evidence = Evidence(self._case.names, next(iter(inquiry.diagnoses), None))
        effort = _EFFORTS[inquiry.bench.pace]
        if (
            self._case.extent > 20_000
            or inquiry.confirmed.tries > 1
            or inquiry.confirmed.trial.case.after
        ):
            effort = effort._replace(cases=min(effort.cases, 60), rounds=min(effort.rounds, 3))
        if inquiry.dear:
            effort = effort._replace(failures=min(effort.failures, 5), rounds=min(effort.rounds, 3))
        elif inquiry.trial.fatal:
            effort = effort._replace(failures=min(effort.failures, 25))
        self._effort = effort._replace(rounds=min(effort.rounds, 2)) if brief else effort
        self._counts = [[0, 0], [0, 0]]  # (failed, run) outside and inside, in the last round

    def run(self, known: Sequence[Case]) -> Survey:
        evidence, tested = self._evidence, None
        for case in self._anchors:
            evidence.add(case, True)
        with contextlib.suppress(OutOfTime):
            self._learn(self._inquiry.run(list(self._inquiry.seen)[-120:]))
            self._try([*known, *self._neighbours(self._case)], None)
            for turn in range(self._effort.rounds):
                clause, _ = evidence.fit(self._anchors)
                if clause == tested and (turn > 1 or self._flawless()):
                    break
                tested = None
                self._try(self._proposals(clause), clause)
                tested = clause
        clause, inside = evidence.fit(self._anchors)
        exact = self._exact(inside)
        if not exact:
            clause, inside = evidence.fit(self._anchors, OUTLINE)
        if clause != tested:
            self._counts = [[0, 0], [0, 0]]
            with contextlib.suppress(OutOfTime):
                self._try(self._proposals(clause), clause)
        (missed, outside), (failed, run) = self._counts
        exact = exact and (failed >= 0.8 * run if run else outside > 0 == missed)
        trigger = Trigger((clause,), exact, self._inquiry.mixed, (failed, run), (missed, outside))
        failing = [
            self._inquiry.seen[c]
            for c in evidence.among(evidence.failing)
            if c not in self._anchors
        ]
        fits = [trial for trial in failing if clause.holds(trial.case)]
        beyond = sorted(
            (t for t in failing if not clause.holds(t.case)), key=lambda t: order(t.case)
        )
        return Survey(trigger, self._bounds(clause, exact), self._varied(fits), beyond[:6])

    def _flawless(self) -> bool:
        (missed, _), (failed, run) = self._counts
        return not missed and failed == run

    def _exact(self, inside: int) -> bool:
        """Whether a clause is precise, and the failures that it leaves have short clauses too."""
        evidence, leave = self._evidence, 0
        for _ in range(1 + _OTHER_CLAUSES):
            if (inside & evidence.failing).bit_count() < _PRECISION * inside.bit_count():
                return False
            leave |= inside
            left = evidence.failing & ~leave
            if left.bit_count() <= (1 - _RECALL) * evidence.failing.bit_count():
                return True
            _, inside = evidence.fit([min(evidence.among(left), key=order)], leave=leave)
        return False

    def _try(self, cases: Iterable[Case], clause: Clause | None) -> None:
        """Run cases, and count how well `clause` foretold them."""
        effort, listed = self._effort, list(cases)
        self._counts, failures, deaths = [[0, 0], [0, 0]], 0, 0
        cheap = self._inquiry.bench.restarts_quickly
        step = 1 if effort.failures < effort.cases else effort.cases if cheap else _FEW
        for start in range(0, len(listed), step):
            trials = self._inquiry.run(listed[start : start + step])
            for case, failed in self._learn(trials):
                counts = self._counts[bool(clause and clause.holds(case))]
                counts[0], counts[1] = counts[0] + failed, counts[1] + 1
            failures += sum(bool(trial and trial.kind) for trial in trials)
            deaths += sum(bool(trial and trial.fatal) for trial in trials) * (not cheap)
            if (step == 1 and failures >= effort.failures) or deaths >= _FEW:
                break

    def _learn(self, trials: Iterable[Trial | None]) -> list[tuple[Case, bool]]:
        said = [(t.case, failed) for t in trials if t and (failed := self._label(t)) is not None]
        for case, failed in said:
            self._evidence.add(case, failed)
        return said

    def _label(self, trial: Trial) -> bool | None:
        """Whether the fault showed, or None if the trial cannot tell."""
        inquiry, case = self._inquiry, trial.case
        if case.names != self._case.names or not self._can_show(case):
            return None
        if trial.kind:
            if inquiry.same_fault(trial):
                return True
            # The same symptom with other damage is another fault, which the trigger must leave out.
            return False if symptom(trial) in inquiry.symptoms and not inquiry.diagnoses else None
        # With two values to choose from, or with repeated ones, a cell is often right by chance.
        weak = case.dtype == "bool" != self._case.dtype or isinstance(case.data, str) < isinstance(
            self._case.data, str
        )
        weak &= edit.plain_fills(self._case) or case.dtype == "bool"
        weak |= case.layout == "broadcast" != self._case.layout
        weak &= self._kind in (*CELLS, Kind.INPUT_MODIFIED)
        return False if trial.passed and not weak else None

    def _can_show(self, case: Case) -> bool:
        return can_show(self._kind, case, self._case)

    def _neighbours(self, case: Case) -> list[Case]:
        """One of each sort before a second of any, since a round may be cut short."""
        groups = [near.steps(case), near.leaps(case), *near.settings(case, self._contract)]
        mixed = (other for row in itertools.zip_longest(*map(self._fresh, groups)) for other in row)
        return list(filter(None, mixed))[: max(self._effort.cases, 16)]

    def _fresh(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            wanted = case not in self._inquiry.seen and near.usable(
                case, self._contract, self._case
            )
            if wanted and self._can_show(case):
                yield case

    def _proposals(self, clause: Clause) -> list[Case]:
        """Fresh cases on both sides of a clause, with those that break one condition favoured."""
        rng, count = self._rng, self._effort.cases
        failing = self._evidence.among(self._evidence.failing)
        # Mostly from inside, or a second fault nearby would draw the sample to itself.
        failing = [case for case in failing if rng.random() < 0.15 or clause.holds(case)]
        singles = [Clause(clause.ops, (condition,)) for condition in clause.conditions]
        room = [count // 2, count * 2 // 5, count // 10 + 1]  # by how many conditions are broken
        chosen: dict[Case, int] = {}
        for case in self._fresh(self._wanderers(failing, max(5 * count, 200))):
            broken = min(sum(not single.holds(case) for single in singles), 2)
            if room[broken] and case not in chosen:
                room[broken] -= 1
                chosen[case] = broken
            if not room[0] and (not room[1] or not singles):
                break
        if self._effort.failures < count:  # passing cases are the cheap ones
            return sorted(chosen, key=lambda case: rng.random() + (chosen[case] == 0) * 0.7)
        return list(chosen)

    def _wanderers(self, failing: Sequence[Case], count: int) -> Iterator[Case]:
        rng = self._rng
        for _ in range(count):
            case = rng.choice(self._anchors if rng.random() < 0.1 else failing)
            for _ in range(rng.choice((1, 1, 2, 3))):
                if rng.random() < 0.3:
                    groups = near.settings(case, self._contract)
                    other = rng.choice(list(rng.choice([*groups, *groups[:2]])) or [case])
                else:
                    other = near.wandered(case, rng)
                case = case if other.flaw() else other
            yield case

    def _bounds(self, clause: Clause, exact: bool) -> list[Case]:
        """Passing cases of many sorts. If the fault spreads, it is likely to reach one of them."""
        evidence, seen = self._evidence, self._inquiry.seen
        singles = [Clause(clause.ops, (condition,)) for condition in clause.conditions]
        room = max(3000, 2 * self._case.extent)
        by_luck = exact or self._kind is Kind.UNINITIALISED  # a pass inside the clause may be
        sorts: dict[tuple[Any, ...], list[Case]] = {}
        passing = [
            c for c in evidence.among(~evidence.failing) if seen[c].outcome.ending is Ending.OK
        ]
        passing = [
            c
            for c in passing
            if not seen[c].kind and c.extent <= room and not (by_luck and clause.holds(c))
        ]
        nearest = sorted(passing, key=lambda case: (distance(self._case, case), order(case)))
        diagnosis = next(iter(self._inquiry.diagnoses), None)
        for case in reversed(passing):
            broken = tuple(at for at, single in enumerate(singles) if not single.holds(case))
            blind = bool(diagnosis and not diagnosis.shows(case))
            key = (
                len(broken) + 2 * blind,
                broken,
                case.mode,
                len(case.shape),
                features.openings(case),
            )
            sorts.setdefault(key, []).append(case)
        ranked = [
            (place + 2 * key[0], case)
            for key, cases in sorts.items()
            for place, case in enumerate(cases)
        ]
        varied = [case for _, case in sorted(ranked, key=lambda row: row[0])]
        return list(dict.fromkeys([*nearest[: self._effort.kept // 3 + 1], *varied]))[
            : self._effort.kept
        ]

    def _varied(self, fits: Sequence[Trial]) -> list[Trial]:
        """Failures that differ as widely as can be, so that half a fix leaves one failing."""
        pool = [trial for trial in fits if trial.case.extent <= max(3000, 2 * self._case.extent)]
        most = 2 if self._inquiry.dear else self._effort.kept // 3 + 1
        marks = {trial.case: _marks(trial) for trial in pool[-60:]}
        covered = _marks(self._inquiry.trial)
        kept: list[Trial] = []
        while marks and len(kept) < most:
            case = max(marks, key=lambda case: len(marks[case] - covered))
            covered |= marks.pop(case)
            kept.append(self._inquiry.seen[case])
        return kept


def _marks(trial: Trial) -> set[tuple[int, object]]:
    """Its features, roughly. Its symptom counts for twenty of them."""
    case = trial.case
    coarse = (v if isinstance(v, str) else int(v).bit_length() for v in features.measured(case))
    return {*enumerate(coarse), *zip(range(-20, 0), itertools.repeat(symptom(trial)))}


def distance(case: Case, other: Case) -> tuple[bool, int]:
    """A call that pads nothing passes for a dull reason, and so does one in another mode."""
    ours, theirs = edit.numbers(case), edit.numbers(other)
    steps = sum(abs(ours[n] - theirs[n]) for n in ours) if ours.keys() == theirs.keys() else 9
    names = ("dtype", "data", "layout", "observe", "options", "value")
    steps += sum(repr(getattr(case, name)) != repr(getattr(other, name)) for name in names) * 2
    steps += 3 * sum(
        getattr(a, k) != getattr(b, k) for a, b in zip(case.chain, other.chain) for k in a.choices
    )
    return any(map(any, case.pads)) > any(map(any, other.pads)), steps
