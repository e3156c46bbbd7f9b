"""Two faults in one kernel, which share a mode or a symptom."""

import pytest

from tests.planted import measures, pairs


@pytest.mark.parametrize("number", range(len(pairs.PAIRS)))
def test_neither_fault_is_hidden(number):
    assert measures.hidden_in_pair(number)[1] == []
