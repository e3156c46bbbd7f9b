"""Where the user gets packages from. uv does not read pip's settings, nor pip uv's."""

import ast
import contextlib
import os
import sys
from dataclasses import dataclass

from padfuzz.releases.tools import ToolFailed, ask, pip, uv

_PYPI = "https://pypi.org/simple"
_VERSION_RULES = ("UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_EXCLUDE_NEWER", "UV_RESOLUTION")
_SECTIONS = ("global", "install", ":env:")  # each overrides those before it


@dataclass(frozen=True)
class IndexSettings:
    pip: dict[str, str]  # both under pip's names
    uv: dict[str, str]

    @classmethod
    def read(cls) -> "IndexSettings":
        return cls(_of_pip(), _of_uv())

    @property
    def no_index(self) -> bool:
        return self.pip.get("no-index", "").lower() in ("1", "true", "yes", "on")

    @property
    def customised(self) -> bool:
        """Whether the user has chosen any source of packages but the default one."""
        return self.no_index or any(map(self._both, ("index-url", "extra-index-url", "find-links")))

    def uv_options(self) -> list[str]:
        # uv stops at a folder that pip passes over.
        usable = [
            link if "://" in link else os.path.abspath(link)
            for link in self._both("find-links").split()
            if "://" in link or os.path.exists(link)
        ]
        options = [f"--find-links={link}" for link in usable]
        if self.no_index:
            options.append("--no-index")
        return options

    def uv_environment(self) -> dict[str, str]:
        """Where packages come from, and none of the user's rules on which versions to take.

        A project's overrides would swap the release that was asked for. URLs may hold passwords,
        so they are not arguments.
        """
        extra = self.uv.get("extra-index-url") or self.pip.get("extra-index-url", "")
        from_pip = extra and "extra-index-url" not in self.uv
        borrowed = {
            "UV_DEFAULT_INDEX": self.uv.get("index-url") or self.pip.get("index-url"),
            "UV_EXTRA_INDEX_URL": extra,
            "UV_INDEX_STRATEGY": "unsafe-best-match" if from_pip else "",  # as pip has it
            "UV_INSECURE_HOST": self.pip.get("trusted-host"),
            "SSL_CERT_FILE": self.pip.get("cert"),
            "SSL_CLIENT_CERT": self.pip.get("client-cert"),
            "ALL_PROXY": self.pip.get("proxy"),
        }
        kept = {name: value for name, value in os.environ.items() if name not in _VERSION_RULES}
        return {**{name: value for name, value in borrowed.items() if value}, **kept}

    def pip_environment(self) -> dict[str, str]:
        """Makes pip look where uv will."""
        sources = {
            "PIP_INDEX_URL": self.uv.get("index-url") or self.pip.get("index-url"),
            "PIP_EXTRA_INDEX_URL": self.uv.get("extra-index-url")
            or self.pip.get("extra-index-url"),
            "PIP_FIND_LINKS": self._both("find-links"),
        }
        return {**os.environ, **{name: value for name, value in sources.items() if value}}

    def _both(self, key: str) -> str:
        return f"{self.uv.get(key, '')} {self.pip.get(key, '')}".strip()


def _of_pip() -> dict[str, str]:
    listed: dict[str, dict[str, str]] = {section: {} for section in _SECTIONS}
    with contextlib.suppress(ToolFailed):
        for line in ask([*pip(), "config", "list"]).splitlines():
            name, _, value = line.partition("=")
            section, _, key = name.partition(".")
            if section in listed:
                listed[section][key] = " ".join(ast.literal_eval(value).split())
    return {key: value for section in listed.values() for key, value in section.items()}


def _of_uv() -> dict[str, str]:
    """Compiling no requirements makes uv print the sources that it would use."""
    command = [*uv(), "pip", "compile", "-", "--python", sys.executable, "--no-cache", "--offline"]
    found: dict[str, str] = {}
    for line in ask([*command, "--emit-index-url", "--emit-find-links"]).splitlines():
        key, _, value = line.removeprefix("--").partition(" ")
        if line.startswith("--") and (key, value.rstrip("/")) != ("index-url", _PYPI):
            found[key] = f"{found.get(key, '')} {value}".strip()
    return found
