"""What each dtype can hold, and the data that fills a case's input."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padfuzz.model.errors import BadInput
from padfuzz_backends.contract import ML_DTYPES
from padfuzz_backends.source import dtype_of as dtype_of
from padfuzz_backends.source import name_of as name_of

Scalar = bool | int | float | complex
Data = str | tuple[Scalar, ...]
Array = np.ndarray[Any, Any]

# The largest prime that the dtype counts to exactly: an index that wraps at a power of two
# then lands on another value.
_PERIODS = {
    "int8": 127,
    "uint8": 251,
    "int16": 32749,
    "uint16": 65521,
    "float16": 2039,
    "bfloat16": 251,
    "float8_e4m3fn": 13,
    "float8_e5m2": 7,
}
_BOOL_PERIOD = 11
_KEPT = 2**14  # cells of each ramp
# Keeps the sums of a convolution exact, in reduced-precision hardware too.
ARITHMETIC_PERIOD = 127
NAMED_DATA = ("ramp", "negative", "mixed")
# Whole numbers of both signs. The length is a prime, so that no two rows keep step.
_MIXED = tuple((-1) ** (n * n % 7 % 3) * (n * 7 % 15 + 1) for n in range(61))
NARROWER = ("float64", "float32", "float16", "int64", "int32", "complex64")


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


@functools.lru_cache(maxsize=1024)
def can_hold(value: Scalar, dtype: str) -> bool:
    return bool(held([value], dtype))


def written(cell: np.generic) -> str:
    """With every digit that tells it from its neighbours."""
    if isinstance(cell, np.bool_):
        return "T" if cell else "F"
    return str(cell).strip("()").removesuffix(".0")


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
        info = float_info(dtype)
        top, tiny = float(info.max), float(info.smallest_subnormal)
        floats = [0, -1, 0.5, 0.1, -0.0, math.nan, math.inf, -math.inf, top, -top, tiny]
        return held([*floats, 1 + float(info.eps)], dtype)
    limits = [] if kind == "bool" else [int(np.iinfo(dtype).max), int(np.iinfo(dtype).min)]
    past = [2**bits + 1 for bits in (8, 16, 24, 32, 53)]
    return held([0, -1, 1, *past, -past[-1], *limits], dtype)


def float_info(dtype: str) -> Any:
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
        return (
            f"({cells} % {_BOOL_PERIOD}) ** 2 % {_BOOL_PERIOD} {'<' if data == 'ramp' else '>='} 4"
        )
    period = period or ramp_period(dtype)
    cells = f"({cells} % {period} + 1)" if period and size > period else f"({cells} + 1)"
    if family(dtype) == "complex":
        cells += " * (1 + 2j)"
    return f"-{cells}" if data == "negative" else cells  # unsigned types count down from the top


def cells(size: int, dtype: str, data: Data, period: int | None = None) -> Array:
    """A case's input, flat and read-only."""
    if data == "mixed":
        return repeated(_mixed_cells(dtype), size)
    if not isinstance(data, str):
        return repeated(np.array(data, dtype_of(dtype)), size)
    if size <= _KEPT:
        return _kept_ramp(_KEPT, dtype, data, period)[:size]
    if period := _BOOL_PERIOD if dtype == "bool" else period or ramp_period(dtype):
        return repeated(_kept_ramp(period, dtype, data, period), size)
    return _ramp(size, dtype, data, None)


def repeated(once: Array, size: int) -> Array:
    """The values repeated, as a flat, read-only array."""
    return np.frombuffer(once.tobytes() * (size // len(once) + 1), once.dtype, size)


def _ramp(size: int, dtype: str, data: str, period: int | None) -> Array:
    ramp: Array = eval(ramp_source(size, dtype, data, period), {"np": np}).astype(dtype_of(dtype))
    ramp.flags.writeable = False
    return ramp


_kept_ramp = functools.cache(_ramp)


@functools.cache
def _mixed_cells(dtype: str) -> Array:
    return np.array(_mixed(dtype), dtype_of(dtype))


def listed(data: Data, dtype: str) -> Data:
    """ "mixed" as the values that it stands for, and other data as it is."""
    return _mixed(dtype) if data == "mixed" else data


@functools.cache
def _mixed(dtype: str) -> tuple[Scalar, ...]:
    if dtype == "bool":
        return tuple(number > 0 for number in _MIXED)
    return tuple(hold(abs(n) if family(dtype) == "uint" else n, dtype) for n in _MIXED)


@functools.lru_cache(maxsize=256)
def bounds(numbers: tuple[Scalar, ...]) -> tuple[float, float]:
    """The largest magnitude, NaN if there is one, and 1 if all are whole or else 0."""
    sizes = np.abs(np.array(numbers, complex))
    return float(sizes.max()), float((sizes == np.floor(sizes)).all())


@functools.cache
def exact_up_to(dtype: str) -> float:
    """Every whole number of this size or less is held exactly."""
    return 2.0 ** (float_info(dtype).nmant + 1) if "float" in dtype else float(np.iinfo(dtype).max)


def fits(numbers: Sequence[int], dtype: str) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= min(numbers) and max(numbers) <= limits.max


def through(array: Array, narrow: str) -> Array:
    """What is left of an array that has been held in another type."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if narrow == "complex64" and array.dtype.kind != "c":
            return array
        return array.astype(narrow).astype(array.dtype)


def _part(test: Callable[[Any], bool]) -> Callable[[Scalar, str], bool]:
    return lambda value, dtype: (
        test(value.real) or (isinstance(value, complex) and test(value.imag))
    )


def _beyond_float32(number: float) -> bool:
    with np.errstate(all="ignore"):
        return number == number and float(np.float32(number)) != number


def _subnormal(value: Scalar, dtype: str) -> bool:
    return family(dtype) == "float" and 0 < abs(value) < float(float_info(dtype).smallest_normal)


# Sorts of value that careless code mangles: id, words and test.
SORTS: dict[str, tuple[str, Callable[[Scalar, str], bool]]] = {
    "negative": ("negative", lambda value, dtype: value.real < 0),
    "minus_zero": ("-0.0", _part(lambda number: repr(number) == "-0.0")),
    "nan": ("NaN", _part(math.isnan)),
    "infinite": ("infinite", _part(math.isinf)),
    "fraction": ("not whole", _part(lambda number: math.isfinite(number) and number % 1 != 0)),
    "imaginary": ("not real", lambda value, dtype: value.imag != 0),
    "subnormal": ("subnormal", _subnormal),
    "beyond_double": (
        "an integer that a double cannot hold",
        lambda value, dtype: isinstance(value, int) and float(value) != value,
    ),
    "beyond_float32": ("a number that float32 cannot hold", _part(_beyond_float32)),
    "beyond_int32": ("outside the range of int32", _part(lambda n: not -(2**31) <= n < 2**31)),
}
