"""Map where a fault shows: fit a clause, test it on fresh cases, and fit again.

`proposals.py` says what to run, `labels.py` what each run means, `learn.py` fits the clause, and
`keep.py` picks the cases for the record.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from padfuzz.model.case import Case
from padfuzz.model.effort import EFFORT
from padfuzz.model.order import order
from padfuzz.model.outcome import Ending
from padfuzz.model.trigger import Clause, Trigger
from padfuzz.triage.diagnose import diagnose, upheld
from padfuzz.triage.fault import Fault, Region
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.keep import Keeper
from padfuzz.triage.labels import Labeller
from padfuzz.triage.learn import EVEN, OUTLINE, Fitted
from padfuzz.triage.proposals import Proposer
from padfuzz.triage.results import is_steady, results_of
from padfuzz.triage.steps import Steps

# What it takes for a trigger to be called exact.
_PRECISION = 0.9
_RECALL = 0.95
_FAILURES_PER_SURPRISE = 4  # among the fresh cases of the last round
_OTHER_CLAUSES = 2  # that other faults nearby may take, before this one counts as having no trigger

_OWN = 1  # the bit of the fault's own case
_CHALLENGES = 40  # cases around each start
_COUNTEREXAMPLES = 8  # passing cases inside a trigger that a record keeps, from each test of it
_BEYOND = 12  # failures outside the trigger that get a closer look
_FEWEST_NEIGHBOURS = 16  # even on a slow backend, so that most fields are changed once
# Each trial that a diagnosis is held against runs the oracle, so there are only so many.
_DIAGNOSED_FAILURES = 40
_DIAGNOSED_TRIALS = 80

# Limits for faults whose runs take longer than usual.
_FEW_ROUNDS = 3
_COMPUTING_CASES = 80  # in a round, of operators such as Conv that take several times a pad's time
_SLOW_CASES = 60  # in a round, if each is large or takes several calls
_LARGE_CELLS = 20_000
_COSTLY_FAILURES = 5  # in a round, if each takes a wait or a worker that is slow to start
_FORKED_FAILURES = 25  # in a round, if each takes a forked worker
_RESTARTS = 6  # in a round, whichever fault's crashes they are


class _MappingEffort(NamedTuple):
    rounds: int
    cases: int  # in a round
    failures: int  # in a round, after which it ends


def _effort(investigation: Investigation) -> _MappingEffort:
    usual = EFFORT[investigation.backend_info.pace]
    case, confirmed = investigation.trial.case, investigation.confirmed
    rounds = usual.trigger_rounds
    cases = failures = usual.trigger_cases
    if case.computes:
        cases = min(cases, _COMPUTING_CASES)
        rounds = min(rounds, _FEW_ROUNDS)
    if case.extent > _LARGE_CELLS or confirmed.tries > 1 or confirmed.needs_history:
        cases = min(cases, _SLOW_CASES)
        rounds = min(rounds, _FEW_ROUNDS)
    if investigation.costly:
        failures = min(failures, _COSTLY_FAILURES)
        rounds = min(rounds, _FEW_ROUNDS)
    elif investigation.trial.fatal:
        failures = min(failures, _FORKED_FAILURES)
    return _MappingEffort(rounds, cases, failures)


class Mapper:
    """The same case always gets the same trigger."""

    def __init__(self, investigation: Investigation) -> None:
        self._investigation = investigation
        self._case = investigation.trial.case
        self._effort = _effort(investigation)
        self._labeller = Labeller(investigation)
        self._proposer = Proposer(investigation, self._labeller)
        kept = EFFORT[investigation.backend_info.pace].kept_passes
        self._keeper = Keeper(investigation, self._labeller, kept)

    def region(self, result: str, hints: Sequence[Case] = ()) -> Steps[Region]:
        """`result` is that of the fault's own case, and `hints` are cases that are run first."""
        investigation, labeller = self._investigation, self._labeller
        neighbours = self._proposer.neighbours()[: max(self._effort.cases, _FEWEST_NEIGHBOURS)]
        labeller.any_mode = investigation.tied_to_mode and (yield from investigation.in_any_mode())
        yield from self._run([*hints, *neighbours])
        self._revise_diagnosis()
        trigger = yield from self._learn_trigger()
        (clause,) = trigger.clauses

        evidence, seen = labeller.evidence, investigation.seen
        failing = [case for case in evidence.among(evidence.failing) if case != self._case]
        fits = self._keeper.failures([seen[c] for c in failing if clause.holds(c) and c in seen])
        beyond = sorted((case for case in failing if not clause.holds(case)), key=order)
        passes = self._keeper.passes(clause, trigger.exact)
        counterexamples = self._keeper.counterexamples(clause) if trigger.exact else []
        return Region(
            replace(trigger, refuted=bool(counterexamples)),
            _with_counterexamples(passes, counterexamples, result),
            (yield from results_of(investigation.backend_info, fits, result)),
            beyond[:_BEYOND],
        )

    def challenge(
        self, region: Region, result: str, unrelated: Sequence[Fault], *others: Case
    ) -> Steps[Region]:
        """Test a trigger on the cases one step from its own, and from other failures.

        A fit tolerates exceptions, but these are the cases that a reader would try.
        """
        trigger, labeller = region.trigger, self._labeller
        labeller.any_mode = trigger.any_mode
        counterexamples = []
        most = min(self._effort.failures, _CHALLENGES)
        for start in (self._case, *others):
            cases = list(itertools.islice(self._proposer.around(start), most))
            for trial in (yield from self._investigation.run(cases)):
                failed = labeller.label(trial)
                if not trigger.holds(trial.case):
                    if failed and not any(fault.explains(trial) for fault in unrelated):
                        trigger = replace(trigger, narrow=True)
                elif failed is False and not labeller.may_pass_by_luck(trial.case, start):
                    trigger = replace(trigger, refuted=True)
                    if trial.outcome.ending is Ending.OK:
                        counterexamples.append(trial.case)
        passes = _with_counterexamples(region.passes, counterexamples, result)
        return replace(region, trigger=trigger, passes=passes)

    def _learn_trigger(self) -> Steps[Trigger]:
        """Its counts are of cases that were drawn after its clause was fitted."""
        labeller = self._labeller
        tested = None
        fresh: dict[Case, bool] = {}
        for done in range(self._effort.rounds):
            clause = self._fit().clause
            # A surprise that left the clause as it was earns it only one more round.
            if clause == tested and (done > 1 or not self._surprises(clause, fresh)):
                break
            tested = clause
            fresh = yield from self._test(clause)
        relabelled = self._revise_diagnosis()
        clause, covered = self._fit()
        exact = self._is_exact(covered)
        if not exact:
            clause = labeller.evidence.fit(_OWN, OUTLINE, labeller.uninformative).clause
        if clause != tested or relabelled:
            fresh = yield from self._test(clause)
        inside = [failed for case, failed in fresh.items() if clause.holds(case)]
        outside = [failed for case, failed in fresh.items() if not clause.holds(case)]
        passed = [case for case in self._surprises(clause, fresh) if not fresh[case]]
        return Trigger(
            (clause,),
            exact=exact and _FAILURES_PER_SURPRISE * len(passed) <= inside.count(True),
            inside=(inside.count(True), len(inside)),
            outside=(outside.count(True), len(outside)),
            any_mode=labeller.any_mode,
        )

    def _revise_diagnosis(self) -> bool:
        """Hold the diagnosis against all the failures so far. True if it had to change."""
        investigation, own = self._investigation, self._case
        before = investigation.diagnosis
        if investigation.confirmed.needs_history:
            return False
        if before and investigation.backend_info.pace != "fast":
            return False
        trials = list(investigation.seen.values())
        alike = [t for t in trials if t.case.names == own.names and t.case.mode == own.mode]
        failing = investigation.unexplained([t for t in alike if t.kind][-_DIAGNOSED_FAILURES:])
        diagnosis = before
        if diagnosis is None:  # faults that are known by now may have misled the first attempt
            further = [*failing, *(trial for trial in alike if trial.passed)]
            diagnosis = diagnose(investigation.trial, further[:_DIAGNOSED_TRIALS]).diagnosis
        investigation.diagnosis = diagnosis and upheld(investigation.trial, failing, diagnosis)
        if investigation.diagnosis == before:
            return False
        self._labeller.reset()
        self._labeller.learn(trials)
        return True

    def _fit(self) -> Fitted:
        """A clause that leaves no failure out, if that is precise. Else some are other faults'."""
        evidence = self._labeller.evidence
        whole = evidence.fit(evidence.failing, EVEN)
        if self._is_precise(whole.cases):
            return whole
        return evidence.fit(_OWN, leave=self._labeller.uninformative)

    def _is_precise(self, inside: int) -> bool:
        failed = (inside & self._labeller.evidence.failing).bit_count()
        return failed >= _PRECISION * (inside & ~self._labeller.uninformative).bit_count()

    def _is_exact(self, inside: int) -> bool:
        """Whether a clause is precise, and the failures that it leaves have short clauses too."""
        evidence = self._labeller.evidence
        leave = self._labeller.uninformative
        for _ in range(1 + _OTHER_CLAUSES):
            if not self._is_precise(inside):
                return False
            leave |= inside & evidence.failing
            left = evidence.failing & ~leave
            if left.bit_count() <= (1 - _RECALL) * evidence.failing.bit_count():
                return True
            smallest = min(evidence.among(left), key=order)
            inside = evidence.fit(evidence.cases[smallest], leave=leave).cases
        return False

    def _surprises(self, clause: Clause, results: dict[Case, bool]) -> list[Case]:
        """The cases that did not do what the clause says."""
        informative = filter(self._labeller.is_informative, results)
        return [case for case in informative if results[case] != clause.holds(case)]

    def _test(self, clause: Clause) -> Steps[dict[Case, bool]]:
        count = self._effort.cases
        cases = self._proposer.tests_of(clause, count, cheap_first=self._effort.failures < count)
        return (yield from self._run(cases))

    def _run(self, cases: Sequence[Case]) -> Steps[dict[Case, bool]]:
        """Whether the fault showed on each case that can tell. Too many failures end the round."""
        effort = self._effort
        most_deaths = effort.failures
        if not self._investigation.backend_info.forks:
            most_deaths = min(most_deaths, _RESTARTS)
        batches = [cases] if most_deaths >= effort.cases else [[case] for case in cases]
        results: dict[Case, bool] = {}
        deaths = 0
        for batch in batches:
            trials = yield from self._investigation.run(batch)
            results |= self._labeller.learn(trials)
            deaths += len([trial for trial in trials if trial.fatal])
            if deaths >= most_deaths or list(results.values()).count(True) >= effort.failures:
                break
        return results


def _with_counterexamples(
    passes: Sequence[Case], counterexamples: Sequence[Case], result: str
) -> list[Case]:
    """Those of a fault that is not steady may have passed by chance, and are left out."""
    kept = counterexamples[:_COUNTEREXAMPLES] if is_steady(result) else []
    return list(dict.fromkeys([*passes, *kept]))
