"""The runs behind one failure, while it is shrunk, diagnosed and mapped."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import Observation
from padfuzz.model.diagnosis import Fit
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import WRONG_RESULTS, Kind, Trial
from padfuzz.model.likeness import modes
from padfuzz.model.outputs import damage
from padfuzz.model.signature import Symptom, key, needs_no_more, sides, symptom
from padfuzz.model.support import outside
from padfuzz.triage.confirm import Confirmation
from padfuzz.triage.diagnose import diagnose, refuters, suspected
from padfuzz.triage.fault import Fault
from padfuzz.triage.history import alike, alone, following, hangs
from padfuzz.triage.passes import barely_padded, passes_for
from padfuzz.triage.shrink import shrink
from padfuzz.triage.steps import BackendInfo, Request, Steps

# Failing runs, when each costs a new worker or a wait. Mere slowness would be bisected for ever.
_MOST_COSTLY = 60
_MOST_SLOW_TRIES = 3  # of each case of a flaky fault, unless the backend is fast
_RARE_TRIES = 20  # a fault that needs this many runs of each case is not shrunk thoroughly
# Cases on which a diagnosis is tested. It gets more if they are small and the backend is fast.
_REFUTERS = 5
_QUICK_REFUTERS = 16
_SMALL_CELLS = 4096
_LENGTHENING = 8  # cells that are added to a padded axis, so that few are right by chance


class Investigation:
    """`trial` is always the simplest failure so far.

    Its cases have no earlier calls: those that the failure needs are added to every run.
    """

    def __init__(
        self,
        backend_info: BackendInfo,
        confirmed: Confirmation,
        faults: Sequence[Fault],
        file_nearby: Callable[[Trial], object],
    ) -> None:
        """`faults` are the others, and `file_nearby` is given each other failure that turns up."""
        self.backend_info = backend_info
        self.confirmed = confirmed
        self.faults = faults
        self._file_nearby = file_nearby
        self._model = confirmed.trial.case
        self.seen: dict[Case, Trial] = {}
        self._filed: set[Symptom] = set()
        self.minimal = False
        self.runs: list[Observation] = []  # further ones of its final case
        self._stuck = False  # shrinking has found no case outside another fault's region
        self.trial: Trial
        self._move(alone(confirmed.trial))
        named = (fault.diagnosis for fault in faults if fault.case.names == self._model.names)
        self.diagnosis = next((one for one in named if one and one.fit(self.trial)), None)

    @property
    def costly(self) -> bool:
        """Whether a failing run takes a wait, or a worker that is slow to start."""
        fresh = self.trial.fatal or self.confirmed.needs_history
        return hangs(self.trial) or (fresh and not self.backend_info.forks)

    @property
    def whole(self) -> Trial:
        """`trial` with its earlier calls."""
        return replace(self.trial, case=following(self._model, self.trial.case))

    def unfiled(self) -> "Investigation":
        """One that reports no other failure, for runs of operators that were not asked for."""
        other = Investigation(self.backend_info, self.confirmed, self.faults, lambda trial: None)
        other.diagnosis = self.diagnosis
        return other

    def run(self, cases: Sequence[Case]) -> Steps[list[Trial]]:
        """The trials of these cases, but for those that another fault is known to crash."""
        contract, tries = self.backend_info.contract, self.confirmed.tries
        deadly = [f for f in self._elsewhere if f.fatal and not f.shows(self.trial)]
        due = [
            case
            for case in dict.fromkeys(cases)
            if case not in self.seen
            and not outside(case, contract)
            and not any(fault.ends_a_worker(case) for fault in deadly)
        ]
        for _ in range(tries if self.backend_info.pace == "fast" else min(tries, _MOST_SLOW_TRIES)):
            sent = [following(self._model, case) for case in due]
            trials = (yield Request(sent, short_timeout=hangs(self.trial))) if due else []
            self.seen.update(zip(due, map(alone, trials)))
            for trial in trials:
                if self.leaves_pins(trial.case):  # the user has asked to search past such failures
                    continue
                if trial.kind and not self.same_fault(trial) and symptom(trial) not in self._filed:
                    self._filed.add(symptom(trial))
                    self._file_nearby(trial)
            due = [case for case in due if self.seen[case].passed]
        return [self.seen[case] for case in cases if case in self.seen]

    def leaves_pins(self, case: Case) -> bool:
        """Such a case is run only to learn a trigger, or to recognise a fault. It is not shown."""
        return self.backend_info.leaves_pins(self.trial.case, case)

    def same_fault(self, trial: Trial) -> bool:
        """Whether a trial has the symptom that is being looked into, or its diagnosis."""
        if not trial.kind or trial.inherited:
            return False
        if self.diagnosis:
            return bool(self.diagnosis.fit(trial))
        if self.confirmed.needs_history:
            return alike(trial, self.trial)
        return symptom(trial) == self._symptom

    def unexplained(self, trials: Sequence[Trial]) -> list[Trial]:
        """Without the failures that say nothing, because they are accounted for."""
        return [
            trial
            for trial in trials
            if not trial.kind
            or not (trial.inherited or any(fault.explains(trial) for fault in self.faults))
        ]

    def note_baseline(self, reruns: Sequence[Trial]) -> None:
        """The failure is the baseline's if it failed beside any rerun of the final case.

        Shrinking a flaky failure ends on a case where the baseline happened to pass.
        """
        for rerun in reruns:
            if rerun.inherited:
                self.trial = replace(self.trial, inherited=True, uncompared=rerun.uncompared)
                return

    def known(self) -> Fault | None:
        """The fault whose key it has reached."""
        whole = self.whole
        reached = key(whole)
        return next((f for f in self.faults if reached in f.keys and f.predicts(whole)), None)

    def shrink(self) -> Steps[Fault | None]:
        """Shrink `trial`. Returns another fault, if it reaches a case that that one explains."""
        contract, pace = self.backend_info.contract, self.backend_info.pace
        # If the fault needs the options that make runs cheap, they are dropped only at the end.
        cheap = set(contract.cheap.items()) & set(self.trial.case.options)
        if cheap and (yield from self._adopt(_without(self.trial.case, cheap))):
            cheap = set()
        most_seen = len(self.seen) + EFFORT[pace].shrink_runs
        others = [fault for fault in self.faults if not fault.explains(self.whole)]
        reached = self._reached(())
        costly_runs = 0

        def fails(case: Case) -> Steps[bool]:
            nonlocal reached, costly_runs
            if not cheap <= set(case.options) or not (yield from self._adopt(case)):
                return False
            if self.costly:
                costly_runs += 1
            reached = self._reached(others)
            return True

        def stop() -> bool:
            return bool(reached) or len(self.seen) >= most_seen or costly_runs >= _MOST_COSTLY

        thorough = pace == "fast" and self.confirmed.tries < _RARE_TRIES
        passes = passes_for(thorough, contract.options)
        self.minimal = (yield from shrink(self.trial.case, fails, passes, stop=stop)).minimal
        inside_another = any(fault.covers(self.trial.case) for fault in self._elsewhere)
        if inside_another and self.minimal and not (reached or self._stuck):
            self._stuck = True
            reached = yield from self.shrink()
        if cheap and self.minimal:
            yield from self._adopt(_without(self.trial.case, cheap))
        return reached

    def pad_something(self) -> Steps[bool]:
        """Move from a Pad that adds nothing to one that adds a cell, and say whether it did.

        A maintainer takes a call that does nothing less seriously. But a larger case may fail by
        another fault, so this needs an error, a dtype or a diagnosis to know the fault by.
        """
        recognisable = self.diagnosis or self.trial.kind in (Kind.REFUSED, Kind.WRONG_DTYPE)
        if not recognisable or self.confirmed.needs_history:
            return False
        own = self.trial.case
        # A fault that spares this case, by its record or by its diagnosis, is another one.
        sparing = [
            f for f in self.faults if _is_known_to_pass(own, f) or not f.predicts(self.trial)
        ]
        for case in barely_padded(own):
            for trial in (yield from self.run([case])):
                alike = self.same_fault(trial) and symptom(trial) == self._symptom
                if alike and not any(f.shows(trial) and f.predicts(trial) for f in sparing):
                    self._move(trial)
                    return True
        return False

    def is_flaky_mirror_of(self, fault: Fault) -> bool:
        """Whether it is a new flaky fault again, on the other side of the axis.

        A steady fault's trigger would say so, but chance passes often leave a flaky one without.
        A known fault is left out, since it must not excuse more than its record does.
        """
        both_flaky = fault.flaky and self.confirmed.tries > 1
        if fault.record or not (both_flaky and fault.case.is_single_pad):
            return False
        return fault.shows(self.whole) and edit.mirrored(fault.case) == self.whole.case

    def is_higher_rank_of(self, fault: Fault) -> Steps[bool]:
        """Whether it is a fault's refusal again, at a higher rank.

        Many faults may give one message, so each step between the two is run. The fault's own
        case has to fail alike with this one's options, and then, with more axes of one cell,
        give this very key.
        """
        trial = self.whole
        if trial.kind is not Kind.REFUSED or trial.case.after or fault.needs_history:
            return False
        if fault.case.names != trial.case.names or _is_known_to_pass(trial.case, fault):
            return False
        if not (fault.shows(trial) and fault.predicts(trial)):
            return False
        if not set(fault.case.options) <= set(trial.case.options):
            return False
        lower = fault.case.but(options=trial.case.options)
        for higher in edit.at_rank(lower, len(trial.case.shape)):
            if higher.validation_error() or key(replace(trial, case=higher)) != key(trial):
                continue
            if _is_known_to_pass(lower, fault) or _is_known_to_pass(higher, fault):
                continue
            steps = yield from self.run([lower, higher])
            if [symptom(step) for step in steps] == [self._symptom] * 2:
                return True
        return False

    def is_pinned_form_of(self, fault: Fault) -> Steps[bool]:
        """Whether only a pinned spelling keeps it from shrinking to that fault's case."""
        if not self.backend_info.pins or self.confirmed.needs_history:
            return False
        respelt = self.trial.case.but(options=fault.case.options)
        reaches_it = key(replace(self.trial, case=respelt)) in fault.keys
        if not (reaches_it and self.leaves_pins(respelt)):
            return False
        trials = yield from self.run([respelt])
        return any(self.same_fault(one) and fault.predicts(one) for one in trials)

    def diagnose(self, move: bool = True) -> Steps[None]:
        """With `move`, go on from a simpler failure if one turns up."""
        case = self.trial.case
        further = []
        if not self.confirmed.needs_history and suspected(self.trial):
            quick = self.backend_info.pace == "fast" and case.extent < _SMALL_CELLS
            count = _QUICK_REFUTERS if quick else _REFUTERS
            further = yield from self.run(refuters(case, self.backend_info.contract, count))
        self.diagnosis, shown = diagnose(self.trial, self.unexplained(further))
        if move and shown is not self.trial and not self._enters_another_region(shown):
            self._move(shown)

    def may_be_same_fault(self, case: Case) -> Steps[bool]:
        """Whether a wrong output in another mode, or on another side, may be this fault's."""
        own = self.trial.case
        other_mode = case.names == own.names and modes(case) != modes(own)
        if other_mode and self.tied_to_mode and not (yield from self.in_any_mode()):
            return False
        unnamed = not self.diagnosis and self._symptom.kind == Kind.WRONG_VALUES
        if not (unnamed and own.is_single_pad and case.is_single_pad) or _mode_and_sides(
            case
        ) <= _mode_and_sides(own):
            return True
        longer = [
            one
            for one in map(_lengthened, (own, case))
            if near.usable(one, self.backend_info.contract, own)
        ]
        return len({damage(trial) for trial in (yield from self.run(longer))}) < 2

    @property
    def tied_to_mode(self) -> bool:
        """A wrong output with no diagnosis says nothing of its cause, so its mode has to."""
        return not self.diagnosis and self._symptom.kind in WRONG_RESULTS

    def in_any_mode(self) -> Steps[bool]:
        """Whether its case fails in every mode but constant, which has code of its own."""
        own, contract = self.trial.case, self.backend_info.contract
        for start in (own, _lengthened(own)):  # on a short axis, a mode may be right by chance
            others = [
                case
                for case in edit.other_choices(start)
                if modes(case) != modes(own) and near.usable(case, contract, own)
            ]
            trials = yield from self.run([case for case in others if case.mode != "constant"])
            judged = [trial for trial in trials if trial.compared]
            if others and all(map(self.same_fault, judged)):
                return True
        return False

    def _reached(self, others: Sequence[Fault]) -> Fault | None:
        """A fault that explains the failure, and has this very case or one that lies in it."""
        whole = self.whole
        own = (fault for fault in self.faults if fault.case == whole.case)
        alike = (fault for fault in others if fault.lies_in(whole.case))
        return next((fault for fault in (*own, *alike) if fault.explains(whole)), None)

    def _adopt(self, case: Case) -> Steps[bool]:
        """Go on from this case if it fails by the same fault, and say whether it does."""
        if self.leaves_pins(case):
            return False
        for trial in (yield from self.run([case])):
            kept = self.same_fault(trial) and self._fits_as_well(trial)
            if (
                kept
                and not self._enters_another_region(trial)
                and (yield from self.may_be_same_fault(case))
            ):
                self._move(trial)
                return True
        return False

    def _fits_as_well(self, trial: Trial) -> bool:
        """Shrinking may go from a mistake's side effect, such as an error, to its wrong output.

        It may not go the other direction, since an output is the better evidence.
        """
        if not self.diagnosis or self.diagnosis.fit(trial) >= Fit.SHAPE:
            return True
        return symptom(trial) == self._symptom and self.diagnosis.fit(self.trial) < Fit.SHAPE

    def _enters_another_region(self, trial: Trial) -> bool:
        """Whether a known fault would fail this case anyway, so that it could lose the new one."""
        if len(trial.case.chain) < len(self.trial.case.chain):
            return False  # a chain is blamed only if no part of it fails alone
        entered = [f for f in self._elsewhere if f.shows(trial) and f.covers(trial.case)]
        if self._stuck:
            entered = [f for f in entered if f.predicts(trial) or not f.covers(self.trial.case)]
        return any(_differs_from(self.trial, fault, trial.case) for fault in entered)

    def _move(self, trial: Trial) -> None:
        self.trial = trial
        self._symptom = symptom(trial)
        self.seen[trial.case] = trial
        inside = [f for f in self.faults if f.covers(trial.case) or f.ends_a_worker(trial.case)]
        if len(inside) == 1 and not inside[0].predicts(trial):
            inside = []  # only two faults at once could give an output that neither predicts
        # The faults whose regions shrinking has to stay out of.
        self._elsewhere = [fault for fault in self.faults if fault not in inside]


def _differs_from(trial: Trial, fault: Fault, smaller: Case) -> bool:
    """Whether something sets a failure apart from a fault in whose region `smaller` lies.

    If nothing does, the failure is taken for that fault's, since no trigger is perfect.
    """
    case = trial.case
    if smaller.mode != case.mode or (
        case.is_single_pad and not _mode_and_sides(smaller) <= _mode_and_sides(case)
    ):
        return True
    if fault.diagnosis:
        return not fault.predicts(trial)
    # An error's text tells faults apart. A wrong output of one operator has only its case to go
    # by, so what sets that apart must be gone before it gets there.
    only_an_output = trial.outcome.y is not None and len(case.chain) == 1
    return only_an_output and not needs_no_more(smaller, fault.case)


def _is_known_to_pass(case: Case, fault: Fault) -> bool:
    """Whether the case passed beside the fault, when that was mapped or recorded."""
    if fault.record:
        return case in fault.record.passes
    return fault.region is not None and case in fault.region.passes


def _without(case: Case, options: set[tuple[str, str]]) -> Case:
    return case.but(options=tuple(pair for pair in case.options if pair not in options))


def _mode_and_sides(case: Case) -> set[object]:
    return {case.mode, *sides(case)}


def _lengthened(case: Case) -> Case:
    """With padded axes so long that no cell is right by chance."""
    shape = tuple(n + _LENGTHENING if any(pair) else n for n, pair in zip(case.shape, case.pads))
    return edit.with_chain(case, case.chain, shape)
