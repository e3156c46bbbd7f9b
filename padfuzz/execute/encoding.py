"""Encode a case or a model for a worker, and decode the worker's reply."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from padfuzz.model import sample
from padfuzz.model.case import Case
from padfuzz.model.outcome import Ending, Outcome, Stray, Tensor
from padfuzz.model.values import Array
from padfuzz_backends import wire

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


def encode_model(model: bytes, feeds: Mapping[str, Array]) -> bytes:
    arrays = [(name, x.dtype.name, x.shape, x.tobytes()) for name, x in feeds.items()]
    return wire.pack([model, *arrays])


def decode(case: Case, reply: Frame) -> Outcome:
    header, blob = reply
    if header is None:  # one output, of the expected shape and dtype
        return Outcome(Ending.OK, "", Tensor(*case.forms[-1], blob))
    return _outcome(reply, case.output_names)


def decode_model(reply: Frame) -> Outcome:
    """A model's outputs are named y, y1, y2 and so on."""
    names = itertools.chain(["y"], (f"y{at}" for at in itertools.count(1)))
    outcome = _outcome(reply, names)
    for tensor in outcome.tensors:
        if tensor.array() is None:
            return Outcome(Ending.ERROR, f"an output of dtype {tensor.dtype} cannot be read")
    return outcome


def _outcome(reply: Frame, output_names: Iterable[str]) -> Outcome:
    header, blob = reply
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
    for name, (shape, dtype, size) in zip(output_names, outputs):
        tensors[name] = Tensor(tuple(shape), dtype, blob[start : start + size])
        start += size
    y = tensors.pop("y", None)
    return Outcome(Ending.OK, y=y, extras=tensors, modified=modified, tag=tag)
