"""What others make of a finding: other backends, the library that it wraps, the shipped corpus."""

import contextlib
import functools
from collections.abc import Sequence

from padfuzz.campaign import inheritance
from padfuzz.campaign.inheritance import Open
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model import oracle
from padfuzz.model.case import Case
from padfuzz.model.claim import Claim
from padfuzz.model.errors import PadfuzzError
from padfuzz.model.finding import Entry, Finding, LedgerEntry, Record, Status
from padfuzz.model.group import groups, regroup
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.outcome import Ending, Environment
from padfuzz.model.result import Backend, Run
from padfuzz.model.signature import CELLS
from padfuzz.model.trigger import can_show
from padfuzz.report import details, draft
from padfuzz.store import corpus
from padfuzz_backends.registry import BUILTIN

AGREES = "agrees"
# Always at hand and quick to start, so that a run on one backend still has second opinions.
_AT_HAND = ("numpy", "kernel")
# Libraries that share no code, the quickest to start first. A draft for upstream names them.
_INDEPENDENT = ("numpy", "onnx-reference", "onnxruntime", "torch-cpu", "jax")
_PARTS = {"onnx-reference": "the ReferenceEvaluator of {}"}  # its shape inference may differ
_SETTINGS = ("optimiser", "threads")  # a library that is named runs with its own defaults
_ENOUGH = 2  # libraries that confirm a result


def opinion(trial: Trial) -> str:
    if trial.kind:
        return f"fails too ({trial.kind})"
    if trial.outcome.ending is Ending.REFUSED and trial.case.category is not Class.INVALID:
        return "refuses"
    if not trial.passed:
        return "unsupported"
    return f"{AGREES} ({trial.reading})" if trial.reading else AGREES


def worth_asking(finding: Finding) -> bool:
    live = finding.status is not Status.FIXED and finding.supported
    return live and not finding.case.observed.expensive


def consult(run: Run) -> None:
    with contextlib.ExitStack() as stack:

        @functools.cache
        def opened(name: str) -> Runner | None:
            with contextlib.suppress(PadfuzzError):
                if run.state != "interrupted" or name in _AT_HAND:
                    return stack.enter_context(Runner(spec.parse(name)))
            return None

        with contextlib.suppress(PadfuzzError):
            _consult(run, opened)


def _consult(run: Run, opened: Open) -> None:
    # Only a finding whose own case was seen to fail has its operators named.
    live = [f for f in run.findings if f.status is not Status.FIXED and f.supported and f.operators]
    for finding in filter(worth_asking, live):
        if finding.case.names != ("pad",):
            continue
        for name in _AT_HAND:
            if name not in (finding.backend, *finding.agreement) and (runner := opened(name)):
                finding.agreement[name] = opinion(runner.trial(finding.case))
    drafted = [f for f in live if f.status is not Status.KNOWN or run.command == "check"]
    shipped = corpus.read([corpus.builtin()], neighbours=False).entries if drafted else []
    sources = {}
    for finding in drafted:
        backend = run.backends[finding.backend]
        _recognise(finding, finding.case, backend.name, shipped)
        if found := worth_asking(finding) and inheritance.source(finding, backend, opened):
            runner, trial = sources[finding.id] = found
            finding.source = runner.environment.library or runner.spec.name
            name = f"{runner.spec.name} {runner.environment.version}"
            _remark(finding, f"{name} fails in the same way by itself, so it looks inherited.")
            _recognise(finding, trial.case, runner.spec.name, shipped)
    regroup(run.findings)
    for leader, *_ in groups(drafted):
        backend = run.backends[leader.backend]
        _confirm(leader, backend, opened)
        leader.members = _members(leader, backend.name, run, shipped)
        if leader.id in sources and (theirs := inheritance.written_up(*sources[leader.id])):
            finding, about = theirs
            finding.id, finding.link, finding.link_state = leader.id, leader.link, leader.link_state
            finding.remarks.append(f"{_named(backend)} fails in the same way.")
            finding.minimal = leader.minimal
            if finding.case.observe == leader.case.observe:
                finding.confirmed_by = leader.confirmed_by
            leader.source_draft = draft.issue(finding, about)


def _confirm(finding: Finding, backend: Backend, opened: Open) -> None:
    """Name the libraries that give the expected result."""
    case = finding.case
    kept = tuple((name, value) for name, value in case.options if name not in _SETTINGS)
    observe = "values" if case.observe == "shape" else case.observe
    plain = case.alone.but(options=kept, layout="contiguous", observe=observe)
    finding.confirmed_by = []
    if not worth_asking(finding) or case.category is Class.INVALID:
        return
    for name in _confirmers(case, backend):
        enough = 1 if name == _INDEPENDENT[-1] else _ENOUGH  # the last is the slowest to start
        if len(finding.confirmed_by) >= enough:
            break
        runner = opened(name)
        if runner and runner.environment.library not in (backend.library, finding.source):
            trial = runner.trial(plain)
            y = trial.outcome.y if trial.passed else None
            usual = y is not None and tuple(y.shape) == case.forms[-1].shape
            if usual and _one_result(case, trial):
                part = _PARTS.get(name, "{}")
                finding.confirmed_by.append(part.format(_named(runner.environment)))


def _confirmers(case: Case, backend: Backend) -> list[str]:
    """The libraries to ask. The user's own code gets only NumPy, which is quick to start."""
    names = list(_INDEPENDENT) if backend.name in BUILTIN else ["numpy"]
    if case.names not in (("pad",), ("numpy-pad",)):
        names.remove("numpy")
    # An inferred shape is held to what the same model gives when run, and other libraries count
    # indices in their own way.
    if case.observe == "shape" or case.chain[-1].extra_outputs:
        names = [name for name in names if name.startswith("onnx")]
    return [name for name in names if name != backend.name]


def _one_result(case: Case, trial: Trial) -> bool:
    """Whether a passing trial gave the very result that a draft shows as expected."""
    return trial.interpretations in ((), next(oracle.readings(case)).interpretations)


def _named(about: Environment) -> str:
    return f"{about.library} {about.version}"


def _recognise(finding: Finding, case: Case, backend: str, shipped: Sequence[Entry]) -> None:
    """Give the finding the ledger entry, and the upstream link, of a shipped record of its bug."""
    matches = [
        e.known for e in shipped if e.known and _describes(e.known, e.case, finding, case, backend)
    ]
    if not matches:
        return
    closest = max(matches, key=lambda record: (record.id == finding.id, bool(record.link)))
    if finding.ledger is None:
        title = closest.title or closest.summary.rstrip(".")
        finding.ledger = LedgerEntry(closest.id, closest.backend, title)
    linked = next((record for record in (closest, *matches) if record.link), None)
    if linked and not finding.link:
        finding.link, finding.link_state = linked.link, linked.link_state


def _describes(record: Record, own: Case, finding: Finding, case: Case, backend: str) -> bool:
    """Whether a record, whose case is `own`, is of the finding's fault as `case` shows it."""
    if record.backend != backend or record.fixed_in:
        return False
    # Whether a diagnosis is found depends on the larger cases that a run has seen.
    if record.id == finding.id or (own == case and record.kind is finding.kind):
        return True
    if record.diagnosis != finding.diagnosis:
        return False
    if record.kind is not finding.kind and not {record.kind, finding.kind} <= set(CELLS):
        return False
    claim = Claim.of(record, own)
    return own == case or bool(claim and can_show(record.kind, case, own) and claim.excuses(case))


def _members(leader: Finding, backend: str, run: Run, shipped: Sequence[Entry]) -> list[str]:
    """The shipped entries that are in one group with a known finding, and not in this run."""
    entries = [
        e for e in shipped if e.known and e.known.backend == backend and not e.known.fixed_in
    ]
    recorded = [Finding.of_entry(entry, backend, Status.KNOWN) for entry in entries]
    regroup(recorded)
    own = [one.group for one in recorded if one.id == leader.id]
    present = {one.id for one in run.findings}
    return [details.member(one) for one in recorded if one.group in own and one.id not in present]


def _remark(finding: Finding, text: str) -> None:
    if text not in finding.remarks:
        finding.remarks.append(text)
