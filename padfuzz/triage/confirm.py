"""Find out what it takes to see a failure again: nothing, several tries, or earlier calls."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from padfuzz.model import edit
from padfuzz.model.case import Case, from_identity, threads
from padfuzz.model.judge import Kind, Trial
from padfuzz.triage.bench import Bench
from padfuzz.triage.minimise import Minimiser
from padfuzz.triage.symptom import sort

_MOST_EARLIER = 50  # calls in a repro
_BISECTIONS = 150


@dataclass(frozen=True)
class Confirmation:
    trial: Trial  # with the earlier calls in its case, if it needs some
    failed: int
    runs: int

    @property
    def tries(self) -> int:
        """The runs that it takes to be fairly sure that a case passes."""
        return 1 if self.failed == self.runs else min(math.ceil(6 * self.runs / self.failed), 60)


def confirm(bench: Bench, lead: Trial, hints: Sequence[Case] = ()) -> Confirmation | None:
    """None if it was no failure after all. `hints` are other cases that need earlier calls."""
    case = lead.case
    # A case that has sat out its whole limit once need not do so again.
    patient = lead.outcome.early or sort(lead) != Kind.HANG
    first = bench.run([case], fresh=True, patient=patient)[0]
    if lead.outcome.early and not first.kind:
        return None
    if (
        not first.kind
        and not case.after
        and threads(case) == 1
        and (later := _after_others(bench, lead, hints))
    ):
        return Confirmation(later, 1, 1)
    cheap = case.extent < 4096 or threads(case) > 1  # a race needs size, and many tries
    quick = bench.pace == "fast" and cheap and not (lead.fatal and first.kind)
    count = 7 if quick else int(sort(lead) != Kind.HANG)
    trials = [first, *bench.run([case] * count)]
    for more in (22, 300) if quick else (3,):
        if sum(not trial.kind for trial in trials) and sum(bool(t.kind) for t in trials) < 6:
            trials += bench.run([case] * more)
    failed = [
        trial
        for trial in trials
        if trial.kind and (sort(trial) == sort(lead) or not trial.outcome.early)
    ]
    best = first if first.kind and patient else lead if first.kind or not failed else failed[0]
    return Confirmation(best, 1 + len(failed), 1 + len(trials))


def _after_others(bench: Bench, lead: Trial, hints: Sequence[Case]) -> Trial | None:
    """The lead with as few of its worker's earlier cases as make it fail every time."""

    def fails(earlier: Sequence[Case], times: int = 1) -> Trial | None:
        trials = bench.run([lead.case._but(after=tuple(earlier))] * times) if earlier else []
        return trials[0] if trials and all(sort(trial) == sort(lead) for trial in trials) else None

    history, count = lead.earlier or ([], 0)
    most = {"fast": count, "medium": 256, "slow": 16}[bench.pace]
    lengths = dict.fromkeys(min(length, count, most) for length in (1, 4, 32, 512, count))
    suffixes = (list(map(from_identity, history[count - length : count])) for length in lengths)
    guesses = (following(hint, lead.case).after for hint in hints)
    for source in (guesses, suffixes):
        for earlier in source:
            if fails(earlier) and fails(earlier):
                kept = _fewest(list(earlier), lambda some: bool(fails(some)))
                # A failure that comes by chance would get this far now and then, but no further.
                surely = (
                    fails(kept, 10 if bench.restarts_quickly else 3)
                    if len(kept) <= _MOST_EARLIER
                    else None
                )
                if surely and sort(lead) == Kind.HANG:
                    return replace(surely, outcome=lead.outcome)
                return surely
    return None


def _fewest(cases: list[Case], fails: Callable[[Sequence[Case]], bool]) -> list[Case]:
    """Drop runs of cases, long ones first."""
    size, budget = (len(cases) + 1) // 2, _BISECTIONS
    while size and len(cases) > 1 and budget:
        at = 0
        while at < len(cases) and budget:
            budget -= 1
            rest = cases[:at] + cases[at + size :]
            if rest and fails(rest):
                cases = rest
            else:
                at += size
        size = min((size + 1) // 2, (len(cases) + 1) // 2) if size > 1 else 0
    return cases


def following(model: Case, case: Case) -> Case:
    """`case` after the calls that `model` needs. One that was like `model` stays like the case."""
    return case._but(after=tuple(_follower(earlier, model, case) for earlier in model.after))


def _follower(earlier: Case, model: Case, case: Case) -> Case:
    if (earlier.names, edit.numbers(earlier)) != (model.names, edit.numbers(model)):
        return earlier
    other = case._but(after=())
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
        ):
            other = edit.with_fill(other, at, vars(ours)["value"])
    other = other._but(**own)
    return earlier if other.flaw() else other


def simplify_earlier(bench: Bench, trial: Trial) -> Trial:
    """Make each earlier call as like the failing one as it can be, or else as small."""
    best = trial

    def fails(at: int, other: Case) -> bool:
        nonlocal best
        after = (*best.case.after[:at], other, *best.case.after[at + 1 :])
        again = bench.run([best.case._but(after=after)])[0]
        if same := sort(again) == sort(trial):
            best = replace(again, outcome=trial.outcome) if again.outcome.early else again
        return same

    for at in range(min(len(trial.case.after), 3)):
        last = best.case._but(after=())
        for name in ("data", "layout", "observe", "options"):
            earlier = best.case.after[at]
            other = earlier._but(**{name: getattr(last, name)})
            if (
                other != earlier
                and (name != "data" or last.dtype == other.dtype)
                and not other.flaw()
            ):
                fails(at, other)
        if edit.numbers(best.case.after[at]) != edit.numbers(last):
            Minimiser(best.case.after[at], functools.partial(fails, at), thorough=False).run()
    return best
