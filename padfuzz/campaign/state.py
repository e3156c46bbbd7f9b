"""The scheduler's state for one backend: who triages it, and what its searchers have reported."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from padfuzz.campaign import timeshare
from padfuzz.campaign.messages import Found, Opened, Past, Task, TaskResult
from padfuzz.campaign.seen import SeenKeys
from padfuzz.campaign.session import set_environment
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.group import regroup
from padfuzz.model.judge import Trial
from padfuzz.model.result import Backend, Problem, Run, Suspect, pooled
from padfuzz.triage.fault import Fault
from padfuzz_backends.contract import Contract


@dataclass
class BackendState:
    spec: Spec
    run: Run
    quota: int | None  # cases still to run
    corpus: Sequence[Entry] = ()
    contract: Contract | None = None
    questions: dict[str, Case] = field(default_factory=dict)
    triager: object = None  # the searcher that triages
    faults: list[Fault] = field(default_factory=list)  # as it last reported them
    backlog: int = 0
    unchecked: int = 0  # corpus entries that were recorded on another build
    forwarded: list[Trial] = field(default_factory=list)  # to it, from the others
    settled: bool = False  # the search is over, and so is triage
    compared: int = 0  # leaving out what a resumed run did before
    account: timeshare.Account = field(default_factory=timeshare.Account)
    unable: set[str] = field(default_factory=set)  # places that cannot run it
    losses: Counter[str] = field(default_factory=Counter)  # searchers lost in a row, by place
    lost_at: float = 0  # when it last lost one
    failure: str = ""  # why its last searcher could not open or go on
    abandoned: bool = False

    def __post_init__(self) -> None:
        self._suspects = [one for one in self.run.suspects if one.backend == self.spec.label]
        self._sent: list[Trial] = []  # forwarded, and not yet answered for

    @property
    def over(self) -> bool:
        return self.abandoned or (self.quota == 0 and self.settled)

    @property
    def counted(self) -> bool:
        """Whether its search ends by a count: under `--cases`, or once it has no case left."""
        return self.quota is not None

    @property
    def priority(self) -> timeshare.Priority:
        return timeshare.Priority(self.account.charged, self._is_undecided(), self.counted)

    def _is_undecided(self) -> bool:
        """Whether its exit status depends on failures that wait for triage."""
        if not (self.backlog or self.forwarded):
            return False
        own = (finding for finding in self.run.findings if finding.backend == self.spec.label)
        return not any(map(self.run.fails, own))

    def open(self, opened: Opened) -> str:
        """Take note of a new searcher. Returns how its build differs from the first's, or ""."""
        label = self.spec.label
        found = opened.environment
        run = self.run
        backend = run.backends.setdefault(label, Backend(name=self.spec.name, **asdict(found)))
        old, new = (f"{e.exact_version} on {e.device}" for e in (backend, found))
        if self.contract is not None:
            return f"it has {new}, and this run is of {old}" if new != old else ""
        if new != old:
            run.notes.append(f"{label} was {old} before the run was resumed.")
        self.contract = opened.contract
        recorded = [entry.known.version for entry in self._past().entries if entry.known]
        self.unchecked = sum(not self.spec.is_same_build(found.version, one) for one in recorded)
        set_environment(backend, found)
        return ""

    def task(self, seconds: float, searcher: object, search: bool = True) -> Task | None:
        """A searcher's next piece of work, or None if there is none for now."""
        if self.quota == 0:
            seconds = 0
        past = None
        if self.triager is None:
            self.triager = searcher
            self.settled = False
            past = self._past()
        waiting = len(self.forwarded) + self.backlog
        if searcher == self.triager:
            if not (seconds or self.forwarded or self.questions) and self.settled:
                return None
            self._sent, self.forwarded = self.forwarded, []
            task = Task(seconds, self.quota if search else 0, self.questions, past, self._sent)
        elif search and seconds and timeshare.others_may_search(waiting):
            task = Task(seconds, self.quota, self.questions, faults=self.faults)
        else:
            return None
        self.questions = {}
        return task

    def leave(self, searcher: object, task: object) -> None:
        """Take back the unfinished task of a searcher that is gone."""
        if isinstance(task, Task):
            self.questions.update(task.questions)
        if searcher == self.triager:
            self.triager = None
            self.forwarded = self.forwarded + self._sent
            self._sent = []

    def take(self, task: Task, done: TaskResult, seen: SeenKeys) -> list[Found]:
        """Add a task's result to the run, and return its findings."""
        self._take_counts(done, seen)
        self.forwarded += done.discrepancies
        if task.faults is None:  # it went to the searcher that triages
            self._take_triage(task, done)
        self._update_suspects()
        return self._take_findings(done)

    def _take_counts(self, done: TaskResult, seen: SeenKeys) -> None:
        label = self.spec.label
        backend = self.run.backends[label]
        if done.exhausted:
            self.quota = 0
        elif self.quota is not None:
            self.quota -= done.tally.attempted
        done.tally.compared = seen.add(done.case_keys, hash(label))
        done.tally.geometries = seen.add(done.geometry_keys, hash(label))
        self.account.charge(done.searched, done.tally)
        self.compared += done.tally.compared
        backend.add(done.tally)
        backend.rounds = max(backend.rounds, done.position)
        backend.reach(done.pairs)
        backend.tested = sorted({*backend.tested, *done.tested})
        self.run.problems += [Problem(2, why) for why in done.unreadable]
        self.run.uncompared = pooled([*self.run.uncompared, *done.uncompared])

    def _take_triage(self, task: Task, done: TaskResult) -> None:
        self.run.backends[self.spec.label].supports = done.supports
        self._suspects = done.suspects
        self._sent = []
        self.faults = done.faults or self.faults
        self.backlog = done.backlog
        self.settled = not task.seconds and done.idle
        self.unchecked = done.unchecked
        self.losses.clear()  # only here, since it may be triage that kills a searcher

    def _update_suspects(self) -> None:
        """A discrepancy on its way to triage is a suspect too."""
        label = self.spec.label
        waiting = (Suspect.of(label, trial) for trial in (*self.forwarded, *self._sent))
        own = pooled([*self._suspects, *waiting])
        self.run.suspects = [*(one for one in self.run.suspects if one.backend != label), *own]
        self.run.backends[label].discrepancies.suspects = sum(one.count for one in own)

    def _take_findings(self, done: TaskResult) -> list[Found]:
        label = self.spec.label
        new = [Found(finding, _enter(finding, self.run)) for finding in done.findings]
        if done.findings:
            regroup(self.run.findings)
        for finding in self.run.findings:
            if finding.backend == label:
                finding.sightings += done.failures[finding.id]
            elif finding.id in done.answers:
                finding.agreement[label] = done.answers[finding.id]
        return new

    def _past(self) -> Past:
        name, label = self.spec.name, self.spec.label
        entries = [entry for entry in self.corpus if entry.known and entry.known.backend == name]
        ids = {entry.known.id for entry in entries if entry.known}
        own = (finding for finding in self.run.findings if finding.backend == label)
        live = [f for f in own if f.id not in ids and f.status is not Status.FIXED and f.supported]
        return Past(entries, live, self._suspects)


def _enter(finding: Finding, run: Run) -> bool:
    """Put the finding in the run, in place of any earlier version. Returns whether it is news."""
    finding.sightings = 0
    for at, held in enumerate(run.findings):
        if (held.id, held.backend) == (finding.id, finding.backend):
            run.findings[at] = finding
            finding.sightings = held.sightings
            finding.agreement = held.agreement if held.case == finding.case else {}
            return finding.status is not held.status
    run.findings.append(finding)
    return True
