"""Find the diagnoses that survive an attempt to refute them."""

import functools
import random
from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.generate import near
from padfuzz.model import diagnosis, edit, features, values
from padfuzz.model.case import Case
from padfuzz.model.diagnosis import Diagnosis, Fit
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.order import order
from padfuzz_backends.contract import Contract

_JUDGED = (Kind.WRONG_VALUES, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT, Kind.ACCEPTED_INVALID)
_UPHELD = 0.7  # the share of wrong outputs that it must predict; a second fault may have the rest
_SCREENED = 8  # outputs, after which most mistakes are plainly wrong
_VARIED = 3  # settings of the operators that a diagnosis must predict, or it may be chance
_DRAWS_PER_REFUTER = 40  # since many draws are invalid, or open in a new way
# The chances with which a richer case has a larger stride or the like, and a new crop.
_GROWTH = 0.25
_NEW_CROP = 0.3


class Diagnosed(NamedTuple):
    diagnosis: Diagnosis | None
    trial: Trial  # the simplest one that it predicts


def suspected(trial: Trial) -> dict[Diagnosis, Fit]:
    """The mistakes that would account for one failure."""
    known = diagnosis.candidates(trial.case.names) if trial.kind in (*_JUDGED, Kind.REFUSED) else ()
    return {one: fit for one in known if (fit := one.fit(trial))}


def diagnose(trial: Trial, further: Sequence[Trial]) -> Diagnosed:
    """The best diagnosis, and the simplest trial that it predicts.

    A passing case refutes nothing: a fault may affect only some sizes or dtypes. Any other wrong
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
    nonempty = [other for other in failing if other.outcome.y and 0 not in other.outcome.y.shape]
    survivors = {
        one: (sum(fits), len([other for other in further if other.passed and one.fit(other)]))
        for one, fits in scores.items()
        if all(fits) and any(one.fit(other) >= Fit.SHAPE for other in nonempty)
    }
    if not survivors:
        return Diagnosed(None, trial)
    best = max(survivors, key=survivors.__getitem__)
    shown = [other for other in (trial, *failing) if best.fit(other) >= Fit.SHAPE]
    return Diagnosed(best, min(shown, key=lambda other: order(other.case)))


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
        right = len([fit for fit in fits if fit >= Fit.SHAPE])
        # A mistake that says nothing about most outputs is still held to a third of them.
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
    for turn in range(_DRAWS_PER_REFUTER * count):
        other = _richer(case, rng, turn, "crop" in allowed)
        if len(case.chain) > 1 and turn % 2:  # what joins the operators must vary too
            other = near.redrawn(case, rng)
        if turn % 4 > 1 and (revealing := [one for op in case.chain for one in op.revealing_data]):
            other = other.but(data=rng.choice(revealing))
        if special:
            specials = values.specials(case.dtype)
            for at in edit.fills(other):
                other = edit.with_fill(other, at, rng.choice((case.value, *specials[-6:])))
            if turn % 2:
                other = other.but(data=tuple(rng.sample(specials, len(specials))))
        if near.usable(other, contract, case) and features.openings(other) <= allowed:
            found[other] = None
        if len(found) == count:
            break
    sweep = _with_each_special_value(case) if special else []
    usable = [other for other in sweep if near.usable(other, contract, case)]
    return [other for other in (*found, *usable[:count]) if other != case]


def _with_each_special_value(case: Case) -> list[Case]:
    """As its data if it has values of its own, and else as each fill."""
    specials = values.specials(case.dtype)
    if not isinstance(case.data, str):
        return [case.but(data=(value,)) for value in specials]
    return [edit.with_fill(case, at, value) for at in edit.fills(case) for value in specials]


def _richer(case: Case, rng: random.Random, turn: int, crops: bool) -> Case:
    """With larger and more varied numbers. Successive turns take different sorts of change."""
    odd_turn = turn % 2 == 1
    if turn % 3 == 2:
        rank = len(case.shape)
        case = edit.with_new_axis(case, rng.choice((0, rank, min(2, rank))), 3)
    slack = rng.choice((0, 0, 3, 6))
    changes = {}
    for number, now in edit.numbers(case).items():
        place = number.place
        if number.is_size and not now and not odd_turn:
            changes[number] = 0
        elif number.is_size:
            changes[number] = now + rng.choice((0, 1, 2, 4, 5))
            if place.axis >= -2:  # only the last two, so that the case stays small
                changes[number] += slack
        elif place.side is None:  # not a pad
            counts_channels = place.axis == 0
            grow = rng.random() < _GROWTH and not counts_channels
            changes[number] = now + 1 if grow else now
        elif now:
            step = rng.choice((0, 1, 2, 3))
            changes[number] = now + step if now > 0 else now - step
        elif crops and rng.random() < _NEW_CROP:
            changes[number] = rng.choice((-1, -2))
        else:
            changes[number] = rng.choice((0, 0, 1, 2))
    # Some contracts pad only the last axes, and some operators take no pads beside auto_pad.
    # So an even turn changes the pads of the last few axes alone.
    for number in list(changes):
        if number.place.side is not None and -number.place.axis > turn % 5:
            rng.random()  # unused, but a fault's diagnosis, and so its id, depends on the draws
            if not odd_turn:
                del changes[number]
    return edit.with_numbers(case, changes)
