"""The one test of whether two failures have the same cause."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any

from padfuzz.generate import near
from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.diagnosis import Fit
from padfuzz.model.errors import OutOfTime
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.trigger import Clause, Trigger, can_show
from padfuzz.triage.cause import Cause
from padfuzz.triage.inquiry import Inquiry
from padfuzz.triage.minimise import plainer
from padfuzz.triage.symptom import names_a_check, sort, stray, symptom, zeroed

_WALKED = {"fast": 60, "medium": 12, "slow": 6}
_BY_CHANCE = 0.2  # the share of cases that may pass because a wrong cell holds the right value


class Sameness(Enum):
    SAME, DIFFERENT, UNKNOWN = range(3)


def same_cause(a: Cause, b: Inquiry, mapped: Trigger | None = None) -> Sameness:
    """Two failures share a cause if the cases between them fail with their damage.

    Those cases mix the two, and keep all that the two have in common. Of two faults, the mixes
    that lack what either needs will pass. A fault with no short trigger, or one that shows stray
    memory, has holes in its region, so there it is enough that `b` borders on that region.
    `mapped` is `b`'s own trigger, once that is known.
    """
    first, second = a.case._but(after=()), b.trial.case
    if first.names != second.names or bool(a.case.after) != bool(b.whole.case.after):
        return Sameness.DIFFERENT

    def alike(trial: Trial) -> bool:
        named = a.diagnosis is not None
        return bool(trial.kind) and (
            a.resembles(trial) or (not named and sort(trial) == sort(a.trial))
        )

    try:
        if not alike(b.trial) or (not a.diagnosis and not b.same_fault(b.trial)):
            return Sameness.DIFFERENT
        if not a.diagnosis and sort(a.trial) == sort(b.trial) and not _modes_alike(a, b):
            return Sameness.DIFFERENT
        # A trigger that was mapped among invalid calls says nothing of a valid one.
        speaks = b.trial.kind is not Kind.ACCEPTED_INVALID or a.kind is Kind.ACCEPTED_INVALID
        if first == second or (mapped and mapped.exact and speaks and mapped.holds(first)):
            return Sameness.SAME
        if _only_respelt(a, b):
            return Sameness.SAME
        # Where a mistake leads to a call with no one result, anything may come of it.
        astray = a.diagnosis and a.diagnosis.fit(b.trial) is Fit.ALLOWS
        holes = (
            astray
            or not a.trigger.exact
            or (mapped and not mapped.exact)
            or (stray(a.trial) and stray(b.trial))
        )
        if holes and any(_broken(clause, second) <= 1 for clause in a.trigger.clauses):
            return Sameness.SAME
        # One check that stops both is more than a likeness.
        one_check = symptom(b.trial) in a.symptoms and names_a_check(b.trial)
        if (holes or one_check) and _adjoins(a, b, alike, any_setting=one_check):
            return Sameness.SAME
        unlike = not a.diagnosis and {zeroed(a.trial), zeroed(b.trial)} == {True, False}
        return Sameness.DIFFERENT if mapped or unlike else _walk(a, b, alike)
    except OutOfTime:
        return Sameness.UNKNOWN


def borders(a: Cause, b: Inquiry) -> bool:
    """Whether `b` lies in `a`'s region or next to it, whatever its damage."""
    near_it = any(_broken(clause, b.trial.case) <= 1 for clause in a.trigger.clauses)
    return (
        near_it or a.trigger.holds(b.trial.case) or _adjoins(a, b, lambda trial: bool(trial.kind))
    )


def _broken(clause: Clause, case: Case) -> float:
    """How many conditions a case breaks, if it keeps one that is more than a mode or a type."""
    met = {c: Clause(clause.ops, (c,)).holds(case, blind=True) for c in clause.conditions}
    telling = any(
        kept and relation not in ("in", "not in") and value is not False
        for (_, relation, value), kept in met.items()
    )
    return sum(not kept for kept in met.values()) if telling else math.inf


def _only_respelt(a: Cause, b: Inquiry) -> bool:
    """Whether `b`, spelt as `a` is, lies inside `a` and gives the very same wrong output."""
    case, y = b.trial.case._but(options=a.case.options), b.trial.outcome.y
    if y is None or case == b.trial.case or case.flaw() or not a.trigger.holds(case):
        return False
    (trial,) = _run(b, [case])
    return bool(trial and trial.outcome.y == y)


def _modes_alike(a: Cause, b: Inquiry) -> bool:
    return a.trial.outcome.y is None or b.modes_alike(a.case.mode)


def _run(b: Inquiry, cases: Sequence[Case]) -> list[Trial | None]:
    """Here the failures of known causes count too. None stands for a crash that was expected."""
    b.run(cases)
    return [b.seen.get(case) for case in cases]


def _adjoins(
    a: Cause, b: Inquiry, alike: Callable[[Trial], bool], any_setting: bool = False
) -> bool:
    case = b.trial.case
    steps = [*near.steps(case), *(other for other in plainer(case) if other.mode == case.mode)]
    steps += itertools.chain(*near.settings(case, b.bench.contract)) if any_setting else ()
    inside = [
        c
        for c in steps
        if near.usable(c, b.bench.contract, case) and a.trigger.holds(c, blind=True)
    ]
    trials = _run(b, inside[: _WALKED[b.bench.pace]])
    return any(
        alike(trial) if trial else a.would_end_a_worker(c) for c, trial in zip(inside, trials)
    )


def _walk(a: Cause, b: Inquiry, alike: Callable[[Trial], bool]) -> Sameness:
    ends, contract = (a.case._but(after=()), b.trial.case), b.bench.contract
    shared = _shared(*ends)
    most = 8 if b.dear else _WALKED[b.bench.pace]
    kind, walked, passed = b.trial.kind or a.kind, 0, 0
    for case in _between(*ends):
        if case in ends or not near.usable(case, contract, max(ends, key=lambda end: end.extent)):
            continue
        if not (can_show(a.kind, case, ends[0]) and can_show(kind, case, ends[1]) and shared(case)):
            continue
        if a.diagnosis and not a.diagnosis.shows(case):
            continue
        (trial,) = _run(b, [case])
        passed += bool(trial and trial.passed)
        walked += alike(trial) if trial else a.would_end_a_worker(case)
        if walked + passed == most:
            break
    if passed > _BY_CHANCE * (walked + passed):
        return Sameness.DIFFERENT
    return Sameness.SAME if walked or _adjoins(a, b, alike) else Sameness.UNKNOWN


def _shared(first: Case, second: Case) -> Callable[[Case], bool]:
    """A test of whether a case has all that two cases have in common."""
    tests: list[tuple[int | None, Any, Callable[[Any], bool]]] = []
    for _, at, feature in features.every(first.names):
        one, other = (features.measure(case, at, feature) for case in (first, second))
        if isinstance(one, bool | str):
            # What both lack is left free, or nothing could lie between them.
            if one == other and one is not False:
                tests.append((at, feature, one.__eq__))
        elif feature.periodic and 1 < min(one, other) != max(one, other) and (one - other) % 4 == 0:
            period = (one - other) & -(one - other)
            tests.append((at, feature, lambda n, one=one, period=period: (n - one) % period == 0))  # type: ignore[misc]
        else:
            tests.append((at, feature, range(min(one, other), max(one, other) + 1).__contains__))
    return lambda case: all(
        test(features.measure(case, at, feature)) for at, feature, test in tests
    )


def _between(first: Case, second: Case) -> Iterator[Case]:
    """Mixtures of two cases of one chain, each once."""
    rng, seen = random.Random(0), set()
    extra = abs(len(first.shape) - len(second.shape))
    lead = first.chain[0].lead
    rank = max(len(first.shape), len(second.shape))
    ends = []
    for case in (first, second):
        while len(case.shape) < rank:
            case = edit.with_new_axis(case, lead, 1)
        ends.append(case)
    numbers = [edit.numbers(end) for end in ends]
    for _ in range(600):
        base, other = rng.sample(ends, 2)
        mixed = {}
        for number in numbers[0].keys() & numbers[1].keys():
            low, high = sorted(found[number] for found in numbers)
            mixed[number] = low, high
        case = edit.with_numbers(
            base,
            {
                n: rng.choice((*pair, rng.randint(*pair)))
                for n, pair in sorted(mixed.items(), key=repr)
            },
        )
        case = _mixed_choices(case, other, rng)
        for _ in range(rng.randint(0, extra)):
            case = edit.without_axis(case, lead)
        if case not in seen:
            seen.add(case)
            yield case


def _mixed_choices(case: Case, other: Case, rng: random.Random) -> Case:
    if rng.random() < 0.5:
        case = edit.with_dtype(case, other.dtype)
    if rng.random() < 0.5:
        case = case._but(data=edit.with_dtype(other, case.dtype).data)
    case = case._but(**{k: getattr(other, k) for k in ("layout", "observe") if rng.random() < 0.5})
    for name in sorted({name for name, _ in (*case.options, *other.options)}):
        if rng.random() < 0.5:
            case = edit.with_option(case, name, dict(other.options).get(name))
    for at, theirs in enumerate(other.chain):
        for name in theirs.choices:
            if rng.random() < 0.5 and not case.flaw():
                op = case.chain[at].choosing(case.forms[at], name, getattr(theirs, name))
                case = edit.with_op(case, at, op)
    for at in edit.fills(case) if case.dtype == other.dtype else ():
        if at in edit.fills(other) and rng.random() < 0.5:
            case = edit.with_fill(case, at, vars(other.chain[at])["value"])
    return case
