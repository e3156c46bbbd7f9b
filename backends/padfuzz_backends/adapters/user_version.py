"""The version of a user's code: a digest of its file, and of its own modules and libraries."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any, Iterable

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/System", "/usr/local/cuda")
_OURS = ("padfuzz", "padfuzz_backends")


def digest(*paths: str | Path) -> str:
    contents = b"".join(Path(path).read_bytes() for path in paths)
    return "sha256:" + hashlib.sha256(contents).hexdigest()[:8]


def loaded() -> set[Path]:
    """The files of the modules and shared libraries in this process."""
    modules = [module for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    names = [vars(one).get("__file__") for one in modules]  # needed: getattr may import or raise
    with contextlib.suppress(OSError), open("/proc/self/maps") as maps:
        for line in maps:
            _, permissions, _, _, _, *path = line.rstrip().split(None, 5)
            if "x" in permissions:
                names += path
    return {Path(name).resolve() for name in names if isinstance(name, str)}


def parts(main: str, before: set[Path], namespace: Iterable[object]) -> list[Path]:
    """Return the file `main`, and the user's own files that were loaded since `before`.

    An installed package counts only if `main` is in it.
    """
    own = Path(main).resolve()
    # Where the system does not list a process's libraries, these are the ones that can be seen.
    libraries = [each for each in namespace if isinstance(each, ctypes.CDLL)]
    handles = [each._name for each in libraries if each._name]  # noqa: SLF001 (documented)
    files = (loaded() | {Path(name).resolve() for name in handles}) - before - {own}
    homes: list[Any] = [
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        site.USER_SITE or "/lib",
    ]
    foreign = {Path(home).resolve() for home in (*homes, *_SYSTEM, Path(__file__).parents[1])}
    package = next((folder for folder in own.parents if folder.parent in foreign), None)
    mine = [f for f in files if package in f.parents or foreign.isdisjoint(f.parents)]
    return [own, *sorted(file for file in mine if file.is_file())]


def own_files() -> set[Path]:
    """Return the files of this process that the user wrote or built, and did not download."""
    padfuzz = [sys.modules[name].__file__ for name in _OURS if name in sys.modules]
    homes = [Path(path).parent for path in padfuzz if path]
    homes += [Path(sysconfig.get_path("stdlib")), *map(Path, _SYSTEM)]
    libraries = {Path(home).resolve() for home in (sys.prefix, sys.base_prefix, "/usr", "/opt")}
    foreign = {home.resolve() for home in homes}
    built = _built_from_a_folder()
    files = set()
    for file in loaded():
        if not file.is_file() or foreign.intersection(file.parents):
            continue
        installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        native = file.suffix != ".py" and not libraries.isdisjoint(file.parents)
        if file in built or not (installed or native):
            files.add(file)
    return files - {Path(sys.executable).resolve()}


def _built_from_a_folder() -> set[Path]:
    """The files that `pip install .` has installed. PEP 610 says how an installer marks them."""
    files: set[Path] = set()
    import importlib.metadata  # slow, and few workers need it

    for package in importlib.metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if "dir_info" in origin and package.metadata["Name"] != "padfuzz":
            files.update(Path(str(file.locate())).resolve() for file in package.files or ())
    return files
