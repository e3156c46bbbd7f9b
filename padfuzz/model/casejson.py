"""The fields of a case as JSON has them, in either format."""

from typing import Any

import pydantic
from pydantic import StrictStr

from padfuzz.model import spelling
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Whole


class _Common(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    format: int = 1
    shape: list[Whole]
    dtype: StrictStr = "float32"
    data: Any = "ramp"
    layout: StrictStr = "contiguous"
    options: dict[str, StrictStr | int] = {}
    observe: StrictStr = "values"
    after: list[dict[str, Any]] = []


class _PadFields(_Common):
    pads: list[list[Whole]]
    mode: StrictStr
    value: Any = 0
    route: StrictStr = "pad"
    window: list[Whole] = []


class _Chain(_Common):
    ops: list[Any]


def arguments(data: object) -> dict[str, Any]:
    """Case's arguments, with `after` still as JSON. Raises BadInput or a ValidationError."""
    chain = isinstance(data, dict) and (
        "ops" in data or ("pads" not in data and data.get("format") == 2)
    )
    given = dict((_Chain if chain else _PadFields).model_validate(data))
    del given["format"]
    if not isinstance(given["data"], str | list):
        raise BadInput('data: expected "ramp", "negative", "mixed" or a list of values')
    if any(other.get("after") for other in given["after"]):
        raise BadInput("after: its cases can have no after of their own")
    given["dtype"] = spelling.dtype(given["dtype"])
    given["options"] = {name: str(value) for name, value in given["options"].items()}
    return given if chain else {**given, "mode": spelling.mode(given["mode"])}


def without_defaults(data: dict[str, Any]) -> dict[str, Any]:
    """A case's JSON without the optional fields that are at their defaults."""
    always = ("format", "dtype", "value", "ops")
    fields = _PadFields.model_fields
    return {k: v for k, v in data.items() if k in always or v != fields[k].default}
