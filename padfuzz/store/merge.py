"""Several runs as one, such as those of a CI matrix."""

from collections.abc import Sequence
from copy import deepcopy

from padfuzz.model.comparison import Difference, compare, stored
from padfuzz.model.finding import Finding, Status
from padfuzz.model.group import regroup
from padfuzz.model.order import order
from padfuzz.model.result import Conformance, Problem, Result, Run, Suspect, pooled
from padfuzz.store import resultsfile

# A fault that shows anywhere is not fixed.
_PRECEDENCE = (Status.CHANGED, Status.NEW, Status.KNOWN, Status.FIXED)
_TWICE = "A case that two runs both ran counts twice."


def merged(runs: Sequence[Run]) -> Run:
    """One run in which counts are summed, and each finding appears once with its smallest case."""
    commands = {run.command for run in runs}
    whole = Run(
        command=runs[0].command if len(commands) == 1 else "fuzz",
        started=min(run.started for run in runs),
        state="finished",
        strict=any(run.strict for run in runs),
        padding_only=all(run.padding_only for run in runs),
    )
    for run in deepcopy(runs):
        whole.seconds += run.seconds
        labels = {label: _add_backend(whole, run, label) for label in run.backends}
        rows: list[Finding | Result | Suspect] = [*run.findings, *run.results, *run.suspects]
        for row in rows:
            row.backend = labels.get(row.backend, row.backend)
        ids = {}
        for finding in run.findings:
            finding.agreement = {labels.get(k, k): v for k, v in finding.agreement.items()}
            name = finding.id
            ids[name] = _add_finding(whole.findings, finding)
        for result in run.results:
            result.finding = ids.get(result.finding, result.finding)
        for site in run.sites:
            site.verdicts = {labels.get(k, k): v for k, v in site.verdicts.items()}
        for problem in run.problems:
            problem.backends = [labels.get(label, label) for label in problem.backends]
        whole.results += run.results
        whole.models = list(dict.fromkeys([*whole.models, *run.models]))
        for one in run.whole:
            one.backend = labels.get(one.backend, one.backend)
            one.finding = ids.get(one.finding, one.finding)
        whole.sites += run.sites
        whole.whole += run.whole
        whole.suspects = pooled([*whole.suspects, *run.suspects])
        whole.uncompared = pooled([*whole.uncompared, *run.uncompared])
        if run.state != "finished":
            run.problems.append(Problem(3, f"the run in {run.folder} did not finish"))
        whole.problems += [problem for problem in run.problems if problem not in whole.problems]
        whole.notes += [
            note for note in run.notes if note not in whole.notes and _TWICE not in note
        ]
        whole.unavailable.update(run.unavailable)
        whole.releases.update(run.releases)
        whole.baseline = whole.baseline or run.baseline
    regroup(whole.findings)
    whole.unavailable = {k: v for k, v in whole.unavailable.items() if k not in whole.backends}
    whole.notes.append(f"Merged from {len(runs)} {'runs' if len(runs) > 1 else 'run'}. {_TWICE}")
    return whole


def _add_backend(whole: Run, run: Run, label: str) -> str:
    """Returns its label in the merged run. Another version or device gets a label of its own."""
    backend = run.backends[label]
    for name in (label, f"{label} ({backend.exact_version}, {backend.device})"):
        held = whole.backends.setdefault(name, backend)
        if (held.exact_version, held.device) == (backend.exact_version, backend.device):
            break
    if held is not backend:
        held.add(backend)
        held.reach(backend.pairs)
        for op, counts in backend.conformance.items():
            held.conformance[op] = held.conformance.get(op, Conformance()) + counts
        held.results = resultsfile.joined(held.results, backend.results)
        held.rounds = max(held.rounds, backend.rounds)
        held.tested = sorted({*held.tested, *backend.tested})
    return name


def _add_finding(findings: list[Finding], other: Finding) -> str:
    """Returns the id that it has in the merged run."""
    at = next((at for at, held in enumerate(findings) if _same(held, other)), None)
    if at is None:
        findings.append(other)
        return other.id
    held = findings[at]
    best = findings[at] = min(held, other, key=_rank)
    best.id = held.id
    best.affects = held.affects + [one for one in other.affects if one not in held.affects]
    best.sightings = held.sightings + other.sightings
    if held.case == other.case:
        opinions = [*held.agreement.items(), *other.agreement.items()]
        best.agreement = {k: v for k, v in opinions if k != best.backend and v != "not run"}
    return best.id


def _same(one: Finding, other: Finding) -> bool:
    if one.id == other.id:
        return True
    if (one.backend, one.status, one.case) != (other.backend, other.status, other.case):
        return False
    results = stored(one.output), stored(other.output)
    # A run that has seen its result vary knows less of it, and either may be that one.
    difference = min(compare(*results), compare(*reversed(results)))
    return one.kind is other.kind and difference is Difference.SAME


def _rank(finding: Finding) -> tuple[object, ...]:
    return (
        _PRECEDENCE.index(finding.status),
        not finding.minimal,
        order(finding.case),
        not finding.complete,
    )
