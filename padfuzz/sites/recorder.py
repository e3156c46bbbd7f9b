"""Save the padding calls that a torch program makes, as case files. No tensor's data is read."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.ops.base import Form
from padfuzz.sites import torch_calls
from padfuzz.store import casefile, files

NOTE, SCALED = "Called at ", "; scaled down from "
# The functions of torch.nn.functional that have other names than their operators.
_OPERATORS = {"unfold": "im2col", "fold": "col2im", "grid_sample": "grid_sampler"}


@dataclass
class Recording:
    """What `record` has seen so far."""

    folder: Path
    files: list[Path] = field(default_factory=list)  # one for each distinct case and caller
    calls: int = 0  # that pad
    unheld: Counter[str] = field(default_factory=Counter)  # calls that no case can hold, by reason


@contextlib.contextmanager
def record(out: str | os.PathLike[str]) -> Iterator[Recording]:
    """Save each distinct padding call that torch is given inside the block, in the folder `out`."""
    try:
        import torch
    except ImportError:
        raise PadfuzzError("recording needs torch: install padfuzz's [torch] extra") from None
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to the folder {out}: {error.strerror}") from None
    # The program may change its working folder.
    recorder, profile = _Recorder(Recording(Path(out).resolve()), torch), threading.getprofile()

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return recorder.run(self, func, types, args, kwargs or {})

    def enter_in_thread(*event: object) -> None:
        sys.setprofile(profile)
        Mode().__enter__()  # a mode belongs to one thread

    with contextlib.ExitStack() as stack:
        if hasattr(torch.compiler, "set_stance"):  # compiled code makes no calls that could be seen
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(Mode())
        threading.setprofile(enter_in_thread)
        try:
            yield recorder.recording
        finally:
            threading.setprofile(profile)
            recorder.on = False
    if recorder.error:
        raise recorder.error


class _Recorder:
    def __init__(self, recording: Recording, torch: Any) -> None:
        self.recording, self._torch, self.on = recording, torch, True
        self.error: PadfuzzError | None = None  # it must not end the program in mid-call
        self._seen: dict[object, str] = {}  # with the reason, for a call that is not held
        self._own = tuple(os.path.join(os.path.dirname(f), "") for f in (torch.__file__, __file__))

    def run(self, mode: Any, func: Any, types: Any, args: Any, keywords: Mapping[str, Any]) -> Any:
        name = _operator(func)
        if not name:
            deeper = getattr(self._torch.overrides, "redispatch_function", None)
            if deeper and inspect.isfunction(func) and func.__module__.endswith("functional"):
                with mode:  # such as torch.stft, which calls F.pad
                    return deeper(func, types, args, keywords)
            return func(*args, **keywords)
        result = func(*args, **keywords)  # a call that torch refuses is not one to test
        if self.on:
            try:
                self._note(name, args, keywords)
            except Exception as error:  # whatever the program passes, recording must not end it
                self.recording.calls += 1
                self.recording.unheld[
                    f"{self._caller()}: its arguments cannot be read ({error})"
                ] += 1
        return result

    def _note(self, name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        plain = {key: self._plain(value) for key, value in keywords.items()}
        call = torch_calls.call(name, list(map(self._plain, args)), plain)
        if not torch_calls.pads(call):
            return
        x = args[0] if args else keywords.get("input", keywords.get("self"))
        place, layout = self._caller(), self._layout(x)
        key = repr(call), place, layout
        if key not in self._seen:
            try:
                self._save(call, place, layout)
                self._seen[key] = ""
            except BadInput as why:
                self._seen[key] = f"{place}: {why}"
            except PadfuzzError as error:
                self.error, self._seen[key] = error, str(error)
        self.recording.calls += 1
        self.recording.unheld.update(filter(None, [self._seen[key]]))

    def _save(self, call: torch_calls.Call, place: str, layout: str) -> None:
        x, fields = torch_calls.operator(call)
        for case in torch_calls.cases(x, [fields], torch_calls.span(call)):
            scaled = f"{SCALED}{list(x.shape)}" * (case.shape != x.shape)
            laid = case._but(layout=layout)
            text = casefile.dumps(case if laid.flaw() else laid, note=f"{NOTE}{place}{scaled}")
            path = self.recording.folder / _file_name(case, place, text)
            if path not in self.recording.files:
                files.write(path, text)  # at once, since the program may crash or fork
                self.recording.files.append(path)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [int(n) if isinstance(n, self._torch.Tensor) else n for n in value]
        if not isinstance(value, self._torch.Tensor):
            return value
        shape = () if value.is_nested else tuple(value.shape)
        return Form(shape, str(value.dtype).removeprefix("torch."))

    def _layout(self, x: Any) -> str:
        if x.layout is not self._torch.strided or x.is_nested or x.is_contiguous():
            return "contiguous"
        last = x.ndim > 2 and x.movedim(1, -1).is_contiguous()
        return "channels-last" if last else "broadcast" if 0 in x.stride() else "strided"

    def _caller(self) -> str:
        """The nearest line that is not torch's own."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(self._own):
            frame = frame.f_back
        return f"{_short(frame.f_code.co_filename)}:{frame.f_lineno} in {frame.f_code.co_name}"


@functools.cache
def _named(name: str, module: str) -> str:
    name = _OPERATORS.get(name, name) if module == "torch.nn.functional" else name
    return name if torch_calls.parameters(name) else ""


def _operator(func: Any) -> str:
    """Its name, if it can pad. An ATen overload is called, say, "conv2d.padding"."""
    name = str(getattr(func, "__name__", "")).partition(".")[0]
    return _named(name, str(getattr(func, "__module__", "")))


@functools.cache
def _short(file: str) -> str:
    """As it is imported, such as kornia/filters/filter.py, which names nobody's home folder."""
    path = Path(file).absolute()
    roots = [Path(root).absolute() for root in sys.path]
    inside = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
    return min(inside, key=lambda one: len(one.parts), default=Path(path.name)).as_posix()


def _file_name(case: Case, place: str, text: str) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", place.partition(" in ")[0].lower().replace(".py:", ":"))
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{stem.strip('-')[-60:]}-{case.names[0]}-{digest}.json"
