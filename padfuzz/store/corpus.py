"""The corpus: one file per case, so that two branches or two runs never edit the same one."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import filelock

from padfuzz.model.comparison import is_whole
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.finding import ASSESSED, UPSTREAM, Entry, Finding, Record, Status, older
from padfuzz.model.result import Run
from padfuzz.store import casefile, files

_NOT_CASES = ("run.json",)


@dataclass
class Corpus:
    entries: list[Entry] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # one line for each file that did not open


class _Step(NamedTuple):
    """What accepting one finding does."""

    done: str  # for the user; the path follows it
    path: Path
    text: str = ""  # the file's new content, or "" to leave it alone


def builtin() -> Path:
    """The shipped corpus: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    shipped = package / "builtin_corpus"
    return shipped if shipped.is_dir() else package.parent / "corpus"


def read(
    paths: Iterable[Path],
    max_cells: int = casefile.MAX_CELLS,
    backends: Collection[str] | None = None,
    neighbours: bool = True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Corpus:
    """Files, and folders searched to any depth. A bad file does not stop the others."""
    corpus = Corpus()
    found = {file.resolve(): file for path in paths for file in _case_files(path)}
    for done, file in enumerate(found.values()):
        progress(done, len(found))
        try:
            corpus.entries.append(casefile.read_entry(file, max_cells, backends, neighbours))
        except BadInput as error:
            corpus.errors.append(str(error))
    return corpus


def gather(
    paths: Sequence[str | os.PathLike[str]],
    with_builtin: bool,
    max_cells: int,
    backends: Collection[str] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Corpus:
    """What a replay runs. Having nothing to run is an error, or the run would be green."""
    places = [Path(path) for path in paths] or ([] if with_builtin else [Path("corpus")])
    if missing := next((place for place in places if not place.exists()), None):
        advice = "" if paths else "; name a corpus, or use --builtin"
        raise BadInput(f"{missing}: no such file or folder{advice}")
    shipped = [builtin()] if with_builtin else []
    corpus = read([*places, *shipped], max_cells, backends, progress=progress)
    if not corpus.entries and corpus.errors:
        raise BadInput(corpus.errors[0])
    if not corpus.entries:
        raise PadfuzzError(f"nothing to replay: no case files in {', '.join(map(str, places))}")
    return corpus


def accept(run: Run, ids: Sequence[str], folder: Path, link: str = "") -> list[tuple[str, str]]:
    """Record findings as known. Returns each one's id with what was done about it."""
    findings = chosen(run, ids)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot use {folder} as a corpus: {error.strerror}") from None
    with locked(folder):
        held = {entry.known.id: entry for entry in read([folder]).entries if entry.known}
        # Everything is checked before anything is written.
        steps = [_step(run, finding, held.get(finding.id), folder, link) for finding in findings]
        for step in steps:
            if step.text:
                files.write(step.path, step.text)
    return [(finding.id, f"{step.done} {step.path}") for finding, step in zip(findings, steps)]


def chosen(run: Run, ids: Sequence[str]) -> list[Finding]:
    """The findings that some ids, or parts of ids, name. With none, all of them."""
    return [_named(run, name) for name in ids] or run.findings


def locked(folder: Path) -> filelock.BaseFileLock:
    """The lock to hold while changing a corpus. It lies outside, as a corpus is committed."""
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    return filelock.FileLock(Path(tempfile.gettempdir(), f"padfuzz-{name}.lock"), mode=0o666)


def _step(run: Run, finding: Finding, entry: Entry | None, folder: Path, link: str) -> _Step:
    path = Path(entry.name) if entry else folder / f"{finding.id}.json"
    old = entry.known if entry else None
    backend = run.backends[finding.backend]
    if finding.status is Status.FIXED or not finding.supported:
        return _retired(finding, entry, path, backend.version)
    if entry is None and path.exists():
        raise BadInput(f"{path} exists and does not record this finding; move it away first")
    if entry and old and old.fixed_in and not _is_back(finding, backend.version, old):
        kept = replace(old, link=link or old.link)
        # An older release still has the fault, and may show the result that the entry lacks.
        if finding.case == entry.case and is_whole(finding.output) and not is_whole(old.output):
            kept = replace(kept, output=finding.output)
        text = "" if kept == old else casefile.dumps(entry.case, kept, entry.note)
        return _Step("left as fixed in", path, text)
    summary = finding.without_context
    record = replace(
        finding.record(backend.name, backend.version),
        summary=summary + (" Seen under Wine." if "Wine" in backend.platform else ""),
        link=link or finding.link,
    )
    if entry and old:
        record = _keeping(old, record)
    if entry and old and finding.status is not Status.CHANGED and not old.fixed_in:
        if finding.conditions in (None, old.trigger) and finding.case == entry.case:
            record = _refreshed(old, record)
        if record == old:
            return _Step("already in", path)
        if record == replace(old, link=link):
            return _Step("linked in", path, casefile.dumps(entry.case, record, entry.note))
    text = casefile.dumps(finding.case, record, entry.note if entry else "")
    return _Step("updated in" if entry else "added as", path, text)


def _is_back(finding: Finding, version: str, old: Record) -> bool:
    """Whether a run saw a fault after its fix. The versions of a user's code have no order."""
    if finding.was_fixed_in == old.fixed_in:
        return True
    return older(old.version, version) and not older(version, old.fixed_in)


def _refreshed(old: Record, new: Record) -> Record:
    """`old` with what a later run has learnt of the same fault with the same trigger."""
    record = replace(old, **{name: getattr(new, name) for name in (*ASSESSED, *UPSTREAM, "links")})
    record.overwrites_memory |= new.overwrites_memory
    if is_whole(new.output) and not is_whole(old.output):
        record = replace(record, output=new.output)
    if is_whole(new.output) and (new.trigger, new.fits) == (old.trigger, old.fits):
        record = replace(record, outputs=new.outputs, passes=new.passes)
    return record


def _keeping(old: Record, new: Record) -> Record:
    """`new` with what a person added to `old`."""
    kept = {name: getattr(new, name) or getattr(old, name) for name in UPSTREAM}
    title = old.title if new.title == old.summary.rstrip(".") else new.title
    return replace(new, **kept, title=title, links=tuple(sorted({*old.links, *new.links})))


def record_first_bad(entry: Entry, release: str) -> None:
    assert entry.known is not None
    path = Path(entry.name)
    with locked(path.parent):
        files.write(
            path, casefile.dumps(entry.case, replace(entry.known, first_bad=release), entry.note)
        )


def _retired(finding: Finding, entry: Entry | None, path: Path, version: str) -> _Step:
    """The step for a fault that is gone: fixed, or in cases that the backend no longer runs."""
    if entry is None or entry.known is None:
        return _Step("nothing to record, since no file has it:", path)
    if not finding.supported:
        return _Step(
            "recorded as unsupported in", path, casefile.dumps(entry.case, None, entry.note)
        )
    if entry.known.fixed_in or older(version, entry.known.version):
        return _Step("left alone, as it is about another release:", path)
    fixed = replace(entry.known, fixed_in=version.partition("+")[0])
    return _Step("recorded as fixed in", path, casefile.dumps(entry.case, fixed, entry.note))


def _named(run: Run, name: str) -> Finding:
    exact = [finding for finding in run.findings if finding.id == name]
    matches = exact or [f for f in run.findings if f.id.startswith(name) or f.id.endswith(name)]
    if len({finding.id for finding in matches}) != 1:
        has = ", ".join(finding.id for finding in matches or run.findings) or "none"
        raise BadInput(f"{name!r} does not name one finding of this run, which has: {has}")
    return matches[0]


def files_in(folder: Path, suffix: str) -> list[Path]:
    """The files with a suffix in a folder, to any depth."""
    return sorted(file for file in _walk(folder) if file.suffix.lower() == suffix)


def _case_files(path: Path) -> list[Path]:
    """A file itself, or the case files in a folder.

    A broken link is listed too, so that it is reported: it may have led to a folder of cases.
    """
    if not path.is_dir():
        return [path]
    found = (file for file in _walk(path) if file.suffix.lower() == ".json" or not file.exists())
    return sorted(file for file in found if file.name not in _NOT_CASES)


def _walk(top: Path) -> Iterator[Path]:
    """Every file under a folder that is not hidden, through symbolic links too."""
    visited = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # a link may lead back up
            folders.clear()
            continue
        visited.add(real)
        yield from (Path(folder, name) for name in names if not name.startswith("."))
