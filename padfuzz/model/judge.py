"""Hold an outcome against the oracle and the backend's contract."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from padfuzz.model import oracle, sample, support
from padfuzz.model.case import Case, value_range, weight_gradient_range, work
from padfuzz.model.observed import GRADIENTS
from padfuzz.model.ops import interpretations
from padfuzz.model.ops.base import Class, Reading, noise
from padfuzz.model.ops.interpretations import ANY, Interpretations, Rules
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.model.values import Array, dtype_of
from padfuzz_backends.contract import Contract


class Kind(StrEnum):
    WRONG_VALUES = "wrong-values"
    WRONG_SHAPE = "wrong-shape"
    WRONG_DTYPE = "wrong-dtype"
    WRONG_GRADIENT = "wrong-gradient"
    UNINITIALISED = "uninitialised"
    INPUT_MODIFIED = "input-modified"
    REFUSED = "refused"
    ACCEPTED_INVALID = "accepted-invalid"
    OUT_OF_BOUNDS = "out-of-bounds"
    CRASH = "crash"
    HANG = "hang"
    DIVERGENT = "divergent"  # sound, but not the usual reading
    UNREADABLE = "unreadable"  # only ever a suspect


WRONG_RESULTS = (
    *(Kind.WRONG_VALUES, Kind.WRONG_SHAPE, Kind.WRONG_DTYPE, Kind.WRONG_GRADIENT),
    *(Kind.UNINITIALISED, Kind.INPUT_MODIFIED),
)
FATAL = (Kind.CRASH, Kind.HANG)
KIND_OF_ENDING = {
    Ending.CRASH: Kind.CRASH,
    Ending.HANG: Kind.HANG,
    Ending.UNREADABLE: Kind.UNREADABLE,
}
_ENDS_A_WORKER = (Ending.CRASH, Ending.HANG)


@dataclass(slots=True)
class Trial:
    """A judged run of one case. `kind` is None unless it is a discrepancy."""

    case: Case
    outcome: Outcome
    kind: Kind | None = None
    interpretations: Interpretations = ()  # that the output took, where readings differ
    rules: Rules = ANY
    # For a discrepancy: identities of the cases that its worker ran, and how many came before it.
    earlier: tuple[list[bytes], int] | None = field(default=None, compare=False, repr=False)
    inherited: bool = False  # it is no regression from the baseline
    uncompared: bool = False  # and that is only because the baseline cannot run its case
    control: "Trial | None" = None  # a call that was made only to compare readings, if it failed
    # How well each diagnosis predicts it. Triage asks many times, and each answer runs the oracle.
    fits: dict[str, int] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def reading(self) -> str:
        return interpretations.words(self.interpretations)

    @property
    def fatal(self) -> bool:
        """Whether the case cost a worker."""
        return self.outcome.ending in _ENDS_A_WORKER

    @property
    def compared(self) -> bool:
        """Whether it gave an output to compare, or the refusal that a malformed call tests."""
        ending = self.outcome.ending
        return ending is Ending.OK or (ending is Ending.REFUSED and self.case.malformed)

    @property
    def passed(self) -> bool:
        """Whether it gave a right answer, or a refusal that the rules allow."""
        return self.kind is None and self.outcome.ending in (Ending.OK, Ending.REFUSED)


class Expected(NamedTuple):
    """What one output should be under one reading."""

    name: str  # the script's variable
    cells: Array
    slack: float | None = None  # None compares bits; after arithmetic a zero has no sign
    free: Array | None = None

    @property
    def kind(self) -> Kind:
        """What a failure is called when this output is the wrong one."""
        return Kind.WRONG_GRADIENT if self.name in GRADIENTS else Kind.WRONG_VALUES

    @property
    def noun(self) -> str:
        """What a report calls this output, if it is not `y`."""
        return GRADIENTS[self.name].noun if self.name in GRADIENTS else self.name

    def wrong(self, actual: Array) -> Array:
        if self.slack is None:
            return wrong_cells(actual, self.cells)
        with np.errstate(invalid="ignore"):
            near = (actual == self.cells) | (abs(actual.astype(float) - self.cells) <= self.slack)
        return np.asarray(~near if self.free is None else ~(near | self.free))

    def met_by(self, actual: Tensor | None) -> bool:
        if actual is None or actual.shape != self.cells.shape:
            return False
        if actual.data == self.cells.tobytes():
            return True
        array = actual.array()
        return array is not None and array.dtype == self.cells.dtype and not self.wrong(array).any()


def slack(case: Case, rules: Rules) -> float | None:
    """How far an element of `y` may be off. None if the case only copies, so that bits count."""
    return value_range(case, rules.winograd).slack if case.computes else None


def outputs(case: Case, reading: Reading, rules: Rules) -> Iterator[Expected]:
    """`y`, and then each extra output that is not open."""
    allowed = slack(case, rules)
    yield Expected("y", reading.y, allowed, reading.free)
    if reading.indices is not None:
        yield Expected("indices", reading.indices, 0, reading.indices < 0)
    if case.observe == "gradient" and (grad := oracle.gradient(case, reading)) is not None:
        yield Expected("grad", grad, _gradient_slack(case, grad, rules) if allowed else 0)
    if case.observed.of_weights and (found := oracle.weight_gradients(case, reading)):
        yield Expected("grad_w", found.weights, weight_gradient_range(case, rules.winograd).slack)
        if found.bias is not None:
            yield Expected("grad_b", found.bias, 0)  # a plain sum, which no transform rounds


def tensors(case: Case, reading: Reading, rules: Rules) -> dict[str, Tensor]:
    """The outputs of a backend that takes this reading."""
    return {each.name: Tensor.of(each.cells) for each in outputs(case, reading, rules)}


def _gradient_slack(case: Case, grad: Array, rules: Rules) -> float:
    # Shares of an average are rounded, and a wrong one is off by far more than this.
    rounded = 2**-18 * float(np.abs(grad).max(initial=7))
    weights = [op.largest_weight(case.dtype) for op in case.chain]
    rough = noise(case.dtype, work(case), 7 * math.prod(weights)) if rules.winograd else 0
    return max(rounded, min(rough, 0.25))


def wrong_cells(actual: Array, expected: Array) -> Array:
    """Where two arrays of one shape and dtype differ in their bits. All NaNs are equal."""
    if actual.dtype.kind == "c":
        parts = wrong_cells(actual.real, expected.real) | wrong_cells(actual.imag, expected.imag)
        return np.asarray(parts)
    bits = f"u{actual.itemsize}"
    differ = np.asarray(actual.view(bits) != expected.view(bits))
    with np.errstate(invalid="ignore"):
        return np.asarray(differ & ~((actual != actual) & (expected != expected)))


def judge(case: Case, outcome: Outcome, contract: Contract, cells: Array | None = None) -> Trial:
    """The verdict on an outcome. `cells` is the case's flat input, if the caller has it."""
    rules = support.rules(case, contract) if case.computes or contract.readings else ANY
    if outcome.stray:
        return Trial(case, outcome, Kind.OUT_OF_BOUNDS, (), rules)
    if outcome.ending is Ending.OK:
        kind, taken = compare(case, outcome, rules, cells)
        if taken and rules.diverges(taken):
            return Trial(case, outcome, Kind.DIVERGENT, taken, rules._replace(usual=True))
        return Trial(case, outcome, kind, taken, rules)
    if outcome.ending is Ending.REFUSED:
        kind = Kind.REFUSED if support.obligation(case, contract) else None
        return Trial(case, outcome, kind, (), rules)
    return Trial(case, outcome, KIND_OF_ENDING.get(outcome.ending), (), rules)


def compare(
    case: Case, outcome: Outcome, rules: Rules, cells: Array | None = None
) -> tuple[Kind | None, Interpretations]:
    """What is wrong with an output, and else the reading it took. `cells` replaces the input."""
    y = outcome.y
    assert y is not None
    if outcome.modified:
        return Kind.INPUT_MODIFIED, ()
    if case.category is Class.INVALID:
        return Kind.ACCEPTED_INVALID, ()
    if y.dtype != case.forms[-1].dtype:
        return Kind.WRONG_DTYPE, ()
    if (
        case.observe == "shape"
        and case.category is Class.ORDINARY
        and y.shape == case.forms[-1].shape
    ):
        return None, ()
    if case.observed.sampled:
        if y.shape != case.forms[-1].shape:
            return Kind.WRONG_SHAPE, ()
        wrong = wrong_cells(np.frombuffer(y.data, dtype_of(y.dtype)), sample.reading(case).y)
        return Kind.WRONG_VALUES if wrong.any() else None, ()
    kind = Kind.WRONG_SHAPE
    for reading in oracle.readings(case, cells, rules):
        if y.shape != reading.y.shape:
            continue
        if case.observe == "shape" or (not outcome.extras and y.data == reading.y.tobytes()):
            return None, reading.interpretations
        expected = outputs(case, reading, rules)
        if not next(expected).met_by(y):
            if kind is Kind.WRONG_SHAPE:
                kind = Kind.UNINITIALISED if outcome.unwritten else Kind.WRONG_VALUES
            continue
        unmet = _first_unmet(expected, outcome) if outcome.extras else None
        if unmet is None:
            return None, reading.interpretations
        kind = unmet.kind
    return kind, ()


def _first_unmet(extras: Iterable[Expected], outcome: Outcome) -> Expected | None:
    """The first of these extra outputs that the outcome has and gets wrong."""
    given = (each for each in extras if each.name in outcome.extras)
    return next((each for each in given if not each.met_by(outcome.extras[each.name])), None)


class Mismatch(NamedTuple):
    """A trial beside the sound readings, the nearest first."""

    readings: list[Reading]
    expected: list[Expected]  # for each, the output that is wrong, or else `y`
    actual: Array | None

    @property
    def wrong(self) -> Array | None:
        """The wrong cells, if the output has the right form."""
        first = self.expected[0]
        actual = self.actual
        alike = actual is not None and (actual.shape, actual.dtype) == (
            first.cells.shape,
            first.cells.dtype,
        )
        return first.wrong(actual) if alike and actual is not None else None


def mismatch(trial: Trial) -> Mismatch | None:
    """The expected and actual outputs side by side, or None if the case has no result."""
    case = trial.case
    outcome = trial.outcome
    if case.category is Class.INVALID:
        return None
    if case.observed.sampled:
        right = sample.reading(case)
        given = outcome.y
        cells = np.frombuffer(given.data, right.y.dtype) if given and given.data else None
        return Mismatch([right], [Expected("y", right.y)], cells)
    candidates = [_candidate(trial, one) for one in oracle.readings(case, rules=trial.rules)]
    candidates.sort(key=_distance)
    nearest = candidates[0].alone
    name = nearest.expected[0].name
    kept = [one for one in candidates if name in one.outputs]
    readings = [one.alone.readings[0] for one in kept]
    return Mismatch(readings, [one.outputs[name] for one in kept], nearest.actual)


def wrong_gradient(trial: Trial) -> str:
    """The name of the output that a `wrong-gradient` trial gets wrong."""
    found = mismatch(trial)
    assert found is not None
    return found.expected[0].name


class _Candidate(NamedTuple):
    """One reading that a trial may have been meant to take."""

    outputs: dict[str, Expected]
    alone: Mismatch  # the trial beside this reading only


def _candidate(trial: Trial, reading: Reading) -> _Candidate:
    case = trial.case
    outcome = trial.outcome
    expected = {each.name: each for each in outputs(case, reading, trial.rules)}
    extras = [each for name, each in expected.items() if name in outcome.extras]
    shown = expected["y"]
    if extras and shown.met_by(outcome.y):
        shown = _first_unmet(extras, outcome) or extras[0]
    tensor = outcome.output(shown.name)
    actual = tensor.array() if tensor and case.observe != "shape" else None
    return _Candidate(expected, Mismatch([reading], [shown], actual))


def _distance(candidate: _Candidate) -> tuple[bool, float]:
    """A reading under which `y` is right comes first, and then the one with fewest wrong cells."""
    wrong = candidate.alone.wrong
    return candidate.alone.expected[0].name == "y", math.inf if wrong is None else int(wrong.sum())
