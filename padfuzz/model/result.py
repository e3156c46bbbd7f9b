"""A run as run.json stores it."""

import importlib.metadata
import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from padfuzz.model.case import Case
from padfuzz.model.features import BOUNDARIES, cell
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind, Trial, compare
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class
from padfuzz.model.ops.interpretations import Interpretations, Rules
from padfuzz.model.outcome import Ending, Environment, Outcome
from padfuzz.model.pairs import Pairs
from padfuzz.model.signature import signature

UNFINISHED = "unfinished"  # the kind of a suspect that was not given its whole time
_NOT_JUDGED = (Ending.UNSUPPORTED, Ending.UNREADABLE, Ending.ERROR)
_BEHAVIOUR = {"oversize": "repeats", "crop": "crops", "empty growth": "gives an empty result"}


@dataclass
class Discrepancies:
    """The last four add up to the first."""

    seen: int = 0
    findings: int = 0
    known: int = 0
    baseline: int = 0
    suspects: int = 0

    def __add__(self, other: "Discrepancies") -> "Discrepancies":
        return Discrepancies(*map(operator.add, astuple(self), astuple(other)))


@dataclass
class Tally:
    """What was done on one backend."""

    compared: int = 0  # distinct cases whose output was held against the oracle
    refused: int = 0
    unsupported: int = 0
    fatal: int = 0  # crashed or hung
    unreadable: int = 0
    # Of the unsupported, the rewritten models that nothing could judge, by why they are unreadable.
    unjudged: Counter[str] = field(default_factory=Counter)
    skipped: int = 0  # expected to hit a crash or hang that was already found
    errors: int = 0  # in padfuzz or the adapter
    first_error: str = ""
    geometries: int = 0  # distinct (shape, pads) among the compared
    discrepancies: Discrepancies = field(default_factory=Discrepancies)
    tags: Counter[str] = field(default_factory=Counter)
    coverage: Counter[str] = field(default_factory=Counter)  # "subject/mode/dtype/boundary"
    behaviour: Counter[str] = field(default_factory=Counter)  # "what/what is open/what it did"

    @property
    def judged(self) -> int:
        return self.compared + self.refused + self.fatal

    @property
    def attempted(self) -> int:
        return self.judged + self.unsupported + self.unreadable + self.errors + self.skipped

    def count_outcome(self, outcome: Outcome) -> None:
        """Count how a run ended. That is all that is counted of a probe, which covers no case."""
        ending = outcome.ending
        if ending is Ending.OK:
            self.compared += 1
        elif ending is Ending.REFUSED:
            self.refused += 1
        elif ending is Ending.UNSUPPORTED:
            self.unsupported += 1
        elif ending is Ending.UNREADABLE:
            self.unreadable += 1
        elif ending is Ending.ERROR:
            self.errors += 1
            self.first_error = self.first_error or outcome.message
        else:
            self.fatal += 1

    def count(self, trial: Trial) -> None:
        ending = trial.outcome.ending
        if ending is Ending.UNREADABLE and not trial.kind:
            self.unsupported += 1
            self.unjudged[trial.outcome.message] += 1
            return
        self.count_outcome(trial.outcome)
        if ending in _NOT_JUDGED:
            return
        subject, mode, _, edge = place = cell(trial.case)
        self.coverage["/".join(place)] += 1
        if trial.outcome.tag:
            self.tags[trial.outcome.tag] += 1
        if BOUNDARIES[edge] is Class.OPEN and trial.kind in (None, Kind.DIVERGENT):
            refused = ending is Ending.REFUSED
            if subject == "pad":
                did = trial.reading or _BEHAVIOUR.get(edge, "accepts")
                self.behaviour[f"{mode}/{edge}/{'refuses' if refused else did}"] += 1
            elif subject in OPS:
                self.behaviour.update(_answers(trial, refused))

    def add(self, other: "Tally") -> None:
        for name in Tally.__annotations__:
            mine, theirs = getattr(self, name), getattr(other, name)
            setattr(self, name, (mine or theirs) if isinstance(mine, str) else mine + theirs)


def _answers(trial: Trial, refused: bool) -> list[str]:
    """What one operator made of each open question. A refusal says which only if there is one."""
    op = trial.case.chain[0]
    x = trial.case.forms[0]
    asked = op.questions(x)
    if refused:
        return [f"{op.name}/{question}/refuses" for question in asked[: len(asked) == 1]]
    taken = {
        interpretation.question: interpretation.words
        for interpretation in trial.interpretations or _only_interpretations(trial)
    }
    return [f"{op.name}/{question}/{taken.get(question, 'accepts')}" for question in asked]


def _only_interpretations(trial: Trial) -> Interpretations:
    """A backend that its rules leave one reading has no choice to record, yet it has taken one."""
    return compare(trial.case, trial.outcome, Rules(0, trial.rules.winograd))[1]


@dataclass
class Conformance:
    """Cases of the suite. One that a backend may refuse, and does, is unsupported."""

    passed: int = 0
    failed: int = 0
    unsupported: int = 0

    def __add__(self, other: "Conformance") -> "Conformance":
        return Conformance(*map(operator.add, astuple(self), astuple(other)))


@dataclass
class Backend(Environment, Tally):
    """A backend's tally, and what it ran on."""

    name: str = ""  # what corpus entries call it
    tested: list[str] = field(default_factory=list)  # of what was asked for
    rounds: int = 0  # how far its stream of cases has got
    supports: dict[str, Any] = field(default_factory=dict)  # what its answers suggest declaring
    pairs: dict[str, Pairs] = field(default_factory=dict)  # by operator
    conformance: dict[str, Conformance] = field(default_factory=dict)  # by operator
    results: str = ""  # on the suite, as `accept` records them

    def reach(self, pairs: Mapping[str, Pairs]) -> None:
        self.pairs |= {op: self.pairs.get(op, own) | own for op, own in pairs.items()}


class Verdict(StrEnum):
    PASSING = "passing"
    KNOWN = "known"
    FIXED = "fixed"
    CHANGED = "changed"
    FLAKY = "flaky"
    NEW = "new"
    NOT_RUN = "not run"


@dataclass
class Result:
    """One given case on one backend."""

    name: str
    backend: str
    verdict: Verdict
    detail: str = ""
    finding: str = ""  # its id
    compared: bool = False  # it gave an output
    fails: bool = False  # the run, whether or not it has a finding


@dataclass
class Site:
    """A node of a model that pads."""

    node: str
    op: str  # as ONNX or torch names it
    tested: bool = False
    why: str = ""  # it was not tested, or not just as it stands
    verdicts: dict[str, str] = field(default_factory=dict)  # by backend
    model: str = ""  # the file, as it was given
    # For each finding that no case shows, digests of what failed here. A record excuses only those.
    shown: dict[str, list[str]] = field(default_factory=dict)
    results: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # as in those records


class WholeVerdict(StrEnum):
    AGREES = "agrees"  # to within rounding, or the user's tolerance
    FAILS = "fails"
    UNDECIDED = "undecided"  # it may be a bug or not, which gives the run status 3
    NOT_RUN = "not run"  # nothing could be compared, so only the sites speak for the model


class Blame(StrEnum):
    RUNTIME = "runtime"
    EXPORT = "export"  # the file differs from its source, whichever runtime runs it
    MODEL = "model"  # as its author wrote it, it rejects a size of the range


@dataclass
class WholeRun:
    """One model, run whole on one backend at one size."""

    model: str  # the file, as it was given
    backend: str
    sizes: str  # as in "x=1,3,65,65"; empty if the model leaves no size open
    verdict: WholeVerdict
    detail: str = ""  # what was seen, or why it could not be judged; a clause with no full stop
    blame: Blame | None = None  # for a failure, unless that cannot be told
    # The largest, as a share of an output's range. None unless both sides gave finite elements.
    difference: float | None = None
    finding: str = ""  # the id of a runtime's failure, which may be a site's
    shown: dict[str, list[str]] = field(default_factory=dict)  # as a site's
    results: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @property
    def fails_run(self) -> bool:
        """A failure that is not a runtime's has no finding, so no record can excuse it."""
        return self.verdict is WholeVerdict.FAILS and not self.finding


@dataclass
class Problem:
    """Something that kept the run from doing its whole job."""

    status: int
    text: str
    model: str = ""  # that it leaves unjudged; empty for all
    backends: list[str] = field(default_factory=list)  # on which it does; empty for all


@dataclass
class Suspect:
    """The discrepancies of one signature that nothing has accounted for."""

    backend: str
    kind: str
    case: Case  # the smallest
    signature: str = ""
    count: int = 1

    @classmethod
    def of(cls, backend: str, trial: Trial, count: int = 1) -> "Suspect":
        kind = UNFINISHED if trial.outcome.early else str(trial.kind)
        return cls(backend, kind, trial.case, str(signature(trial)), count)


def pooled(suspects: Iterable[Suspect]) -> list[Suspect]:
    """One for each signature."""
    kept: dict[object, Suspect] = {}
    for one in suspects:
        key = one.backend, one.signature or one.case
        if held := kept.get(key):
            one = replace(min(held, one, key=lambda s: s.case.extent), count=held.count + one.count)
        kept[key] = one
    return list(kept.values())


@dataclass
class Run:
    format: int = 1
    command: str = "fuzz"
    padfuzz: str = field(default_factory=lambda: importlib.metadata.version("padfuzz"))
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    state: str = "running"  # then "finished" or "interrupted"
    seconds: float = 0
    seed: int | None = None
    baseline: str = ""
    strict: bool = False
    padding_only: bool = False  # a new finding that is not about padding does not fail it
    backends: dict[str, Backend] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    models: list[str] = field(default_factory=list)  # of a check, as they were given
    sites: list[Site] = field(default_factory=list)
    whole: list[WholeRun] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    uncompared: list[Suspect] = field(default_factory=list)  # failures that the baseline cannot run
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    releases: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None  # where it was saved or loaded; not stored

    def fails(self, finding: Finding) -> bool:
        if finding.status is Status.FIXED:
            return self.strict
        if finding.status is Status.NEW and finding.without_padding:
            return not self.padding_only
        return finding.status is not Status.KNOWN

    @property
    def exit_status(self) -> int:
        """0 nothing new, 1 new findings, 2 bad input, 3 the job was not done, 130 interrupted."""
        if self.state == "interrupted":
            return 130
        if self.problems:
            return min(problem.status for problem in self.problems)
        if any(map(self.fails, self.findings)) or any(result.fails for result in self.results):
            return 1
        if any(one.fails_run for one in self.whole):
            return 1
        undecided = any(one.verdict is WholeVerdict.UNDECIDED for one in self.whole)
        return 3 if self.suspects or undecided else 0
