"""The scheduler's state for one backend: its queue, its causes and its share of the run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from padfuzz.campaign.messages import Opened, Task, TaskResult, TriageQueue
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Finding, Record, Status
from padfuzz.model.judge import Trial
from padfuzz.model.result import Backend, Run, Suspect
from padfuzz.triage.cause import Cause, owner
from padfuzz_backends.contract import Contract

_MOST_FORWARDED = 300  # discrepancies; with more, only the searcher with the queue works


def first_queue(run: Run, spec: Spec, corpus: Sequence[Entry]) -> TriageQueue:
    """A resumed run's findings are recalled as the corpus's are, so none is found twice."""
    recorded = [entry for entry in corpus if entry.known and entry.known.backend == spec.name]
    ids = {entry.known.id for entry in recorded if entry.known}
    entries: list[tuple[Entry, Status | None]] = [(entry, None) for entry in recorded]
    for f in run.findings:
        if f.backend == spec.label and f.id not in ids:
            record = Record(
                f.id,
                spec.name,
                "",
                f.kind,
                f.diagnosis,
                flaky=f.flaky,
                mistake=f.mistake,
                trigger=f.conditions,
            )
            entries.append((Entry(f.id, f.case, record), f.status))
    return TriageQueue(entries)


@dataclass
class BackendState:
    spec: Spec
    queue: TriageQueue
    quota: int | None  # cases still to run
    contract: Contract | None = None
    causes: list[Cause] = field(default_factory=list)
    questions: dict[str, Case] = field(default_factory=dict)
    begun: bool = False
    queue_out: bool = False
    forwarded: list[Trial] = field(default_factory=list)  # from searchers without the queue
    settled: bool = False  # the search is over and the queue has had its last look
    compared: int = 0  # leaving out what a resumed run did before
    served: float = 0  # seconds for which its searchers have held a core
    turns: int = 0  # that it has had in memory, where there is not room for all
    unable: set[str] = field(default_factory=set)  # places that cannot run it
    losses: Counter[str] = field(default_factory=Counter)  # searchers lost in a row, by place
    heard: float = 0  # when it last lost one
    failure: str = ""  # why its last searcher could not open or go on
    abandoned: bool = False

    @property
    def over(self) -> bool:
        return self.abandoned or (self.quota == 0 and self.settled)

    def open(self, opened: Opened, run: Run) -> str:
        """How the searcher differs from the first, if it does: its findings would mislead."""
        label, found = self.spec.label, opened.environment
        backend = run.backends.setdefault(label, Backend(name=self.spec.name, **asdict(found)))
        old, new = (f"{e.version} on {e.device}" for e in (backend, found))
        if self.contract is not None:
            return f"it has {new}, and this run is of {old}" if new != old else ""
        if new != old:
            run.notes.append(f"{label} was {old} before the run was resumed.")
        self.contract = opened.contract
        vars(backend).update(asdict(found))
        return ""

    def task(self, seconds: float) -> Task | None:
        """The next piece of work, or None if there is none for now."""
        seconds = seconds if self.quota != 0 else 0
        first, self.begun = not self.begun, True
        if first and seconds and self.quota is None and self.queue.entries:
            # Reviewing a large corpus can take all of a short run, which would compare nothing.
            return Task(seconds, None, self.causes, None, {})
        queue = None
        if not self.queue_out and (seconds or not self.settled or self.forwarded):
            queue = self.queue
            queue.discrepancies += self.forwarded
            self.forwarded, self.queue_out = [], True
        elif self.quota is not None or len(self.forwarded) > _MOST_FORWARDED:
            seconds = 0  # a counted run repeats only if one searcher does it all
        if not (queue or seconds or self.questions):
            return None
        questions, self.questions = self.questions, {}
        return Task(seconds, self.quota, self.causes, queue, questions)

    def lost(self, task: Task) -> None:
        self.queue_out &= task.queue is None
        self.questions.update(task.questions)

    def take(self, task: Task, done: TaskResult, run: Run, seen: "Seen") -> list[Finding]:
        """Fold a task's result into the run, and return the findings that it adds."""
        label = self.spec.label
        backend = run.backends[label]
        if self.quota is not None:
            self.quota -= done.tally.attempted
        self.quota = 0 if done.exhausted else self.quota
        done.tally.compared = seen.add(done.case_keys, hash(label))
        done.tally.geometries = seen.add(done.geometry_keys, hash(label))
        backend.add(done.tally)
        self.compared += done.tally.compared
        backend.rounds = max(backend.rounds, done.position)
        backend.supports = done.supports if task.queue else backend.supports
        if task.queue is None:
            self.forwarded += done.queue.discrepancies
        else:
            self.queue, self.causes, self.queue_out = done.queue, done.causes, False
            self.settled = not task.seconds and (done.late or not done.findings)
            self.losses.clear()  # only here, since it may be the queue that kills a searcher
        new = [finding for finding in done.findings if _enter(finding, run)]
        for finding in run.findings:
            if finding.backend == label:
                finding.sightings += done.sightings[finding.id]
            elif finding.id in done.answers:
                finding.agreement[label] = done.answers[finding.id]
        return new

    def suspects(self) -> list[Suspect]:
        """Discrepancies that nothing accounts for: no cause, and no record still to be recalled."""
        records = [
            entry.known
            for entry, _ in self.queue.entries
            if entry.known and not entry.known.fixed_in
        ]
        return [
            Suspect(self.spec.label, str(trial.kind), trial.case)
            for trial in self.queue.discrepancies + self.forwarded
            if not (owner(self.causes, trial) or trial.outcome.early)
            and not any(
                r.kind is trial.kind and r.trigger and r.trigger.holds(trial.case) for r in records
            )
        ]


def _enter(finding: Finding, run: Run) -> bool:
    """Whether the finding is news. The corpus's verdict replaces what a resumed run held."""
    finding.sightings = 0
    for at, held in enumerate(run.findings):
        if (held.id, held.backend) == (finding.id, finding.backend):
            if finding.status in (Status.NEW, held.status):
                held.revise(finding)
                return False
            finding.sightings, run.findings[at] = held.sightings, finding
            return True
    run.findings.append(finding)
    return True


_WAYS = 8


class Seen:
    """Exact until it is about half full. After that it forgets, so a rare repeat counts again."""

    def __init__(self, slots: int = 2**22) -> None:
        self._table = np.zeros((slots // _WAYS, _WAYS), np.int64)
        self._next = np.zeros(len(self._table), np.uint8)

    def add(self, keys: Sequence[int], salt: int = 0) -> int:
        """Record `keys`, and return how many of them were new."""
        fresh = np.unique(np.array(keys, np.int64) ^ salt)
        fresh = fresh[~(self._table[fresh % len(self._table)] == fresh[:, None]).any(axis=1)]
        count = len(fresh)
        while len(fresh):  # keys that share a row go in one at a time
            rows, first = np.unique(fresh % len(self._table), return_index=True)
            self._table[rows, self._next[rows] % _WAYS] = fresh[first]
            self._next[rows] += 1
            fresh = np.delete(fresh, first)
        return count
