"""The corpus's records of faults that only a model's own nodes show.

No case shows such a fault, so `replay` cannot judge it, and these files are not case files.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import pydantic

from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind
from padfuzz.model.result import Run
from padfuzz.store import files

SUFFIX = ".site"
_MAX_BYTES = 2**20


class SiteRecord(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    format: int = 1
    id: str
    backend: str
    version: str
    kind: Kind
    summary: str = ""
    link: str = ""
    shown: list[str]  # digests of the nodes that it struck; it excuses no others


def read(folder: Path | None) -> tuple[dict[str, SiteRecord], list[str]]:
    """By id, and a line for each file that did not open."""
    records, errors = {}, []
    for path in sorted(folder.rglob(f"*{SUFFIX}")) if folder and folder.is_dir() else ():
        try:
            record = _read(path)
            records[record.id] = record
        except BadInput as error:
            errors.append(str(error))
    return records, errors


def _read(path: Path) -> SiteRecord:
    data = files.read_json(path, _MAX_BYTES)
    with naming(path):
        return SiteRecord.model_validate(data)


def shown(run: Run) -> dict[str, list[str]]:
    """For each finding of a run that no case shows, what it struck."""
    found: dict[str, list[str]] = {}
    for site in run.sites:
        for name, digests in site.shown.items():
            found.setdefault(name, []).extend(digests)
    return found


def accept(run: Run, chosen: Sequence[Finding], folder: Path, link: str) -> list[tuple[str, str]]:
    """Returns each finding's id with what was done about it."""
    steps, struck = [], shown(run)
    for finding in chosen:
        path = next(folder.rglob(finding.id + SUFFIX), folder / (finding.id + SUFFIX))
        old, backend = _read(path) if path.exists() else None, run.backends[finding.backend]
        record = SiteRecord(
            id=finding.id,
            backend=backend.name,
            version=old.version if old else backend.version,
            kind=finding.kind,
            summary=old.summary if old else re.split(" It strikes the model's", finding.summary)[0],
            link=link or (old.link if old else finding.link),
            shown=sorted({*struck[finding.id], *(old.shown if old else ())}),
        )
        if record != old:
            files.write(path, json.dumps(record.model_dump(mode="json"), indent=2) + "\n")
        done = "added as" if not old else "already in" if record == old else "updated in"
        steps.append((finding.id, f"{done} {path}"))
    return steps
