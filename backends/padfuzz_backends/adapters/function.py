"""A function `pad(x, pads, mode, value)`."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import GUARD, About, Adapter, Job, Script
from ..contract import ALL_MODES, LAYOUTS, MODES, NUMPY_MODES, Contract, limit
from ..dialects.numpy_ import KEYWORDS, beside_pads
from . import user_code

_RULES = "padfuzz's rules for kernels (docs/judging.md)"
# torch and Cython refuse these, so a kernel that is built on them may, unless it declares them.
_UNUSUAL_LAYOUTS = limit(["pad", "numpy-pad"], _RULES, layout=("reversed", "read-only"))


class Function(Adapter):
    """`imports` binds the kernel to the name `pad`; `pad.backward`, if set, is its gradient."""

    contract = Contract(_RULES, layouts=LAYOUTS, options=GUARD)
    declines: tuple[type[BaseException], ...] = (NotImplementedError,)
    returns_anything = True
    imports = ""
    backward = "pad.backward"

    def script(self, job: Job) -> Script:
        given = ((name, job.ops[0].get(name)) for name in self.contract.fields)
        keywords = "".join([f", {name}={value!r}" for name, value in given if value])
        if self.contract.fills_out:
            keywords += ", out=out"
        call = "y = pad(x, {pads}, {mode}, {value}" + keywords + ")"
        if job.observe == "gradient":
            upstream = user_code.USERS_UPSTREAM
            call += f"\ngrad = {self.backward}({upstream}, x.shape, {{pads}}, {{mode}})"
        args = {"pads": list(job.pads), "mode": job.mode, "value": job.value}
        return Script(self.imports, call, args)


class UserFunction(Function):
    def __init__(self, code: user_code.UserCode) -> None:
        fills = code.takes("out")
        code.require_call("x", "pads", "mode", "value", **({"out": None} if fills else {}))
        self.imports = code.imports
        self.declines = code.declines
        self._about = code.about
        widest = replace(self.contract, fills_out=fills)
        new_modes = code.names("modes", NUMPY_MODES)
        if new_modes or code.names("ops", ["numpy-pad"]):
            widest = replace(
                beside_pads(widest, "numpy-pad"),
                modes=ALL_MODES if new_modes else MODES,
                fields=[name for name in KEYWORDS if code.takes(name)],
            )
        if code.backward:
            widest = replace(widest, observes=("values", "gradient"))
        contract = code.contract(widest)
        if "layouts" not in getattr(code.function, "supports", ()):
            contract = replace(contract, may_refuse=(_UNUSUAL_LAYOUTS,))
        self.contract = _without_invalid(contract) if fills else contract

    def open(self) -> About:
        return self._about


def _without_invalid(contract: Contract) -> Contract:
    """No buffer fits a result that does not exist."""
    by_op = {
        op: {**own, "classes": _without_invalid(contract.for_chain([op])).classes}
        for op, own in contract.by_op.items()
    }
    return replace(contract, classes=[c for c in contract.classes if c != "invalid"], by_op=by_op)


def load(target: str) -> Adapter:
    """`target` names a padding function or an Adapter subclass."""
    code = user_code.load(target, "pad")
    if isinstance(code.function, type) and issubclass(code.function, Adapter):
        return code.function()
    return UserFunction(code)
