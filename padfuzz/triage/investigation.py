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
from padfuzz.model.signature import key, needs_no_more, sides, symptom
from padfuzz.model.support import outside
from padfuzz.triage.confirm import Confirmation
from padfuzz.triage.diagnose import diagnose, refuters, suspected
from padfuzz.triage.fault import Fault
from padfuzz.triage.history import alike, alone, following, hangs
from padfuzz.triage.minimise import Minimiser, reply
from padfuzz.triage.steps import BackendInfo, Request, Steps

# Failing runs, when each costs a new worker or a wait. Mere slowness would be bisected for ever.
_MOST_COSTLY = 60


class Investigation:
    """`trial` is always the simplest sighting so far.

    Its cases have no earlier calls: those that the failure needs are added to every run.
    """

    def __init__(
        self,
        backend_info: BackendInfo,
        confirmed: Confirmation,
        faults: Sequence[Fault],
        meet: Callable[[Trial], object],
    ) -> None:
        """`faults` are the others, and `meet` is given each other failure that turns up."""
        self.backend_info, self.confirmed, self.faults, self._meet = (
            backend_info,
            confirmed,
            faults,
            meet,
        )
        self._model = confirmed.trial.case
        self.seen: dict[Case, Trial] = {}
        self._met: set[object] = set()
        self.minimal = False
        self.runs: list[Observation] = []  # further ones of its final case
        self._stays = False  # it has found no way out of another fault's region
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

    def run(self, cases: Sequence[Case]) -> Steps[list[Trial]]:
        """Without the cases that another fault is known to crash."""
        contract, tries = self.backend_info.contract, self.confirmed.tries
        deadly = [f for f in self._elsewhere if f.fatal and not f.shows(self.trial)]
        due = [
            case
            for case in dict.fromkeys(cases)
            if case not in self.seen
            and not outside(case, contract)
            and not any(fault.ends_a_worker(case) for fault in deadly)
        ]
        for _ in range(tries if self.backend_info.pace == "fast" else min(tries, 3)):
            sent = [following(self._model, case) for case in due]
            trials = (yield Request(sent, short_timeout=hangs(self.trial))) if due else []
            self.seen.update(zip(due, map(alone, trials)))
            for trial in trials:
                if trial.kind and not self.same_fault(trial) and symptom(trial) not in self._met:
                    self._met.add(symptom(trial))
                    self._meet(trial)
            due = [case for case in due if self.seen[case].passed]
        return [self.seen[case] for case in cases if case in self.seen]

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

    def known(self) -> Fault | None:
        """The fault whose key it has reached."""
        whole = self.whole
        reached = key(whole)
        return next((f for f in self.faults if reached in f.keys and f.predicts(whole)), None)

    def shrink(self) -> Steps[Fault | None]:
        """It ends early at another fault's case, or on getting to where that one explains it."""
        # If the fault needs the cheap spelling, the slow one is tried only at the start and end.
        cheap = set(self.backend_info.contract.cheap.items()) & set(self.trial.case.options)
        if cheap and (yield from self._adopt(_without(self.trial.case, cheap))):
            cheap = set()
        thorough = self.backend_info.pace == "fast" and self.confirmed.tries < 20
        attempts = Minimiser(
            self.trial.case, thorough, self.backend_info.contract.options
        ).attempts()
        most, steps = len(self.seen) + EFFORT[self.backend_info.pace].shrink_runs, 0
        others = [fault for fault in self.faults if not fault.explains(self.whole)]
        case, done = next(attempts, None), self._arrived(())
        while case and not done and len(self.seen) < most and steps < _MOST_COSTLY:
            if moved := cheap <= set(case.options) and (yield from self._adopt(case)):
                steps, done = steps + self.costly, self._arrived(others)
            case = reply(attempts, moved)
        self.minimal = case is None
        stuck = any(fault.covers(self.trial.case) for fault in self._elsewhere)
        if stuck and self.minimal and not (done or self._stays):
            self._stays = True
            done = yield from self.shrink()
        if cheap and self.minimal:
            yield from self._adopt(_without(self.trial.case, cheap))
        return done

    def diagnose(self, move: bool = True) -> Steps[None]:
        """With `move`, go on from a better sighting if one turns up."""
        case, further = self.trial.case, []
        if not self.confirmed.needs_history and suspected(self.trial):
            count = 16 if self.backend_info.pace == "fast" and case.extent < 4096 else 5
            further = yield from self.run(refuters(case, self.backend_info.contract, count))
        self.diagnosis, shown = diagnose(self.trial, self.unexplained(further))
        if move and shown is not self.trial and not self._trespasses(shown):
            self._move(shown)

    def like(self, case: Case) -> Steps[bool]:
        """Whether a wrong output in another mode, or on another side, may be this fault's."""
        own = self.trial.case
        other_mode = case.names == own.names and modes(case) != modes(own)
        if other_mode and self.tied_to_mode and not (yield from self.in_any_mode()):
            return False
        unnamed = not self.diagnosis and self._symptom.kind == Kind.WRONG_VALUES
        if not (unnamed and own.is_single_pad and case.is_single_pad) or _ways(case) <= _ways(own):
            return True
        roomy = [
            one
            for one in map(_roomy, (own, case))
            if near.usable(one, self.backend_info.contract, own)
        ]
        return len({damage(trial) for trial in (yield from self.run(roomy))}) < 2

    @property
    def tied_to_mode(self) -> bool:
        """A wrong output with no diagnosis says nothing of its cause, so its mode has to."""
        return not self.diagnosis and self._symptom.kind in WRONG_RESULTS

    def in_any_mode(self) -> Steps[bool]:
        """Whether its case fails in every mode but constant, which has code of its own."""
        own, contract = self.trial.case, self.backend_info.contract
        for start in (own, _roomy(own)):  # on a short axis, a mode may be right by chance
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

    def _arrived(self, others: Sequence[Fault]) -> Fault | None:
        whole = self.whole
        own = (fault for fault in self.faults if fault.case == whole.case)
        alike = (fault for fault in others if fault.lies_in(whole.case))
        return next((fault for fault in (*own, *alike) if fault.explains(whole)), None)

    def _adopt(self, case: Case) -> Steps[bool]:
        for trial in (yield from self.run([case])):
            kept = self.same_fault(trial) and self._as_telling(trial)
            if kept and not self._trespasses(trial) and (yield from self.like(case)):
                self._move(trial)
                return True
        return False

    def _as_telling(self, trial: Trial) -> bool:
        """A side effect of a diagnosed mistake gives way to its output, but not the reverse."""
        if not self.diagnosis or self.diagnosis.fit(trial) >= Fit.SHAPE:
            return True
        return symptom(trial) == self._symptom and self.diagnosis.fit(self.trial) < Fit.SHAPE

    def _trespasses(self, trial: Trial) -> bool:
        """In another fault's region a case fails anyway, so going there would lose this fault."""
        if len(trial.case.chain) < len(self.trial.case.chain):
            return False  # a chain is blamed only if no part of it fails alone
        entered = [f for f in self._elsewhere if f.shows(trial) and f.covers(trial.case)]
        if self._stays:
            entered = [f for f in entered if f.predicts(trial) or not f.covers(self.trial.case)]
        return any(_unlike(self.trial, fault, trial.case) for fault in entered)

    def _move(self, trial: Trial) -> None:
        self.trial, self._symptom = trial, symptom(trial)
        self.seen[trial.case] = trial
        inside = [f for f in self.faults if f.covers(trial.case) or f.ends_a_worker(trial.case)]
        if len(inside) == 1 and not inside[0].predicts(trial):
            inside = []  # only two faults at once could give an output that neither predicts
        self._elsewhere = [fault for fault in self.faults if fault not in inside]


def _unlike(trial: Trial, fault: Fault, way_in: Case) -> bool:
    """No trigger is perfect, so a failure just outside one is its fault unless this is so."""
    case = trial.case
    if way_in.mode != case.mode or (case.is_single_pad and not _ways(way_in) <= _ways(case)):
        return True
    if fault.diagnosis:
        return not fault.predicts(trial)
    # An error's text tells faults apart. A wrong output of one operator has only its case to go
    # by, so what sets that apart must be gone before it gets there.
    bare = trial.outcome.y is not None and not case.chain[1:]
    return bare and not needs_no_more(way_in, fault.case)


def _without(case: Case, options: set[tuple[str, str]]) -> Case:
    return case.but(options=tuple(pair for pair in case.options if pair not in options))


def _ways(case: Case) -> set[object]:
    return {case.mode, *sides(case)}


def _roomy(case: Case) -> Case:
    """With padded axes so long that no cell is right by chance."""
    shape = tuple(n + 8 * any(pair) for n, pair in zip(case.shape, case.pads))
    return edit.with_chain(case, case.chain, shape)
