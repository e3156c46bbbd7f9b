"""A backend's record, as it applies to one release."""

from dataclasses import replace

from packaging.version import Version

from padfuzz.model.errors import BadInput
from padfuzz_backends.registry import BUILTIN, Companions


def distributions(name: str) -> list[str]:
    """The names that a backend's library has been published under, oldest first."""
    if name not in BUILTIN or not BUILTIN[name].distribution:
        raise BadInput(f"backend {name!r} has no published releases")
    backend = BUILTIN[name]
    return [backend.former[0], backend.distribution] if backend.former else [backend.distribution]


def distribution(name: str, release: str) -> str:
    return distributions(name)[0 if _dated(release) else -1]


def order(name: str, release: str) -> tuple[int, Version]:
    """Sorts a backend's releases from oldest to newest."""
    return distributions(name).index(distribution(name, release)), Version(release)


def recipe(name: str, release: str) -> Companions:
    backend = BUILTIN[name]
    found = backend.former[1] if backend.former and _dated(release) else backend.recipe
    public = Version(release).public
    return replace(found, companions=tuple(each.format(public) for each in found.companions))


def _dated(release: str) -> bool:
    """Whether the version starts with a date, as those under a library's former name do."""
    return Version(release).major > 20_000_000
