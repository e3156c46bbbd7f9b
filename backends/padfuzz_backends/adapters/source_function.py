"""A model as its author wrote it: a function of a dict of arrays, for `check MODEL --source`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..adapter import About, Adapter, ModelScript
from ..contract import Contract
from . import user_code


class SourceAdapter(Adapter):
    """It runs no case. It answers a request for a model, and ignores that model."""

    contract = Contract("the user's source")

    def __init__(self, target: str) -> None:
        self._code = user_code.load(target, "forward")
        self._code.require_call("inputs")

    def open(self) -> About:
        # A worker on a CPU is forked, which code that has set up a GPU would not survive.
        return replace(self._code.about, device="unknown")

    def model_script(self, optimiser: str) -> ModelScript:
        call = f"from {__name__} import arrays\noutputs = arrays(forward(feeds))"
        return ModelScript(self._code.imports, call)


def arrays(result: Any) -> list[Any]:
    """Take what a model usually returns: a tensor or several, which may be torch's."""
    outputs = [result] if hasattr(result, "shape") else result
    if not isinstance(outputs, (list, tuple)):
        raise TypeError(f"it must return a list of arrays, not {type(result).__name__}")
    return [y.detach().cpu().numpy() if hasattr(y, "detach") else y for y in outputs]
