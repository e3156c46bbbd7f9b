"""What each run says about where a fault shows: it showed, it did not, or the run cannot tell."""

from collections.abc import Sequence

from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.likeness import modes
from padfuzz.model.signature import CELLS
from padfuzz.model.trigger import can_show
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.learn import Evidence

_OF_CELLS = (*CELLS, Kind.INPUT_MODIFIED)
_OF_OUTPUTS = (*CELLS, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT)


class Labeller:
    """Turns the trials near one fault's smallest case into `evidence`."""

    def __init__(self, investigation: Investigation) -> None:
        self._investigation = investigation
        self.case = investigation.trial.case
        self.kind = investigation.trial.kind or Kind.HANG
        self.any_mode = False  # the fault was seen not to depend on the mode
        self.reset()

    def reset(self) -> None:
        """Forget all but the fault's own case, which so has the first bit."""
        self.evidence = Evidence(self.case.names)
        self.evidence.add(self.case, True)
        # A bit for each passing case on which the fault's diagnosis would make no difference.
        self.uninformative = 0

    def learn(self, trials: Sequence[Trial]) -> dict[Case, bool]:
        """Add trials to the evidence. Returns whether the fault showed on each that can tell."""
        results = {}
        diagnosis = self._investigation.diagnosis
        for trial in self._investigation.unexplained(trials):
            if (failed := self.label(trial)) is not None:
                results[trial.case] = failed
                self.evidence.add(trial.case, failed)
                if not failed and diagnosis and not diagnosis.shows(trial.case):
                    self.uninformative |= self.evidence.cases[trial.case]
        return results

    def label(self, trial: Trial) -> bool | None:
        """Whether the fault showed, or None if the trial cannot tell."""
        case, investigation = trial.case, self._investigation
        if case.names != self.case.names or not self.can_show(case):
            return None
        if trial.kind:
            if investigation.tied_to_mode and not self.any_mode and modes(case) != modes(self.case):
                return None
            return True if investigation.same_fault(trial) else None
        if trial.outcome.y is None and self.kind in _OF_OUTPUTS:
            return None  # it was refused, as it may be, so its output is not known
        if not trial.passed or (self.kind in _OF_CELLS and self._has_fewer_values(case)):
            return None
        return False

    def can_show(self, case: Case) -> bool:
        return can_show(self.kind, case, self.case)

    def is_informative(self, case: Case) -> bool:
        return not self.uninformative & self.evidence.cases[case]

    def may_pass_by_luck(self, case: Case, start: Case) -> bool:
        """A special value may happen to be the one that the fault writes."""
        other_values = (repr(case.value), case.data) != (repr(start.value), start.data)
        return self.kind in _OF_CELLS and other_values and case != edit.with_plain_values(case)

    def _has_fewer_values(self, case: Case) -> bool:
        """With only two values, or with repeated ones, a cell is often right by chance."""
        own = self.case
        if case.dtype == "bool" and own.dtype != "bool":
            return True
        if case.layout == "broadcast" and own.layout != "broadcast":
            return True
        repeats_values = not isinstance(case.data, str)
        return repeats_values and isinstance(own.data, str) and edit.plain_fills(own)
