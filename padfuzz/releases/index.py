"""Which releases of a backend's library the user's package index offers."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from packaging.version import InvalidVersion, Version

from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.releases import recipes
from padfuzz.releases.pythons import pythons
from padfuzz.releases.settings import IndexSettings
from padfuzz.releases.tools import ToolFailed, ask, pip


def published(name: str) -> list[str]:
    """The releases with a wheel for this platform and some usable Python, oldest first.

    Pre-releases are left out, unless the library has nothing else.
    """
    try:
        versions = _versions(recipes.distributions(name))
    except ToolFailed as error:
        raise BackendUnavailable(f"cannot list the releases of {name}: {error}") from None
    final = [version for version in versions if not version.is_prerelease]
    releases = {version.public for version in final or versions}
    return sorted(releases, key=lambda release: recipes.order(name, release))


def between(name: str, first: str, last: str) -> list[str]:
    """`first`, the published releases after it and before `last`, and `last`."""
    try:
        low, high = recipes.order(name, first), recipes.order(name, last)
    except InvalidVersion as error:
        raise BadInput(str(error)) from None
    if low >= high:
        raise BadInput(f"{first} is not an older release than {last}")
    inner = [release for release in published(name) if low < recipes.order(name, release) < high]
    return [first, *inner, last]


def _versions(distributions: list[str]) -> set[Version]:
    """pip lists only what one Python can install, so it is asked once for each."""
    env = IndexSettings.read().pip_environment()
    command = [*pip(), "index", "versions", "--pre", "--only-binary=:all:", "--retries=1"]
    with ThreadPoolExecutor(4) as pool:
        answers = [
            pool.submit(ask, [*command, f"--python-version={python}", distribution], env)
            for python in pythons()
            for distribution in distributions
        ]
    listings = [answer.result() for answer in answers if not answer.exception()]
    lines = "\n".join(listings or [answers[-1].result()]).splitlines()
    lists = [line.partition(":")[2] for line in lines if line.startswith("Available versions:")]
    versions = set()
    for text in ",".join(lists).split(","):
        with contextlib.suppress(InvalidVersion):  # older pips list any file's name as a version
            versions.add(Version(text))
    return versions
