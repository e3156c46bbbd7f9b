"""The Pythons that an environment can be built on."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from padfuzz.releases.tools import ask, uv

OLDEST = 8  # the minor version that workers need


@dataclass(frozen=True)
class Python:
    minor: int
    path: str = ""  # none if uv would have to download it

    def __str__(self) -> str:
        return f"3.{self.minor}"


def pythons() -> list[Python]:
    """One CPython per minor version, oldest first, installed where possible."""
    # pyenv's shims run only the selected version, so uv is shown the real folders.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [*pyenv.glob("versions/3.*/bin"), *pyenv.glob("pyenv-win/versions/3.*")]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    command = [*uv(), "python", "list", "--offline", "--no-cache", "--output-format=json"]
    paths = {sys.version_info.minor: sys.executable}
    for found in json.loads(ask(command, {**os.environ, "PATH": path})):
        version = Version(found["version"])
        plain = (found["implementation"], found["variant"]) == ("cpython", "default")
        if plain and version >= Version(f"3.{OLDEST}") and not version.is_prerelease:
            paths[version.minor] = paths.get(version.minor) or found["path"] or ""
    return [Python(minor, paths[minor]) for minor in sorted(paths)]
