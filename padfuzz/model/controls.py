"""A backend agrees with itself: where a case has several readings, it takes the same one twice."""

from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial, compare
from padfuzz_backends.contract import Contract


def control(trial: Trial, contract: Contract) -> tuple[Case, str] | None:
    """The plainer call whose reading this one must share, and words for it."""
    case = trial.case
    levels = contract.options.get("optimiser", ())
    if case.observe == "shape":
        return case.but(observe="values"), "when it runs the model"
    if "off" in levels and dict(case.options).get("optimiser", levels[0]) != "off":
        return edit.with_option(case, "optimiser", "off"), "with its optimiser off"
    return None


def held_to(trial: Trial, other: Trial, words: str) -> Trial:
    """The trial, judged by the reading that its control took."""
    if other.kind or not other.interpretations or other.interpretations == trial.interpretations:
        return trial
    rules = trial.rules._replace(held=trial.rules.held | set(other.interpretations), control=words)
    kind, _ = compare(trial.case, trial.outcome, rules)
    return (
        Trial(trial.case, trial.outcome, kind, trial.interpretations, rules, trial.earlier)
        if kind
        else trial
    )
