"""Find the diagnoses that survive an attempt to refute them."""

import functools
import random
from collections.abc import Sequence

from padfuzz.generate import near
from padfuzz.model import diagnosis, edit, features, values
from padfuzz.model.case import Case
from padfuzz.model.diagnosis import Diagnosis, Fit
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.order import order
from padfuzz_backends.contract import Contract

_JUDGED = (Kind.WRONG_VALUES, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT, Kind.ACCEPTED_INVALID)
_UPHELD = 0.7
_SCREENED = 8  # outputs, after which most mistakes are plainly wrong
_VARIED = 3  # settings of the operators that a diagnosis must predict, or it may be chance


def suspected(trial: Trial) -> dict[Diagnosis, Fit]:
    """The mistakes that would account for one failure."""
    known = diagnosis.candidates(trial.case.names) if trial.kind in (*_JUDGED, Kind.REFUSED) else ()
    return {one: fit for one in known if (fit := one.fit(trial))}


def diagnose(trial: Trial, further: Sequence[Trial]) -> tuple[Diagnosis | None, Trial]:
    """The best diagnosis, and the simplest trial that it predicts.

    A passing case refutes nothing: a fault may strike only some sizes or dtypes. Any other wrong
    output does, where the mistake would show.
    """
    scores = {one: [fit] for one, fit in suspected(trial).items()}
    failing = [other for other in further if other.kind in _JUDGED]
    # Rounding cannot depend on anything but the value, so here a passing value does refute.
    blank = edit.with_plain_values(trial.case)
    controls = [t for t in further if t.passed and edit.with_plain_values(t.case) == blank]
    for one, fits in scores.items():
        for other in failing:
            # Where the mistake would make no difference, a failure is some other fault's.
            if all(fits) and ((fit := one.fit(other)) or one.shows(other.case)):
                fits.append(fit)
        if one.name == "precision-lost" and not all(map(one.fit, controls)):
            fits.append(Fit.NONE)
    # An empty output fits too many mistakes to confirm any.
    telling = [other for other in failing if other.outcome.y and 0 not in other.outcome.y.shape]
    survivors = {
        one: (sum(fits), sum(bool(one.fit(other)) for other in further if other.passed))
        for one, fits in scores.items()
        if all(fits) and any(one.fit(other) >= Fit.SHAPE for other in telling)
    }
    if not survivors:
        return None, trial
    best = max(survivors, key=survivors.__getitem__)
    shown = [other for other in (trial, *failing) if best.fit(other) >= Fit.SHAPE]
    return best, min(shown, key=lambda other: order(other.case))


def upheld(trial: Trial, failing: Sequence[Trial], current: Diagnosis) -> Diagnosis | None:
    """The diagnosis, or a better one, that predicts most of these wrong outputs.

    Those that it misses are left to be found as a second fault.
    """
    outputs = [other for other in (trial, *failing) if other.kind in _JUDGED]

    @functools.cache
    def share(one: Diagnosis) -> float:
        fits = [one.fit(other) for other in outputs[:_SCREENED]]
        if fits.count(Fit.NONE) < _SCREENED - 1:
            fits += [one.fit(other) for other in outputs[_SCREENED:]]
        right = sum(fit >= Fit.SHAPE for fit in fits)
        return right / max(right + fits.count(Fit.NONE), len(fits) / 3, 1)

    rivals = [one for one, fit in suspected(trial).items() if fit >= Fit.SHAPE]
    best = current if share(current) == 1 else max([current, *rivals], key=share)
    return best if share(best) >= _UPHELD and _varied(best, outputs) else None


def _varied(one: Diagnosis, failing: Sequence[Trial]) -> bool:
    """Whether it predicts wrong outputs under several pads or windows."""
    settings = {
        tuple(sorted(n for op in trial.case.chain for n in op.numbers().values() if n))
        for trial in failing
        if one.fit(trial) >= Fit.SHAPE
    }
    return len(settings) >= _VARIED


def refuters(case: Case, contract: Contract, count: int) -> list[Case]:
    """Richer cases of the same sort, on which mistakes that agree on `case` come apart."""
    rng = random.Random(0)  # the same case always gets the same diagnosis
    allowed = features.openings(case)
    special = not case.computes and not (case.data == "ramp" and edit.plain_fills(case))
    found: dict[Case, None] = {}
    for turn in range(40 * count):
        other = _richer(case, rng, turn, "crop" in allowed)
        if case.chain[1:] and turn % 2:  # what joins the operators must vary too
            other = near.redrawn(case, rng)
        if turn % 4 > 1 and (telling := [one for op in case.chain for one in op.revealing_data]):
            other = other.but(data=rng.choice(telling))
        if special:
            specials = values.specials(case.dtype)
            for at in edit.fills(other):
                other = edit.with_fill(other, at, rng.choice((case.value, *specials[-6:])))
            other = (
                other.but(data=tuple(rng.sample(specials, len(specials)))) if turn % 2 else other
            )
        if near.usable(other, contract, case) and features.openings(other) <= allowed:
            found[other] = None
        if len(found) == count:
            break
    sweep = [
        case.but(data=(value,))
        for value in values.specials(case.dtype)
        if not isinstance(case.data, str)
    ]
    sweep = sweep or [
        edit.with_fill(case, at, v) for at in edit.fills(case) for v in values.specials(case.dtype)
    ]
    usable = [other for other in sweep if special and near.usable(other, contract, case)]
    return [other for other in (*found, *usable[:count]) if other != case]


def _richer(case: Case, rng: random.Random, turn: int, crops: bool) -> Case:
    if turn % 3 == 2:
        case = edit.with_new_axis(
            case, rng.choice((0, len(case.shape), min(2, len(case.shape)))), 3
        )
    changes, slack = {}, rng.choice((0, 0, 3, 6))
    for number, now in edit.numbers(case).items():
        if number[0] == edit.SIZE:
            filled = now or turn % 2
            changes[number] = (
                now + rng.choice((0, 1, 2, 4, 5)) + slack * (number[1][1] > -3) if filled else 0
            )
        elif number[1][2] is None:  # not a pad
            changes[number] = now + (rng.random() < 0.25 and number[1][1] != 0)
        elif now:
            changes[number] = now + rng.choice((0, 1, 2, 3)) * (1 if now > 0 else -1)
        else:
            changes[number] = rng.choice((-1, -2) if crops and rng.random() < 0.3 else (0, 0, 1, 2))
    # Some contracts pad only the last axes, and some operators take no pads beside auto_pad.
    kept = {
        n: v
        for n, v in changes.items()
        if n[1][2] is None or -n[1][1] <= turn % 5 or rng.random() < turn % 2
    }
    return edit.with_numbers(case, kept)
