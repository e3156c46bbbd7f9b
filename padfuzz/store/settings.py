"""`[tool.padfuzz]` in the user's pyproject.toml."""

import os
import re
import tomllib
from pathlib import Path

import pydantic

from padfuzz.model import spelling
from padfuzz.model.errors import BadInput, naming
from padfuzz.store.casefile import MAX_CELLS
from padfuzz_backends.registry import FORMS


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True
    )
    backends: list[str] = []
    baseline: str | None = None
    corpus: Path | None = None
    builtin: bool = False
    strict: bool = False
    padding_only: bool = False
    time: str | float | None = None
    timeout: str | float | None = None
    max_memory: str | None = None
    jobs: pydantic.PositiveInt | None = None
    max_cells: pydantic.PositiveInt = MAX_CELLS

    def replay_paths(self) -> list[Path]:
        return [self.corpus] if self.corpus else []

    @pydantic.field_validator("backends", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


def load(start: Path) -> Settings:
    """The settings in the nearest pyproject.toml at or above `start`. Paths are relative to it."""
    candidates = (folder / "pyproject.toml" for folder in (start, *start.parents))
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        return Settings()
    with naming(path):
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise BadInput(str(error)) from None
    with naming(f"{path}: [tool.padfuzz]"):
        tools = document.get("tool")
        given = tools.get("padfuzz", {}) if isinstance(tools, dict) else {}
        settings = Settings.model_validate(given)
        for name in ("time", "timeout"):
            if (duration := getattr(settings, name)) is not None:
                spelling.seconds(name, duration)
        if settings.max_memory is not None:
            spelling.size("max-memory", settings.max_memory)
    settings.backends = [part.strip() for listed in settings.backends for part in listed.split(",")]
    root = path.parent
    if settings.corpus or (settings.model_fields_set and (root / "corpus").is_dir()):
        settings.corpus = Path(os.path.relpath(root / (settings.corpus or "corpus")))
    if root != Path.cwd():
        settings.backends = [_under(root, backend) for backend in settings.backends]
        settings.baseline = settings.baseline and _under(root, settings.baseline)
    return settings


def _under(root: Path, backend: str) -> str:
    if not re.search(r"\.py:|\.wgsl(@|$)", backend):
        return backend
    form, _, rest = backend.partition(":")
    return f"{form}:{root / rest}" if form in FORMS else str(root / backend)
