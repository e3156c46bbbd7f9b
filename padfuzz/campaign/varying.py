"""Run the variations of a failure, from which its title and its table are written."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from padfuzz.execute.runner import Runner
from padfuzz.generate import near, variations
from padfuzz.model import edit, features, pins
from padfuzz.model.case import Case
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import CELLS, damaged_heap
from padfuzz.report import repro
from padfuzz.report.attributes import Subject
from padfuzz.report.conditions import Experiments, SourceOf, Tried, fails_alike, is_right
from padfuzz.report.relations import Relation, relations
from padfuzz.triage.fault import Fault
from padfuzz.triage.history import hangs
from padfuzz.triage.naming import links

_MOST_COSTLY = 6  # variations, if each failure takes a wait or a worker that is slow to start
_ORIGINS = 8  # failures whose numbers are varied to test a relation
_SURE = 4  # failures that a flaky fault would have shown, on average, in the runs of a variation


class Varier:
    """It keeps the trials, since a finding is written again as more is learnt of it."""

    def __init__(
        self,
        fault: Fault,
        runner: Runner,
        run: Callable[[Sequence[Case]], list[Trial]],
        source_of: SourceOf,
    ) -> None:
        effort = EFFORT[runner.timing.pace]
        self._runner = runner
        self._source_of = source_of
        self._fault = fault
        self._own = fault.trial
        self._run = run
        self._contract = runner.contract
        self._repeats = _SURE * fault.runs // max(fault.failed, 1) if fault.flaky else 1
        self._most = effort.variations
        if hangs(fault.trial) or fault.needs_history or (fault.fatal and not runner.forks):
            self._most = _MOST_COSTLY
        # A call that damages the heap may well live. So a pass shows something only if it lacks a
        # whole attribute, and a crash only if no other call came before it.
        self._damages = fault.damages or damaged_heap(fault.trial.outcome)
        too_slow = fault.case.observed.expensive or (self._damages and not runner.forks)
        if too_slow or self._repeats > effort.flaky_runs:
            self._most = 0
        self._trials: dict[Case, Trial] = {}

    def tried(self, example: Case | None, others: Sequence[Fault]) -> list[Tried]:
        """The variations of its smallest case, its other failures, and those of a larger case.

        A small case may be right by chance, and has no room for a larger kernel.
        """
        own = self._own.case
        if self._damages:
            return self._varied(own, variations.plainer(own, self._contract), others)
        nearest = list(itertools.islice(self._other_calls(own), self._most))
        tried = self._varied(own, nearest, others)
        larger = example or variations.roomy(own)
        if not (example or near.usable(larger, self._contract, own)):
            larger = own
        region = self._fault.region
        fits = [case for case in region.fits if case.names == own.names] if region else []
        failures = self.trials([larger, *fits[: self._most // 4]], others)
        failures = [trial for trial in failures if fails_alike(trial, self._own)]
        tried += [Tried(own if one.case == larger else None, one) for one in failures]
        if larger != own and any(trial.case == larger for trial in failures):
            experiments = Experiments(self._own, tried, self._contract)
            further = self._other_calls(larger)
            telling = [
                case for case in further if len(experiments.at_stake(larger, case)) in (1, 2)
            ]
            tried += self._varied(larger, telling[: self._most // 2], others)
        if self._most <= _MOST_COSTLY:
            return tried
        tried += self._without_relations(tried, others)
        return [*tried, *self._with_only_the_relation(tried, others)]

    def _without_relations(self, tried: Sequence[Tried], others: Sequence[Fault]) -> list[Tried]:
        """Variations that keep all that the failure may need, but for one relation."""
        further: list[Tried] = []
        experiments = Experiments(self._own, tried, self._contract)
        for relation in experiments.relations:
            if len(further) >= self._most // 2:
                break
            further += self._without(relation, experiments, others)
        return list({one.trial.case: one for one in further}.values())

    def _without(
        self, relation: Relation, experiments: Experiments, others: Sequence[Fault]
    ) -> list[Tried]:
        """One step from a failure, and then another, since the first may pass by chance."""
        own = self._own.case
        origins = self._origins(experiments)
        tried: list[Tried] = []
        for _ in range(2):
            lacking = (
                case
                for case in variations.renumbered(origins, self._contract)
                if relation not in relations(case) and not experiments.at_stake(own, case)
            )
            origins = list(itertools.islice(lacking, max(self._most // 8, 2)))
            tried += self._varied(own, origins, others)
            if any(fails_alike(one.trial, self._own) for one in tried):
                break
        return tried

    def _with_only_the_relation(
        self, tried: Sequence[Tried], others: Sequence[Fault]
    ) -> list[Tried]:
        """Failures that lack an attribute which was only the cheapest way to a needed relation."""
        own = self._own.case
        experiments = Experiments(self._own, tried, self._contract)
        if not (needed := experiments.needed_relation()):
            return []
        nearby = variations.renumbered(self._origins(experiments), self._contract)
        nearby += variations.renumbered(nearby[: 2 * _ORIGINS], self._contract)
        by_stake: dict[tuple[Subject, ...], list[Case]] = {}
        for case in nearby:
            if needed.relation in relations(case) and (stake := experiments.at_stake(own, case)):
                by_stake.setdefault(tuple(stake), []).append(case)
        cases = [case for alike in by_stake.values() for case in alike[:2]]
        further = self._varied(own, cases[: self._most // 4], others)
        return [one for one in further if fails_alike(one.trial, self._own)]

    def _origins(self, experiments: Experiments) -> list[Case]:
        """Failures whose numbers differ."""
        failing = [trial.case for trial in reversed(experiments.failures)]
        by_numbers = {tuple(edit.numbers(case).items()): case for case in failing}
        return [self._own.case, *by_numbers.values()][:_ORIGINS]

    def _other_calls(self, origin: Case) -> Iterator[Case]:
        """Its variations, less the spellings that make no difference to its script."""
        script = repro.bare(origin, self._source_of)
        for case in variations.of(origin, self._contract):
            if case.options == origin.options or repro.bare(case, self._source_of) != script:
                yield case

    def _varied(self, origin: Case, cases: Sequence[Case], others: Sequence[Fault]) -> list[Tried]:
        tried = []
        for trial in self.trials(cases, others):
            # A call that is open for a new reason may be refused, or fail, for that reason alone.
            if not (is_right(trial) or features.openings(trial.case) <= features.openings(origin)):
                continue
            # An empty output is right whatever the library computes.
            if self._own.kind in CELLS and is_right(trial) and 0 in trial.case.forms[-1].shape:
                continue
            tried.append(
                Tried(origin, trial, bool(trial.kind) and self._is_anothers(trial, others))
            )
        return tried

    def _is_anothers(self, trial: Trial, others: Sequence[Fault]) -> bool:
        """Whether a fault of another group accounts for it, and not for this one's own case."""
        causes = [one for one in others if one.explains(trial) and not one.explains(self._own)]
        return any(set(links(one)).isdisjoint(links(self._fault)) for one in causes)

    def trials(self, cases: Sequence[Case], others: Sequence[Fault]) -> list[Trial]:
        """Without those that were not judged, or that another fault would make costly."""
        if not self._most:
            return []
        pinned = self._runner.pins
        cases = [c for c in cases if not pins.left(self._own.case, c, self._contract, pinned)]
        costly = [f for f in others if f.kind is Kind.HANG or not self._runner.forks]
        deadly = [fault for fault in costly if not fault.shows(self._own)]
        due = [
            case
            for case in cases
            if case not in self._trials and not any(f.ends_a_worker(case) for f in deadly)
        ]
        for _ in range(self._repeats):
            trials = self._run_each(due)
            self._trials.update(zip(due, trials))
            due = [trial.case for trial in trials if trial.passed]
        run = [self._trials[case] for case in cases if case in self._trials]
        return [one for one in run if one.passed or one.kind not in (None, Kind.UNREADABLE)]

    def _run_each(self, cases: Sequence[Case]) -> list[Trial]:
        if not self._damages:
            return [self._alone(trial) for trial in self._run(cases)]
        trials = []
        for case in cases:
            self._runner.refresh()
            trials += self._run([case])
            self._runner.refresh()
        return trials

    def _alone(self, trial: Trial) -> Trial:
        """A new crash is run again in a fresh worker, since an earlier call may have caused it."""
        if self._own.fatal or not trial.fatal or hangs(trial):
            return trial
        self._runner.refresh()
        return next(iter(self._run([trial.case])), trial)
