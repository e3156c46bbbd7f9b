"""A case as the suite stores it: a case file of format 2 that can be read without any checks.

Each number has the type that its dtype stores, and each window has all its entries. So nothing
has to be worked out on reading, which is several times quicker than `from_json`.
"""

import cmath
import dataclasses
from typing import Any

from padfuzz.model import spelling
from padfuzz.model.case import Case, unchecked
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Op
from padfuzz.model.values import Scalar


def encode(case: Case) -> dict[str, Any]:
    data = case.data
    return {
        "shape": case.shape,
        "ops": [_encode_op(op) for op in case.chain],
        "dtype": case.dtype,
        "layout": case.layout,
        "observe": case.observe,
        "options": dict(case.options),
        "data": data if isinstance(data, str) else [_encode_scalar(value) for value in data],
    }


def decode(fields: dict[str, Any]) -> Case:
    data = fields["data"]
    return unchecked(
        shape=tuple(fields["shape"]),
        chain=tuple([_decode_op(op) for op in fields["ops"]]),
        dtype=fields["dtype"],
        layout=fields["layout"],
        observe=fields["observe"],
        options=tuple(fields["options"].items()),
        data=data if isinstance(data, str) else tuple(map(_decode_scalar, data)),
    )


def _encode_op(op: Op) -> dict[str, Any]:
    fields: dict[str, Any] = {"op": op.name}
    for field in dataclasses.fields(op):
        value = getattr(op, field.name)
        if field.name == "value":
            fields["value"] = _encode_scalar(value)
        elif value != field.default:
            fields[field.name] = value
    return fields


def _decode_op(given: dict[str, Any]) -> Op:
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if name == "value":
            fields[name] = _decode_scalar(value)
        elif not isinstance(value, list):
            fields[name] = value
        elif value and isinstance(value[0], list):
            fields[name] = tuple(map(tuple, value))
        else:
            fields[name] = tuple(value)
    return OPS[fields.pop("op")](**fields)


def _encode_scalar(value: Scalar) -> Scalar | str:
    """As text where JSON has no number for it."""
    if isinstance(value, complex):
        return spelling.for_json(value) or "0j"
    return value if cmath.isfinite(value) else repr(value)


def _decode_scalar(value: Scalar | str) -> Scalar:
    if not isinstance(value, str):
        return value
    return complex(value) if value.endswith("j") else float(value)
