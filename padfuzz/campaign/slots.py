"""The open searchers, and the messages to and from them. `timeshare` says whose turn it is."""

import itertools
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from padfuzz.campaign import timeshare
from padfuzz.campaign.messages import Setup, Task
from padfuzz.campaign.places import Handle
from padfuzz.campaign.state import BackendState


@dataclass(eq=False)
class Slot:
    """The scheduler's record of one searcher."""

    handle: Handle
    state: BackendState
    place: str
    stream: int  # which of the backend's streams of cases it draws
    task: Setup | Task | None = None
    since: float = 0  # when it was sent its task
    opened: float = field(default_factory=time.monotonic)


class Slots:
    """On this machine at most `room` searchers are open, so backends may have to take turns."""

    def __init__(self, states: Sequence[BackendState], room: int, seconds: float) -> None:
        self.slots: list[Slot] = []
        self._states = states
        self._room = room
        self._seconds = seconds
        self._replies: queue.SimpleQueue[tuple[Slot, Any]] = queue.SimpleQueue()

    def vacancies(self, cores: dict[str, int]) -> Iterator[tuple[BackendState, str]]:
        """Where a searcher should be opened. Each is to be added before the next is asked for."""
        for place, count in cores.items():
            here = [state for state in self._states if place not in state.unable]
            here.sort(key=lambda state: timeshare.memory_queue(state.account))
            limits = [timeshare.most_searchers(state.contract) for state in here]
            most = count if place else min(count, self._room)
            for state, wanted in zip(here, timeshare.searchers_wanted(limits, most)):
                if not place and len(self.slots) >= self._room:
                    break
                if state.over:
                    continue
                own = [slot.place for slot in self.slots if slot.state is state]
                if timeshare.needs_a_searcher(state.counted, own.count(place), len(own), wanted):
                    yield state, place

    def make_room(self) -> None:
        """Close the idle searchers whose turn is over, if another backend is waiting for one."""
        backends = len(self._states)
        for slot in [slot for slot in self.slots if not slot.task and not slot.place]:
            state = slot.state
            turn = timeshare.turn_in_memory(self._seconds, backends, self._room, state.counted)
            spent = time.monotonic() - slot.opened > turn
            if self.waiting() and (state.over or spent):
                state.account.turns_in_memory += 1
                self.remove(slot)

    def waiting(self) -> bool:
        """Whether a backend has no searcher only because memory is full."""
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
        for slot in sorted(self.slots, key=lambda slot: timeshare.urgency(slot.state.priority)):
            if slot.task:
                continue
            if cores is None or self._cores_in_use(slot.place, now) < cores.get(slot.place, 0):
                yield slot

    def _cores_in_use(self, place: str, now: float) -> int:
        busy = [slot for slot in self.slots if slot.place == place and isinstance(slot.task, Task)]
        return len([slot for slot in busy if timeshare.holds_a_core(now - slot.since)])

    def may_search(self, slot: Slot) -> bool:
        """False if its next task is for triage alone."""
        idle = (one.state.priority for one in self.slots if not (one.task or one.state.over))
        return timeshare.may_search(slot.state.priority, idle)

    def join(self, state: BackendState) -> None:
        """Enter a backend that has just opened a searcher in the queue for cores."""
        running = [one for one in self._states if one.contract and not one.over]
        state.account.join(one.account for one in running if one is not state)

    def send(self, slot: Slot, task: Setup | Task) -> None:
        def call() -> None:
            try:
                self._replies.put((slot, slot.handle.call(task)))
            except Exception as error:
                self._replies.put((slot, error))

        slot.task = task
        slot.since = time.monotonic()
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
