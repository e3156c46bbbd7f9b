"""A blind search of a runtime with one planted fault in an operator or a fusion."""

import pytest

from tests.planted import measures, operators
from tests.planted.search import backend, search

CASES = 15_000
RARE = {"pad_moved_past_a_relu": 80_000}  # few draws are of its chain


@pytest.mark.parametrize("name", operators.FAULTS)
def test_it_is_found_shrunk_and_named(name):
    label = "onnx:" + backend(name, operators.__file__)
    findings = search(label, RARE.get(name, CASES), timeout=30, after=2000).findings
    assert measures.flaws_of(findings, name) == []


def test_a_right_runtime_has_no_findings():
    label = "onnx:" + backend("right", operators.__file__)
    run = search(label, CASES, timeout=30)
    assert (run.findings, run.backends[label].errors) == ([], 0)
    assert run.backends[label].compared > 0.7 * CASES
