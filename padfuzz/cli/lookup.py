"""The case that a command is given as a file, a finding's folder or a finding's id."""

import re
from pathlib import Path

from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry
from padfuzz.report.text import describe
from padfuzz.store import casefile, corpus
from padfuzz.store.runfolder import REPORTS


def entry(given: Path, own_corpus: Path | None, max_cells: int) -> Entry:
    case = casefile.load_case(case_file(given, own_corpus), max_cells)
    return Entry(describe(case), case)


def case_file(given: Path, own_corpus: Path | None) -> Path:
    """A file, a finding's folder, or the id of a finding in a nearby run or a corpus."""
    if given.exists() or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{5,}(?<!\.json)", str(given)):
        return given / "case.json" if given.is_dir() else given
    folders = [*Path().glob("*/findings/*/"), *REPORTS.glob("*/findings/*/")]
    folders.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
    found = [(folder.name, folder / "case.json") for folder in folders]
    for entry in corpus.read([own_corpus or Path("corpus"), corpus.builtin()]).entries:
        found += [(entry.known.id, Path(entry.name))] if entry.known else []
    exact = [pair for pair in found if pair[0] == given.name]
    matches = exact or [
        (k, v) for k, v in found if k.startswith(given.name) or k.endswith(given.name)
    ]
    if len(dict(matches)) != 1:
        why = f"it could be {', '.join(dict(matches))}" if matches else "no such file or finding"
        raise BadInput(f"{given}: {why}")
    return matches[0][1]
