"""Two faults in one kernel, which share a mode or a symptom."""

import pytest

from tests.planted import measures, pairs

RARE = {19: 20_000}  # its second fault needs one mode, one dtype and a low rank


@pytest.mark.parametrize("number", range(len(pairs.PAIRS)))
def test_neither_fault_is_hidden(number):
    assert measures.hidden_in_pair(number, RARE.get(number, 5000))[1] == []
