"""From one failure to its fault: find the part that fails, shrink it, confirm it and name it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from padfuzz.model.comparison import FEWEST_FAILURES, observe
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Trial
from padfuzz.model.signature import symptom, unrepeated
from padfuzz.model.support import outside
from padfuzz.triage import history, huge
from padfuzz.triage.confirm import Confirmation, confirm, failures
from padfuzz.triage.fault import Fault
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.parts import parts
from padfuzz.triage.steps import BackendInfo, Request, Steps, once

_ROUNDS = 4  # of shrinking and diagnosing, in case the two never agree
_MOST_SLOW_TRIES = 6  # of a final case, unless its runs are quick


class Trace:
    """`investigation` is set once the failure has been seen twice, and holds the best so far."""

    def __init__(
        self,
        backend_info: BackendInfo,
        faults: Sequence[Fault],
        file_nearby: Callable[[Trial], object],
        shrink: bool,
    ) -> None:
        self._backend_info = backend_info
        self._faults = faults
        self._file_nearby = file_nearby
        self._shrink = shrink
        self.investigation: Investigation | None = None

    def simpler(self, trial: Trial) -> Steps[Trial | None]:
        """A simpler call that fails, in whatever way, is to blame before this one."""
        if not self._shrink:
            return None
        for case, any_symptom in parts(trial, self._faults, self._backend_info.contract):
            if self._backend_info.leaves_pins(trial.case, case):
                continue
            if not case.validation_error() and not outside(case, self._backend_info.contract):
                part = yield from once(case, short_timeout=history.hangs(trial))
                alike = any_symptom or symptom(part) == symptom(trial)
                if part.kind and alike and not part.inherited:
                    return part
        return None

    def fault(self, trial: Trial) -> Steps[Fault | Investigation | None]:
        """A fault that is there already, or the investigation of a new one.

        None if the case was only slow. A fresh worker is expensive, so only a failure whose
        key is new gets one.
        """
        if trial.case.observed.expensive:
            investigation = self._open(Confirmation(trial))
            if known := investigation.known():
                return known
            investigation = self._open((yield from huge.shrunk(trial)))
            return investigation.known() or investigation
        hints = [fault.case for fault in self._faults if fault.needs_history]
        again = yield from once(
            trial.case, short_timeout=history.hangs(trial) and not trial.outcome.early
        )
        if trial.outcome.early:
            if not again.kind:
                return None
            trial = again
        if again.inherited:
            return self._open(Confirmation(again))
        confirmed = shrunk = None
        if symptom(again) == symptom(trial):
            shrunk = self.investigation = self._open(Confirmation(trial))
            if known := (yield from self._shrunk(shrunk)):
                return known
            confirmed = yield from confirm(self._backend_info, shrunk.whole, hints)
        if not (confirmed and confirmed.repeats):
            shrunk = None
            confirmed = yield from confirm(self._backend_info, trial, hints)
        assert confirmed is not None
        return (yield from self._after_confirming(confirmed, shrunk))

    def observe_final_case(self, investigation: Investigation) -> Steps[list[Trial]]:
        """Run a new fault's final case again, to see what result its record can store.

        Returns the new trials, beside which a baseline has had many runs.
        """
        trial, confirmed = investigation.whole, investigation.confirmed
        if confirmed.trial.case == trial.case:
            investigation.runs = list(confirmed.observations)
        quick = self._backend_info.pace == "fast" and not trial.case.observed.expensive
        worth_runs = quick and confirmed.repeats and not investigation.runs and not trial.fatal
        if not (worth_runs or self._backend_info.has_baseline):
            return []
        tries = confirmed.tries if quick else min(confirmed.tries, _MOST_SLOW_TRIES)
        trials = yield from self._rerun(trial, tries)
        if failures(trials) < len(trials):
            # It is flaky. Its output is stored only if several failures agree, and the baseline
            # is run only beside a failure.
            if failures(trials) < FEWEST_FAILURES and not trial.case.observed.expensive:
                trials += yield from self._rerun(trial, EFFORT[self._backend_info.pace].flaky_runs)
            investigation.confirmed = replace(
                confirmed, failed=1 + failures(trials), runs=1 + len(trials)
            )
        investigation.runs += map(observe, trials)
        return trials

    def _rerun(self, trial: Trial, times: int) -> Steps[list[Trial]]:
        fresh = self._backend_info.forks
        return (yield Request([trial.case] * times, fresh, history.hangs(trial), thorough=True))

    def _after_confirming(
        self, confirmed: Confirmation, shrunk: Investigation | None
    ) -> Steps[Fault | Investigation]:
        """Keep `shrunk` if its failure proved steady. Else shrink again with what it needs."""
        trial = confirmed.trial
        if trial.inherited:
            return self._open(confirmed)
        if not confirmed.repeats:
            assert trial.kind is not None
            reached = unrepeated(trial.kind, trial.case)
            return next((f for f in self._faults if reached in f.keys), self._open(confirmed))
        steady = confirmed.tries == 1 and not confirmed.needs_history
        if shrunk and steady and symptom(trial) == symptom(shrunk.trial):
            shrunk.confirmed = confirmed
            shrunk.trial = trial
            return shrunk
        if confirmed.needs_history and self._shrink and not self._open(confirmed).known():
            confirmed = replace(confirmed, trial=(yield from history.simplified(trial)))
        self.investigation = self._open(confirmed)
        return (yield from self._shrunk(self.investigation)) or self.investigation

    def _shrunk(self, investigation: Investigation) -> Steps[Fault | None]:
        """The fault that it shrinks to, if that is there already."""
        # A diagnosis lets it shrink further, and a smaller case may overturn the diagnosis.
        for _ in range(_ROUNDS):
            reached = (yield from investigation.shrink()) if self._shrink else None
            known = reached or (yield from self._known(investigation))
            if known:
                return known
            before = investigation.diagnosis, investigation.trial
            yield from investigation.diagnose(move=self._shrink)
            if (investigation.diagnosis, investigation.trial) == before:
                break
        if self._shrink and (yield from investigation.pad_something()):
            return (yield from self._known(investigation))
        return None

    def _known(self, investigation: Investigation) -> Steps[Fault | None]:
        """The fault that accounts for the case that an investigation has reached."""
        known = investigation.known() or (yield from self._enclosing(investigation))
        if known:
            return known
        for fault in self._faults:
            if investigation.is_flaky_mirror_of(fault):
                return fault
            if (yield from investigation.is_higher_rank_of(fault)):
                return fault
            if (yield from investigation.is_pinned_form_of(fault)):
                return fault
        return None

    def _enclosing(self, investigation: Investigation) -> Steps[Fault | None]:
        """A fault that fails alike, and to whose smallest case this one could shrink."""
        whole = investigation.whole
        for fault in (fault for fault in self._faults if fault.lies_in(whole.case)):
            if fault.diagnosis:
                alike = fault.covers(whole.case) and fault.predicts(whole)
            else:
                own = fault.case.alone
                alike = fault.explains(whole) and (yield from investigation.may_be_same_fault(own))
            if alike:
                return fault
        return None

    def _open(self, confirmed: Confirmation) -> Investigation:
        return Investigation(self._backend_info, confirmed, self._faults, self._file_nearby)
