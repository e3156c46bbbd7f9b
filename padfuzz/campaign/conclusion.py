"""End a search: put its results in order, and name what was asked for and not tested."""

from collections.abc import Sequence

from padfuzz.campaign import asked
from padfuzz.campaign.session import own_errors
from padfuzz.campaign.state import BackendState
from padfuzz.generate.scope import Aim
from padfuzz.model.result import Problem, Run
from padfuzz.report.text import either


def conclude(run: Run, states: Sequence[BackendState], named: bool, aim: Aim) -> None:
    # Which backend started or answered first is chance, and must not show in the reports.
    labels = list(dict.fromkeys([*(state.spec.label for state in states), *run.backends]))
    run.backends = {label: run.backends[label] for label in labels if label in run.backends}
    run.findings.sort(key=lambda finding: labels.index(finding.backend))
    run.suspects.sort(key=lambda suspect: labels.index(suspect.backend))
    for state in states:
        if state.contract is not None:
            run.unavailable.pop(state.spec.label, None)  # a worker that joined later had it
        else:
            why = state.failure or "it did not start in the time given"
            run.unavailable.setdefault(state.spec.label, why)
    if run.state == "interrupted":
        return
    run.problems += own_errors(run)
    if named:
        idle = (
            _why_idle(run, state) or _untested(run, state, aim)
            for state in states
            if not state.abandoned
        )
        run.problems += [Problem(3, why) for why in idle if why]
    elif not any(state.compared for state in states):
        run.problems.append(Problem(3, "no backend compared anything"))
    tested = {name for backend in run.backends.values() for name in backend.tested}
    if (missing := sorted(asked.names(aim) - tested)) and not run.problems:
        run.problems.append(Problem(3, f"no backend compared a case with {either(missing)}"))
    for state in states:
        if state.unchecked:
            _report_unchecked(run, state)


def _report_unchecked(run: Run, state: BackendState) -> None:
    entries = "1 corpus entry" if state.unchecked == 1 else f"{state.unchecked} corpus entries"
    why = f"{state.spec.label}: no time was left to check {entries}; `padfuzz replay` does"
    if any(map(run.fails, run.findings)):  # a finding is the more urgent news
        run.notes.append(f"{why}.")
    else:
        run.problems.append(Problem(3, why))


def _untested(run: Run, state: BackendState, aim: Aim) -> str:
    if state.contract is None:
        return ""
    label = state.spec.label
    missing = asked.wanted(state.contract, aim) - set(run.backends[label].tested)
    if asked.PADDING in missing:
        return f"{label} compared no case that pads anything"
    return f"{label} compared no case with {either(sorted(missing))}" if missing else ""


def _why_idle(run: Run, state: BackendState) -> str:
    """Why the backend compared no case. It is "" if it did, or if a finding explains that."""
    label = state.spec.label
    if state.compared or any(f.backend == label and run.fails(f) for f in run.findings):
        return ""
    if label in run.unavailable:
        why = run.unavailable[label]
    elif run.backends[label].errors:
        return ""  # that is a problem of its own
    elif asked.only_refusals(run.backends[label].tested):
        return ""
    elif state.quota == 0 and not run.backends[label].attempted:
        why = "it has no case of the sort asked for"
    elif run.backends[label].discrepancies.suspects or not run.backends[label].attempted:
        why = "it gave no result in the time given"
    else:
        why = "every case was refused, unsupported or skipped"
    return f"{label} compared nothing: {why}"
