"""The scheduler hands tasks to searchers until the time is up, and collects what they find."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from padfuzz.campaign import asked
from padfuzz.campaign.messages import Event, Notice, Opened, Progress, Setup, Task
from padfuzz.campaign.opinions import worth_asking
from padfuzz.campaign.places import Places, SearcherLost, TooLate
from padfuzz.campaign.session import Plan, own_errors, salt, unavailable
from padfuzz.campaign.slots import Slot, Slots
from padfuzz.campaign.state import BackendState, SeenKeys
from padfuzz.execute.budget import LAST_WORD, TASK, Budget, most_resident
from padfuzz.execute.spec import Spec
from padfuzz.generate.scope import Aim
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.result import Problem, Run
from padfuzz.report.text import either

_RESTARTS = 3  # in a row, of one backend's searchers in one place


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
        self.run, self.plan, self._search, self._places = run, plan, search, places
        self._budget = budget.lasting(search.seconds)
        self._states = [BackendState(spec, run, search.cases, plan.entries) for spec in plan.specs]
        self._slots = Slots(self._states, most_resident(), search.seconds)
        self._seen = SeenKeys()
        for finding in run.findings:
            self._ask_others(finding)

    def events(self) -> Generator[Event, None, None]:
        start, earlier = time.monotonic(), self.run.seconds
        try:
            while self._step():
                for slot, task, reply in self._slots.replies(0.1):
                    yield from self._receive(slot, task, reply)
                self.run.seconds = round(earlier + time.monotonic() - start, 1)
                if self.run.backends:
                    yield Progress()
        finally:
            for slot in list(self._slots.slots):
                self._slots.remove(slot)
            conclude(self.run, self._states, self.plan.named, self._search.aim.only)

    def _step(self) -> bool:
        """Hand out work. Returns False once there is none left, or no time to wait for it."""
        pool, cores = self._slots, self._places.cores()
        if self._budget.stop.is_set() and self.run.state != "interrupted":
            self._interrupt()
        left = max(self._budget.left(), 0)
        if left:
            pool.make_room()
            for state, place in pool.vacancies(cores):
                self._open(state, place)
        else:
            for slot in [slot for slot in pool.slots if isinstance(slot.task, Setup)]:
                pool.remove(slot)
        for slot in pool.due(cores if left else None):
            if task := slot.state.task(min(TASK, left), slot, not pool.is_out_of_turn(slot)):
                pool.send(slot, task)
        awaited = [self._awaits_a_place(state) for state in self._states if left]
        busy = any(slot.task for slot in pool.slots) or any(awaited)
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
            f"{self.run.seed} {slot.stream}",
            rounds,
            budget.left(),
            budget.timeout,
            budget.memory,
            tuple(one.case for one in self.plan.entries if not _is_live_in(one, state.spec)),
            salt(state.spec, self.plan.specs),
            self._search.aim,
            self._search.cases is not None,
            self._search.baseline,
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
        if time.monotonic() - state.heard < self._places.patience:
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
        for state in self._states:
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
            state.failure, state.heard = str(error), time.monotonic()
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
    """Such an entry comes to the search as a fault, once it has been recalled."""
    return entry.known is not None and entry.known.backend == spec.name and not entry.known.fixed_in


def conclude(run: Run, states: Sequence[BackendState], named: bool, only: asked.Only) -> None:
    # Which backend started or answered first is chance, and must not show in the reports.
    labels = list(dict.fromkeys([*(state.spec.label for state in states), *run.backends]))
    run.backends = {label: run.backends[label] for label in labels if label in run.backends}
    run.findings.sort(key=lambda finding: labels.index(finding.backend))
    run.suspects.sort(key=lambda suspect: labels.index(suspect.backend))
    for state in states:
        if state.contract is not None:
            run.unavailable.pop(state.spec.label, None)  # a worker that joined later had it
        else:
            why = state.failure or "it did not start in the time given"
            run.unavailable.setdefault(state.spec.label, why)
    if run.state == "interrupted":
        return
    run.problems += own_errors(run)
    if named:
        idle = (
            _why_idle(run, state) or _untested(run, state, only)
            for state in states
            if not state.abandoned
        )
        run.problems += [Problem(3, why) for why in idle if why]
    elif not any(state.compared for state in states):
        run.problems.append(Problem(3, "no backend compared anything"))
    tested = {name for backend in run.backends.values() for name in backend.tested}
    if (missing := sorted(asked.spelt(only) - tested)) and not run.problems:
        run.problems.append(Problem(3, f"no backend compared a case with {either(missing)}"))
    for state in states:
        if state.unchecked:
            entries = (
                "1 corpus entry" if state.unchecked == 1 else f"{state.unchecked} corpus entries"
            )
            why = f"{state.spec.label}: no time was left to check {entries}; `padfuzz replay` does"
            if any(map(run.fails, run.findings)):  # a finding is the more urgent news
                run.notes.append(f"{why}.")
            else:
                run.problems.append(Problem(3, why))


def _untested(run: Run, state: BackendState, only: asked.Only) -> str:
    if state.contract is None:
        return ""
    label = state.spec.label
    missing = asked.wanted(state.contract, only) - set(run.backends[label].tested)
    if asked.PADDING in missing:
        return f"{label} compared no case that pads anything"
    return f"{label} compared no case with {either(sorted(missing))}" if missing else ""


def _why_idle(run: Run, state: BackendState) -> str:
    """A backend that fails on every case compares none, but its finding is the news."""
    label = state.spec.label
    if state.compared or any(f.backend == label and run.fails(f) for f in run.findings):
        return ""
    if label in run.unavailable:
        why = run.unavailable[label]
    elif run.backends[label].errors:
        return ""  # that is a problem of its own
    elif asked.only_refusals(run.backends[label].tested):
        return ""
    elif state.quota == 0 and not run.backends[label].attempted:
        why = "it has no case of the sort asked for"
    elif run.backends[label].discrepancies.suspects or not run.backends[label].attempted:
        why = "it gave no result in the time given"
    else:
        why = "every case was refused, unsupported or skipped"
    return f"{label} compared nothing: {why}"
