"""The fuzzing campaign: hand shards to lanes until the time is up, and collect what they find."""

import threading
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from padfuzz.campaign.closing import conclude
from padfuzz.campaign.events import Event, Found, Notice, Progress
from padfuzz.campaign.host import SHRINK_SECONDS, LaneLost, TooLate
from padfuzz.campaign.machines import Machines, ThisMachine
from padfuzz.campaign.opening import docket, salt, unavailable
from padfuzz.campaign.pool import Pool, Seat
from padfuzz.campaign.seen import Seen
from padfuzz.campaign.shard import Opened, Setup, Shard
from padfuzz.campaign.track import Track
from padfuzz.execute.clock import Clock
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.result import Problem, Run

__all__ = ["Campaign", "Machines", "Plan", "ThisMachine"]

_SLICE = 0.5  # seconds of searching in a shard
_LAST_WORD = 1.5  # seconds for a lane to report once its grace period is over
_RESTARTS = 3  # in a row, of one backend's lanes in one place


@dataclass(frozen=True)
class Plan:
    specs: Sequence[Spec]
    named: bool  # the user asked for these backends, so each of them must run
    seconds: float
    cases: int | None
    timeout: float | None
    corpus: Sequence[Entry]


class Campaign:
    def __init__(self, run: Run, plan: Plan, machines: Machines, stop: threading.Event) -> None:
        self.run, self.plan, self._machines, self._stop = run, plan, machines, stop
        self._clock = Clock(plan.seconds)
        self._cutoff = Clock(plan.seconds + SHRINK_SECONDS + Clock.GRACE + _LAST_WORD)
        self._tracks = [
            Track(spec, docket(run, spec, plan.corpus), plan.cases) for spec in plan.specs
        ]
        self._pool = Pool(self._tracks)
        self._seen = Seen()
        for finding in run.findings:
            self._ask_others(finding)

    def events(self) -> Generator[Event, None, None]:
        start, earlier = time.monotonic(), self.run.seconds
        try:
            while self._step():
                for seat, task, reply in self._pool.replies(0.1):
                    yield from self._receive(seat, task, reply)
                self.run.seconds = round(earlier + time.monotonic() - start, 1)
                if self.run.backends:
                    yield Progress()
        finally:
            for seat in list(self._pool.seats):
                self._pool.remove(seat)
            conclude(self.run, self._tracks, self.plan.named)

    def _step(self) -> bool:
        """Hand out work. Returns False once there is none left, or no time to wait for it."""
        pool, cores = self._pool, self._machines.cores()
        if self._stop.is_set() and self.run.state != "interrupted":
            self._interrupt()
        left = max(self._clock.left(), 0)
        if left:
            for track, place in pool.vacancies(cores):
                self._open(track, place)
        else:
            for seat in [seat for seat in pool.seats if isinstance(seat.task, Setup)]:
                pool.remove(seat)
        for seat in pool.due(cores if left else None):
            if shard := seat.track.shard(min(_SLICE, left)):
                pool.send(seat, shard)
        awaited = [self._awaits_a_place(track) for track in self._tracks if left]
        return (any(seat.task for seat in pool.seats) or any(awaited)) and self._cutoff.left() > 0

    def _interrupt(self) -> None:
        self.run.state = "interrupted"
        self._clock.stop()
        self._cutoff = Clock(min(self._cutoff.left(), Clock.GRACE + _LAST_WORD))
        for seat in self._pool.seats:
            seat.handle.stop()

    def _open(self, track: Track, place: str) -> None:
        label = track.spec.label
        seat = self._pool.add(self._machines.lane(place), track, place)
        # It starts past every round that a lane has reported, so it repeats none of them.
        rounds = self.run.backends[label].rounds if label in self.run.backends else 0
        setup = Setup(
            label, f"{self.run.seed} {seat.stream}", rounds, self._clock.left(), self.plan.timeout,
            [entry.case for entry in self.plan.corpus], salt(track.spec, self.plan.specs),
        )  # fmt: skip
        self._pool.send(seat, setup)

    def _awaits_a_place(self, track: Track) -> bool:
        """Whether the backend has lost its last lane, and a new worker may yet take it up."""
        if any(seat.track is track for seat in self._pool.seats) or track.over:
            return False
        if track.contract is None and not (track.losses and self.plan.named):
            return False
        if time.monotonic() - track.heard < self._machines.patience:
            return True
        track.abandoned = True
        self.run.problems.append(Problem(3, f"{track.spec.label} stopped early: {track.failure}"))
        return False

    def _receive(self, seat: Seat, task: Setup | Shard, reply: Any) -> Iterator[Event]:
        track = seat.track
        if isinstance(reply, Exception):
            yield from self._failed(seat, task, reply)
        elif isinstance(reply, Opened):
            if difference := track.open(reply, self.run):
                self._pool.remove(seat)
                track.barred.add(seat.place)
                where = seat.place or "another core"
                yield Notice(f"{track.spec.label} is not run on {where}: {difference}")
            self._pool.join(track)
        elif isinstance(task, Shard):
            for finding in track.take(task, reply, self.run, self._seen):
                self._ask_others(finding)
                yield Found(finding)

    def _ask_others(self, finding: Finding) -> None:
        for track in self._tracks:
            asked = track.spec.label in (finding.backend, *finding.agreement)
            if not asked and finding.status is not Status.FIXED:
                track.questions[finding.id] = finding.case

    def _failed(self, seat: Seat, task: Setup | Shard, error: Exception) -> Iterator[Event]:
        track, place = seat.track, seat.place
        self._pool.remove(seat)
        if isinstance(task, Shard):
            track.lost(task)
        if isinstance(error, TooLate):
            return
        # On a cluster, a kernel file that one worker cannot load may well be on another.
        bad_input = isinstance(error, BadInput) and not place and track.contract is None
        if bad_input or not isinstance(error, PadfuzzError):
            raise error
        if isinstance(error, LaneLost) or isinstance(task, Shard):
            track.failure, track.heard = str(error), time.monotonic()
            track.losses[place] += 1
            if track.losses[place] > _RESTARTS:
                track.barred.add(place)
            else:
                yield Notice(f"{track.spec.label}: {error}; its work goes to another process")
            return
        track.barred.add(place)
        if not track.losses:
            track.failure = str(error)
            if track.contract is None and track.barred >= self._machines.cores().keys():
                unavailable(self.run, track.spec, str(error), self.plan.named)
