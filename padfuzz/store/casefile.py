"""Case files. A corpus file is a case file with a `known` section."""

import functools
import json
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import ConfigDict, Field, StrictBool

from padfuzz.model import casejson, format1
from padfuzz.model.case import Case, from_json, to_json, work
from padfuzz.model.comparison import stored
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Entry, Record
from padfuzz.model.judge import Kind
from padfuzz.model.trigger import Trigger
from padfuzz.model.values import Data
from padfuzz.store.files import read_json

MAX_CELLS = 2**24
WORK_PER_CELL = 8
MAX_EARLIER = MAX_NEIGHBOURS = 1000
_SHARED = 64  # values of data, beyond which a record's other cases do not each read their own
_MAX_BYTES = 2**20
_OTHERS = ("passes", "fits")  # a record's cases, each stored as its difference from the file's
KINDS = (
    "padfuzz reads ONNX models (.onnx), programs from torch.export.save (.pt2) and case files "
    "(.json); convert it to one of those"
)
_TRIGGER = pydantic.TypeAdapter(Trigger)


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
    outputs: tuple[str, ...] = ()
    mistake: str = ""
    trigger: Trigger | None = None
    title: str = ""
    example: dict[str, Any] | None = None
    example_result: str = ""
    workaround: str | None = None
    without_padding: StrictBool = False
    source: str = ""
    link_state: str = ""
    first_bad: str = ""
    links: tuple[str, ...] = ()


class _Extras(pydantic.BaseModel):
    known: _Known | None = None
    note: str = ""


def check_size(case: Case, max_cells: int) -> Case:
    if len(case.after) > MAX_EARLIER:
        raise BadInput(f"after: more than the limit of {MAX_EARLIER:,} cases")
    for earlier in case.after:
        with naming("after"):
            check_size(earlier, max_cells)
    if case.observed.needs_memory:
        return case
    if case.extent > max_cells:
        large = math.prod(max(n, 1) for n in case.shape) > max_cells
        padding = "pads" if case.is_single_pad else "ops"
        raise BadInput(
            f"{'shape' if large else padding}: the case spans about "
            f"10^{math.log10(case.extent):.1f} cells, over the limit of {max_cells:,}; "
            "--max-cells raises it"
        )
    if not all(map(format1.is_small, case.chain)) and work(case) > WORK_PER_CELL * max_cells:
        raise BadInput(
            f"ops: the case takes about 10^{math.log10(work(case)):.1f} multiplications, over the "
            f"limit of {WORK_PER_CELL * max_cells:,}; --max-cells raises it"
        )
    return case


def read_entry(
    path: Path,
    max_cells: int = MAX_CELLS,
    backends: Collection[str] | None = None,
    neighbours: bool = True,
) -> Entry:
    """With `backends`, another's entry is read without its record.

    Most of a record is its `neighbours`: the other cases that pass or fail.
    """
    if path.suffix.lower() != ".json" and path.is_file() and _is_another_kind(path):
        raise BadInput(f"{path}: it is not a case file: {KINDS}")
    return _entry(path, read_json(path, _MAX_BYTES), max_cells, backends, neighbours)


def _entry(
    path: Path, data: Any, max_cells: int, backends: Collection[str] | None, neighbours: bool
) -> Entry:
    with naming(path):
        extras = _Extras.model_validate(data)
        fields = {key: value for key, value in data.items() if key not in _Extras.model_fields}
        case = check_size(from_json(fields), max_cells)
    known = extras.known
    if known is None or (backends is not None and known.backend not in backends):
        return Entry(str(path), case, None, extras.note)
    with naming(f"{path}: known.output"):
        try:
            for result in (known.output, *known.outputs):
                stored(result)
        except ValueError as error:
            raise BadInput(str(error)) from None
    record: dict[str, Any] = dict(known) | (
        {} if neighbours else dict.fromkeys((*_OTHERS, "outputs"), ())
    )
    # The data is read once, or a long list of it would be read again for each neighbour.
    shared = ("after", "data") if len(case.data) > _SHARED else ("after",)
    light = {"data": "ramp", **fields}
    light = {key: value for key, value in light.items() if key not in shared}
    for name in _OTHERS:
        with naming(f"{path}: known.{name}"):
            if len(record[name]) > MAX_NEIGHBOURS:
                raise BadInput(f"more than the limit of {MAX_NEIGHBOURS:,} cases")
            others = (_neighbour(difference, light, case) for difference in record[name])
            record[name] = tuple(check_size(other, max_cells) for other in others)
    if known.example is not None:
        with naming(f"{path}: known.example"):
            record["example"] = check_size(from_json(known.example), MAX_CELLS)
    # It keeps the file's data, since a searcher on another machine has no such file.
    whole = None if neighbours else functools.partial(_entry, path, data, max_cells, None, True)
    return Entry(str(path), case, Record(**record), extras.note, whole=whole)


def _is_another_kind(path: Path) -> bool:
    """A case file may have any name, but in every encoding it starts with a brace."""
    try:
        with path.open("rb") as file:
            return not file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
    except OSError:
        return False


def _neighbour(difference: dict[str, Any], fields: dict[str, Any], base: Case) -> Case:
    """`fields` are those of `base`, but for its earlier cases, and for its data if that is long."""
    other = from_json(_applied(difference, fields))
    if base.after and difference.keys().isdisjoint({"after", "pads"}):
        other = other.but(after=base.after)
    if "data" in difference or "data" in fields:
        return other
    other = other.but(data=_held(base, other.dtype))
    if problem := other.validation_error():
        raise BadInput(problem)
    return other


@functools.lru_cache(maxsize=32)
def _held(base: Case, dtype: str) -> Data:
    return Case((), (), dtype=dtype, data=base.data).data


def load_case(path: str | os.PathLike[str], max_cells: int = MAX_CELLS) -> Case:
    """Read a case file or a corpus file. Raises BadInput, naming the file and the field."""
    return read_entry(Path(path), max_cells).case


def dumps(case: Case, record: Record | None = None, note: str = "") -> str:
    """One field to a line, so that a diff shows what changed."""
    lines = _lines({**to_json(case), **({"note": note} if note else {})}, "  ")
    if record:
        kept = ("version", "diagnosis")
        fields = {k: v for k, v in vars(record).items() if k not in _OTHERS and (v or k in kept)}
        if record.trigger:
            fields["trigger"] = _TRIGGER.dump_python(record.trigger, mode="json")
        if record.example:
            fields["example"] = to_json(record.example)
        known = _lines(fields, "    ")
        for name in _OTHERS:
            if rows := [json.dumps(_difference(other, case)) for other in getattr(record, name)]:
                known.append(f'    "{name}": [\n      ' + ",\n      ".join(rows) + "\n    ]")
        lines.append('  "known": {\n' + ",\n".join(known) + "\n  }")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _difference(case: Case, base: Case) -> dict[str, Any]:
    ours, usual = to_json(case, whole=True), to_json(base, whole=True)
    if ours["format"] != usual["format"]:
        usual = {k: v for k, v in usual.items() if k not in casejson.CALL}
        ours = {k: v for k, v in ours.items() if k not in casejson.CALL or k in to_json(case)}
    return {k: v for k, v in ours.items() if k != "format" and repr(v) != repr(usual.get(k))}


def _applied(difference: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """A difference in the other format replaces the whole call."""
    if ("pads" if "ops" in base else "ops") in difference:
        base = {k: v for k, v in base.items() if k not in casejson.CALL}
    return {**base, **difference}


def _lines(data: dict[str, Any], indent: str) -> list[str]:
    return [f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()]
