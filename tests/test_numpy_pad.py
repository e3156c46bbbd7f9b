"""The modes and keywords of numpy.pad that do more than copy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings

import padfuzz
from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.stream import Stream
from padfuzz.model.case import from_json, to_json
from padfuzz.report import working
from padfuzz.strategies import cases
from padfuzz_backends.contract import ALL_MODES, OPTIONS
from tests.needs import needs
from tests.planted.search import search


def call(x, pads, mode, dtype="float32", options=(), **keywords):
    op = {"op": "numpy-pad", "pads": pads, "mode": mode, **keywords}
    return Case(np.shape(x), dtype=dtype, data=np.ravel(x).tolist(), ops=[op], options=options)


ODD = call([1, 2, 4], [(1, 1)], "reflect", reflect_type="odd")
RIGHT = [
    (ODD, [0, 1, 2, 4, 6]),
    (call([1, 2, 4], [(2, 4)], "symmetric", reflect_type="odd"), [0, 1, 1, 2, 4, 4, 6, 7, 7]),
    (call([2, 8], [(2, 4)], "linear_ramp", end_values=[(6, 0)]), [6, 4, 2, 8, 6, 4, 2, 0]),
    (call([-3], [(0, 2)], "linear_ramp", "int32"), [-3, -2, 0]),
    (call([1, 5, 3], [(1, 1)], "maximum", stat_length=[(1, 9)]), [1, 1, 5, 3, 5]),
    (call([2, 1, 3], [(1, 0)], "minimum"), [1, 2, 1, 3]),
    (call([1, 2, 3], [(1, 1)], "mean", "int32", stat_length=[(2, 2)]), [2, 1, 2, 3, 2]),
    (call([9, 1, 2, 4], [(0, 1)], "median"), [9, 1, 2, 4, 3]),
    (
        call([[1]], [(1, 0), (0, 1)], "constant", constant_values=[(5, 6), (7, 8)]),
        [[5, 8], [1, 8]],
    ),
]


@pytest.mark.parametrize(("case", "right"), RIGHT)
def test_the_oracle_gives_what_can_be_worked_out_by_hand(case, right):
    assert [y.tolist() for y in padfuzz.expected(case)] == [right]
    assert from_json(to_json(case)) == case


@settings(max_examples=100)
@given(cases(ops=["numpy-pad"], modes=ALL_MODES, classes=["ordinary"]))
def test_the_oracle_agrees_with_numpy(case):
    (fields,) = case.ops
    keywords = {k: v for k, v in fields.items() if k not in ("op", "pads")}
    y = np.pad(case.input(), case.pads, **keywords)
    np.testing.assert_allclose(padfuzz.expected(case)[0], y, rtol=0, atol=1e-3, strict=True)


def test_a_pad_takes_numpys_names():
    wanted = Case([3], ops=[{"op": "numpy-pad", "pads": [[1, 1]], "mode": "mean"}])
    assert Case([3], [(1, 1)], "mean") == wanted
    assert Case([3], ops=[{"op": "pad", "pads": [[1, 1]], "mode": "mean"}]) == wanted
    assert from_json({"shape": [3], "pads": [[1, 1]], "mode": "mean"}) == wanted


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mode": "mean", "end_values": [(1, 1)]}, "mean mode does not take it"),
        ({"mode": "mean", "stat_length": [(0, 1)]}, "lengths of 1 or more"),
        ({"mode": "mean", "stat_length": [(1, 1)] * 2}, "needs 1 pairs"),
        ({"mode": "reflect", "reflect_type": "strange"}, "not even or odd"),
        ({"mode": "linear_ramp", "dtype": "int32"}, "exact only over"),
        ({"mode": "constant", "dtype": "uint8", "constant_values": [(-1, 0)]}, "cannot hold"),
    ],
)
def test_a_call_that_cannot_be_judged_is_refused_with_its_cause(fields, cause):
    with pytest.raises(BadInput, match=cause):
        call([1, 2, 3, 4], [(3, 0)], **fields)


def test_an_integer_mean_whose_tie_could_go_either_way_is_not_judged():
    with pytest.raises(BadInput, match="may round either way"):
        call(range(14), [(0, 1)], "mean", "int32")


def test_each_form_is_written_in_its_own_way_and_means_the_same():
    with Runner(spec.parse("numpy")) as runner:
        for name in ("pad_width", "keyword"):
            spelt = [
                call([1, 2], [(1, 1)], "constant", options={name: form}, constant_values=[(7, 7)])
                for form in OPTIONS[name]
            ]
            assert all(trial.passed and trial.outcome.y for trial in runner.trials(spelt))
            # With one axis, one nested pair is a pair for each.
            assert len({runner.describe(case).call for case in spelt}) == len(spelt) - 1


def test_dask_ignores_odd_reflection():
    needs("dask-array")
    with Runner(spec.parse("dask-array")) as runner:
        trial = runner.trial(ODD)
    assert (trial.kind, trial.outcome.y.array().tolist()) == ("wrong-values", [2, 1, 2, 4, 2])
    assert working.lines(trial, ["da.pad"]) == ["y[0] = 2 * 1 - 2 = 0"]


KERNEL = """\
import numpy as np


def pad(x, pads, mode, value, stat_length=None):
    return np.pad(x, pads, mode)


pad.supports = {{"modes": {}, "classes": ["ordinary"], "ranks": [1, 2]}}
"""


def test_a_kernel_gets_the_new_modes_only_if_it_names_them(tmp_path):
    (file := tmp_path / "mine.py").write_text(KERNEL.format(["edge", "reflect"]))
    with Runner(spec.parse(f"{file}:pad")) as runner:
        assert all(
            case.is_single_pad for case in itertools.islice(Stream(runner.contract, "0"), 300)
        )
    file.write_text(KERNEL.format(["edge", "maximum"]))
    findings = search(f"{file}:pad", 300).findings
    assert {(f.case.mode, f.diagnosis) for f in findings} == {("maximum", "stat-length-ignored")}
    assert {f.repro_status for f in findings} == {"verified"}
