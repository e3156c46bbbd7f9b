"""A function `pad(x, pads, mode, value)`."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About, Adapter, Job, Script
from ..contract import Contract
from ..source import UPSTREAM
from . import user_code

_UPSTREAM = UPSTREAM.replace("y.dtype", "x.dtype")  # `y` may be any library's tensor


class Function(Adapter):
    """`imports` binds the kernel to the name `pad`; `pad.backward`, if set, is its gradient."""

    contract = Contract("padfuzz's rules for kernels (docs/judging.md)")
    declines = (NotImplementedError,)
    returns_anything = True
    imports = ""
    backward = "pad.backward"

    def script(self, job: Job) -> Script:
        call = "y = pad(x, {pads}, {mode}, {value})"
        if job.observe == "gradient":
            call += f"\ngrad = {self.backward}({_UPSTREAM}, x.shape, {{pads}}, {{mode}})"
        args = {"pads": list(job.pads), "mode": job.mode, "value": job.value}
        return Script(self.imports, call, args)


class UserFunction(Function):
    def __init__(self, code: user_code.UserCode) -> None:
        code.require_call("x", "pads", "mode", "value")
        self.imports, self._about = code.imports, code.about
        if hasattr(code.function, "backward"):
            self.contract = replace(self.contract, observes=("values", "gradient"))

    def open(self) -> About:
        return self._about


def load(target: str) -> Adapter:
    """`target` names a padding function or an Adapter subclass."""
    code = user_code.load(target, "pad")
    if isinstance(code.function, type) and issubclass(code.function, Adapter):
        return code.function()
    return UserFunction(code)
