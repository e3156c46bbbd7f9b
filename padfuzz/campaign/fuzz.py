"""The fuzzing campaign: open lanes, share the cores out among them, and collect what they find."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..errors import BadInput, PadfuzzError
from ..finding import Entry, Finding, Record, Status
from ..result import Problem, Run
from ..run.clock import Clock
from ..run.spec import Spec
from .events import Event, Found, Notice, Progress
from .host import SHRINK_SECONDS, LaneLost, LaneProcess
from .opening import salt, unavailable
from .seen import Seen
from .shard import Docket, Opened, Setup, Shard
from .track import Track

_SLICE = 0.5  # seconds of searching in a shard
_LEASE = 2.0  # a shard that takes longer gives up its core, so it cannot starve the others
_MOST_LANES = {"fast": math.inf, "medium": 3, "slow": 1}  # compilers are heavy on memory
_RESTARTS = 3
_SUSPECTS = 5  # kept per backend


class Handle(Protocol):
    place: str

    def call(self, message: Setup | Shard) -> Any: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...


class Machines(Protocol):
    """Where lanes run."""

    def cores(self) -> dict[str, int]: ...
    def lane(self, place: str) -> Handle: ...

    idle_seconds: float | None


@dataclass
class ThisMachine:
    jobs: int
    idle_seconds: float | None = None

    def cores(self) -> dict[str, int]:
        return {"": self.jobs}

    def lane(self, place: str) -> Handle:
        return LaneProcess()


@dataclass(frozen=True)
class Plan:
    specs: Sequence[Spec]
    named: bool  # the user asked for these backends, so each of them must run
    seconds: float
    cases: int | None
    timeout: float | None
    corpus: Sequence[Entry]


@dataclass(eq=False)
class _Lane:
    handle: Handle
    track: Track
    task: Setup | Shard | None = None
    since: float = 0


class Campaign:
    def __init__(self, run: Run, plan: Plan, machines: Machines, stop: threading.Event) -> None:
        self.run, self.plan, self._machines, self._stop = run, plan, machines, stop
        self._clock = Clock(plan.seconds)
        self._tracks = [Track(spec, self._docket(spec), plan.cases) for spec in plan.specs]
        self._lanes: list[_Lane] = []
        self._opened: dict[tuple[str, str], int] = {}  # lanes ever started, by backend and place
        self._barred: set[tuple[str, str]] = set()  # backends that a place lacks
        self._lost = 0
        self._replies: queue.SimpleQueue[tuple[_Lane, Any]] = queue.SimpleQueue()
        self._seen = Seen()

    def events(self) -> Generator[Event, None, None]:
        start, earlier = time.monotonic(), self.run.seconds
        try:
            while self._step():
                with contextlib.suppress(queue.Empty):
                    yield from self._receive(*self._replies.get(timeout=0.1))
                self.run.seconds = round(earlier + time.monotonic() - start, 1)
                if self.run.backends:
                    yield Progress()
        finally:
            for lane in self._lanes:
                lane.handle.close()
        self._conclude()

    def _step(self) -> bool:
        """Hand out work. Returns False once there is none left, or no time to wait for it."""
        if self._stop.is_set() and self.run.state != "interrupted":
            self.run.state = "interrupted"
            self._clock.stop()
            for lane in self._lanes:
                lane.handle.stop()
        left, cores = self._clock.left(), self._machines.cores()
        for lane in self._lanes:
            if lane.handle.place not in cores and lane.task:
                lane.handle.close()  # its call then fails, and its shard goes to another
        if left > 0:
            self._add_lanes(cores)
        now = time.monotonic()
        for lane in sorted(self._lanes, key=lambda lane: lane.track.busy_seconds):
            place = lane.handle.place
            running = sum(
                isinstance(other.task, Shard) and now - other.since < _LEASE
                for other in self._lanes
                if other.handle.place == place
            )
            free = running < cores.get(place, 1) or left <= 0
            if not lane.task and free and (shard := lane.track.shard(min(_SLICE, max(left, 0)))):
                self._send(lane, shard)
        waiting = any(lane.task for lane in self._lanes)
        return waiting and left > -(SHRINK_SECONDS + Clock.GRACE + 1)

    def _add_lanes(self, cores: dict[str, int]) -> None:
        for place, count in cores.items():
            here = [
                track for track in self._tracks if (track.spec.label, place) not in self._barred
            ]
            for track in here:
                wanted = 1
                if track.contract and track.quota is None:
                    wanted = int(
                        min(math.ceil(count / len(here)), _MOST_LANES[track.contract.pace])
                    )
                mine = [n for n in self._lanes if n.track is track and n.handle.place == place]
                if len(mine) < wanted and track.quota != 0:
                    self._open(track, place)

    def _open(self, track: Track, place: str) -> None:
        label = track.spec.label
        number = sum(count for (name, _), count in self._opened.items() if name == label)
        self._opened[label, place] = self._opened.get((label, place), 0) + 1
        backend = self.run.backends.get(label)
        setup = Setup(
            label, f"{self.run.seed} {number}", backend.rounds if backend else 0,
            self._clock.left(), self.plan.timeout, [entry.case for entry in self.plan.corpus],
            salt(track.spec, self.plan.specs), self._machines.idle_seconds,
        )  # fmt: skip
        self._lanes.append(_Lane(self._machines.lane(place), track))
        self._send(self._lanes[-1], setup)

    def _send(self, lane: _Lane, task: Setup | Shard) -> None:
        lane.task, lane.since = task, time.monotonic()
        _in_background(
            lambda: lane.handle.call(task), lambda reply: self._replies.put((lane, reply))
        )

    def _receive(self, lane: _Lane, reply: Any) -> Iterator[Event]:
        task, lane.task, track = lane.task, None, lane.track
        if isinstance(reply, Exception):
            yield from self._failed(lane, task, reply)
        elif isinstance(reply, Opened):
            track.open(reply, self.run)
            # A late starter takes its share from now on; it does not catch up.
            track.busy_seconds = max(other.busy_seconds for other in self._tracks)
        elif isinstance(task, Shard):
            track.busy_seconds += time.monotonic() - lane.since
            for finding in track.take(task, reply, self.run, self._seen):
                for other in self._tracks:
                    if other is not track and finding.status is not Status.FIXED:
                        other.questions[finding.id] = finding.case
                yield Found(finding)

    def _failed(self, lane: _Lane, task: Setup | Shard | None, error: Exception) -> Iterator[Event]:
        track, place = lane.track, lane.handle.place
        label = track.spec.label
        self._lanes.remove(lane)
        lane.handle.close()
        if isinstance(task, Shard):
            track.lost(task)
        if not isinstance(error, PadfuzzError) or (isinstance(error, BadInput) and not place):
            raise error
        if isinstance(error, LaneLost) or isinstance(task, Shard):
            self._lost += not place
            if self._lost > _RESTARTS * len(self._tracks):
                raise PadfuzzError(f"{label} cannot go on: {error}")
            yield Notice(f"{label}: {error}; its work goes to another process")
            return
        self._barred.add((label, place))
        track.failure = str(error)
        nowhere = all((label, other) in self._barred for other in self._machines.cores())
        if nowhere and not track.contract and self.run.state != "interrupted":
            unavailable(self.run, track.spec, str(error), self.plan.named)

    def _docket(self, spec: Spec) -> Docket:
        """A resumed run's findings are recalled as the corpus's are, so none is found twice."""
        resumed = [f for f in self.run.findings if f.backend == spec.label]
        entries: list[tuple[Entry, Status | None]] = [
            (entry, None)
            for entry in self.plan.corpus
            if entry.known and entry.known.backend == spec.name
        ]
        on_record = {entry.known.id for entry, _ in entries if entry.known}
        self.run.findings = [
            f for f in self.run.findings if f not in resumed or f.id not in on_record
        ]
        return Docket(
            entries + [(_as_entry(f, spec), f.status) for f in resumed if f.id not in on_record]
        )

    def _conclude(self) -> None:
        run = self.run
        suspects = run.suspects + [lead for track in self._tracks for lead in track.leftovers()]
        run.suspects = []
        for track in self._tracks:
            label = track.spec.label
            run.suspects += [lead for lead in suspects if lead.backend == label][:_SUSPECTS]
            if label not in run.backends and label not in run.unavailable:
                run.unavailable[label] = "it did not start in the time given"
            found = any(f.backend == label and run.fails(f) for f in run.findings)
            if (
                self.plan.named
                and not found
                and not (label in run.backends and run.backends[label].compared)
            ):
                why = run.unavailable.get(label, "every case was refused, unsupported or skipped")
                run.problems.append(Problem(3, f"{label} compared nothing: {why}"))
        if not self.plan.named and not any(backend.compared for backend in run.backends.values()):
            run.problems.append(Problem(3, "no backend compared anything"))


def _as_entry(finding: Finding, spec: Spec) -> Entry:
    record = Record(finding.id, spec.name, "", finding.kind, finding.diagnosis, flaky=finding.flaky)
    return Entry(finding.id, finding.case, record)


def _in_background(work: Callable[[], object], deliver: Callable[[object], None]) -> None:
    def run() -> None:
        try:
            deliver(work())
        except Exception as error:
            deliver(error)

    threading.Thread(target=run, daemon=True).start()
