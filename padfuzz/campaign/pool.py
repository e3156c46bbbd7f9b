"""The open lanes, and how the cores are shared out among them."""

import itertools
import math
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from padfuzz.campaign.machines import Handle
from padfuzz.campaign.shard import Setup, Shard
from padfuzz.campaign.track import Track

_LEASE = 2.0  # a shard that takes longer gives up its core, so it cannot starve the others
_CATCH_UP = 2.0  # seconds of the others' head start that a late backend gets back
_MOST_LANES = {"fast": math.inf, "medium": 3, "slow": 1}  # compilers are heavy on memory


@dataclass(eq=False)
class Seat:
    """The scheduler's record of one lane."""

    handle: Handle
    track: Track
    place: str
    stream: int  # which of the backend's streams of cases it draws
    task: Setup | Shard | None = None
    since: float = 0


class Pool:
    def __init__(self, tracks: Sequence[Track]) -> None:
        self.seats: list[Seat] = []
        self._tracks = tracks
        self._replies: queue.SimpleQueue[tuple[Seat, Any]] = queue.SimpleQueue()

    def vacancies(self, cores: dict[str, int]) -> Iterator[tuple[Track, str]]:
        """Where a lane should be opened. Each is to be added before the next is asked for."""
        for place, count in cores.items():
            here = [track for track in self._tracks if place not in track.barred]
            for track, wanted in zip(here, lanes_wanted([_most(track) for track in here], count)):
                places = [seat.place for seat in self.seats if seat.track is track]
                # A counted run repeats only if one lane does it all.
                vacant = places.count(place) < wanted if track.quota is None else not places
                if vacant and not track.over:
                    yield track, place

    def add(self, handle: Handle, track: Track, place: str) -> Seat:
        taken = {seat.stream for seat in self.seats if seat.track is track}
        stream = next(number for number in itertools.count() if number not in taken)
        self.seats.append(Seat(handle, track, place, stream))
        return self.seats[-1]

    def remove(self, seat: Seat) -> None:
        self.seats.remove(seat)
        seat.handle.close()

    def due(self, cores: dict[str, int] | None) -> Iterator[Seat]:
        """Idle lanes with a core free, the least served backend first. None lifts the limit."""
        now = time.monotonic()
        for seat in sorted(self.seats, key=lambda seat: seat.track.served):
            running = sum(
                isinstance(other.task, Shard) and now - other.since < _LEASE
                for other in self.seats
                if other.place == seat.place
            )
            if not seat.task and (cores is None or running < cores.get(seat.place, 0)):
                yield seat

    def join(self, track: Track) -> None:
        others = [t.served for t in self._tracks if t.contract and t is not track and not t.over]
        track.served = max(track.served, min(others, default=0) - _CATCH_UP)

    def send(self, seat: Seat, task: Setup | Shard) -> None:
        def call() -> None:
            try:
                self._replies.put((seat, seat.handle.call(task)))
            except Exception as error:
                self._replies.put((seat, error))

        seat.task, seat.since = task, time.monotonic()
        threading.Thread(target=call, daemon=True).start()

    def replies(self, seconds: float) -> Iterator[tuple[Seat, Setup | Shard, Any]]:
        """Each lane that has answered, with its task and its answer or exception."""
        try:
            ready = [self._replies.get(timeout=seconds)]
        except queue.Empty:
            return
        ready += [self._replies.get() for _ in range(self._replies.qsize())]
        for seat, reply in ready:
            task, seat.task = seat.task, None
            if isinstance(task, Shard):
                seat.track.served += min(time.monotonic() - seat.since, _LEASE)
            if task and seat in self.seats:
                yield seat, task, reply


def lanes_wanted(limits: Sequence[float], cores: int) -> list[int]:
    """A lane for each backend, then equal numbers within their limits until every core has one."""
    each = 1
    while each < cores and sum(min(each, limit) for limit in limits) < cores:
        each += 1
    return [int(min(each, limit)) for limit in limits]


def _most(track: Track) -> float:
    return _MOST_LANES[track.contract.pace] if track.contract else 1
