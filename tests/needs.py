"""Real backends for tests. A missing one skips the test, and fails it in CI."""

import functools

import pytest

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BackendUnavailable


@functools.cache
def _why_not(name):
    try:
        Runner(spec.parse(name)).close()
    except BackendUnavailable as why:
        return str(why)
    return ""


def needs(*names):
    for name in names:
        if why := _why_not(name):
            pytest.skip(f"backend unavailable: {name}: {why}")


def sample(values, step):
    """Parameters of which `make test` takes every step-th, and `make test-full` all."""
    return [
        pytest.param(value, marks=[pytest.mark.slow] * bool(at % step))
        for at, value in enumerate(values)
    ]
