"""Values and the shared steps of a case, as Python source."""

from __future__ import annotations

import functools
import math
import os
from typing import Any

import numpy as np

from .adapter import Job, Step, Unsupported
from .contract import ML_DTYPES

FILENAME = "<adapter script>"
LONGEST_MESSAGE = 2000  # characters; a compiler may print a whole program in its error
LAYOUT_SOURCE = {
    "contiguous": "",
    "transposed": "x = x.T.copy().T",
    "strided": "x = np.repeat(x, 2, axis=-1)[..., 1::2]",
    "channels-last": "x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)",
    "unaligned": "x = np.append(x.ravel()[:1], x)[min(x.size, 1) :].reshape(x.shape)",
    "offset": "x = np.concatenate([np.zeros_like(x), x], axis=-1)[..., x.shape[-1] :]",
    "reversed": "x = np.flip(np.flip(x).copy())",
    "broadcast": "x = np.ndarray(x.shape, x.dtype, x, 0, "
    "np.where(np.cumsum(np.greater(x.shape, 1)) > 1, x.strides, 0).tolist())",
    "read-only": "x.flags.writeable = False",
}
# Without this, ONNX Runtime's official builds store a device id and upload events.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
NO_TELEMETRY_SOURCE = "import os; os.environ.update(ORT_DISABLE_TELEMETRY='1')"
# Small integers keep gradients exact. The oracle states them again.
UPSTREAM = (
    "(np.arange(np.prod(y.shape, dtype=int)) % 7 + 1).reshape(tuple(y.shape)).astype(y.dtype)"
)


# NumPy cannot read a torch tensor that is bfloat16, float8, on a device or part of a graph.
READ_TENSOR = """\
if type(y).__module__.startswith("torch"):
    y = y.detach().cpu().resolve_conj()
    if x.dtype.isbuiltin != 1 and str(y.dtype) == f"torch.{x.dtype}":
        y = y.float().numpy().astype(x.dtype)"""


@functools.lru_cache(maxsize=None)
def imported(imports: str) -> dict[str, Any]:
    """Return the names that some imports bind. Each text runs once, as a module would."""
    scope: dict[str, Any] = {"np": np}
    exec(compile(imports, FILENAME, "exec"), scope)
    return {name: value for name, value in scope.items() if name != "__builtins__"}


@functools.lru_cache(maxsize=None)
def dtype_of(name: str) -> np.dtype[Any]:
    if name in ML_DTYPES:
        try:
            import ml_dtypes
        except ImportError:
            raise Unsupported(f"{name} needs the ml_dtypes package") from None
        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name)


@functools.lru_cache(maxsize=None)
def name_of(dtype: np.dtype[Any]) -> str:
    """Return a dtype's name. It is cached, since NumPy takes longer to find it than to pad."""
    return str(dtype)


def dtype_source(name: str) -> str:
    if name in ML_DTYPES:
        return f"ml_dtypes.{name}"
    return "bool" if name == "bool" else f"np.{name}"


def bits_dtype(name: str) -> str:
    """Return the unsigned type that holds the bits of one of ML_DTYPES."""
    return "uint16" if name == "bfloat16" else "uint8"


class _Evaluated(np.ndarray):
    source: str


def evaluated(step: Step, name: str) -> Any:
    """Return a step's weights "w" or bias "b", as an array that `literal` prints as its source."""
    if name == "w" and "w_cycle" in step:
        # Nearly every source is new, and compiling it takes longer than a small convolution.
        cycle = _evaluate(step["w_cycle"])
        size = math.prod(step["w_shape"])
        repeated = cycle.tobytes() * (size // cycle.size + 1)
        cells = np.ndarray(step["w_shape"], cycle.dtype, repeated)
    else:
        cells = _evaluate(step[name])
    array = cells.copy().view(_Evaluated)
    array.source = step[name]
    return array


_evaluate = functools.lru_cache(maxsize=2048)(lambda source: eval(source, {"np": np}))


def with_variables(step: Step, job: Job) -> Step:
    """Return a convolution's step with a variable as the source of each of the job's parameters."""
    return {**step, **{name: name for name in job.parameters}}


def literal(value: Any) -> str:
    """Source that evaluates to exactly `value`, NaN and signed zeros included."""
    if isinstance(value, _Evaluated):
        return value.source
    if isinstance(value, np.ndarray):
        name = value.dtype.name
        items = (value.astype(np.float32) if name in ML_DTYPES else value).tolist()
        if value.size == 0:
            return f"np.zeros({value.shape}, {dtype_source(name)})"
        return f"np.array({literal(items)}, {dtype_source(name)})"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        if math.isnan(value):
            return "np.nan"
        return "np.inf" if value > 0 else "-np.inf"
    return ascii(value)


def error_message(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:LONGEST_MESSAGE]


def threads() -> int:
    """How many threads this worker's library is to use."""
    return int(os.environ.get("PADFUZZ_THREADS", "1"))


def thread_settings(count: int) -> dict[str, str]:
    """The environment that sets `threads`, and the pools of the usual libraries."""
    return {"PADFUZZ_THREADS": str(count), **pool_settings(count)}


def pool_settings(count: int) -> dict[str, str]:
    return {f"{library}_NUM_THREADS": str(count) for library in ("OMP", "OPENBLAS", "MKL", "TVM")}
