"""The scheduler's state for one backend: who triages it, and its share of the run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from padfuzz.campaign.messages import Found, Opened, Past, Task, TaskResult
from padfuzz.execute.budget import LEASE
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.group import regroup
from padfuzz.model.judge import Trial
from padfuzz.model.result import Backend, Problem, Run, Suspect, Tally, pooled
from padfuzz.triage.fault import Fault
from padfuzz_backends.contract import Contract

_MOST_WAITING = 100  # discrepancies; with more, only the searcher that triages works
_FRESH = 100  # cases for each new sort of case, up to which a search gets its whole share
_LEAST_SHARE = 0.1


@dataclass
class BackendState:
    spec: Spec
    run: Run
    quota: int | None  # cases still to run
    corpus: Sequence[Entry] = ()
    contract: Contract | None = None
    questions: dict[str, Case] = field(default_factory=dict)
    triager: object = None  # the searcher that triages
    faults: list[Fault] = field(default_factory=list)  # as it last told them
    backlog: int = 0
    unchecked: int = 0  # corpus entries that were recorded on another build
    forwarded: list[Trial] = field(default_factory=list)  # to it, from the others
    settled: bool = False  # the search is over, and so is triage
    compared: int = 0  # leaving out what a resumed run did before
    served: float = 0  # seconds of search, and more than that for those that reached little
    turns: int = 0  # that it has had in memory, where there is not room for all
    unable: set[str] = field(default_factory=set)  # places that cannot run it
    losses: Counter[str] = field(default_factory=Counter)  # searchers lost in a row, by place
    heard: float = 0  # when it last lost one
    failure: str = ""  # why its last searcher could not open or go on
    abandoned: bool = False

    def __post_init__(self) -> None:
        self._suspects = [one for one in self.run.suspects if one.backend == self.spec.label]
        self._sent: list[Trial] = []  # forwarded, and not yet answered for
        self._sorts: set[tuple[str, ...]] = set()

    @property
    def over(self) -> bool:
        return self.abandoned or (self.quota == 0 and self.settled)

    @property
    def undecided(self) -> bool:
        """Whether its status hangs on failures that wait for triage."""
        if not (self.backlog or self.forwarded):
            return False
        own = (finding for finding in self.run.findings if finding.backend == self.spec.label)
        return not any(map(self.run.fails, own))

    def open(self, opened: Opened) -> str:
        """How the searcher differs from the first, if it does: its findings would mislead."""
        label, found, run = self.spec.label, opened.environment, self.run
        backend = run.backends.setdefault(label, Backend(name=self.spec.name, **asdict(found)))
        old, new = (f"{e.version} on {e.device}" for e in (backend, found))
        if self.contract is not None:
            return f"it has {new}, and this run is of {old}" if new != old else ""
        if new != old:
            run.notes.append(f"{label} was {old} before the run was resumed.")
        self.contract = opened.contract
        recorded = [entry.known.version for entry in self._past().entries if entry.known]
        self.unchecked = sum(not self.spec.is_same_build(found.version, one) for one in recorded)
        vars(backend).update(asdict(found))
        return ""

    def task(self, seconds: float, searcher: object = True, search: bool = True) -> Task | None:
        """A searcher's next piece of work, or None if there is none for now."""
        seconds, past = seconds if self.quota != 0 else 0, None
        if self.triager is None:
            self.triager, self.settled, past = searcher, False, self._past()
        if searcher == self.triager:
            if not (seconds or self.forwarded or self.questions) and self.settled:
                return None
            self._sent, self.forwarded = self.forwarded, []
            task = Task(seconds, self.quota if search else 0, self.questions, past, self._sent)
        elif search and seconds and len(self.forwarded) + self.backlog <= _MOST_WAITING:
            task = Task(seconds, self.quota, self.questions, faults=self.faults)
        else:
            return None
        self.questions = {}
        return task

    def leave(self, searcher: object, task: object) -> None:
        """The searcher is gone, with the task that it had."""
        if isinstance(task, Task):
            self.questions.update(task.questions)
        if searcher == self.triager:
            self.triager, self.forwarded, self._sent = None, self.forwarded + self._sent, []

    def take(self, task: Task, done: TaskResult, seen: "SeenKeys") -> list[Found]:
        """Fold a task's result into the run, and return its findings."""
        label, run = self.spec.label, self.run
        backend = run.backends[label]
        if self.quota is not None:
            self.quota -= done.tally.attempted
        self.quota = 0 if done.exhausted else self.quota
        done.tally.compared = seen.add(done.case_keys, hash(label))
        done.tally.geometries = seen.add(done.geometry_keys, hash(label))
        overtime = max(done.searched - LEASE, 0)  # in which it had only half of a core
        self.served += (done.searched - overtime / 2) / self._share(done.tally)
        backend.add(done.tally)
        run.problems += [Problem(2, why) for why in done.unreadable]
        self.compared += done.tally.compared
        backend.rounds = max(backend.rounds, done.position)
        backend.reach(done.pairs)
        backend.tested = sorted({*backend.tested, *done.tested})
        self.forwarded += done.discrepancies
        run.uncompared = pooled([*run.uncompared, *done.uncompared])
        if task.faults is None:
            backend.supports, self._suspects, self._sent = done.supports, done.suspects, []
            self.faults, self.backlog = done.faults or self.faults, done.backlog
            self.settled, self.unchecked = not task.seconds and done.idle, done.unchecked
            self.losses.clear()  # only here, since it may be triage that kills a searcher
        waiting = (Suspect.of(label, trial) for trial in (*self.forwarded, *self._sent))
        own = pooled([*self._suspects, *waiting])
        run.suspects = [*(one for one in run.suspects if one.backend != label), *own]
        backend.discrepancies.suspects = sum(one.count for one in own)
        new = [Found(finding, _enter(finding, run)) for finding in done.findings]
        if done.findings:
            regroup(run.findings)
        for finding in run.findings:
            if finding.backend == label:
                finding.sightings += done.sightings[finding.id]
            elif finding.id in done.answers:
                finding.agreement[label] = done.answers[finding.id]
        return new

    def _share(self, latest: Tally) -> float:
        """Of a backend's usual time, by how many new sorts of case its latest task has reached."""
        before = len(self._sorts)
        for cell in latest.coverage:
            subject, mode, _dtype, boundary = cell.split("/")  # a dtype seldom runs other code
            self._sorts.add((subject, mode, boundary))
        new = len(self._sorts) - before
        return min(max(_FRESH * new / max(latest.attempted, 1), _LEAST_SHARE), 1)

    def _past(self) -> Past:
        name, label = self.spec.name, self.spec.label
        entries = [entry for entry in self.corpus if entry.known and entry.known.backend == name]
        ids = {entry.known.id for entry in entries if entry.known}
        own = (finding for finding in self.run.findings if finding.backend == label)
        live = [f for f in own if f.id not in ids and f.status is not Status.FIXED and f.supported]
        return Past(entries, live, self._suspects)


def _enter(finding: Finding, run: Run) -> bool:
    """Whether the finding is news. A later telling replaces what the run held."""
    finding.sightings = 0
    for at, held in enumerate(run.findings):
        if (held.id, held.backend) == (finding.id, finding.backend):
            finding.sightings, run.findings[at] = held.sightings, finding
            finding.agreement = held.agreement if held.case == finding.case else {}
            return finding.status is not held.status
    run.findings.append(finding)
    return True


_WAYS = 8


class SeenKeys:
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
