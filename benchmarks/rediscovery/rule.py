"""When a failure counts as a known fault. No fault has a rule of its own."""

from dataclasses import dataclass

from padfuzz.execute.runner import Runner
from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.values import family

from .faults import Fault

_WRONG_OUTPUTS = (
    Kind.WRONG_VALUES,
    Kind.UNINITIALISED,
    Kind.WRONG_SHAPE,
    Kind.WRONG_GRADIENT,
    Kind.ACCEPTED_INVALID,
)


class NotReproduced(Exception):
    """The fault's own case does not tell its bad release from its good one."""


def traits(case: Case) -> frozenset[str]:
    """What sets a case apart from an everyday pad of float32."""
    special = features.openings(case) & {"crop", "oversize", "invalid"}
    special |= {"empty"} if 0 in case.shape else set()
    if 0 in case.forms[-1].shape:  # an empty output is one trait, whether or not a crop made it so
        special = special - {"crop"} | {"empty"}
    return special if case.dtype == "float32" else special | {family(case.dtype).lstrip("u")}


def with_a_cell_left(case: Case) -> Case:
    """A lone pad, one cell longer on each axis that it crops to nothing."""
    sizes = zip(case.shape, case.forms[-1].shape)
    shape = tuple(n + 1 if n and not left else n for n, left in sizes)
    return edit.with_chain(case, case.chain, shape)


def subject(case: Case) -> tuple[str, ...]:
    """What is observed, and of which operators. A Pad before a window may shrink into it."""
    return case.observe, *(name for name in case.names if name != "pad")


def symptom(trial: Trial) -> str:
    """The kind of failure, with a refusal's type of exception. Triage has no say in it."""
    outcome = trial.outcome
    if trial.kind is Kind.UNINITIALISED:
        return Kind.WRONG_VALUES  # whether a stray read lands on poisoned memory is chance
    if outcome.runaway:
        return Kind.HANG  # and so is the limit that a runaway loop meets first
    if outcome.stray:
        return " ".join([Kind.OUT_OF_BOUNDS, *outcome.stray])
    if trial.kind is Kind.REFUSED:
        return f"refused {outcome.message.partition(':')[0]}"
    return trial.kind or ""


def is_wrong_output(trial: Trial) -> bool:
    """Whether the output is wrong, or the refusal is a side effect of a wrong one."""
    return trial.kind in _WRONG_OUTPUTS or (trial.kind is Kind.REFUSED and trial.outcome.accident)


@dataclass(frozen=True)
class Target:
    """A fault as its own case shows it on the bad release."""

    fault: Fault
    seen: Trial
    bad: Runner
    good: Runner | None

    @classmethod
    def of(cls, fault: Fault, bad: Runner, good: Runner | None) -> "Target":
        target = cls(fault, bad.trial(fault.case), bad, good)
        if not target.seen.kind:
            raise NotReproduced("its case does not fail on the bad release")
        if not target.absent_from_good(fault.case):
            raise NotReproduced("its case does not pass on the good release")
        return target

    def is_reported_by(self, finding: Finding) -> bool:
        """The strict rule, for padfuzz: a minimal case has only the traits its fault needs."""
        own = self.fault.case
        case = finding.case
        if subject(case) != subject(own) or (finding.conditions and finding.conditions.mixed):
            return False
        if self.fault.operator:  # such an operator has too many faults for traits to tell apart
            alike = symptom(self.bad.trial(case)) == symptom(self.seen)
            return alike and finding.predicts(own) and self.absent_from_good(case)
        if case.mode != own.mode:
            # One finding covers all the modes that its trigger names.
            others = (other for other in edit.other_choices(case) if other.mode == own.mode)
            case = next(others, case)
            if case.mode != own.mode or not finding.predicts(case):
                return False
        if traits(case) != traits(own) and case.is_single_pad:
            case = with_a_cell_left(case)  # any crop shrinks to one that leaves nothing
        if traits(case) != traits(own):
            return False
        if (finding.kind is Kind.HANG) != (symptom(self.seen) == Kind.HANG):
            return False  # spares a timeout
        # A confirmed hang has already sat out its timeout in a fresh worker.
        confirmed = finding.kind is Kind.HANG and case == finding.case
        alike = confirmed or symptom(self.bad.trial(case)) == symptom(self.seen)
        return alike and self.absent_from_good(case)

    def could_show_in(self, case: Case) -> bool:
        own = self.fault.case
        return (case.mode, subject(case)) == (own.mode, subject(own)) and traits(case) >= traits(
            own
        )

    def is_exposed_by(self, case: Case) -> bool:
        """The lenient rule, for baselines: unshrunk cases have more traits and vaguer symptoms."""
        trial = self.bad.trial(case.but(options=self.fault.case.options))
        alike = symptom(trial) == symptom(self.seen) or all(
            map(is_wrong_output, (trial, self.seen))
        )
        return alike and self.absent_from_good(trial.case)

    def absent_from_good(self, case: Case) -> bool:
        return self.good is None or self.good.trial(case).passed
