"""torch in eager mode, on each of its devices."""

from __future__ import annotations

import functools
import importlib.metadata
import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import DTYPES, ML_DTYPES
from ..source import UPSTREAM, bits_dtype, weights
from . import torch_history
from .torch_spelling import CONTRACT, MODE_NAMES, MODULE_NAMES, conv_padding, fill_value, pad_tuple


class Cpu(Adapter):
    contract = replace(CONTRACT, batch=1000)
    imports = "import torch\nimport torch.nn.functional as F"
    device = ""  # source for the device; none for the CPU
    device_type = "cpu"
    _probes_kernels = False

    def open(self) -> About:
        import torch

        self.contract = torch_history.narrow(self.contract)
        self._probes_kernels = torch_history.installed() < torch_history.CONTRACT_RELEASE
        self._runs = functools.lru_cache(maxsize=None)(self._runs_plain_pad)
        return About(str(torch.__version__), "cpu", "torch", "pytorch")

    def script(self, job: Job) -> Script:
        torch_history.require(job)
        if self._probes_kernels and job.dtype != "float32":
            kernel = (job.mode, 1 if job.mode == "constant" else len(pad_tuple(job)) // 2)
            if self._runs("float32", *kernel) and not self._runs(job.dtype, *kernel):
                raise Unsupported(f"this release has no {job.mode} kernel for {job.dtype}")
        return self._spell(job)

    def _runs_plain_pad(self, dtype: str, mode: str, axes: int) -> bool:
        """Kernels gained their dtypes one by one, and torch has no table of them to ask."""
        shape, pads = (1, 1, *[2] * axes), ((0, 0), (0, 0), *[(1, 1)] * axes)
        script = self._spell(Job(shape, dtype, pads, mode, 1, "contiguous", "pad", (), {}))
        x = np.ones(shape, bits_dtype(dtype) if script.bits else dtype)
        source = "\n".join([script.imports, script.load, script.call])
        try:
            exec(source.format(**{k: repr(v) for k, v in script.args.items()}), {"np": np, "x": x})
        except Exception:
            return False
        return True

    def _spell(self, job: Job) -> Script:
        to = f".to({self.device})" if self.device else ""
        load, finish, expose = _surroundings(job.dtype, job.route, to, self.device_type)
        call, args = _conv(job, to) if job.route == "conv" else _pad(job)
        bits = job.dtype in ML_DTYPES
        return Script(self.imports, call + finish, args, load, bits=bits, expose=expose)


@functools.lru_cache(maxsize=None)
def _surroundings(dtype: str, route: str, to: str, device_type: str) -> tuple[str, str, str]:
    """The source that makes `t` of `x`, that makes `y` of `out`, and that exposes memory."""
    load, back = f"t = torch.from_numpy(x){to}", ".cpu()" if to else ""
    array = ".numpy()"
    if dtype == "bfloat16" and torch_history.installed() < (2, 3):  # no uint16 yet
        load = f"t = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16){to}"
        array = ".view(torch.int16).numpy().view(np.uint16)"
    elif dtype in ML_DTYPES:
        load = f"t = torch.from_numpy(x).view(torch.{dtype}){to}"
        array = f".view(torch.{bits_dtype(dtype)}).numpy()"
    if route == "gradient":
        load += ".requires_grad_()"
    if route in ("gradient", "conv"):
        back = ".detach()" + back
    finish = f"\ny = out{back}{array}"
    if to:
        finish = (
            f"\nassert out.device.type == {device_type!r}, 'the result left the device'{finish}"
        )
    if route == "gradient":
        finish += f"\nout.backward(torch.from_numpy(np.array({UPSTREAM})){to})"
        finish += f"\ngrad = t.grad{back}.numpy()"
    expose = ""
    if torch_history.installed() >= (2, 1):
        expose = "torch.use_deterministic_algorithms(True)  # fills new tensors with NaN"
    return load, finish, expose


def _pad(job: Job) -> tuple[str, dict[str, Any]]:
    pad = pad_tuple(job)
    args = {"pad": pad, "mode": MODE_NAMES[job.mode], "value": fill_value(job)}
    constant = job.mode == "constant"
    if job.route != "module":
        return "out = F.pad(t, {pad}, mode={mode}" + (", value={value})" if constant else ")"), args
    axes = len(pad) // 2
    if not 1 <= axes <= 3 or len(job.shape) - axes not in (1, 2):
        raise Unsupported("a padding module takes (C, ...) or (N, C, ...) and up to 3 axes")
    import torch

    if constant and repr(args["value"]) in ("0", "0.0") and hasattr(torch.nn, f"ZeroPad{axes}d"):
        return f"out = torch.nn.ZeroPad{axes}d({{pad}})(t)", args
    module = f"{MODULE_NAMES[job.mode]}Pad{axes}d"
    if not hasattr(torch.nn, module):
        raise Unsupported(f"this release has no {module}")
    return f"out = torch.nn.{module}({{pad}}" + (", {value}" if constant else "") + ")(t)", args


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
        # cuDNN loads on first use, and its time and memory would be held against that case.
        torch.nn.Conv2d(2, 2, 2).cuda()(torch.ones(1, 2, 3, 3).cuda()).cpu()
        return replace(super().open(), device=f"cuda ({torch.cuda.get_device_name()})")

    def poison_device(self, size: int, pattern: int) -> None:
        import torch

        # The caching allocator hands a freed block to the next request of its size.
        torch.full((size,), pattern, dtype=torch.uint8, device="cuda")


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

    def script(self, job: Job) -> Script:
        # Here the CPU's kernel can refuse a dtype before the fallback's warning is raised.
        axes = len(job.window) or len(pad_tuple(job)) // 2
        if job.mode in ("reflect", "edge") and axes == 3:
            raise Unsupported(f"{job.mode} over three axes falls back to the CPU")
        return super().script(job)

    def open(self) -> About:
        import torch
        import torch_directml

        if not torch_directml.is_available():
            raise Unavailable("torch-directml sees no device")
        # The plug-in only warns when it falls back; as an error, that case counts as unsupported.
        torch.set_warn_always(True)
        warnings.filterwarnings("error", ".*fall back to run on the CPU", UserWarning)
        name = torch_directml.device_name(0).strip("\0 ")
        version = importlib.metadata.version("torch-directml")
        return About(version, f"directml ({name})", "torch-directml", "directml")
