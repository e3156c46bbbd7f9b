"""Case files. A corpus file is a case file with a `known` section."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import ConfigDict, Field, StrictBool

from padfuzz.model import format1
from padfuzz.model.caller import Caller
from padfuzz.model.case import Case, from_json, to_json, work
from padfuzz.model.comparison import stored
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Entry, Record
from padfuzz.model.trigger import Trigger
from padfuzz.model.values import Data
from padfuzz.store import keyorder, upgrade
from padfuzz.store.files import read_json

MAX_CELLS = 2**24
WORK_PER_CELL = 8
MAX_EARLIER = MAX_NEIGHBOURS = 1000
_SHARED = 64  # values of data, beyond which a record's other cases do not each read their own
_MAX_BYTES = 2**20
KINDS = (
    "padfuzz reads ONNX models (.onnx), programs from torch.export.save (.pt2) and case files "
    "(.json); convert it to one of those"
)
ID = r"[a-z0-9][a-z0-9._-]{0,119}"  # of a bug; it becomes a file name
_TRIGGER = pydantic.TypeAdapter(Trigger)
_CALLER = pydantic.TypeAdapter(Caller)
_FIELDS = keyorder.ordered({one.name: one for one in dataclasses.fields(Record)}, keyorder.RECORD)
# A neighbour is stored as its difference from the file's case. An example is stored whole.
_NEIGHBOURS = [name for name, one in _FIELDS.items() if one.type == Sequence[Case]]
_EXAMPLES = [name for name, one in _FIELDS.items() if one.type == Case | None]
_ALWAYS_WRITTEN = ("version", "diagnosis")  # other fields are left out when they are empty
# How a type is read. Cases stay JSON at first, since they depend on the file's case and limits.
_STORED_AS: dict[object, object] = {
    Sequence[Case]: list[dict[str, Any]],
    Case | None: dict[str, Any] | None,
    Sequence[str]: tuple[str, ...],
    bool: StrictBool,
}


def _known_model() -> Any:
    """The validator of a file's `known` section, which has the fields of `Record`."""
    declared: dict[str, Any] = {}
    for name, one in _FIELDS.items():
        stored_as = _STORED_AS.get(one.type, one.type)
        if one.default_factory is not dataclasses.MISSING:
            declared[name] = (stored_as, Field(default_factory=one.default_factory))
        elif one.default is not dataclasses.MISSING:
            declared[name] = (stored_as, one.default)
        else:
            declared[name] = stored_as
    declared["id"] = Annotated[str, Field(pattern=f"^{ID}$")]
    return pydantic.create_model("_Known", __config__=ConfigDict(extra="forbid"), **declared)


_Extras: Any = pydantic.create_model(
    "_Extras", known=(_known_model() | None, None), note=(str, ""), callers=(tuple[Caller, ...], ())
)


def check_size(case: Case, max_cells: int) -> Case:
    """Returns the case, or raises BadInput if it is too large to run."""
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
    """Read a case file or a corpus file. Raises BadInput.

    With `backends`, an entry of any other backend is read without its record. Without
    `neighbours`, the record lacks its passing and failing cases, which are most of the work.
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
        if extras.callers and len(extras.callers) != len(case.chain):
            raise BadInput(
                f"callers: expected one for each operator, which makes {len(case.chain)}"
            )
    callers = extras.callers or upgrade.callers(extras.note)
    known = extras.known
    if known is None or (backends is not None and known.backend not in backends):
        return Entry(str(path), case, None, extras.note, callers=callers)
    with naming(f"{path}: known.output"):
        try:
            for result in (known.output, *known.outputs):
                stored(result)
        except ValueError as error:
            raise BadInput(str(error)) from None
    record: dict[str, Any] = dict(known)
    if not neighbours:
        record |= dict.fromkeys((*_NEIGHBOURS, "outputs"), ())
    # The data is read once, or a long list of it would be read again for each neighbour.
    shared = ("after", "data") if len(case.data) > _SHARED else ("after",)
    light = {"data": "ramp", **fields}
    light = {key: value for key, value in light.items() if key not in shared}
    for name in _NEIGHBOURS:
        with naming(f"{path}: known.{name}"):
            if len(record[name]) > MAX_NEIGHBOURS:
                raise BadInput(f"more than the limit of {MAX_NEIGHBOURS:,} cases")
            others = (_neighbour(difference, light, case) for difference in record[name])
            record[name] = tuple(check_size(other, max_cells) for other in others)
    for name in _EXAMPLES:
        if record[name] is not None:
            with naming(f"{path}: known.{name}"):
                record[name] = check_size(from_json(record[name]), MAX_CELLS)
    # It keeps the file's data, since a searcher on another machine has no such file.
    whole = None if neighbours else functools.partial(_entry, path, data, max_cells, None, True)
    return Entry(str(path), case, Record(**record), extras.note, whole=whole, callers=callers)


def _is_another_kind(path: Path) -> bool:
    """A case file may have any name, but in every encoding it starts with a brace."""
    try:
        with path.open("rb") as file:
            return not file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
    except OSError:
        return False


def _neighbour(difference: dict[str, Any], fields: dict[str, Any], base: Case) -> Case:
    """`fields` are those of `base`, but for its earlier cases, and for its data if that is long."""
    other = from_json(format1.patched(fields, difference))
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


def dumps(
    case: Case, record: Record | None = None, note: str = "", callers: Sequence[Caller] = ()
) -> str:
    """The text of a file. It has one field to a line, so that a diff shows what changed."""
    lines = _lines(to_json(case), "  ")
    if note:
        lines += _lines({"note": note}, "  ")
    if callers:
        rows = [json.dumps(_CALLER.dump_python(one, exclude_defaults=True)) for one in callers]
        lines.append('  "callers": [\n    ' + ",\n    ".join(rows) + "\n  ]")
    if record:
        lines.append('  "known": {\n' + ",\n".join(_record_lines(record, case)) + "\n  }")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _record_lines(record: Record, case: Case) -> list[str]:
    fields = {}
    for name in _FIELDS:
        value = getattr(record, name)
        if isinstance(value, Trigger):
            fields[name] = _TRIGGER.dump_python(value, mode="json")
        elif isinstance(value, Case):
            fields[name] = to_json(value)
        elif name in _ALWAYS_WRITTEN or (value and name not in _NEIGHBOURS):
            fields[name] = value
    lines = _lines(fields, "    ")
    base = to_json(case, whole=True)
    for name in _NEIGHBOURS:
        rows = [
            json.dumps(format1.difference(to_json(other, whole=True), base, other.as_json))
            for other in getattr(record, name)
        ]
        if rows:
            lines.append(f'    "{name}": [\n      ' + ",\n      ".join(rows) + "\n    ]")
    return lines


def _lines(data: dict[str, Any], indent: str) -> list[str]:
    return [f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()]
