"""The operators' oracles against answers worked out on paper, and their faults when planted."""

import json

import numpy as np
import pytest

import padfuzz
from padfuzz import BadInput, Case
from padfuzz.model.judge import Kind, judge
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz_backends import Contract
from tests.needs import needs
from tests.planted import operators
from tests.planted.search import backend, search
from tests.user import command


def op(name, **fields):
    return {"op": name, **fields}


def last(before, after, **fields):
    return op("pad", pads=[[0, 0], [0, 0], [before, after]], **fields)


SAME = {"kernel": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}
CEIL = {"ceil_mode": True}
# The first rows are the right values of faults that libraries have shipped.
RIGHT = [
    ([1, 2], [op("max-pool", **SAME)], [[2, 1]]),
    ([1, 2, 3], [op("conv", **SAME, weights=[1, 2])], [[4, 7, 2]]),
    ([2, 4], [op("average-pool", kernel=[2], pads=[[2, 0]], count_include_pad=True)], [[0, 1, 3]]),
    (
        [1, 2, 3, 4, 5],
        [op("max-pool", kernel=[3], strides=[3], pads=[[1, 1]], **CEIL)],
        [[2, 5], [2, 5, 0]],
    ),
    (
        [[1, 2]],
        [op("conv-transpose", kernel=[1, 3], auto_pad="SAME_UPPER", weights=[1, 10, 100])],
        [[12, 120]],
    ),
    ([1, 2], [op("max-pool", kernel=[2], pads=[[0, 1]])], [[2, 2]]),
    ([1, 2, 3], [op("conv-transpose", kernel=[2], output_shape=[2], weights=[1, 2])], [[4, 7]]),
    ([1, 2, 3], [last(1, 2)], [[0, 1, 2, 3, 0, 0]]),
    ([1], [op("conv-transpose", kernel=[3], output_shape=[1], weights=[1, 2, 3])], [[2]]),
    ([1, 2], [last(3, -1)], [[0, 0, 0, 1]]),
    (
        [1],
        [op("conv-transpose", kernel=[2], auto_pad="SAME_UPPER", output_shape=[1], weights=[1, 2])],
        [[1]],
    ),
    ([1, 2], [op("max-pool", kernel=[2], strides=[2], pads=[[0, 1]], **CEIL)], [[2], [2, 0]]),
    ([1, 2], [last(1, 0)], [[0, 1, 2]]),
    ([1], [op("conv-transpose", kernel=[2], auto_pad="VALID", weights=[1, 2])], [[1, 2]]),
    ([-1], [last(0, 1), op("max-pool", kernel=[2])], [[0]]),
    ([1, 2, 3], [op("conv", kernel=[2], auto_pad="SAME_LOWER", weights=[1, 10])], [[10, 21, 32]]),
    (
        [1, 2, 3],
        [op("conv", kernel=[2], strides=[2], pads=[[3, 0]], weights=[1, 10], bias=True)],
        [[5, 15, 37]],
    ),
    (
        [1, 2, 3],
        [op("conv", kernel=[3], pads=[[1, 1]], mode="reflect", weights=[1, 10, 100])],
        [[212, 321, 232]],
    ),
    (
        [1, 2],
        [
            op(
                "conv-transpose",
                kernel=[2],
                strides=[2],
                output_padding=[1],
                pads=[[1, 0]],
                weights=[1, 10],
            )
        ],
        [[10, 2, 20, 0]],
    ),
    ([2, 4, 9], [op("average-pool", kernel=[2], pads=[[1, 0]])], [[2, 3, 6.5]]),
    (
        [2, 4, 9],
        [op("average-pool", kernel=[2], strides=[2], count_include_pad=True, **CEIL)],
        [[3, 9], [3, 4.5]],
    ),
    ([1, 2, 3], [op("max-pool", kernel=[2], strides=[2], auto_pad="VALID", **CEIL)], [[2]]),
    (
        [1, 2, 3, 4],
        [op("max-pool", kernel=[1], strides=[4], auto_pad="SAME_UPPER")],
        [[1], [3], [2]],
    ),
    ([1, 2, 3], [op("unfold", kernel=[2], pads=[[1, 0]])], [[0, 1, 2, 1, 2, 3]]),
    ([1, 2, 3], [last(1, -1, interior=[0, 0, 1], value=9)], [[9, 1, 9, 2, 9]]),
    (
        [1, 2],
        [
            op("quantise", scale=0.5, zero_point=3),
            last(1, 0),
            op("dequantise", scale=0.5, zero_point=3),
        ],
        [[-1.5, 1, 2]],
    ),
    ([-1, 2], [last(1, 0, value=-3), op("relu"), op("sum")], [[2]]),
    ([1, 2], [op("max-pool", kernel=[3], strides=[2])], [[]]),
    ([1, 2], [op("max-pool", kernel=[3], strides=[2], **CEIL)], [[2]]),
    (
        [1, 2, 3, 4, 5],
        [op("average-pool", kernel=[2], strides=[2], count_include_pad=True, **CEIL)],
        [[1.5, 3.5, 5], [1.5, 3.5, 2.5]],
    ),
    ([1, 2], [op("pad", pads=[[0, 0], [0, 0], [0, 3]], mode="wrap")], [[1, 2, 1, 2, 1]]),
    ([1, 2], [op("conv", kernel=[1], pads=[[-2, -1]])], [[]]),
    ([1], [op("conv-transpose", kernel=[2], pads=[[2, 1]])], [[]]),
    (
        [1, 2],
        [op("conv-transpose", kernel=[2], auto_pad="VALID", output_shape=[2], weights=[1, 10])],
        [[12, 20]],
    ),
    ([3, -4, 12], [op("lp-pool", kernel=[2], strides=[2], pads=[[0, 1]])], [[5, 12]]),
    ([3, -4], [op("lp-pool", kernel=[2], p=1)], [[7]]),
    (
        [1, 2],
        [op("conv", kernel=[2], pads=[[1, 0]], mode="symmetric", weights=[1, 10])],
        [[11, 21]],
    ),
]


def case_of(x, ops, **fields):
    x = np.array([[x]])
    return Case(x.shape, ops=ops, data=x.ravel().tolist(), **fields)


def flat(case):
    return [result.ravel().tolist() for result in padfuzz.expected(case)]


@pytest.mark.parametrize(("x", "ops", "sound"), RIGHT)
def test_right_values(x, ops, sound):
    assert flat(case_of(x, ops)) == sound


def test_right_values_in_other_dtypes():
    assert flat(case_of([16777217], [last(1, 0, mode="edge")], dtype="int32")) == [[16777217] * 2]
    assert (
        padfuzz.expected(case_of([1], [last(0, 1, mode="edge")], dtype="int64"))[0].dtype == "int64"
    )
    conv = op("conv-integer", kernel=[2], zero_point=3, weights=[1, 10])
    assert flat(case_of([5], [{**conv, "pads": [[1, 0]]}], dtype="uint8")) == [[20]]
    assert flat(case_of([5], [last(1, 0), conv], dtype="uint8")) == [[17]]
    signed = {**conv, "weights": [-1, 10], "weight_dtype": "int8", "pads": [[0, 1]]}
    assert flat(case_of([205], [signed], dtype="uint8")) == [[-202]]
    scaled = op("conv-quantised", kernel=[1], weights=[3], filters=2, per_channel=True)
    assert flat(case_of([5], [scaled], dtype="uint8")) == [[30, 15]]
    mean = op("average-pool", kernel=[3], pads=[[1, 0]], count_include_pad=True)
    between = [op("dequantise", zero_point=100), mean, op("quantise", zero_point=100)]
    assert flat(case_of([103, 105], between, dtype="uint8")) == [[103]]
    fold = op("fold", kernel=[2], pads=[[1, 0]], output_shape=[2])
    assert flat(Case([1, 2, 2], ops=[fold])) == [[2 + 3, 4]]


def verdict(case, y, contract):
    y = np.array(y, case.dtype).reshape(1, 1, -1)
    return judge(
        case, Outcome(Ending.OK, y=Tensor(y.shape, case.dtype, y.tobytes())), contract
    ).kind


def test_the_last_window_is_open_only_before_opset_22():
    contract = Contract("a test", options={"opset": ("19", "22")})
    pool = [op("max-pool", kernel=[2], strides=[2], pads=[[0, 1]], **CEIL)]
    assert verdict(case_of([1, 2], pool), [2, -3.4e38], contract) is Kind.DIVERGENT
    assert verdict(case_of([1, 2], pool), [1, -3.4e38], contract) is Kind.WRONG_VALUES
    assert (
        verdict(case_of([1, 2], pool, options={"opset": "22"}), [2, 0], contract)
        is Kind.WRONG_SHAPE
    )


def test_no_tolerance_lets_one_wrong_cell_or_divisor_pass():
    exact, rough = Contract("a test"), Contract("a test", winograd=True)
    conv = case_of([1, 2], [op("conv", kernel=[2], weights=[1, 1])])
    assert [verdict(conv, [y], rough) for y in (3.000002, 3.01)] == [None, Kind.WRONG_VALUES]
    assert verdict(conv, [3.000002], exact) is Kind.WRONG_VALUES
    mean = case_of([15] * 342 + [14], [op("average-pool", kernel=[343])])
    right = np.float32(15 - 1 / 343)
    assert verdict(mean, [np.nextafter(right, 99)], exact) is None
    assert {verdict(mean, [y], exact) for y in (15, right * 343 / 344, np.nan)} == {
        Kind.WRONG_VALUES
    }


@pytest.mark.parametrize(
    ("ops", "words"),
    [
        ([op("min-pool", kernel=[2])], ["ops[0]", "min-pool"]),
        ([{"kernel": [2]}], ["ops[0]", "op:"]),
        ([op("max-pool")], ["max-pool", "kernel"]),
        ([op("max-pool", kernel=[2], stride=[2])], ["max-pool", "stride: unknown field"]),
        ([op("max-pool", kernel=[2, 2])], ["max-pool", "kernel"]),
        ([op("max-pool", kernel=[0])], ["max-pool", "kernel"]),
        ([op("conv", kernel=[9]), op("max-pool", kernel=[1])], ["ops[1] (max-pool)", "shape"]),
        ([op("max-pool", kernel=[2], storage_order=2)], ["max-pool", "storage_order"]),
        ([op("conv", kernel=[2], strides=[0])], ["conv", "strides"]),
        ([op("conv", kernel=[2], groups=3)], ["conv", "groups"]),
        ([op("conv", kernel=[2], pads=[[1, 1]], auto_pad="VALID")], ["conv", "pads"]),
        (
            [op("conv-transpose", kernel=[2], output_padding=[1])],
            ["conv-transpose", "output_padding"],
        ),
        ([last(-3, 0), op("average-pool", kernel=[0])], ["ops[1] (average-pool)", "kernel"]),
        ([op("reshape", shape=[-1]), last(1, 1)], ["ops[1] (pad)", "pads"]),
        ([op("conv", kernel=[2], weights=[2**22])], ["conv", "not exact"]),
        ([op("conv-transpose", kernel=[2], strides=[10**12])], ["ops:", "limit"]),
        ([op("max-pool", kernel=[10**5], pads=[[10**5, 10**5]])], ["multiplications", "limit"]),
        ([], ["ops"]),
    ],
)
def test_an_impossible_chain_gets_one_line_that_names_the_field(tmp_path, ops, words):
    (tmp_path / "case.json").write_text(json.dumps({"format": 2, "shape": [1, 4, 5], "ops": ops}))
    done = command(tmp_path, "check", "case.json", "-b", "numpy")
    assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert all(word in done.err for word in words), done.err


def test_pads_and_ops_do_not_mix():
    with pytest.raises(BadInput, match="either"):
        Case([1], [(0, 1)], ops=[op("relu")])


def test_check_takes_operators_from_the_command_line_and_draws_the_window(tmp_path):
    needs("onnxruntime")
    flags = ("check", "--shape", "1x1x3", "-b", "onnxruntime")
    pad = ("--mode", "reflect", "--torch-pad", "1,0")
    for spelt in (
        "max-pool kernel=2",
        "max_pool kernel = (2,)",
        '{"op": "max-pool", "kernel": [2]}',
    ):
        done = command(tmp_path, *flags, *pad, "--op", spelt)
        assert done.status == 0 and "2 2 3" in done.out, done.err
    runtime = "onnx:" + backend("max_pool_pads_with_zero", operators.__file__)
    done = command(
        tmp_path,
        *flags[:3],
        "--data",
        "negative",
        "--op",
        "max-pool kernel=2 pads=1:0",
        "-b",
        runtime,
    )
    assert done.status == 1 and "pads with 0" in done.out and "(.)(-1) -2  -3" in done.out


OWN = """import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as view

def windows(x, kernel, strides, pads, fill):
    seen = view(np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill), kernel, range(2, x.ndim))
    return seen[(slice(None), slice(None), *(slice(None, None, s) for s in strides))]

def conv(x, w, strides, pads, bias):
    seen, axes = windows(x, w.shape[2:], strides, pads, 0), x.ndim - 2
    y = np.tensordot(seen, w, ([1, *range(-axes, 0)], [1, *range(-axes, 0)]))
    return np.moveaxis(y if bias is None else y + bias, -1, 1)

def maximum(x, kernel, strides, pads, fill=-np.inf):
    return windows(x, kernel, strides, pads, fill).max(tuple(range(-len(kernel), 0)))

def zeros(x, kernel, strides, pads):
    return maximum(x, kernel, strides, pads, 0)

def mean(x, kernel, strides):
    k = len(kernel)
    return windows(x, kernel, strides, [(0, 0)] * k, 0).mean(tuple(range(-k, 0)))

def spread(x, w):
    y = np.zeros((len(x), w.shape[1], *np.add(x.shape[2:], w.shape[2:]) - 1), x.dtype)
    for tap in np.ndindex(w.shape[2:]):
        where = (..., *(slice(t, t + n) for t, n in zip(tap, x.shape[2:])))
        y[where] += np.einsum("nc...,cm->nm...", x, w[(..., *tap)])
    return y
"""


@pytest.mark.parametrize(
    ("form", "diagnoses"),
    [
        ("conv:{}:conv", []),
        ("conv-transpose:{}:spread", []),
        ("max-pool:{}:maximum", []),
        ("average-pool:{}:mean", []),
        ("max-pool:{}:zeros", ["pool-pads-with-zero"]),
    ],
)
def test_a_users_operator_gets_only_the_fields_that_it_names(tmp_path, form, diagnoses):
    (tmp_path / "own.py").write_text(OWN)
    label = form.format(tmp_path / "own.py")
    run = search(label, 300, timeout=30)
    assert [(f.diagnosis, f.repro_status) for f in run.findings] == [
        (d, "verified") for d in diagnoses
    ]
    assert run.backends[label].compared > 150  # it may refuse the open cases


@pytest.mark.parametrize(
    ("only", "status", "words"),
    [
        ("ops=pool", 2, "max-pool"),
        ("colour=red", 2, "ops"),
        ("ops=", 2, "conv"),
        ("ops=conv", 3, "no case of the sort asked for"),
    ],
)
def test_only_names_what_is_wrong(tmp_path, only, status, words):
    done = command(tmp_path, "fuzz", "-b", "numpy", "--cases", 10, "--only", only)
    assert done.status == status and words in done.err
