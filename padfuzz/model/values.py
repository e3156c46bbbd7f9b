"""What each dtype can hold, and the data that fills a case's input."""

import functools
import math
from typing import Any

import numpy as np

from padfuzz.model.errors import BadInput
from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.source import dtype_of

Scalar = bool | int | float | complex
Data = str | tuple[Scalar, ...]
Array = np.ndarray[Any, Any]

# The largest prime that the dtype counts to exactly: an index that wraps at a power of two
# then lands on another value.
_PERIODS = {
    "int8": 127, "uint8": 251, "int16": 32749, "uint16": 65521, "float16": 2039,
    "bfloat16": 251, "float8_e4m3fn": 13, "float8_e5m2": 7,
}  # fmt: skip
# Keeps the sums of a convolution exact, in reduced-precision hardware too.
ARITHMETIC_PERIOD = 127


@functools.cache
def family(dtype: str) -> str:
    """bool, int, uint, float or complex."""
    return "float" if "float" in dtype else dtype.rstrip("0123456789")


def hold(value: Scalar, dtype: str) -> Scalar:
    """`value` as the Python scalar that `dtype` stores. Floats round; nothing else may change."""
    refusal = BadInput(f"{dtype} cannot hold {value!r:.40}")
    kind = family(dtype)
    if kind == "complex":
        part = "float32" if dtype == "complex64" else "float64"
        return complex(hold(value.real, part), hold(value.imag, part))
    if value.imag:
        raise refusal
    real = value.real
    try:
        if kind == "float":
            with np.errstate(all="ignore"):
                held = float(np.array(float(real)).astype(dtype_of(dtype)))
            if math.isfinite(held) != math.isfinite(real) or (held == 0) != (real == 0):
                raise refusal
            if math.isnan(held) != math.isnan(real):
                raise refusal
            return math.nan if math.isnan(held) else held  # all NaNs are one
        whole = int(real)
    except (OverflowError, ValueError):
        raise refusal from None
    low, high = (0, 1) if kind == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if whole != real or not low <= whole <= high:
        raise refusal
    return bool(whole) if kind == "bool" else whole


def held(values: list[Scalar], dtype: str) -> tuple[Scalar, ...]:
    """Those of `values` that `dtype` can hold, without repeats."""
    kept: dict[str, Scalar] = {}
    for value in values:
        try:
            stored = hold(value, dtype)
        except BadInput:
            continue
        kept.setdefault(repr(stored), stored)
    return tuple(kept.values())


@functools.cache
def zero(dtype: str) -> Scalar:
    return hold(0, dtype)


@functools.cache
def plain_fill(dtype: str) -> Scalar:
    """The simplest fill. It is not zero, which is what unwritten memory tends to hold."""
    return True if dtype == "bool" else hold(7, dtype)


@functools.cache
def specials(dtype: str) -> tuple[Scalar, ...]:
    """The values that careless code mangles, simplest first."""
    kind = family(dtype)
    if kind == "complex":
        parts = specials("float32" if dtype == "complex64" else "float64")
        return held([1 + 2j, *parts, *(complex(1, part) for part in parts)], dtype)
    if kind == "float":
        info = _finfo(dtype)
        top, tiny = float(info.max), float(info.smallest_subnormal)
        floats = [0, -1, 0.5, 0.1, -0.0, math.nan, math.inf, -math.inf, top, -top, tiny]
        return held([*floats, 1 + float(info.eps)], dtype)
    limits = [] if kind == "bool" else [int(np.iinfo(dtype).max), int(np.iinfo(dtype).min)]
    past = [2**bits + 1 for bits in (8, 16, 24, 32, 53)]
    return held([0, -1, 1, *past, -past[-1], *limits], dtype)


def _finfo(dtype: str) -> Any:
    if dtype in ML_DTYPES:
        import ml_dtypes  # slow, so only when needed

        finfo: Any = ml_dtypes.finfo
        return finfo(dtype_of(dtype))
    return np.finfo(dtype)


def ramp_period(dtype: str) -> int | None:
    """After how many cells a ramp starts again, if the dtype is too narrow to go on."""
    return _PERIODS.get(dtype)


def ramp_source(size: int, dtype: str, data: str, period: int | None = None) -> str:
    """Source for `size` values that name their position. repro.py prints it for large inputs."""
    cells = f"np.arange({size})"
    if dtype == "bool":
        # Irregular, so that a shifted or mirrored copy differs.
        return f"({cells} % 11) ** 2 % 11 {'<' if data == 'ramp' else '>='} 4"
    period = period or ramp_period(dtype)
    cells = f"({cells} % {period} + 1)" if period and size > period else f"({cells} + 1)"
    if family(dtype) == "complex":
        cells += " * (1 + 2j)"
    return f"-{cells}" if data == "negative" else cells  # unsigned types count down from the top


def cells(size: int, dtype: str, data: Data, period: int | None = None) -> Array:
    """A case's input, flat and read-only."""
    if isinstance(data, str):
        return (_small_ramp if size <= 4096 else _ramp)(size, dtype, data, period)
    once = np.array(data, dtype_of(dtype))
    return np.frombuffer(once.tobytes() * (size // len(data) + 1), once.dtype, size)


def _ramp(size: int, dtype: str, data: str, period: int | None) -> Array:
    ramp: Array = eval(_compiled(ramp_source(size, dtype, data, period)), {"np": np})
    ramp = ramp.astype(dtype_of(dtype))
    ramp.flags.writeable = False
    return ramp


_compiled = functools.lru_cache(maxsize=256)(lambda source: compile(source, "<ramp>", "eval"))


def _small_ramp(size: int, dtype: str, data: str, period: int | None) -> Array:
    return _cached_ramp(4096, dtype, data, period)[:size]


_cached_ramp = functools.cache(_ramp)
