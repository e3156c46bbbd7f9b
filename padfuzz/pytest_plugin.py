"""Replay a corpus under pytest: `pytest --padfuzz`. Without that flag it does nothing."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("padfuzz", "padfuzz corpus replay (defaults are in [tool.padfuzz])")
    group.addoption("--padfuzz", action="store_true", help="replay the corpus as tests")
    group.addoption("--padfuzz-backend", action="append", default=[], help="as padfuzz's -b")
    group.addoption("--padfuzz-corpus", action="append", default=[], help="a file or a folder")
    group.addoption("--padfuzz-builtin", action="store_true", help="the corpus that padfuzz ships")
    group.addoption("--padfuzz-strict", action="store_true", help="fail on fixed faults too")


def pytest_configure(config: pytest.Config) -> None:
    flags = ("", "_backend", "_corpus", "_builtin", "_strict")
    named = any(arg.startswith("padfuzz::") for arg in config.args)
    if named or any(config.getoption(f"padfuzz{flag}") for flag in flags):
        from padfuzz.pytest_replay import Replay

        config.addinivalue_line("markers", "padfuzz: a corpus case on one backend")
        config.pluginmanager.register(Replay(config))
