"""torch in eager mode, on each of its devices."""

from __future__ import annotations

import importlib.metadata
import sys
import warnings
from dataclasses import replace
from typing import Any

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import DTYPES, ML_DTYPES
from ..source import UPSTREAM, bits_dtype, weights
from .torch_spelling import CONTRACT, MODE_NAMES, MODULE_NAMES, conv_padding, fill_value, pad_tuple


class Cpu(Adapter):
    contract = CONTRACT
    imports = "import torch\nimport torch.nn.functional as F"
    device = ""  # source for the device; none for the CPU
    device_type = "cpu"

    def open(self) -> About:
        import torch

        return About(str(torch.__version__), "cpu", "torch", "pytorch")

    def script(self, job: Job) -> Script:
        to = f".to({self.device})" if self.device else ""
        bits = job.dtype in ML_DTYPES
        load, back = f"t = torch.from_numpy(x){to}", ".cpu()" if to else ""
        if bits:
            load = f"t = torch.from_numpy(x).view(torch.{job.dtype}){to}"
            back += f".view(torch.{bits_dtype(job.dtype)})"
        if job.route == "gradient":
            load += ".requires_grad_()"
        if job.route in ("gradient", "conv"):
            back = ".detach()" + back
        call, args = _conv(job, to) if job.route == "conv" else _pad(job)
        if to:
            call += f"\nassert out.device.type == {self.device_type!r}, 'the result left the device'"
        call += f"\ny = out{back}.numpy()"
        if job.route == "gradient":
            call += f"\nout.backward(torch.from_numpy(np.array({UPSTREAM})){to})"
            call += f"\ngrad = t.grad{back}.numpy()"
        expose = "torch.use_deterministic_algorithms(True)  # fills new tensors with NaN"
        return Script(self.imports, call, args, load, bits=bits, expose=expose)


def _pad(job: Job) -> tuple[str, dict[str, Any]]:
    pad = pad_tuple(job)
    args = {"pad": pad, "mode": MODE_NAMES[job.mode], "value": fill_value(job)}
    constant = job.mode == "constant"
    if job.route != "module":
        return "out = F.pad(t, {pad}, mode={mode}" + (", value={value})" if constant else ")"), args
    axes = len(pad) // 2
    if not 1 <= axes <= 3 or len(job.shape) - axes not in (1, 2):
        raise Unsupported("a padding module takes (C, ...) or (N, C, ...) and up to 3 axes")
    if constant and repr(args["value"]) in ("0", "0.0"):
        return f"out = torch.nn.ZeroPad{axes}d({{pad}})(t)", args
    module = f"torch.nn.{MODULE_NAMES[job.mode]}Pad{axes}d"
    return f"out = {module}({{pad}}" + (", {value}" if constant else "") + ")(t)", args


def _conv(job: Job, to: str) -> tuple[str, dict[str, Any]]:
    channels = job.shape[1]
    # A GPU may convolve by FFT or Winograd, which is inexact; the true sums are integers.
    call = (
        f"conv = torch.nn.Conv{len(job.window)}d({channels}, {channels}, {job.window}, "
        f"padding={{padding}}, padding_mode={{mode}}, bias=False){to}\n"
        f"conv.weight.data = torch.from_numpy({weights(channels, job.window)}){to}\n"
        "out = conv(t)" + (".round()" if to else "")
    )
    mode = "zeros" if job.mode == "constant" else MODE_NAMES[job.mode]
    return call, {"padding": conv_padding(job), "mode": mode}


class Cuda(Cpu):
    device, device_type = "'cuda'", "cuda"

    def open(self) -> About:
        if importlib.metadata.version("torch").endswith("+cpu"):  # spares the slow import
            raise Unavailable("this torch is a CPU build")
        import torch

        if not torch.cuda.is_available():
            raise Unavailable("torch sees no CUDA device")
        return replace(super().open(), device=f"cuda ({torch.cuda.get_device_name()})")


class Mps(Cpu):
    device, device_type = "'mps'", "mps"
    _lacks = ("float64", "complex128", "uint16", "uint32", "uint64", *ML_DTYPES[1:])
    contract = replace(CONTRACT, dtypes=tuple(sorted({*DTYPES} - {*_lacks}, key=DTYPES.index)))

    def open(self) -> About:
        if sys.platform != "darwin":
            raise Unavailable("this is not macOS")
        import torch

        if not torch.backends.mps.is_available():
            raise Unavailable("torch sees no MPS device")
        return replace(super().open(), device="mps")


class DirectMl(Cpu):
    imports = Cpu.imports + "\nimport torch_directml"
    device, device_type = "torch_directml.device()", "privateuseone"
    # The device has no complex, bfloat16, float8 or wide unsigned types.
    _has = ("float32", "float64", "int32", "int64", "float16", "int16", "int8", "uint8", "bool")
    contract = replace(CONTRACT, dtypes=_has)
    declines = (UserWarning,)

    def open(self) -> About:
        import torch_directml

        if not torch_directml.is_available():
            raise Unavailable("torch-directml sees no device")
        # The plug-in only warns when it falls back; as an error, that case counts as unsupported.
        warnings.filterwarnings("error", ".*fall back to run on the CPU", UserWarning)
        name = torch_directml.device_name(0).strip("\0 ")
        version = importlib.metadata.version("torch-directml")
        return About(version, f"directml ({name})", "torch-directml", "directml")
