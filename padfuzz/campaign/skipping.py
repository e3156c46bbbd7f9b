"""Keep the search clear of crashes and hangs, since each costs a worker, but not wholly."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import symptom
from padfuzz.triage.fault import Fault

_FIRST_GAP, _WIDEST_GAP, _WIDEST_COSTLY_GAP = 8, 256, 4096


@dataclass
class _Gap:
    width: int = _FIRST_GAP  # cases that are skipped between two that are run
    left: int = 0


class Skipper:
    """A gap doubles with each case that ends its worker, and closes as cases survive."""

    def __init__(self, forks: bool) -> None:
        self._forks = forks
        self._gaps: dict[Hashable, _Gap] = {}
        self._guessed: dict[Hashable, Case] = {}  # where no fault accounts for a death yet
        self._sampled: dict[Case, _Gap] = {}
        self.hangs = False  # one has been seen

    def kept(self, cases: Sequence[Case], faults: Sequence[Fault]) -> list[Case]:
        fatal = [fault for fault in faults if fault.fatal]
        self._sampled, kept = {}, []
        mapped = [fault for fault in fatal if fault.region]
        self._guessed = {
            guess: died
            for guess, died in self._guessed.items()
            if not any(fault.ends_a_worker(died) for fault in mapped)
        }
        self.hangs |= any(symptom(fault.trial).kind == Kind.HANG for fault in fatal)
        for case in cases if fatal or self._guessed else ():
            if (region := self._region(case, fatal)) is None:
                kept.append(case)
            elif (gap := self._gaps.setdefault(region, _Gap())).left:
                gap.left -= 1
            else:
                gap.left, self._sampled[case] = gap.width, gap
                kept.append(case)
        return kept if fatal or self._guessed else list(cases)

    def note(self, trial: Trial, faults: Sequence[Fault]) -> None:
        if not trial.fatal:
            if self._sampled and (gap := self._sampled.get(trial.case)):
                gap.width = gap.width * 7 // 8
            return
        case, hangs = trial.case, symptom(trial).kind == Kind.HANG
        self.hangs |= hangs
        if not any(fault.ends_a_worker(case) for fault in faults):
            self._guessed[_guess(case)] = case
        gap = self._gaps.setdefault(self._region(case, faults), _Gap())
        widest = _WIDEST_GAP if self._forks and not hangs else _WIDEST_COSTLY_GAP
        gap.width = gap.left = min(max(2 * gap.width, _FIRST_GAP), widest)

    def _region(self, case: Case, faults: Sequence[Fault]) -> Hashable | None:
        if fault := next((fault for fault in faults if fault.ends_a_worker(case)), None):
            return fault.id
        return _guess(case) if self._guessed and _guess(case) in self._guessed else None


def _guess(case: Case) -> Hashable:
    return case.names, case.mode, features.openings(case)
