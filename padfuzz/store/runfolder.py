"""A run folder. Whenever the process dies, every file in it is whole."""

import contextlib
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import pydantic

from ..errors import BadInput, PadfuzzError
from ..finding import Finding, Status
from ..report import html, junit, markdown
from ..result import Run
from . import casefile, files

REPORTS = Path("reports")
_OURS = ("run.json", "report.html", "junit.xml", "summary.md", "findings")
_RUN = pydantic.TypeAdapter(Run)
_MAX_BYTES = 256 * 2**20


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Read a saved run, given its folder or its run.json."""
    path = Path(folder) if Path(folder).is_file() else Path(folder, "run.json")
    data = files.read_json(path, _MAX_BYTES)
    with files.naming(path):
        if missing := [key for key in ("backends", "findings") if key not in data]:
            raise BadInput(f"{missing[0]}: missing, so this is not a run")
        run = _RUN.validate_python(data)
        for finding in run.findings:
            # An id becomes a file name.
            if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,119}", finding.id):
                raise BadInput(f"findings: {finding.id!r:.60} is not a finding's id")
            if finding.backend not in run.backends or not re.fullmatch(
                r"([0-9a-f]{2})*", finding.model
            ):
                raise BadInput(f"findings: {finding.id} names no backend of the run, or is damaged")
    run.folder = path.parent
    return run


def latest() -> Path | None:
    runs = REPORTS.glob("*-fuzz*/run.json")
    newest = max(runs, key=lambda path: path.stat().st_mtime, default=None)
    return newest.parent if newest else None


class RunFolder:
    """Checks at once that it can write, but leaves no trace until there is something to save."""

    def __init__(self, run: Run, out: Path | None, keep: bool = False) -> None:
        self.run, self._keep = run, keep
        self._saved = 0.0
        try:
            self._made = out is None or not out.exists()
            self.path = out or _new_folder(run.command)
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            where = out or REPORTS
            raise BadInput(f"cannot write to the folder {where}: {error.strerror}") from None
        run.folder = self.path

    def abandon(self) -> None:
        if self._made:
            with contextlib.suppress(OSError):
                self.path.rmdir()  # only if nothing was saved

    def checkpoint(self, every: float = 2) -> None:
        if time.monotonic() - self._saved >= every:
            self._make_room()
            data = _RUN.dump_python(self.run, mode="json", exclude={"folder"}, fallback=repr)
            files.write(self.path / "run.json", json.dumps(data, indent=1) + "\n")
            self._saved = time.monotonic()

    def save(self, finding: Finding) -> None:
        """The folder appears complete, and only then does run.json name it."""
        self._make_room()
        self._write(finding)
        self.checkpoint(0)

    def finish(self) -> None:
        self._make_room()
        for finding in self.run.findings:
            self._write(finding)
        self.checkpoint(0)
        files.write(self.path / "report.html", html.page(self.run))
        files.write(self.path / "junit.xml", junit.document(self.run))
        files.write(self.path / "summary.md", markdown.summary(self.run))

    def _write(self, finding: Finding) -> None:
        contents: dict[str, str | bytes] = {"case.json": casefile.dumps(finding.case)}
        if finding.status is not Status.FIXED and finding.repro:
            contents["repro.py"] = finding.repro
            contents["issue.md"] = markdown.issue(finding, self.run.backends[finding.backend])
        if finding.model:
            contents["model.onnx"] = bytes.fromhex(finding.model)
        final = self.path / "findings" / finding.id
        staged = final if final.exists() else self.path / f".{finding.id}.tmp"
        try:
            final.parent.mkdir(exist_ok=True)
            staged.mkdir(exist_ok=True)
            for name, content in contents.items():
                files.write(staged / name, content, scratch=self.path)
            if staged != final:
                staged.rename(final)
        except OSError as error:
            raise PadfuzzError(f"cannot write {final}: {error.strerror}") from None
        finally:
            if staged != final:
                shutil.rmtree(staged, ignore_errors=True)

    def _make_room(self) -> None:
        """An earlier run in the same folder is moved aside, never mixed in or lost."""
        if self._keep:
            return
        self._keep = True
        if (self.path / "run.json").exists():
            try:
                aside = Path(
                    tempfile.mkdtemp(prefix=time.strftime("earlier-%Y%m%d-"), dir=self.path)
                )
                for name in _OURS:
                    if (self.path / name).exists():
                        (self.path / name).rename(aside / name)
            except OSError as error:
                raise PadfuzzError(f"cannot write {self.path}: {error.strerror}") from None


def _new_folder(command: str) -> Path:
    REPORTS.mkdir(exist_ok=True)
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{command}"
    number = 1
    while True:
        with contextlib.suppress(FileExistsError):
            folder = REPORTS / (stem if number == 1 else f"{stem}-{number}")
            folder.mkdir()
            return folder
        number += 1
