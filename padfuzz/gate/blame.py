"""From one backend's failures to findings.

A failure that one of padfuzz's cases shows too goes to triage, to be shrunk and named as usual.
The rest are reported on the model's own nodes.
"""

import contextlib
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from padfuzz.campaign.replay import Replayer
from padfuzz.campaign.session import Plan, salt
from padfuzz.execute.budget import START
from padfuzz.execute.models import Runtime
from padfuzz.execute.verify import PASSED, VERIFIED
from padfuzz.execute.worker import Limits
from padfuzz.gate import repro
from padfuzz.gate.judging import Judged, cause
from padfuzz.gate.panel import Panel, Subject
from padfuzz.gate.whole import Whole
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import FATAL, Kind
from padfuzz.model.ops.base import Shape
from padfuzz.model.outcome import wording
from padfuzz.model.result import Site
from padfuzz.sites.probe import Probe
from padfuzz.sites.survey import Sized
from padfuzz.store.siterecords import SiteRecord

_MODEL_BYTES = 2**20  # beyond which only repro.py has the model
_NO_CASE = "It is reported on the model's own nodes. The case is only {}, and may not show it."
_UNTRACED = "The run was interrupted before this was shrunk, or held against the corpus's cases."


class Failure(NamedTuple):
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


class Blame:
    def __init__(
        self, runtime: Runtime, panel: Panel, plan: Plan, records: Mapping[str, SiteRecord]
    ) -> None:
        self._runtime, self._panel, self._plan, self._records = runtime, panel, plan, records
        self._replayer = Replayer(runtime.runner, plan, shrink=True, explore=False)
        self._traced: dict[str, Finding | None] = {}
        self._own: dict[str, Finding] = {}
        self._interrupted = False  # then a failure is reported on its nodes, which needs no run

    def finding(self, failure: Failure) -> Finding | None:
        """Give the smallest first. None if it did not come again, or if it need not run at all."""
        try:
            like = None if self._interrupted else self._traced_to_case(failure)
        except (OutOfTime, KeyboardInterrupt):  # a second signal raises the latter
            like, self._interrupted = None, True
        optional = failure.judged.kind is Kind.REFUSED and not self._plan.named
        if like or optional or failure.judged.trial:
            return like
        finding = self._by_nodes(failure)
        if self._interrupted and finding.status is Status.NEW and _UNTRACED not in finding.remarks:
            finding.remarks.append(_UNTRACED)
        return finding

    def _traced_to_case(self, failure: Failure) -> Finding | None:
        if failure.digest not in self._traced:
            self._traced[failure.digest] = self._by_case(failure)
        like = self._traced[failure.digest]
        # A new finding can stand for the same nodes at every size. A record must show each.
        if like and like.status is Status.KNOWN:
            return self._by_case(failure)
        return like

    def of_whole(self, whole: Whole, site: Site, x: Shape, operators: object) -> Finding:
        """A failure that no site has. `site` keeps what the corpus will need of it."""
        assert whole.kind is not None
        words = wording(f":{cause(whole.message)}")
        name = self._name("model", whole.kind, words, operators)
        if name not in self._own:
            summary = f"On the whole model, {whole.text}. No padding site explains it."
            finding = self._own[name] = self._blank(name, whole.kind, _input_only(x), summary)
            finding.message, finding.remarks = whole.message, [_NO_CASE.format("the input's shape")]
            finding.why = "ONNX Runtime runs the model with its optimiser off."
            finding.repro_status = "not written: it would need the whole model"
        return self._shown(self._own[name], site, _digest(words, operators))

    def _by_case(self, failure: Failure) -> Finding | None:
        trials = [failure.judged.trial]
        if isinstance(failure.subject, Probe):
            trials = [self._panel.trial(self._runtime, case).trial for case in _cases(failure)]
        for trial in filter(None, trials):
            kind = Kind.WRONG_VALUES if trial.kind is Kind.UNINITIALISED else trial.kind
            if failure.judged.kind in (kind, trial.kind):
                result = self._replayer.replay(Entry(_digest(trial.case.identity), trial.case))
                finding = self._replayer.findings.get(result.finding)
                # Shrinking can end at a fault that the model does not have.
                if finding and (failure.judged.trial or finding.predicts(trial.case)):
                    return finding
        return None

    def _by_nodes(self, failure: Failure) -> Finding:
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
        return self._shown(self._own[name], site, failure.digest)

    def _of_probe(self, name: str, failure: Failure, probe: Probe, summary: str) -> Finding:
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
            same = wording(error) == wording(judged.message)
        else:
            same = (
                not error
                if judged.kind in FATAL
                else error.startswith(f"AssertionError: {judged.kind}")
            )
        return PASSED if status == 0 else VERIFIED if same else f"not verified: {cause(error)}"

    def _blank(self, name: str, kind: Kind, case: Case, summary: str) -> Finding:
        """It is known until it strikes something that its record has not shown."""
        record = self._records.get(name)
        status = Status.KNOWN if record else Status.NEW
        finding = Finding(name, self._runtime.label, kind, None, status, case, summary)
        finding.link, finding.minimal = record.link if record else "", False
        return finding

    def _shown(self, finding: Finding, site: Site, digest: str) -> Finding:
        if digest not in site.shown.setdefault(finding.id, []):
            site.shown[finding.id].append(digest)
        if finding.status is Status.KNOWN and digest not in self._records[finding.id].shown:
            finding.status = Status.CHANGED
            finding.remarks.append("The corpus records it only on other nodes.")
        return finding

    def _name(self, op: str, kind: Kind, *marks: object) -> str:
        spec = self._runtime.runner.spec
        backend, subject = (
            re.sub(r"[^a-z0-9]+", "-", t.lower()).strip("-")[:40] for t in (spec.name, op)
        )
        digest = _digest(spec.name, salt(spec, self._plan.specs), op, *marks)[:6]
        return f"{backend or 'kernel'}-{subject}-{kind}-{digest}"


def _cases(failure: Failure) -> Sequence[Case]:
    with contextlib.suppress(BadInput):
        return failure.sized.test.cases()
    return ()


def _input_only(shape: Shape) -> Case:
    return Case(shape, ops=[{"op": "transpose", "perm": list(range(len(shape)))}])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
