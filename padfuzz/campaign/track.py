"""The scheduler's state for one backend: its docket, its causes and its share of the run."""

from dataclasses import asdict, dataclass, field

from padfuzz_backends.contract import Contract

from ..case import Case
from ..finding import Finding
from ..result import Backend, Run, Suspect
from ..run.spec import Spec
from ..triage.cause import Cause, is_slip
from .seen import Seen
from .shard import Docket, Opened, Shard, Yield

_WAITING_LEADS = 60


@dataclass
class Track:
    spec: Spec
    docket: Docket
    quota: int | None  # cases still to run
    contract: Contract | None = None
    causes: list[Cause] = field(default_factory=list)
    questions: dict[str, Case] = field(default_factory=dict)
    docket_out: bool = False
    forwarded: Docket = field(default_factory=lambda: Docket([]))  # from lanes without the docket
    settled: bool = False  # the search is over and the docket has had its last look
    busy_seconds: float = 0
    failure: str = ""  # why its last lane could not open or go on

    def open(self, opened: Opened, run: Run) -> None:
        if self.contract is None:
            self.contract = opened.contract
            backend = run.backends.setdefault(self.spec.label, Backend(name=self.spec.name))
            vars(backend).update(asdict(opened.environment))

    def shard(self, seconds: float) -> Shard | None:
        """The next piece of work, or None if there is none for now."""
        seconds = seconds if self.quota != 0 else 0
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
        backend.rounds = max(backend.rounds, done.position)
        if shard.docket is None:
            self.forwarded.leads = (self.forwarded.leads + done.docket.leads)[-_WAITING_LEADS:]
        else:
            self.docket, self.causes, self.docket_out = done.docket, done.causes, False
            self.settled = not shard.seconds and not done.findings
        for finding in done.findings:
            finding.sightings = 0
        known = {finding.id for finding in run.findings if finding.backend == label}
        new = [finding for finding in done.findings if finding.id not in known]
        run.findings += new
        for finding in run.findings:
            if finding.backend == label:
                finding.sightings += done.sightings[finding.id]
            elif finding.id in done.answers:
                finding.agreement[label] = done.answers[finding.id]
        run.suspects += [Suspect(label, str(t.kind), t.case) for t in done.unconfirmed]
        return new

    def leftovers(self) -> list[Suspect]:
        """Leads that no cause found so far could account for."""
        return [
            Suspect(self.spec.label, str(lead.kind), lead.case)
            for lead in self.docket.leads + self.forwarded.leads
            if not any(
                cause.explains(lead) or (is_slip(lead) and cause.outline.holds(lead.case))
                for cause in self.causes
            )
        ]
