"""A user's convolution or pool, given those of the operator's fields that its signature names.

Its `backward`, if it has one, is given the upstream gradient and then the same arguments.
"""

from __future__ import annotations

import inspect
from typing import Any, ClassVar, Mapping

from ..adapter import GUARD, About, Adapter, Job, Script, Step
from ..contract import Contract, limit
from . import user_code

_RULES = "the ONNX operators, https://onnx.ai/onnx/operators/"
# Each field, with the features of a case that does not leave it at its default.
_WINDOW: Mapping[str, Mapping[str, Any]] = {
    "strides": {"strided": True},
    "dilations": {"dilated": True},
    "pads": {"padded": True, "auto_pad": "NOTSET"},
    "auto_pad": {"auto_pad": ("SAME_UPPER", "SAME_LOWER", "VALID")},
}
_CONV = {**_WINDOW, "groups": {"grouped": True}, "bias": {"bias": True}}
_NO_BIAS_GRADIENT = {"observe": "weight-gradient", "bias": True}


class _Operator(Adapter):
    op: ClassVar[str]
    second: ClassVar[str]  # the argument after x
    fields: ClassVar[Mapping[str, Mapping[str, Any]]]
    # For each observation of its `backward`, the variables that take what that returns.
    gradients: ClassVar[Mapping[str, str]] = {"gradient": "grad"}
    returns_anything = True

    def __init__(self, target: str) -> None:
        self._alias = self.op.replace("-", "_")
        self._code = user_code.load(target, self._alias)
        try:
            parameters = list(inspect.signature(self._code.function).parameters)[2:]
        except (TypeError, ValueError):
            parameters = []
        self._named = [name for name in parameters if name in (*self.fields, "kernel", "filters")]
        self._code.require_call("x", self.second, **dict.fromkeys(self._named))
        absent = [when for name, when in self.fields.items() if name not in self._named]
        observes = ["values"]
        if backward := self._code.backward:
            backward.require_call("grad", "x", self.second, **dict.fromkeys(self._named))
            observes += self.gradients
        if "weight-gradient" in observes:
            absent.append(_NO_BIAS_GRADIENT)
        widest = Contract(
            _RULES,
            ("constant",),
            ("float32", "float64"),
            layouts=("contiguous",),
            ops=(self.op,),
            longest=1,
            observes=tuple(observes),
            lacks=[limit([self.op], "its signature", **when) for when in [*absent, {"crop": True}]],
            options=GUARD,
            winograd=True,
        )
        self.contract = self._code.contract(widest)
        self.declines = self._code.declines

    def open(self) -> About:
        return self._code.about

    def script(self, job: Job) -> Script:
        (step,) = job.ops
        keywords = [f"{name}={_source(step, name)}" for name in self._named]
        arguments = ", ".join(["x", _source(step, self.second), *keywords])
        forward = f"{self._alias}({arguments})"
        if job.observe not in self.gradients:
            return Script(self._code.imports, f"{', '.join(job.outputs)} = {forward}")
        backward = f"{self._alias}.backward({user_code.USERS_UPSTREAM}, {arguments})"
        call = f"y = {forward}\n{self.gradients[job.observe]} = {backward}"
        return Script(self._code.imports, call)


def _source(step: Step, name: str) -> str:
    if name == "w":
        return str(step["w"])
    if name == "bias":
        return str(step["b"]) if step["bias"] else "None"
    value = step["out"][1] if name == "filters" else step[name]
    if isinstance(value, tuple):
        return repr(list(value)) if value else "None"
    return repr(value)


class _Convolution(_Operator):
    second = "w"
    gradients: ClassVar = {"gradient": "grad, _", "weight-gradient": "_, grad_w"}


class ConvFunction(_Convolution):
    op = "conv"
    fields = _CONV


class ConvTransposeFunction(_Convolution):
    op = "conv-transpose"
    fields: ClassVar = {
        **_CONV,
        "pads": {**_WINDOW["pads"], "output_shape": False},
        "output_padding": {"output_padding": True},
        "output_shape": {"output_shape": True},
    }


class MaxPoolFunction(_Operator):
    op = "max-pool"
    second = "kernel"
    fields: ClassVar = {**_WINDOW, "ceil_mode": {"ceil_mode": True}, "indices": {"indices": True}}


class AveragePoolFunction(_Operator):
    op = "average-pool"
    second = "kernel"
    fields: ClassVar = {
        **_WINDOW,
        "ceil_mode": {"ceil_mode": True},
        "count_include_pad": {"count_include_pad": True},
    }
