"""A backend's recorded results on the conformance suite: one text file in the corpus folder.

After a header comes one character for each case, and then one line for each case that fails:

    00000 ..-.F.....
    00004 pad reflect float32 = wrong-values wrong=2 dtype=float32 shape=[5] digest=5f0c1a9e
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from padfuzz import suite
from padfuzz.model.comparison import PASSED, UNSUPPORTED, Observation, repeatable
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.result import Run
from padfuzz.report.text import count, one_line
from padfuzz.store import corpus, files

SUFFIX = ".results"
FOLDER = "conformance"
_FORMAT = "1"
_MAX_BYTES = 64 * 2**20
_ROW = 100  # cases
_FAILED = "F"
_NOT_RUN = "?"
_MARKS = {PASSED: ".", UNSUPPORTED: "-"}
_PLAIN = {mark: Observation(kind) for kind, mark in _MARKS.items()}
_COMMENT = (
    "# Results of `padfuzz conform`, written by `padfuzz accept`.\n"
    "# Each row starts at the case that it names: . passed, F failed, - unsupported, ? not run."
)
_HEADER = re.compile(r"(format|backend|version|device|recorded): ?(.*)")
_MARK_ROW = re.compile(r"(\d{1,7}) ([-.F?]+)")
_FAILURE = re.compile(r"(\d{1,7}) [^=]* = (.+)")


@dataclass(frozen=True)
class Results:
    backend: str  # as corpus entries call it
    version: str = ""
    device: str = ""
    recorded: str = ""  # when the run started
    cases: dict[int, Observation] = field(default_factory=dict)  # by id


class ResultsFile(NamedTuple):
    path: Path
    results: Results


def dumps(results: Results) -> str:
    header = {
        "format": _FORMAT,
        "backend": results.backend,
        "version": results.version,
        "device": results.device,
        "recorded": results.recorded,
    }
    lines = [_COMMENT, *(f"{key}: {one_line(value)}".strip() for key, value in header.items()), ""]
    marks = [_NOT_RUN] * (max(results.cases, default=-1) + 1)
    for number, result in results.cases.items():
        marks[number] = _MARKS.get(result.kind, _FAILED)
    for start in range(0, len(marks), _ROW):
        lines.append(f"{start:05} {''.join(marks[start : start + _ROW])}")
    failures = [
        f"{number:05} {_subject(number)} = {result}"
        for number, result in sorted(results.cases.items())
        if result.failed
    ]
    return "\n".join([*lines, "", *failures]).rstrip() + "\n"


def loads(text: str) -> Results:
    """Parse a file of results. Raises BadInput, naming the line."""
    header: dict[str, str] = {}
    marks: dict[int, str] = {}
    cases: dict[int, Observation] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _HEADER.fullmatch(line):
            header[match[1]] = match[2]
            if header.get("format", _FORMAT) != _FORMAT:
                raise BadInput("format: it is newer than this padfuzz reads; upgrade padfuzz")
        elif match := _MARK_ROW.fullmatch(line):
            marks.update(enumerate(match[2], int(match[1])))
        elif match := _FAILURE.fullmatch(line):
            try:
                cases[int(match[1])] = Observation.parse(match[2])
            except ValueError as error:
                raise BadInput(f"line {number}: {error}") from None
        elif line and not line.startswith("#"):
            raise BadInput(f"line {number}: cannot read {line[:40]!r}; is it a merge conflict?")
    if not (header.pop("format", "") and header.get("backend")):
        raise BadInput("it has no `format` or no `backend`, so it is no file of results")
    failed = {number for number, mark in marks.items() if mark == _FAILED}
    if unmatched := failed ^ cases.keys():
        raise BadInput(
            f"case {min(unmatched)} needs both an F and a line of its own; is the file cut short?"
        )
    cases.update((number, _PLAIN[mark]) for number, mark in marks.items() if mark in _PLAIN)
    return Results(**header, cases=cases)


def joined(first: str, second: str) -> str:
    """The results of two runs on one build. A case on which they differ is one that varies."""
    if not (first and second):
        return first or second
    one, other = loads(first), loads(second)
    cases = one.cases | other.cases
    for number in one.cases.keys() & other.cases.keys():
        if one.cases[number] != other.cases[number]:
            cases[number] = repeatable([one.cases[number], other.cases[number]])
    return dumps(replace(one, recorded=max(one.recorded, other.recorded), cases=cases))


def read(path: Path) -> Results:
    with naming(path):
        try:
            if path.stat().st_size > _MAX_BYTES:
                raise BadInput(f"larger than the limit of {_MAX_BYTES // 2**20} MiB")
            return loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise BadInput(error.strerror) from None
        except UnicodeError:
            raise BadInput("not UTF-8 text") from None


def find(folder: Path) -> dict[str, ResultsFile]:
    """Every file of results in a corpus, by backend."""
    found: dict[str, ResultsFile] = {}
    if not folder.is_dir():
        return found
    for path in corpus.files_in(folder, SUFFIX):
        results = read(path)
        if results.backend in found:
            other = found[results.backend].path
            raise BadInput(f"{other} and {path} are both results of {results.backend}; keep one")
        found[results.backend] = ResultsFile(path, results)
    return found


def accept(run: Run, folder: Path) -> list[tuple[str, str]]:
    """Record a run's results. A case that it did not run keeps its own. Returns what was done."""
    with naming(run.folder or "the run"):
        new = [loads(backend.results) for backend in run.backends.values() if backend.results]
    if len({results.backend for results in new}) < len(new):
        raise BadInput("the run has two builds of one backend, and a corpus records only one")
    with corpus.locked(folder):
        held = find(folder)
        return [(one.backend, _record(one, held.get(one.backend), folder)) for one in new]


def _record(new: Results, held: ResultsFile | None, folder: Path) -> str:
    path, old = held or (_free_path(new.backend, folder), Results(new.backend))
    if new.recorded < old.recorded:
        return f"left alone, as it has the results of a later run: {path}"
    differing = sum(old.cases.get(number) != result for number, result in new.cases.items())
    if not differing and (new.version, new.device) == (old.version, old.device):
        return f"results already in {path}"
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write(path, dumps(replace(new, cases=old.cases | new.cases)))
    return f"{count(differing, 'result')} recorded in {path}"


def _free_path(backend: str, folder: Path) -> Path:
    stem = re.sub(r"[^a-z0-9]+", "-", backend.lower()).strip("-")[:80] or "kernel"
    path = folder / FOLDER / f"{stem}{SUFFIX}"
    number = 1
    while path.exists():
        number += 1
        path = path.with_name(f"{stem}-{number}{SUFFIX}")
    return path


def _subject(number: int) -> str:
    """A short description of a case, for the reader of a diff."""
    cases = suite.load()
    if number >= len(cases):
        return "of a later suite"
    case = cases[number].case
    return f"{'+'.join(case.names)} {case.mode} {case.dtype}"
