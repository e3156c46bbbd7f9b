"""Case files. A corpus file is a case file with a `known` section."""

import json
import math
import os
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import ConfigDict, Field, StrictBool, StrictStr
from pydantic_core import core_schema

from padfuzz.model.case import Case, extent
from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry, Record
from padfuzz.model.judge import Kind
from padfuzz.model.values import Scalar
from padfuzz.store import spelling
from padfuzz.store.files import FORMAT, Exact, naming, read_json

MAX_CELLS = 2**24
_MAX_BYTES = 2**20
_OTHERS = ("passes", "fits")  # a record's cases, each stored as its difference from the file's
_ALWAYS = ("shape", "dtype", "pads", "mode", "value")


def _not_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a whole number, not true or false")
    return value


Whole = Annotated[int, pydantic.BeforeValidator(_not_bool), Field(gt=-(2**62), lt=2**62)]


class _Fields(pydantic.BaseModel):
    model_config = ConfigDict(extra="forbid")
    format: int = FORMAT
    shape: list[Whole]
    dtype: StrictStr = "float32"
    pads: list[list[Whole]]
    mode: StrictStr
    value: Any = 0
    data: Any = "ramp"
    layout: StrictStr = "contiguous"
    route: StrictStr = "pad"
    window: list[Whole] = []
    options: dict[str, StrictStr | int] = {}


class _Known(pydantic.BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,119}$")]
    backend: str
    version: str
    kind: Kind
    diagnosis: str | None = None
    summary: str = ""
    link: str = ""
    fixed_in: str = ""
    flaky: StrictBool = False
    output: str = ""
    passes: list[dict[str, Any]] = []
    fits: list[dict[str, Any]] = []


class _Extras(pydantic.BaseModel):
    known: _Known | None = None
    note: str = ""


def from_json(data: object) -> Case:
    fields = _Fields.model_validate(data)
    dtype = spelling.dtype(fields.dtype)
    Case((), (), dtype=dtype)  # names a bad dtype before values are read for it
    content = fields.data
    if isinstance(content, list):
        content = [_scalar("data", item, dtype) for item in content]
    elif not isinstance(content, str):
        raise BadInput('data: expected "ramp", "negative" or a list of values')
    return Case(
        fields.shape, fields.pads, spelling.mode(fields.mode), dtype,
        _scalar("value", fields.value, dtype), content, fields.layout, fields.route,
        fields.window, {name: str(value) for name, value in fields.options.items()},
    )  # fmt: skip


def to_json(case: Case, whole: bool = False) -> dict[str, Any]:
    """Unless `whole`, optional fields at their defaults are left out."""
    data = {
        "format": FORMAT,
        "shape": list(case.shape),
        "dtype": case.dtype,
        "pads": [list(pair) for pair in case.pads],
        "mode": case.mode,
        "value": _spelt(case.value),
        "data": case.data if isinstance(case.data, str) else list(map(_spelt, case.data)),
        "layout": case.layout,
        "route": case.route,
        "window": list(case.window),
        "options": dict(case.options),
    }
    always = ("format", *_ALWAYS)
    defaults = _Fields.model_fields
    return {k: v for k, v in data.items() if whole or k in always or v != defaults[k].default}


def case_schema() -> core_schema.CoreSchema:
    return core_schema.no_info_plain_validator_function(
        from_json,
        serialization=core_schema.plain_serializer_function_ser_schema(lambda c: to_json(c)),
    )


def check_size(case: Case, max_cells: int) -> Case:
    if extent(case) > max_cells:
        field = "shape" if math.prod(max(n, 1) for n in case.shape) > max_cells else "pads"
        raise BadInput(
            f"{field}: the case spans about 10^{math.log10(extent(case)):.1f} cells, over the "
            f"limit of {max_cells:,}; --max-cells raises it"
        )
    return case


def read_entry(path: Path, max_cells: int = MAX_CELLS) -> Entry:
    data = read_json(path, _MAX_BYTES)
    with naming(path):
        known = _Extras.model_validate(data).known
        fields = {key: value for key, value in data.items() if key not in _Extras.model_fields}
        case = check_size(from_json(fields), max_cells)
    if known is None:
        return Entry(str(path), case)
    record = dict(known)
    for name in _OTHERS:
        with naming(f"{path}: known.{name}"):
            others = (from_json({**fields, **difference}) for difference in record[name])
            record[name] = tuple(check_size(other, max_cells) for other in others)
    return Entry(str(path), case, Record(**record))


def load_case(path: str | os.PathLike[str], max_cells: int = MAX_CELLS) -> Case:
    """Read a case file or a corpus file. Raises BadInput, naming the file and the field."""
    return read_entry(Path(path), max_cells).case


def dumps(case: Case, record: Record | None = None) -> str:
    """One field to a line, so that a diff shows what changed."""
    lines = _lines(to_json(case), "  ")
    if record:
        kept = ("version", "diagnosis")
        fields = {k: v for k, v in vars(record).items() if k not in _OTHERS and (v or k in kept)}
        known = _lines(fields, "    ")
        for name in _OTHERS:
            if rows := [json.dumps(_difference(other, case)) for other in getattr(record, name)]:
                known.append(f'    "{name}": [\n      ' + ",\n      ".join(rows) + "\n    ]")
        lines.append('  "known": {\n' + ",\n".join(known) + "\n  }")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _difference(case: Case, base: Case) -> dict[str, Any]:
    usual = to_json(base, whole=True)
    return {k: v for k, v in to_json(case, whole=True).items() if repr(v) != repr(usual[k])}


def _lines(data: dict[str, Any], indent: str) -> list[str]:
    return [f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()]


def _spelt(value: Scalar) -> Any:
    """As text where JSON has no number for it, or where a reader could lose the sign of zero."""
    if isinstance(value, complex):
        return f"{value.real!r}{value.imag:+}j" if repr(value) != "0j" else 0
    if isinstance(value, float):
        if not math.isfinite(value) or repr(value) == "-0.0":
            return repr(value)
        return int(value) if value.is_integer() and abs(value) < 2**31 else value
    return value


def _scalar(field: str, given: object, dtype: str) -> Scalar:
    if isinstance(given, Exact | str):
        return spelling.scalar(
            field, str(given.digits) if isinstance(given, Exact) else given, dtype
        )
    if isinstance(given, int | float):
        return given
    raise BadInput(
        f"{field}: expected a number, not {type(given).__name__.replace('NoneType', 'null')}"
    )
