"""Simpler calls that may be to blame for a failure, such as one operator of its chain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.triage import huge
from padfuzz.triage.fault import Fault
from padfuzz_backends.contract import ML_DTYPES, Contract

_ALIGNING_FACTOR = 16  # times the first axis, so that an aligned input ends at the guard page


class Part(NamedTuple):
    case: Case
    any_symptom: bool = True  # it is to blame however it fails, and not only if it fails alike


def parts(trial: Trial, faults: Sequence[Fault], contract: Contract) -> Iterator[Part]:
    """In the order in which they are tried."""
    case = trial.case
    refused = trial.kind is Kind.REFUSED
    if case.observed.expensive:
        yield from map(Part, huge.everyday(case))
        return
    if case.after:
        yield Part(case.alone, any_symptom=False)
        return
    yield from map(Part, (*edit.parts(case), *edit.unquantised(case)))
    for part in edit.parts(case):  # the operator before it may have made the data that it fails on
        yield from (Part(part.but(data=data)) for data in part.chain[0].revealing_data)
    if refused and case.dtype in ML_DTYPES:
        # Those types take another path into a library, which wraps its errors in other words.
        yield Part(edit.with_dtype(case, "float32"))
    if refused and case.options:
        # Without its options, a call reaches the same check on another path, or in other words.
        yield Part(case.but(options=()))
    if case.observed.backward:
        yield Part(case.but(observe="values"))
    if case.observed.of_weights:
        yield from _with_input_gradient(trial)
    if len(case.chain) > 1:
        yield from _with_known_options(trial, faults)
    elif case.computes and (case.mode != "constant" or refused):
        # An operator's own padding is the Pad's if it has a mode, or if one check refuses both.
        yield Part(edit.padding_alone(case), any_symptom=case.mode != "constant")
    if trial.kind is Kind.OUT_OF_BOUNDS and case.layout != "contiguous" and case.shape:
        first = edit.size_of(-len(case.shape))
        longer = edit.with_numbers(case, {first: _ALIGNING_FACTOR * case.shape[0]})
        control = longer.but(layout="contiguous")
        if near.usable(control, contract, case):
            yield Part(control)


def _with_input_gradient(trial: Trial) -> Iterator[Part]:
    """The backward passes of inputs that may be to blame for a failure in that of weights."""
    case = trial.case
    after = case.trained + 1
    if after < len(case.chain):  # the convolution gets its upstream gradient from these
        yield Part(edit.part(case, after, len(case.chain)).but(observe="gradient"))
    if trial.kind is not Kind.WRONG_GRADIENT:
        # One call often gives both gradients, so its error or crash is one bug.
        yield Part(case.but(observe="gradient"), any_symptom=False)


def _with_known_options(trial: Trial, faults: Sequence[Fault]) -> Iterator[Part]:
    """The parts of a chain, with the options that a fault with this symptom needs."""
    case = trial.case
    for fault in faults:
        if fault.case.options and fault.shows(trial):
            options = tuple(sorted({**dict(case.options), **dict(fault.case.options)}.items()))
            for part in edit.parts(case):
                if part.names == fault.case.names:
                    yield Part(part.but(options=options), any_symptom=False)
