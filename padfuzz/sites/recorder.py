"""Save the padding calls that a torch program makes, as case files. No tensor's data is read."""

import contextlib
import importlib.util
import multiprocessing
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.sites import tallies, torch_calls
from padfuzz.sites.tallies import Saved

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
        from padfuzz.sites.call_writer import CallWriter  # it imports torch

        self.recording = Recording(folder)
        self.tally_folder = tally_folder
        self.error = ""  # it is raised after the block, so as not to end the program in mid-call
        self._parent = parent  # the process that entered `record`
        self._writer = CallWriter(folder)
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

    def _on_call(
        self, name: str, args: Sequence[Any], keywords: Mapping[str, Any], result: Any
    ) -> None:
        if not self.tally_folder.exists():  # a thread or a worker has outlived the block
            return
        saved = self._writer.save(torch_calls.call(name, args, keywords), result)
        if saved is None:
            return
        if os.getpid() == self._parent:
            self._count(saved, 1)
        else:
            tallies.add(self.tally_folder, saved)

    def _count(self, saved: Saved, times: int) -> None:
        if saved.pads:
            self.recording.calls += times
        if saved.unheld:
            self.recording.unheld[saved.unheld] += times
        if saved.error:
            self.error = saved.error
        for name in saved.files:
            if name not in self._listed:
                self._listed.add(name)
                self.recording.files.append(self.recording.folder / name)
