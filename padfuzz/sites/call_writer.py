"""Write a running program's calls as case files, each once. Importing this module imports torch."""

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from padfuzz.model.caller import Caller
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.sites import torch_arguments, torch_calls, torch_stack
from padfuzz.sites.tallies import Saved
from padfuzz.sites.torch_calls import Call
from padfuzz.sites.torch_pads import Made, PaddedTensors
from padfuzz.store import casefile, files


class CallWriter:
    """It writes each file at once, since the program may crash."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._padded = PaddedTensors()
        self._saved: dict[str, Saved] = {}  # by the repr of the calls, since they hold lists

    def save(self, live: Call, result: Any) -> Saved | None:
        """None if the call neither pads nor reads the output of a pad. It never raises."""
        try:
            return self._save(live, result)
        except BadInput as why:
            return Saved(unheld=f"{torch_stack.line().place}: {why}")
        except PadfuzzError as error:
            return Saved(error=str(error))
        except Exception as error:  # whatever the program passes, recording must not end it
            place = torch_stack.line().place
            return Saved(unheld=f"{place}: its arguments cannot be read ({error})")

    def _save(self, live: Call, result: Any) -> Saved | None:
        pads = torch_arguments.pads(live)
        pad_before = None
        if torch_calls.fuses_with_a_pad(live.name):
            pad_before = self._padded.pad_of(live.arguments["input"])
        if not (pads or pad_before):
            return None
        made = Made(torch_arguments.read(live), torch_stack.caller())
        if torch_calls.is_pad(live.name):
            self._padded.add(result, made)
        alone = self._save_once([made]) if pads else Saved(pads=False)
        if pad_before is None or alone.unheld:
            return alone
        chain = self._save_once([pad_before, made])
        return Saved(alone.files + chain.files, chain.unheld, pads=pads)

    def _save_once(self, chain: Sequence[Made]) -> Saved:
        key = repr(chain)
        if key not in self._saved:
            try:
                self._saved[key] = Saved(self._write(chain))
            except BadInput as why:
                together = ", together with the pad before it" if len(chain) > 1 else ""
                self._saved[key] = Saved(unheld=f"{chain[-1].caller.place}{together}: {why}")
        return self._saved[key]

    def _write(self, chain: Sequence[Made]) -> tuple[str, ...]:
        """Returns the names of the files."""
        first = chain[0].read
        callers = [made.caller for made in chain]
        x, ops = torch_calls.chain([made.read.call for made in chain])
        names = []
        for case in torch_calls.cases(x, ops, torch_calls.span(first.call)):
            note = f"Called at {', and then at '.join(map(str, callers))}"
            if case.shape != x.shape:
                note += f"; scaled down from {list(x.shape)}"
            laid = case.but(layout=first.layout)
            kept = case if laid.validation_error() else laid
            text = casefile.dumps(kept, note=note, callers=callers)
            names.append(_write_case(self._folder, _file_stem(case, callers[0], text), text))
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


def _file_stem(case: Case, caller: Caller, text: str) -> str:
    line = f"{caller.file.removesuffix('.py')}:{caller.line}"
    stem = re.sub(r"[^a-z0-9]+", "-", line.lower()).strip("-")
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{stem[-60:]}-{'-'.join(case.names)}-{digest}"
