"""Sound rounding is never a finding, and the slack for it hides no fault."""

import pytest

from tests.planted import rough
from tests.planted.search import backend, search


@pytest.mark.parametrize("name", ["winograd", "fft", "winograd_in_halves"])
def test_a_right_kernel_that_rounds_has_no_findings(name):
    label = "conv:" + backend(name, rough.__file__)
    run = search(label, 20_000, timeout=30)
    assert (run.findings, run.suspects, run.backends[label].errors) == ([], [], 0)
    assert run.backends[label].compared > 15_000


@pytest.mark.parametrize("name", ["off_by_a_fifth", "off_by_a_cell_in_halves"])
def test_a_kernel_that_is_nearly_right_is_wrong(name):
    run = search("conv:" + backend(name, rough.__file__), 600, timeout=30)
    assert {(f.kind, f.repro_status) for f in run.findings} == {("wrong-values", "verified")}
