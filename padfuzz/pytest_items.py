"""How the pytest plugin adds tests that no file holds."""

import abc
import itertools
import re
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from padfuzz.report.text import one_line


class Plugin(abc.ABC):
    prefix: str  # of its tests' ids

    def __init__(self, config: pytest.Config) -> None:
        # pytest would take these ids for paths.
        self._chosen = [arg for arg in config.args if arg.startswith(f"{self.prefix}::")]
        config.args[:] = [arg for arg in config.args if arg not in self._chosen]

    @abc.abstractmethod
    def items(self, parent: pytest.Collector) -> Iterator[pytest.Item]:
        """All of its tests."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        # Before the other plugins' hooks, so that -k and -m apply to these tests too.
        parent = _Parent.from_parent(session, name=self.prefix, nodeid=self.prefix, plugin=self)
        ours = {item.nodeid: item for item in session.genitems(parent)}
        if missing := next((name for name in self._chosen if name not in ours), None):
            raise pytest.UsageError(f"padfuzz: no such test: {one_line(missing)}")
        items.extend(ours[name] for name in dict.fromkeys(self._chosen or ours))
        return (yield)


class _Parent(pytest.Collector):
    def __init__(self, *, plugin: Plugin, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        return self._plugin.items(self)


class Item(pytest.Item):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_marker("padfuzz")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def ids(names: Sequence[str]) -> list[str]:
    """A unique test id for each name, with only the characters that -k takes."""
    taken: dict[str, None] = {}
    for name in names:
        plain = re.sub(r"[^\w:+./-]+|::+", "_", name.replace("==", "-"))
        numbered = (f"{plain}-{number}" for number in itertools.count(2))
        taken[next(one for one in itertools.chain([plain], numbered) if one not in taken)] = None
    return list(taken)
