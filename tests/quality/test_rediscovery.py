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


@pytest.mark.parametrize("backend", CASES)
def test_each_known_fault_of_the_installed_release_is_reported(backend):
    """No good release is asked, since it would have to be downloaded."""
    needs("wgpu" if backend.endswith(".wgsl") else backend)
    known = [fault for fault in faults.load() if fault.backend == backend and fault.installed]
    if not known:
        pytest.skip(f"backend unavailable: {backend} is not the release in requirements.txt")
    label = known[0].bad_backend
    findings = search(label, CASES[backend], seed=1, timeout=30).findings
    with faults.opened(label) as runner:
        targets = [Target.of(fault, runner, good=None) for fault in known]
        missed = [one.fault.name for one in targets if not any(map(one.is_reported_by, findings))]
    assert missed == []
