"""Whether each model of a check ships on each backend.

It is worked out from what decides the exit status, so the two cannot disagree: the status is 0
only if no model fails or is left unjudged anywhere, and any other status has a cell that says why.
"""

from enum import StrEnum

from padfuzz.model.finding import Finding
from padfuzz.model.result import Problem, Run, Verdict, WholeRun, WholeVerdict


class Shipping(StrEnum):
    SHIPS = "ships"
    DOES_NOT_SHIP = "does not ship"
    NOT_JUDGED = "could not be judged"
    NOT_RUN = "not run"  # it was not asked to, as a default backend that lacks an operator


def verdicts(run: Run) -> dict[str, dict[str, Shipping]]:
    """By model, and then by backend. Empty unless the run checked models."""
    return {
        model: {label: _verdict(run, model, label) for label in run.backends}
        for model in run.models
    }


def whole_runs(run: Run, model: str, label: str) -> list[WholeRun]:
    return [one for one in run.whole if (one.model, one.backend) == (model, label)]


def findings_on(run: Run, model: str, label: str) -> list[Finding]:
    """The findings of a backend that affect a model. One that names no model may affect any."""
    found = []
    for finding in run.findings:
        models = {one.model for one in finding.affects}
        models |= {one.model for one in run.whole if one.finding == finding.id}
        if finding.backend == label and (model in models or not models):
            found.append(finding)
    return found


def _verdict(run: Run, model: str, label: str) -> Shipping:
    whole = whole_runs(run, model, label)
    if any(map(run.fails, findings_on(run, model, label))) or any(one.fails_run for one in whole):
        return Shipping.DOES_NOT_SHIP
    if run.state != "finished" or any(suspect.backend == label for suspect in run.suspects):
        return Shipping.NOT_JUDGED
    if any(_concerns(problem, model, label) for problem in run.problems):
        return Shipping.NOT_JUDGED
    if any(one.verdict is WholeVerdict.UNDECIDED for one in whole):
        return Shipping.NOT_JUDGED
    return Shipping.SHIPS if _was_tested(run, model, label) else Shipping.NOT_RUN


def _concerns(problem: Problem, model: str, label: str) -> bool:
    return problem.model in ("", model) and (label in problem.backends or not problem.backends)


def _was_tested(run: Run, model: str, label: str) -> bool:
    """Whether a backend ran every site, or the whole of a model that has none."""
    sites = [site for site in run.sites if site.model == model and label in site.verdicts]
    if not sites:
        return any(one.verdict is not WholeVerdict.NOT_RUN for one in whole_runs(run, model, label))
    return all(site.verdicts[label] != Verdict.NOT_RUN for site in sites)
