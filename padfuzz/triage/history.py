"""Failures that need earlier calls: stale state, or a worker that another call has damaged."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from padfuzz.model import edit
from padfuzz.model.case import Case, from_identity
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops import Pad
from padfuzz.model.signature import symptom
from padfuzz.triage.shrink import shrink
from padfuzz.triage.steps import BackendInfo, Steps, once

_MOST_EARLIER = 50  # calls in a repro
_BISECTIONS = 150  # runs to drop earlier calls, each of which takes a fresh worker
_SHRUNK = 3  # of the earlier calls
_SUFFIX_LENGTHS = (1, 4, 32, 512)  # the latest calls are the likeliest cause, and the cheapest
# A failure that comes by chance gets through the first runs now and then, but not the last ones.
_FIRST_RUNS = 2
_LAST_RUNS = 3
_LAST_RUNS_FORKED = 10
_SETTINGS = ("data", "layout", "observe", "options")


def alike(trial: Trial, other: Trial) -> bool:
    """Whether two failures have one symptom. All crashes do, as a damaged worker dies anyhow."""
    crashes = all(one.fatal and symptom(one).kind != Kind.HANG for one in (trial, other))
    return crashes or symptom(trial) == symptom(other)


def with_earlier(
    backend_info: BackendInfo, trial: Trial, hints: Sequence[Case]
) -> Steps[Trial | None]:
    """The failure with as few of its worker's earlier cases as make it come every time.

    `hints` are other cases that need earlier calls.
    """
    history, count = trial.earlier or ([], 0)
    most = EFFORT[backend_info.pace].earlier_calls
    lengths = dict.fromkeys(min(length, count, most) for length in (*_SUFFIX_LENGTHS, count))
    suffixes = (list(map(from_identity, history[count - length : count])) for length in lengths)
    guesses = (following(hint, trial.case).after for hint in hints)
    for source in (guesses, suffixes):
        for earlier in source:
            if (yield from _fails(trial, earlier, _FIRST_RUNS)):
                kept = yield from _fewest(trial, list(earlier))
                if len(kept) > _MOST_EARLIER:
                    return None
                times = _LAST_RUNS_FORKED if backend_info.forks else _LAST_RUNS
                return (yield from _fails(trial, kept, times))
    return None


def _fails(trial: Trial, earlier: Sequence[Case], times: int = 1) -> Steps[Trial | None]:
    """The trial after these earlier calls, if it fails alike each time."""
    if not earlier:
        return None
    again = None
    for _ in range(times):
        again = yield from once(trial.case.but(after=tuple(earlier)), short_timeout=hangs(trial))
        if not alike(again, trial):
            return None
    # A run with a short timeout proves no hang, so the outcome of the first run stands.
    return replace(again, outcome=trial.outcome) if again and again.outcome.early else again


def alone(trial: Trial) -> Trial:
    """The trial with the earlier calls left out of its case."""
    return replace(trial, case=trial.case.alone) if trial.case.after else trial


def hangs(trial: Trial) -> bool:
    return symptom(trial).kind == Kind.HANG


def _fewest(trial: Trial, cases: list[Case]) -> Steps[list[Case]]:
    """Delta debugging: drop stretches of the earlier calls, long ones first."""
    size = (len(cases) + 1) // 2
    budget = _BISECTIONS
    while size and len(cases) > 1 and budget:
        at = 0
        while at < len(cases) and budget:
            budget -= 1
            rest = cases[:at] + cases[at + size :]
            if (yield from _fails(trial, rest)):
                cases = rest
            else:
                at += size
        size = min((size + 1) // 2, (len(cases) + 1) // 2) if size > 1 else 0
    return cases


def following(model: Case, case: Case) -> Case:
    """`case`, after the earlier calls that `model` has.

    An earlier call with the geometry of `model` gets that of `case`, but keeps its own settings.
    """
    if not model.after:
        return case
    return case.but(after=tuple(_follower(earlier, model, case) for earlier in model.after))


def _follower(earlier: Case, model: Case, case: Case) -> Case:
    if (earlier.names, edit.numbers(earlier)) != (model.names, edit.numbers(model)):
        return earlier
    other = case.alone
    if earlier.dtype != model.dtype:
        other = edit.with_dtype(other, earlier.dtype)
    own = {k: v for k in _SETTINGS if (v := getattr(earlier, k)) != getattr(model, k)}
    if "data" in own and other.dtype != earlier.dtype:
        own["data"] = edit.with_dtype(earlier, other.dtype).data
    if case.names == model.names:
        other = _with_differing_choices(other, earlier, model)
    other = other.but(**own)
    return earlier if other.validation_error() else other


def _with_differing_choices(case: Case, earlier: Case, model: Case) -> Case:
    """`case`, with each mode, other choice and fill in which `earlier` differs from `model`."""
    for at, op in enumerate(earlier.chain):
        retyped = op.retyped(earlier.dtype, case.dtype) if case.dtype != earlier.dtype else op
        for name in op.choices:
            if getattr(op, name) != getattr(model.chain[at], name):
                case = edit.with_op(case, at, case.chain[at].but(**{name: getattr(op, name)}))
        differs = at in edit.fills(earlier) and repr(op) != repr(model.chain[at])
        if differs and at in edit.fills(case) and isinstance(retyped, Pad):
            case = edit.with_fill(case, at, retyped.value)
    return case


def simplified(trial: Trial) -> Steps[Trial]:
    """Make each earlier call as like the failing one as it can be, or else as small."""

    def fails(at: int, other: Case) -> Steps[bool]:
        nonlocal trial
        after = trial.case.after
        again = yield from _fails(trial, (*after[:at], other, *after[at + 1 :]))
        trial = again or trial
        return bool(again)

    last = trial.case.alone
    for at in range(min(len(trial.case.after), _SHRUNK)):
        for name in _SETTINGS:
            earlier = trial.case.after[at]
            other = earlier.but(**{name: getattr(last, name)})
            fitting = name != "data" or last.dtype == other.dtype
            if other != earlier and fitting and not other.validation_error():
                yield from fails(at, other)
        if edit.numbers(trial.case.after[at]) != edit.numbers(last):
            yield from shrink(trial.case.after[at], functools.partial(fails, at))
    return trial
