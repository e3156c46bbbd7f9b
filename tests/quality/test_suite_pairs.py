"""The suite has every pair of traits that can occur, as measured from its cases."""

import random

import pytest

from padfuzz import suite
from padfuzz.generate.patterns import Pattern
from padfuzz.model.draw import Seeded
from tools.suite import draw, libraries, pairs

DRAWS = 400  # for each operator in each library


@pytest.mark.parametrize("op", draw.SINGLE_OPS)
def test_the_search_draws_no_pair_that_the_suite_lacks(op):
    cases = [one.case for one in suite.load() if one.case.names == (op,)]
    for library, pairing in pairs.pairings(op).items():
        contract, choices = libraries.CONTRACTS[library], Seeded(random.Random(library))
        pattern = Pattern((op,), contract, contract.observes)
        fresh = (pattern.case(choices, pattern.any_recipe(choices)) for _ in range(DRAWS))
        possible = pairing.covered(filter(None, fresh))
        assert len(possible) > 20, library
        assert possible - pairing.covered(cases) == set(), library
