"""`pytest --padfuzz` and `pytest --padfuzz-conform`. Without its flags it does nothing."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("padfuzz", "padfuzz (defaults are in [tool.padfuzz])")
    group.addoption("--padfuzz", action="store_true", help="replay the corpus as tests")
    group.addoption("--padfuzz-conform", action="store_true", help="run the conformance suite")
    group.addoption("--padfuzz-cases", type=int, help="only the first N cases of the suite")
    group.addoption("--padfuzz-backend", action="append", default=[], help="as padfuzz's -b")
    group.addoption("--padfuzz-corpus", action="append", default=[], help="a file or a folder")
    group.addoption("--padfuzz-builtin", action="store_true", help="the corpus that padfuzz ships")
    group.addoption("--padfuzz-strict", action="store_true", help="fail on fixed faults too")
    group.addoption(
        "--padfuzz-padding-only",
        action="store_true",
        help="do not fail on new findings that are not about padding",
    )


def pytest_configure(config: pytest.Config) -> None:
    option = config.getoption
    conforms = option("padfuzz_conform") or option("padfuzz_cases") is not None
    conforms = conforms or any(arg.startswith("padfuzz-conform::") for arg in config.args)
    replays = option("padfuzz") or any(arg.startswith("padfuzz::") for arg in config.args)
    flags = ("backend", "corpus", "builtin", "strict", "padding_only")
    implied = any(option(f"padfuzz_{flag}") for flag in flags)
    if conforms or replays or implied:
        config.addinivalue_line("markers", "padfuzz: a corpus case, or the suite, on one backend")
    if conforms:
        from padfuzz.pytest_conform import Conform

        config.pluginmanager.register(Conform(config))
    if replays or (implied and not conforms):
        from padfuzz.pytest_replay import Replay

        config.pluginmanager.register(Replay(config))
