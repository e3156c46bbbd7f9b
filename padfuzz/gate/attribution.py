"""Put each failure of one backend down to a finding.

A failure that one of padfuzz's cases shows too goes to triage, to be shrunk and named as usual.
The rest are reported on the model's own nodes, and held against the `.site` records.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping

from padfuzz.campaign.replay import Replayer
from padfuzz.campaign.session import Plan, salt
from padfuzz.execute.debugger import native_stack
from padfuzz.execute.verify import verify
from padfuzz.gate import results
from padfuzz.gate.failures import SiteFailure, WholeFailure, digest
from padfuzz.gate.judging import Judgement
from padfuzz.gate.outline import outline
from padfuzz.gate.results import NOT_FINITE, Fingerprint, Results
from padfuzz.gate.site_runner import SiteRunner
from padfuzz.model.case import Case
from padfuzz.model.comparison import Difference, Observation, compare
from padfuzz.model.errors import OutOfTime
from padfuzz.model.finding import Entry, Finding, Status
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops.base import Shape
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.result import Site, WholeRun
from padfuzz.report import repro
from padfuzz.sites.probe import Probe
from padfuzz.store.siterecords import SiteRecord
from padfuzz.triage.naming import Namer

_MODEL_BYTES = 2**20  # beyond which only repro.py has the model
_NO_CASE = "It is reported on the model's own nodes. The case is only {}, and may not show it."
_UNTRACED = "The run was interrupted before this was shrunk, or held against the corpus's cases."


class Attributor:
    def __init__(
        self, label: str, sites: SiteRunner, plan: Plan, records: Mapping[str, SiteRecord]
    ) -> None:
        self._label = label
        self._sites = sites
        self._runner = sites.runners[label]
        self._records = records
        spec = self._runner.spec
        self._namer = Namer(spec.name, salt(spec, plan.specs))
        self._replayer = Replayer(self._runner, plan, shrink=True, explore=False)
        self._traced: dict[str, Finding | None] = {}  # to a case, by the digest of the nodes
        self._on_nodes: dict[str, Finding] = {}  # by id
        self._changes: set[tuple[str, str]] = set()  # each id and change that has its remark
        self._to_store: dict[str, list[str]] = {}  # results by key, since many sites are equal
        self._interrupted = False  # then a failure is reported on its nodes, which needs no run

    def of_site(self, failure: SiteFailure) -> Finding | None:
        """The finding for a failure. Pass the smallest failures first.

        None if the failure did not come again, or if it is a refusal by a backend that the user
        did not name.
        """
        try:
            return self._of_site(failure)
        except KeyboardInterrupt:  # a second signal, which leaves no time for further runs
            self._sites.limit(self._runner.budget.until(0))
            self._interrupted = True
            return self._of_site(failure)

    def of_whole(
        self, failure: WholeFailure, row: WholeRun, again: Callable[[], Results]
    ) -> Finding:
        """The finding for a failure that no site has. `row` keeps what `accept` will store."""
        whole = failure.whole
        assert whole.kind is not None
        name = self._namer.of_nodes("model", whole.kind, failure.words, failure.operators)
        if name not in self._on_nodes:
            does = "gives NaN or infinity" if results.not_finite(whole.results) else "explains it"
            summary = f"On the whole model, {whole.text}. No padding site {does}."
            first_shape = next((shape for _, shape in failure.shapes), ())
            finding = self._blank(name, whole.kind, _input_only(first_shape), summary)
            finding.message = whole.message
            finding.remarks = [_NO_CASE.format("the input's shape")]
            finding.why = "ONNX Runtime runs the model with its optimiser off."
            finding.repro_status = "not written: it would need the whole model"
            self._on_nodes[name] = finding
        finding = self._on_nodes[name]
        where = f"{whole.model}{whole.where}"
        self._hold_to_record(finding, row, failure.fingerprint, where, again if whole.ran else None)
        return finding

    def _of_site(self, failure: SiteFailure) -> Finding | None:
        if not self._interrupted and not self._has_recorded_result(failure):
            try:
                if traced := self._traced_to_case(failure):
                    return traced
            except OutOfTime:
                self._interrupted = True
        may_refuse = failure.kind is Kind.REFUSED and not self._sites.named
        if may_refuse or failure.judgement.trial:
            return None
        finding = self._by_nodes(failure)
        if self._interrupted and finding.status is Status.NEW and _UNTRACED not in finding.remarks:
            finding.remarks.append(_UNTRACED)
        return finding

    # Failures that a case shows too.

    def _traced_to_case(self, failure: SiteFailure) -> Finding | None:
        nodes = failure.nodes_digest
        if nodes not in self._traced:
            self._traced[nodes] = self._by_case(failure)
        finding = self._traced[nodes]
        # A new finding can stand for the same nodes at every size. A record must show each.
        if finding and finding.status is Status.KNOWN:
            return self._by_case(failure)
        return finding

    def _by_case(self, failure: SiteFailure) -> Finding | None:
        judgement = failure.judgement
        trials = [judgement.trial]
        if isinstance(failure.subject, Probe):
            trials = [self._trial(case) for case in failure.cases]
        for trial in trials:
            if trial and _fails_alike(judgement, trial):
                result = self._replayer.replay(Entry(digest(trial.case.identity), trial.case))
                finding = self._replayer.findings.get(result.finding)
                if finding and (judgement.trial or self._explains(finding, failure, trial)):
                    return finding
        return None

    def _explains(self, finding: Finding, failure: SiteFailure, trial: Trial) -> bool:
        """Whether the bug that a site's case was traced to is the site's own."""
        if not finding.predicts(trial.case):  # shrinking ended at a bug that the model lacks
            return False
        if finding.diagnosis or not results.not_finite(failure.judgement.results):
            return True
        # With no diagnosis to predict the NaN, the bug's own case must show some.
        own = self._trial(finding.case)
        return own is not None and _fails_alike(failure.judgement, own)

    def _trial(self, case: Case) -> Trial | None:
        return self._sites.case(self._label, case).trial

    # Failures that are reported on the model's own nodes.

    def _has_recorded_result(self, failure: SiteFailure) -> bool:
        """Whether a `.site` record's results excuse it. Then a case that shows it is no news."""
        record = self._records.get(self._name(failure))
        if record is None or not record.results or failure.judgement.trial:
            return False
        return not failure.fingerprint.change_from(record)

    def _name(self, failure: SiteFailure) -> str:
        return self._namer.of_nodes(failure.site.op, failure.kind, failure.words or failure.ops)

    def _by_nodes(self, failure: SiteFailure) -> Finding:
        subject = failure.subject
        judgement = failure.judgement
        name = self._name(failure)
        if name not in self._on_nodes:
            summary = (
                f"In {' then '.join(failure.ops)}, {self._runner.spec.name} {judgement.detail}."
            )
            if isinstance(subject, Probe):
                finding = self._of_probe(name, failure, subject, summary)
            else:  # two backends disagree on a case
                finding = self._blank(name, failure.kind, subject, summary)
                finding.repro_status = "not written: each result is sound by itself"
            self._on_nodes[name] = finding
        finding = self._on_nodes[name]
        again = None
        if isinstance(subject, Probe) and judgement.checks:
            again = functools.partial(self._sites.again, self._label, subject, judgement)
        site = failure.site
        self._hold_to_record(finding, site, failure.fingerprint, repr(site.node), again)
        return finding

    def _of_probe(self, name: str, failure: SiteFailure, probe: Probe, summary: str) -> Finding:
        runner = self._runner
        judgement = failure.judgement
        cases = failure.cases
        case = cases[0] if cases else _input_only(failure.shape)
        finding = self._blank(name, failure.kind, case, summary)
        finding.remarks = [_NO_CASE.format("padfuzz's nearest" if cases else "the input's shape")]
        finding.message = judgement.message
        finding.call = outline(probe)
        if judgement.note:
            finding.why = judgement.note
        elif failure.kind is Kind.REFUSED:
            finding.why = "The model needs these nodes, and the backend was named."
        else:
            finding.why = "It follows from ONNX's definition of each node."
        model = probe.model(runner.needs_static_shapes)
        if len(model) <= _MODEL_BYTES:
            finding.model = model.hex()
        source = runner.model_script
        finding.repro = repro.of_model(model, probe.feeds(), source, judgement.checks, summary)
        if name in self._records or failure.kind is Kind.HANG:
            finding.repro_status = "not verified in this run"
        else:
            # The case only sizes the script's memory.
            trial = Trial(case, judgement.error or Outcome(Ending.OK), failure.kind)
            verification = verify(runner, finding.repro, trial, runner.budget)
            finding.repro_status, finding.repro_output = verification
            finding.stack = native_stack(runner, finding.repro, verification, runner.budget)
        return finding

    def _blank(self, name: str, kind: Kind, case: Case, summary: str) -> Finding:
        """A finding that is known if it has a record, until `_hold_to_record` sees a change."""
        record = self._records.get(name)
        status = Status.KNOWN if record else Status.NEW
        finding = Finding(name, self._label, kind, None, status, case, summary, minimal=False)
        if record:
            finding.link = record.link
        return finding

    def _hold_to_record(
        self,
        finding: Finding,
        site: Site | WholeRun,
        failure: Fingerprint,
        where: str,
        again: Callable[[], Results] | None,
    ) -> None:
        """Hold a failure against its record, and keep in `site` what `accept` will store.

        `again` runs it once more, if it has outputs.
        """
        record = self._records.get(finding.id)
        change = failure.change_from(record) if record else ""
        if change:
            finding.status = Status.CHANGED
            if (finding.id, change) not in self._changes:
                self._changes.add((finding.id, change))
                finding.remarks.append(f"It fails on {where}, and the corpus records {change}.")
        shown = site.shown.setdefault(finding.id, [])
        if failure.nodes not in shown:
            shown.append(failure.nodes)
        key = failure.key
        if record and not change and key in record.results:
            self._to_store[key] = record.results[key]
        elif key not in self._to_store:
            repeatable = failure.results
            if again:
                with contextlib.suppress(OutOfTime):
                    repeatable = results.in_common(repeatable, again())
            self._to_store[key] = list(map(str, repeatable))
        site.results.setdefault(finding.id, {})[key] = self._to_store[key]


def _fails_alike(judgement: Judgement, trial: Trial) -> bool:
    """Whether a case fails as a site does. Their data differ, so their outputs are not compared."""
    if trial.kind is Kind.UNINITIALISED:  # stray memory may hold anything
        return judgement.kind in (Kind.WRONG_VALUES, Kind.UNINITIALISED)
    y = trial.outcome.y.array() if trial.outcome.y else None
    words = NOT_FINITE if results.not_finite(judgement.results) else ""
    site = Observation(str(judgement.kind), words)
    case = Observation(str(trial.kind), "" if y is None else results.finiteness(y))
    return compare(site, case) is Difference.SAME


def _input_only(shape: Shape) -> Case:
    """A case that does nothing to its input, for a finding that no case is near to."""
    return Case(shape, ops=[{"op": "transpose", "perm": list(range(len(shape)))}])
