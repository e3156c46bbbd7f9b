"""A blind search of kernels with one planted fault in their backward pass."""

import math

import pytest

from tests.planted import backward, measures
from tests.planted.search import search

CASES = 3000


@pytest.mark.parametrize("name", backward.FAULTS)
def test_it_is_found_shrunk_and_named(name):
    truth = backward.FAULTS[name]
    findings = search(backward.label(name), CASES, timeout=30, after=300).findings
    modes = {f.case.mode for f in findings}  # a wrong mode is a finding for each
    assert 1 <= len(findings) <= measures.MOST_FINDINGS * len(modes)
    for finding in findings:
        case = finding.case
        assert (finding.kind, finding.repro_status) == ("wrong-gradient", "verified")
        assert (case.observe, case.names) == (truth.observe, truth.ops)
        assert finding.minimal and math.prod(case.shape) <= 8
    assert truth.diagnosis in {backward.ANY, *(f.diagnosis for f in findings)}
    assert all(f.title.endswith(truth.title) for f in findings)


@pytest.mark.parametrize("label", backward.RIGHT, ids=lambda label: label.rpartition(":")[2])
def test_a_right_backward_pass_has_no_findings(label):
    run = search(label, CASES, timeout=30)
    assert (run.findings, run.suspects, run.backends[label].errors) == ([], [], 0)
    assert run.backends[label].compared > 0.7 * CASES
