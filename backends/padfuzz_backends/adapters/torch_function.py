"""A user's drop-in for torch.nn.functional.pad, held to torch's contract."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About, Job, Step, Unavailable
from ..dialects.torch_ import MODE_NAMES, TorchProgram, fill_value, pad_tuple
from . import torch_, user_code


def _pad(program: TorchProgram, step: Step) -> str:
    value = fill_value(step) if step["mode"] == "constant" else None
    if program.job.options["fill"] == "omitted" and repr(value) in ("0", "0.0"):
        value = None
    given = {"pads": pad_tuple(program.job, step), "mode": MODE_NAMES[step["mode"]], "value": value}
    return f"pad(t, {', '.join(program.arg(name, each) for name, each in given.items())})"


class TorchFunction(torch_.TorchCpu):
    def __init__(self, target: str) -> None:
        self._code = user_code.load(target, "pad")
        self._code.require_call("x", "pad", "mode", "value")
        self.imports = f"import torch\n{self._code.imports}"
        self.declines = self._code.declines

    def open(self) -> About:
        try:
            about = super().open()
        except ImportError:
            raise Unavailable("it needs torch: install padfuzz's [torch] extra") from None
        options = {k: v for k, v in self.contract.options.items() if k not in ("call", "sizes")}
        widest = replace(self.contract, ops=("pad",), longest=1, options=options, batch=0)
        self.contract = self._code.contract(replace(widest, observes=("values", "gradient")))
        self._tries_kernels = False
        return replace(self._code.about, companions={"torch": about.version})

    def program(self, job: Job, to: str) -> TorchProgram:
        return TorchProgram(job, to, {"pad": _pad})
