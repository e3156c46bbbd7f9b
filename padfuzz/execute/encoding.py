"""Encode a case for a worker, and decode the worker's reply."""

from typing import Any

from padfuzz.model import sample
from padfuzz.model.case import Case
from padfuzz.model.outcome import Ending, Outcome, Stray, Tensor

Frame = tuple[Any, bytes]  # a header and its data


def is_last(frame: Frame) -> bool:
    """Whether it says that a forked worker has ended."""
    return frame[0] is not None and frame[0][0] == "ended"


def encode(case: Case, data: bytes) -> tuple[Any, ...]:
    """The fields of a Job, and then those of an Order."""
    forms = case.forms
    call = (case.shape, case.dtype, *case.padding, case.layout)
    steps = tuple([op.step(x, y) for op, x, y in zip(case.chain, forms, forms[1:])])
    observed = case.observed
    order = (call, case.options, (steps, observed.asks_for), data, *forms[-1])
    return (*order, sample.probes(case).tobytes()) if observed.sampled else order


def decode(case: Case, reply: Frame) -> Outcome:
    header, blob = reply
    if header is None:  # one output, of the expected shape and dtype
        return Outcome(Ending.OK, "", Tensor(*case.forms[-1], blob))
    if header[0] == "refused":
        return Outcome(Ending.REFUSED, header[1], accident=header[2], site=header[3])
    if header[0] == "stray":
        return Outcome(Ending.OK, stray=Stray(*header[1:]))
    if header[0] == "chain":
        return Outcome(Ending.OK, chain=header[1], tag=header[2])
    if header[0] != "ok":
        return Outcome(Ending(header[0]), header[1])
    _, outputs, modified, tag = header
    tensors = {}
    start = 0
    for name, (shape, dtype, size) in zip(case.output_names, outputs):
        tensors[name] = Tensor(tuple(shape), dtype, blob[start : start + size])
        start += size
    y = tensors.pop("y")
    return Outcome(Ending.OK, y=y, extras=tensors, modified=modified, tag=tag)
