"""From one failure to its fault: find the part that fails, shrink it, confirm it and name it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import FEWEST_FAILURES, observe
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import symptom, unrepeated
from padfuzz.model.support import outside
from padfuzz.triage import history, huge
from padfuzz.triage.confirm import Confirmation, confirm
from padfuzz.triage.fault import Fault
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.steps import BackendInfo, Request, Steps, once
from padfuzz_backends.contract import ML_DTYPES

_ROUNDS = 4


class Trace:
    """`inquiry` is set once the failure has been seen twice, and holds the best so far."""

    def __init__(
        self,
        backend_info: BackendInfo,
        faults: Sequence[Fault],
        meet: Callable[[Trial], object],
        shrink: bool,
    ) -> None:
        self._backend_info, self._faults, self._meet, self._shrink = (
            backend_info,
            faults,
            meet,
            shrink,
        )
        self.investigation: Investigation | None = None

    def simpler(self, trial: Trial) -> Steps[Trial | None]:
        """A simpler call that fails, in whatever way, is to blame before this one."""
        for case, any_symptom in self._parts(trial) if self._shrink else ():
            if not case.validation_error() and not outside(case, self._backend_info.contract):
                part = yield from once(case, short_timeout=history.hangs(trial))
                alike = any_symptom or symptom(part) == symptom(trial)
                if part.kind and alike and not part.inherited:
                    return part
        return None

    def fault(self, trial: Trial) -> Steps[Fault | Investigation | None]:
        """A fault that is there already, or the inquiry into a new one. None if it was only slow.

        A fresh worker is dear, so it is spent only on a failure whose key is new.
        """
        if trial.case.observed.expensive:
            investigation = self._open(Confirmation(trial))
            return investigation.known() or self._open((yield from huge.shrunk(trial)))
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
            shrunk, confirmed = None, (yield from confirm(self._backend_info, trial, hints))
        assert confirmed is not None
        return (yield from self._named(confirmed, shrunk))

    def examine(self, investigation: Investigation) -> Steps[None]:
        """Run a new fault's final case again, for what a record and a baseline are held to.

        Shrinking a flaky failure ends on a case where the baseline happened to pass, so the
        baseline gets many more runs here.
        """
        trial, confirmed = investigation.whole, investigation.confirmed
        if confirmed.trial.case == trial.case:
            investigation.runs = list(confirmed.observations)
        quick = self._backend_info.pace == "fast" and not trial.case.observed.expensive
        settled = investigation.runs or not quick or trial.fatal
        if (settled or not confirmed.repeats) and not self._backend_info.has_baseline:
            return
        cases = [trial.case] * (confirmed.tries if quick else min(confirmed.tries, 6))
        fresh, short_timeout = self._backend_info.forks, history.hangs(trial)
        trials = yield Request(cases, fresh, short_timeout, thorough=True)
        if not all(one.kind for one in trials):
            # It is flaky. Its output is stored only if several failures agree, and the baseline
            # is run only beside a failure.
            too_few = sum(bool(one.kind) for one in trials) < FEWEST_FAILURES
            if too_few and not trial.case.observed.expensive:
                more = [trial.case] * EFFORT[self._backend_info.pace].flaky_runs
                trials += yield Request(more, fresh, short_timeout, thorough=True)
            failed = 1 + sum(bool(one.kind) for one in trials)
            investigation.confirmed = replace(confirmed, failed=failed, runs=1 + len(trials))
        investigation.runs += map(observe, trials)
        if excused := next((one for one in trials if one.inherited), None):
            investigation.trial = replace(
                investigation.trial, inherited=True, uncompared=excused.uncompared
            )

    def _named(
        self, confirmed: Confirmation, shrunk: Investigation | None
    ) -> Steps[Fault | Investigation]:
        trial = confirmed.trial
        if trial.inherited:
            return self._open(confirmed)
        if not confirmed.repeats:
            assert trial.kind is not None
            reached = unrepeated(trial.kind, trial.case)
            return next((f for f in self._faults if reached in f.keys), self._open(confirmed))
        steady = confirmed.tries == 1 and not confirmed.needs_history
        if shrunk and steady and symptom(trial) == symptom(shrunk.trial):
            shrunk.confirmed, shrunk.trial = confirmed, trial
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
            if (
                known := reached
                or investigation.known()
                or (yield from self._excuser(investigation))
            ):
                return known
            before = investigation.diagnosis, investigation.trial
            yield from investigation.diagnose(move=self._shrink)
            if (investigation.diagnosis, investigation.trial) == before:
                break
        return None

    def _excuser(self, investigation: Investigation) -> Steps[Fault | None]:
        """The last step is to the case of a fault in whose region it lies, if it fails alike."""
        whole = investigation.whole
        for fault in (fault for fault in self._faults if fault.lies_in(whole.case)):
            if fault.diagnosis:
                alike = fault.covers(whole.case) and fault.predicts(whole)
            else:
                own = fault.case.alone
                alike = fault.explains(whole) and (yield from investigation.like(own))
            if alike:
                return fault
        return None

    def _open(self, confirmed: Confirmation) -> Investigation:
        return Investigation(self._backend_info, confirmed, self._faults, self._meet)

    def _parts(self, trial: Trial) -> Iterator[tuple[Case, bool]]:
        """Each with whether another symptom will do."""
        case = trial.case
        if case.observed.expensive:
            yield from ((small, True) for small in huge.everyday(case))
            return
        if case.after:
            yield case.alone, False
            return
        yield from ((part, True) for part in (*edit.parts(case), *edit.unquantised(case)))
        for part in edit.parts(case):  # the operator before it may have made the data telling
            yield from ((part.but(data=data), True) for data in part.chain[0].revealing_data)
        if trial.kind is Kind.REFUSED and case.dtype in ML_DTYPES:
            # Those types take another way into a library, which wraps its errors in other words.
            yield edit.with_dtype(case, "float32"), True
        if trial.kind is Kind.REFUSED and case.options:
            # Another spelling meets the same check on another path, or in other words.
            yield case.but(options=()), True
        if case.observe == "gradient":
            yield case.but(observe="values"), True
        # An operator's own padding is the Pad's if it has a mode, or if one check refuses both.
        own = case.computes and not case.chain[1:]
        if own and (case.mode != "constant" or trial.kind is Kind.REFUSED):
            yield edit.padding_alone(case), case.mode != "constant"
        for fault in self._faults if case.chain[1:] else ():
            if fault.case.options and fault.shows(trial):
                options = tuple(sorted({**dict(case.options), **dict(fault.case.options)}.items()))
                parts = (part for part in edit.parts(case) if part.names == fault.case.names)
                yield from ((part.but(options=options), False) for part in parts)
        if trial.kind is Kind.OUT_OF_BOUNDS and case.layout != "contiguous" and case.shape:
            # An aligned input touches the guard page only if its size suits, and this one does.
            first = (edit.SIZE, ("size", -len(case.shape), None))
            control = edit.with_numbers(case, {first: 16 * case.shape[0]}).but(layout="contiguous")
            if near.usable(control, self._backend_info.contract, case):
                yield control, True
