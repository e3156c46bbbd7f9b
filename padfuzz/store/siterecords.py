"""The corpus's records of faults that only a model's own nodes show.

No case shows such a fault, so `replay` cannot judge it, and these files are not case files.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import pydantic

from padfuzz.model.comparison import Observation
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Finding
from padfuzz.model.judge import Kind
from padfuzz.model.result import Run, Site, WholeRun
from padfuzz.store import corpus, files, upgrade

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
    shown: list[str]  # digests of the nodes that failed; it excuses no others
    # By "NODES/CASE", which is one of `shown` and a digest of what ran: a result for each output.
    results: dict[str, list[str]] = {}

    @pydantic.field_validator("results")
    @classmethod
    def _readable(cls, results: dict[str, list[str]]) -> dict[str, list[str]]:
        for lines in results.values():
            for line in lines:
                Observation.parse(line)
        return results

    @property
    def excuses_not_finite(self) -> bool:
        """For a record without results: whether its whole model gave NaN or infinity."""
        return upgrade.had_infinite_error(self.summary)


def read(folder: Path | None) -> tuple[dict[str, SiteRecord], list[str]]:
    """By id, and a line for each file that did not open."""
    if not (folder and folder.is_dir()):
        return {}, []
    records, errors = {}, []
    for path in corpus.files_in(folder, SUFFIX):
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
    """For each finding of a run that no case shows, the digests of the nodes that failed."""
    found: dict[str, list[str]] = {}
    for place in _places(run):
        for name, digests in place.shown.items():
            found.setdefault(name, []).extend(digests)
    return found


def _places(run: Run) -> list[Site | WholeRun]:
    return [*run.sites, *run.whole]


def accept(run: Run, chosen: Sequence[Finding], folder: Path, link: str) -> list[tuple[str, str]]:
    """Returns each finding's id with what was done about it."""
    steps = []
    for finding in chosen:
        name = finding.id + SUFFIX
        held = (path for path in corpus.files_in(folder, SUFFIX) if path.name == name)
        path = next(held, folder / name)
        old = _read(path) if path.exists() else None
        with naming(finding.id):
            record = _record(run, finding, link)
        if old:
            record.version, record.summary = old.version, old.summary
            record.link = link or old.link
            record.shown = sorted({*old.shown, *record.shown})
            record.results = dict(sorted((old.results | record.results).items()))
        if record == old:
            steps.append((finding.id, f"already in {path}"))
            continue
        files.write(path, json.dumps(record.model_dump(mode="json"), indent=2) + "\n")
        steps.append((finding.id, f"updated in {path}" if old else f"added as {path}"))
    return steps


def _record(run: Run, finding: Finding, link: str) -> SiteRecord:
    backend, results = run.backends[finding.backend], {}
    for place in _places(run):
        results.update(place.results.get(finding.id, {}))
    return SiteRecord(
        id=finding.id,
        backend=backend.name,
        version=backend.version,
        kind=finding.kind,
        summary=finding.without_context,
        link=link or finding.link,
        shown=sorted(set(shown(run)[finding.id])),
        results=dict(sorted(results.items())),
    )
