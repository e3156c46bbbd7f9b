"""See a running program's calls of torch's padding operators, without changing its results.

A TorchFunctionMode is handed every call of torch's API in its thread. It has two side effects,
which are undone here. Some modules leave their fast path while any mode is active, and a mode is
switched off inside the function that it was handed, so it misses the pad in `torch.stft`.

Importing this module imports torch, which has no public way to look at its stack of modes.
"""

# ruff: noqa: SLF001 (torch has no public way to do this)

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from padfuzz.sites import torch_calls

# Takes an operator's name, and the arguments, keywords and result of a call that torch accepted.
Listener = Callable[[str, Sequence[Any], Mapping[str, Any], Any], None]

# The functions of torch.nn.functional that have other names than their operators.
_OPERATORS = {"unfold": "im2col", "fold": "col2im", "grid_sample": "grid_sampler"}
# torch's Python functions that call a padding operator.
_PAD_INSIDE = (
    torch.stft,
    torch.Tensor.stft,
    torch.nn.functional.local_response_norm,
    torch.nn.functional.multi_head_attention_forward,
    torch.nn.functional.lp_pool1d,
    torch.nn.functional.lp_pool2d,
    getattr(torch.nn.functional, "lp_pool3d", None),  # old releases lack it
)
_CHECKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
_torch_has_torch_function = torch.overrides.has_torch_function
_in_dynamo = getattr(torch.compiler, "is_dynamo_compiling", lambda: False)  # old releases lack it


@contextlib.contextmanager
def watching(listener: Listener) -> Iterator[None]:
    """Watch this thread, and the threads that start inside the block."""
    profile = threading.getprofile()

    def enter_in_thread(*event: object) -> None:
        sys.setprofile(profile)
        _Mode(listener).__enter__()  # a mode belongs to one thread

    with contextlib.ExitStack() as stack:
        if hasattr(torch.compiler, "set_stance"):  # compiled code makes no calls that could be seen
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        # This is never undone, since a thread keeps its mode after the block.
        torch.overrides.has_torch_function = _has_torch_function
        stack.enter_context(_Mode(listener))
        threading.setprofile(enter_in_thread)
        stack.callback(threading.setprofile, profile)
        yield


class _Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self._listener = listener

    def __torch_function__(self, func: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        if _in_dynamo():  # it would trace padfuzz's code into the graph
            return func(*args, **keywords)
        # A subclass of Tensor must still be handed the call that the program made.
        if func in _PAD_INSIDE and all(kind is torch.Tensor for kind in kinds):
            with self:
                return _without_checks(func)(*args, **keywords)
        result = func(*args, **keywords)  # a call that torch refuses is not one to test
        if name := _operator(func):
            self._listener(name, args, keywords, result)
        return result


def _has_torch_function(arguments: Any) -> bool:
    """What torch would answer if padfuzz were not watching.

    TransformerEncoder and MultiheadAttention ask this before they take their fast paths, which
    give other values at masked positions.
    """
    if _in_dynamo():
        return bool(_torch_has_torch_function(arguments))
    modes = torch.overrides._get_current_function_mode_stack()
    if modes and all(isinstance(mode, _Mode) for mode in modes):
        with contextlib.ExitStack() as stack:
            for _ in modes:
                stack.enter_context(torch.overrides._pop_mode_temporarily())
            return bool(_torch_has_torch_function(arguments))
    return bool(_torch_has_torch_function(arguments))


# TorchScript must compile a call of it as it does a call of torch's own.
torch.jit._builtins._register_builtin(_has_torch_function, "aten::has_torch_function")


@functools.cache
def _without_checks(function: types.FunctionType) -> types.FunctionType:
    """A copy that runs its body. The original would hand the call back to the mode for ever."""
    names = dict(function.__globals__)
    for check in _CHECKS:
        names[check] = lambda *arguments: False
    copy = types.FunctionType(
        function.__code__, names, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _operator(func: Any) -> str:
    """Its name, if it can pad. An ATen overload is called, say, "conv2d.padding"."""
    name = str(getattr(func, "__name__", "")).partition(".")[0]
    return _operator_named(name, str(getattr(func, "__module__", "")))


@functools.cache
def _operator_named(name: str, module: str) -> str:
    if module == "torch.nn.functional":
        name = _OPERATORS.get(name, name)
    return name if torch_calls.parameters(name) else ""
