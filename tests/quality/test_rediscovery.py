"""A blind search of each default backend reports the real faults that its release has."""

import pytest

from benchmarks.rediscovery import faults
from benchmarks.rediscovery.rule import Target
from tests.needs import needs
from tests.planted.search import search

CASES = {
    "torch-cpu": 20_000,
    "onnxruntime": 10_000,
    "onnx-reference": 3000,
    "dask-array": 1000,
    "docs/examples/reflect_underflow.wgsl": 800,
}
JAX_FAULTS = [fault for fault in faults.load() if fault.backend == "jax" and fault.operator]


def missed_by_a_search(known, cases, ops=()):
    """No good release is asked, since it would have to be downloaded."""
    label = known[0].bad_backend
    findings = search(label, cases, seed=1, timeout=30, ops=ops).findings
    with faults.opened(label) as runner:
        targets = [Target.of(fault, runner, good=None) for fault in known]
        return [one.fault.name for one in targets if not any(map(one.is_reported_by, findings))]


@pytest.mark.parametrize("backend", CASES)
def test_each_known_fault_of_the_installed_release_is_reported(backend):
    needs("wgpu" if backend.endswith(".wgsl") else backend)
    known = [fault for fault in faults.load() if fault.backend == backend and fault.installed]
    if not known:
        pytest.skip(f"backend unavailable: {backend} is not the release in requirements.txt")
    assert missed_by_a_search(known, CASES[backend]) == []


@pytest.mark.parametrize("fault", JAX_FAULTS, ids=lambda fault: fault.name)
def test_a_search_of_its_operators_reports_a_known_fault_of_jax(fault):
    """JAX compiles each case, so a search of all operators would take too long."""
    needs("jax")
    if not fault.installed:
        pytest.skip("backend unavailable: jax is not the release in requirements.txt")
    assert missed_by_a_search([fault], 400, ops=fault.case.names) == []
