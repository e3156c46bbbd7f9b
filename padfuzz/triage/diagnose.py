"""Find the wrong models that survive an attempt to refute them."""

from collections.abc import Callable, Sequence

from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.triage.models import MODELS, Fit, Model
from padfuzz.triage.order import order

_OUTPUTS = (Kind.WRONG_VALUES, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT, Kind.ACCEPTED_INVALID)


def diagnose(
    trial: Trial, refuters: Sequence[Case], run: Callable[[Case], Trial | None]
) -> tuple[list[Model], Trial, bool]:
    """The best models, the simplest trial that they predict, and whether every model is refuted.

    `run` gives None for a case that says nothing, such as one that another fault explains. A
    passing case refutes nothing: a fault may strike only some sizes or dtypes. Any other wrong
    output does.
    """
    scores = {model: [fit] for model in MODELS if (fit := model.fit(trial))}
    if not scores:
        return [], trial, True
    further = [other for case in refuters if (other := run(case))]
    failing = [other for other in further if other.kind in _OUTPUTS]
    # Rounding cannot depend on anything but the value, so here a passing value does refute.
    twins = [t for t in further if t.passed and _blank(t.case) == _blank(trial.case)]
    for model, fits in scores.items():
        fits += [model.fit(other) for other in failing]
        if model.name == "precision-lost" and not all(map(model.fit, twins)):
            fits.append(Fit.NONE)
    # An empty output fits too many models to confirm any.
    telling = [other for other in failing if other.outcome.y and 0 not in other.outcome.y.shape]
    survivors = {
        model: (sum(fits), sum(bool(model.fit(other)) for other in further if other.passed))
        for model, fits in scores.items()
        if all(fits) and any(model.fit(other) >= Fit.SHAPE for other in telling)
    }
    if not survivors:
        return [], trial, not any(map(all, scores.values()))
    best = [model for model, score in survivors.items() if score == max(survivors.values())]
    shown = [other for other in (trial, *failing) if best[0].fit(other) >= Fit.SHAPE]
    return best, min(shown, key=lambda other: order(other.case)), False


def _blank(case: Case) -> Case:
    return case._but(value=0, data="ramp")
