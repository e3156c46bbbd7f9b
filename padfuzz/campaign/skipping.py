"""Skip most of the cases that would crash or hang again, since each costs a worker."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.signature import symptom
from padfuzz.triage.fault import Fault

# Cases that are skipped between two that are run.
_FIRST_GAP = 8
_WIDEST_GAP = 256
_WIDEST_COSTLY_GAP = 4096  # for a hang, or where a new worker cannot be forked
_NARROWING = 7 / 8  # of a gap, for each case that survives
_FEWEST_SORTS = 3  # that must crash with a feature, before other sorts are skipped for it


@dataclass
class _Gap:
    width: int = _FIRST_GAP
    left: int = 0


class _Sort(NamedTuple):
    names: tuple[str, ...]
    mode: str
    openings: frozenset[str]


class Skipper:
    """A gap doubles with each case that ends its worker, and closes as cases survive.

    Until a crash has a region, cases of its sort are skipped. If it had notable features that no
    surviving case of that sort has had, such as an empty axis, only cases with one of those are.
    Where a new worker cannot be forked, learning that for each sort would take the whole run. So
    a feature that has crashed in several sorts, and survived in fewer, is skipped in all of them.
    """

    def __init__(self, forks: bool) -> None:
        self._forks = forks
        self._gaps: dict[Hashable, _Gap] = {}
        self._unmapped: dict[_Sort, list[Case]] = {}  # crashes that no region accounts for yet
        self._survived: dict[_Sort, set[str]] = defaultdict(set)  # notable features
        self._sampled: dict[Case, _Gap] = {}
        self.hangs = False  # one has been seen

    def kept(self, cases: Sequence[Case], faults: Sequence[Fault]) -> list[Case]:
        fatal = [fault for fault in faults if fault.fatal]
        self._forget_mapped([fault for fault in fatal if fault.region])
        self.hangs |= any(symptom(fault.trial).kind == Kind.HANG for fault in fatal)
        self._sampled = {}
        if not (fatal or self._unmapped):
            return list(cases)
        widespread = self._widespread_features()
        kept = []
        for case in cases:
            if (region := self._region(case, fatal, widespread)) is None:
                kept.append(case)
            elif (gap := self._gaps.setdefault(region, _Gap())).left:
                gap.left -= 1
            else:
                gap.left = gap.width
                self._sampled[case] = gap
                kept.append(case)
        return kept

    def note(self, trial: Trial, faults: Sequence[Fault]) -> None:
        case = trial.case
        if not trial.fatal:
            if trial.outcome.y is not None:  # a refusal may have come before the code that crashes
                self._survived[_sort(case)].update(features.notable(case))
            if self._sampled and (gap := self._sampled.get(case)):
                gap.width = int(gap.width * _NARROWING)
            return
        hangs = symptom(trial).kind == Kind.HANG
        self.hangs |= hangs
        if not any(fault.ends_a_worker(case) for fault in faults):
            self._unmapped.setdefault(_sort(case), []).append(case)
        region = self._region(case, faults, self._widespread_features())
        gap = self._gaps.setdefault(region, _Gap())
        widest = _WIDEST_GAP if self._forks and not hangs else _WIDEST_COSTLY_GAP
        gap.width = gap.left = min(max(2 * gap.width, _FIRST_GAP), widest)

    def _forget_mapped(self, mapped: Sequence[Fault]) -> None:
        for sort, crashes in list(self._unmapped.items()):
            crashes[:] = [
                case for case in crashes if not any(f.ends_a_worker(case) for f in mapped)
            ]
            if not crashes:
                del self._unmapped[sort]

    def _widespread_features(self) -> set[str]:
        """The notable features that are skipped in every sort."""
        if self._forks:
            return set()
        crashed: Counter[str] = Counter()
        for crashes in self._unmapped.values():
            crashed.update({feature for case in crashes for feature in features.notable(case)})
        survived = Counter(
            feature for of_a_sort in self._survived.values() for feature in of_a_sort
        )
        return {
            feature
            for feature, sorts in crashed.items()
            if sorts >= _FEWEST_SORTS and sorts > survived[feature]
        }

    def _region(self, case: Case, faults: Sequence[Fault], widespread: set[str]) -> Hashable | None:
        if fault := next((fault for fault in faults if fault.ends_a_worker(case)), None):
            return fault.id
        if widespread and (shared := widespread.intersection(features.notable(case))):
            return min(shared)
        sort = _sort(case)
        for crash in self._unmapped.get(sort, ()):
            suspected = set(features.notable(crash)) - self._survived[sort]
            if not suspected or suspected.intersection(features.notable(case)):
                return sort
        return None


def _sort(case: Case) -> _Sort:
    return _Sort(case.names, case.mode, features.openings(case))
