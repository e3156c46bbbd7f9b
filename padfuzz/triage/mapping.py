"""Map where a fault shows: fit a clause, test it on fresh cases, and fit again."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from padfuzz.generate import near
from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.likeness import coarse_features, differences, distance, modes
from padfuzz.model.order import order
from padfuzz.model.outcome import Ending
from padfuzz.model.signature import CELLS, symptom
from padfuzz.model.trigger import Clause, Trigger, can_show
from padfuzz.triage.diagnose import diagnose, upheld
from padfuzz.triage.fault import Fault, Region
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.learn import EVEN, OUTLINE, Evidence
from padfuzz.triage.results import is_steady, results_of
from padfuzz.triage.steps import Steps


class _MappingEffort(NamedTuple):
    rounds: int
    cases: int  # in a round
    failures: int  # in a round, after which it ends
    kept: int  # passing cases, for the corpus


_PRECISION, _RECALL = 0.9, 0.95  # of a trigger that is called exact
_OTHER_CLAUSES = 2  # that other faults nearby may take, before this one counts as having no trigger
_OWN = 1  # the bit of the fault's own case
_CHALLENGES = 40
_COUNTEREXAMPLES = 8  # passing cases inside a trigger that a record keeps, from each test of it
_BEYOND = 12  # like failures outside the trigger that get a closer look
_CELLS = (*CELLS, Kind.INPUT_MODIFIED)
_OUTPUTS = (*CELLS, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT)


class Mapper:
    """The same case always gets the same trigger."""

    def __init__(self, investigation: Investigation) -> None:
        self._investigation, self._case = investigation, investigation.trial.case
        self._contract, self._kind = (
            investigation.backend_info.contract,
            investigation.trial.kind or Kind.HANG,
        )
        self._rng = random.Random(0)
        self._any_mode = False
        self._start()
        usual, confirmed = EFFORT[investigation.backend_info.pace], investigation.confirmed
        effort = _MappingEffort(
            usual.trigger_rounds, usual.trigger_cases, usual.trigger_cases, usual.kept_passes
        )
        if self._case.computes:  # each takes several times as long
            effort = effort._replace(cases=min(effort.cases, 80), rounds=min(effort.rounds, 3))
        if self._case.extent > 20_000 or confirmed.tries > 1 or confirmed.needs_history:
            effort = effort._replace(cases=min(effort.cases, 60), rounds=min(effort.rounds, 3))
        if investigation.costly:
            effort = effort._replace(failures=min(effort.failures, 5), rounds=min(effort.rounds, 3))
        elif investigation.trial.fatal:
            effort = effort._replace(failures=min(effort.failures, 25))
        self._effort = effort

    def region(self, result: str, known: Sequence[Case] = ()) -> Steps[Region]:
        """`result` is that of its own case, and `known` are cases that are likely to tell much."""
        investigation, neighbours = self._investigation, self._neighbours(self._case)
        self._any_mode = investigation.tied_to_mode and (yield from investigation.in_any_mode())
        yield from self._try([*known, *neighbours])
        self._reconsider()
        tested, fresh = None, {}
        for turn in range(self._effort.rounds):
            clause, _ = self._fit()
            if clause == tested and (turn > 1 or not self._surprises(clause, fresh)):
                break
            tested, fresh = clause, (yield from self._try(self._proposals(clause)))
        relabelled = self._reconsider()
        clause, covered = self._fit()
        if not (exact := self._exact(covered, self._blind)):
            clause, _ = self._evidence.fit(_OWN, OUTLINE, self._blind)
        if clause != tested or relabelled:
            fresh = yield from self._try(self._proposals(clause))
        inside = [failed for case, failed in fresh.items() if clause.holds(case)]
        outside = [failed for case, failed in fresh.items() if not clause.holds(case)]
        passed = sum(not fresh[case] for case in self._surprises(clause, fresh))
        exact = exact and passed <= sum(inside) / 4
        counts = (sum(inside), len(inside)), (sum(outside), len(outside))
        failing = [c for c in self._evidence.among(self._evidence.failing) if c != self._case]
        fits = self._varied(
            [investigation.seen[c] for c in failing if clause.holds(c) and c in investigation.seen]
        )
        passes = self._bounds(clause, exact)
        counterexamples = self._counterexamples(clause) if exact else []
        if is_steady(result):  # or else they may have passed by chance
            passes = list(dict.fromkeys([*passes, *counterexamples[:_COUNTEREXAMPLES]]))
        trigger = Trigger((clause,), exact, False, *counts, any_mode=self._any_mode)
        return Region(
            replace(trigger, refuted=bool(counterexamples)),
            passes,
            (yield from results_of(investigation.backend_info, fits, result)),
            sorted((case for case in failing if not clause.holds(case)), key=order)[:_BEYOND],
            self._indifferent(neighbours),
        )

    def challenge(
        self, region: Region, result: str, unrelated: Sequence[Fault], *others: Case
    ) -> Steps[Region]:
        """Test a trigger on the cases one step from its own, and from other failures.

        A fit tolerates exceptions, but these are the cases that a reader would try.
        """
        trigger, counterexamples = region.trigger, []
        self._any_mode = trigger.any_mode
        for start in (self._case, *others):
            usable = (case for case in self._around(start) if self._usable(case, start))
            cases = list(itertools.islice(usable, min(self._effort.failures, _CHALLENGES)))
            for trial in (yield from self._investigation.run(cases)):
                failed, inside = self._label(trial), trigger.holds(trial.case)
                if failed and not inside and not any(f.explains(trial) for f in unrelated):
                    trigger = replace(trigger, narrow=True)
                elif failed is False and inside and not self._by_luck(trial.case, start):
                    trigger = replace(trigger, refuted=True)
                    if trial.outcome.ending is Ending.OK:
                        counterexamples.append(trial.case)
        kept = counterexamples[:_COUNTEREXAMPLES] if is_steady(result) else []
        return replace(region, trigger=trigger, passes=list(dict.fromkeys([*region.passes, *kept])))

    def _by_luck(self, case: Case, start: Case) -> bool:
        """A special value may happen to be the one that the fault writes."""
        revalued = (repr(case.value), case.data) != (repr(start.value), start.data)
        return self._kind in _CELLS and revalued and case != edit.with_plain_values(case)

    def _start(self) -> None:
        self._evidence = Evidence(self._case.names)
        self._blind = 0  # a bit for each passing case on which its diagnosis could not have shown
        self._evidence.add(self._case, True)

    def _reconsider(self) -> bool:
        """Hold the diagnosis against all the failures so far. True if it had to change."""
        investigation, before, own = self._investigation, self._investigation.diagnosis, self._case
        if investigation.confirmed.needs_history or (
            before and investigation.backend_info.pace != "fast"
        ):
            return False
        seen = [
            t
            for t in investigation.seen.values()
            if (t.case.names, t.case.mode) == (own.names, own.mode)
        ]
        failing = investigation.unexplained([trial for trial in seen if trial.kind][-40:])
        # Faults that are known by now may have spoilt the first attempt at one.
        named = (
            before
            or diagnose(investigation.trial, [*failing, *(t for t in seen if t.passed)][:80])[0]
        )
        investigation.diagnosis = named and upheld(investigation.trial, failing, named)
        if investigation.diagnosis != before:
            self._start()
            self._learn(list(investigation.seen.values()))
        return investigation.diagnosis != before

    def _fit(self) -> tuple[Clause, int]:
        """A clause that leaves no failure out, if that is precise. Else some are other faults'."""
        evidence = self._evidence
        whole = evidence.fit(evidence.failing, EVEN)
        return whole if self._precise(whole[1]) else evidence.fit(_OWN, leave=self._blind)

    def _precise(self, inside: int) -> bool:
        failed = (inside & self._evidence.failing).bit_count()
        return failed >= _PRECISION * (inside & ~self._blind).bit_count()

    def _surprises(self, clause: Clause, results: dict[Case, bool]) -> list[Case]:
        telling = (case for case in results if not self._blind & self._evidence.cases[case])
        return [case for case in telling if results[case] != clause.holds(case)]

    def _exact(self, inside: int, leave: int) -> bool:
        """Whether a clause is precise, and the failures that it leaves have short clauses too."""
        evidence = self._evidence
        for _ in range(1 + _OTHER_CLAUSES):
            if not self._precise(inside):
                return False
            leave |= inside & evidence.failing
            left = evidence.failing & ~leave
            if left.bit_count() <= (1 - _RECALL) * evidence.failing.bit_count():
                return True
            _, inside = evidence.fit(
                evidence.cases[min(evidence.among(left), key=order)], leave=leave
            )
        return False

    def _try(self, cases: Sequence[Case]) -> Steps[dict[Case, bool]]:
        """Whether the fault showed on each case that can tell."""
        effort, results = self._effort, dict[Case, bool]()
        # Where failures are costly, whichever fault's they are, a round ends after a few.
        most = (
            effort.failures if self._investigation.backend_info.forks else min(effort.failures, 6)
        )
        step, deaths = len(cases) if most >= effort.cases else 1, 0
        for start in range(0, len(cases), step or 1):
            trials = yield from self._investigation.run(cases[start : start + step])
            results |= self._learn(trials)
            deaths += sum(trial.fatal for trial in trials)
            if deaths >= most or sum(results.values()) >= effort.failures:
                break
        return results

    def _learn(self, trials: Sequence[Trial]) -> dict[Case, bool]:
        results, diagnosis = {}, self._investigation.diagnosis
        for trial in self._investigation.unexplained(trials):
            if (failed := self._label(trial)) is not None:
                results[trial.case] = failed
                self._evidence.add(trial.case, failed)
                if not failed and diagnosis and not diagnosis.shows(trial.case):
                    self._blind |= self._evidence.cases[trial.case]
        return results

    def _label(self, trial: Trial) -> bool | None:
        """Whether the fault showed, or None if the trial cannot tell."""
        case, own = trial.case, self._case
        if case.names != own.names or not self._can_show(case):
            return None
        if trial.kind:
            if (
                self._investigation.tied_to_mode
                and not self._any_mode
                and modes(case) != modes(own)
            ):
                return None
            return self._investigation.same_fault(trial) or None
        if trial.outcome.y is None and self._kind in _OUTPUTS:
            return None  # it was refused, as it may be, so its output is not known
        # With two values to choose from, or with repeated ones, a cell is often right by chance.
        repeated = isinstance(case.data, str) < isinstance(own.data, str) and edit.plain_fills(own)
        weak = case.dtype == "bool" != own.dtype or case.layout == "broadcast" != own.layout
        return False if trial.passed and not ((weak or repeated) and self._kind in _CELLS) else None

    def _indifferent(self, neighbours: Sequence[Case]) -> list[str]:
        """The fields for which every change that was tried still failed."""
        evidence, fields = self._evidence, dict[str, bool]()
        for case in neighbours:
            if case in evidence.cases and len(changed := differences(self._case, case)) == 1:
                failed = bool(evidence.cases[case] & evidence.failing)
                fields[changed[0]] = fields.get(changed[0], True) and failed
        return [name for name, always in fields.items() if always]

    def _can_show(self, case: Case) -> bool:
        return can_show(self._kind, case, self._case)

    def _around(self, case: Case) -> Iterator[Case]:
        """One of each sort before a second of any, since a round may be cut short."""
        groups = [near.steps(case), near.leaps(case), *near.settings(case, self._contract)]
        mixed = filter(None, itertools.chain(*itertools.zip_longest(*groups)))
        return itertools.chain(edit.plainer(case), mixed)

    def _neighbours(self, case: Case) -> list[Case]:
        return list(self._fresh(self._around(case)))[: max(self._effort.cases, 16)]

    def _fresh(self, cases: Iterable[Case]) -> Iterator[Case]:
        seen = self._investigation.seen
        return (case for case in cases if case not in seen and self._usable(case, self._case))

    def _usable(self, case: Case, near_to: Case) -> bool:
        return near.usable(case, self._contract, near_to) and self._can_show(case)

    def _proposals(self, clause: Clause) -> list[Case]:
        """Fresh cases on both sides of a clause, with those that break one condition favoured."""
        rng, count = self._rng, self._effort.cases
        failing = self._evidence.among(self._evidence.failing)
        # Mostly from inside, or a second fault nearby would draw the sample to itself.
        failing = [case for case in failing if rng.random() < 0.15 or clause.holds(case)]
        singles = [Clause(clause.ops, (condition,)) for condition in clause.conditions]
        # By the condition that a case breaks, so that each is put to the test.
        room: dict[tuple[int, ...], int] = dict.fromkeys(
            ((at,) for at in range(len(singles))), count // 2 // max(len(singles), 1)
        )
        room[()], chosen = count // 2, dict[Case, bool]()
        for case in self._fresh(self._wanderers(failing, max(4 * count, 150))):
            broken = tuple(at for at, single in enumerate(singles) if not single.holds(case))
            if room.get(broken) and case not in chosen:
                room[broken] -= 1
                chosen[case] = not broken
            if not any(room.values()):
                break
        if self._effort.failures < count:  # passing cases are the cheap ones
            return sorted(chosen, key=lambda case: rng.random() + chosen[case] * 0.7)
        return list(chosen)

    def _wanderers(self, failing: Sequence[Case], count: int) -> Iterator[Case]:
        rng = self._rng
        for _ in range(count):
            case = self._case if rng.random() < 0.1 else rng.choice(failing)
            for _ in range(rng.choice((1, 1, 2, 3))):
                if rng.random() < 0.3:
                    groups = [*near.settings(case, self._contract), edit.plainer(case)]
                    other = rng.choice(list(rng.choice([*groups, *groups[:2]])) or [case])
                else:
                    other = near.wandered(case, rng)
                case = case if other.validation_error() else other
            yield case

    def _passing(self) -> list[Case]:
        """The cases that gave a right output, and are small enough to keep."""
        seen, room = self._investigation.seen, max(3000, 2 * self._case.extent)
        return [
            case
            for case in self._evidence.among(~self._evidence.failing)
            if seen[case].passed and seen[case].outcome.ending is Ending.OK and case.extent <= room
        ]

    def _counterexamples(self, clause: Clause) -> list[Case]:
        """The passing cases inside a clause, the nearest first."""
        cases = [
            case
            for case in self._passing()
            if clause.holds(case)
            and not self._blind & self._evidence.cases[case]
            and not self._by_luck(case, self._case)
        ]
        return sorted(cases, key=lambda case: (distance(self._case, case), order(case)))

    def _bounds(self, clause: Clause, exact: bool) -> list[Case]:
        """Passing cases of many sorts. If the fault spreads, it is likely to reach one of them."""
        evidence, passing = self._evidence, self._passing()
        singles = [Clause(clause.ops, (condition,)) for condition in clause.conditions]
        if exact or self._kind is Kind.UNINITIALISED:  # only those outside it are bounds
            passing = [case for case in passing if not clause.holds(case)]
        sorts: dict[tuple[Any, ...], list[Case]] = {}
        nearest = sorted(passing, key=lambda case: (distance(self._case, case), order(case)))
        for case in reversed(passing):
            broken = tuple(at for at, single in enumerate(singles) if not single.holds(case))
            blind = bool(self._blind & evidence.cases[case])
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
        most = 2 if self._investigation.costly else self._effort.kept // 3 + 1
        # A record excuses only the symptoms that its own cases show.
        kept = list({symptom(trial): trial for trial in pool}.values())
        rest = {
            trial.case: coarse_features(trial.case) for trial in pool[-60:] if trial not in kept
        }
        covered = coarse_features(self._case).union(
            *(coarse_features(trial.case) for trial in kept)
        )
        while rest and len(kept) < most:
            case = max(rest, key=lambda case: len(rest[case] - covered))
            covered |= rest.pop(case)
            kept.append(self._investigation.seen[case])
        return kept
