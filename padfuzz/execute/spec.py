"""Backend names as users type them."""

import difflib
import importlib.metadata
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from packaging.version import InvalidVersion, Version

from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz_backends.registry import BUILTIN, FORMS

ENTRY_POINTS = "padfuzz.backends"
_USER_CODE = re.compile(r"(?P<file>.+\.py):\w+|(?P<shader>.+\.wgsl)|\w+(\.\w+)*:\w+", re.IGNORECASE)


@dataclass(frozen=True)
class Spec:
    label: str  # as given to -b
    name: str  # what corpus entries call it: no folder, interpreter or release
    target: str  # what the worker loads
    python: str = ""  # another interpreter
    release: str = ""
    form: str = ""  # how a user's function is called, if not as a pad

    @property
    def builtin(self) -> bool:
        return self.target in BUILTIN

    @property
    def file(self) -> str | None:
        """The file or module of a user's function."""
        return self.target.rpartition(":")[0] or None

    def is_same_build(self, version: str, recorded: str) -> bool:
        """Whether it is the recorded build. A user's own build may keep its version number."""
        return self.builtin and not self.python and version == recorded

    @property
    def hint(self) -> str:
        """How to make the backend available."""
        return BUILTIN[self.target].get if self.builtin and not self.release else ""


def plugins() -> dict[str, str]:
    """Third-party backends: name to `module:Class`. Listing them imports nothing."""
    found = importlib.metadata.entry_points(group=ENTRY_POINTS)
    return {point.name: point.value for point in found if point.name not in BUILTIN}


def defaults() -> list[Spec]:
    return [parse(name) for name, entry in BUILTIN.items() if entry.default]


def parse_all(labels: Iterable[str]) -> list[Spec]:
    """Each label may be a comma-separated list. A backend named twice runs once."""
    given = [labels] if isinstance(labels, str) else list(labels)
    parts = [part.strip() for label in given for part in label.split(",") if part.strip()]
    if given and not parts:
        raise BadInput("the backend name is empty; `padfuzz backends` lists them")
    return [parse(label) for label in dict.fromkeys(parts)]


def parse(label: str) -> Spec:
    # A folder's name may hold an @ too, so split at the first one that follows a whole backend.
    for at in [*(match.start() for match in re.finditer("@", label)), len(label)]:
        if spec := _backend(label, label[:at]):
            if at == len(label):
                return spec
            if spec.release:
                raise BadInput(f"backend {label!r}: give a release or an interpreter, not both")
            return replace(spec, python=_interpreter(label, label[at + 1 :]))
    if label.lower().endswith(".py"):
        raise BadInput(f"backend {label!r}: name the function too, as in {label}:pad")
    close = difflib.get_close_matches(re.split("[@=]", label)[0], [*BUILTIN, *plugins()], 1)
    advice = f"did you mean {close[0]}?" if close else "`padfuzz backends` lists them"
    raise BadInput(f"unknown backend {label!r}; {advice}")


def _backend(label: str, text: str) -> Spec | None:
    name, pinned, release = text.partition("==")
    if (name := name.strip().lower()) in BUILTIN:
        return Spec(label, name, name, release=_release(name, release) if pinned else "")
    form, _, rest = text.partition(":")
    if form in FORMS and ":" in rest and (inner := _backend(label, rest)):
        return replace(inner, name=f"{form}:{inner.name}", form=form)
    if match := _USER_CODE.fullmatch(text):
        file = match["file"] or match["shader"]
        if not file:
            return Spec(label, text, text)
        path = os.path.abspath(os.path.expanduser(file))
        if not os.path.isfile(path):
            raise BadInput(f"backend {label!r}: no such file: {file}")
        function = text[len(file) :]
        return Spec(label, PureWindowsPath(file).name + function, path + function)
    target = plugins().get(text)
    return Spec(label, text, target) if target else None


def _release(name: str, release: str) -> str:
    if not BUILTIN[name].distribution:
        raise BadInput(f"backend {name!r} is part of padfuzz and has no releases")
    try:
        Version(release)
    except InvalidVersion:
        raise BadInput(f"backend {name!r}: {release!r} is not a version") from None
    return release.strip()


def _interpreter(label: str, python: str) -> str:
    found = shutil.which(os.path.expanduser(python))
    if not found:
        raise BackendUnavailable(f"{label} is unavailable: no Python at {python!r}")
    return os.path.abspath(found)  # not resolved: a virtual environment's python is a link
