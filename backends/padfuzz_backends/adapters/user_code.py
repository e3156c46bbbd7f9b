"""Load a user's function from a file or a module."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, Collection, Mapping, NamedTuple

from ..adapter import WRAPPER_FOLDER, About, BadBackend
from ..contract import MODES, BadContract, Contract
from ..source import UPSTREAM, imported
from . import user_version

# A repro prints these, so they have no absolute path. They take the user's own file where they
# find it, so that the repro passes after a fix, and otherwise the copy in the finding's folder.
# A file becomes a real module, so that its functions can be pickled, as a process pool needs.
_FROM_FILE = """\
import os, sys, types; copy = os.path.join(os.path.dirname(sys.argv[0]), {copies!a}, {file!a})
path = os.path.abspath({path!a} if os.path.exists({path!a}) else copy)
module = sys.modules[{module!a}] = types.ModuleType({module!a}); module.__file__ = path; \
sys.path.insert(0, os.path.dirname(path))
exec(compile(open(path, "rb").read(), path, "exec"), vars(module)); {alias} = module.{name}"""
_FROM_MODULE = """\
import os, sys; sys.path[:0] = [os.getcwd(), os.path.join(os.path.dirname(sys.argv[0]), {copies!a})]
from {module} import {name} as {alias}"""
_MOST_COPIED = 2**20  # bytes
USERS_UPSTREAM = UPSTREAM.replace("y.dtype", "x.dtype")  # `y` may be any library's tensor


class UserCode(NamedTuple):
    imports: str  # source that binds it to its alias
    function: Any
    name: str
    about: About

    @property
    def declines(self) -> tuple[type[BaseException], ...]:
        """The exceptions by which it declines a case, inside its `supports` or without one."""
        return (NotImplementedError,)

    def contract(self, widest: Contract) -> Contract:
        """Return `widest`, narrowed by the function's own `supports`."""
        if not hasattr(self.function, "supports"):
            return replace(widest, learns=True)
        try:
            declared = widest.declaring(self.function.supports)
            offered = {
                "ops": widest.ops or ("pad",),
                "modes": tuple(dict.fromkeys((*MODES, *widest.modes))),
                "observes": widest.observes,
            }
            parts = [declared, *(declared.for_chain([op]) for op in declared.by_op)]
            for part, (key, known) in itertools.product(parts, offered.items()):
                if unknown := next((v for v in getattr(part, key) if v not in known), None):
                    raise BadContract(f"{key}: {unknown!r:.40} is not one of {', '.join(known)}")
        except BadContract as why:
            raise BadBackend(f"{self.name}.supports: {why}") from None
        # A padding function takes no chain, and no interior padding.
        return declared if widest.ops else replace(declared, ops=())

    @property
    def backward(self) -> UserCode | None:
        """Its attribute of that name, if it has one."""
        if not hasattr(self.function, "backward"):
            return None
        return self._replace(function=self.function.backward, name=f"{self.name}.backward")

    def names(self, key: str, values: Collection[str]) -> bool:
        """Whether its `supports` has one of these values. A malformed one has none."""
        supports = getattr(self.function, "supports", {})
        if not (isinstance(supports, Mapping) and key in supports):
            return False
        try:
            declared = Contract("").declaring({key: supports[key]})
        except BadContract:
            return False
        return any(value in values for value in getattr(declared, key))

    def takes(self, parameter: str) -> bool:
        try:
            return parameter in inspect.signature(self.function).parameters
        except (TypeError, ValueError):
            return False

    def require_call(self, *arguments: str, **keywords: Any) -> None:
        """Raise BadBackend for a wrong signature, which would look like refusing every case."""
        try:
            inspect.signature(self.function).bind(*arguments, **keywords)
        except TypeError:
            call = ", ".join([*arguments, *(f"{name}=..." for name in keywords)])
            raise BadBackend(f"{self.name!r} cannot be called as {self.name}({call})") from None
        except ValueError:
            pass  # a compiled function need not have a signature


def load(target: str, alias: str) -> UserCode:
    place, name = target.rsplit(":", 1)
    names = {"alias": alias, "name": name, "copies": WRAPPER_FOLDER}
    start = os.getcwd()
    if place.lower().endswith(".py"):
        folder, file = os.path.split(place)
        taken = file[:-3] in sys.modules or "." in file[:-3]
        module = "kernel_under_test" if taken else file[:-3]
        imports = _FROM_FILE.format(path=_relative(place), file=file, module=module, **names)
    else:
        folder = start
        imports = _FROM_MODULE.format(module=place, **names)
    before = user_version.loaded()
    try:
        function = imported(imports)[alias]
    except BaseException as error:
        raise BadBackend(_why_not(place, name, error)) from None
    if os.getcwd() != start and os.path.isfile(place):  # a relative path no longer finds it
        imports = _FROM_FILE.format(path=place, file=file, module=module, **names)
    path = (
        place if os.path.isfile(place) else getattr(inspect.getmodule(function), "__file__", None)
    )
    namespace = list(getattr(function, "__globals__", {}).values())
    parts = user_version.parts(path, before, namespace) if path else []
    parts += _listed_files(function, name, Path(path).parent if path else Path(folder))
    copied = {Path(place).name: parts[0]} if os.path.isfile(place) else {}  # it may be a link
    for part in parts:
        with contextlib.suppress(ValueError):  # what lies elsewhere counts as the library
            copied[part.relative_to(Path(folder).resolve()).as_posix()] = part
    digest = user_version.digest(*parts) if parts else "unknown"
    library, version = (_text(function, name, key) for key in ("library", "version"))
    about = About(
        version or digest,
        library=library,
        build=digest if library or version else "",
        files=_contents(copied),
    )
    return UserCode(imports, function, name, about)


def _relative(path: str) -> str:
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # it is on another drive
        return path


def _text(function: Any, name: str, key: str) -> str:
    value = getattr(function, key, "")
    if not isinstance(value, str) or not value.strip().isprintable():
        raise BadBackend(f"{name}.{key} must be one line of text, not {value!r:.40}")
    return value.strip()


def _listed_files(function: Any, name: str, folder: Path) -> list[Path]:
    """The files that `F.files` names: those that Python does not load, such as a program."""
    listed = getattr(function, "files", [])
    if not isinstance(listed, (list, tuple)) or not all(isinstance(one, str) for one in listed):
        raise BadBackend(f"{name}.files must be a list of file names, not {listed!r:.40}")
    for one in listed:
        if not (folder / one).is_file():
            raise BadBackend(f"{name}.files: there is no file {one!r} in {folder}")
    return [(folder / one).resolve() for one in listed]


def _contents(files: Mapping[str, Path]) -> dict[str, str]:
    """As many of the files as fit the limit, in hexadecimal."""
    room = _MOST_COPIED
    contents = {}
    for name, path in files.items():
        size = path.stat().st_size
        if size <= room:
            room -= size
            contents[name] = path.read_bytes().hex()
    return contents


def _why_not(place: str, name: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == place]
    if isinstance(error, AttributeError) and not lines:
        return f"the file defines no {name!r}"
    return f"does not import: {''.join(lines[-1:])}{type(error).__name__}: {error}"
