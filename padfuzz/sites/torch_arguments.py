"""The arguments of a live torch call as plain values. Reading them leaves no mark on a trace.

Importing this module imports torch.
"""

# ruff: noqa: SLF001 (torch has no public way to do this)

import contextlib
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Form
from padfuzz.sites import torch_calls
from padfuzz.sites.torch_calls import Call

_SYMBOLIC = "it was traced with symbolic sizes or values"


class Read(NamedTuple):
    call: Call
    layout: str  # of the input


def pads(live: Call) -> bool:
    """Whether a call pads. Raises BadInput if that depends on a symbolic value."""
    given = live.arguments
    with torch._C.DisableTorchFunction(), _tracer_paused():
        deciding = {key: _plain(given[key]) for key in torch_calls.DECIDING if key in given}
    return torch_calls.pads(Call(live.name, deciding))


def read(live: Call) -> Read:
    """`live` holds the program's own tensors. Raises BadInput if it has no concrete arguments."""
    given = live.arguments
    with torch._C.DisableTorchFunction(), _tracer_paused():
        plain = {key: _plain(value) for key, value in given.items() if key != "input"}
        x = given["input"]
        return Read(Call(live.name, {**plain, "input": _form(x)}), _layout(x))


@contextlib.contextmanager
def _tracer_paused() -> Iterator[None]:
    """While torch.jit.trace is on, each size that is read is a tensor, and joins the graph."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if value is None or isinstance(value, str | numbers.Number):
        return value
    if isinstance(value, torch.Tensor) and value.ndim == 0:  # such as a size under torch.jit.trace
        if type(value) not in (torch.Tensor, torch.nn.Parameter):
            raise BadInput(_SYMBOLIC)
        return value.item()
    return _form(value)


def _form(tensor: Any) -> Form:
    if not isinstance(tensor, torch.Tensor):
        raise BadInput(_SYMBOLIC)
    if tensor.is_nested:
        raise BadInput("a nested tensor has no one shape")
    # Making a number of a symbolic size would fix that size in the program that is exported.
    if not all(isinstance(size, int) for size in tensor.shape):
        raise BadInput(_SYMBOLIC)
    return Form(tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."))


def _layout(x: Any) -> str:
    if x.layout is not torch.strided:
        return "contiguous"
    strides = x.stride()
    if not all(isinstance(stride, int) for stride in strides):
        raise BadInput(_SYMBOLIC)
    if x.is_contiguous():
        return "contiguous"
    if x.ndim > 2 and _channels_last(x.shape, strides):
        return "channels-last"
    return "broadcast" if 0 in strides else "strided"


def _channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Worked out here, since a call of `movedim` would join a graph that is being traced."""
    step = 1
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if shape[axis] > 1 and strides[axis] != step:
            return False
        step *= shape[axis]
    return True
