"""Write the padding calls of each architecture to calls.jsonl, at their real sizes.

    python -m tools.suite.capture

It needs torch, torchvision, timm and transformers. `padfuzz record` would not do here, since it
scales calls down, and keeps a pad apart from the window that reads it.
"""

import inspect
import json
from typing import Any

import torch

from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Form
from padfuzz.sites import torch_calls
from tools.suite import architectures
from tools.suite.models import CALLS_FILE

_FUNCTIONAL_NAMES = {"unfold": "im2col", "fold": "col2im"}


class Capture(torch.overrides.TorchFunctionMode):
    """Keeps each call that pads. A window that reads a pad's output is kept with that pad."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[dict[str, Any]] = []
        self._padded: object = None  # the output of the last call, if that was a pad

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if getattr(func, "__module__", "") == "torch.nn.functional":
            name = _FUNCTIONAL_NAMES.get(name, name)
        if torch_calls.parameters(name):
            result = func(*args, **kwargs)
            self._note(name, args, kwargs, result)
            return result
        if inspect.isfunction(func) and func.__module__.endswith("functional"):
            with self:  # such as torch.stft, which pads
                return torch.overrides.redispatch_function(func, types, args, kwargs)
        return func(*args, **kwargs)

    def _note(self, name: str, args: Any, kwargs: Any, result: object) -> None:
        keywords = {key: _plain(value) for key, value in kwargs.items()}
        call = torch_calls.call(name, [_plain(value) for value in args], keywords)
        try:
            x, fields = torch_calls.operator(call)
        except BadInput:
            return  # padfuzz has no such operator
        padded = self._padded
        self._padded = None
        if fields["op"] == "pad":
            if any(map(any, fields["pads"])):
                self.calls.append({"shape": x.shape, "ops": [fields]})
                self._padded = result
        elif args[0] is padded and x.shape == args[0].shape:
            self.calls.append({**self.calls[-1], "ops": [*self.calls[-1]["ops"], fields]})
        elif torch_calls.pads(call):
            self.calls.append({"shape": x.shape, "ops": [fields]})


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [int(n) if isinstance(n, torch.Tensor) else n for n in value]
    if isinstance(value, torch.Tensor):
        return Form(tuple(value.shape), "float32")
    return value


def main() -> None:
    torch.manual_seed(0)
    lines = []
    for architecture, program in architectures.programs().items():
        with torch.no_grad(), Capture() as capture:
            program()
        calls = (json.dumps({"architecture": architecture, **call}) for call in capture.calls)
        distinct = list(dict.fromkeys(calls))
        print(f"{architecture}: {len(distinct)} distinct calls", flush=True)
        lines += distinct
    CALLS_FILE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
