"""Decide whether a shrunk discrepancy is a cause that is already known."""

from collections.abc import Sequence

from padfuzz.model import edit
from padfuzz.model.case import Case, operator_alone
from padfuzz.model.judge import Kind
from padfuzz.triage.cause import Cause, is_slip, symptom, wording
from padfuzz.triage.inquiry import Inquiry
from padfuzz.triage.models import BY_TEXT
from padfuzz.triage.order import OPEN_TRAITS, traits

_CONTENT = {"dtype", "values", "layout"}


def kin(inquiry: Inquiry, causes: Sequence[Cause]) -> Cause | None:
    """The cause that the inquiry's fault belongs to, or None if it is a new one.

    Shrinking steered clear of every known cause. So the case is new if it needs something that
    those next to it do not, and theirs if it only marks a gap in a measured trigger.
    """
    needs = inquiry.needs()
    adjacent = [cause for cause in causes if any(c is cause for c in inquiry.blocked.values())]
    for cause in causes:
        if _same(inquiry, needs, cause, any(c is cause for c in adjacent)):
            return cause
    flat = None if inquiry.models else inquiry.flattens_into()
    # It must owe its failure to the same sort of pad, or any simple fault would swallow it.
    if flat and flat in causes and traits(flat.case) & OPEN_TRAITS and needs & OPEN_TRAITS:
        return flat
    # Two known faults at once give an output that neither predicts.
    both = [cause for cause in causes if cause.outline.holds(inquiry.trial.case)]
    theirs = frozenset().union(*(traits(cause.case) for cause in both))
    compound = len(both) > 1 and not inquiry.models and is_slip(inquiry.trial) and needs <= theirs
    return both[0] if compound else None


def operator_kin(inquiry: Inquiry, causes: Sequence[Cause]) -> Cause | None:
    """The known slip of the same operator, if a few runs show that shrinking would end there."""
    case = inquiry.trial.case
    if inquiry.cheap or inquiry.models or not (case.window and is_slip(inquiry.trial)):
        return None
    plain = edit.with_plain_values(case)
    cause = next((cause for cause in causes if _same_operator(plain, cause)), None)
    if cause is None:
        return None
    ways_out = (
        edit.with_route(plain, "pad"),
        edit.without_pads(plain),
        edit.with_axes(plain, [(n, max(b, 0), max(a, 0)) for n, b, a in edit.axes_of(plain)]),
    )
    others = [other for other in ways_out if other != plain and not other.flaw()]
    same, *simpler = inquiry.runner.trials([plain, *others])
    return cause if is_slip(same) and not any(trial.kind for trial in simpler) else None


def _same(inquiry: Inquiry, needs: frozenset[str], cause: Cause, adjacent: bool) -> bool:
    trial, theirs = inquiry.trial, traits(cause.case)
    same_mode = trial.case.mode in cause.modes
    alike = symptom(trial) == cause.symptom
    # A flaky case is not shrunk, so its data may be beside the point.
    seen = edit.with_plain_values(trial.case) if inquiry.flaky else trial.case
    if is_slip(trial) and not inquiry.models and _same_operator(seen, cause):
        return True
    if inquiry.flaky or cause.flaky:
        return inquiry.flaky and cause.flaky and (alike or same_mode)
    if inquiry.models:
        names = {BY_TEXT[text].name for text in cause.models} - {"wrong-mode"}
        shared = any(model.text in cause.models or model.name in names for model in inquiry.models)
        if shared:
            return same_mode or adjacent
    # A narrow corner of a fault without a name may happen to fit a model, so these rules go on.
    if alike and not cause.models:
        # The same call in a plainer dtype or spelling is theirs.
        twins = [cause.case, *(case for case, owner in inquiry.blocked.items() if owner is cause)]
        if _call(trial.case) in map(_call, twins) and not (needs - theirs) & _CONTENT:
            return True
        if same_mode and traits(trial.case) == theirs and not inquiry.models:
            return True
        if adjacent and needs <= theirs:
            return True
        # The same check, met for the same reason through another spelling.
        same_check = cause.wording and wording(trial) == cause.wording
        if same_mode and same_check and theirs and theirs <= traits(trial.case):
            return True
    if not (same_mode and is_slip(trial) and cause.slip):
        return False
    if cause.outline.holds(trial.case):
        if alike and trial.kind is Kind.UNINITIALISED:
            return True  # which sizes and dtypes leave a cell unwritten is up to the copy loop
        # Code that is wrong on ordinary cases owes us no tidy behaviour on the open ones.
        return needs <= theirs | OPEN_TRAITS | ({"empty"} if "invalid" in needs else set())
    return adjacent and not cause.models and needs <= theirs


def _call(case: Case) -> tuple[object, ...]:
    return case.shape, case.pads, case.mode, case.route, case.window


def _same_operator(case: Case, cause: Cause) -> bool:
    """An operator picks its algorithm by sizes that no trigger describes, and one that reads stray
    memory is right whenever that memory happens to hold zeros."""
    same = case.window and _operation(case) == _operation(cause.case)
    return bool(same) and cause.slip and case.mode in cause.modes


def _operation(case: Case) -> tuple[object, ...]:
    values = {"values"} if case.route != "conv" else set()  # it has no fill, and is linear
    return case.route, operator_alone(case), traits(case) & (OPEN_TRAITS | values)
