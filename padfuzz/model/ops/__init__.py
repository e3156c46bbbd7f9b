"""The operators, simplest first. Each owns all that padfuzz knows about it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import pydantic

from padfuzz.model import spelling
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.arithmetic import Cast, Relu, Sum
from padfuzz.model.ops.average_pool import AveragePool
from padfuzz.model.ops.base import Op, Pads, Sizes
from padfuzz.model.ops.conv import Conv
from padfuzz.model.ops.conv_integer import ConvInteger, ConvQuantised
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.lp_pool import LpPool
from padfuzz.model.ops.malformed import Malformed
from padfuzz.model.ops.max_pool import MaxPool
from padfuzz.model.ops.moves import Reshape, Slice, Transpose
from padfuzz.model.ops.numpy_pad import NumpyPad
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.quantise import Dequantise, Quantise
from padfuzz.model.ops.unfold import Fold, Unfold

__all__ = ["OPS", "AveragePool", "Conv", "MaxPool", "Pad", "from_text", "kind_of", "parse"]

_ALL: tuple[type[Op], ...] = (
    Pad,
    Conv,
    MaxPool,
    AveragePool,
    ConvTranspose,
    LpPool,
    Unfold,
    Fold,
    ConvInteger,
    ConvQuantised,
    Transpose,
    Slice,
    Reshape,
    Cast,
    Relu,
    Sum,
    Quantise,
    Dequantise,
    NumpyPad,
    Malformed,
)
OPS = {op.name: op for op in _ALL}


def kind_of(fields: object) -> type[Op]:
    name = fields.get("op") if isinstance(fields, Mapping) else None
    if not isinstance(name, str):
        raise BadInput('op: each operator is an object with a name, as in {"op": "pad", ...}')
    if (plain := name.strip().lower().replace("_", "-")) not in OPS:
        raise BadInput(f"op: {name!r:.40} is not one of {', '.join(OPS)}")
    meant = plain == "pad" and isinstance(fields, Mapping) and NumpyPad.is_meant(fields)
    return NumpyPad if meant else OPS[plain]


def from_text(text: str) -> dict[str, Any]:
    """An operator as it is typed, with each value read as its field's type."""
    fields = spelling.operator(text)
    types = {field.name: field.type for field in dataclasses.fields(kind_of(fields))}
    for name, given in fields.items():
        if name not in types or not isinstance(given, str):
            continue
        if types[name] == Pads:
            flat = spelling.integers(name, given)
            fields[name] = spelling.pads(name, given, len(flat) // 2)
        elif types[name] == Sizes or (name == "weights" and not given.isalpha()):
            fields[name] = spelling.integers(name, given)
        elif types[name] == pydantic.StrictBool:
            fields[name] = {"true": True, "1": True, "false": False, "0": False}.get(
                given.lower(), given
            )
    return fields


def parse(kind: type[Op], fields: Mapping[str, Any]) -> Op:
    """Raises pydantic's ValidationError."""
    return _validator(kind.name).validate_python({k: v for k, v in fields.items() if k != "op"})


@functools.cache
def _validator(name: str) -> "pydantic.TypeAdapter[Op]":
    return pydantic.TypeAdapter(OPS[name])
