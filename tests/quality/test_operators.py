"""A blind search of a runtime with one planted fault in an operator or a fusion."""

import pytest

from tests.planted import measures, operators
from tests.planted.search import backend, search

CASES = 20_000


@pytest.mark.parametrize("name", operators.FAULTS)
def test_it_is_found_shrunk_and_named(name):
    findings = search("onnx:" + backend(name, operators.__file__), CASES, timeout=30).findings
    assert measures.flaws_of(findings, name) == []


def test_a_right_runtime_has_no_findings():
    label = "onnx:" + backend("right", operators.__file__)
    run = search(label, CASES, timeout=30)
    assert (run.findings, run.backends[label].errors) == ([], 0)
    assert run.backends[label].compared > 0.7 * CASES
