"""From one backend's failures to findings.

A failure that one of padfuzz's cases shows too goes to triage, to be shrunk and named as usual.
The rest are reported on the model's own nodes.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from padfuzz.campaign.replay import Replayer
from padfuzz.campaign.session import Plan, salt
from padfuzz.execute.budget import START
from padfuzz.execute.models import Runtime
from padfuzz.execute.verify import PASSED, VERIFIED
from padfuzz.execute.worker import Limits
from padfuzz.gate import repro, results
from padfuzz.gate.judging import Judged, cause
from padfuzz.gate.panel import Panel, Subject
from padfuzz.gate.results import NOT_FINITE, Results, Shown
from padfuzz.gate.whole import Whole
from padfuzz.model.case import Case
from padfuzz.model.comparison import Difference, Observation, compare
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.ops.base import Shape
from padfuzz.model.outcome import wording
from padfuzz.model.result import Site
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.probe import Probe
from padfuzz.sites.source import Shapes
from padfuzz.sites.survey import Sized
from padfuzz.store.siterecords import SiteRecord

_MODEL_BYTES = 2**20  # beyond which only repro.py has the model
_NO_CASE = "It is reported on the model's own nodes. The case is only {}, and may not show it."
_UNTRACED = "The run was interrupted before this was shrunk, or held against the corpus's cases."


class SiteFailure(NamedTuple):
    site: Site
    sized: Sized
    subject: Subject
    judged: Judged

    @property
    def digest(self) -> str:
        """Of what failed and how, whatever its size."""
        subject, judged = self.subject, self.judged
        what = subject.digest if isinstance(subject, Probe) else (subject.ops, subject.dtype)
        return _digest(what, judged.kind, self.words)

    @property
    def words(self) -> str:
        if self.judged.kind is not Kind.REFUSED:
            return ""
        return wording(f":{cause(self.judged.message)}")

    @property
    def shape(self) -> Shape:
        subject = self.subject
        return subject.inputs[0].data.shape if isinstance(subject, Probe) else subject.shape

    @property
    def shown(self) -> Shown:
        subject = self.subject
        case = (
            (subject.constants, subject.inputs) if isinstance(subject, Probe) else subject.identity
        )
        return Shown(self.digest, _digest(case), self.judged.results)


class WholeFailure(NamedTuple):
    source: OnnxSource
    shapes: Shapes
    whole: Whole

    @property
    def words(self) -> str:
        return wording(f":{cause(self.whole.message)}")

    @property
    def operators(self) -> list[str]:
        return sorted({str(node.op_type) for node in self.source.model.proto.graph.node})

    @property
    def shown(self) -> Shown:
        """The model's file name and metadata may change, and it is still the same case."""
        model, content = self.source.model.proto, hashlib.sha256()
        for part in (model.graph, *model.functions):
            content.update(part.SerializeToString(deterministic=True))
        nodes, case = _digest(self.words, self.operators), _digest(content.hexdigest(), self.shapes)
        return Shown(nodes, case, self.whole.results, whole=True)


class Blame:
    def __init__(
        self, runtime: Runtime, panel: Panel, plan: Plan, records: Mapping[str, SiteRecord]
    ) -> None:
        self._runtime, self._panel, self._plan, self._records = runtime, panel, plan, records
        self._replayer = Replayer(runtime.runner, plan, shrink=True, explore=False)
        self._traced: dict[str, Finding | None] = {}
        self._own: dict[str, Finding] = {}
        self._to_store: dict[str, list[str]] = {}  # results by key, since many sites are equal
        self._interrupted = False  # then a failure is reported on its nodes, which needs no run

    def finding(self, failure: SiteFailure) -> Finding | None:
        """Give the smallest first. None if it did not come again, or if it need not run at all."""
        try:
            return self._finding(failure)
        except KeyboardInterrupt:  # a second signal, which leaves no time for further runs
            self._panel.limit(self._runtime.runner.budget.until(0))
            self._interrupted = True
            return self._finding(failure)

    def _finding(self, failure: SiteFailure) -> Finding | None:
        try:
            like = None if self._interrupted else self._traced_to_case(failure)
        except OutOfTime:
            like, self._interrupted = None, True
        optional = failure.judged.kind is Kind.REFUSED and not self._plan.named
        if like or optional or failure.judged.trial:
            return like
        finding = self._by_nodes(failure)
        if self._interrupted and finding.status is Status.NEW and _UNTRACED not in finding.remarks:
            finding.remarks.append(_UNTRACED)
        return finding

    def _traced_to_case(self, failure: SiteFailure) -> Finding | None:
        if failure.digest not in self._traced:
            self._traced[failure.digest] = self._by_case(failure)
        like = self._traced[failure.digest]
        # A new finding can stand for the same nodes at every size. A record must show each.
        if like and like.status is Status.KNOWN:
            return self._by_case(failure)
        return like

    def of_whole(self, failure: WholeFailure, site: Site, again: Callable[[], Results]) -> Finding:
        """A failure that no site has. `site` keeps what the corpus will need of it."""
        whole = failure.whole
        assert whole.kind is not None
        name = self._name("model", whole.kind, failure.words, failure.operators)
        if name not in self._own:
            sites = "gives NaN or infinity" if results.not_finite(whole.results) else "explains it"
            summary = f"On the whole model, {whole.text}. No padding site {sites}."
            x = next((shape for _, shape in failure.shapes), ())
            finding = self._own[name] = self._blank(name, whole.kind, _input_only(x), summary)
            finding.message, finding.remarks = whole.message, [_NO_CASE.format("the input's shape")]
            finding.why = "ONNX Runtime runs the model with its optimiser off."
            finding.repro_status = "not written: it would need the whole model"
        where = f"{whole.model}{whole.where}"
        self._note(self._own[name], site, failure.shown, where, again if whole.ran else None)
        return self._own[name]

    def _by_case(self, failure: SiteFailure) -> Finding | None:
        trials = [failure.judged.trial]
        if isinstance(failure.subject, Probe):
            trials = [self._panel.trial(self._runtime, case).trial for case in _cases(failure)]
        for trial in filter(None, trials):
            if _fails_alike(failure.judged, trial):
                result = self._replayer.replay(Entry(_digest(trial.case.identity), trial.case))
                finding = self._replayer.findings.get(result.finding)
                if finding and (failure.judged.trial or self._covers(finding, failure, trial)):
                    return finding
        return None

    def _covers(self, finding: Finding, failure: SiteFailure, trial: Trial) -> bool:
        """Whether the fault that a site's case was traced to is the site's own."""
        if not finding.predicts(trial.case):  # shrinking ended at a fault that the model lacks
            return False
        if finding.diagnosis or not results.not_finite(failure.judged.results):
            return True
        # With no diagnosis to predict the NaN, the fault's own case must show some.
        own = self._panel.trial(self._runtime, finding.case).trial
        return own is not None and _fails_alike(failure.judged, own)

    def _by_nodes(self, failure: SiteFailure) -> Finding:
        site, _, subject, judged = failure
        assert judged.kind is not None
        ops = subject.ops if isinstance(subject, Probe) else subject.names
        name = self._name(site.op, judged.kind, failure.words or ops)
        if name not in self._own:
            summary = f"In {' then '.join(ops)}, {self._runtime.runner.spec.name} {judged.detail}."
            if isinstance(subject, Probe):
                self._own[name] = self._of_probe(name, failure, subject, summary)
            else:
                self._own[name] = self._blank(name, judged.kind, subject, summary)
                self._own[name].repro_status = "not written: each result is sound by itself"
        again = None
        if isinstance(subject, Probe) and judged.right:
            again = functools.partial(self._panel.again, self._runtime, subject, judged)
        self._note(self._own[name], site, failure.shown, repr(site.node), again)
        return self._own[name]

    def _of_probe(self, name: str, failure: SiteFailure, probe: Probe, summary: str) -> Finding:
        runtime, judged, cases = self._runtime, failure.judged, _cases(failure)
        assert judged.kind is not None
        case = cases[0] if cases else _input_only(probe.inputs[0].data.shape)
        finding = self._blank(name, judged.kind, case, summary)
        finding.remarks = [_NO_CASE.format("padfuzz's nearest" if cases else "the input's shape")]
        finding.message, finding.call = judged.message, repro.outline(probe)
        finding.why = judged.note or (
            "The model needs these nodes, and the backend was named."
            if judged.kind is Kind.REFUSED
            else "It follows from ONNX's definition of each node."
        )
        model = probe.model(runtime.static)
        if len(model) <= _MODEL_BYTES:
            finding.model = model.hex()
        finding.repro = repro.script(probe, runtime.source, runtime.static, judged, summary)
        known = name in self._records or judged.kind is Kind.HANG
        finding.repro_status = (
            "not verified in this run" if known else self._verified(finding, judged)
        )
        return finding

    def _verified(self, finding: Finding, judged: Judged) -> str:
        runner = self._runtime.runner
        limits = Limits(START, runner.usual_memory + runner.budget.allocation("slow", 0))
        try:
            status, error, _ = runner.repros.run(finding.repro, limits, runner.budget)
        except OutOfTime:
            return "not verified: out of time"
        if judged.kind is Kind.REFUSED:
            first, now = (Observation(judged.kind, wording(one)) for one in (judged.message, error))
            same = compare(first, now) is Difference.SAME
        elif judged.kind in FATAL:
            same = not error
        else:
            same = error.startswith(f"AssertionError: {judged.kind}")
        if status == 0:
            return PASSED
        return VERIFIED if same else f"not verified: {cause(error)}"

    def _blank(self, name: str, kind: Kind, case: Case, summary: str) -> Finding:
        """It is known until it strikes something that its record has not shown."""
        record = self._records.get(name)
        status = Status.KNOWN if record else Status.NEW
        finding = Finding(name, self._runtime.label, kind, None, status, case, summary)
        finding.link, finding.minimal = record.link if record else "", False
        return finding

    def _note(
        self,
        finding: Finding,
        site: Site,
        shown: Shown,
        where: str,
        again: Callable[[], Results] | None,
    ) -> None:
        """Hold a failure against its record, and keep in `site` what `accept` will store.

        `again` runs it once more, if it has outputs.
        """
        record = self._records.get(finding.id)
        change = shown.change_from(record) if record else ""
        if change:
            finding.status = Status.CHANGED
            if not any(f"corpus records {change}" in remark for remark in finding.remarks):
                finding.remarks.append(f"It fails on {where}, and the corpus records {change}.")
        if shown.nodes not in site.shown.setdefault(finding.id, []):
            site.shown[finding.id].append(shown.nodes)
        if record and not change and shown.key in record.results:
            self._to_store[shown.key] = record.results[shown.key]
        elif shown.key not in self._to_store:
            repeatable = shown.results
            with contextlib.suppress(OutOfTime):
                repeatable = results.in_common(repeatable, again() if again else ())
            self._to_store[shown.key] = list(map(str, repeatable))
        site.results.setdefault(finding.id, {})[shown.key] = self._to_store[shown.key]

    def _name(self, op: str, kind: Kind, *marks: object) -> str:
        spec = self._runtime.runner.spec
        backend, subject = (
            re.sub(r"[^a-z0-9]+", "-", t.lower()).strip("-")[:40] for t in (spec.name, op)
        )
        digest = _digest(spec.name, salt(spec, self._plan.specs), op, *marks)[:6]
        return f"{backend or 'kernel'}-{subject}-{kind}-{digest}"


def _fails_alike(judged: Judged, trial: Trial) -> bool:
    """Whether a case fails as a site does. Its data is other than the site's, so its output is."""
    if trial.kind is Kind.UNINITIALISED:  # stray memory may hold anything
        return judged.kind in (Kind.WRONG_VALUES, Kind.UNINITIALISED)
    y = trial.outcome.y.array() if trial.outcome.y else None
    site = Observation(str(judged.kind), NOT_FINITE if results.not_finite(judged.results) else "")
    case = Observation(str(trial.kind), "" if y is None else results.finiteness(y))
    return compare(site, case) is Difference.SAME


def _cases(failure: SiteFailure) -> Sequence[Case]:
    with contextlib.suppress(BadInput):
        return failure.sized.test.cases()
    return ()


def _input_only(shape: Shape) -> Case:
    return Case(shape, ops=[{"op": "transpose", "perm": list(range(len(shape)))}])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
