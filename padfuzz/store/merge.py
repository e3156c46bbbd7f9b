"""Several runs as one, such as those of a CI matrix."""

from collections.abc import Sequence
from copy import deepcopy

from ..finding import Finding, Status
from ..result import Result, Run, Suspect
from ..triage.order import order

# A fault that shows anywhere is not fixed.
_WEIGHT = (Status.CHANGED, Status.NEW, Status.KNOWN, Status.FIXED)


def merged(runs: Sequence[Run]) -> Run:
    """Counts add up. A finding appears once, with the smallest case that any run reached."""
    whole = Run(command=runs[0].command, state="finished", strict=any(run.strict for run in runs))
    findings: dict[str, Finding] = {}
    for run in deepcopy(runs):
        whole.seconds += run.seconds
        labels = {label: _add_backend(whole, run, label) for label in run.backends}
        rows: list[Finding | Result | Suspect] = [*run.findings, *run.results, *run.suspects]
        for row in rows:
            row.backend = labels.get(row.backend, row.backend)
        for finding in run.findings:
            findings[finding.id] = _best(findings.get(finding.id), finding)
        whole.results += run.results
        whole.suspects += run.suspects
        whole.problems += run.problems
        whole.unavailable.update(run.unavailable)
        if run.state != "finished":
            whole.notes.append(f"The run in {run.folder} did not finish.")
    whole.findings = list(findings.values())
    whole.unavailable = {k: v for k, v in whole.unavailable.items() if k not in whole.backends}
    whole.notes.append(f"Merged from {len(runs)} runs. A case that two of them ran counts twice.")
    return whole


def _add_backend(whole: Run, run: Run, label: str) -> str:
    """One name on another version or device is another row, so that no report misstates it."""
    backend = run.backends[label]
    for name in (label, f"{label} ({backend.version}, {backend.device})"):
        held = whole.backends.setdefault(name, backend)
        if (held.version, held.device) == (backend.version, backend.device):
            break
    if held is not backend:
        held.add(backend)
    return name


def _best(held: Finding | None, other: Finding) -> Finding:
    if held is None:
        return other
    best = min(
        held, other, key=lambda finding: (_WEIGHT.index(finding.status), order(finding.case))
    )
    best.sightings = held.sightings + other.sightings
    if held.case == other.case:
        best.agreement = {**held.agreement, **other.agreement}
    return best
