"""What a case should give: each sound reading of each operator, one after the other."""

import math
from collections.abc import Iterator

import numpy as np

from padfuzz.model.case import Case, flat_input
from padfuzz.model.ops.base import LARGEST_UPSTREAM, Chain, Class, Form, Reading, WeightGradients
from padfuzz.model.ops.interpretations import Rules
from padfuzz.model.values import Array, name_of


def readings(
    case: Case, cells: Array | None = None, rules: Rules | None = None
) -> Iterator[Reading]:
    """Each allowed result of a case that is not invalid. `cells` replaces its flat input."""
    x = (flat_input(case) if cells is None else cells).reshape(case.shape)
    return _through(case.chain, x, rules or Rules(int(dict(case.options).get("opset", 0))))


def _through(chain: Chain, x: Array, rules: Rules) -> Iterator[Reading]:
    if len(chain) == 1:
        return chain[0].readings(x, rules)
    return (
        _joined(first, rest)
        for first in chain[0].readings(x, rules)
        if _takes(chain[1:], first.y)
        for rest in _through(chain[1:], first.y, rules)
    )


def _takes(chain: Chain, x: Array) -> bool:
    """A reading of another shape than the usual one may not suit the operators after it."""
    form = Form(x.shape, name_of(x.dtype))
    return not chain[0].validation_error(form) and chain[0].category(form) is not Class.INVALID


def _joined(first: Reading, rest: Reading) -> Reading:
    def back(upstream: Array) -> Array | None:
        middle = rest.back(upstream)
        return None if middle is None or first.free is not None else first.back(middle)

    def back_to_weights(upstream: Array) -> WeightGradients | None:
        if rest.back_to_weights and not first.back_to_weights:
            return rest.back_to_weights(upstream)
        middle = rest.back(upstream)
        if middle is None or not first.back_to_weights:
            return None
        return first.back_to_weights(middle)

    interpretations = tuple(dict.fromkeys(first.interpretations + rest.interpretations))
    if first.free is None:
        return Reading(
            rest.y, back, interpretations, rest.free, None, rest.indices, back_to_weights
        )
    # A cell that may hold anything can reach any other.
    indices = None if rest.indices is None else np.full(rest.y.shape, -1, np.int64)
    return Reading(rest.y, back, interpretations, np.ones(rest.y.shape, bool), None, indices)


def upstream(shape: tuple[int, ...]) -> Array:
    return np.asarray(np.arange(math.prod(shape)) % LARGEST_UPSTREAM + 1.0).reshape(shape)


def gradient(case: Case, reading: Reading) -> Array | None:
    """The exact adjoint of a reading, or None where it has none."""
    found = reading.back(upstream(reading.y.shape))
    return None if found is None else np.asarray(found).astype(case.dtype)


def weight_gradients(case: Case, reading: Reading) -> WeightGradients | None:
    """Those of the case's convolution under a reading, or None where they are open."""
    if not reading.back_to_weights:
        return None
    found = reading.back_to_weights(upstream(reading.y.shape))
    if found is None:
        return None
    dtype = case.forms[case.trained].dtype
    bias = None if found.bias is None else found.bias.astype(dtype)
    return WeightGradients(found.weights.astype(dtype), bias)


def expected(case: Case) -> list[Array]:
    """Every sound result of a case: one as a rule, more if it is open, none if it is invalid.

    A cell that may hold anything, as from a pool window with no data in it, is 0.
    """
    return [] if case.category is Class.INVALID else [np.array(r.y) for r in readings(case)]
