"""Open does not mean unjudged: usual readings, documented ones, and a backend beside itself."""

import numpy as np
import pytest

import padfuzz
from padfuzz import Case
from padfuzz.model import oracle
from padfuzz.model.judge import Kind, judge
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.report import tables
from padfuzz_backends import Contract
from tests.planted import readings
from tests.planted.search import backend
from tests.test_operators import CEIL, case_of, flat, op, verdict

ONNX = Contract("a test", options={"opset": ("19", "10", "22")})
TORCH = Contract("a test", opset=22)
LAST_IN_PAD = [op("max-pool", kernel=[3], strides=[3], pads=[[1, 1]], **CEIL)]
OVERHANG = [op("average-pool", kernel=[2], strides=[2], count_include_pad=True, **CEIL)]
SPARSE = [op("max-pool", kernel=[1], strides=[4], auto_pad="SAME_UPPER")]
FIVE = [1, 2, 3, 4, 5]


def refusal(case, contract):
    return judge(case, Outcome(Ending.REFUSED), contract).kind


def test_the_unusual_reading_is_divergent_unless_it_is_documented():
    case = case_of(FIVE, OVERHANG)
    assert [verdict(case, [1.5, 3.5, y], ONNX) for y in (5, 2.5)] == [None, Kind.DIVERGENT]
    documented = Contract("a test", readings={"counts-overhang": "its manual"})
    assert [verdict(case, [1.5, 3.5, y], documented) for y in (5, 2.5)] == [Kind.WRONG_VALUES, None]


def test_a_library_is_held_to_the_reading_that_it_documents():
    case, clamps = case_of(FIVE[:4], SPARSE), Contract("a test", readings={"clamps-pad": "a page"})
    assert (verdict(case, [2], ONNX), refusal(case, ONNX)) == (None, None)
    assert (verdict(case, [2], clamps), refusal(case, clamps)) == (Kind.WRONG_VALUES, Kind.REFUSED)


@pytest.mark.parametrize(
    ("ops", "opset", "contract", "kind"),
    [
        (LAST_IN_PAD, "19", ONNX, None),
        (LAST_IN_PAD, "22", ONNX, Kind.REFUSED),
        (LAST_IN_PAD, "19", TORCH, Kind.REFUSED),
        (
            [op("max-pool", kernel=[2], strides=[2], auto_pad="VALID", **CEIL)],
            "19",
            ONNX,
            "refused",
        ),
        ([op("max-pool", kernel=[6], strides=[2], **CEIL)], "19", ONNX, Kind.REFUSED),
        ([op("max-pool", kernel=[6], strides=[2])], "19", ONNX, None),
        ([op("conv", kernel=[1], pads=[[-3, -3]])], "19", ONNX, None),
        ([op("conv-transpose", kernel=[2], dilations=[2], output_padding=[1])], "19", ONNX, None),
    ],
)
def test_a_refusal_is_excused_only_where_something_is_open(ops, opset, contract, kind):
    assert refusal(case_of(FIVE, ops, options={"opset": opset}), contract) == kind


def test_a_window_that_does_not_fit_gives_no_cell():
    case = case_of([1, 2], [op("max-pool", kernel=[3], strides=[2])])
    assert [verdict(case, y, ONNX) for y in ([], [2])] == [None, Kind.WRONG_SHAPE]


def test_the_odd_cell_of_a_transposed_convolution_is_open_only_before_opset_11():
    ops = [op("conv-transpose", kernel=[2], auto_pad="SAME_UPPER", weights=[1, 10])]
    assert flat(case_of([1], ops, options={"opset": "10"})) == [[1], [10]]
    assert verdict(case_of([1], ops), [10], ONNX) is Kind.WRONG_VALUES
    assert verdict(case_of([1], ops), [10], Contract("a test")) is Kind.WRONG_VALUES


def test_indices_by_columns():
    pool = op("max-pool", kernel=[1, 1], indices=True, storage_order=1)
    by_plane, by_tensor = oracle.readings(Case([1, 2, 2, 3], ops=[pool]))
    assert by_plane.indices.ravel().tolist() == [0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11]
    assert by_tensor.indices.ravel().tolist() == [0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11]


def test_an_average_that_is_quantised_may_round_only_a_tie_either_way():
    ops = [op("dequantise"), op("average-pool", kernel=[2]), op("quantise")]
    case = case_of([1, 2, 4], ops, dtype="uint8")
    kinds = [verdict(case, y, ONNX) for y in ([1, 3], [2, 3], [2, 2])]
    assert kinds == [None, None, Kind.WRONG_VALUES]


def checked(tmp_path, case, *names):
    labels = [backend(name, readings.__file__) for name in names]
    return padfuzz.check(case, labels, out=tmp_path / "run")


def test_a_divergent_finding_names_the_reading_and_the_report_lists_who_differs(tmp_path):
    run = checked(tmp_path, case_of(FIVE, LAST_IN_PAD), "Keeps", "Drops")
    (finding,) = run.findings
    assert (finding.kind, finding.repro_status, run.exit_status) == ("divergent", "verified", 1)
    assert "keeps a last window" in finding.summary and "follows another" in finding.why
    (row,) = tables.divergences(run).values()
    assert [did.split()[0] for did in row.values()] == ["keeps", "drops"]


@pytest.mark.parametrize(
    ("name", "case", "words"),
    [
        ("CropsWhenOptimised", case_of(FIVE[:4], SPARSE), "with its optimiser off"),
        ("InfersMore", case_of(FIVE, LAST_IN_PAD, observe="shape"), "when it runs the model"),
    ],
)
def test_a_backend_must_agree_with_itself(tmp_path, name, case, words):
    (finding,) = checked(tmp_path, case, name).findings
    assert finding.kind.startswith("wrong-") and finding.repro_status == "verified"
    assert words in finding.summary
    assert checked(tmp_path / "right", case, "Drops").findings == []


def test_no_gradient_is_held_through_a_relu_of_an_inexact_zero():
    case = case_of([1, -1], [op("conv", kernel=[2], weights=[1, 1]), op("relu")])
    for winograd, gradient in ((False, [0, 0]), (True, None)):
        (reading,) = oracle.readings(case, rules=oracle.Rules(winograd=winograd))
        found = oracle.gradient(case, reading)
        assert (None if found is None else np.ravel(found).tolist()) == gradient
