"""A run folder. Whenever the process dies, every file in it is whole."""

import contextlib
import errno
import json
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import filelock
import pydantic

from padfuzz.model import shipping
from padfuzz.model.errors import BadInput, PadfuzzError, naming
from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Run
from padfuzz.report import draft, html, junit, markdown, onnx_data, repro
from padfuzz.store import casefile, files, keyorder, upgrade
from padfuzz_backends.adapter import WRAPPER_FOLDER

REPORTS = Path("reports")
# Each report, with text near its start that tells padfuzz's own from a user's file of that name.
_REPORTS = {
    "report.html": b"<title>padfuzz ",
    "junit.xml": b'<testsuites name="padfuzz"',
    "summary.md": b"## padfuzz ",
}
_OURS = ("findings", *_REPORTS, "run.json")  # run.json last: it marks a run that is still to move
_SCRATCH = re.compile(r"\.([0-9a-f]{32}|finding-.+)\.tmp")
_HEX = r"(?:[0-9a-f]{2})*+"
_RUN = pydantic.TypeAdapter(Run)
_MAX_BYTES = 256 * 2**20
_CHECKPOINT_SECONDS = 2  # the least between two saves of what is not news
_WAIT_PER_SAVE = 50  # times as long as the last save took, so that saving takes 2% of a run at most


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Read a saved run, given its folder or its run.json."""
    path = Path(folder) if Path(folder).is_file() else Path(folder, "run.json")
    data = files.read_json(path, _MAX_BYTES)
    with naming(path):
        if missing := [key for key in ("backends", "findings") if key not in data]:
            raise BadInput(f"{missing[0]}: missing, so this is not a run")
        run = _RUN.validate_python(data)
        for label, backend in run.backends.items():
            for name, content in backend.files.items():
                if not _stays_inside(name) or not re.fullmatch(_HEX, content):
                    raise BadInput(f"backends: {label!r:.60} has a damaged file, {name!r:.60}")
        for finding in run.findings:
            # An id becomes a file name.
            if not re.fullmatch(casefile.ID, finding.id):
                raise BadInput(f"findings: {finding.id!r:.60} is not a finding's id")
            if finding.backend not in run.backends or _damaged(finding):
                raise BadInput(f"findings: {finding.id} names no backend of the run, or is damaged")
            upgrade.finding(finding)
    run.folder = path.parent
    return run


def _stays_inside(name: str) -> bool:
    """Whether it names a file below the folder that it is joined to, on any system."""
    path = PureWindowsPath(name)
    return bool(path.name) and not path.anchor and ".." not in path.parts and "\0" not in name


def _damaged(finding: Finding) -> bool:
    names = (re.fullmatch(r"(in|out)put_\d+\.pb", name) for name in finding.test_data)
    data = (re.fullmatch(_HEX, one) for one in (finding.model, *finding.test_data.values()))
    return not (all(names) and all(data) and re.fullmatch(casefile.ID, finding.group))


def _newest_format(run: Run) -> int:
    """The format that a reader needs, to open the cases of a run's findings and suspects."""
    cases = [suspect.case for suspect in run.suspects]
    for finding in run.findings:
        cases += [finding.case, *finding.passes, *finding.fits]
        cases += filter(None, (finding.example, finding.nearest_pass))
    return max((case.as_json["format"] for case in cases), default=1)


def latest() -> Path | None:
    runs = REPORTS.glob("*-fuzz*/run.json")
    newest = max(runs, key=lambda path: path.stat().st_mtime, default=None)
    return newest.parent if newest else None


class RunFolder:
    """Checks at once that it can write, but leaves no trace until there is something to save.

    Whatever else has the name of one of its files is moved to a subfolder, never overwritten.
    It is locked until `finish` or `close`. The lock ends with the process, however that ends.
    """

    def __init__(self, run: Run, out: Path | None, keep: bool = False) -> None:
        self.run = run
        self._keep = keep
        self.begun = False
        self._saved = -math.inf  # when the last checkpoint ended
        self._cost = 0.0  # the seconds that it took
        self._written: set[str] = set()
        try:
            self._made = out is None or not out.exists()
            self.path = out or _new_folder(run.command)
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            kind = PadfuzzError if error.errno in (errno.ENOSPC, errno.EDQUOT) else BadInput
            raise kind(f"cannot write to the folder {out or REPORTS}: {error.strerror}") from None
        self._lock = filelock.FileLock(self.path / ".padfuzz.lock", timeout=0)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise BadInput(f"another padfuzz is writing to {self.path}") from None
        except (OSError, NotImplementedError):
            pass  # some network file systems have no locks
        run.folder = self.path

    def close(self) -> None:
        if self._lock.is_locked:
            self._lock.release()
            with contextlib.suppress(OSError):
                Path(self._lock.lock_file).unlink()
        if self._made:
            with contextlib.suppress(OSError):
                self.path.rmdir()  # only if nothing was saved

    def checkpoint(self, every: float = _CHECKPOINT_SECONDS, indent: int | None = None) -> None:
        """Save the run, unless it was saved in the last `every` seconds.

        run.json names a finding only once its folder is complete.
        Indenting is several times slower, and so is left for the last one.
        """
        start = time.monotonic()
        if every and start - self._saved < max(every, _WAIT_PER_SAVE * self._cost):
            return
        self._begin()
        for finding in self.run.findings:
            if finding.id not in self._written:
                self._write(finding)
                self._written.add(finding.id)
        self.run.format = _newest_format(self.run)
        data = _RUN.dump_python(self.run, mode="json", exclude={"folder"}, fallback=repr)
        if self.run.models:
            data = {"format": data["format"], "shipping": shipping.verdicts(self.run), **data}
        data["findings"] = [keyorder.ordered(one, keyorder.FINDING) for one in data["findings"]]
        for fields in data["findings"]:
            if not fields["bug_summary"]:
                del fields["bug_summary"]
        files.write(self.path / "run.json", json.dumps(data, indent=indent) + "\n")
        self._saved = time.monotonic()
        if every:
            self._cost = self._saved - start

    def save(self, finding: Finding, news: bool) -> None:
        """Save a finding at once if it is news. A known one can wait, as the corpus has it."""
        self._written.discard(finding.id)
        self.checkpoint(0 if news and finding.status is not Status.KNOWN else _CHECKPOINT_SECONDS)

    def finish(self) -> None:
        with contextlib.closing(self):
            self._written.clear()  # other backends have given their opinions since
            self._begin()
            self._move_aside(_REPORTS)  # another tool may have written one during the run
            self.checkpoint(0, indent=1)
            files.write(self.path / "report.html", html.page(self.run))
            files.write(self.path / "junit.xml", junit.document(self.run))
            files.write(self.path / "summary.md", markdown.summary(self.run))

    def _write(self, finding: Finding) -> None:
        final = self.path / "findings" / finding.id
        staged = final if final.exists() else self.path / f".finding-{finding.id}.tmp"
        try:
            final.parent.mkdir(exist_ok=True)
            staged.mkdir(exist_ok=True)
            for name, content in _contents(finding, self.run).items():
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                files.write(staged / name, content, scratch=self.path)
            if staged != final:
                staged.rename(final)
        except OSError as error:
            raise PadfuzzError(f"cannot write {final}: {error.strerror}") from None
        except PadfuzzError as error:
            raise PadfuzzError(str(error).replace(str(staged), str(final))) from None
        finally:
            if staged != final:
                shutil.rmtree(staged, ignore_errors=True)

    def _begin(self) -> None:
        if self.begun:
            return
        try:
            for path in self.path.iterdir():
                if not _SCRATCH.fullmatch(path.name):  # which only a killed run leaves
                    continue
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            if self._keep:
                for name in _REPORTS:  # they would be out of date if this run were killed
                    if _is_our_report(self.path / name):
                        (self.path / name).unlink()
        except OSError as error:
            raise PadfuzzError(f"cannot write {self.path}: {error.strerror}") from None
        if not self._keep:
            self._move_aside(_OURS)
        self.begun = True

    def _move_aside(self, names: Iterable[str]) -> None:
        """Move an earlier run's files, or the user's own, to a subfolder."""
        present = [name for name in names if os.path.lexists(self.path / name)]
        if not present:
            return
        try:
            aside = _numbered(self.path, time.strftime("earlier-%Y%m%d-%H%M%S"))
            for name in present:
                (self.path / name).rename(aside / name)
        except OSError as error:
            raise PadfuzzError(f"cannot write {self.path}: {error.strerror}") from None
        self.run.notes.append(f"Moved to {aside}, to make room for this run: {', '.join(present)}.")


def _is_our_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return _REPORTS[path.name] in file.read(400)


def _contents(finding: Finding, run: Run) -> dict[str, str | bytes]:
    contents: dict[str, str | bytes] = {"case.json": casefile.dumps(finding.case)}
    if finding.status is Status.FIXED or not finding.repro:
        return contents
    contents["repro.py"] = finding.repro
    with contextlib.suppress(SyntaxError, StopIteration):  # an edited run.json may hold anything
        contents["regression.py"] = repro.as_test(finding.repro, finding.title)
    if finding.group != finding.id:
        contents["issue.md"] = draft.pointer(finding)
    else:
        others = [one for one in run.findings if one.group == finding.id != one.id]
        own = draft.issue(finding, run.backends[finding.backend], others)
        contents["issue.md"] = finding.source_draft or own
    for name, data in run.backends[finding.backend].files.items():
        contents[f"{WRAPPER_FOLDER}/{name}"] = bytes.fromhex(data)
    if finding.example:
        contents["example.json"] = casefile.dumps(finding.example)
    if finding.model:
        contents["model.onnx"] = bytes.fromhex(finding.model)
    for name, data in finding.test_data.items():
        contents[f"{onnx_data.FOLDER}/{name}"] = bytes.fromhex(data)
    return contents


def _new_folder(command: str) -> Path:
    REPORTS.mkdir(exist_ok=True)
    return _numbered(REPORTS, f"{time.strftime('%Y%m%d-%H%M%S')}-{command}")


def _numbered(parent: Path, stem: str) -> Path:
    number = 1
    while True:
        with contextlib.suppress(FileExistsError):
            folder = parent / (stem if number == 1 else f"{stem}-{number}")
            folder.mkdir()
            return folder
        number += 1
