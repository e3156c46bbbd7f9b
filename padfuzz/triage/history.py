"""Failures that need earlier calls: stale state, or a worker that another call has damaged."""

from collections.abc import Sequence
from dataclasses import replace

from padfuzz.model import edit
from padfuzz.model.case import Case, from_identity
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops import Pad
from padfuzz.model.signature import symptom
from padfuzz.triage.minimise import Minimiser, reply
from padfuzz.triage.steps import BackendInfo, Steps, once

_MOST_EARLIER = 50  # calls in a repro
_BISECTIONS = 150
_SHRUNK = 3  # of the earlier calls


def alike(trial: Trial, other: Trial) -> bool:
    """How a damaged worker dies is chance."""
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
    lengths = dict.fromkeys(min(length, count, most) for length in (1, 4, 32, 512, count))
    suffixes = (list(map(from_identity, history[count - length : count])) for length in lengths)
    guesses = (following(hint, trial.case).after for hint in hints)
    for source in (guesses, suffixes):
        for earlier in source:
            if (yield from _fails(trial, earlier, 2)):
                kept = yield from _fewest(trial, list(earlier))
                if len(kept) > _MOST_EARLIER:
                    return None
                # A failure that comes by chance would get this far now and then, but no further.
                return (yield from _fails(trial, kept, 10 if backend_info.forks else 3))
    return None


def _fails(trial: Trial, earlier: Sequence[Case], times: int = 1) -> Steps[Trial | None]:
    again = None
    for _ in range(times if earlier else 0):
        again = yield from once(trial.case.but(after=tuple(earlier)), short_timeout=hangs(trial))
        if not alike(again, trial):
            return None
    # A hasty run proves no hang, and the first one did.
    return replace(again, outcome=trial.outcome) if again and again.outcome.early else again


def alone(trial: Trial) -> Trial:
    """The trial with the earlier calls left out of its case."""
    return replace(trial, case=trial.case.alone) if trial.case.after else trial


def hangs(trial: Trial) -> bool:
    return symptom(trial).kind == Kind.HANG


def _fewest(trial: Trial, cases: list[Case]) -> Steps[list[Case]]:
    """Drop runs of cases, long ones first."""
    size, budget = (len(cases) + 1) // 2, _BISECTIONS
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
    """`case` after the calls that `model` needs. One that was like `model` stays like the case."""
    if not model.after:
        return case
    return case.but(after=tuple(_follower(earlier, model, case) for earlier in model.after))


def _follower(earlier: Case, model: Case, case: Case) -> Case:
    if (earlier.names, edit.numbers(earlier)) != (model.names, edit.numbers(model)):
        return earlier
    other = case.alone
    if earlier.dtype != model.dtype:
        other = edit.with_dtype(other, earlier.dtype)
    own = {
        k: v
        for k in ("data", "layout", "observe", "options")
        if (v := getattr(earlier, k)) != getattr(model, k)
    }
    if "data" in own and other.dtype != earlier.dtype:
        own["data"] = edit.with_dtype(earlier, other.dtype).data
    for at, op in enumerate(earlier.chain if case.names == model.names else ()):
        ours = op.retyped(earlier.dtype, other.dtype) if other.dtype != earlier.dtype else op
        for name in op.choices:
            if getattr(op, name) != getattr(model.chain[at], name):
                other = edit.with_op(other, at, other.chain[at].but(**{name: getattr(op, name)}))
        if (
            at in edit.fills(earlier)
            and repr(op) != repr(model.chain[at])
            and at in edit.fills(other)
            and isinstance(ours, Pad)
        ):
            other = edit.with_fill(other, at, ours.value)
    other = other.but(**own)
    return earlier if other.validation_error() else other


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
        for name in ("data", "layout", "observe", "options"):
            earlier = trial.case.after[at]
            other = earlier.but(**{name: getattr(last, name)})
            fitting = name != "data" or last.dtype == other.dtype
            if other != earlier and fitting and not other.validation_error():
                yield from fails(at, other)
        if edit.numbers(trial.case.after[at]) != edit.numbers(last):
            attempts = Minimiser(trial.case.after[at], thorough=False).attempts()
            case = next(attempts, None)
            while case:
                case = reply(attempts, (yield from fails(at, case)))
    return trial
