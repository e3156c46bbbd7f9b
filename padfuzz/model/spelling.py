"""Modes, dtypes, numbers and pads, in the spellings that people paste."""

import functools
import json
import math
import re
import unicodedata
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pydantic

from padfuzz.model.errors import BadInput
from padfuzz.model.values import Scalar, family, hold

_MODES = {
    "replicate": "edge",
    "replication": "edge",
    "circular": "wrap",
    "zeros": "constant",
    "zero": "constant",
    "reflection": "reflect",
}
_DTYPES = {
    "half": "float16",
    "float": "float32",
    "single": "float32",
    "double": "float64",
    "long": "int64",
    "short": "int16",
    "bool_": "bool",
    "boolean": "bool",
    "cfloat": "complex64",
    "cdouble": "complex128",
    "bf16": "bfloat16",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e5m2": "float8_e5m2",
    "e4m3fn": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
_PREFIXES = {"f": "float", "fp": "float", "i": "int", "u": "uint", "ui": "uint", "c": "complex"}
_UNITS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86400}


def _plain(text: str) -> str:
    """The text without the minus signs, spaces and quotes that documents and chats swap in."""
    text = unicodedata.normalize("NFKC", text).translate({0x2212: "-", 0x2013: "-", 0xD7: "x"})
    text = re.sub(r"^\s*[A-Za-z_]+\s*=", "", text)  # as in pad=(1, 2) or mode='reflect'
    return text.strip().strip("'\"\u2018\u2019\u201c\u201d").strip().lower()


@functools.lru_cache(maxsize=64)
def mode(text: str) -> str:
    return _MODES.get(_plain(text), _plain(text))


@functools.lru_cache(maxsize=64)
def dtype(text: str) -> str:
    """A bare `int` is left to be refused, since torch and NumPy give it different widths."""
    name = re.sub(r"^(?:tensor|dtype)\((.*)\)$", r"\1", _plain(text))
    name = "int32" if name == "torch.int" else _plain(name)
    name = re.sub(r"^(torch|np|numpy|jnp|jax\.numpy|ml_dtypes|(onnx\.)?tensorproto)\.", "", name)
    if short := re.fullmatch(r"(fp?|i|ui?|c)(\d+)", name):
        return _PREFIXES[short[1]] + short[2]
    return _DTYPES.get(name, name)


def scalar(field: str, text: str, for_dtype: str) -> Scalar:
    """Integers are read from their digits, never through a float, which would round them."""
    word = re.sub(r"(np|numpy|math|torch|jnp)\.(?=inf|nan)", "", _plain(text))
    word = re.sub(r"""float\(['"]?([^'"]*)['"]?\)$""", r"\1", word)
    if word in ("true", "false"):
        return word == "true"
    try:
        if word.strip("()").endswith("j"):
            return complex(word.replace(" ", ""))
        number = Decimal(word)
        rounded = float(number)
    except (InvalidOperation, ValueError):
        raise BadInput(f"{field}: {text!r:.40} is not a number") from None
    if number.is_finite() and (not math.isfinite(rounded) or (rounded == 0) != (number == 0)):
        raise BadInput(f"{field}: {for_dtype} cannot hold {text:.40}")
    if family(for_dtype) in ("float", "complex") or not number.is_finite():
        return rounded
    if number != number.to_integral_value():
        raise BadInput(f"{field}: {for_dtype} cannot hold {text:.40}")
    return int(number)


def integers(field: str, text: str) -> list[int]:
    """Parse `1,2`, `(1, 2)`, `[[1, 2]]`, `1x2`, `1:2`, `1 2` or `torch.Size([1, 2])`."""
    body = re.sub(r"^(torch\.size|torch\.tensor|np\.array|tensor|array)", "", _plain(text))
    if re.search(r"(^|[(\[,:x])\s*[,:x]|[:x]\s*($|[)\],])", body):
        raise BadInput(f"{field}: a number is missing in {text!r:.60}")
    words = re.sub(r"[\[\](){},;:x]", " ", body).split()
    if bad := next((word for word in words if not re.fullmatch(r"[+-]?\d{1,18}", word)), None):
        raise BadInput(f"{field}: {bad!r:.40} is not a whole number of up to 18 digits")
    return [int(word) for word in words]


def pads(field: str, text: str, rank: int) -> tuple[tuple[int, int], ...]:
    """`field` is the flag, which says in whose order the numbers come."""
    text = _plain(text)
    flat = integers(field, text)
    if len(flat) % 2:
        raise BadInput(f"{field}: an odd count of numbers ({len(flat)}); each axis takes two")
    groups = re.findall(r"[(\[]([^()\[\]]*)[)\]]", text) if field == "--pads" else []
    groups = re.findall(r"[^,; ]+", re.sub(r"\s*:\s*", ":", text)) if ":" in text else groups
    if len(groups) > 1 and any(len(integers(field, group)) != 2 for group in groups):
        raise BadInput(f"{field}: each axis takes exactly two numbers, before and after")
    count = len(flat) // 2
    if count > rank or (count < rank and field != "--torch-pad"):
        raise BadInput(f"{field}: a shape of rank {rank} takes {2 * rank} numbers, not {len(flat)}")
    if field == "--onnx-pads":
        return tuple(zip(flat[:count], flat[count:]))
    pairs = tuple(zip(flat[::2], flat[1::2]))
    return ((0, 0),) * (rank - count) + pairs[::-1] if field == "--torch-pad" else pairs


def seconds(field: str, given: str | float) -> float:
    """Parse `90`, `90s`, `1.5m`, `8h` or `1h30m`."""
    text = _plain(str(given)).replace(" ", "")
    part = r"(\d+\.?\d*|\.\d+)(ms|sec|s|min|m|hr|h|d)"
    text += "s" if re.fullmatch(r"[\d.]+", text) else ""
    total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"({part})+", text) or not 0 < total < math.inf:
        raise BadInput(
            f"{field}: {given!r:.40} is not a duration above zero, such as 90s, 10m or 8h"
        )
    return total


class Exact(float):
    """A number written with a point or an exponent, which still knows its digits."""

    digits: Decimal


def held(field: str, given: object, for_dtype: str) -> Scalar:
    """A value from Python or from JSON, as the dtype stores it."""
    given = given.item() if isinstance(given, np.generic) else given
    if isinstance(given, Exact | str):
        given = scalar(field, str(given.digits) if isinstance(given, Exact) else given, for_dtype)
    if not hasattr(given, "imag"):
        sort = type(given).__name__.replace("NoneType", "null")
        raise BadInput(f"{field}: expected a number, not {sort}")
    try:
        return hold(given, for_dtype)  # type: ignore[arg-type]
    except BadInput as error:
        raise BadInput(f"{field}: {error}") from None


def for_json(value: Any) -> Any:
    """As text where JSON has no number for it, or where a reader could lose the sign of zero."""
    if isinstance(value, tuple):
        return list(map(for_json, value))
    if isinstance(value, complex):
        return f"{value.real!r}{value.imag:+}j" if repr(value) != "0j" else 0
    if isinstance(value, float):
        if not math.isfinite(value) or repr(value) == "-0.0":
            return repr(value)
        return int(value) if value.is_integer() and abs(value) < 2**31 else value
    return value


def size(field: str, given: str | int) -> int:
    """Bytes, from `900MiB`, `4G` or `4 GB`."""
    try:
        total = int(pydantic.TypeAdapter(pydantic.ByteSize).validate_python(_plain(str(given))))
    except ValueError:
        total = 0
    if total < 2**20:
        raise BadInput(
            f"{field}: {given!r:.40} is not a size of 1 MiB or more, such as 900MiB or 4G"
        )
    return total


def operator(text: str) -> dict[str, Any]:
    """Parse `max-pool kernel=3x3 pads=1:0,1:0 ceil_mode`, or the JSON of a case file."""
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise BadInput(f"--op: not valid JSON: {error}") from None
    name, *words = re.findall(
        r"(?:[^\s(\[]|[(\[].*?[)\]]+(?!\s*,))+", re.sub(r"\s*([=,])\s*", r"\1", text)
    ) or [""]
    fields: dict[str, Any] = {"op": name}
    for word in words:
        field, has_value, value = word.partition("=")
        field = field.replace("-", "_")
        if field in fields:
            raise BadInput(f"--op: {field:.40}: given twice")
        fields[field] = value if has_value else "true"
    return fields
