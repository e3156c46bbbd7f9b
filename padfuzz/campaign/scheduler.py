"""The scheduler hands tasks to searchers until the time is up, and collects what they find."""

import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

from padfuzz.campaign import timeshare
from padfuzz.campaign.conclusion import conclude
from padfuzz.campaign.messages import Event, Notice, Opened, Progress, Setup, Task
from padfuzz.campaign.opinions import worth_asking
from padfuzz.campaign.places import Places, SearcherLost, TooLate
from padfuzz.campaign.seen import SeenKeys
from padfuzz.campaign.session import Plan, salt, unavailable
from padfuzz.campaign.slots import Slot, Slots
from padfuzz.campaign.state import BackendState
from padfuzz.execute.budget import LAST_WORD, Budget, most_resident
from padfuzz.execute.spec import Spec
from padfuzz.generate.scope import Aim
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.result import Problem, Run

_RESTARTS = 3  # in a row, of one backend's searchers in one place
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Search:
    seconds: float
    cases: int | None  # per backend
    aim: Aim
    baseline: str = ""


class Scheduler:
    def __init__(
        self, run: Run, plan: Plan, search: Search, places: Places, budget: Budget
    ) -> None:
        self.run = run
        self.plan = plan
        self._search = search
        self._places = places
        self._budget = budget.lasting(search.seconds)
        self.states = [BackendState(spec, run, search.cases, plan.entries) for spec in plan.specs]
        self._slots = Slots(self.states, most_resident(), search.seconds)
        self._seen = SeenKeys()
        for finding in run.findings:
            self._ask_others(finding)

    def events(self) -> Generator[Event, None, None]:
        start = time.monotonic()
        earlier = self.run.seconds  # of a run that is resumed
        try:
            while self._step():
                for slot, task, reply in self._slots.replies(_POLL_SECONDS):
                    yield from self._receive(slot, task, reply)
                self.run.seconds = round(earlier + time.monotonic() - start, 1)
                if self.run.backends:
                    yield Progress()
        finally:
            for slot in list(self._slots.slots):
                self._slots.remove(slot)
            conclude(self.run, self.states, self.plan.named, self._search.aim)

    def _step(self) -> bool:
        """Hand out work. Returns False once there is none left, or no time to wait for it."""
        slots = self._slots
        cores = self._places.cores()
        if self._budget.stop.is_set() and self.run.state != "interrupted":
            self._interrupt()
        left = max(self._budget.left(), 0)
        if left:
            slots.make_room()
            for state, place in slots.vacancies(cores):
                self._open(state, place)
        else:
            for slot in [slot for slot in slots.slots if isinstance(slot.task, Setup)]:
                slots.remove(slot)
        for slot in slots.due(cores if left else None):
            if task := slot.state.task(timeshare.task_seconds(left), slot, slots.may_search(slot)):
                slots.send(slot, task)
        busy = any(slot.task for slot in slots.slots)
        if left:
            # Each backend is asked, since asking also gives up on one that has waited too long.
            awaited = [state for state in self.states if self._awaits_a_place(state)]
            busy = busy or bool(awaited)
        return busy and self._budget.until(LAST_WORD).left() > 0

    def _interrupt(self) -> None:
        self.run.state = "interrupted"
        for slot in self._slots.slots:
            slot.handle.stop()

    def _open(self, state: BackendState, place: str) -> None:
        label = state.spec.label
        slot = self._slots.add(self._places.searcher(place), state, place)
        # It starts past every round that a searcher has reported, so it repeats none of them.
        rounds = self.run.backends[label].rounds if label in self.run.backends else 0
        budget = self._budget
        setup = Setup(
            label,
            seed=f"{self.run.seed} {slot.stream}",
            position=rounds,
            seconds=budget.left(),
            timeout=budget.timeout,
            memory=budget.memory,
            parents=tuple(e.case for e in self.plan.entries if not _is_live_in(e, state.spec)),
            salt=salt(state.spec, self.plan.specs),
            aim=self._search.aim,
            counted=self._search.cases is not None,
            baseline=self._search.baseline,
        )
        self._slots.send(slot, setup)

    def _awaits_a_place(self, state: BackendState) -> bool:
        """Whether the backend has lost its last searcher, and a new worker may yet take it up."""
        if any(slot.state is state for slot in self._slots.slots) or state.over:
            return False
        if not (state.losses or state.unable):  # it waits for its turn in memory
            return self._slots.waiting()
        if state.contract is None and not (state.losses and self.plan.named):
            return False
        if time.monotonic() - state.lost_at < self._places.patience:
            return True
        state.abandoned = True
        self.run.problems.append(Problem(3, f"{state.spec.label} stopped early: {state.failure}"))
        return False

    def _receive(self, slot: Slot, task: Setup | Task, reply: Any) -> Iterator[Event]:
        state = slot.state
        if isinstance(reply, Exception):
            yield from self._failed(slot, task, reply)
        elif isinstance(reply, Opened):
            if difference := state.open(reply):
                self._slots.remove(slot)
                state.unable.add(slot.place)
                where = slot.place or "another core"
                yield Notice(f"{state.spec.label} is not run on {where}: {difference}")
            self._slots.join(state)
        elif isinstance(task, Task):
            yield from (Notice(f"seen: {symptom}") for symptom in reply.symptoms)
            for found in state.take(task, reply, self._seen):
                if found.news:
                    self._ask_others(found.finding)
                yield found

    def _ask_others(self, finding: Finding) -> None:
        if finding.status is Status.KNOWN or not worth_asking(finding):
            return
        for state in self.states:
            if state.spec.label not in (finding.backend, *finding.agreement):
                state.questions[finding.id] = finding.case

    def _failed(self, slot: Slot, task: Setup | Task, error: Exception) -> Iterator[Event]:
        state, place = slot.state, slot.place
        slot.task = task
        self._slots.remove(slot)
        if isinstance(error, TooLate):
            return
        # On a cluster, a kernel file that one worker cannot load may well be on another.
        bad_input = isinstance(error, BadInput) and not place
        if bad_input or not isinstance(error, PadfuzzError):
            raise error
        if isinstance(error, SearcherLost) or isinstance(task, Task):
            state.failure = str(error)
            state.lost_at = time.monotonic()
            state.losses[place] += 1
            if state.losses[place] > _RESTARTS:
                state.unable.add(place)
            else:
                yield Notice(f"{state.spec.label}: {error}; its work goes to another process")
            return
        state.unable.add(place)
        if not state.losses:
            state.failure = str(error)
            if state.contract is None and state.unable >= self._places.cores().keys():
                unavailable(self.run, state.spec, str(error), self.plan.named)


def _is_live_in(entry: Entry, spec: Spec) -> bool:
    """Whether it records an unfixed fault of this backend. The search gets those from triage."""
    return entry.known is not None and entry.known.backend == spec.name and not entry.known.fixed_in
