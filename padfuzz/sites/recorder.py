"""Save the padding calls that a torch program makes, as case files. No tensor's data is read."""

import contextlib
import functools
import hashlib
import importlib.util
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.sites import tallies, torch_calls
from padfuzz.sites.tallies import Saved
from padfuzz.store import casefile, files

NOTE = "Called at "
SCALED = "; scaled down from "
# What a spawned process has entered. It never leaves, so it records for as long as it lives.
_ENTERED = contextlib.ExitStack()


@dataclass
class Recording:
    """What `record` has seen so far. The calls of child processes are added when the block ends."""

    folder: Path
    files: list[Path] = field(default_factory=list)  # one for each distinct case and caller
    calls: int = 0  # that pad
    unheld: Counter[str] = field(default_factory=Counter)  # calls that no case can hold, by reason


@contextlib.contextmanager
def record(out: str | os.PathLike[str]) -> Iterator[Recording]:
    """Save each distinct padding call that torch is given inside the block, in the folder `out`."""
    if importlib.util.find_spec("torch") is None:
        raise PadfuzzError("recording needs torch: install padfuzz's [torch] extra")
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to the folder {out}: {error.strerror}") from None
    # The program may change its working folder.
    folder = Path(out).resolve()
    recorder = _Recorder(folder, Path(tempfile.mkdtemp(prefix="padfuzz-")), os.getpid())
    try:
        with recorder.watching(), _passed_to_children(recorder):
            yield recorder.recording
    finally:
        recorder.finish()
    if recorder.error:
        raise PadfuzzError(recorder.error)


@contextlib.contextmanager
def _passed_to_children(recorder: "_Recorder") -> Iterator[None]:
    """A forked child has the recorder already, and a spawned one must be sent it.

    multiprocessing copies a process's `_config` to each child that it starts, by pickling it.
    """
    config = multiprocessing.current_process()._config  # type: ignore[attr-defined]  # noqa: SLF001
    key = f"padfuzz {recorder.tally_folder}"
    config[key] = recorder
    try:
        yield
    finally:
        del config[key]


def _record_in_child(folder: Path, tally_folder: Path, parent: int) -> "_Recorder":
    recorder = _Recorder(folder, tally_folder, parent)
    _ENTERED.enter_context(recorder.watching())
    return recorder


class _Recorder:
    def __init__(self, folder: Path, tally_folder: Path, parent: int) -> None:
        self.recording = Recording(folder)
        self.tally_folder = tally_folder
        self.error = ""  # it is raised after the block, so as not to end the program in mid-call
        self._parent = parent  # the process that entered `record`
        self._seen: dict[object, Saved] = {}
        self._listed: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling it in a spawned process starts the recording there."""
        return _record_in_child, (self.recording.folder, self.tally_folder, self._parent)

    def watching(self) -> contextlib.AbstractContextManager[None]:
        from padfuzz.sites import torch_watch

        return torch_watch.watching(self._on_call)

    def finish(self) -> None:
        """Add the calls of child processes. With the tallies gone, nothing more is recorded."""
        if os.getpid() != self._parent:  # a child of os.fork() leaves the block too
            return
        for saved, times in tallies.read(self.tally_folder).items():
            self._count(saved, times)
        shutil.rmtree(self.tally_folder, ignore_errors=True)

    def _on_call(self, name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        if not self.tally_folder.exists():  # a thread or a worker has outlived the block
            return
        try:
            saved = self._save_once(name, args, keywords)
        except BadInput as why:
            saved = Saved(unheld=f"{_caller()}: {why}")
        except Exception as error:  # whatever the program passes, recording must not end it
            saved = Saved(unheld=f"{_caller()}: its arguments cannot be read ({error})")
        if saved is None:
            return
        if os.getpid() == self._parent:
            self._count(saved, 1)
        else:
            tallies.add(self.tally_folder, saved)

    def _count(self, saved: Saved, times: int) -> None:
        self.recording.calls += times
        if saved.unheld:
            self.recording.unheld[saved.unheld] += times
        if saved.error:
            self.error = saved.error
        for name in saved.files:
            if name not in self._listed:
                self._listed.add(name)
                self.recording.files.append(self.recording.folder / name)

    def _save_once(
        self, name: str, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Saved | None:
        """None if the call does not pad."""
        from padfuzz.sites import torch_arguments

        read = torch_arguments.read(name, args, keywords)
        if read is None:
            return None
        place = _caller()
        key = repr(read), place
        if key not in self._seen:
            try:
                self._seen[key] = Saved(self._save(read.call, read.layout, place))
            except BadInput as why:
                self._seen[key] = Saved(unheld=f"{place}: {why}")
            except PadfuzzError as error:
                self._seen[key] = Saved(error=str(error))
        return self._seen[key]

    def _save(self, call: torch_calls.Call, layout: str, place: str) -> tuple[str, ...]:
        """Write a call's cases at once, since the program may crash. Returns the files' names."""
        x, fields = torch_calls.operator(call)
        names = []
        for case in torch_calls.cases(x, [fields], torch_calls.span(call)):
            note = f"{NOTE}{place}"
            if case.shape != x.shape:
                note += f"{SCALED}{list(x.shape)}"
            laid = case.but(layout=layout)
            text = casefile.dumps(case if laid.validation_error() else laid, note=note)
            names.append(_write_case(self.recording.folder, _file_stem(case, place, text), text))
        return tuple(names)


def _write_case(folder: Path, stem: str, text: str) -> str:
    """Returns the file's name. A case that the user has edited since it was recorded stays."""
    path = folder / f"{stem}.json"
    number = 1
    while os.path.lexists(path):
        with contextlib.suppress(OSError, UnicodeError):
            if path.read_text(encoding="utf-8") == text:
                return path.name
        number += 1
        path = folder / f"{stem}-{number}.json"
    files.write(path, text)
    return path.name


def _caller() -> str:
    """The nearest line that is neither torch's nor the recorder's."""
    own = (os.path.dirname(__file__) + os.sep, sys.modules["torch"].__path__[0] + os.sep)
    frame = sys._getframe()  # noqa: SLF001 (documented)
    while frame.f_back and frame.f_code.co_filename.startswith(own):
        frame = frame.f_back
    return f"{_short(frame.f_code.co_filename)}:{frame.f_lineno} in {frame.f_code.co_name}"


@functools.cache
def _short(file: str) -> str:
    """Return a path as it is imported, such as kornia/filters/filter.py, with no home folder."""
    path = Path(file).absolute()
    roots = [Path(root).absolute() for root in sys.path]
    inside = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
    return min(inside, key=lambda one: len(one.parts), default=Path(path.name)).as_posix()


def _file_stem(case: Case, place: str, text: str) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", place.partition(" in ")[0].lower().replace(".py:", ":"))
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{stem.strip('-')[-60:]}-{case.names[0]}-{digest}"
