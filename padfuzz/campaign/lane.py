"""A lane searches one backend, a shard at a time, at that backend's own pace."""

import contextlib
import itertools
import time
from collections import Counter

from padfuzz.campaign.agreement import opinion
from padfuzz.campaign.shard import Docket, Setup, Shard, Yield
from padfuzz.execute.clock import Clock, OutOfTime
from padfuzz.execute.runner import Runner
from padfuzz.generate.coverage import BOUNDARIES, boundary
from padfuzz.generate.stream import Stream
from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Status
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.oracle import Class
from padfuzz.model.outcome import Ending
from padfuzz.triage.review import on_record, review
from padfuzz.triage.triage import Triage

_BATCH = {"fast": 200, "medium": 4, "slow": 1}
_HASTE = 0.7  # seconds before a case on a fast backend is suspected of hanging
_SEARCH_BATCHES = {"fast": 0, "medium": 10, "slow": 15}  # at least, between investigations
# Where a worker takes this many seconds to start, shrinking a crash takes minutes. Such a lead
# waits for some calm batches, and cases of its sort are skipped meanwhile.
_DEAR_RESTART, _FATAL_BATCHES = 8, 10
_OVERLAP_BATCHES = 5  # between looks at leads that a known fault may have spoilt


class Lane:
    """What it does depends on the seed and on counts, never on where a shard happens to end."""

    def __init__(self, runner: Runner, setup: Setup) -> None:
        self.runner, self._parents = runner, setup.parents
        runner.haste = _HASTE
        self._triage = Triage(runner, setup.salt)
        self._stream = Stream(runner.contract, setup.seed, setup.position)
        self._cases = iter(self._stream)
        self._waiting: list[Case] = []
        self._batch = _BATCH[runner.contract.pace]
        self._calm = 0  # batches since the last investigation
        self._last_looks = 20
        self._dearest = 0.0  # seconds of the longest investigation

    def work(self, shard: Shard) -> Yield:
        done, triage = Yield(), self._triage
        docket = shard.docket or Docket([])
        triage.causes, triage.leads = shard.causes, docket.leads
        triage.sightings, triage.unconfirmed = done.sightings, done.unconfirmed = Counter(), []
        until = time.monotonic() + shard.seconds
        with contextlib.suppress(OutOfTime):
            self._answer(shard.questions, done)
            while not done.findings:
                if shard.docket and self._settle(docket, done, last=not shard.seconds):
                    if shard.seconds and time.monotonic() >= until:
                        break
                    continue
                left = self._batch
                if shard.cases is not None:
                    left = min(left, shard.cases - done.tally.attempted)
                if not left or time.monotonic() >= until:
                    break
                self._search(left, done)
                if not shard.docket and any(lead.kind in FATAL for lead in triage.leads):
                    break  # it would only hit the same fault again
        done.causes, done.docket = triage.causes, Docket(docket.entries, triage.leads)
        done.position = self._stream.position
        return done

    def _answer(self, questions: dict[str, Case], done: Yield) -> None:
        self.runner.overtime = Clock.GRACE + 0.5
        try:
            for name, case in questions.items():
                done.answers[name] = "not run"
                if not any(cause.fatal and cause.covers(case) for cause in self._triage.causes):
                    done.answers[name] = opinion(self._retried(self.runner.trial(case)))
        finally:
            self.runner.overtime = 0

    def _settle(self, docket: Docket, done: Yield, last: bool) -> bool:
        """Deal with one item of the docket, if one is due."""
        triage = self._triage
        if docket.entries:
            self._review(*docket.entries[0], done)
            del docket.entries[0]
            return True
        # On a slow backend, leads could take all the time. They wait unless they cannot afford to.
        pressing = last or self.runner.clock.left() < 4 * self._dearest
        fatal = pressing or self.runner.restart < _DEAR_RESTART or self._calm >= _FATAL_BATCHES
        pressing |= fatal and any(lead.kind in FATAL for lead in triage.leads)
        rested = self._calm >= _SEARCH_BATCHES[self.runner.contract.pace]
        if self._dearest and not rested and not pressing:
            return False
        self._last_looks -= last
        patient = self._last_looks > 0 and self.runner.clock.left() > 0
        lead = triage.next_lead(patient if last else self._calm >= _OVERLAP_BATCHES, fatal)
        if lead is None:
            return False
        start = time.monotonic()
        _, finding = triage.investigate(lead)
        self._dearest = max(self._dearest, time.monotonic() - start)
        done.findings += [finding] if finding else []
        self._calm = 0
        return True

    def _review(self, entry: Entry, resumed: Status | None, done: Yield) -> None:
        assert entry.known is not None
        if not on_record(entry, self.runner):
            return
        _, finding = review(self._triage, entry)
        if finding and not resumed:
            done.findings.append(finding)
        if finding and finding.status is Status.KNOWN and not resumed:
            for trial in self.runner.trials(entry.known.passes):
                if self._retried(trial).kind:
                    self._triage.note(trial)

    def _search(self, count: int, done: Yield) -> None:
        triage, steering = self._triage, self._stream.steering
        self._stream.parents = [*self._parents, *(cause.case for cause in triage.causes)]
        drawn = self._waiting + list(
            itertools.islice(self._cases, max(count - len(self._waiting), 0))
        )
        cases = self._affordable(drawn[:count])
        done.tally.skipped += len(drawn[:count]) - len(cases)
        trials = self.runner.some(cases, bulk=True)
        self._waiting = cases[len(trials) :] + drawn[count:]
        self._calm += 1
        # By doubling, so that a short run has results before its time is up.
        self._batch = max(self._batch, min(2 * self._batch, self.runner.contract.batch))
        geometry = None
        for trial in map(self._retried, trials):
            case, ending = trial.case, trial.outcome.ending
            done.tally.count(trial)
            steering.note(trial)
            if ending is Ending.OK:
                done.case_keys.append(hash(case))
                if (case.shape, case.pads) != geometry:  # the same one comes many times running
                    geometry = case.shape, case.pads
                    done.geometry_keys.append(hash(repr(geometry)))
            if trial.kind:
                triage.note(trial)

    def _affordable(self, cases: list[Case]) -> list[Case]:
        """Leave out the cases that would only pay for a costly fault again."""
        costly = [cause for cause in self._triage.causes if cause.costly and not cause.flaky]
        shunned = {_sort(lead.case) for lead in self._triage.leads if lead.kind in FATAL}
        for cause in costly:
            cases = [
                case
                for turn, case in enumerate(cases, self._calm)
                # A wrong answer is cheap enough to sample, in case another fault lies under it.
                if not (
                    cause.covers(case) if cause.fatal else turn % 6 and cause.trigger.holds(case)
                )
            ]
        return [case for case in cases if _sort(case) not in shunned] if shunned else cases

    def _retried(self, trial: Trial) -> Trial:
        """A busy machine or a cold compiler can stall one run, so a hang must repeat."""
        if trial.kind is Kind.HANG:
            trial = self.runner.trial(trial.case)
            if trial.kind is not Kind.HANG:
                self.runner.was_slow(_HASTE)
        return trial


def _sort(case: Case) -> tuple[str, object]:
    edge = boundary(case.shape, case.pads, case.mode)
    return case.mode, BOUNDARIES[edge] is Class.ORDINARY and len(case.shape)
