"""The folder of environments: one per backend and release."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath

import filelock
import platformdirs
from packaging.version import InvalidVersion, Version

from padfuzz.model.errors import PadfuzzError

_LOCK_POLL = 10  # seconds between messages that an install is being waited for


@dataclass(frozen=True)
class EnvironmentFolder:
    """The place of one environment. It holds a usable one only once it is sealed."""

    name: str
    release: str

    @property
    def folder(self) -> Path:
        return root() / self.name / self.release

    @property
    def venv(self) -> Path:
        return self.folder / "venv"

    @property
    def python(self) -> Path:
        return self.venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    @property
    def _seal(self) -> Path:
        return self.folder / "installed.txt"

    @property
    def ready(self) -> bool:
        """False too once the Python that the environment links to is uninstalled."""
        return self._seal.exists() and self.python.exists()

    @property
    def size(self) -> int:
        """Bytes on disk. A file with several hard links counts once."""
        sizes = {}
        for folder, _, files in os.walk(long_path(self.folder)):
            for file in files:
                with contextlib.suppress(OSError):  # an install may be moving it
                    status = os.lstat(os.path.join(folder, file))
                    sizes[status.st_ino] = status.st_size
        return sum(sizes.values())

    def seal(self, contents: str) -> None:
        self._seal.write_text(contents, encoding="utf-8")

    def remove(self) -> None:
        self._seal.unlink(missing_ok=True)  # first, in case the rest is interrupted
        remove_tree(self.folder)

    @contextlib.contextmanager
    def locked(self, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keep other threads and processes out. The system frees the lock if its holder dies."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder.with_name(f"{self.release}.lock"))
        patience = 0
        while not lock.is_locked:
            try:
                lock.acquire(patience)
            except filelock.Timeout:
                waiting()
                patience = _LOCK_POLL
        try:
            yield
        finally:
            lock.release()


def long_path(folder: PurePath) -> str:
    """Windows takes a path past 260 characters, as torch's headers have, only in this form."""
    if not isinstance(folder, PureWindowsPath) or str(folder).startswith("\\\\?\\"):
        return str(folder)
    share = folder.drive.startswith("\\\\")
    return "\\\\?\\" + ("UNC" + str(folder)[1:] if share else str(folder))


def remove_tree(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(long_path(folder))


def root() -> Path:
    base = os.environ.get("PADFUZZ_CACHE") or platformdirs.user_cache_dir("padfuzz", False)
    return Path(base).expanduser().absolute() / "environments"


def entries(name: str = "", release: str = "") -> list[EnvironmentFolder]:
    """What is cached, unfinished installs included. An empty argument matches everything."""
    found = []
    for folder in root().glob("*/*/"):
        with contextlib.suppress(InvalidVersion):  # not a folder of ours
            found.append((folder.parent.name, Version(folder.name), folder.name))
    return [
        EnvironmentFolder(backend, written)
        for backend, version, written in sorted(found)
        if name in ("", backend) and (not release or Version(release) == version)
    ]


def clear(name: str = "", release: str = "") -> list[tuple[EnvironmentFolder, int]]:
    """Remove what `entries` lists, waiting for any install. Returns each with the bytes freed."""
    removed = []
    for slot in entries(name, release):
        try:
            with slot.locked():
                removed.append((slot, slot.size))
                slot.remove()
        except OSError as error:
            raise PadfuzzError(f"cannot remove {slot.folder}: {error.strerror}") from None
    return removed
