"""torch in eager mode, on each of its devices."""

from __future__ import annotations

import functools
import importlib.metadata
import math
import os
import sys
import warnings
from dataclasses import replace

import numpy as np

from ..adapter import GUARD, About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import DTYPES, ML_DTYPES, PLAIN_LAYOUTS, limit
from ..dialects import malformed
from ..dialects.torch_ import CONTRACT, TorchProgram, pad_tuple, results
from ..poison import PATTERNS
from ..source import bits_dtype
from . import torch_history

# torch has no negative strides, and no read-only tensors.
_LAYOUTS = (*PLAIN_LAYOUTS, "unaligned", "offset", "broadcast")
_OFFSETS = {"unaligned": "1", "offset": "x.shape[-1]"}  # in cells, from the start of the storage
_VIEW = """\
memory = np.zeros(2 * x.size + {offset}, x.dtype)
kept = np.ndarray(x.shape, x.dtype, memory, {offset} * x.itemsize, x.strides); kept[...] = x
{move}
t = storage.as_strided(x.shape, [step // x.itemsize for step in x.strides], {offset})"""

# TF32 keeps 10 bits of a float32, which is too few to judge a convolution by.
_NO_TF32 = """
if hasattr(torch.backends.cudnn, 'allow_tf32'):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False"""

_NATIVE = "https://github.com/pytorch/pytorch/blob/main/aten/src/ATen/native/"
_FLOATS = ("float32", "float64", "float16")
_BYTES = ("int8", "uint8")
# The CPU's pools have more dtypes than every device's.
ON_CPU = replace(
    CONTRACT,
    takes={**CONTRACT.takes, "max-pool": (*_FLOATS, *_BYTES), "average-pool": _FLOATS},
    lacks=(
        *CONTRACT.lacks,
        limit(["max-pool"], _NATIVE + "cpu/MaxPooling.cpp", dtype=_BYTES, spatial=1, indices=False),
        limit(["average-pool"], _NATIVE + "AveragePool3d.cpp", dtype="float16", spatial=3),
    ),
)


class TorchCpu(Adapter):
    contract = replace(ON_CPU, layouts=_LAYOUTS, options={**ON_CPU.options, **GUARD}, batch=1000)
    contract = malformed.offered(contract, *malformed.TORCH_LACKS, raw=True)
    imports = "import torch\nimport torch.nn.functional as F"
    device = ""  # source for the device; none for the CPU
    device_type = "cpu"
    _tries_kernels = False  # an old release may lack a kernel that the contract claims
    late_imports = ("torch.fx.experimental.symbolic_shapes",)  # for any backward pass

    def open(self) -> About:
        import torch

        self.contract = torch_history.narrow(self.contract)
        self._tries_kernels = torch_history.installed() < torch_history.CONTRACT_RELEASE
        self._runs = functools.lru_cache(maxsize=None)(self._runs_plain_pad)
        build = {
            "Is debug build": torch.version.debug,
            "CUDA used to build PyTorch": torch.version.cuda,
        }
        if torch_history.installed() >= (2, 1):
            build["CPU capability"] = torch.backends.cpu.get_cpu_capability()
        facts = {name: str(value) for name, value in build.items()}
        return About(str(torch.__version__), "cpu", "torch", companions=facts)

    def script(self, job: Job) -> Script:
        if job.ops[0]["op"] == "malformed":
            call = malformed.in_torch(job.ops[0], job.options["entry"] == "raw")
            return Script(self.imports, results(job, call), load=transfers(job.dtype, False)[0])
        torch_history.require(job)
        if self._tries_kernels:
            self._require_kernels(job)
        return self._script(job)

    def _require_kernels(self, job: Job) -> None:
        """Raise Unsupported if a pad of the job runs in float32, but not in its own dtype."""
        for step in job.ops:
            if step["op"] == "pad" and step["dtype"] != "float32":
                mode = step["mode"]
                dtype = step["dtype"]
                axes = 1 if mode == "constant" else len(pad_tuple(job, step)) // 2
                if self._runs("float32", mode, axes) and not self._runs(dtype, mode, axes):
                    raise Unsupported(f"this release has no {mode} kernel for {dtype}")

    def _runs_plain_pad(self, dtype: str, mode: str, axes: int) -> bool:
        """Try a small pad. Kernels gained dtypes one by one, and torch has no table of them."""
        job = Job.plain((1, 1, *[2] * axes), dtype, ((0, 0), (0, 0), *[(1, 1)] * axes))
        script = self._script(job._replace(ops=({**job.ops[0], "mode": mode},)))
        x = np.ones(job.shape, bits_dtype(dtype) if script.bits else dtype)
        source = "\n".join([script.imports, script.load, script.call])
        try:
            exec(source.format(**{k: repr(v) for k, v in script.args.items()}), {"np": np, "x": x})
        except Exception:
            return False
        return True

    def program(self, job: Job, to: str) -> TorchProgram:
        return TorchProgram(job, to)

    def _script(self, job: Job) -> Script:
        to = f".to({self.device})" if self.device else ""
        load, array = transfers(job.dtype, job.observe == "gradient", to)
        program = self.program(job, to)
        outputs = results(job, program.body, array, to, program.parameters)
        call = "\n".join([*program.before, outputs])
        if job.layout in _OFFSETS or (to and job.layout != "contiguous"):
            load, read_back = _viewed(job, to)
            call += read_back
        elif to:
            call += f"\nx[...] = t{array}  # shows a change to the input"
        if to:
            check = f"assert out.device.type == {self.device_type!r}, 'the result left the device'"
            call = call.replace("\ny = out", f"\n{check}\ny = out")
        bits = job.dtype in ML_DTYPES
        return Script(self.imports, call, program.args, load, bits=bits, expose=self._expose(job))

    def _expose(self, job: Job) -> str:
        if self.device:  # there, deterministic mode would swap some kernels for others
            size = f"x.itemsize * {abs(math.prod(job.ops[-1]['out']))}"
            fill = f"torch.full(({size},), {PATTERNS[0]}, dtype=torch.uint8, device={self.device})"
            return f"{fill}  # the output gets this block"
        return EXPOSE if torch_history.installed() >= (2, 1) else ""


EXPOSE = "torch.use_deterministic_algorithms(True)  # helps unwritten memory to show"


@functools.lru_cache(maxsize=None)
def transfers(dtype: str, gradient: bool, to: str = "") -> tuple[str, str]:
    """Return source that makes the tensor `t` from `x`, and a suffix that makes an array."""
    load = f"t = torch.from_numpy(x){to}"
    array = ".numpy()"
    if dtype == "bfloat16" and torch_history.installed() < (2, 3):  # no uint16 yet
        load = f"t = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16){to}"
        array = ".view(torch.int16).numpy().view(np.uint16)"
    elif dtype in ML_DTYPES:
        load = f"t = torch.from_numpy(x).view(torch.{dtype}){to}"
        array = f".view(torch.{bits_dtype(dtype)}).numpy()"
    if to:
        array = ".cpu()" + array
    if gradient:
        return load + ".requires_grad_()", ".detach()" + array
    return load, array


def _viewed(job: Job, to: str) -> tuple[str, str]:
    """The source that makes `t` a view of a moved storage, and that reads the storage back.

    A move makes a view contiguous, and `from_numpy` gives none an offset.
    """
    load, array = transfers(job.dtype, False, to)
    move = load.replace("t = torch.from_numpy(x", "storage = torch.from_numpy(memory")
    view = _VIEW.format(offset=_OFFSETS.get(job.layout, "0"), move=move)
    back = f"\nmemory[...] = storage{array}; x[...] = kept  # shows a change to the input"
    if job.observe == "gradient":
        view += ".requires_grad_()"
    return view, back


class TorchCuda(TorchCpu):
    imports = TorchCpu.imports + _NO_TF32
    device = "'cuda'"
    device_type = "cuda"
    contract = replace(CONTRACT, layouts=_LAYOUTS, batch=1000, winograd=True)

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


class Mps(TorchCpu):
    device = "'mps'"
    device_type = "mps"
    declines = (NotImplementedError,)  # how torch says that MPS lacks an operator
    _lacks = ("float64", "complex128", "uint16", "uint32", "uint64", *ML_DTYPES[1:])
    contract = replace(
        CONTRACT,
        dtypes=tuple(sorted({*DTYPES} - {*_lacks}, key=DTYPES.index)),
        layouts=_LAYOUTS,
        lacks=(
            *CONTRACT.lacks,
            limit(
                ["conv-transpose"],
                _NATIVE + "mps/operations/Convolution.mm",
                dtype="float16",
                spatial=3,
            ),
        ),
        winograd=True,
    )

    def open(self) -> About:
        if sys.platform != "darwin":
            raise Unavailable("this is not macOS")
        os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "0"  # or the CPU would stand in, in silence
        import torch

        if not torch.backends.mps.is_available():
            raise Unavailable("torch sees no MPS device")
        return replace(super().open(), device="mps")


class TorchDirectMl(TorchCpu):
    imports = TorchCpu.imports + "\nimport torch_directml"
    device = "torch_directml.device()"
    device_type = "privateuseone"
    # The device has no complex, bfloat16, float8 or wide unsigned types.
    _has = ("float32", "float64", "int32", "int64", "float16", "int16", "int8", "uint8", "bool")
    contract = replace(CONTRACT, dtypes=_has, layouts=_LAYOUTS, winograd=True)
    declines = (UserWarning,)

    def script(self, job: Job) -> Script:
        # Here the CPU's kernel can refuse a dtype before the fallback's warning is raised.
        for step in job.ops:
            if step.get("mode") in ("reflect", "edge"):
                axes = len(step.get("kernel", ())) or len(pad_tuple(job, step)) // 2
                if axes == 3:
                    raise Unsupported(f"{step['mode']} over three axes falls back to the CPU")
        return super().script(job)

    def open(self) -> About:
        import torch
        import torch_directml

        if not torch_directml.is_available():
            raise Unavailable("torch-directml sees no device")
        # The plug-in only warns when it falls back; as an error, that case counts as unsupported.
        torch.set_warn_always(True)
        warnings.filterwarnings("error", ".*fall back to run on the CPU", UserWarning)
        device = torch_directml.default_device()
        if not torch_directml.has_float64_support(device):
            dtypes = [dtype for dtype in self._has if dtype != "float64"]
            self.contract = replace(self.contract, dtypes=dtypes)
        name = torch_directml.device_name(device).strip("\0 ")
        version = importlib.metadata.version("torch-directml")
        return About(version, f"directml ({name})", "torch-directml")
