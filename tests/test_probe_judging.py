"""How a probe's outputs are judged, and that its repro's assertions agree with the judge."""

import numpy as np
import pytest

from padfuzz.execute.verify import kind_of_assertion
from padfuzz.gate import judging
from padfuzz.sites.probe import ExpectedTensor

ml_dtypes = pytest.importorskip("ml_dtypes", reason="backend unavailable: ml_dtypes")


def run_checks(judgement, *outputs):
    exec("\n".join(judgement.checks), {"np": np, "ml_dtypes": ml_dtypes, "outputs": outputs})


def failed_kind(judgement, *outputs):
    with pytest.raises(AssertionError) as raised:
        run_checks(judgement, *outputs)
    return kind_of_assertion(str(raised.value))


@pytest.mark.parametrize("size", [4, 400])  # a large output is checked at its first wrong cell
@pytest.mark.parametrize(
    ("dtype", "right", "wrong", "slack"),
    [
        ("float32", 1.5, 2, 0),
        ("float32", 1.5, 1.6, 0.01),
        ("float32", 1.5, np.nan, 0.01),
        ("float32", np.nan, 0, 0),
        ("float32", -np.inf, 0, 0.01),
        ("float16", 0.1, 0.2, 0),
        ("bfloat16", 0.1, 0.2, 0.01),
        ("complex64", 1 + 2j, 1, 0),
        ("int64", 2**63 - 1, 2**63 - 2, 0),
        ("uint8", 3, 1, 1),
        ("int4", 3, 1, 0),
        ("bool", True, False, 0),
    ],
)
def test_the_checks_fail_on_the_wrong_output_and_pass_on_the_right_one(
    size, dtype, right, wrong, slack
):
    cells = np.ones(size, dtype)
    if dtype == "float32":
        cells[:2] = np.nan, np.inf  # which are right, and must not be taken for the wrong cell
    cells[2] = right
    y = cells.copy()
    y[2] = wrong
    judgement = judging.difference([y], [ExpectedTensor(cells, slack)])
    assert failed_kind(judgement, y) == "wrong-values"
    run_checks(judgement, cells)


@pytest.mark.parametrize("right", [1.0, np.nan])
def test_a_scalar_is_checked(right):
    judgement = judging.difference([np.array(2.0)], [ExpectedTensor(np.array(right))])
    assert failed_kind(judgement, 2.0) == "wrong-values"
    run_checks(judgement, right)


@pytest.mark.parametrize(
    ("y", "kind"),
    [(np.zeros(3, "int32"), "wrong-shape"), (np.zeros(2, "int32"), "wrong-dtype")],
)
def test_any_outputs_shape_comes_before_its_dtype(y, kind):
    """The kind is part of a finding's id."""
    first = np.zeros(2)
    reading = [ExpectedTensor(first), ExpectedTensor(np.zeros(2, "int64"))]
    judgement = judging.difference([first, y], reading)
    assert judgement.kind == kind
    assert failed_kind(judgement, first, y) == kind
