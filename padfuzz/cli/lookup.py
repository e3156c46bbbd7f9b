"""The case that a command is given as a file, a finding's folder or a finding's id."""

import re
from pathlib import Path

from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry, Status
from padfuzz.report.text import describe
from padfuzz.store import casefile, corpus
from padfuzz.store.runfolder import REPORTS, load_run
from padfuzz_backends.registry import BUILTIN


def entry(given: Path, own_corpus: Path | None, max_cells: int) -> Entry:
    """An id brings its record along. A file or a folder is only its case."""
    if given.exists() or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{5,}(?<!\.json)", str(given)):
        case = casefile.load_case(given / "case.json" if given.is_dir() else given, max_cells)
        return Entry(describe(case), case)
    places = [corpus.builtin(), own_corpus or Path("corpus")]
    folders = [*Path().glob("*/findings/*/"), *REPORTS.glob("*/findings/*/")]
    folders.sort(key=lambda folder: folder.stat().st_mtime)
    # Where several have an id: the user's corpus, then padfuzz's, then the latest run.
    found = {folder.name: folder for folder in folders}
    for place in places:
        entries = corpus.read([place], neighbours=False).entries
        found |= {one.known.id: Path(one.name) for one in entries if one.known}
    wanted = given.name
    if wanted in found:
        matches = [wanted]
    else:
        matches = [name for name in found if name.startswith(wanted) or name.endswith(wanted)]
    if len(matches) != 1:
        why = f"it could be {', '.join(matches)}" if matches else "no such file or finding"
        raise BadInput(f"{given}: {why}")
    held = found[matches[0]]
    return _of_run(held, max_cells) if held.is_dir() else casefile.read_entry(held, max_cells)


def own_backend(entry: Entry) -> list[str]:
    """The record's backend, if the default set leaves it out.

    It must be built in, so that a file never names code to load.
    """
    name = entry.known.backend if entry.known else ""
    return [name] if name in BUILTIN and not BUILTIN[name].default else []


def _of_run(folder: Path, max_cells: int) -> Entry:
    run = load_run(folder.parents[1])
    finding = next((one for one in run.findings if one.id == folder.name), None)
    if finding is None:
        raise BadInput(f"{folder}: its run.json has no such finding")
    case = casefile.check_size(finding.case, max_cells)
    backend = run.backends[finding.backend]
    record = finding.record(backend.name, backend.version)
    return Entry(str(folder), case, record, accepted=finding.status is Status.KNOWN)
