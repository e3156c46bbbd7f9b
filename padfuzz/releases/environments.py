"""Build and cache the environment that one release of a backend runs in."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

from packaging.version import Version

from padfuzz.model.errors import BackendUnavailable
from padfuzz.releases import recipes, tools
from padfuzz.releases.cache import EnvironmentFolder, remove_tree
from padfuzz.releases.planner import InstallPlan, Planner
from padfuzz.releases.pythons import pythons
from padfuzz.releases.settings import IndexSettings
from padfuzz.releases.tools import ToolFailed
from padfuzz_backends.source import NO_TELEMETRY

_HEADLINE = ("numpy", "onnx", "onnxruntime", "torch", "jaxlib")  # worth naming in progress
_CUDA = ("nvidia-", "cuda-")


def interpreter(
    name: str, release: str, progress: Callable[[str], None] = lambda message: None
) -> Path:
    """The Python of that release's environment, built on first use.

    Raises BackendUnavailable if it cannot be built. `progress` hears of each step, and every few
    seconds during a long one; an exception from it abandons the install.
    """
    slot = EnvironmentFolder(name, str(Version(release)))
    if slot.ready:
        return slot.python
    label = f"{name}=={release}"
    try:
        with slot.locked(lambda: progress(f"waiting for another install of {label}")):
            if not slot.ready:
                slot.remove()  # whatever a killed install left
                try:
                    _Build(slot, progress).run()
                finally:
                    if not slot.ready:
                        slot.remove()
    except (ToolFailed, OSError) as error:
        raise BackendUnavailable(f"cannot install {label}: {error}") from None
    return slot.python


class _Build:
    def __init__(self, slot: EnvironmentFolder, progress: Callable[[str], None]) -> None:
        self._slot = slot
        self._progress = progress
        self._library = recipes.distribution(slot.name, slot.release)
        self._recipe = recipes.recipe(slot.name, slot.release)
        # uv's downloads go here and not to its own cache, so removing a slot frees all its disk.
        self._scratch = slot.folder / "scratch"
        self._scratch.mkdir(parents=True)
        (self._scratch / "pyproject.toml").write_text("[tool.uv]\n", encoding="utf-8")
        progress(f"choosing a Python and packages for {self._library} {slot.release}")
        self._settings = IndexSettings.read()
        self._env = {
            **NO_TELEMETRY,  # a recipe's probe imports the library
            **self._settings.uv_environment(),
            "UV_CACHE_DIR": str(self._scratch / "uv"),
        }

    def run(self) -> None:
        """Keep the first plan that installs and imports."""
        planner = Planner(self._uv_pip, self._scratch)
        offered = [python for python in pythons() if python.minor >= self._recipe.python]
        tried: list[InstallPlan] = []
        failure = ""
        for plan in planner.plans(f"{self._library}=={self._slot.release}", self._recipe, offered):
            if plan in tried:
                continue
            tried.append(plan)
            try:
                self._install(plan)
            except ToolFailed as error:
                failure = failure or f"on Python {plan.python}: {error}"
                continue
            remove_tree(self._scratch)
            self._slot.seal("\n".join(_pins(plan.versions)))
            return
        raise ToolFailed(
            failure
            or planner.obstacle
            or f"the package index has no wheel of {self._library} {self._slot.release} "
            f"for this platform and Python {offered[0]} to {offered[-1]}"
        )

    def _install(self, plan: InstallPlan) -> None:
        python = str(self._slot.python)
        versions = plan.versions
        named = [name for name in dict.fromkeys((self._library, *_HEADLINE)) if name in versions]
        packages = ", ".join(f"{name} {versions[name]}" for name in named)
        self._progress(f"installing {packages} on Python {plan.python}")
        remove_tree(self._slot.venv)
        base = plan.python.path or f"cpython@{plan.python}"
        self._run(*tools.uv(), "venv", "--no-project", "--python", base, str(self._slot.venv))
        install = ("install", "--python", python, "--no-deps", "--link-mode=hardlink")
        if self._recipe.cpu_torch:
            versions = {name: version for name, version in versions.items() if name != "triton"}
        if not self._install_cpu_torch(install, versions):
            self._uv_pip(*install, *_pins(versions))
        imports = "import numpy, ml_dtypes" if "ml-dtypes" in versions else "import numpy"
        self._run(python, "-I", "-c", f"{imports}\n{self._recipe.probe}")

    def _install_cpu_torch(self, install: tuple[str, ...], versions: dict[str, str]) -> bool:
        """PyPI's Linux torch cannot load without its CUDA libraries, but PyTorch's CPU build can.

        A user who has chosen where packages come from is not sent to PyTorch's index.
        """
        from_pypi = "torch" in versions and "+" not in versions["torch"]  # others end as in +cpu
        cuda_build = sys.platform == "linux" and from_pypi
        if self._recipe.cpu_torch and cuda_build and not self._settings.customised:
            lean = {name: v for name, v in versions.items() if not name.startswith(_CUDA)}
            with contextlib.suppress(ToolFailed):
                self._uv_pip(*install, "--torch-backend=cpu", *_pins(lean))
                return True
        return False

    def _uv_pip(self, *arguments: str) -> None:
        # Wheels only: building an old release from source takes long and seldom works.
        # From the scratch folder, whose own settings end uv's search for the user's project's.
        options = ("--no-build", f"--directory={self._scratch}", *self._settings.uv_options())
        self._run(*tools.uv(), "pip", *arguments, *options)

    def _run(self, *command: str) -> None:
        tools.run(command, self._env, self._tick)

    def _tick(self) -> None:
        slot = self._slot
        self._progress(f"installing {self._library} {slot.release}: {slot.size / 1e6:,.0f} MB")


def _pins(versions: dict[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in versions.items()]
