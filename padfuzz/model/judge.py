"""Hold an outcome against the oracle and the backend's contract."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from padfuzz.model import oracle
from padfuzz.model.case import Case
from padfuzz.model.oracle import Class
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.model.values import Array, family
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
    CRASH = "crash"
    HANG = "hang"


FATAL = (Kind.CRASH, Kind.HANG)


@dataclass(slots=True)
class Trial:
    """A judged run of one case. `kind` is None unless it is a discrepancy."""

    case: Case
    outcome: Outcome
    kind: Kind | None = None
    reading: str = ""  # which sound reading the output took, where they differ

    @property
    def passed(self) -> bool:
        """It gave a right answer or a refusal that the rules allow."""
        return self.kind is None and self.outcome.ending in (Ending.OK, Ending.REFUSED)


def outside(case: Case, contract: Contract) -> str:
    """What the contract lacks for this case, or "" if the case is supported."""
    rank = len(case.shape)
    if case.mode not in contract.modes:
        return f"no {case.mode} mode"
    if case.route not in contract.routes:
        return f"no {case.route} route"
    if case.dtype not in contract.dtypes or case.dtype in contract.gaps.get(case.mode, ()):
        return f"no {case.dtype} in {case.mode} mode"
    if case.layout not in contract.layouts:
        return f"no {case.layout} layout"
    if not contract.min_rank <= rank <= contract.max_rank:
        return f"no rank {rank}"
    if case.mode in contract.batched:
        batch = max(1, rank - 3)
        if not 2 <= rank <= 5 or case.pads[:batch] != ((0, 0),) * batch:
            return f"{case.mode} pads only the last 1 to 3 axes, after 1 or 2 batch axes"
    for name, value in case.options:
        if value not in contract.options.get(name, (value,)):
            return f"no {name} {value}"
    return ""


def obligation(case: Case, contract: Contract) -> str:
    """The source that obliges a backend to accept this open case, or "" if it may refuse."""
    if case.window:
        return ""  # the operator has limits of its own
    axes = list(zip(case.shape, case.pads))
    crops = any(min(pair) < 0 for pair in case.pads)
    oversize = any(max(pair) > oracle.largest_pad(case.mode, n) for n, pair in axes)
    mixed = any(before * after < 0 for before, after in case.pads)
    # With nothing left of an axis, a mode that copies has nothing to go by.
    emptied = case.mode != "constant" and any(n and not n + b + a for n, (b, a) in axes)
    covered = {
        "all": True,
        "crop": crops and not (mixed or oversize or emptied),
        "oversize": oversize and not crops and 0 not in case.shape,
    }
    sources = (b.source for b in contract.binding if case.mode in b.modes and covered[b.cases])
    return next(sources, "")


def wrong_cells(actual: Array, expected: Array) -> Array:
    """Where two arrays of one shape and dtype differ in their bits. All NaNs are equal."""
    if actual.dtype.kind == "c":
        parts = wrong_cells(actual.real, expected.real) | wrong_cells(actual.imag, expected.imag)
        return np.asarray(parts)
    bits = f"u{actual.itemsize}"
    differ = np.asarray(actual.view(bits) != expected.view(bits))
    with np.errstate(invalid="ignore"):
        return np.asarray(differ & ~((actual != actual) & (expected != expected)))


def equal(actual: Tensor, expected: Array, arithmetic: bool = False) -> bool:
    """After arithmetic the sign of a zero depends on the order of the sum, so it is ignored."""
    if actual.shape != expected.shape:
        return False
    if actual.data == expected.tobytes():
        return True
    array = actual.array()
    if array is None or family(actual.dtype) not in ("float", "complex"):
        return False
    return bool((array == expected).all() if arithmetic else not wrong_cells(array, expected).any())


def judge(case: Case, outcome: Outcome, contract: Contract, cells: Array | None = None) -> Trial:
    """`cells` is the case's flat input, for a caller that has it already."""
    if outcome.ending is Ending.OK:
        return Trial(case, outcome, *compare(case, outcome, cells))
    if outcome.ending is Ending.REFUSED:
        category = oracle.classify(case)
        owed = category is Class.ORDINARY or (category is Class.OPEN and obligation(case, contract))
        return Trial(case, outcome, Kind.REFUSED if owed else None)
    fatal = {Ending.CRASH: Kind.CRASH, Ending.HANG: Kind.HANG}
    return Trial(case, outcome, fatal.get(outcome.ending))


def compare(case: Case, outcome: Outcome, cells: Array | None = None) -> tuple[Kind | None, str]:
    """What is wrong with an output, and else the reading it took. `cells` replaces the input."""
    y = outcome.y
    assert y is not None
    if outcome.modified:
        return Kind.INPUT_MODIFIED, ""
    if oracle.classify(case) is Class.INVALID:
        return Kind.ACCEPTED_INVALID, ""
    if y.dtype != case.dtype:
        return Kind.WRONG_DTYPE, ""
    if case.route == "shape-inference":
        return (None if y.shape == case.padded_shape else Kind.WRONG_SHAPE), ""
    kind = Kind.UNINITIALISED if outcome.unwritten else Kind.WRONG_VALUES
    for reading, origin in oracle.origins(case.shape, case.pads, case.mode):
        expected = oracle.output(case, origin, cells)
        if y.shape != expected.shape:
            return Kind.WRONG_SHAPE, ""
        if not equal(y, expected, arithmetic=bool(case.window)):
            continue
        grad = outcome.grad
        if grad is None or (
            grad.dtype == case.dtype and equal(grad, oracle.gradient(case, origin), arithmetic=True)
        ):
            return None, reading
        kind = Kind.WRONG_GRADIENT
    return kind, ""
