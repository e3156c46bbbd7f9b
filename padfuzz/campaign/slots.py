"""The open searchers, and how the cores are shared out among them."""

import itertools
import math
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from padfuzz.campaign.messages import Setup, Task
from padfuzz.campaign.places import Handle
from padfuzz.campaign.state import BackendState
from padfuzz.execute.budget import LEASE
from padfuzz.model.effort import EFFORT

_CATCH_UP = 2.0  # seconds of the others' head start that a late backend gets back
_LONGEST_TURN = 120.0  # seconds in memory, while another backend waits for it


@dataclass(eq=False)
class Slot:
    """The scheduler's record of one searcher."""

    handle: Handle
    state: BackendState
    place: str
    stream: int  # which of the backend's streams of cases it draws
    task: Setup | Task | None = None
    since: float = 0
    opened: float = field(default_factory=time.monotonic)


class Slots:
    """On this machine at most `room` searchers are open, so backends may have to take turns."""

    def __init__(self, states: Sequence[BackendState], room: int, seconds: float) -> None:
        self.slots: list[Slot] = []
        self._states, self._room = states, room
        self._turn = min(seconds / math.ceil(len(states) / room), _LONGEST_TURN)
        self._replies: queue.SimpleQueue[tuple[Slot, Any]] = queue.SimpleQueue()

    def vacancies(self, cores: dict[str, int]) -> Iterator[tuple[BackendState, str]]:
        """Where a searcher should be opened. Each is to be added before the next is asked for."""
        for place, count in cores.items():
            here = [state for state in self._states if place not in state.unable]
            here.sort(key=lambda state: state.turns)
            most = count if place else min(count, self._room)
            for state, wanted in zip(here, searchers_wanted([_most(s) for s in here], most)):
                if not place and len(self.slots) >= self._room:
                    break
                places = [slot.place for slot in self.slots if slot.state is state]
                # A counted run repeats only if one searcher does it all.
                vacant = places.count(place) < wanted if state.quota is None else not places
                if vacant and not state.over:
                    yield state, place

    def make_room(self) -> None:
        """Close the idle searchers whose turn is over, if another backend is waiting for one."""
        for slot in [slot for slot in self.slots if not slot.task and not slot.place]:
            state = slot.state
            # A counted run repeats only if one searcher does it all.
            spent = state.quota is None and time.monotonic() - slot.opened > self._turn
            if self.waiting() and (state.over or spent):
                state.turns += 1
                self.remove(slot)

    def waiting(self) -> bool:
        absent = (s for s in self._states if all(slot.state is not s for slot in self.slots))
        return len(self.slots) >= self._room and any(not (s.over or s.unable) for s in absent)

    def add(self, handle: Handle, state: BackendState, place: str) -> Slot:
        taken = {slot.stream for slot in self.slots if slot.state is state}
        stream = next(number for number in itertools.count() if number not in taken)
        self.slots.append(Slot(handle, state, place, stream))
        return self.slots[-1]

    def remove(self, slot: Slot) -> None:
        self.slots.remove(slot)
        slot.state.leave(slot, slot.task)
        slot.handle.close()

    def due(self, cores: dict[str, int] | None) -> Iterator[Slot]:
        """Idle searchers with a core free, the most urgent first. None lifts the limit."""
        now = time.monotonic()
        for slot in sorted(self.slots, key=_urgency):
            running = sum(
                isinstance(other.task, Task) and now - other.since < LEASE
                for other in self.slots
                if other.place == slot.place
            )
            if not slot.task and (cores is None or running < cores.get(slot.place, 0)):
                yield slot

    def is_out_of_turn(self, slot: Slot) -> bool:
        """Whether it is due only for triage, while a backend that has had less time waits."""
        state = slot.state
        if not state.undecided or state.quota is not None:  # a counted run must repeat
            return False
        idle = (other.state for other in self.slots if not other.task)
        return any(other.served < state.served and not other.over for other in idle)

    def join(self, state: BackendState) -> None:
        others = [t.served for t in self._states if t.contract and t is not state and not t.over]
        state.served = max(state.served, min(others, default=0) - _CATCH_UP)

    def send(self, slot: Slot, task: Setup | Task) -> None:
        def call() -> None:
            try:
                self._replies.put((slot, slot.handle.call(task)))
            except Exception as error:
                self._replies.put((slot, error))

        slot.task, slot.since = task, time.monotonic()
        threading.Thread(target=call, daemon=True).start()

    def replies(self, seconds: float) -> Iterator[tuple[Slot, Setup | Task, Any]]:
        """Each searcher that has answered, with its task and its answer or exception."""
        try:
            ready = [self._replies.get(timeout=seconds)]
        except queue.Empty:
            return
        ready += [self._replies.get() for _ in range(self._replies.qsize())]
        for slot, reply in ready:
            task, slot.task = slot.task, None
            if task and slot in self.slots:
                yield slot, task, reply


def searchers_wanted(limits: Sequence[float], cores: int) -> list[int]:
    """A searcher for each backend, then equal numbers, within limits, until each core has one."""
    each = 1
    while each < cores and sum(min(each, limit) for limit in limits) < cores:
        each += 1
    return [int(min(each, limit)) for limit in limits]


def _urgency(slot: Slot) -> tuple[bool, float]:
    return not slot.state.undecided, slot.state.served


def _most(state: BackendState) -> float:
    return EFFORT[state.contract.pace].searchers if state.contract else 1
