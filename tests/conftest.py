import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

# As a searcher's own process has it: idle threads spin, and slow the worker beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Some tests import ONNX Runtime here, or in a process that is not a worker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# gdb would take a second for each of the many planted crashes.
os.environ["PADFUZZ_GDB"] = ""

pytest_plugins = ["pytester"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a backend that was skipped is a failure."""
    report = yield
    required = os.environ.get("PADFUZZ_REQUIRE_BACKENDS")
    if required and report.skipped and "backend unavailable" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in an empty folder, so no corpus or settings apply."""

    def run(*args, **options):
        return subprocess.run(
            [sys.executable, "-m", "padfuzz", *map(str, args)],
            **{"cwd": tmp_path, "env": {**os.environ, "PYTHONIOENCODING": "utf-8"}, **options},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        )

    return run
