"""A blind search of the guide's C kernel with one planted fault."""

import pytest

from tests.planted import native
from tests.planted.search import search


@pytest.mark.parametrize("name", native.FAULTS)
def test_it_has_its_kind_and_a_repro_that_fails(tmp_path, name):
    threads = native.FAULTS[name].threads
    cases = 6000 if threads == 1 else 600
    run = search(native.planted(tmp_path, name), cases, after=cases // 6, threads=threads)
    assert native.flaws_of(run.findings, name) == []
