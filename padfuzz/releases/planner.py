"""Choose a Python and companion packages for a release.

A release was tested with what existed on its day, so the first choice is the oldest Python that it
has a wheel for, with the packages of that day. Where the index gives no dates, that Python
still holds the companions back, since their new releases drop it.
"""

import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from padfuzz.releases.pythons import Python
from padfuzz.releases.tools import ToolFailed
from padfuzz_backends.registry import Companions

# Packages that are released together reach the index some days apart.
_SLACK = timedelta(days=7)


@dataclass(frozen=True)
class InstallPlan:
    python: Python
    versions: dict[str, str]  # of every package to install


@dataclass(frozen=True)
class _Wheel:
    python: Python
    cpu_build: bool
    uploaded: datetime | None


class Planner:
    """`uv_pip` runs `uv pip` with the given arguments. `scratch` is a folder for its files."""

    def __init__(self, uv_pip: Callable[..., None], scratch: Path) -> None:
        self._uv_pip = uv_pip
        self._scratch = scratch
        self.obstacle = ""  # why the best choice did not resolve

    def plans(
        self, pin: str, recipe: Companions, pythons: Sequence[Python]
    ) -> Iterator[InstallPlan]:
        """The ways to install `pin`, best first. A download of Python is the last resort."""
        for installed in (True, False):
            group = [python for python in pythons if bool(python.path) == installed]
            wheels = [wheel for python in group if (wheel := self._wheel(pin, python))]
            wheels.sort(key=lambda wheel: wheel.cpu_build != recipe.cpu_torch)
            needs = [pin, "numpy", *recipe.companions]
            # Wheels built before NumPy 2 do not say that they cannot load under it.
            for dated, ceiling in ((True, []), (False, []), (False, ["numpy<2"])):
                found = (self._plan(w, needs + ceiling, recipe.optional, dated) for w in wheels)
                if plan := next(filter(None, found), None):
                    yield plan

    def _wheel(self, pin: str, python: Python) -> _Wheel | None:
        packages = self._resolve([pin], python, "--no-deps")
        if not packages:
            return None
        package = packages[0]
        uploaded = package["wheels"][0].get("upload-time")
        return _Wheel(python, package["version"].endswith("+cpu"), uploaded)

    def _plan(
        self, wheel: _Wheel, needs: list[str], optional: Sequence[str], dated: bool
    ) -> InstallPlan | None:
        options = []
        if dated and wheel.uploaded:
            options = [f"--exclude-newer={wheel.uploaded + _SLACK:%Y-%m-%dT%H:%M:%SZ}"]
        packages = self._resolve(needs, wheel.python, *options)
        if packages and optional:
            packages = self._resolve([*needs, *optional], wheel.python, *options) or packages
        versions = {package["name"]: package["version"] for package in packages}
        return InstallPlan(wheel.python, versions) if versions else None

    def _resolve(self, needs: list[str], python: Python, *options: str) -> list[dict[str, Any]]:
        """The packages of uv's solution, or none if there is no solution."""
        wanted = self._scratch / "wanted.txt"
        lock = self._scratch / "pylock.toml"
        wanted.write_text("\n".join(needs), encoding="utf-8")
        lock.unlink(missing_ok=True)  # uv would prefer the versions in it
        target = ("--python", sys.executable, f"--python-version={python}", "--no-python-downloads")
        try:
            self._uv_pip("compile", str(wanted), "--output-file", str(lock), *target, *options)
        except ToolFailed as error:
            if "No solution found" not in str(error):
                raise  # such as an index that cannot be reached
            if "--no-deps" not in options:
                self.obstacle = self.obstacle or str(error)
            return []
        packages: list[dict[str, Any]] = tomllib.loads(lock.read_text("utf-8"))["packages"]
        return packages
