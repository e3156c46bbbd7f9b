"""The scheduler's state for one backend: its docket, its causes and its share of the run."""

from collections import Counter
from dataclasses import asdict, dataclass, field

from padfuzz.campaign.seen import Seen
from padfuzz.campaign.shard import Docket, Opened, Shard, Yield
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Trial
from padfuzz.model.result import Backend, Run, Suspect
from padfuzz.triage.cause import Cause, is_slip
from padfuzz_backends.contract import Contract

_WAITING_LEADS = 60


@dataclass
class Track:
    spec: Spec
    docket: Docket
    quota: int | None  # cases still to run
    contract: Contract | None = None
    causes: list[Cause] = field(default_factory=list)
    questions: dict[str, Case] = field(default_factory=dict)
    begun: bool = False
    docket_out: bool = False
    forwarded: Docket = field(default_factory=lambda: Docket([]))  # from lanes without the docket
    settled: bool = False  # the search is over and the docket has had its last look
    unconfirmed: list[Trial] = field(default_factory=list)
    compared: int = 0  # leaving out what a resumed run did before
    served: float = 0  # seconds for which its lanes have held a core
    barred: set[str] = field(default_factory=set)  # places that cannot run it
    losses: Counter[str] = field(default_factory=Counter)  # lanes lost in a row, by place
    heard: float = 0  # when it last lost one
    failure: str = ""  # why its last lane could not open or go on
    abandoned: bool = False

    @property
    def over(self) -> bool:
        return self.abandoned or (self.quota == 0 and self.settled)

    def open(self, opened: Opened, run: Run) -> str:
        """Returns how the lane differs from the first, if it does: its findings would mislead."""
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

    def shard(self, seconds: float) -> Shard | None:
        """The next piece of work, or None if there is none for now."""
        seconds = seconds if self.quota != 0 else 0
        first, self.begun = not self.begun, True
        if first and seconds and self.quota is None and self.docket.entries:
            # Reviewing a large corpus can take all of a short run, which would compare nothing.
            return Shard(seconds, None, self.causes, None, {})
        docket = None
        if not self.docket_out and (seconds or not self.settled or self.forwarded.leads):
            docket = self.docket
            docket.leads += self.forwarded.leads
            self.forwarded.leads, self.docket_out = [], True
        elif self.quota is not None:
            seconds = 0  # a counted run repeats only if one lane does it all
        if not (docket or seconds or self.questions):
            return None
        questions, self.questions = self.questions, {}
        return Shard(seconds, self.quota, self.causes, docket, questions)

    def lost(self, shard: Shard) -> None:
        self.docket_out &= shard.docket is None
        self.questions.update(shard.questions)

    def take(self, shard: Shard, done: Yield, run: Run, seen: Seen) -> list[Finding]:
        """Fold a shard's yield into the run, and return the findings that it adds."""
        label = self.spec.label
        backend = run.backends[label]
        if self.quota is not None:
            self.quota -= done.tally.attempted
        done.tally.compared = seen.add(done.case_keys, hash(label))
        done.tally.geometries = seen.add(done.geometry_keys, hash(label))
        backend.add(done.tally)
        self.compared += done.tally.compared
        backend.rounds = max(backend.rounds, done.position)
        if shard.docket is None:
            self.forwarded.leads = (self.forwarded.leads + done.docket.leads)[-_WAITING_LEADS:]
        else:
            self.docket, self.causes, self.docket_out = done.docket, done.causes, False
            self.settled = not shard.seconds and not done.findings
            self.losses.clear()  # only here, since it may be the docket that kills a lane
        new = [finding for finding in done.findings if _enter(finding, run)]
        for finding in run.findings:
            if finding.backend == label:
                finding.sightings += done.sightings[finding.id]
            elif finding.id in done.answers:
                finding.agreement[label] = done.answers[finding.id]
        self.unconfirmed = (self.unconfirmed + done.unconfirmed)[-_WAITING_LEADS:]
        return new

    def suspects(self) -> list[Suspect]:
        """Leads that no cause found so far could account for."""
        return [
            Suspect(self.spec.label, str(lead.kind), lead.case)
            for lead in self.unconfirmed + self.docket.leads + self.forwarded.leads
            if not any(
                cause.explains(lead) or (is_slip(lead) and cause.outline.holds(lead.case))
                for cause in self.causes
            )
        ]


def _enter(finding: Finding, run: Run) -> bool:
    """Whether the finding is news. The corpus's verdict replaces what a resumed run held."""
    finding.sightings = 0
    for at, held in enumerate(run.findings):
        if (held.id, held.backend) == (finding.id, finding.backend):
            if finding.status in (Status.NEW, held.status):
                return False
            finding.sightings, run.findings[at] = held.sightings, finding
            return True
    run.findings.append(finding)
    return True
